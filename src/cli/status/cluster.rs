//! Reads one cluster's status. A part that cannot be read leaves the others standing.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use jiff::Timestamp;
use undrift_core::{
    model::Owner,
    policy::{BadPolicy, Controls, Hold, Mode, Period},
    report::ControllerRelease,
    text::counted,
    time::elapsed,
};
use undrift_engine::Reconciler;
use undrift_platform::store::ControlState;

use super::{
    ClusterStatus, Controller, Owners,
    owners::{self, LastSeenOwners},
    stack::Stacks,
};
use crate::cli::session::Session;

/// What the table knows must not wait long for a cluster that may be down.
const WAIT_FOR_THE_CLUSTER: Duration = Duration::from_secs(10);

struct InCluster {
    controllers: Vec<Controller>,
    controls: Controls,
}

pub async fn read(session: &Session, stacks: &Stacks, timeout: Duration) -> ClusterStatus {
    let (runtime, wait) = (&session.runtime, WAIT_FOR_THE_CLUSTER.min(timeout / 2));
    let in_table =
        async { futures::try_join!(runtime.store.holds(), runtime.store.control_state(), owners::read(runtime)) };
    let (in_table, in_cluster, stack) =
        futures::join!(in_table, tokio::time::timeout(wait, read_cluster(session)), stacks.of(session));
    let in_cluster = in_cluster.unwrap_or_else(|_| Err(anyhow!("its API did not answer within {}", Period(wait))));

    let mode = |mode| session.is_mode_known.then_some(if mode == Mode::Audit { "audit" } else { "enforce" });
    let mut status = ClusterStatus {
        stack: session.stack_name.clone(),
        mode: mode(session.settings.mode),
        sweep_mode: mode(session.settings.sweep_mode),
        dead_letters: stack.dead_letters.as_ref().ok().copied(),
        other_clusters: session.other_clusters().into_iter().map(str::to_owned).collect(),
        ..ClusterStatus::default()
    };
    status.unknown.extend((!session.is_mode_known).then(|| "the mode: the variables lack it; pass --stack".to_owned()));
    status.unknown.extend(stack.dead_letters.as_ref().err().map(|error| format!("dead letters: {error:#}")));
    let state = match in_table {
        Ok((holds, state, owners)) => {
            status.add_holds(holds);
            status.add_sweep(session, &state, stack.max_sweep_age);
            status.add_owners(&state, owners, in_cluster.as_ref().ok().map(|it| &it.controls));
            state
        }
        Err(failure) => {
            status.unknown.push(format!("what the table has: {failure}"));
            ControlState::default()
        }
    };
    match in_cluster {
        Ok(in_cluster) => status.add_cluster(session, &state, in_cluster),
        Err(error) => status.unknown.push(format!("the controllers and the policy: {error:#}")),
    }
    status
}

async fn read_cluster(session: &Session) -> Result<InCluster> {
    let running_in = async |domain: &dyn Reconciler| {
        let Some(controller) = domain.controller() else { return Ok(Vec::new()) };
        let (domain, name) = (domain.info().name, controller.names().controller);
        let described = |release| Controller { domain, release: ControllerRelease::new(name, release) };
        controller.installs().await.map(|installs| installs.into_iter().map(|it| described(it.release)).collect())
    };
    let running = try_join_all(session.runtime.active_domains().map(running_in));
    let (running, controls) = futures::try_join!(running, session.runtime.control.peek(session.clock()))?;
    let mut controllers = Vec::from_iter(running.into_iter().flatten());
    controllers.dedup();
    Ok(InCluster { controllers, controls })
}

impl ClusterStatus {
    fn add_holds(&mut self, holds: Vec<Hold>) {
        let (kept_moves, holds) = holds.into_iter().partition(Hold::is_for_kept_moves);
        (self.holds, self.kept_moves) = (Some(holds), Some(kept_moves));
    }

    fn add_sweep(&mut self, session: &Session, state: &ControlState, max_age: Option<Duration>) {
        self.mass_drift_stops = Some(state.stops.values().filter(|stop| stop.cleared_by.is_none()).cloned().collect());
        self.last_full_sweep = state.oldest_cycle_start(&session.runtime.control.repairing_domains);
        let age = self.last_full_sweep.map(|at| elapsed(at, Timestamp::now()));
        self.sweep_age_seconds = age.map(|age| age.as_secs());
        // As the alarm has it.
        self.is_sweep_overdue = age.zip(max_age).map(|(age, limit)| age > limit.max(session.settings.full_sweep));
    }

    /// Without the policy's cool-down, a breaker counts as the function last left it.
    fn add_owners(&mut self, state: &ControlState, owners: LastSeenOwners, controls: Option<&Controls>) {
        let LastSeenOwners { read, unknown, mut drifted } = owners;
        let domains = Vec::from_iter(read.keys().copied());
        let is_swept = domains.iter().all(|domain| state.cycles.contains_key(*domain));
        let unknown = unknown.max(state.total(&domains, |cycle| cycle.unknown_owners));
        self.owners = is_swept.then(|| state.total(&domains, |cycle| cycle.owners));
        self.unknown_owners = is_swept.then_some(unknown);
        let doubt = match self.owners {
            None => Some("no sweep has read every owner yet".to_owned()),
            Some(_) if unknown > 0 => {
                Some(format!("the function could not read {}; `undrift audit` says why", counted(unknown, "owner")))
            }
            Some(owners) if read.values().sum::<usize>() < owners => {
                Some("the function has not stored what its sweeps found; deploy this release".to_owned())
            }
            Some(_) => None,
        };
        if let Some(limits) = controls.and_then(Controls::breaker_limits) {
            drifted.values_mut().for_each(|breakers| breakers.drop_expired(limits, Timestamp::now()));
        }
        let listed = |owners: BTreeSet<Owner>| Owners { count: doubt.is_none().then_some(owners.len()), owners };
        self.open_breakers =
            listed(drifted.iter().filter(|(_, it)| it.is_any_open()).map(|(it, _)| it.clone()).collect());
        self.open_drift = listed(drifted.into_keys().collect());
        self.unknown.extend(doubt.map(|doubt| format!("drift: {doubt}")));
    }

    fn add_cluster(&mut self, session: &Session, state: &ControlState, InCluster { controllers, controls }: InCluster) {
        for domain in session.runtime.active_domains() {
            let name = domain.info().name;
            if let Some(controller) = domain.controller()
                && state.total(&[name], |cycle| cycle.owners) > 0
                && !controllers.iter().any(|it| it.domain == name)
            {
                self.obstacles
                    .push(format!("the {} is not running, so undrift only reports", controller.names().controller));
            }
        }
        self.controllers = Some(controllers);
        match controls.policy {
            Err(BadPolicy::Unreadable(failure)) => self.unknown.push(format!("the policy: {failure}")),
            Err(invalid) => self.obstacles.push(invalid.to_string()),
            Ok(_) => {}
        }
    }
}
