//! The report that an invocation returns and logs, and the other forms that its findings take.

mod clusters;
pub mod commands;
mod controller;
pub mod message;
pub mod metrics;
mod notification;
mod subject;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    clusters::LeftOut,
    controller::ControllerRelease,
    metrics::Measure,
    notification::{Channel, Notification},
    subject::subject,
};
use crate::{
    check::{Preview, Previews},
    model::{Finding, Origin, Outcome, Owner, json, supersede_findings},
    policy::Hold,
};

/// Below what Lambda takes as a response, and CloudWatch as one record.
const REPLY_BYTES: usize = 5_000_000;
pub const FINDING_BYTES: usize = 100_000;

/// What the function returns, and what `undrift audit --output json` prints.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Report {
    #[schemars(extend("const" = 1))]
    version: u32,
    /// In a report on one cluster.
    #[serde(flatten)]
    pub origin: Option<Origin>,
    /// In a report on several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Vec<ClusterSummary>>,
    /// With `--all-clusters` or `--all-contexts`, those that could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    unreachable: Option<Vec<LeftOut>>,
    /// With the same flags, those that the command does not concern.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<Vec<LeftOut>>,
    /// Everything in scope was read. False after an `unknown`, or when a sweep ran out of time.
    pub complete: bool,
    /// How many owners were checked.
    pub checked: usize,
    pub findings: Vec<Finding>,
    /// How many more there are than fit. The log has them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted_findings: Option<usize>,
    /// What a repair would do, from the command line, or what `keep` writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    plans: Option<Vec<Plan>>,
    /// Those that are running. Only `undrift audit` gives them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controllers: Option<Vec<ControllerRelease>>,
    /// The answer to a person's command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// All that there are, after such a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    holds: Option<Vec<ListedHold>>,
    /// For the metrics, beside what the findings tell.
    #[serde(skip)]
    pub measures: Vec<Measure>,
    /// The outbox has a message that no finding stands for.
    #[serde(skip)]
    pub has_follow_ups: bool,
    /// An owner could not be read, for a cause that may pass.
    #[serde(skip)]
    pub is_worth_retrying: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ClusterSummary {
    #[serde(flatten)]
    pub origin: Origin,
    pub complete: bool,
    pub checked: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
struct ListedHold {
    #[serde(flatten)]
    origin: Option<Origin>,
    #[serde(flatten)]
    hold: Hold,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    #[serde(flatten)]
    origin: Option<Origin>,
    owner: Owner,
    /// The first round of writes, in order.
    pub steps: Vec<String>,
    /// More writes follow, which depend on what these create.
    has_later_rounds: bool,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            version: 1,
            origin: None,
            clusters: None,
            unreachable: None,
            skipped: None,
            complete: true,
            checked: 0,
            findings: Vec::new(),
            omitted_findings: None,
            plans: None,
            controllers: None,
            message: None,
            holds: None,
            measures: Vec::new(),
            has_follow_ups: false,
            is_worth_retrying: false,
        }
    }
}

impl Report {
    pub fn for_command(message: Option<String>, holds: Vec<Hold>) -> Self {
        Self::default().with_answer(message, holds)
    }

    pub fn with_answer(self, message: Option<String>, holds: Vec<Hold>) -> Self {
        let holds = holds.into_iter().map(|hold| ListedHold { origin: None, hold }).collect();
        Self { message, holds: Some(holds), ..self }
    }

    pub fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.holds.iter().flatten().map(|listed| &listed.hold)
    }

    /// What `undrift audit` found.
    pub fn of_previews(previews: &Previews) -> Self {
        let repairable = previews.owners.iter().filter(|preview| !preview.steps.is_empty());
        let plan = |it: &Preview| Plan {
            origin: None,
            owner: it.owner.clone(),
            steps: it.steps.clone(),
            has_later_rounds: it.has_later_rounds,
        };
        let plans = Some(repairable.map(plan).collect());
        let mut report = Self { checked: previews.owners.len(), plans, ..Self::default() };
        report.add(previews.owners.iter().flat_map(|preview| &preview.findings).chain(&previews.unowned).cloned());
        report
    }

    pub fn add_plan(&mut self, owner: &Owner, steps: Vec<String>) {
        let plan = Plan { origin: None, owner: owner.clone(), steps, has_later_rounds: false };
        self.plans.get_or_insert_default().push(plan);
    }

    /// Names the cluster in the report, and in each item of its lists.
    pub fn with_origin(mut self, origin: &Origin) -> Self {
        self.findings.iter_mut().for_each(|finding| finding.origin = Some(origin.clone().into()));
        self.plans.iter_mut().flatten().for_each(|plan| plan.origin = Some(origin.clone()));
        self.holds.iter_mut().flatten().for_each(|hold| hold.origin = Some(origin.clone()));
        self.controllers.iter_mut().flatten().for_each(|controller| controller.origin = Some(origin.clone()));
        Self { origin: Some(origin.clone()), ..self }
    }

    /// Joins reports that each have an origin. A lone one stays as it is.
    pub fn of_clusters(mut reports: Vec<Self>) -> Self {
        if reports.len() <= 1 {
            return reports.pop().unwrap_or_default();
        }
        let summary =
            |it: &Self| Some(ClusterSummary { origin: it.origin.clone()?, complete: it.complete, checked: it.checked });
        let clusters = Some(reports.iter().filter_map(summary).collect());
        let is_worth_retrying = reports.iter().any(|report| report.is_worth_retrying);
        reports.into_iter().fold(Self { clusters, is_worth_retrying, ..Self::default() }, Self::and)
    }

    pub fn cut_to_fit_a_reply(self) -> Self {
        let mut bytes = 0;
        let fitting = self.findings.iter().map(|finding| finding.abridged(FINDING_BYTES)).take_while(|finding| {
            bytes += json(finding).to_string().len();
            bytes <= REPLY_BYTES
        });
        let findings: Vec<Finding> = fitting.collect();
        let omitted = self.findings.len() - findings.len();
        Self { findings, omitted_findings: (omitted > 0).then_some(omitted), ..self }
    }

    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.complete &= finding.outcome != Outcome::Unknown;
            self.findings.push(finding);
        }
    }

    /// Adds the report of other work in the same invocation.
    pub fn absorb(&mut self, other: Self) {
        self.complete &= other.complete;
        self.has_follow_ups |= other.has_follow_ups;
        self.checked = self.checked.max(other.checked);
        let added: Vec<Finding> =
            other.findings.into_iter().filter(|finding| !self.findings.contains(finding)).collect();
        self.findings.extend(added);
        other.plans.into_iter().flatten().for_each(|plan| self.plans.get_or_insert_default().push(plan));
    }

    /// Adds the report on other owners.
    pub fn and(mut self, other: Self) -> Self {
        let checked = self.checked + other.checked;
        self.absorb(other);
        Self { checked, ..self }
    }

    /// Replaces this with the report of the same work done again.
    pub fn supersede(&mut self, later: Self) {
        (self.complete, self.checked) = (later.complete, later.checked);
        self.has_follow_ups |= later.has_follow_ups;
        supersede_findings(&mut self.findings, later.findings);
    }

    pub fn has_repairs(&self) -> bool {
        self.findings.iter().any(|finding| finding.repaired_at.is_some())
    }

    pub fn unknown_owners(&self) -> usize {
        let unknown = self.findings.iter().filter(|finding| finding.outcome == Outcome::Unknown);
        BTreeSet::from_iter(unknown.map(|finding| &finding.owner)).len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Difference;

    #[test]
    fn a_report_too_large_for_lambda_is_cut_and_says_by_how_much() {
        let differences = vec![Difference::new("field", "x".repeat(1000), ()); 200];
        let finding = Finding { differences, ..Finding::about_owner(&Owner::cluster("a"), Outcome::Reported, "") };
        let reply = Report { findings: vec![finding; 60], ..Report::default() }.cut_to_fit_a_reply();
        assert!(json(&reply).to_string().len() < 6_000_000);
        assert_eq!(reply.findings.len() + reply.omitted_findings.unwrap(), 60);
        assert_eq!(reply.findings[0].differences.len() + reply.findings[0].omitted_differences.unwrap(), 200);
    }
}
