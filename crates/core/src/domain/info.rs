//! The constant facts about a domain.

use crate::{
    cloudtrail::EventSource,
    model::{Change, Finding, OwnerKind},
};

pub struct DomainInfo {
    /// The key of its sweep's items in the table.
    pub name: &'static str,
    pub kinds: &'static [OwnerKind],
    /// All in one Region.
    pub event_sources: &'static [EventSource],
    /// Whether it also wants a change from another domain's source.
    pub is_concerned_by: fn(&Change) -> bool,
    /// The most of a sweep's remaining time that it gets while another domain is waiting.
    pub sweep_share: f64,
    /// The RBAC that it needs besides `infra/rbac.yaml`, as YAML.
    pub rbac: Option<&'static str>,
    /// The same, in enforce mode.
    pub rbac_to_enforce: Option<&'static str>,
    /// If not, it can neither audit manifests nor adopt a change into them.
    pub knows_what_specs_build: bool,
    /// What a message tells people to do next, where the usual advice does not fit.
    pub advice: fn(&Finding) -> Option<&'static str>,
    /// Fields with a shorter name, for a message's subject.
    pub short_field_names: &'static [(&'static str, &'static str)],
    /// The annotations that its controller or undrift writes, and that no manifest in Git has.
    pub controller_annotations: &'static [&'static str],
    /// The AWS CLI commands, for this Region, that put back what no spec declares.
    pub restore_commands: fn(&[Finding], &str) -> Vec<String>,
}

impl DomainInfo {
    /// With no events and no advice of its own.
    pub const fn new(name: &'static str, kinds: &'static [OwnerKind]) -> Self {
        Self {
            name,
            kinds,
            event_sources: &[],
            is_concerned_by: |_| false,
            sweep_share: 0.5,
            rbac: None,
            rbac_to_enforce: None,
            knows_what_specs_build: true,
            advice: |_| None,
            short_field_names: &[],
            controller_annotations: &[],
            restore_commands: |_, _| Vec::new(),
        }
    }

    pub fn watches(&self, service: &str) -> bool {
        self.event_sources.iter().any(|source| source.service == service)
    }

    pub fn repairs(&self) -> bool {
        !self.kinds.iter().all(|kind| kind.is_report_only())
    }

    /// Whether `audit -f` and `adopt --into` cover its owners.
    pub fn works_with_manifests(&self) -> bool {
        self.repairs() && self.knows_what_specs_build
    }
}
