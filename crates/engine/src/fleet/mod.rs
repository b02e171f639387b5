//! All the clusters of one stack, and one invocation of their function: a payload in, a report for each cluster out.

mod queued_ticks;
mod routing;

use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;
use tracing::Instrument;
use undrift_core::{
    failure::{Failure, FailureKind, Result},
    model::{Finding, Outcome, Owner},
    report::Report,
};
use undrift_platform::{
    clock::Clock,
    cluster::Cluster,
    queue::Queue,
    settings::{Settings, SettingsError, Variables},
    shared::Shared,
};

use crate::{
    reconciler::DomainEntry,
    runtime::ClusterRuntime,
    sweep::spare_time,
    trigger::{Action, Trigger, parse_payload},
};

/// In one invocation. Each holds its cluster's objects in memory, and more would only queue at the cap.
const CONCURRENT_SWEEPS: usize = 4;

pub struct Fleet {
    /// `ClusterName` comes first.
    pub clusters: Vec<ClusterRuntime>,
    tick_queue: Option<Queue>,
}

/// An error makes Lambda deliver an event again, so a change that was not journalled is not lost.
#[derive(Debug)]
pub struct InvocationError {
    pub error_type: &'static str,
    pub message: String,
}

impl From<Failure> for InvocationError {
    fn from(Failure { kind, message }: Failure) -> Self {
        Self { error_type: if kind == FailureKind::Invalid { "Refused" } else { "StateUnavailable" }, message }
    }
}

/// How one cluster's part of an invocation ended.
type Handled<'a> = (&'a ClusterRuntime, Result<Report>);

impl Fleet {
    /// Does no I/O.
    pub fn new(
        domains: &[DomainEntry],
        settings: &Settings,
        variables: &Variables,
        shared: &Shared,
        connect: impl Fn(&str) -> Cluster,
    ) -> Result<Self, SettingsError> {
        let account = settings.own_role.as_ref().map_or("", |role| role.account());
        let clusters = settings.clusters.iter().map(|it| {
            ClusterRuntime::new(domains, settings.for_cluster(it), variables, shared, connect(&it.name), account)
        });
        let tick_queue = settings.tick_queue.as_ref().filter(|_| settings.has_several_clusters());
        let tick_queue = tick_queue.map(|url| Queue::new(&shared.config, url));
        Ok(Self { clusters: clusters.collect::<Result<_, _>>()?, tick_queue })
    }

    /// Tells without a `Fleet`, whose start reads the table.
    pub fn would_ignore(domains: &[DomainEntry], settings: &Settings, payload: &Value) -> bool {
        let sources = Vec::from_iter(domains.iter().flat_map(|entry| entry.info.event_sources));
        matches!(parse_payload(payload.clone(), &sources, &settings.trusted_roles), Ok(Trigger::Ignored(_)))
    }

    pub fn first(&self) -> &ClusterRuntime {
        &self.clusters[0]
    }

    pub async fn handle(&self, payload: Value, clock: Clock) -> Result<Vec<Report>, InvocationError> {
        // `undrift replay` adds this member to an event.
        let (first, named) = (self.first(), payload["cluster"].as_str().map(str::to_owned));
        let trigger = parse_payload(payload, &first.event_sources(), &first.settings.trusted_roles)
            .map_err(|error| InvocationError { error_type: "UnknownPayload", message: error.to_string() })?;
        let is_redelivered = !matches!(trigger, Trigger::Action { .. });
        let handled = match (trigger, &self.tick_queue) {
            (Trigger::Ignored(why), _) => {
                tracing::debug!(why, "event ignored");
                Vec::new()
            }
            (Trigger::Change { service, change }, _) => {
                let only =
                    named.map(|name| self.named(&name).ok_or_else(|| self.no_such_cluster(&name))).transpose()?;
                let clusters = only.map_or(&self.clusters[..], std::slice::from_ref);
                Box::pin(Self::on_change(clusters, service, &change, clock)).await
            }
            (Trigger::Schedule, None) => vec![(first, Box::pin(first.tick(clock)).await)],
            (Trigger::Schedule, Some(queue)) => Box::pin(self.catch_up_and_queue(queue, clock)).await,
            (Trigger::Action { cluster, action }, _) => Box::pin(self.act(cluster.as_deref(), &action, clock)).await?,
        };

        // One cluster's failure must not hide what happened in the others.
        let is_alone = handled.len() == 1;
        let report_of = |(runtime, result): Handled| match result {
            Ok(report) => Ok(report.with_origin(&runtime.origin)),
            Err(failure) if is_alone => Err(failure.into()),
            Err(failure) => {
                let mut report = unfinished(runtime, Outcome::Unknown, failure);
                report.is_worth_retrying = is_redelivered;
                Ok(report.with_origin(&runtime.origin))
            }
        };
        handled.into_iter().map(report_of).collect()
    }

    async fn act(&self, cluster: Option<&str>, action: &Action, clock: Clock) -> Result<Vec<Handled<'_>>> {
        let act_in =
            async |runtime| (runtime, ClusterRuntime::act(runtime, action, clock).instrument(runtime.span()).await);
        Ok(match (cluster, action) {
            (None, Action::Check) => join_all(self.clusters.iter().map(act_in)).await,
            (None, Action::Sweep) => {
                let sweeps = stream::iter(self.clusters.iter().enumerate()).map(async |(position, runtime)| {
                    if position < CONCURRENT_SWEEPS || !spare_time(clock).is_zero() {
                        return act_in(runtime).await;
                    }
                    let reason = r#"the sweep ran out of time before this cluster; name it in the payload's "cluster""#;
                    (runtime, Ok(unfinished(runtime, Outcome::Deferred, reason)))
                });
                let mut swept: Vec<Handled> = sweeps.buffer_unordered(CONCURRENT_SWEEPS).collect().await;
                swept.sort_by_key(|(runtime, _)| self.position_of(runtime));
                swept
            }
            (None, _) => vec![act_in(self.first()).await],
            (Some(name), _) => match self.named(name) {
                Some(runtime) => vec![act_in(runtime).await],
                // The cluster was taken out of the stack while its tick was in the queue.
                None if matches!(action, Action::Tick(_)) => Vec::new(),
                None => return Err(self.no_such_cluster(name)),
            },
        })
    }

    fn named(&self, name: &str) -> Option<&ClusterRuntime> {
        self.clusters.iter().find(|runtime| runtime.origin.cluster == name)
    }

    fn no_such_cluster(&self, name: &str) -> Failure {
        let known = Vec::from_iter(self.clusters.iter().map(|it| it.origin.cluster.as_str())).join(", ");
        Failure::invalid(format!("this stack has no cluster {name:?}; name one of {known}"))
    }

    fn position_of(&self, runtime: &ClusterRuntime) -> Option<usize> {
        self.clusters.iter().position(|it| it.origin == runtime.origin)
    }
}

impl ClusterRuntime {
    async fn act(&self, action: &Action, clock: Clock) -> Result<Report> {
        match action {
            Action::Command(command) => self.control.execute(command.clone(), clock.now()).await,
            Action::Keep(request) => Box::pin(self.keep(request, clock)).await,
            Action::Check => Ok(Box::pin(self.check_access(clock)).await),
            Action::Sweep => Box::pin(self.sweep_on_request(clock)).await,
            Action::Tick(tick) => Box::pin(self.on_queued_tick(tick, clock)).await,
        }
    }
}

fn unfinished(runtime: &ClusterRuntime, outcome: Outcome, reason: impl ToString) -> Report {
    let mut report = Report::default();
    report.complete = false;
    report.add([Finding::about_owner(&Owner::cluster(&runtime.origin.cluster), outcome, reason)]);
    runtime.log(&report);
    report
}
