//! What a rebuilt service or network still lacks of its predecessor: its shares, and the cluster's pointers to it.

use serde_json::{Value, json};

use super::{Diff, Drift, Remedy, absent};
use crate::{
    change::Cause,
    drift::{Class, Difference, Path, Resource, State},
    engine::Succession,
    lattice::{
        desired::{DnsRecords, Pointers},
        live::{Access, Status},
        memory::{Anchor, Memory, Standing},
        model::{key, tags_of},
        objects::kinds,
        releases::Behavior,
        step::Step,
    },
    report::Replacement,
};

pub const AUTH_FIRST: &str = "its auth has to be restored before it is exposed";

pub fn loss_of(anchor: &Anchor) -> Option<Cause> {
    anchor.loss.as_ref().map(|loss| Cause::new(&["DeleteService", "DeleteServiceNetwork"], &loss.of.id))
}

impl Diff<'_> {
    /// Ends the look at a service or a network that has the wanted name and is not ours.
    ///
    /// One that was ours is forgotten, so that losing its tags later does not make it ours again.
    /// A namesake may yet be adopted by the controller, and is then owed what ours had.
    pub(super) fn stand_back(&mut self, drift: Drift, anchor: Option<Anchor>) {
        let lost = anchor
            .filter(|anchor| Some(&anchor.it.id) != drift.resource.id.as_ref())
            .map(|anchor| anchor.lost(self.moment));
        self.drifts.push(drift.caused_by(lost.as_ref().and_then(loss_of)));
        if lost.is_some() {
            self.memory = Memory { anchor: lost, ..self.before.clone() };
        }
        self.cut_short = true;
    }

    pub(super) fn owed_shares(&mut self, parent: &Path, live: &Access, anchor: &Anchor, has_its_auth: bool) {
        for (share, _) in anchor.shares.iter().flatten().filter(|(_, standing)| **standing == Standing::Owed) {
            let remedy = match live.shares.as_ref().map(|shares| shares.get(share)) {
                Err(failure) => Remedy::Blocked(failure.message.clone()),
                Ok(Some(Status::Creating | Status::Deleting)) => {
                    Remedy::Await("RAM is at work on the share".to_owned())
                }
                Ok(_) if !has_its_auth => Remedy::Needs(AUTH_FIRST.to_owned()),
                Ok(_) => Remedy::Step(Step::Share { share: share.clone(), arn: anchor.it.arn.clone() }),
            };
            let resource = Resource::new(&parent.child(format!("share {share}")), share);
            let drift =
                Drift::whole(&resource, State::Missing, Class::Access, vec![absent("resourceShareArn", share)], remedy);
            self.drifts.push(drift.remembered_if(true).caused_by(loss_of(anchor)));
        }
    }

    /// Says whether they are current. They are the controller's business except after a rebuild.
    pub(super) fn pointers(&mut self, service: &Path, pointers: &Pointers, anchor: &Anchor) -> bool {
        let Some(cause) = loss_of(anchor) else { return true };
        let resource = Resource::new(service, &anchor.it.id);
        let mut stale = Vec::new();
        let has_arn = pointers.arn.is_some() || self.desired.model.has(Behavior::ServiceArnAnnotation);
        for (name, desired, found) in [
            (key::SERVICE_ARN, has_arn.then_some(&anchor.it.arn), &pointers.arn),
            (key::DOMAIN_NAME, anchor.it.dns_name.as_ref(), &pointers.dns_name),
        ] {
            if let Some(desired) = desired.filter(|desired| Some(*desired) != found.as_ref()) {
                let step = Step::Annotate {
                    kind: kinds::of_route(self.owner.kind),
                    namespace: self.owner.namespace.clone(),
                    name: self.owner.name.clone(),
                    uid: pointers.route_uid.clone(),
                    annotations: tags_of([(name, desired)]),
                };
                stale.push((Difference::new(format!("route annotation {name}"), desired.clone(), found.clone()), step));
            }
        }
        if let Some((records, dns_name)) = pointers.dns_endpoint.as_ref().zip(anchor.it.dns_name.as_ref()) {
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
    pub(super) fn settle_succession(&mut self, path: &Path, mut anchor: Anchor, pointers_are_current: bool) {
        if let Some(loss) = &anchor.loss {
            let mut left_to_do = loss.left_to_do.clone();
            left_to_do.push(match self.desired.service {
                Some(_) => {
                    "update the IAM policies, DNS records and clients that name the old ARN or DNS name".to_owned()
                }
                None => "make again the associations that no object declares, and update whatever names the old ARN"
                    .to_owned(),
            });
            self.succession = Some(Succession {
                path: path.clone(),
                id: anchor.it.id.clone(),
                is_news: self.before.anchor.as_ref().is_some_and(|before| before.it.id != anchor.it.id),
                replacement: Replacement {
                    old_arn: loss.of.arn.clone(),
                    new_arn: anchor.it.arn.clone(),
                    old_dns_name: loss.of.dns_name.clone(),
                    new_dns_name: anchor.it.dns_name.clone(),
                    left_to_do,
                    ..Replacement::default()
                },
            });
        }
        if pointers_are_current && !anchor.is_owed_anything() {
            anchor.loss = None;
        }
        self.memory.anchor = Some(anchor);
    }
}

fn pointing_at(endpoint: &Value, dns_name: &str) -> Value {
    let mut endpoint = endpoint.clone();
    if endpoint["recordType"] == "CNAME" {
        endpoint["targets"] = json!([dns_name]);
    }
    endpoint
}
