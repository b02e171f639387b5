//! Lattice's errors, with the members that its model gives them.

use std::fmt::Display;

use super::API;
use super::identifier::Kind;
use crate::aws::ApiError;

pub fn not_found(id: &str) -> ApiError {
    about(id, 404, "ResourceNotFoundException", "was not found")
}

/// `problem` finishes a sentence that starts with the id.
pub fn conflict(id: &str, problem: impl Display) -> ApiError {
    about(id, 409, "ConflictException", problem)
}

pub fn not_yours(id: &str) -> ApiError {
    ApiError::new(403, "AccessDeniedException", format!("{id} belongs to another account"))
}

/// Fails if `wanted`, the count that a call would bring about, is over the quota.
pub fn check_quota(wanted: usize, quota: usize, kind: Kind, name: &str) -> Result<(), ApiError> {
    if wanted <= quota {
        return Ok(());
    }
    Err(ApiError::new(402, "ServiceQuotaExceededException", format!("The quota of {quota} {name} would be exceeded"))
        .with("resourceType", kind.resource_type())
        .with("serviceCode", API.name)
        .with("quotaCode", name.replace(' ', "-")))
}

fn about(id: &str, status: u16, code: &str, problem: impl Display) -> ApiError {
    ApiError::new(status, code, format!("{id} {problem}"))
        .with("resourceId", id)
        .with("resourceType", Kind::of(id).map_or("UNKNOWN", Kind::resource_type))
}
