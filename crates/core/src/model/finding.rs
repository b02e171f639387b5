//! Drift, or the inability to tell, with its actor, outcome and reason.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Change, Class, Difference, Drift, Origin, Owner, Path, Rule, ShownValues, State, json};
use crate::{digest, text::shortened};

const MAX_REASON_BYTES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
    /// A hold covers it.
    Held,
    /// Left for a later check.
    Deferred,
    Failed,
    /// We could not tell.
    Unknown,
}

impl Outcome {
    pub const ALL: [Self; 8] = [
        Self::Repaired,
        Self::Replaced,
        Self::Requested,
        Self::Reported,
        Self::Held,
        Self::Deferred,
        Self::Failed,
        Self::Unknown,
    ];
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Drift, or the inability to tell. Where it concerns no one resource, `resource` to `class` are null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Added as the finding leaves undrift. The table does not hold it.
    #[serde(flatten)]
    pub origin: Option<Box<Origin>>,
    pub owner: Owner,
    pub resource: Option<Path>,
    pub id: Option<String>,
    pub drift: Option<State>,
    pub class: Option<Class>,
    pub differences: Vec<Difference>,
    /// The same for people, with names in place of AWS ids. It is left out where that would change nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readable_differences: Vec<Difference>,
    /// By field, what undrift last saw there before the live value, where that is known.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub previous: BTreeMap<String, Value>,
    /// The same, by the fields of `readable_differences`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub readable_previous: BTreeMap<String, Value>,
    /// How many more there are than fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted_differences: Option<usize>,
    #[serde(flatten)]
    pub blame: Blame,
    pub outcome: Outcome,
    pub rule: Rule,
    pub reason: String,
    /// When a read found the repair complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub repaired_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
    /// The id with which `undrift keep` writes the reverted values back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<String>,
    /// This value was `held` earlier, and no longer is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_held: bool,
}

/// Who caused a drift and when, as far as the journal knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Blame {
    pub actor: String,
    #[schemars(with = "Option<String>")]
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
            origin: None,
            owner: owner.clone(),
            resource: None,
            id: None,
            drift: None,
            class: None,
            differences: Vec::new(),
            readable_differences: Vec::new(),
            previous: BTreeMap::new(),
            readable_previous: BTreeMap::new(),
            omitted_differences: None,
            blame: Blame::of(None),
            outcome,
            rule: Rule::SAFETY,
            reason: reason.to_string(),
            repaired_at: None,
            replacement: None,
            keep: None,
            was_held: false,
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
            drift: (outcome != Outcome::Unknown || !drift.differences.is_empty()).then_some(drift.state),
            class: Some(drift.class),
            differences: drift.differences.clone(),
            previous: drift.previous.clone(),
            was_held: drift.was_held && outcome != Outcome::Held,
            blame,
            ..Self::about_owner(owner, outcome, reason)
        }
    }

    pub fn with_outcome(self, outcome: Outcome, reason: &str) -> Self {
        Self { outcome, reason: reason.to_owned(), ..self }
    }

    pub fn with_rule(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }

    /// One for each value that differs, as people should read it.
    pub fn shown_differences(&self) -> Vec<Difference> {
        let shown = if self.readable_differences.is_empty() { &self.differences } else { &self.readable_differences };
        shown.iter().flat_map(Difference::leaves).collect()
    }

    pub fn shown(&self) -> ShownValues {
        match self.readable_differences.is_empty() {
            true => ShownValues::plain(&self.differences, &self.previous),
            false => ShownValues { differences: self.shown_differences(), previous: self.readable_previous.clone() },
        }
    }

    /// Whether every check gives this finding again until someone acts.
    pub fn is_persistent(&self) -> bool {
        matches!(self.outcome, Outcome::Requested | Outcome::Reported | Outcome::Held | Outcome::Failed)
            || self.rule.is_lasting_deferral()
    }

    /// Whether it only says that a later check will decide.
    pub fn is_interim(&self) -> bool {
        self.outcome == Outcome::Deferred && !self.is_persistent() && self.rule != Rule::UNCONFIRMED_WRITE
    }

    /// Whether it reports a write that reverted a change.
    pub fn is_a_revert(&self) -> bool {
        self.outcome == Outcome::Repaired || [Rule::UNCONFIRMED_WRITE, Rule::LATE_EVENT].contains(&self.rule)
    }

    pub fn is_a_kept_move(&self) -> bool {
        [Rule::KEPT_MOVE, Rule::KEPT_DEAD_END].contains(&self.rule)
    }

    /// With differences of about `bytes` at most.
    pub fn abridged(&self, bytes: usize) -> Self {
        let size = |difference: &Difference| json(difference).to_string().len();
        let mut used = 0;
        let fitting = self.differences.iter().take_while(|difference| {
            used += size(difference);
            used <= bytes
        });
        let mut differences: Vec<Difference> = fitting.cloned().collect();
        if let (Some(first), None) = (self.differences.first(), differences.first()) {
            let cut = |value: &Value| shortened(&value.to_string(), bytes / 4);
            differences.push(Difference::new(&first.field, cut(&first.desired), cut(&first.live)));
        }
        let omitted = self.omitted_differences.unwrap_or(0) + self.differences.len() - differences.len();
        let mut previous = self.previous.clone();
        previous
            .retain(|field, value| differences.iter().any(|it| it.field == *field) && value.to_string().len() <= bytes);
        let has_room = omitted == 0 && used + self.readable_differences.iter().map(size).sum::<usize>() <= bytes;
        let mut readable_previous = self.readable_previous.clone();
        readable_previous.retain(|_, value| has_room && value.to_string().len() <= bytes);
        Self {
            differences,
            readable_differences: if has_room { self.readable_differences.clone() } else { Vec::new() },
            previous,
            readable_previous,
            omitted_differences: (omitted > 0).then_some(omitted),
            reason: shortened(&self.reason, MAX_REASON_BYTES),
            ..self.clone()
        }
    }

    /// Stays the same while the finding persists, even if AWS words one error differently each time.
    pub(crate) fn identity(&self) -> String {
        let Self { owner, resource, id, drift, differences, outcome, rule, reason, .. } = self;
        // Further writes while the breaker is open are not reported again, whatever their values.
        let values = (*rule != Rule::BREAKER).then_some((id, differences));
        let fields = Vec::from_iter(differences.iter().map(|difference| &difference.field));
        digest::text(&(owner, resource, drift, fields, values, outcome, rule, resource.is_none().then_some(reason)))
    }

    /// Whether both found the same live value in some field of one resource.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.differences.iter().any(|difference| other.has_live_value(self, difference))
    }

    /// Whether this also has the live side of `difference`, which is one of `other`'s.
    pub fn has_live_value(&self, other: &Self, difference: &Difference) -> bool {
        let is_same_resource = self.resource == other.resource || self.id.is_some() && self.id == other.id;
        is_same_resource
            && self.drift == other.drift
            && self.differences.iter().any(|it| (&it.field, &it.live) == (&difference.field, &difference.live))
    }

    pub fn differs_only_in_fields(&self, other: &Self) -> bool {
        (&self.resource, &self.id, self.drift, self.class) == (&other.resource, &other.id, other.drift, other.class)
            && (&self.blame, self.outcome, &self.rule, &self.reason)
                == (&other.blame, other.outcome, &other.rule, &other.reason)
    }
}

/// Joins one owner's findings that differ only in their fields, such as the targets of one call.
pub fn merge_findings(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    for finding in findings {
        match merged.iter_mut().find(|earlier| earlier.differs_only_in_fields(&finding)) {
            Some(earlier) => {
                earlier.differences.extend(finding.differences);
                earlier.previous.extend(finding.previous);
            }
            None => merged.push(finding),
        }
    }
    merged
}

/// Replaces the findings of one check with those of the next, keeping what was done and who did what.
pub fn supersede_findings(earlier: &mut Vec<Finding>, later: Vec<Finding>) {
    earlier.retain(|finding| match finding.outcome {
        Outcome::Repaired | Outcome::Replaced => true,
        _ if [Rule::UNCONFIRMED_WRITE, Rule::UNDECLARED].contains(&finding.rule) => true,
        Outcome::Reported => {
            finding.blame.change.is_some() && !later.iter().any(|again| again.blame.change == finding.blame.change)
        }
        Outcome::Requested | Outcome::Held | Outcome::Deferred | Outcome::Failed | Outcome::Unknown => false,
    });
    earlier.extend(later);
}
