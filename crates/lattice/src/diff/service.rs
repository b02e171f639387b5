//! A route's service: whose it is, whether it exists, and its own fields.

use undrift_core::model::{Cause, Class, Difference, Path, Resource, absent, detail, unwanted};

use super::{
    DiffBuilder, Drift, Remedy, extra_resource, missing_resource,
    tags::{creation_cause, foreign_resource, retagging_cause},
};
use crate::{
    certificate,
    desired::{self, Certificate, owner_named_by},
    live::{self, Status},
    memory::{ObservedRoot, OwnedRoot},
    model::has_tags,
    paths::service_path,
    step::Step,
};

const UPDATE: &[&str] = &["UpdateService"];

impl<'a> DiffBuilder<'a> {
    pub(super) fn route(&mut self, wanted: &'a desired::Service) {
        let path = service_path(&wanted.name);
        let root = self.before.owned_root.clone().filter(|root| root.name == wanted.name);
        let live = self.live.service.as_ref();
        if let Some(drift) = live.and_then(|live| self.not_ours(&path, wanted, live, root.as_ref())) {
            return self.stop_at_foreign_resource(drift, root);
        }

        if live.is_some() || (root.is_some() && self.live.possible_new_manager.is_none()) {
            self.groups();
        }
        match live {
            Some(live) if live.status == Status::Active => self.active_service(&path, wanted, live, root),
            _ => self.missing_service(&path, wanted, root),
        }
        self.other_services();
    }

    pub(super) fn not_ours(
        &self,
        path: &Path,
        wanted: &desired::Service,
        live: &live::Service,
        root: Option<&OwnedRoot>,
    ) -> Option<Drift> {
        let meta = &live.meta;
        let is_bound = root.is_some_and(|root| root.current.id == meta.id) || self.before.created.contains(&meta.id);
        let reason = match (self.other_manager(meta), &live.other_route) {
            (Some(manager), _) if wanted.takeover_from.as_deref() == Some(manager) => {
                format!("it still belongs to the cluster {manager}; taking it over is the controller's work")
            }
            (Some(manager), _) => format!("it belongs to the cluster {manager}, so it was left alone"),
            (None, Some(other)) => {
                format!("it belongs to {other}, so it was left alone; give one of the two routes another service name")
            }
            (None, None) if let Some(reason) = self.doubt_of_takeover() => reason,
            (None, None) if is_bound || (self.is_marked_ours(meta) && has_tags(&meta.tags, &wanted.route_tags)) => {
                return None;
            }
            (None, None) => "its tags do not make it this route's, and undrift has never seen that they did".to_owned(),
        };
        let owning = self.desired.identity.full_tags(&wanted.route_tags, &Default::default());
        Some(foreign_resource(&Resource::new(path, &meta.id), meta, owning, reason))
    }

    fn doubt_of_takeover(&self) -> Option<String> {
        let manager = self.live.possible_new_manager.as_ref()?;
        Some(format!(
            "the cluster {manager} has target groups for this route and may have taken the service over, \
             so it is left to the controllers"
        ))
    }

    fn missing_service(&mut self, path: &Path, wanted: &desired::Service, root: Option<OwnedRoot>) {
        let mut root = root.map(|root| root.after_deletion(self.clock));
        if let (Some(root), None) = (&mut root, &wanted.policies.auth) {
            root.deny_all_after_unseen_change(self.changes, None);
        }
        let remedy = match (self.live.service.as_ref().map(|live| live.status), &root) {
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
            (None, Some(_)) if let Some(reason) = self.doubt_of_takeover() => Remedy::Blocked(reason),
            (None, Some(root)) => match self.wanted_certificate(wanted, None) {
                Err(reason) => Remedy::Blocked(reason),
                Ok(certificate) => Remedy::Step(Step::CreateService {
                    name: wanted.name.clone(),
                    custom_domain: wanted.custom_domain.clone(),
                    certificate,
                    iam: root.auth.iam || wanted.policies.auth.is_some(),
                    timeouts: root.timeouts,
                    tags: self.desired.identity.full_tags(&wanted.route_tags, &wanted.extra_tags),
                }),
            },
        };
        let resource =
            Resource { id: root.as_ref().map(|root| root.current.id.clone()), ..self.remember_missing(path) };
        let causes = resource.id.iter().map(|id| Cause::new(&["DeleteService"], id));
        let drift = missing_resource(&resource, Class::Routing, absent("name", &wanted.name), remedy);
        self.drifts.push(drift.caused_by(causes));
        self.memory.owned_root = root;
        self.memory.certificate.clone_from(&self.before.certificate);
    }

    fn active_service(
        &mut self,
        path: &Path,
        wanted: &'a desired::Service,
        live: &'a live::Service,
        earlier: Option<OwnedRoot>,
    ) {
        let live::Service { meta, access, .. } = live;
        let resource = Resource::new(path, &meta.id);
        let unmanaged_associations = self.unmanaged_associations(wanted, live, earlier.as_ref());
        let is_auth_declared = wanted.policies.auth.is_some();
        let observed = ObservedRoot {
            meta,
            dns_name: live.dns_name.as_ref(),
            access,
            unmanaged_associations,
            timeouts: live.timeouts,
            is_shareable: None,
            is_auth_declared,
            changes: self.changes,
        };
        let mut root = OwnedRoot::after(earlier, &observed, self.clock);

        self.owning_tags(&resource, meta, &self.desired.identity.full_tags(&wanted.route_tags, &wanted.extra_tags));
        let obstacle = self.auth(&resource, meta, &access.auth, wanted.policies.auth.as_deref(), Some(&mut root));
        if !is_auth_declared {
            self.undeclared_auth(&resource, meta, &access.auth);
        }
        self.domain_and_certificate(&resource, wanted, live);
        self.listeners(path, wanted, live);
        self.associations(path, wanted, live, &mut root, obstacle.as_ref());
        self.new_exposures(path, live, &root);
        self.logs(path, meta, &access.logs, &wanted.policies.logs, Remedy::Report);
        self.shares_to_restore(path, access, &root, obstacle.as_ref());
        self.timeouts_to_restore(&resource, live.timeouts, &root);
        self.outdated_declared_policy(&resource, obstacle.as_ref());
        let is_any_outdated = self.outdated_network_policies(path, live);
        let are_current = self.references(path, &wanted.references, &root);
        self.record_recreation(path, root, is_auth_declared, are_current && !is_any_outdated);

        for (field, name, seconds) in [
            ("idleTimeoutSeconds", "idle timeout", live.timeouts.idle),
            ("maxRequestDurationSeconds", "maximum request duration", live.timeouts.max_request_duration),
        ] {
            let notice = Remedy::Notice(format!("no Kubernetes object declares the {name}"));
            let cause = Cause::new(UPDATE, &live.meta.id).touching(detail::member(field));
            self.drifts
                .push(Drift::field(&resource, Class::Traffic, unwanted(field, seconds), notice).caused_by([cause]));
        }
    }

    fn domain_and_certificate(&mut self, resource: &Resource, wanted: &desired::Service, live: &live::Service) {
        let id = &live.meta.id;
        let lowered = |name: &Option<String>| name.as_deref().map(str::to_lowercase);
        if lowered(&wanted.custom_domain) != lowered(&live.custom_domain) {
            let difference =
                Difference::new("customDomainName", wanted.custom_domain.clone(), live.custom_domain.clone());
            let remedy =
                Remedy::Report("a custom domain is fixed at creation, and undrift never deletes a service".to_owned());
            self.drifts
                .push(Drift::field(resource, Class::Routing, difference, remedy).caused_by([creation_cause(id)]));
        }

        self.memory.certificate.clone_from(&self.before.certificate);
        let (desired, remedy) = match self.wanted_certificate(wanted, live.certificate.as_ref()) {
            Ok(desired) if desired == live.certificate => {
                self.memory.certificate = desired.filter(|_| matches!(wanted.certificate, Certificate::Discover(_)));
                return;
            }
            Ok(Some(arn)) => {
                let step =
                    Step::SetCertificate { service: id.clone(), certificate: arn.clone(), timeouts: live.timeouts };
                (Some(arn), Remedy::Step(step))
            }
            Ok(None) => (
                None,
                Remedy::Report("no certificate is declared, and removing one could break clients' TLS".to_owned()),
            ),
            Err(reason) => (None, Remedy::Blocked(reason)),
        };
        let difference = Difference::new("certificateArn", desired, live.certificate.clone());
        let causes = [Cause::new(UPDATE, id).touching(detail::member("certificateArn")), creation_cause(id)];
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
        let was_there_first = |found: &&certificate::Certificate| {
            self.before.certificate.is_none() && Some(&found.arn) == live && found.covers(host)
        };
        match listed.iter().find(was_there_first).or_else(|| certificate::discover(listed, host)) {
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
                self.drifts.push(drift.caused_by(retagging_cause(&other.id)));
            }
        }
    }
}
