//! Which findings have been sent, so that each is sent once.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{Finding, Outcome};

/// Bounds the record of an owner that is never read in full.
const MAX_KEPT: usize = 5000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notified(BTreeSet<String>);

impl Notified {
    pub fn new_findings(&self, findings: &[Finding]) -> Vec<Finding> {
        let has_new_actor = |it: &Finding| it.blame.change.is_some() && self.0.contains(&without_actor(it));
        let is_new = |it: &&Finding| !it.is_interim() && (!self.0.contains(&it.identity()) || has_new_actor(it));
        findings.iter().filter(is_new).cloned().collect()
    }

    /// Forgets findings that are gone, so that they are sent again if they return. An inconclusive check forgets none.
    pub fn after(&self, findings: &[Finding], keep_all: bool) -> Self {
        let is_partial =
            keep_all || findings.iter().any(|finding| finding.outcome == Outcome::Unknown || finding.is_interim());
        let persistent = || findings.iter().filter(|finding| finding.is_persistent());
        let is_unnamed = |it: &&Finding| {
            let was_named = self.0.contains(&it.identity()) && !self.0.contains(&without_actor(it));
            it.drift.is_some() && it.blame.change.is_none() && !was_named
        };
        let mut sent: BTreeSet<String> = self.0.iter().filter(|_| is_partial).take(MAX_KEPT).cloned().collect();
        persistent().for_each(|finding| _ = sent.remove(&without_actor(finding)));
        sent.extend(persistent().map(Finding::identity).chain(persistent().filter(is_unnamed).map(without_actor)));
        Self(sent)
    }
}

/// Marks a finding that was sent before its change was known.
fn without_actor(finding: &Finding) -> String {
    finding.identity() + "?"
}
