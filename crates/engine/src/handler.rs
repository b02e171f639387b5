//! One invocation of the function: a payload in, a report out.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use undrift_core::{
    failure::{Failure, FailureKind, Result},
    model::{Change, Finding, Outcome, Owner, json},
    report::{FINDING_BYTES, Measure, Report},
    time::elapsed,
};
use undrift_platform::clock::Clock;

use crate::{
    domain::SweepSchedule,
    keep::Keep,
    reconciler::Reconciler,
    runtime::ClusterRuntime,
    trigger::{Trigger, parse_payload},
};

/// An event delivers only notifications that are at most this old. A backlog is left to the sweep.
const RECENT_NOTIFICATIONS: Duration = Duration::from_secs(60);
/// Users' log queries may name it.
const REPORT_LOG: &str = "undrift::report";

/// An error makes Lambda deliver an event again, so a change that was not journalled is not lost.
#[derive(Debug)]
pub struct InvocationError {
    pub error_type: &'static str,
    pub message: String,
}

impl ClusterRuntime {
    pub async fn handle(&self, payload: Value, clock: Clock) -> Result<Report, InvocationError> {
        let trigger = parse_payload(payload, &self.event_sources(), &self.settings.trusted_roles)
            .map_err(|error| InvocationError { error_type: "UnknownPayload", message: error.to_string() })?;
        let report = match trigger {
            Trigger::Ignored(why) => {
                tracing::debug!(why, "event ignored");
                return Ok(Report::default());
            }
            Trigger::Change { service, change } => self.on_change(service, change, clock).await,
            Trigger::Command(command) => self.control.execute(command, clock.now()).await,
            Trigger::Keep(request) => self.keep(&request, clock).await,
            Trigger::Check => Ok(self.check_access(clock).await),
            Trigger::Sweep(start) => self.sweep(start, clock).await,
        };
        report.map_err(|Failure { kind, message }| {
            let error_type = if kind == FailureKind::Invalid { "Refused" } else { "StateUnavailable" };
            InvocationError { error_type, message }
        })
    }

    pub(crate) fn active_domains(&self) -> impl Iterator<Item = &dyn Reconciler> {
        self.domains().filter(|domain| domain.schedule() != SweepSchedule::Off)
    }

    async fn keep(&self, request: &Keep, clock: Clock) -> Result<Report> {
        let (mut reverts, received_at) = (request.reverts(&self.store).await?, clock.now());
        reverts.sort_by(|a, b| a.owner.cmp(&b.owner));
        let (mut report, mut messages) = (Report::default(), Vec::new());
        for own in reverts.chunk_by(|a, b| a.owner == b.owner) {
            let mut kept = self.domain_of(own[0].owner.kind)?.keep(request, own, clock).await?;
            messages.extend(kept.message.take());
            report = report.and(kept);
        }
        if !request.dry_run {
            self.log_and_notify(&report, received_at, clock).await;
        }
        Ok(report.with_answer(Some(messages.join(" ")), self.store.holds().await?))
    }

    /// Each domain's messages go out before the next starts, which may take minutes.
    async fn on_change(&self, service: &str, change: Change, clock: Clock) -> Result<Report> {
        let (mut report, received_at) = (Report::default(), clock.now());
        for domain in self.active_domains() {
            let is_its_own = domain.info().watches(service);
            if is_its_own || (domain.info().is_concerned_by)(&change) {
                let own = domain.on_change(change.clone(), clock).await?;
                if is_its_own || own.checked > 0 {
                    self.log_and_notify(&own, received_at, clock).await;
                }
                report.is_worth_retrying |= is_its_own && own.is_worth_retrying;
                report = report.and(own);
            }
        }
        report.measures.push(Measure::Time("EventLag", elapsed(change.at, received_at)));
        Ok(report)
    }

    /// Tries what the function depends on, with its own role and from its own network. It writes nothing.
    async fn check_access(&self, clock: Clock) -> Report {
        let trying = async {
            self.store.holds().await?;
            let extra_rbac = Vec::from_iter(self.active_domains().filter_map(|domain| domain.info().rbac));
            let missing = self.cluster.missing_permissions(self.settings.mode, &extra_rbac).await?;
            if !missing.is_empty() {
                return Ok(vec![format!("it may not {}; apply the RBAC in infra/ to the cluster", missing.join(", "))]);
            }
            let mut unread = Vec::new();
            for domain in self.active_domains() {
                unread.extend(domain.list().await?.1.into_iter().map(|finding| finding.reason));
            }
            Ok(unread)
        };
        let problems = clock.in_time(trying).await.unwrap_or_else(|failure| vec![failure.message]);
        let (mut report, cluster) = (Report::default(), Owner::cluster(&self.settings.cluster));
        report.add(problems.iter().map(|problem| Finding::about_owner(&cluster, Outcome::Unknown, problem)));
        report
    }

    async fn log_and_notify(&self, report: &Report, received_at: Timestamp, clock: Clock) {
        log(report);
        if report.has_follow_ups || !report.findings.iter().all(Finding::is_interim) {
            self.notify(received_at - RECENT_NOTIFICATIONS, report.has_repairs(), clock).await;
        }
    }

    /// The repairs are done and the notifications are in the table, so a failure here does not fail the invocation.
    pub(crate) async fn notify(&self, since: Timestamp, is_any_expected: bool, clock: Clock) -> Option<usize> {
        let delivered = Box::pin(self.notifier.deliver(since, is_any_expected, clock)).await;
        delivered.inspect_err(|failure| tracing::error!(error = failure.message, "notifications kept for later")).ok()
    }
}

pub(crate) fn log(report: &Report) {
    for finding in &report.findings {
        let json = json(finding.abridged(FINDING_BYTES));
        let text = |key: &str| json[key].as_str();
        tracing::warn!(
            target: REPORT_LOG,
            owner = text("owner"),
            resource = text("resource"),
            id = text("id"),
            drift = text("drift"),
            class = text("class"),
            differences = %json["differences"],
            actor = text("actor"),
            changed_at = text("changed_at"),
            operation = text("operation"),
            change = text("change"),
            outcome = text("outcome"),
            rule = text("rule"),
            reason = text("reason"),
            replacement = json.get("replacement").map(tracing::field::display),
            "finding"
        );
    }
    tracing::info!(target: REPORT_LOG, complete = report.complete, checked = report.checked, findings = report.findings.len(), "report");
}
