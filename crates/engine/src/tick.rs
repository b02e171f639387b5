//! One cluster's scheduled tick, or a sweep that was asked for, across all domains.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::watch;
use undrift_core::{
    failure::Result,
    model::Owner,
    policy::Controls,
    report::{Measure, Report},
    sweep::{Gap, RetentionHistory, SweepStart},
    time::elapsed,
};
use undrift_platform::{clock::Clock, event_history::TickHistory, rate_limit, store::Entry};

use crate::{domain::SweepSchedule, reconciler::Reconciler, runtime::ClusterRuntime, sweep::OnRepair};

/// A domain, and the kind of sweep that it needs.
type Sweep<'a> = (&'a dyn Reconciler, SweepStart);

impl ClusterRuntime {
    /// The whole tick of a stack that has one cluster.
    pub(crate) async fn tick(&self, clock: Clock) -> Result<Report> {
        let (report, read_all) = self.catch_up(&TickHistory::default(), clock).await;
        tokio::time::sleep(self.jitter(clock)).await;
        self.finish_tick(report, &read_all, clock).await
    }

    /// Also names the domains that have to read all their owners.
    pub(crate) async fn catch_up(&self, history: &TickHistory, clock: Clock) -> (Report, BTreeSet<String>) {
        let (began, part) = (clock.now(), clock.part(0.5));
        let repairing = self.active_domains().filter(|it| it.info().repairs());
        let catching_up = repairing.map(async |domain| (domain.info().name, domain.catch_up(history, part).await));
        let (mut report, mut read_all) = (Report::default(), BTreeSet::new());
        for (domain, caught_up) in rate_limit::capped(true, join_all(catching_up)).await {
            let (own, start) = caught_up.unwrap_or_else(|failure| {
                tracing::warn!(error = failure.message, "reading every owner, since the tick could not catch up");
                (Report::default(), SweepStart::FullTick)
            });
            report = report.and(own);
            read_all.extend((start == SweepStart::FullTick).then(|| domain.to_owned()));
        }
        if report.has_follow_ups || !report.findings.is_empty() {
            self.notify(began, report.has_repairs(), clock).await;
        }
        (report, read_all)
    }

    pub(crate) fn jitter(&self, clock: Clock) -> Duration {
        jitter(self.settings.sweep_interval, clock.budget(), fastrand::f64())
    }

    pub(crate) async fn finish_tick(
        &self,
        so_far: Report,
        read_all: &BTreeSet<String>,
        clock: Clock,
    ) -> Result<Report> {
        let start_of = |domain: &dyn Reconciler| match read_all.contains(domain.info().name) || !domain.info().repairs()
        {
            true => SweepStart::FullTick,
            false => SweepStart::PartialTick,
        };
        self.sweep(so_far, &start_of, clock).await
    }

    pub(crate) async fn sweep_on_request(&self, clock: Clock) -> Result<Report> {
        self.sweep(Report::default(), &|_| SweepStart::Requested, clock).await
    }

    async fn sweep(
        &self,
        mut report: Report,
        start_of: &dyn Fn(&dyn Reconciler) -> SweepStart,
        clock: Clock,
    ) -> Result<Report> {
        let (began, all) = (clock.now(), self.active_domains().map(|domain| (domain, start_of(domain))));
        let (sweeps, reporting): (Vec<_>, Vec<_>) = all.partition(|(domain, _)| domain.info().repairs());

        let controls = self.control.read(clock).await.inspect_err(|_| self.log(&report))?;
        // Messages go out beside the sweeps, which can take minutes.
        let (queued, mut news) = watch::channel(());
        let sending = async {
            while news.changed().await.is_ok() {
                self.notify(began, true, clock).await;
            }
        };
        let sweeping = async {
            let on_queued = move || _ = queued.send(());
            self.review_and_sweep(sweeps, &reporting, &controls, &on_queued, clock).await
        };
        // The sweeps read again each owner that the catch-up checked.
        let ((), swept) = futures::join!(sending, Box::pin(sweeping));
        let swept = swept.inspect_err(|_| self.log(&report))?;
        report.supersede(swept);
        self.log(&report);
        let undelivered = self.notify(Timestamp::MIN, false, clock).await;
        report.measures.extend(undelivered.map(|count| Measure::Count("UndeliveredNotifications", count)));

        // One invocation does not read every owner, so these come from the table.
        let state = self.store.control_state().await?;
        let domains = Vec::from_iter(self.active_domains().map(|domain| domain.info().name));
        let unknown = state.total(&domains, |cycle| cycle.unknown_owners).max(report.unknown_owners());
        report.measures.push(Measure::Count("UnknownOwners", unknown));
        let (streaks, measures) = state.streaks.after((unknown > 0 || report.complete).then_some(unknown), undelivered);
        report.measures.extend(measures);
        if streaks != state.streaks {
            self.store.set_streaks(&streaks, clock.now()).await?;
        }
        let oldest = state.oldest_cycle_start(&self.control.repairing_domains);
        report.measures.extend(oldest.map(|started_at| Measure::Time("SweepAge", elapsed(started_at, clock.now()))));
        self.record_coverage(&controls, state.retention.as_ref(), unknown, began).await?;
        Ok(report)
    }

    /// `controls` are from before the sweep that `began` then.
    async fn record_coverage(
        &self,
        controls: &Controls,
        stored: Option<&RetentionHistory>,
        unknown_owners: usize,
        began: Timestamp,
    ) -> Result<()> {
        let was_swept = controls.oldest_read.is_some() || controls.owners > 0;
        let retention = RetentionHistory::with(stored, was_swept, self.settings.history, began);
        if stored != Some(&retention) {
            self.store.set_retention(&retention).await?;
        }
        let schedule = self.settings.schedule();
        let overdue = controls.oldest_read.and_then(|oldest| Gap::of_overdue(oldest, schedule, began));
        match overdue.or(Gap::of_unknown(unknown_owners, schedule.interval, began)) {
            Some(gap) => self.store.journal(&Owner::cluster(&self.settings.cluster), began, Entry::Gap(gap)).await,
            None => Ok(()),
        }
    }

    async fn review_and_sweep(
        &self,
        sweeps: Vec<Sweep<'_>>,
        reporting: &[Sweep<'_>],
        controls: &Controls,
        on_queued: &OnRepair<'_>,
        clock: Clock,
    ) -> Result<Report> {
        let mut report = Report::default();
        report.add(Box::pin(self.control.review_holds_and_policy(controls, clock)).await?);
        if !report.findings.is_empty() {
            on_queued();
        }
        let repairs = async {
            let swept = sweep_in_turn(sweeps, controls, on_queued, clock).await?;
            let may_take_minutes =
                reporting.iter().any(|(it, _)| matches!(it.schedule(), SweepSchedule::AtMostEvery(_)));
            if may_take_minutes && !swept.findings.is_empty() {
                on_queued();
            }
            Ok(swept)
        };
        // These run beside the repairs, since they take nothing from the same quotas.
        let audits = join_all(reporting.iter().map(|(domain, start)| self.sweep_if_due(*domain, *start, clock)));
        let (swept, audited) = futures::join!(repairs, audits);
        [swept].into_iter().chain(audited).try_fold(report, |all, own| Ok(all.and(own?)))
    }

    async fn sweep_if_due(&self, domain: &dyn Reconciler, start: SweepStart, clock: Clock) -> Result<Report> {
        if let SweepSchedule::AtMostEvery(interval) = domain.schedule()
            && start != SweepStart::Requested
            && let Some(last) = self.store.control_state().await?.cycles.get(domain.info().name)
            && elapsed(last.started_at, clock.now()) < interval
        {
            return Ok(Report::default());
        }
        domain.sweep(start, &|| {}, clock).await
    }
}

/// One domain's failure does not keep the next from its sweep.
async fn sweep_in_turn(
    mut sweeps: Vec<Sweep<'_>>,
    controls: &Controls,
    on_repair: &OnRepair<'_>,
    clock: Clock,
) -> Result<Report> {
    // The smallest go first, unless they could use up a budget that the access drift of an earlier one needs.
    if !controls.has_budgets() {
        sweeps.sort_by(|(a, _), (b, _)| a.info().sweep_share.total_cmp(&b.info().sweep_share));
    }
    let mut reports = Vec::new();
    for ((domain, start), position) in sweeps.iter().zip(1..) {
        // Only the last gets all the time that is left, in case another's API is out of reach.
        let is_last = position == sweeps.len();
        let clock = if is_last { clock } else { clock.part(domain.info().sweep_share) };
        let report = domain.sweep(*start, on_repair, clock).await;
        if !is_last && report.as_ref().is_ok_and(Report::has_repairs) {
            on_repair();
        }
        reports.push(report);
    }
    reports.into_iter().try_fold(Report::default(), |all, own| Ok(all.and(own?)))
}

/// Keeps stacks that share an account's quota from sweeping in step. `chance` is from 0 to 1.
fn jitter(interval: Duration, time_allowed: Duration, chance: f64) -> Duration {
    (interval / 5).min(time_allowed / 4).mul_f64(chance)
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
