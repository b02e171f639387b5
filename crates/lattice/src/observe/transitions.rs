//! Polls the resources that Lattice is at work on, and nothing else.

use undrift_core::failure::Result;

use crate::{
    api::Api,
    live::{Live, Status},
};

/// False if nothing is in transition.
pub async fn are_all_unchanged(api: &Api, live: &Live) -> Result<bool> {
    let is_passing = |status: Status| matches!(status, Status::Creating | Status::Updating | Status::Deleting);
    let mut unchanged = Vec::new();
    for group in live.groups.iter().filter(|group| is_passing(group.status)) {
        unchanged.push(api.group(&group.head.id).await?.status == group.status);
    }
    if let Some(service) = &live.service {
        if is_passing(service.status) {
            unchanged.push(api.service(&service.head.id).await?.status == service.status);
        }
        for association in service.associations.iter().filter(|it| is_passing(it.status)) {
            unchanged.push(api.association_status(&association.head.id).await? == association.status);
        }
    }
    for association in live.network.iter().flat_map(|it| &it.vpc_associations).filter(|it| is_passing(it.status)) {
        unchanged.push(api.association_status(&association.head.id).await? == association.status);
    }
    Ok(!unchanged.is_empty() && !unchanged.contains(&false))
}
