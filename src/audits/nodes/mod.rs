//! Karpenter's NodeClaims. Their `Drifted` condition is the truth, and is not worked out again here.

mod blockers;
mod budget;
mod objects;
mod rollout;
mod verdict;

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use futures::{future::try_join_all, try_join};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use self::{
    objects::{Claim, DISRUPTION_BUDGET, DO_NOT_DISRUPT, DisruptionBudget, NODE, Node, POD, POOL, Pod, Pool, pool_of},
    rollout::Rollout,
};
use crate::{
    change::Change,
    clock::elapsed,
    cluster::{Cluster, Kind, Object, Table},
    engine::{Assessment, Declared, Domain, Listed, Outline, Show, Subject, Survey, Trace, Wants},
    failure::Result,
    owner::{Owner, OwnerKind},
    settings::Settings,
};

pub struct NodeClaims {
    cluster: Cluster,
    is_on: bool,
    /// How long drift may stand with no progress before it is an incident.
    patience: Duration,
}

/// A NodeClaim that has drifted.
pub struct Live {
    pub node: String,
    reason: String,
    since: Timestamp,
    pub deleted_at: Option<Timestamp>,
    pub grace_period: Option<String>,
    is_node_protected: bool,
    rollout: Rollout,
    /// These two are read only where the blockers have to be named.
    pods: Vec<Pod>,
    disruption_budgets: Vec<DisruptionBudget>,
}

pub struct Fleet {
    claims: Table<Claim>,
    pools: Table<Pool>,
    nodes: Table<Node>,
}

impl Live {
    pub fn blockers_in_words(&self, now: Timestamp) -> Vec<String> {
        verdict::in_words(self, &blockers::of(self, now))
    }
}

fn declared(claim: Claim) -> Declared<Claim> {
    Declared::Wants(Wants::to_report(claim.metadata.uid.clone(), claim.metadata.labels.clone(), String::new(), claim))
}

impl NodeClaims {
    pub fn new(cluster: Cluster, settings: &Settings) -> Self {
        Self { cluster, is_on: settings.audits_karpenter, patience: settings.karpenter_patience }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub async fn all(&self) -> Result<BTreeSet<Owner>> {
        let claims: Table<Claim> = self.table(&Kind::NODE_CLAIM).await?;
        Ok(claims.owners(OwnerKind::NodeClaim).collect())
    }

    /// With its blockers, however young its drift is.
    pub async fn examine(&self, claim: &Claim) -> Result<Option<Live>> {
        self.look(claim, &OnceCell::new(), Duration::ZERO).await
    }

    /// Karpenter then drains the node and ends its instance.
    pub async fn delete(&self, claim: &Claim) -> Result<()> {
        self.cluster.delete(&Kind::NODE_CLAIM, &claim.metadata.name, &claim.metadata.uid).await
    }

    async fn look(&self, claim: &Claim, fleet: &OnceCell<Result<Fleet>>, patience: Duration) -> Result<Option<Live>> {
        let Some(drifted) = claim.condition("Drifted") else { return Ok(None) };
        let reading = async {
            let (claims, pools, nodes) =
                try_join!(self.table(&Kind::NODE_CLAIM), self.table(&POOL), self.table(&NODE))?;
            Ok(Fleet { claims, pools, nodes })
        };
        let Fleet { claims, pools, nodes } = fleet.get_or_init(|| reading).await.as_ref().map_err(Clone::clone)?;
        let (node, pool) = (&claim.status.node_name, pool_of(&claim.metadata));
        let since = drifted.last_transition_time.unwrap_or_default();
        // A minute early, so that drift which comes of age during the look has its pods.
        let is_old = elapsed(since, Timestamp::now()) + Duration::from_mins(1) >= patience;
        let (pods, disruption_budgets) =
            if is_old && !node.is_empty() { self.workload(node).await? } else { Default::default() };
        Ok(Some(Live {
            node: node.clone(),
            reason: drifted.reason.clone(),
            since,
            deleted_at: claim.metadata.deletion_timestamp,
            grace_period: claim.spec.termination_grace_period.clone(),
            is_node_protected: nodes
                .get("", node)
                .map_or(&claim.metadata, |it| &it.metadata)
                .annotation(DO_NOT_DISRUPT)
                == Some("true"),
            rollout: Rollout::of(pool, pools.get("", pool), claims, nodes),
            pods,
            disruption_budgets,
        }))
    }

    async fn workload(&self, node: &str) -> Result<(Vec<Pod>, Vec<DisruptionBudget>)> {
        let pods: Vec<Pod> = self.cluster.list_where(&POD, &format!("spec.nodeName={node}")).await?;
        let namespaces = BTreeSet::from_iter(pods.iter().map(|pod| pod.metadata.namespace.as_str()));
        let budgets =
            try_join_all(namespaces.into_iter().map(|it| self.cluster.list(&DISRUPTION_BUDGET, it, None))).await?;
        Ok((pods, budgets.into_iter().flatten().collect()))
    }

    async fn table<Spec, Status>(&self, kind: &Kind) -> Result<Table<Object<Spec, Status>>>
    where
        Spec: Default + DeserializeOwned,
        Status: Default + DeserializeOwned,
    {
        Ok(self.cluster.list(kind, "", None).await?.into_iter().collect())
    }
}

impl Domain for NodeClaims {
    const NAME: &str = "karpenter";

    type Desired = Claim;
    type Live = Option<Live>;
    type Memory = ();
    type Step = Infallible;
    type Directory = OnceCell<Result<Fleet>>;

    async fn desired(&self, owner: &Owner) -> Result<Declared<Claim>> {
        Ok(self.cluster.get(&Kind::NODE_CLAIM, "", &owner.name).await?.map_or(Declared::Absent, declared))
    }

    async fn observe(&self, subject: &Subject<'_, Self>, fleet: &Self::Directory) -> Result<Option<Live>> {
        Box::pin(self.look(subject.desired, fleet, self.patience)).await
    }

    fn assess(&self, _: &Subject<'_, Self>, live: &Option<Live>, now: Timestamp) -> Assessment<Self> {
        Assessment::of(live.iter().map(|live| verdict::drift(live, self.patience, now)).collect(), ())
    }

    async fn apply(&self, step: &Infallible) -> Result<Option<String>> {
        match *step {}
    }

    /// No event concerns a NodeClaim.
    fn leads(_: &Change) -> Vec<String> {
        Vec::new()
    }

    async fn trace(&self, _: &str) -> Result<Trace> {
        Ok(Trace::Foreign)
    }

    /// Only those that have drifted, since nodes come and go too fast to be worth a record each.
    async fn survey(&self, _: &Self::Directory) -> Result<Survey<Self>> {
        let claims: Vec<Claim> =
            if self.is_on { self.cluster.list(&Kind::NODE_CLAIM, "", None).await? } else { Vec::new() };
        let listed = |claim: Claim| Listed {
            owner: Owner::new(OwnerKind::NodeClaim, "", &claim.metadata.name),
            declared: declared(claim),
            hints: BTreeSet::new(),
        };
        let drifted = claims.into_iter().filter(|claim| claim.condition("Drifted").is_some());
        Ok(Survey { owners: drifted.map(listed).collect(), ..Survey::default() })
    }
}

impl Show for NodeClaims {
    fn outline(claim: &Claim) -> Vec<Outline> {
        vec![Outline::new(format!("node {}, of the NodePool {}", claim.status.node_name, pool_of(&claim.metadata)))]
    }
}
