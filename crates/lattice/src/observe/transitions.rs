//! Polls only the resources that are being created, updated or deleted.

use undrift_core::failure::Result;

use crate::{
    api::Api,
    live::{Live, Status},
};

/// False if nothing is in transition.
pub async fn are_all_unchanged(api: &Api, live: &Live) -> Result<bool> {
    let is_in_transition = |status: Status| matches!(status, Status::Creating | Status::Updating | Status::Deleting);
    let mut unchanged = Vec::new();
    for group in live.groups.iter().filter(|group| is_in_transition(group.status)) {
        unchanged.push(api.group(&group.meta.id).await?.status == group.status);
    }
    if let Some(service) = live.service.as_ref().filter(|service| is_in_transition(service.status)) {
        unchanged.push(api.service(&service.meta.id).await?.status == service.status);
    }
    let of_service = live.service.iter().flat_map(|it| &it.associations).map(|it| (&it.meta.id, it.status));
    let of_vpcs = live.network.iter().flat_map(|it| &it.vpc_associations).map(|it| (&it.meta.id, it.status));
    for (id, status) in of_service.chain(of_vpcs).filter(|(_, status)| is_in_transition(*status)) {
        unchanged.push(api.association_status(id).await? == status);
    }
    Ok(!unchanged.is_empty() && !unchanged.contains(&false))
}
