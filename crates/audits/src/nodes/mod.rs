//! Karpenter's NodeClaims. Their `DriftedResource` condition is the truth, and is not worked out again here.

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
use undrift_core::{
    domain::{Declared, DesiredState, Diff, DiffOf, DomainInfo, DomainModel, Outline, ReadDepth, SubjectOf},
    failure::Result,
    kubernetes::{Kind, Metadata, ObjectTable},
    model::{KindInfo, Outcome, Owner},
    time::elapsed,
};
use undrift_engine::{Domain, DomainContext, Listed, OwnerList, SweepSchedule, WriteLease, async_trait};
use undrift_platform::{cluster::Cluster, settings::SettingsError};

use self::{
    objects::{Claim, DISRUPTION_BUDGET, DO_NOT_DISRUPT, DisruptionBudget, NODE, Node, POD, POOL, Pod, Pool, pool_of},
    rollout::Rollout,
};

const CLAIM: Kind = Kind::custom("karpenter.sh/v1", "nodeclaims");

undrift_core::owner_kinds! {
    pub const NODE_CLAIM = KindInfo::reported(31, "NodeClaim", Some(CLAIM));
}

pub struct NodeClaims {
    cluster: Cluster,
    is_on: bool,
    /// How long drift may stand with no progress before it is an incident.
    stuck_after: Duration,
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

type Listings = OnceCell<Result<KarpenterObjects>>;

pub struct KarpenterObjects {
    claims: ObjectTable<Claim>,
    pools: ObjectTable<Pool>,
    nodes: ObjectTable<Node>,
}

impl Live {
    pub fn blockers_in_words(&self, now: Timestamp) -> Vec<String> {
        verdict::in_words(self, &blockers::of(self, now))
    }
}

fn declared(claim: Claim) -> Declared<Claim> {
    let Metadata { uid, labels, .. } = &claim.metadata;
    Declared::Desired(DesiredState::without_controller(uid.clone(), labels.clone(), String::new(), claim))
}

impl NodeClaims {
    /// With its blockers, however young its drift is.
    pub async fn examine(&self, claim: &Claim) -> Result<Option<Live>> {
        self.read_if_drifted(claim, &OnceCell::new(), Duration::ZERO).await
    }

    /// Karpenter then drains the node and ends its instance.
    pub async fn delete(&self, claim: &Claim) -> Result<()> {
        self.cluster.delete(&CLAIM, &claim.metadata.name, &claim.metadata.uid).await
    }

    async fn read_if_drifted(&self, claim: &Claim, objects: &Listings, stuck_after: Duration) -> Result<Option<Live>> {
        let Some(drifted) = claim.condition("Drifted") else { return Ok(None) };
        let reading = async {
            let (claims, pools, nodes) = try_join!(self.table(&CLAIM), self.table(&POOL), self.table(&NODE))?;
            Ok(KarpenterObjects { claims, pools, nodes })
        };
        let KarpenterObjects { claims, pools, nodes } =
            objects.get_or_init(|| reading).await.as_ref().map_err(Clone::clone)?;
        let (node, pool) = (&claim.status.node_name, pool_of(&claim.metadata));
        let since = drifted.last_transition_time.unwrap_or_default();
        // A minute early, so that the pods are read for drift that reaches `stuck_after` during this check.
        let is_old = elapsed(since, Timestamp::now()) + Duration::from_mins(1) >= stuck_after;
        let (pods, disruption_budgets) =
            if is_old && !node.is_empty() { self.workload(node).await? } else { Default::default() };
        let metadata = nodes.get("", node).map_or(&claim.metadata, |it| &it.metadata);
        Ok(Some(Live {
            node: node.clone(),
            reason: drifted.reason.clone(),
            since,
            deleted_at: claim.metadata.deletion_timestamp,
            grace_period: claim.spec.termination_grace_period.clone(),
            is_node_protected: metadata.annotation(DO_NOT_DISRUPT) == Some("true"),
            rollout: Rollout::of(pool, pools.get("", pool), claims, nodes),
            pods,
            disruption_budgets,
        }))
    }

    async fn workload(&self, node: &str) -> Result<(Vec<Pod>, Vec<DisruptionBudget>)> {
        let pods: Vec<Pod> = self.cluster.list_where(&POD, "", &format!("spec.nodeName={node}")).await?;
        let namespaces = BTreeSet::from_iter(pods.iter().map(|pod| pod.metadata.namespace.as_str()));
        let budgets =
            try_join_all(namespaces.into_iter().map(|it| self.cluster.list(&DISRUPTION_BUDGET, it, None))).await?;
        Ok((pods, budgets.into_iter().flatten().collect()))
    }

    async fn table<T: AsRef<Metadata> + DeserializeOwned>(&self, kind: &Kind) -> Result<ObjectTable<T>> {
        Ok(self.cluster.list(kind, "", None).await?.into_iter().collect())
    }
}

impl DomainModel for NodeClaims {
    type Desired = Claim;
    type Live = Option<Live>;
    type Memory = ();
    type Step = Infallible;

    fn diff(&self, _: &SubjectOf<'_, Self>, live: &Option<Live>, now: Timestamp) -> DiffOf<Self> {
        Diff::of(live.iter().map(|live| verdict::drift(live, self.stuck_after, now)).collect(), ())
    }

    fn outline(claim: &Claim) -> Vec<Outline> {
        vec![Outline::new(format!("node {}, of the NodePool {}", claim.status.node_name, pool_of(&claim.metadata)))]
    }
}

#[async_trait(?Send)]
impl Domain for NodeClaims {
    const INFO: &'static DomainInfo = &DomainInfo {
        rbac: Some(include_str!("../../infra/rbac-karpenter.yaml")),
        advice: |finding| {
            matches!(finding.outcome, Outcome::Reported | Outcome::Held)
                .then_some("Lift what blocks it, or delete the NodeClaim with `undrift repair`.")
        },
        ..DomainInfo::new("karpenter", &[NODE_CLAIM])
    };

    type Listings = Listings;

    fn new(DomainContext { cluster, variables, .. }: &DomainContext) -> Result<Self, SettingsError> {
        Ok(Self {
            cluster: (*cluster).clone(),
            is_on: variables.flag("UNDRIFT_AUDIT_KARPENTER")?,
            stuck_after: variables.minutes("UNDRIFT_KARPENTER_STUCK_MINUTES", 60)?,
        })
    }

    fn schedule(&self) -> SweepSchedule {
        if self.is_on { SweepSchedule::Always } else { SweepSchedule::Off }
    }

    async fn desired(&self, owner: &Owner) -> Result<Declared<Claim>> {
        Ok(self.cluster.get(&CLAIM, "", &owner.name).await?.map_or(Declared::Absent, declared))
    }

    async fn observe(&self, subject: &SubjectOf<'_, Self>, objects: &Self::Listings) -> Result<Option<Live>> {
        self.read_if_drifted(subject.desired, objects, self.stuck_after).await
    }

    /// Only those that have drifted, since nodes come and go too fast to be worth a record each.
    async fn list(&self, _: &Self::Listings, _: ReadDepth) -> Result<OwnerList<Self>> {
        let claims: Vec<Claim> = if self.is_on { self.cluster.list(&CLAIM, "", None).await? } else { Vec::new() };
        let owner_of = |claim: &Claim| Owner::new(NODE_CLAIM, "", &claim.metadata.name);
        let listed = |claim| Listed::new(owner_of(&claim), declared(claim));
        let drifted = claims.into_iter().filter(|claim| claim.condition("Drifted").is_some());
        Ok(OwnerList { owners: drifted.map(listed).collect(), ..OwnerList::default() })
    }

    async fn all_owners(&self) -> Option<Result<BTreeSet<Owner>>> {
        Some(self.table::<Claim>(&CLAIM).await.map(|claims| NODE_CLAIM.owners(&claims).collect()))
    }

    async fn apply(&self, step: &Infallible, _: &WriteLease) -> Result<Option<String>> {
        match *step {}
    }
}
