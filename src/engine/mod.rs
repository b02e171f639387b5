//! The one path that every check takes, and the two ways into it: an event and a sweep.

mod domain;
mod event;
mod ledger;
mod pass;
mod path;
mod sweep;

use crate::{aws::Pace, settings::Settings, state::Store};
pub use domain::{
    Assessment, Attempt, Declared, Domain, Listed, Permit, Planned, Remembered, Ruling, Subject, Succession, Survey,
    Trace, Wants,
};

pub struct Engine<D> {
    pub domain: D,
    pub store: Store,
    pub pace: Pace,
    pub settings: Settings,
}
