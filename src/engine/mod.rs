//! The one path that every check takes, and the ways into it: an event, a sweep and a person.

mod declared;
mod domain;
mod event;
mod glance;
mod held;
mod inspect;
mod ledger;
mod order;
mod pass;
mod path;
mod preview;
mod sweep;

use crate::{
    control::Control,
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
pub use preview::{Preview, Previews, Rehearsal};

pub struct Engine<D> {
    pub domain: D,
    pub store: Store,
    pub control: Control,
    pub settings: Settings,
}

impl<D: Domain> Engine<D> {
    pub fn new(domain: D, store: &Store, control: &Control, settings: &Settings) -> Self {
        Self { domain, store: store.clone(), control: control.clone(), settings: settings.clone() }
    }

    /// Holds the sweep's lock, its position, and the changes that led to no owner.
    fn sweeper(&self) -> Owner {
        Owner::new(OwnerKind::Cluster, D::NAME, &self.settings.cluster)
    }
}
