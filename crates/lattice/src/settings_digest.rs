//! A digest of one resource's own settings, by which to tell whether it has been written to.

use undrift_core::{digest, model::Class};

use crate::live::{Access, Live, Tagged};

impl Live {
    pub fn condition_of(&self, id: &str, class: Class) -> Option<String> {
        let mut all: Vec<(&Tagged, String)> = Vec::new();
        let mut accesses: Vec<&Access> = Vec::new();
        if let Some(service) = &self.service {
            all.push((&service.head, digest::text(&(&service.access.auth, &service.certificate))));
            for listener in &service.listeners {
                all.push((&listener.head, digest::text(&listener.default_action)));
                let rules = listener.rules.iter();
                all.extend(rules.map(|rule| (&rule.head, digest::text(&(rule.priority, &rule.matcher, &rule.action)))));
            }
            all.extend(service.associations.iter().map(|it| (&it.head, format!("{:?}", it.status))));
            accesses.push(&service.access);
        }
        if let Some(network) = &self.network {
            all.push((&network.head, digest::text(&network.access.auth)));
            all.extend(network.vpc_associations.iter().map(|it| (&it.head, digest::text(&it.security_groups))));
            accesses.push(&network.access);
        }
        all.extend(accesses.iter().flat_map(|access| &access.logs).map(|log| (&log.head, log.destination.clone())));
        all.extend(self.groups.iter().map(|group| (&group.head, digest::text(&(&group.health_check, &group.targets)))));

        let (head, settings) = all.into_iter().find(|(head, _)| head.id == id)?;
        Some(if class == Class::Tags { digest::text(&head.tags) } else { settings })
    }
}
