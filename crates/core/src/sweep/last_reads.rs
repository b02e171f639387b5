//! When a sweep last read each owner, and what it found.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SweepCycle;
use crate::{
    digest,
    domain::Declared,
    model::{Finding, Outcome, Owner, State},
    policy::Hold,
};

/// With the longest names, this many stay below DynamoDB's limit on an item's size.
const OWNERS_PER_PAGE: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastReads(pub(super) BTreeMap<Owner, LastRead>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LastRead {
    /// The start of the sweep.
    pub at: Timestamp,
    /// From [`spec_version`].
    pub spec: String,
    #[serde(default, skip_serializing_if = "ReadResult::is_in_sync")]
    pub result: ReadResult,
    /// The first of the reads in a row that reported drift from this spec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported_since: Option<Timestamp>,
}

/// The worst of an owner's findings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadResult {
    #[default]
    InSync,
    /// Only extra resources were reported, which no hold can be keeping.
    OnlyExtras,
    Reported,
    /// Something is held, waiting or failing.
    Unfinished,
    Unknown,
}

impl ReadResult {
    pub fn of(findings: &[Finding]) -> Self {
        let of_one = |finding: &Finding| match finding.outcome {
            Outcome::Repaired | Outcome::Replaced => Self::InSync,
            Outcome::Reported if finding.drift == Some(State::Extra) => Self::OnlyExtras,
            Outcome::Reported => Self::Reported,
            Outcome::Requested | Outcome::Held | Outcome::Deferred | Outcome::Failed => Self::Unfinished,
            Outcome::Unknown => Self::Unknown,
        };
        findings.iter().map(of_one).max().unwrap_or_default()
    }

    fn is_in_sync(&self) -> bool {
        *self == Self::InSync
    }
}

/// A digest of all that a check's result depends on besides AWS, the pods and the time. `rules` stands for the policy
/// and the modes.
pub fn spec_version<Desired>(
    declared: &Declared<Desired>,
    hints: &BTreeSet<String>,
    rules: &impl Serialize,
    now: Timestamp,
) -> String {
    match declared {
        Declared::Desired(spec) => {
            let controller = (&spec.release.image, spec.revision(now), spec.doubt(), &spec.report_only);
            digest::short(&(&spec.uid, &spec.fingerprint, &spec.labels, &spec.why_partial, controller, hints, rules))
        }
        Declared::SetAside { reason, .. } => digest::short(reason),
        Declared::Absent => String::new(),
    }
}

impl LastReads {
    pub fn note(&mut self, owner: &Owner, at: Timestamp, spec: &str, result: ReadResult) {
        let earlier = self.0.get(owner).filter(|read| read.spec == spec).and_then(|read| read.reported_since);
        let reported_since = (result == ReadResult::Reported).then(|| earlier.unwrap_or(at));
        self.0.insert(owner.clone(), LastRead { at, spec: spec.to_owned(), result, reported_since });
    }

    pub fn retain(&mut self, is_listed: impl Fn(&Owner) -> bool) {
        self.0.retain(|owner, _| is_listed(owner));
    }

    pub fn results(&self) -> impl Iterator<Item = (&Owner, ReadResult)> {
        self.0.iter().map(|(owner, read)| (owner, read.result))
    }

    /// `None` until each of the domain's `owners` has been read.
    pub fn cycle(&self, owners: usize, holds: &[Hold], now: Timestamp) -> Option<SweepCycle> {
        // An expired hold may be all that keeps such an owner's traffic where it is.
        let drifted =
            Vec::from_iter(self.results().filter(|(_, result)| *result >= ReadResult::Reported).map(|(it, _)| it));
        let in_use = holds.iter().map(|hold| &hold.scope).filter(|scope| drifted.iter().any(|it| scope.covers(it)));
        (self.0.len() == owners).then(|| SweepCycle {
            started_at: self.0.values().map(|read| read.at).min().unwrap_or(now),
            owners,
            unknown_owners: self.0.values().filter(|read| read.result == ReadResult::Unknown).count(),
            holds_in_use: in_use.cloned().collect(),
        })
    }

    /// For the table. An owner that a crash leaves on no page only counts as never read.
    pub fn pages(&self) -> Vec<Self> {
        let reads = Vec::from_iter(self.0.clone());
        reads.chunks(OWNERS_PER_PAGE).map(|page| Self(page.iter().cloned().collect())).collect()
    }

    pub fn from_pages(pages: &[Self]) -> Self {
        Self(pages.iter().flat_map(|page| page.0.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::json;

    fn owner(name: &str) -> Owner {
        format!("httproute/{}/{name}", "n".repeat(63)).parse().unwrap()
    }

    #[test]
    fn the_cycle_is_as_old_as_the_oldest_read_and_waits_for_an_owner_that_was_never_read() {
        let (mut reads, at) = (LastReads::default(), |second| Timestamp::from_second(second).unwrap());
        assert_eq!(reads.cycle(0, &[], at(50)).unwrap().started_at, at(50));
        reads.note(&owner("a"), at(10), "", ReadResult::Unknown);
        reads.note(&owner("b"), at(20), "", ReadResult::InSync);
        assert_eq!(reads.cycle(3, &[], at(50)), None);
        let cycle = reads.cycle(2, &[], at(50)).unwrap();
        assert_eq!((cycle.started_at, cycle.unknown_owners), (at(10), 1));
    }

    #[test]
    fn pages_lose_nothing_and_fit_in_an_item_with_the_longest_names() {
        let mut reads = LastReads::default();
        for number in 0..1200 {
            reads.note(&owner(&format!("{number:0253}")), Timestamp::MAX, "12345678", ReadResult::Reported);
        }
        let pages = reads.pages();
        assert!(pages.iter().all(|page| json(page).to_string().len() < 300_000));
        assert_eq!((pages.len(), LastReads::from_pages(&pages)), (3, reads));
    }
}
