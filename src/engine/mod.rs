//! The one path that every check takes, and the ways into it: an event, a sweep and a person.

mod attribution;
mod conclusion;
mod declared;
mod domain;
mod event;
mod glance;
mod held;
mod inspect;
mod keep;
mod known_values;
mod ledger;
mod order;
mod pass;
mod path;
mod preview;
mod sweep;
mod untold;
mod write;

use aws_config::SdkConfig;

use crate::{
    control::Control,
    event_history::EventHistory,
    owner::{Owner, OwnerKind},
    settings::Settings,
    state::Store,
};
pub use declared::{Declared, Refusal, Wants};
pub use domain::{
    Assessment, Attempt, Domain, Listed, Permit, Planned, Remembered, Ruling, Subject, Succession, Survey, Thrift,
    Trace,
};
pub use held::HeldValues;
pub use inspect::{Inspect, Install, Marking, Outline, Show, Sight};
pub use keep::Keep;
pub use known_values::{KnownValues, ValuesBefore};
pub use preview::{Preview, Previews, Rehearsal};
pub use untold::Untold;

pub struct Engine<D> {
    pub domain: D,
    pub store: Store,
    pub control: Control,
    pub settings: Settings,
    /// `None` for a domain that only reports.
    pub history: Option<EventHistory>,
}

impl<D: Domain> Engine<D> {
    pub fn new(domain: D, store: &Store, control: &Control, settings: &Settings) -> Self {
        Self { domain, store: store.clone(), control: control.clone(), settings: settings.clone(), history: None }
    }

    /// `config` is for the Region that has the domain's CloudTrail events.
    pub fn with_history(self, config: &SdkConfig) -> Self {
        Self { history: Some(EventHistory::new(config, &self.settings)), ..self }
    }

    /// Holds the sweep's lock, its position, and the changes that led to no owner.
    fn sweeper(&self) -> Owner {
        Owner::new(OwnerKind::Cluster, D::NAME, &self.settings.cluster)
    }
}
