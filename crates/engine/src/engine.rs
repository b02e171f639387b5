//! One domain, with the table and the controls that its checks use.

use std::collections::BTreeMap;

use undrift_core::{
    check::{CheckSetup, Purpose},
    model::{Owner, OwnerKind},
    policy::Authority,
};
use undrift_platform::{clock::Clock, event_history::EventHistory, settings::Settings, store::Store};

use crate::{
    control::Control,
    domain::{Domain, DomainContext},
};

pub struct Engine<D> {
    pub domain: D,
    pub store: Store,
    /// The items of the stack's other clusters, by name. They are only read.
    pub other_clusters: BTreeMap<String, Store>,
    pub control: Control,
    pub settings: Settings,
    /// `None` for a domain that has no events of its own.
    pub history: Option<EventHistory>,
}

impl<D: Domain> Engine<D> {
    pub fn new(domain: D, context: &DomainContext, store: &Store, control: &Control) -> Self {
        let (settings, sources) = (context.settings, D::INFO.event_sources);
        let history = (!sources.is_empty()).then(|| context.event_history(sources));
        let (store, other_clusters) = (store.clone(), context.other_clusters.clone());
        Self { domain, store, other_clusters, control: control.clone(), settings: settings.clone(), history }
    }

    /// The pseudo-owner under which the sweep's lock, its position and changes with no known owner are stored.
    pub fn sweeper(&self) -> Owner {
        Owner::new(OwnerKind::CLUSTER, D::INFO.name, &self.settings.cluster)
    }

    /// An owner's observation has about five calls in flight; more owners would only queue at the cap.
    pub fn concurrency(&self) -> usize {
        (self.settings.call_rate.get() as usize / 5).clamp(1, 32)
    }

    pub fn setup(&self, purpose: Purpose, authority: Authority, clock: Clock) -> CheckSetup {
        CheckSetup {
            purpose,
            authority,
            stack_mode: self.settings.mode,
            has_break_glass_roles: !self.settings.break_glass_roles.is_empty(),
            has_event_history: self.history.is_some(),
            started_at: clock.now(),
        }
    }
}
