//! The Lambda function: one payload in, one report out.

use std::time::Duration;

use aws_config::SdkConfig;
use jiff::Timestamp;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;
use tracing::Instrument;

use crate::{
    aws,
    change::Change,
    clock::{Clock, elapsed},
    cluster::Cluster,
    engine::{Domain, Engine, Keep},
    engines::{DOMAINS, Engines, with_engine},
    failure::{FailureKind, Result},
    notify::Notifier,
    owner::Owner,
    report::{
        Finding, Outcome, Report,
        metrics::{self, Measure},
    },
    settings::{Settings, SettingsError},
    trigger::{self, Service, SweepStart, Trigger},
};

/// An event sends what it and the invocations beside it have written. A backlog is left to the sweep.
const RECENT_LETTERS: Duration = Duration::from_secs(60);

/// Serves invocations from the Lambda runtime API until the process is stopped.
///
/// # Errors
///
/// When the `UNDRIFT_*` variables are missing or invalid, or the runtime API cannot be reached.
pub async fn run_lambda() -> Result<(), lambda_runtime::Error> {
    let function = start().await.inspect_err(|error| tracing::error!(%error, "undrift is not set up correctly"));
    let function = function.as_ref();
    lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| async move {
        // A bad setting fails each invocation, which puts the remedy in front of whoever called.
        let function = function.map_err(|error| diagnostic("InvalidSettings", error))?;
        let span = tracing::info_span!("invocation", request_id = event.context.request_id);
        let clock = Clock::until(event.context.deadline());
        let report = Box::pin(function.handle(event.payload, clock)).instrument(span).await?;
        for record in metrics::records(&report, &function.settings.cluster, clock.now()) {
            println!("{record}");
        }
        reply_for(report)
    }))
    .await
}

async fn start() -> Result<Function, SettingsError> {
    let settings = Settings::from_env()?;
    let config = aws::https_loader().load().await;
    let cluster = Cluster::new(&config, &settings.cluster);
    Ok(Function::new(&settings, &config, cluster))
}

/// What one process keeps between invocations.
pub struct Function {
    settings: Settings,
    cluster: Cluster,
    engines: Engines,
    notifier: Notifier,
}

impl Function {
    pub fn new(settings: &Settings, config: &SdkConfig, cluster: Cluster) -> Self {
        let engines = Engines::new(settings, config, &cluster);
        let notifier = Notifier::new(config, engines.store.clone(), cluster.clone(), settings);
        Self { settings: settings.clone(), cluster, engines, notifier }
    }

    pub async fn handle(&self, payload: Value, clock: Clock) -> Result<Report, Diagnostic> {
        let trigger = trigger::parse(payload, &self.settings.trusted_roles)
            .map_err(|error| diagnostic("UnknownPayload", &error))?;
        let report = match trigger {
            Trigger::Ignored(why) => {
                tracing::debug!(why, "event ignored");
                return Ok(Report::default());
            }
            Trigger::Change(service, change) => self.on_change(service, change, clock).await,
            Trigger::Command(command) => self.engines.control.carry_out(command, clock.now()).await,
            Trigger::Keep(request) => self.keep(&request, clock).await,
            Trigger::Check => Ok(self.check(clock).await),
            Trigger::Sweep(start) => self.sweep(start, clock).await,
        };
        // An error makes Lambda deliver the event again, so a change that was not journalled is not lost.
        report.map_err(|failure| match failure.kind {
            FailureKind::Invalid => diagnostic("Refused", &failure),
            _ => diagnostic("StateUnavailable", &failure),
        })
    }

    async fn keep(&self, request: &Keep, clock: Clock) -> Result<Report> {
        let (mut reverts, received_at) = (request.reverts(&self.engines.store).await?, clock.now());
        reverts.sort_by(|a, b| a.owner.cmp(&b.owner));
        let (mut report, mut messages) = (Report::default(), Vec::new());
        for own in reverts.chunk_by(|a, b| a.owner == b.owner) {
            let owner = &own[0].owner;
            let mut kept =
                with_engine!(self.engines, Service::of(owner.kind), |engine| engine.keep(request, owner, own, clock))?;
            messages.extend(kept.message.take());
            report = report.and(kept);
        }
        if !request.dry_run {
            self.tell_of(&report, received_at, clock).await;
        }
        Ok(report.with_answer(Some(messages.join(" ")), self.engines.store.holds().await?))
    }

    async fn on_change(&self, service: Service, change: Change, clock: Clock) -> Result<Report> {
        let received_at = clock.now();
        let lag = elapsed(change.at, received_at);
        let repairs = with_engine!(self.engines, service, |engine| engine.on_change(change.clone(), clock))?;
        self.tell_of(&repairs, received_at, clock).await;
        // Afterwards, since drift detection can take minutes.
        let audited = self.engines.audits.on_change(change, clock).await?;
        if audited.checked > 0 {
            self.tell_of(&audited, received_at, clock).await;
        }
        let mut report = repairs.and(audited);
        report.measures.push(Measure::Time("EventLag", lag));
        Ok(report)
    }

    async fn tell_of(&self, report: &Report, received_at: Timestamp, clock: Clock) {
        report.log();
        if report.has_follow_ups || !report.findings.iter().all(Finding::is_interim) {
            self.notify(received_at - RECENT_LETTERS, clock).await;
        }
    }

    async fn sweep(&self, start: SweepStart, clock: Clock) -> Result<Report> {
        if start == SweepStart::Scheduled {
            tokio::time::sleep(jitter(self.settings.sweep_interval, clock.budget(), fastrand::f64())).await;
        }
        let began = clock.now();
        let mut report = Report::default();
        let controls = self.engines.control.read(clock).await?;
        report.add(Box::pin(self.engines.control.oversee(&controls, &DOMAINS, clock)).await?);
        let warning = async {
            if !report.findings.is_empty() {
                self.notify(began, clock).await;
            }
        };
        let sweeping = async {
            let accelerators = |clock| Box::pin(self.engines.accelerators.sweep(start, clock));
            let lattice = |clock| Box::pin(self.engines.lattice.sweep(start, clock));
            // Accelerators are few, so they go first, unless they could use up a budget that Lattice's access drift
            // needs. The first gets only part of the time, in case its API is out of reach.
            let (first, second) = match controls.has_budgets() {
                false => (accelerators(clock.part(0.5)).await, lattice(clock).await),
                true => (lattice(clock.part(0.8)).await, accelerators(clock).await),
            };
            let swept = first?.and(second?);
            // Drift detection can go on for minutes.
            if self.engines.audits.stacks.domain.is_on() && !swept.findings.is_empty() {
                self.notify(began, clock).await;
            }
            Ok(swept)
        };
        let ((), swept, audited) = futures::join!(warning, sweeping, self.engines.audits.sweep(start, clock));
        let mut report = report.and(swept?).and(audited?);
        report.log();
        let undelivered = self.notify(Timestamp::MIN, clock).await;
        report.measures.extend(undelivered.map(|count| Measure::Count("UndeliveredNotifications", count)));

        let standing = self.engines.store.standing().await?;
        // A sweep that takes several invocations does not read every owner in each.
        let domains = Vec::from_iter(DOMAINS.into_iter().chain(self.engines.audits.domains()));
        let unknown = standing.total(&domains, |cycle| cycle.unknown_owners);
        report.measures.push(Measure::Count("UnknownOwners", report.unknown_owners().max(unknown)));
        let oldest =
            DOMAINS.iter().map(|domain| standing.cycles.get(*domain).map(|cycle| cycle.started_at)).min().flatten();
        report.measures.extend(oldest.map(|started_at| Measure::Time("SweepAge", elapsed(started_at, clock.now()))));
        Ok(report)
    }

    /// Tries what the function depends on, with its own role and from its own network. It writes nothing.
    async fn check(&self, clock: Clock) -> Report {
        let trying = async {
            self.engines.store.holds().await?;
            let missing = self.cluster.missing_rights(&self.settings).await?;
            if !missing.is_empty() {
                return Ok(vec![format!("it may not {}; apply the RBAC in infra/ to the cluster", missing.join(", "))]);
            }
            let mut unread = Vec::new();
            for service in Service::ALL {
                unread.extend(with_engine!(self.engines, service, |engine| unread_by(engine))?);
            }
            unread.extend(unread_by(&self.engines.audits.stacks).await?);
            Ok(unread)
        };
        let problems = clock.in_time(trying).await.unwrap_or_else(|failure| vec![failure.message]);
        let (mut report, cluster) = (Report::default(), Owner::cluster(&self.settings.cluster));
        report.add(problems.iter().map(|problem| Finding::about_owner(&cluster, Outcome::Unknown, problem)));
        report
    }

    /// The repairs are done and the letters are in the table, so a failure here is not the invocation's.
    async fn notify(&self, since: Timestamp, clock: Clock) -> Option<usize> {
        let delivered = Box::pin(self.notifier.deliver(since, clock)).await;
        delivered.inspect_err(|failure| tracing::error!(error = failure.message, "notifications kept for later")).ok()
    }
}

/// An error makes Lambda deliver an event again.
pub fn reply_for(report: Report) -> Result<Report, Diagnostic> {
    let mut unknown = report.findings.iter().filter(|finding| finding.outcome == Outcome::Unknown);
    match unknown.next_back().filter(|_| report.is_worth_retrying) {
        Some(Finding { owner, reason, .. }) => Err(diagnostic("OwnerUnreadable", &format!("{owner}: {reason}"))),
        None => Ok(report.cut_to_fit_a_reply()),
    }
}

async fn unread_by<D: Domain>(engine: &Engine<D>) -> Result<Vec<String>> {
    let survey = engine.domain.survey(&D::Directory::default()).await?;
    Ok(survey.unread.into_iter().map(|finding| finding.reason).collect())
}

/// Keeps stacks that share an account's quota from sweeping in step. `chance` is from 0 to 1.
fn jitter(interval: Duration, time_allowed: Duration, chance: f64) -> Duration {
    (interval / 5).min(time_allowed / 4).mul_f64(chance)
}

fn diagnostic(error_type: &str, error: &impl ToString) -> Diagnostic {
    Diagnostic { error_type: error_type.to_owned(), error_message: error.to_string() }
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
