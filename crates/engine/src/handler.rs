//! One cluster's part of an invocation.

use std::time::Duration;

use jiff::Timestamp;
use tracing::{Instrument, Span};
use undrift_core::{
    failure::Result,
    model::{Change, Finding, Origin, Outcome, Owner, json},
    policy::Mode,
    report::{FINDING_BYTES, Report},
};
use undrift_platform::clock::Clock;

use crate::{domain::Ownership, keep::Keep, reconciler::Reconciler, runtime::ClusterRuntime};

/// An event delivers only notifications that are at most this old. A backlog is left to the sweep.
const RECENT_NOTIFICATIONS: Duration = Duration::from_secs(60);
/// Users' log queries may name it.
const REPORT_LOG: &str = "undrift::report";

impl ClusterRuntime {
    pub(crate) async fn keep(&self, request: &Keep, clock: Clock) -> Result<Report> {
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

    pub(crate) async fn on_change(
        &self,
        domain: &dyn Reconciler,
        change: &Change,
        ownership: Result<Ownership>,
        clock: Clock,
    ) -> Result<Report> {
        let received_at = clock.now();
        let report = domain.on_change(change.clone(), ownership, clock).instrument(self.span()).await?;
        self.log_and_notify(&report, received_at, clock).instrument(self.span()).await;
        Ok(report)
    }

    /// Names the cluster in each line of the log, if there are several.
    pub(crate) fn span(&self) -> Span {
        if !self.settings.has_several_clusters() {
            return Span::none();
        }
        tracing::info_span!("cluster", cluster = self.origin.cluster)
    }

    /// Tries what the function depends on, with its own role and from its own network. It writes nothing.
    pub(crate) async fn check_access(&self, clock: Clock) -> Report {
        let trying = async {
            self.store.holds().await?;
            let enforces = self.settings.mode == Mode::Enforce;
            let files =
                self.active_domains().map(|it| [it.info().rbac, it.info().rbac_to_enforce.filter(|_| enforces)]);
            let extra_rbac = Vec::from_iter(files.flatten().flatten());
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
        self.log(report);
        if report.has_follow_ups || !report.findings.iter().all(Finding::is_interim) {
            self.notify(received_at - RECENT_NOTIFICATIONS, report.has_repairs(), clock).await;
        }
    }

    /// The repairs are done and the notifications are in the table, so a failure here does not fail the invocation.
    pub(crate) async fn notify(&self, since: Timestamp, is_any_expected: bool, clock: Clock) -> Option<usize> {
        let delivered = Box::pin(self.notifier.deliver(since, is_any_expected, clock)).await;
        delivered.inspect_err(|failure| tracing::error!(error = failure.message, "notifications kept for later")).ok()
    }

    pub(crate) fn log(&self, report: &Report) {
        let Origin { account, region, cluster } = &self.origin;
        for finding in &report.findings {
            let json = json(finding.abridged(FINDING_BYTES));
            let text = |key: &str| json[key].as_str();
            tracing::warn!(
                target: REPORT_LOG,
                account,
                region,
                cluster,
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
        tracing::info!(target: REPORT_LOG, cluster, complete = report.complete, checked = report.checked, findings = report.findings.len(), "report");
    }
}
