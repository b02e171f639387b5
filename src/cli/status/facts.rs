//! One cluster's status, as `--output json` prints it. What is not known is `None`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use undrift_core::{
    model::Owner,
    policy::{Hold, Stop},
    report::ControllerRelease,
};

use crate::cli::Exit;

#[derive(Default, Serialize)]
pub struct ClusterStatus {
    pub stack: String,
    pub mode: Option<&'static str>,
    pub sweep_mode: Option<&'static str>,
    /// Those that are running.
    pub controllers: Option<Vec<Controller>>,
    /// Every owner has been read since.
    pub last_full_sweep: Option<Timestamp>,
    pub sweep_age_seconds: Option<u64>,
    pub is_sweep_overdue: Option<bool>,
    pub owners: Option<usize>,
    /// Those that the function could not read.
    pub unknown_owners: Option<usize>,
    pub open_drift: Owners,
    pub open_breakers: Owners,
    pub holds: Option<Vec<Hold>>,
    pub kept_moves: Option<Vec<Hold>>,
    pub mass_drift_stops: Option<Vec<Stop>>,
    /// The whole stack's.
    pub dead_letters: Option<u64>,
    /// What else keeps undrift from writing.
    pub obstacles: Vec<String>,
    /// Why something is not known.
    pub unknown: Vec<String>,
    #[serde(skip)]
    pub other_clusters: Vec<String>,
}

#[derive(PartialEq, Serialize)]
pub struct Controller {
    pub domain: &'static str,
    #[serde(flatten)]
    pub release: ControllerRelease,
}

#[derive(Default, Serialize)]
pub struct Owners {
    /// `None` if there may be more than are listed.
    pub count: Option<usize>,
    pub owners: BTreeSet<Owner>,
}

impl ClusterStatus {
    pub fn is_complete(&self) -> bool {
        self.unknown.is_empty()
    }

    /// A hold is somebody's wish, and counts only through the drift under it.
    pub fn exit(&self) -> Exit {
        let needs_a_person = !self.open_drift.owners.is_empty()
            || self.kept_moves.as_ref().is_some_and(|kept| !kept.is_empty())
            || self.mass_drift_stops.as_ref().is_some_and(|stops| !stops.is_empty())
            || self.dead_letters.is_some_and(|count| count > 0)
            || self.is_sweep_overdue == Some(true)
            || !self.obstacles.is_empty();
        if self.is_complete() { Exit::found_if(needs_a_person) } else { Exit::Error }
    }
}
