//! What a rebuilt service or network still lacks of its predecessor: shares, timeouts, and pointers to it.

use serde_json::{Value, json};
use undrift_core::{
    domain::Recreation,
    model::{Cause, Class, Difference, Path, Replacement, Resource, absent},
};

use super::{DiffBuilder, Drift, Remedy, missing_resource};
use crate::{
    desired::{Desired, DnsRecords, Pointers},
    ids, kinds,
    live::{Access, Auth, Live, Status, Timeouts},
    memory::{MAX_PREDECESSORS, Memory, OwnedRoot, Standing},
    model::{key, tags_of},
    releases::Behavior,
    step::Step,
};

pub const AUTH_FIRST: &str = "its auth has to be restored before it is exposed";

pub fn loss_of(owned_root: &OwnedRoot) -> Option<Cause> {
    owned_root.loss.as_ref().map(|loss| Cause::new(&["DeleteService", "DeleteServiceNetwork"], &loss.of.id))
}

pub fn former_ids(before: &Memory, desired: &Desired, live: &Live) -> Vec<String> {
    let (last_seen, head) = match &desired.service {
        Some(wanted) => (
            before
                .owned_root
                .as_ref()
                .filter(|owned_root| owned_root.name == wanted.name)
                .map(|owned_root| &owned_root.it.id),
            live.service.as_ref().map(|service| &service.head),
        ),
        None => (
            before.known.values().map(|known| &known.id).find(|id| id.starts_with(ids::NETWORK)),
            live.network.as_ref().map(|network| &network.head),
        ),
    };
    let mut ids = before.former_ids.clone();
    ids.extend(last_seen.filter(|id| !before.former_ids.contains(id)).cloned());
    ids.retain(|id| head.is_none_or(|head| head.id != *id));
    ids.split_off(ids.len().saturating_sub(MAX_PREDECESSORS))
}

/// What a person should know about the auth of a successor that no IAMAuthPolicy covers.
fn auth_advice(owned_root: &OwnedRoot) -> Option<String> {
    if let Some(change) = &owned_root.unseen_auth_change {
        return Some(change.advice());
    }
    let auth = match owned_root.auth {
        Auth { iam: false, .. } => "auth type NONE",
        Auth { policy: None, .. } => "auth type AWS_IAM and no auth policy",
        Auth { policy: Some(_), .. } => "auth type AWS_IAM and its former auth policy",
    };
    let seen_at = owned_root.auth_sources.last()?.seen_at;
    let when = seen_at.map_or("before the deletion".to_owned(), |at| format!("at {at:.0}"));
    Some(format!(
        "check its auth: it gets {auth}, as undrift last recorded {when}; make any later change to its auth again"
    ))
}

impl DiffBuilder<'_> {
    /// Ends the look at a service or a network that has the wanted name and is not ours.
    ///
    /// One that was ours is forgotten, so that losing its tags later does not make it ours again.
    /// A namesake may yet be adopted by the controller, and is then owed what ours had.
    pub(super) fn stand_back(&mut self, drift: Drift, owned_root: Option<OwnedRoot>) {
        let mut lost = owned_root
            .filter(|owned_root| Some(&owned_root.it.id) != drift.resource.id.as_ref())
            .map(|owned_root| owned_root.lost(self.moment));
        lost.iter_mut().for_each(|owned_root| owned_root.deny_all_after_unseen_change(self.changes, None));
        self.drifts.push(drift.caused_by(lost.as_ref().and_then(loss_of)));
        if lost.is_some() {
            self.memory = Memory { owned_root: lost, ..self.before.clone() };
        }
        self.cut_short = true;
    }

    pub(super) fn owed_shares(
        &mut self,
        parent: &Path,
        live: &Access,
        owned_root: &OwnedRoot,
        obstacle: Option<&Remedy>,
    ) {
        for (share, _) in owned_root.shares.iter().flatten().filter(|(_, standing)| **standing == Standing::Owed) {
            let remedy = match live.shares.as_ref().map(|shares| shares.get(share)) {
                Err(failure) => Remedy::Blocked(failure.message.clone()),
                Ok(Some(Status::Creating | Status::Deleting)) => {
                    Remedy::Await("RAM is at work on the share".to_owned())
                }
                Ok(_) if let Some(obstacle) = obstacle => obstacle.clone(),
                Ok(_) => Remedy::Step(Step::Share { share: share.clone(), arn: owned_root.it.arn.clone() }),
            };
            let resource = Resource::new(&parent.child(format!("share {share}")), share);
            let drift = missing_resource(&resource, Class::Access, absent("resourceShareArn", share), remedy);
            self.drifts.push(drift.remembered_if(true).caused_by(loss_of(owned_root)));
        }
    }

    pub(super) fn owed_timeouts(&mut self, resource: &Resource, live: Timeouts, owned_root: &OwnedRoot) {
        let owed = owned_root.timeouts;
        let mut differences = vec![
            Difference::new("idleTimeoutSeconds", owed.idle, live.idle),
            Difference::new("maxRequestDurationSeconds", owed.max_request_duration, live.max_request_duration),
        ];
        differences.retain(|difference| difference.desired != difference.live);
        if !differences.is_empty() {
            let remedy = Remedy::Step(Step::SetTimeouts { service: owned_root.it.id.clone(), timeouts: owed });
            let drift = Drift::fields(resource, "timeouts", Class::Routing, differences, remedy);
            self.drifts.push(drift.remembered_if(true).caused_by(loss_of(owned_root)));
        }
    }

    /// Says whether they are current. They are the controller's business except after a rebuild.
    pub(super) fn pointers(&mut self, service: &Path, pointers: &Pointers, owned_root: &OwnedRoot) -> bool {
        let Some(cause) = loss_of(owned_root) else { return true };
        let resource = Resource::new(service, &owned_root.it.id);
        let mut stale = Vec::new();
        let has_arn = pointers.arn.is_some() || self.desired.model.has(Behavior::ServiceArnAnnotation);
        for (name, desired, found) in [
            (key::SERVICE_ARN, has_arn.then_some(&owned_root.it.arn), &pointers.arn),
            (key::DOMAIN_NAME, owned_root.it.dns_name.as_ref(), &pointers.dns_name),
        ] {
            if let Some(desired) = desired.filter(|desired| Some(*desired) != found.as_ref()) {
                let step = Step::Annotate {
                    kind: kinds::object_of(self.owner.kind),
                    namespace: self.owner.namespace.clone(),
                    name: self.owner.name.clone(),
                    uid: pointers.route_uid.clone(),
                    annotations: tags_of([(name, desired)]),
                };
                stale.push((Difference::new(format!("route annotation {name}"), desired.clone(), found.clone()), step));
            }
        }
        if let Some((records, dns_name)) = pointers.dns_endpoint.as_ref().zip(owned_root.it.dns_name.as_ref()) {
            let endpoints: Vec<Value> =
                records.endpoints.iter().map(|endpoint| pointing_at(endpoint, dns_name)).collect();
            if endpoints != records.endpoints {
                let difference = Difference::new(
                    format!("DNSEndpoint {}", records.name),
                    endpoints.clone(),
                    records.endpoints.clone(),
                );
                let records = DnsRecords { endpoints, ..records.clone() };
                stale.push((difference, Step::PointDns { namespace: self.owner.namespace.clone(), records }));
            }
        }

        let are_current = stale.is_empty();
        for (difference, step) in stale {
            self.drifts.push(
                Drift::field(&resource, Class::Routing, difference, Remedy::Step(step))
                    .remembered_if(true)
                    .caused_by([cause.clone()]),
            );
        }
        are_current
    }

    /// Tells of a successor, and closes the loss once nothing is left of it.
    pub(super) fn settle_recreation(
        &mut self,
        path: &Path,
        mut owned_root: OwnedRoot,
        is_auth_declared: bool,
        references_are_current: bool,
    ) {
        if let Some(loss) = &owned_root.loss {
            let mut left_to_do = Vec::from_iter(auth_advice(&owned_root).filter(|_| !is_auth_declared));
            left_to_do.extend_from_slice(&loss.left_to_do);
            left_to_do.push(match self.desired.service {
                Some(_) => {
                    "update the IAM policies, DNS records and clients that name the old ARN or DNS name".to_owned()
                }
                None => "make again the associations that no object declares, and update whatever names the old ARN"
                    .to_owned(),
            });
            self.recreation = Some(Recreation {
                path: path.clone(),
                id: owned_root.it.id.clone(),
                is_news: self.before.owned_root.as_ref().is_some_and(|before| before.it.id != owned_root.it.id),
                replacement: Replacement {
                    old_arn: loss.of.arn.clone(),
                    new_arn: owned_root.it.arn.clone(),
                    old_dns_name: loss.of.dns_name.clone(),
                    new_dns_name: owned_root.it.dns_name.clone(),
                    left_to_do,
                    ..Replacement::default()
                },
            });
        }
        // The loss is what explains their absence.
        let lacks_a_part = self.drifts.iter().any(|drift| {
            drift.is_missing_resource()
                && drift.class == Class::Routing
                && drift.resource.id.is_some()
                && path.contains(&drift.scope)
        });
        if references_are_current && !owned_root.is_owed_anything() && !lacks_a_part {
            owned_root.loss = None;
        }
        self.memory.owned_root = Some(owned_root);
    }
}

fn pointing_at(endpoint: &Value, dns_name: &str) -> Value {
    let mut endpoint = endpoint.clone();
    if endpoint["recordType"] == "CNAME" {
        endpoint["targets"] = json!([dns_name]);
    }
    endpoint
}
