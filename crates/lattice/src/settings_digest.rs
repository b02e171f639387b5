//! A digest of one resource's own settings, which shows whether it has been written to.

use undrift_core::{digest, model::Class};

use crate::live::{Access, Live, ResourceMeta};

impl Live {
    pub fn settings_digest_of(&self, id: &str, class: Class) -> Option<String> {
        let mut all: Vec<(&ResourceMeta, String)> = Vec::new();
        let mut accesses: Vec<&Access> = Vec::new();
        if let Some(service) = &self.service {
            all.push((&service.meta, digest::text(&(&service.access.auth, &service.certificate))));
            for listener in &service.listeners {
                all.push((&listener.meta, digest::text(&listener.default_action)));
                let rules = listener.rules.iter();
                all.extend(rules.map(|rule| (&rule.meta, digest::text(&(rule.priority, &rule.matcher, &rule.action)))));
            }
            all.extend(service.associations.iter().map(|it| (&it.meta, format!("{:?}", it.status))));
            accesses.push(&service.access);
        }
        if let Some(network) = &self.network {
            all.push((&network.meta, digest::text(&network.access.auth)));
            all.extend(network.vpc_associations.iter().map(|it| (&it.meta, digest::text(&it.security_groups))));
            accesses.push(&network.access);
        }
        all.extend(accesses.iter().flat_map(|access| &access.logs).map(|log| (&log.meta, log.destination.clone())));
        all.extend(self.groups.iter().map(|group| (&group.meta, digest::text(&(&group.health_check, &group.targets)))));

        let (meta, settings) = all.into_iter().find(|(meta, _)| meta.id == id)?;
        Some(if class == Class::Tags { digest::text(&meta.tags) } else { settings })
    }
}
