//! Reads and updates what limits repairs: the policy in the cluster, and the holds and stops in the table.

mod commands;
mod hold_expiry;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use commands::{Command, ShortText};
use jiff::Timestamp;
use serde::Deserialize;
use undrift_core::{
    digest,
    domain::DomainInfo,
    failure::Result,
    kubernetes::Kind,
    model::{Change, Class, Owner, OwnerKind},
    policy::{BadPolicy, Controls, Hold, Policy, Scope},
};
use undrift_platform::{
    clock::Clock,
    cluster::Cluster,
    settings::Settings,
    store::{Entry, Store},
};

pub const POLICY_KEY: &str = "policy.yaml";

#[derive(Clone)]
pub struct Control {
    store: Store,
    cluster: Cluster,
    settings: Settings,
    /// By name. Each sweep covers these, and budgets count their owners.
    pub repairing_domains: Vec<&'static str>,
    repaired_kinds: Vec<OwnerKind>,
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl Control {
    /// `repairing` are the domains that repair, and are switched on.
    pub fn new(store: Store, cluster: Cluster, settings: &Settings, repairing: &[&DomainInfo]) -> Self {
        let repairing_domains = repairing.iter().map(|it| it.name).collect();
        let repaired_kinds =
            repairing.iter().flat_map(|it| it.kinds).copied().filter(|it| !it.is_report_only()).collect();
        Self { store, cluster, settings: settings.clone(), repairing_domains, repaired_kinds }
    }

    /// Every object of a kind that the function repairs, whether or not a controller looks after it.
    pub async fn objects(&self, labels: Option<&str>) -> Result<BTreeSet<Owner>> {
        self.cluster.owners(&self.repaired_kinds, labels).await
    }

    /// Fails if the table cannot be read: without the holds, nothing may be written.
    pub async fn read(&self, clock: Clock) -> Result<Controls> {
        let (controls, update_expected) = self.load(clock).await?;
        if let Some(is_expected) = update_expected {
            self.store.expect_policy(is_expected, clock.now()).await?;
        }
        Ok(controls)
    }

    /// As `read`, for someone who may not write.
    pub async fn peek(&self, clock: Clock) -> Result<Controls> {
        let controls = self.load(clock).await?.0;
        // The controller applies manifests whatever the policy ignores.
        Ok(if self.cluster.has_manifests() { Controls { policy: Ok(Arc::default()), ..controls } } else { controls })
    }

    /// Also says whether a policy is to be expected from now on, if the table has that wrong.
    async fn load(&self, clock: Clock) -> Result<(Controls, Option<bool>)> {
        let fetching = clock.in_time(self.cluster.get::<ConfigMap>(&Kind::CONFIG_MAP, "undrift", "policy"));
        let (found, holds, state) = futures::join!(fetching, self.store.holds(), self.store.control_state());
        let (holds, state) = (holds?, state?);
        let mut update_expected = None;
        let policy_version = digest::short(&found.iter().flatten().map(|it| &it.data).next());
        let policy = match found {
            Err(failure) => Err(BadPolicy::Unreadable(failure)),
            Ok(None) if state.expects_policy => Err(BadPolicy::Invalid(
                "the ConfigMap undrift/policy is gone; put it back, or to do without one, apply it with `rules: []` first"
                    .to_owned(),
            )),
            Ok(None) => Ok(Policy::default()),
            Ok(Some(config_map)) => {
                let policy = policy_in(&config_map);
                let is_expected = !policy.as_ref().is_ok_and(|policy| *policy == Policy::default());
                update_expected = (is_expected != state.expects_policy).then_some(is_expected);
                policy
            }
        };
        let controls = Controls {
            policy: policy.map(Arc::new),
            policy_version,
            holds,
            owners: state.total(&self.repairing_domains, |cycle| cycle.owners),
            oldest_read: state.oldest_cycle_start(&self.repairing_domains),
            stop: state.stops.into_values().find(|stop| stop.cleared_by.is_none()),
            spent: state.spent,
        };
        Ok((controls, update_expected))
    }

    /// Charges a repair to the budgets, unless another invocation has taken the last of one.
    pub async fn spend(
        &self,
        controls: &Controls,
        owner: &Owner,
        classes: &BTreeSet<Class>,
        now: Timestamp,
    ) -> Result<bool> {
        let budgeted = controls.policy.as_deref().ok().filter(|policy| policy.has_budgets() && !classes.is_empty());
        let Some(policy) = budgeted else { return Ok(true) };
        let mut fits = false;
        let spending = self.store.update_spent(|spent| {
            fits = classes.iter().all(|class| spent.shortfall(policy, controls.owners, (owner, *class), now).is_none());
            if fits {
                spent.charge(policy, owner, classes, now);
            }
        });
        spending.await?;
        Ok(fits)
    }

    /// Sets a hold on `scope` if a break-glass role made the change.
    pub async fn hold_if_break_glass(&self, change: &Change, scope: Scope, now: Timestamp) -> Result<()> {
        let Some(hold) = self.hold_for(change, scope, now) else { return Ok(()) };
        self.store.set_hold(&hold).await?;
        // At the change's time, so that a repeated event gives the same entry.
        let owner = hold.scope.owner(&self.settings.cluster);
        self.store.journal(&owner, change.at, Entry::Hold(Hold { since: change.at, ..hold })).await
    }

    pub fn hold_for(&self, change: &Change, scope: Scope, now: Timestamp) -> Option<Hold> {
        let is_break_glass = self.settings.break_glass_roles.iter().any(|role| role.matches(&change.principal));
        is_break_glass.then(|| Hold::after_break_glass(scope, change, self.settings.break_glass_hold, now))
    }
}

fn policy_in(config_map: &ConfigMap) -> Result<Policy, BadPolicy> {
    let text = config_map.data.get(POLICY_KEY).ok_or(format!("it has no key {POLICY_KEY}"));
    let policy = text.and_then(|text| Policy::parse(text));
    policy.map_err(|error| BadPolicy::Invalid(format!("the ConfigMap undrift/policy is invalid: {error}")))
}
