//! The access log subscriptions of a service or a network.

use undrift_core::model::{Cause, Class, Difference, Path, Resource, absent, unwanted};

use super::{DiffBuilder, Drift, Remedy, extra_resource, missing_resource, tags::creation_cause};
use crate::{
    desired::AccessLog,
    kinds,
    live::{Log, ResourceMeta},
    model::{key, tag, tags_of},
    paths::{destination_type, log_path},
    step::Step,
};

/// A log group's ARN means the same with and without `:*`.
fn is_same_destination(a: &str, b: &str) -> bool {
    a.trim_end_matches(":*") == b.trim_end_matches(":*")
}

impl DiffBuilder<'_> {
    /// `report_as` is how a subscription that no policy declares is made known.
    pub(super) fn logs(
        &mut self,
        parent: &Path,
        meta: &ResourceMeta,
        live: &[Log],
        wanted: &[AccessLog],
        report_as: fn(String) -> Remedy,
    ) {
        let pairs = |wanted: &AccessLog, live: &Log| {
            destination_type(&wanted.destination) == destination_type(&live.destination)
        };
        for log in wanted {
            let path = log_path(parent, &log.destination);
            match live.iter().find(|found| pairs(log, found)) {
                Some(found) => self.log(&path, log, found),
                None => self.missing_log(&path, meta, log),
            }
        }
        for extra in live.iter().filter(|found| !wanted.iter().any(|log| pairs(log, found))) {
            let id = &extra.meta.id;
            let reason = "no AccessLogPolicy declares it, and removing it could lose someone's audit trail";
            let remedy = report_as(reason.to_owned());
            let resource = Resource::new(&log_path(parent, &extra.destination), id);
            let drift =
                extra_resource(&resource, Class::Logging, unwanted("destinationArn", &extra.destination), remedy);
            self.drifts.push(drift.caused_by([creation_cause(id), Cause::new(&["UpdateAccessLogSubscription"], id)]));
        }
    }

    fn log(&mut self, path: &Path, wanted: &AccessLog, live: &Log) {
        let id = &live.meta.id;
        let resource = Resource::new(path, id);
        let is_the_policys =
            self.former_id(path).is_some() || tag(&live.meta.tags, key::ACCESS_LOG_POLICY) == wanted.policy;
        let was_tagged = is_the_policys && self.remember(path, &live.meta);
        let why_blocked = (!is_the_policys)
            .then(|| format!("this subscription was not made for the AccessLogPolicy {}", wanted.policy));
        self.compare_or_block(why_blocked, |diff| {
            if !is_same_destination(&wanted.destination, &live.destination) {
                let difference =
                    Difference::new("destinationArn", wanted.destination.clone(), live.destination.clone());
                let remedy =
                    Remedy::Step(Step::SetLogDestination { log: id.clone(), destination: wanted.destination.clone() });
                let causes = [Cause::new(&["UpdateAccessLogSubscription"], id), creation_cause(id)];
                diff.drifts.push(Drift::field(&resource, Class::Logging, difference, remedy).caused_by(causes));
            }
            diff.child_tags(&resource, &live.meta, was_tagged, wanted.tags(&diff.desired.identity));
            diff.log_pointer(&resource, wanted, &live.meta);
        });
    }

    /// With a dead ARN in its annotation, the controller would conflict with the new subscription for good.
    fn log_pointer(&mut self, resource: &Resource, wanted: &AccessLog, live: &ResourceMeta) {
        let Some((uid, stale)) = wanted.pointer.clone().filter(|(_, arn)| *arn != live.arn) else { return };
        let (namespace, name) = wanted.policy.split_once('/').unwrap_or_default();
        let annotations = tags_of([(key::SUBSCRIPTION, &live.arn)]);
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        let step = Step::Annotate { kind: &kinds::LOG_POLICY, namespace, name, uid, annotations };
        let difference = Difference::new(format!("policy annotation {}", key::SUBSCRIPTION), live.arn.clone(), stale);
        let drift = Drift::field(resource, Class::Logging, difference, Remedy::Step(step));
        self.drifts.push(drift.caused_by([creation_cause(&live.id)]));
    }

    fn missing_log(&mut self, path: &Path, parent: &ResourceMeta, wanted: &AccessLog) {
        let resource = self.remember_missing(path);
        let tags = wanted.tags(&self.desired.identity);
        let remedy =
            Remedy::Step(Step::CreateLog { id: parent.id.clone(), destination: wanted.destination.clone(), tags });
        let deletion = resource.id.as_ref().map(|id| Cause::new(&["DeleteAccessLogSubscription"], id));
        let drift = missing_resource(&resource, Class::Logging, absent("destinationArn", &wanted.destination), remedy);
        self.drifts.push(drift.caused_by(deletion).caused_by([creation_cause(&parent.id)]));
    }
}
