//! Findings, and the report that an invocation returns and logs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    change::Change,
    drift::{Class, Difference, Drift, Path, State},
    owner::Owner,
};

#[derive(Debug, Serialize)]
pub struct Report {
    version: u32,
    /// Everything in scope was read. False after an `unknown`, or when a sweep ran out of time.
    pub complete: bool,
    /// How many owners were looked at.
    pub checked: usize,
    pub findings: Vec<Finding>,
}

impl Default for Report {
    fn default() -> Self {
        Self { version: 1, complete: true, checked: 0, findings: Vec::new() }
    }
}

impl Report {
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.complete &= finding.outcome != Outcome::Unknown;
            self.findings.push(finding);
        }
    }

    /// Adds the report of other work in the same invocation.
    pub fn absorb(&mut self, other: Self) {
        self.complete &= other.complete;
        self.checked = self.checked.max(other.checked);
        let news: Vec<Finding> =
            other.findings.into_iter().filter(|finding| !self.findings.contains(finding)).collect();
        self.findings.extend(news);
    }

    /// Adds the report on other owners.
    pub fn and(mut self, other: Self) -> Self {
        let checked = self.checked + other.checked;
        self.absorb(other);
        Self { checked, ..self }
    }

    /// Gives way to the report of the same work done again.
    pub fn supersede(&mut self, later: Self) {
        (self.complete, self.checked) = (later.complete, later.checked);
        supersede(&mut self.findings, later.findings);
    }

    pub fn log(&self) {
        for finding in &self.findings {
            let json = serde_json::to_value(finding).expect("a finding serializes");
            let text = |key: &str| json[key].as_str();
            tracing::warn!(
                owner = text("owner"),
                resource = text("resource"),
                id = text("id"),
                drift = text("drift"),
                class = text("class"),
                differences = %json["differences"],
                actor = text("actor"),
                changed_at = text("changed_at"),
                outcome = text("outcome"),
                reason = text("reason"),
                replacement = json.get("replacement").map(tracing::field::display),
                "finding"
            );
        }
        tracing::info!(complete = self.complete, checked = self.checked, findings = self.findings.len(), "report");
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Seen by reading again.
    Repaired,
    /// Back, under a new ARN or DNS name that others may depend on.
    Replaced,
    /// The controller was asked to do what only it may.
    Requested,
    /// Not ours to write, or audit mode.
    Reported,
    /// Left for a later look.
    Deferred,
    Failed,
    /// We could not tell.
    Unknown,
}

impl Outcome {
    /// Whether every look gives this finding again until someone acts.
    pub fn stands(self) -> bool {
        matches!(self, Self::Requested | Self::Reported | Self::Failed)
    }
}

/// Drift, or the inability to tell. Where it concerns no one resource, `resource` to `class` are null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub owner: Owner,
    pub resource: Option<Path>,
    pub id: Option<String>,
    pub drift: Option<State>,
    pub class: Option<Class>,
    pub differences: Vec<Difference>,
    #[serde(flatten)]
    pub blame: Blame,
    pub outcome: Outcome,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
}

/// Who caused a drift and when, as far as the journal knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blame {
    pub actor: String,
    pub changed_at: Option<Timestamp>,
    pub operation: Option<String>,
    pub change: Option<String>,
}

impl Blame {
    pub fn of(change: Option<&Change>) -> Self {
        Self {
            actor: change.map_or("unknown", |change| &change.actor).to_owned(),
            changed_at: change.map(|change| change.at),
            operation: change.map(|change| change.operation.clone()),
            change: change.map(|change| change.id.clone()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub old_arn: String,
    pub new_arn: String,
    pub old_dns_name: Option<String>,
    pub new_dns_name: Option<String>,
    /// An accelerator's static IP addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub old_addresses: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_addresses: Vec<String>,
    /// What undrift cannot or will not bring back.
    pub left_to_do: Vec<String>,
}

impl Finding {
    pub fn about_owner(owner: &Owner, outcome: Outcome, reason: impl ToString) -> Self {
        Self {
            owner: owner.clone(),
            resource: None,
            id: None,
            drift: None,
            class: None,
            differences: Vec::new(),
            blame: Blame::of(None),
            outcome,
            reason: reason.to_string(),
            replacement: None,
        }
    }

    pub fn about_drift<Step>(
        owner: &Owner,
        drift: &Drift<Step>,
        blame: Blame,
        outcome: Outcome,
        reason: impl ToString,
    ) -> Self {
        Self {
            resource: Some(drift.resource.path.clone()),
            id: drift.resource.id.clone(),
            drift: Some(drift.state),
            class: Some(drift.class),
            differences: drift.differences.clone(),
            blame,
            ..Self::about_owner(owner, outcome, reason)
        }
    }

    pub fn ending_in(self, outcome: Outcome, reason: &str) -> Self {
        Self { outcome, reason: reason.to_owned(), ..self }
    }

    fn tells_same_story(&self, other: &Self) -> bool {
        (&self.resource, &self.id, self.drift, self.class) == (&other.resource, &other.id, other.drift, other.class)
            && (&self.blame, self.outcome, &self.reason) == (&other.blame, other.outcome, &other.reason)
    }
}

/// Joins one owner's findings that differ only in their fields, such as the targets of one call.
pub fn merge(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    for finding in findings {
        match merged.iter_mut().find(|earlier| earlier.tells_same_story(&finding)) {
            Some(earlier) => earlier.differences.extend(finding.differences),
            None => merged.push(finding),
        }
    }
    merged
}

/// Replaces the findings of one look with those of the next, keeping what was done and who did what.
pub fn supersede(earlier: &mut Vec<Finding>, later: Vec<Finding>) {
    earlier.retain(|finding| match finding.outcome {
        Outcome::Repaired | Outcome::Replaced => true,
        Outcome::Reported => {
            finding.blame.change.is_some() && !later.iter().any(|again| again.blame.change == finding.blame.change)
        }
        Outcome::Requested | Outcome::Deferred | Outcome::Failed | Outcome::Unknown => false,
    });
    earlier.extend(later);
}
