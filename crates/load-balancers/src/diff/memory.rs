//! What is stored about a load balancer between checks. The serde names are the table's format.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::{
    domain::DomainMemory,
    model::{Change, Path},
};

use crate::part::Part;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// What was last seen after the controller's own writes.
    pub expected: Option<Part>,
    /// The controller's calls from before this are in `expected`.
    pub(super) settled_at: Timestamp,
    /// Of the declaration at the last observation.
    pub(super) version: String,
    /// When we last saw a new declaration, or woke the controller. Its writes are expected for a while after that.
    pub(super) prompted_at: Option<Timestamp>,
    /// When a value last moved into `expected` only because such writes were expected.
    pub(super) presumed_at: Option<Timestamp>,
    /// For a hand change whose event comes after its value has been taken for the controller's.
    pub(super) superseded: Option<Superseded>,
    /// By scope, the differences that have not moved `expected`.
    pub(super) standing: BTreeMap<Path, Standing>,
    /// The latest changes that explained a drift. Each explains only the first value that was seen after it.
    pub(super) explanations: Vec<Explanation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Superseded {
    pub expected: Part,
    pub version: String,
    /// The first and the last time that `Memory::expected` has moved on from it.
    pub first_at: Timestamp,
    pub last_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    /// A digest of the live side.
    pub value: String,
    pub since: Timestamp,
    /// The id of the hand change that set it.
    pub change: Option<String>,
    /// Of the declaration that the expected side is from.
    pub version: String,
    /// The controller's latest pass that cannot have seen it.
    pub earlier_pass: Option<String>,
    pub woken_at: Option<Timestamp>,
    /// A pass has left it as it is.
    pub is_left: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Explanation {
    pub change: String,
    pub scope: Path,
    pub value: String,
}

impl Memory {
    pub fn has_standing_drift(&self) -> bool {
        !self.standing.is_empty()
    }

    /// Whether what `change` set may have been taken for the controller's work.
    pub(super) fn may_have_absorbed(&self, change: &Change) -> bool {
        self.superseded.as_ref().is_some_and(|it| change.at <= it.last_at)
            && !self.explanations.iter().any(|it| it.change == change.id)
    }
}

impl DomainMemory for Memory {
    /// The ARN of a listener or a rule gives its load balancer's.
    fn ids(&self) -> BTreeSet<String> {
        let groups = self.expected.iter().flat_map(|it| &it.children).filter(|it| it.kind.is_a_group());
        self.expected.iter().chain(groups).map(|part| part.id.clone()).collect()
    }

    fn has_missed(&self, change: &Change) -> bool {
        self.may_have_absorbed(change) || self.standing.values().any(|it| it.change.as_ref() == Some(&change.id))
    }
}
