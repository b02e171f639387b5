//! The auth and resource policies of services and service networks. They are stored, never evaluated.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::identifier::Kind;
use super::request::Request;
use super::{Lattice, TIMES, except};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::Timestamps;

pub const SERVICE_OR_NETWORK: &[Kind] = &[Kind::Service, Kind::Network];

/// In bytes, once compact.
const LARGEST_DOCUMENT: usize = 10 * 1024;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AuthType {
    #[default]
    None,
    AwsIam,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Policy {
    document: String,
    #[serde(skip)]
    stamps: Timestamps,
}

impl Policy {
    /// The model's prose forbids newlines, but the controller sends them and AWS accepts them.
    fn read(request: &Request, longest_text: usize) -> Result<Policy, ApiError> {
        let text = request.input.present("policy", request.input.text("policy", 1..=longest_text)?)?;
        let is_object = serde_json::from_str::<Map<String, Value>>(text).is_ok();
        request.input.ensure(is_object, "policy", "must be a JSON object")?;
        let document = compact(text);
        request.input.check_length("policy", document.len(), 1..=LARGEST_DOCUMENT)?;
        Ok(Policy { document, stamps: Timestamps::new(request.now) })
    }
}

impl Lattice {
    pub(super) fn put_auth_policy(&mut self, request: &Request) -> Reply {
        let mut policy = Policy::read(request, 102_400)?;
        let id = self.writable_holder(request, "resourceIdentifier")?;
        if let Some(old) = self.auth_policies.get(id) {
            policy.stamps.created = old.stamps.created;
        }
        self.auth_policies.insert(id.to_owned(), policy);
        Ok(except(self.get_auth_policy(request)?, TIMES))
    }

    /// A missing policy is an empty success, not a 404.
    pub(super) fn get_auth_policy(&self, request: &Request) -> Reply {
        let id = self.owned(request, "resourceIdentifier", SERVICE_OR_NETWORK)?;
        let Some(policy) = self.auth_policies.get(id) else {
            return Ok(json!({}));
        };
        Ok(json!({
            "policy": policy.document,
            "state": if self.requires_iam(id) { "Active" } else { "Inactive" },
            "createdAt": policy.stamps.created.iso(),
            "lastUpdatedAt": policy.stamps.updated.iso(),
        }))
    }

    /// Allowed under `AWS_IAM` too, where it denies all traffic.
    pub(super) fn delete_auth_policy(&mut self, request: &Request) -> Reply {
        let id = self.writable_holder(request, "resourceIdentifier")?;
        self.auth_policies.remove(id);
        Ok(json!({}))
    }

    pub(super) fn put_resource_policy(&mut self, request: &Request) -> Reply {
        let policy = Policy::read(request, 10_000)?;
        let id = self.resource_policy_holder(request)?;
        self.resource_policies.insert(id.to_owned(), policy);
        Ok(json!({}))
    }

    /// Unknown: the answer when there is none. Here it is as for an auth policy.
    pub(super) fn get_resource_policy(&self, request: &Request) -> Reply {
        let policy = self.resource_policies.get(self.resource_policy_holder(request)?);
        Ok(json!({"policy": policy.map(|policy| &policy.document)}))
    }

    pub(super) fn delete_resource_policy(&mut self, request: &Request) -> Reply {
        let id = self.resource_policy_holder(request)?;
        self.resource_policies.remove(id);
        Ok(json!({}))
    }

    /// The caller's network, or active service, that `member` names.
    pub(super) fn writable_holder<'a>(&self, request: &Request<'a>, member: &str) -> Result<&'a str, ApiError> {
        let id = self.owned(request, member, SERVICE_OR_NETWORK)?;
        if let Some(service) = self.services.get(id) {
            service.status.require_usable(id)?;
        }
        Ok(id)
    }

    fn resource_policy_holder<'a>(&self, request: &Request<'a>) -> Result<&'a str, ApiError> {
        let arn: &str = request.input.required("resourceArn")?;
        request.input.ensure(arn.starts_with("arn:"), "resourceArn", "must be an ARN")?;
        self.owned(request, "resourceArn", SERVICE_OR_NETWORK)
    }

    fn requires_iam(&self, id: &str) -> bool {
        let of_service = self.services.get(id).map(|service| service.auth_type);
        of_service.or(self.networks.get(id).map(|network| network.auth_type)) == Some(AuthType::AwsIam)
    }
}

/// Drops the white space between the tokens of valid JSON, keeping the order of its members.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let keep = |&character: &char| {
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        in_string || !character.is_whitespace()
    };
    json.chars().filter(keep).collect()
}
