//! What a rebuilt service or network still lacks of its predecessor: shares, timeouts, and references to it.

use serde_json::{Value, json};
use undrift_core::{
    domain::Recreation,
    model::{Cause, Class, Difference, Path, Replacement, Resource, absent},
};

use super::{DiffBuilder, Drift, Remedy, missing_resource};
use crate::{
    desired::{Desired, DnsRecords, ServiceReferences},
    ids, kinds,
    live::{Access, Auth, Live, Status, Timeouts},
    memory::{MAX_PREDECESSORS, Memory, OwnedRoot, RestoreState},
    model::{key, tags_of},
    releases::Behavior,
    step::Step,
};

pub const AUTH_FIRST: &str = "its auth has to be restored before it is exposed";

pub fn deletion_of(root: &OwnedRoot) -> Option<Cause> {
    root.deletion.as_ref().map(|deletion| Cause::new(&["DeleteService", "DeleteServiceNetwork"], &deletion.deleted.id))
}

pub fn former_ids(before: &Memory, desired: &Desired, live: &Live) -> Vec<String> {
    let (last_seen, meta) = match &desired.service {
        Some(wanted) => (
            before.owned_root.as_ref().filter(|root| root.name == wanted.name).map(|root| &root.current.id),
            live.service.as_ref().map(|service| &service.meta),
        ),
        None => (
            before.known.values().map(|known| &known.id).find(|id| id.starts_with(ids::NETWORK)),
            live.network.as_ref().map(|network| &network.meta),
        ),
    };
    let mut ids = before.former_ids.clone();
    ids.extend(last_seen.filter(|id| !before.former_ids.contains(id)).cloned());
    ids.retain(|id| meta.is_none_or(|meta| meta.id != *id));
    ids.split_off(ids.len().saturating_sub(MAX_PREDECESSORS))
}

/// What a person should know about the auth of a successor that no IAMAuthPolicy covers.
fn auth_advice(root: &OwnedRoot) -> Option<String> {
    if let Some(change) = &root.unseen_auth_change {
        return Some(change.advice());
    }
    let auth = match root.auth {
        Auth { iam: false, .. } => "auth type NONE",
        Auth { policy: None, .. } => "auth type AWS_IAM and no auth policy",
        Auth { policy: Some(_), .. } => "auth type AWS_IAM and its former auth policy",
    };
    let seen_at = root.auth_sources.last()?.seen_at;
    let when = seen_at.map_or("before the deletion".to_owned(), |at| format!("at {at:.0}"));
    Some(format!(
        "check its auth: it gets {auth}, as undrift last recorded {when}; make any later change to its auth again"
    ))
}

impl DiffBuilder<'_> {
    /// Ends the diff at a service or a network that has the declared name and is not ours.
    ///
    /// One that was ours is forgotten, so that losing its tags later does not make it ours again.
    /// The controller may yet adopt another with the same name, which then gets what ours had.
    pub(super) fn stop_at_foreign_resource(&mut self, drift: Drift, root: Option<OwnedRoot>) {
        let mut deleted = root
            .filter(|root| Some(&root.current.id) != drift.resource.id.as_ref())
            .map(|root| root.after_deletion(self.clock));
        deleted.iter_mut().for_each(|root| root.deny_all_after_unseen_change(self.changes, None));
        self.drifts.push(drift.caused_by(deleted.as_ref().and_then(deletion_of)));
        if deleted.is_some() {
            self.memory = Memory { owned_root: deleted, ..self.before.clone() };
        }
        self.is_not_ours = true;
    }

    pub(super) fn shares_to_restore(
        &mut self,
        parent: &Path,
        live: &Access,
        root: &OwnedRoot,
        obstacle: Option<&Remedy>,
    ) {
        for (share, _) in root.shares.iter().flatten().filter(|(_, state)| **state == RestoreState::ToRestore) {
            let remedy = match live.shares.as_ref().map(|shares| shares.get(share)) {
                Err(failure) => Remedy::Blocked(failure.message.clone()),
                Ok(Some(Status::Creating | Status::Deleting)) => {
                    Remedy::Await("RAM is at work on the share".to_owned())
                }
                Ok(_) if let Some(obstacle) = obstacle => obstacle.clone(),
                Ok(_) => Remedy::Step(Step::Share { share: share.clone(), arn: root.current.arn.clone() }),
            };
            let resource = Resource::new(&parent.child(format!("share {share}")), share);
            let drift = missing_resource(&resource, Class::Access, absent("resourceShareArn", share), remedy);
            self.drifts.push(drift.remembered_if(true).caused_by(deletion_of(root)));
        }
    }

    pub(super) fn timeouts_to_restore(&mut self, resource: &Resource, live: Timeouts, root: &OwnedRoot) {
        let to_restore = root.timeouts;
        let mut differences = vec![
            Difference::new("idleTimeoutSeconds", to_restore.idle, live.idle),
            Difference::new("maxRequestDurationSeconds", to_restore.max_request_duration, live.max_request_duration),
        ];
        differences.retain(|difference| difference.desired != difference.live);
        if !differences.is_empty() {
            let remedy = Remedy::Step(Step::SetTimeouts { service: root.current.id.clone(), timeouts: to_restore });
            let drift = Drift::fields(resource, "timeouts", Class::Routing, differences, remedy);
            self.drifts.push(drift.remembered_if(true).caused_by(deletion_of(root)));
        }
    }

    /// Says whether they are current. The controller maintains them, except after a rebuild.
    pub(super) fn references(&mut self, service: &Path, references: &ServiceReferences, root: &OwnedRoot) -> bool {
        let Some(cause) = deletion_of(root) else { return true };
        let resource = Resource::new(service, &root.current.id);
        let mut stale = Vec::new();
        let has_arn = references.arn.is_some() || self.desired.model.has(Behavior::ServiceArnAnnotation);
        for (name, desired, found) in [
            (key::SERVICE_ARN, has_arn.then_some(&root.current.arn), &references.arn),
            (key::DOMAIN_NAME, root.current.dns_name.as_ref(), &references.dns_name),
        ] {
            if let Some(desired) = desired.filter(|desired| Some(*desired) != found.as_ref()) {
                let step = Step::Annotate {
                    kind: kinds::object_of(self.owner.kind),
                    namespace: self.owner.namespace.clone(),
                    name: self.owner.name.clone(),
                    uid: references.route_uid.clone(),
                    annotations: tags_of([(name, desired)]),
                };
                stale.push((Difference::new(format!("route annotation {name}"), desired.clone(), found.clone()), step));
            }
        }
        if let Some((records, dns_name)) = references.dns_endpoint.as_ref().zip(root.current.dns_name.as_ref()) {
            let endpoints = Vec::from_iter(records.endpoints.iter().map(|endpoint| pointing_at(endpoint, dns_name)));
            if endpoints != records.endpoints {
                let field = format!("DNSEndpoint {}", records.name);
                let difference = Difference::new(field, endpoints.clone(), records.endpoints.clone());
                let records = DnsRecords { endpoints, ..records.clone() };
                stale.push((difference, Step::PointDns { namespace: self.owner.namespace.clone(), records }));
            }
        }

        let are_current = stale.is_empty();
        for (difference, step) in stale {
            let drift = Drift::field(&resource, Class::Routing, difference, Remedy::Step(step));
            self.drifts.push(drift.remembered_if(true).caused_by([cause.clone()]));
        }
        are_current
    }

    /// Reports a successor, and forgets the deletion once everything is restored.
    pub(super) fn record_recreation(
        &mut self,
        path: &Path,
        mut root: OwnedRoot,
        is_auth_declared: bool,
        references_are_current: bool,
    ) {
        if let Some(deletion) = &root.deletion {
            let mut left_to_do = Vec::from_iter(auth_advice(&root).filter(|_| !is_auth_declared));
            left_to_do.extend_from_slice(&deletion.left_to_do);
            let last_task = match self.desired.service {
                Some(_) => "update the IAM policies, DNS records and clients that name the old ARN or DNS name",
                None => "make again the associations that no object declares, and update whatever names the old ARN",
            };
            left_to_do.push(last_task.to_owned());
            self.recreation = Some(Recreation {
                path: path.clone(),
                id: root.current.id.clone(),
                is_new: self.before.owned_root.as_ref().is_some_and(|before| before.current.id != root.current.id),
                replacement: Replacement {
                    old_arn: deletion.deleted.arn.clone(),
                    new_arn: root.current.arn.clone(),
                    old_dns_name: deletion.deleted.dns_name.clone(),
                    new_dns_name: root.current.dns_name.clone(),
                    left_to_do,
                    ..Replacement::default()
                },
            });
        }
        // The deletion is kept, since it explains why they are missing.
        let mut missing = self.drifts.iter().filter(|drift| drift.is_missing_resource() && drift.resource.id.is_some());
        let lacks_a_part = missing.any(|drift| drift.class == Class::Routing && path.contains(&drift.scope));
        if references_are_current && !root.has_anything_to_restore() && !lacks_a_part {
            root.deletion = None;
        }
        self.memory.owned_root = Some(root);
    }
}

fn pointing_at(endpoint: &Value, dns_name: &str) -> Value {
    let mut endpoint = endpoint.clone();
    if endpoint["recordType"] == "CNAME" {
        endpoint["targets"] = json!([dns_name]);
    }
    endpoint
}
