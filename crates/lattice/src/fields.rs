//! The declared and the live value of each field that `diff` compares, under the name that it gives the field. Pure.

use std::collections::BTreeMap;

use undrift_core::{
    domain::DomainMemory,
    model::{Fields, Path, Values},
};

use crate::{
    desired::{self, Certificate, Desired, NetworkRole, Policies, VpcAssociation},
    live::{self, Access, Live, ResourceMeta, Status},
    memory::Memory,
    model::{Tags, Target, key},
    paths::{association_path, group_path, listener_path, log_path, network_path, rule_path, service_path},
};

pub fn fields(desired: &Desired, live: &Live, memory: &Memory) -> Fields {
    let mut collector = FieldCollector { desired, ids_by_path: memory.ids_by_path(), fields: Fields::default() };
    if let Some(service) = desired.service.as_ref().filter(|_| desired.has_only_policies) {
        collector.only_policies(service, live.service.as_ref());
        return collector.fields;
    }
    desired.service.iter().for_each(|service| collector.declared_service(service));
    desired.network.iter().for_each(|network| collector.declared_network(network));
    desired.groups.iter().for_each(|group| collector.declared_group(group));
    live.service.iter().for_each(|service| collector.live_service(service));
    live.network.iter().for_each(|network| collector.live_network(network));
    live.groups.iter().for_each(|group| collector.live_group(group));
    collector.fields
}

struct FieldCollector<'a> {
    desired: &'a Desired,
    ids_by_path: BTreeMap<Path, String>,
    fields: Fields,
}

impl FieldCollector<'_> {
    fn declared_service(&mut self, service: &desired::Service) {
        let path = service_path(&service.name);
        let own = with_declared_auth(self.tagged(&service.route_tags, &service.extra_tags), &service.policies)
            .with_optional("customDomainName", service.custom_domain.as_ref())
            .with_optional("certificateArn", Some(&service.certificate).filter(|it| **it != Certificate::None));
        self.declared_logs(&path, &service.policies);

        let part = self.tagged(&Tags::new(), &service.extra_tags);
        for listener in &service.listeners {
            let path = listener_path(&path, &listener.protocol, listener.port);
            for desired::Rule { priority, matcher, action } in &listener.rules {
                let values = part.clone().with("match", matcher).with("action", action).with("priority", priority);
                self.fields.declare(rule_path(&path, matcher), values);
            }
            self.fields.declare(path, part.clone().with("defaultAction", &listener.default_action));
        }
        for network in &service.networks {
            self.fields.declare(association_path(&path, network), part.clone());
        }
        self.fields.declare(path, own);
    }

    fn live_service(&mut self, service: &live::Service) {
        let own = with_live_auth(Values::default(), &service.access)
            .with_optional("customDomainName", service.custom_domain.as_ref())
            .with_optional("certificateArn", service.certificate.as_ref());
        self.observe(&service.meta, own);
        self.live_logs(&service.access);
        for listener in &service.listeners {
            let values = Values::default().with_plain("defaultAction", listener.default_action.in_order());
            self.observe(&listener.meta, values);
            for rule in &listener.rules {
                let values = Values::default().with("match", &rule.matcher).with_plain("priority", rule.priority);
                self.observe(&rule.meta, values.with_plain("action", rule.action.in_order()));
            }
        }
        service.associations.iter().for_each(|association| self.observe(&association.meta, Values::default()));
    }

    fn only_policies(&mut self, service: &desired::Service, live: Option<&live::Service>) {
        let path = service_path(&service.name);
        self.fields.is_partial = true;
        self.declared_logs(&path, &service.policies);
        // A service with the same name that is not ours is not remembered at this path.
        let id = self.ids_by_path.get(&path);
        if let Some(live) = live.filter(|live| id == Some(&live.meta.id) && live.status == Status::Active) {
            self.fields.observe(&self.ids_by_path, &live.meta.id, with_live_auth(Values::default(), &live.access));
            self.live_logs(&live.access);
        }
        self.fields.declare(path, with_declared_auth(Values::default(), &service.policies));
    }

    fn declared_network(&mut self, network: &desired::Network) {
        let path = network_path(&network.name);
        let tags = match &network.role {
            NetworkRole::Declares { extra_tags, .. } => self.tagged(&Tags::new(), extra_tags),
            NetworkRole::Uses { .. } => Values::default(),
        };
        self.declared_logs(&path, &network.policies);
        if let VpcAssociation::Wanted { security_groups, extra_tags } = &network.vpc_association {
            let values = self.tagged(&Tags::new(), extra_tags).with("securityGroupIds", security_groups);
            self.fields.declare(association_path(&path, &self.desired.identity.vpc), values);
        }
        self.fields.declare(path, with_declared_auth(tags, &network.policies));
    }

    fn live_network(&mut self, network: &live::Network) {
        self.observe(&network.meta, with_live_auth(Values::default(), &network.access));
        self.live_logs(&network.access);
        for association in &network.vpc_associations {
            self.observe(&association.meta, Values::default().with("securityGroupIds", &association.security_groups));
        }
    }

    fn declared_logs(&mut self, parent: &Path, policies: &Policies) {
        for log in &policies.logs {
            let values = Values::default().with_tags(&log.tags(&self.desired.identity));
            let values = values.with("destinationArn", &log.destination).with(&pointer_field(), &log.policy);
            self.fields.declare(log_path(parent, &log.destination), values);
        }
    }

    fn live_logs(&mut self, access: &Access) {
        for log in &access.logs {
            // The annotation goes stale when the subscription gets another ARN.
            let values = Values::default().with(&pointer_field(), &log.meta.arn);
            self.observe(&log.meta, values.with("destinationArn", &log.destination));
        }
    }

    fn declared_group(&mut self, group: &desired::Group) {
        let values = (self.tagged(&group.identity_tags, &group.extra_tags))
            .with("config", &group.config)
            .with("healthCheck", &group.health_check)
            .with_churning(group.targets.iter().flatten().map(target_field));
        self.fields.declare(group_path(group), values);
    }

    fn live_group(&mut self, group: &live::Group) {
        let values = Values::default().with("config", &group.config).with("healthCheck", &group.health_check);
        self.observe(&group.meta, values.with_churning(group.targets.iter().map(target_field)));
    }

    fn tagged(&self, identity: &Tags, extra: &Tags) -> Values {
        Values::default().with_tags(&self.desired.identity.full_tags(identity, extra))
    }

    fn observe(&mut self, meta: &ResourceMeta, values: Values) {
        self.fields.observe(&self.ids_by_path, &meta.id, values.with_tags(&meta.tags));
    }
}

fn with_declared_auth(values: Values, policies: &Policies) -> Values {
    let policy = policies.auth.as_ref();
    values.with_optional("authType", policy.map(|_| true)).with_optional("authPolicy", policy)
}

fn with_live_auth(values: Values, access: &Access) -> Values {
    let values = values.with("authType", access.auth.iam).shown_as("authType", access.auth.type_name().into());
    values.with("authPolicy", &access.auth.policy)
}

fn pointer_field() -> String {
    format!("policy annotation {}", key::SUBSCRIPTION)
}

fn target_field(target: &Target) -> String {
    format!("target {target}")
}
