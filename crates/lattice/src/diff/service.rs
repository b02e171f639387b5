//! A route's service: whose it is, whether it exists, and its own fields.

use undrift_core::model::{Cause, Class, Difference, Path, Resource, State, absent, detail, unwanted};

use super::{
    DiffBuilder, Drift, Remedy, extra_resource, missing_resource,
    tags::{creation_of, retagging_of},
};
use crate::{
    certificate,
    desired::{self, Certificate, owner_named_by},
    live::{self, Status},
    memory::{OwnedRoot, Sighting},
    model::{has_tags, tag},
    paths::service_path,
    step::Step,
};

const UPDATE: &[&str] = &["UpdateService"];

impl<'a> DiffBuilder<'a> {
    pub(super) fn route(&mut self, wanted: &'a desired::Service) {
        let path = service_path(&wanted.name);
        let owned_root = self.before.owned_root.clone().filter(|owned_root| owned_root.name == wanted.name);
        let live = self.live.service.as_ref();
        if let Some(drift) = live.and_then(|live| self.not_ours(&path, wanted, live, owned_root.as_ref())) {
            return self.stand_back(drift, owned_root);
        }

        if live.is_some() || owned_root.is_some() {
            self.groups();
        }
        match live {
            Some(live) if live.status == Status::Active => self.active_service(&path, wanted, live, owned_root),
            _ => self.missing_service(&path, wanted, owned_root),
        }
        self.other_services();
    }

    pub(super) fn not_ours(
        &self,
        path: &Path,
        wanted: &desired::Service,
        live: &live::Service,
        owned_root: Option<&OwnedRoot>,
    ) -> Option<Drift> {
        let head = &live.head;
        let is_bound =
            owned_root.is_some_and(|owned_root| owned_root.it.id == head.id) || self.before.created.contains(&head.id);
        let reason = match (self.other_manager(head), &live.rival) {
            (Some(manager), _) if wanted.takeover_from.as_deref() == Some(manager) => {
                format!("it still belongs to the cluster {manager}; taking it over is the controller's work")
            }
            (Some(manager), _) => format!("it belongs to the cluster {manager}, so it was left alone"),
            (None, Some(rival)) => {
                format!("it belongs to {rival}, so it was left alone; give one of the two routes another service name")
            }
            (None, None) if is_bound || (self.is_marked_ours(head) && has_tags(&head.tags, &wanted.route_tags)) => {
                return None;
            }
            (None, None) => "its tags do not make it this route's, and undrift has never seen that they did".to_owned(),
        };
        let owning = self.desired.identity.full_tags(&wanted.route_tags, &Default::default());
        let differing = owning.into_iter().filter(|(name, value)| tag(&head.tags, name) != value);
        let differences =
            differing.map(|(name, value)| Difference::new(format!("tag {name}"), value, head.tags.get(&name).cloned()));
        let drift = Drift::whole(
            &Resource::new(path, &head.id),
            State::Modified,
            Class::Tags,
            differences.collect(),
            Remedy::Blocked(reason),
        );
        Some(drift.caused_by(retagging_of(&head.id)))
    }

    fn missing_service(&mut self, path: &Path, wanted: &desired::Service, owned_root: Option<OwnedRoot>) {
        let mut owned_root = owned_root.map(|owned_root| owned_root.lost(self.moment));
        if let (Some(owned_root), None) = (&mut owned_root, &wanted.policies.auth) {
            owned_root.deny_all_after_unseen_change(self.changes, None);
        }
        let remedy = match (self.live.service.as_ref().map(|live| live.status), &owned_root) {
            (Some(Status::Creating), _) => Remedy::Await("the service is being created".to_owned()),
            (Some(Status::Deleting), _) => Remedy::Await("the service is being deleted".to_owned()),
            (Some(_), _) => Remedy::Blocked(
                "the service is in a failed state, and undrift never deletes one; delete it to have it rebuilt"
                    .to_owned(),
            ),
            (None, None) => Remedy::Blocked(
                "undrift has never seen this service or its auth, so it will not build and expose one on a guess; \
                 the controller builds it on its next pass"
                    .to_owned(),
            ),
            (None, Some(owned_root)) => match self.wanted_certificate(wanted, None) {
                Err(reason) => Remedy::Blocked(reason),
                Ok(certificate) => Remedy::Step(Step::CreateService {
                    name: wanted.name.clone(),
                    custom_domain: wanted.custom_domain.clone(),
                    certificate,
                    iam: owned_root.auth.iam || wanted.policies.auth.is_some(),
                    timeouts: owned_root.timeouts,
                    tags: self.desired.identity.full_tags(&wanted.route_tags, &wanted.extra_tags),
                }),
            },
        };
        let resource =
            Resource { id: owned_root.as_ref().map(|owned_root| owned_root.it.id.clone()), ..self.vacant(path) };
        let causes = resource.id.iter().map(|id| Cause::new(&["DeleteService"], id));
        self.drifts
            .push(missing_resource(&resource, Class::Routing, absent("name", &wanted.name), remedy).caused_by(causes));
        self.memory.owned_root = owned_root;
        self.memory.certificate.clone_from(&self.before.certificate);
    }

    fn active_service(
        &mut self,
        path: &Path,
        wanted: &'a desired::Service,
        live: &'a live::Service,
        earlier: Option<OwnedRoot>,
    ) {
        let resource = Resource::new(path, &live.head.id);
        let visitors = self.visitors(wanted, live, earlier.as_ref());
        let is_auth_declared = wanted.policies.auth.is_some();
        let sighting = Sighting {
            head: &live.head,
            dns_name: live.dns_name.as_ref(),
            access: &live.access,
            visitors,
            timeouts: live.timeouts,
            is_shareable: None,
            is_auth_declared,
            changes: self.changes,
        };
        let mut owned_root = OwnedRoot::after(earlier, &sighting, self.moment);

        self.owning_tags(
            &resource,
            &live.head,
            &self.desired.identity.full_tags(&wanted.route_tags, &wanted.extra_tags),
        );
        let obstacle =
            self.auth(&resource, &live.head, &live.access.auth, wanted.policies.auth.as_deref(), Some(&mut owned_root));
        if !is_auth_declared {
            self.undeclared_auth(&resource, &live.head, &live.access.auth);
        }
        self.domain_and_certificate(&resource, wanted, live);
        self.listeners(path, wanted, live);
        self.associations(path, wanted, live, &mut owned_root, obstacle.as_ref());
        self.new_exposures(path, live, &owned_root);
        self.logs(path, &live.head, &live.access.logs, &wanted.policies.logs, Remedy::Report);
        self.owed_shares(path, &live.access, &owned_root, obstacle.as_ref());
        self.owed_timeouts(&resource, live.timeouts, &owned_root);
        self.outdated_declared_policy(&resource, obstacle.as_ref());
        let is_any_outdated = self.outdated_network_policies(path, live);
        let are_current = self.pointers(path, &wanted.pointers, &owned_root);
        self.settle_recreation(path, owned_root, is_auth_declared, are_current && !is_any_outdated);

        for (field, name, seconds) in [
            ("idleTimeoutSeconds", "idle timeout", live.timeouts.idle),
            ("maxRequestDurationSeconds", "maximum request duration", live.timeouts.max_request_duration),
        ] {
            let notice = Remedy::Notice(format!("no Kubernetes object declares the {name}"));
            let cause = Cause::new(UPDATE, &live.head.id).touching(detail::member(field));
            self.drifts
                .push(Drift::field(&resource, Class::Traffic, unwanted(field, seconds), notice).caused_by([cause]));
        }
    }

    fn domain_and_certificate(&mut self, resource: &Resource, wanted: &desired::Service, live: &live::Service) {
        let id = &live.head.id;
        let lowered = |name: &Option<String>| name.as_deref().map(str::to_lowercase);
        if lowered(&wanted.custom_domain) != lowered(&live.custom_domain) {
            let difference =
                Difference::new("customDomainName", wanted.custom_domain.clone(), live.custom_domain.clone());
            let remedy =
                Remedy::Report("a custom domain is fixed at creation, and undrift never deletes a service".to_owned());
            self.drifts.push(Drift::field(resource, Class::Routing, difference, remedy).caused_by([creation_of(id)]));
        }

        self.memory.certificate.clone_from(&self.before.certificate);
        let (desired, remedy) = match self.wanted_certificate(wanted, live.certificate.as_ref()) {
            Ok(desired) if desired == live.certificate => {
                self.memory.certificate = desired.filter(|_| matches!(wanted.certificate, Certificate::Discover(_)));
                return;
            }
            Ok(Some(arn)) => (
                Some(arn.clone()),
                Remedy::Step(Step::SetCertificate { service: id.clone(), certificate: arn, timeouts: live.timeouts }),
            ),
            Ok(None) => (
                None,
                Remedy::Report("no certificate is declared, and removing one could break clients' TLS".to_owned()),
            ),
            Err(reason) => (None, Remedy::Blocked(reason)),
        };
        let difference = Difference::new("certificateArn", desired, live.certificate.clone());
        let causes = [Cause::new(UPDATE, id).touching(detail::member("certificateArn")), creation_of(id)];
        self.drifts.push(Drift::field(resource, Class::Access, difference, remedy).caused_by(causes));
    }

    /// A newer certificate in ACM is the controller's to pick up: it is no drift.
    fn wanted_certificate(&self, wanted: &desired::Service, live: Option<&String>) -> Result<Option<String>, String> {
        let (host, listed) = match (&wanted.certificate, &self.live.certificates) {
            (Certificate::None, _) => return Ok(None),
            (Certificate::Arn(arn), _) => return Ok(Some(arn.clone())),
            (Certificate::Discover(_), None) => return Ok(self.before.certificate.clone()),
            (Certificate::Discover(host), Some(listed)) => (host, listed),
        };
        let predates_us = |found: &&certificate::Certificate| {
            self.before.certificate.is_none() && Some(&found.arn) == live && found.covers(host)
        };
        match listed.iter().find(predates_us).or_else(|| certificate::discover(listed, host)) {
            Some(found) => Ok(Some(found.arn.clone())),
            None => Err(format!("ACM has no issued certificate for {host}")),
        }
    }

    fn other_services(&mut self) {
        for other in &self.live.other_services {
            if self.is_marked_ours(other) && owner_named_by(&other.tags).as_ref() == Some(self.owner) {
                let resource = Resource::new(&service_path(&other.name), &other.id);
                let reason =
                    "it bears this route's tags under another name, and undrift never deletes a service".to_owned();
                let drift =
                    extra_resource(&resource, Class::Routing, unwanted("name", &other.name), Remedy::Report(reason));
                self.drifts.push(drift.caused_by(retagging_of(&other.id)));
            }
        }
    }
}
