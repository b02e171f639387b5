//! One invocation of the function: a payload in, a report out.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;
use undrift_core::{
    failure::{Failure, FailureKind, Result},
    model::{Change, Finding, Outcome, Owner, json},
    policy::Controls,
    report::{FINDING_BYTES, Measure, Report},
    sweep::SweepStart,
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

    fn active_domains(&self) -> impl Iterator<Item = &dyn Reconciler> {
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

    async fn sweep(&self, start: SweepStart, clock: Clock) -> Result<Report> {
        if start == SweepStart::Scheduled {
            tokio::time::sleep(jitter(self.settings.sweep_interval, clock.budget(), fastrand::f64())).await;
        }
        let (began, mut report) = (clock.now(), Report::default());
        let controls = self.control.read(clock).await?;
        report.add(Box::pin(self.control.review_holds_and_policy(&controls, clock)).await?);
        let warning = async {
            if !report.findings.is_empty() {
                self.notify(began, clock).await;
            }
        };
        let (repairing, reporting): (Vec<_>, Vec<_>) = self.active_domains().partition(|it| it.info().repairs());
        let repairs = async {
            let swept = sweep_in_turn(repairing, start, &controls, clock).await?;
            let may_take_minutes = reporting.iter().any(|it| matches!(it.schedule(), SweepSchedule::AtMostEvery(_)));
            if may_take_minutes && !swept.findings.is_empty() {
                self.notify(began, clock).await;
            }
            Ok(swept)
        };
        // These run beside the repairs, since they take nothing from the same quotas.
        let audits = join_all(reporting.iter().map(|domain| self.sweep_if_due(*domain, start, clock)));
        let ((), swept, audited) = futures::join!(warning, repairs, audits);
        for other in [swept].into_iter().chain(audited) {
            report = report.and(other?);
        }
        log(&report);
        let undelivered = self.notify(Timestamp::MIN, clock).await;
        report.measures.extend(undelivered.map(|count| Measure::Count("UndeliveredNotifications", count)));

        let state = self.store.control_state().await?;
        // A sweep that takes several invocations does not read every owner in each.
        let domains = Vec::from_iter(self.active_domains().map(|domain| domain.info().name));
        let unknown = state.total(&domains, |cycle| cycle.unknown_owners);
        report.measures.push(Measure::Count("UnknownOwners", report.unknown_owners().max(unknown)));
        let oldest = state.oldest_cycle_start(&self.control.repairing_domains);
        report.measures.extend(oldest.map(|started_at| Measure::Time("SweepAge", elapsed(started_at, clock.now()))));
        Ok(report)
    }

    async fn sweep_if_due(&self, domain: &dyn Reconciler, start: SweepStart, clock: Clock) -> Result<Report> {
        if let SweepSchedule::AtMostEvery(interval) = domain.schedule()
            && start != SweepStart::Requested
            && let Some(last) = self.store.control_state().await?.cycles.get(domain.info().name)
            && elapsed(last.started_at, clock.now()) < interval
        {
            return Ok(Report::default());
        }
        domain.sweep(start, clock).await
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
            self.notify(received_at - RECENT_NOTIFICATIONS, clock).await;
        }
    }

    /// The repairs are done and the notifications are in the table, so a failure here does not fail the invocation.
    async fn notify(&self, since: Timestamp, clock: Clock) -> Option<usize> {
        let delivered = Box::pin(self.notifier.deliver(since, clock)).await;
        delivered.inspect_err(|failure| tracing::error!(error = failure.message, "notifications kept for later")).ok()
    }
}

/// One domain's failure does not keep the next from its sweep.
async fn sweep_in_turn(
    mut domains: Vec<&dyn Reconciler>,
    start: SweepStart,
    controls: &Controls,
    clock: Clock,
) -> Result<Report> {
    // The smallest go first, unless they could use up a budget that the access drift of an earlier one needs.
    if !controls.has_budgets() {
        domains.sort_by(|a, b| a.info().sweep_share.total_cmp(&b.info().sweep_share));
    }
    let mut reports = Vec::new();
    for (domain, position) in domains.iter().zip(1..) {
        // Only the last gets all the time that is left, in case another's API is out of reach.
        let clock = if position < domains.len() { clock.part(domain.info().sweep_share) } else { clock };
        reports.push(domain.sweep(start, clock).await);
    }
    reports.into_iter().try_fold(Report::default(), |all, own| Ok(all.and(own?)))
}

/// Keeps stacks that share an account's quota from sweeping in step. `chance` is from 0 to 1.
fn jitter(interval: Duration, time_allowed: Duration, chance: f64) -> Duration {
    (interval / 5).min(time_allowed / 4).mul_f64(chance)
}

fn log(report: &Report) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jitter_is_up_to_a_fifth_of_the_interval_and_leaves_time_to_sweep() {
        let seconds = |minutes, chance| jitter(Duration::from_mins(minutes), Duration::from_mins(15), chance).as_secs();
        assert_eq!([seconds(5, 0.0), seconds(5, 0.5), seconds(5, 1.0), seconds(1, 1.0)], [0, 30, 60, 12]);
        assert_eq!(seconds(1440, 1.0), 225);
    }
}
