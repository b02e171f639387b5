//! Drift that others detect and a person has to follow up: CloudFormation's and Karpenter's. See `docs/audits.md`.
//!
//! Their domains have no steps, so the function cannot write for them. Only the command line does, on a person's word.

pub mod nodes;
pub mod stacks;

use std::time::Duration;

use aws_config::SdkConfig;

use self::{nodes::NodeClaims, stacks::Stacks};
use crate::{
    change::Change,
    clock::{Clock, elapsed},
    cluster::Cluster,
    control::Control,
    engine::{Domain, Engine},
    failure::Result,
    pace::Pace,
    report::Report,
    settings::Settings,
    state::Store,
    trigger::SweepStart,
};

pub struct Audits {
    pub stacks: Engine<Stacks>,
    pub nodes: Engine<NodeClaims>,
}

impl Audits {
    pub fn new(settings: &Settings, config: &SdkConfig, cluster: &Cluster, store: &Store, control: &Control) -> Self {
        // They sweep beside the others, and take nothing from the same quotas.
        let stacks = Stacks::new(&Pace::new(settings.call_rate).applied_to(config), cluster.clone(), settings);
        Self {
            stacks: Engine::new(stacks, store, control, settings),
            nodes: Engine::new(NodeClaims::new(cluster.clone(), settings), store, control, settings),
        }
    }

    /// The domains that are switched on.
    pub fn domains(&self) -> impl Iterator<Item = &'static str> {
        let switches = [(Stacks::NAME, self.stacks.domain.is_on()), (NodeClaims::NAME, self.nodes.domain.is_on())];
        switches.into_iter().filter_map(|(name, is_on)| is_on.then_some(name))
    }

    pub async fn on_change(&self, change: Change, clock: Clock) -> Result<Report> {
        match self.stacks.domain.is_on() && stacks::may_be_drift(&change) {
            true => Box::pin(self.stacks.on_change(change, clock)).await,
            false => Ok(Report::default()),
        }
    }

    pub async fn sweep(&self, start: SweepStart, clock: Clock) -> Result<Report> {
        let (stacks, nodes) = futures::join!(
            Box::pin(async {
                let is_due = self.stacks.domain.is_on()
                    && (start == SweepStart::Requested
                        || self.since_stacks_were_swept(clock).await? >= self.stacks.settings.stack_audit_interval);
                if is_due { self.stacks.sweep(start, clock).await } else { Ok(Report::default()) }
            }),
            Box::pin(async {
                if self.nodes.domain.is_on() { self.nodes.sweep(start, clock).await } else { Ok(Report::default()) }
            })
        );
        Ok(stacks?.and(nodes?))
    }

    async fn since_stacks_were_swept(&self, clock: Clock) -> Result<Duration> {
        let cycles = self.stacks.store.standing().await?.cycles;
        Ok(cycles.get(Stacks::NAME).map_or(Duration::MAX, |cycle| elapsed(cycle.started_at, clock.now())))
    }
}
