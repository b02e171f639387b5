//! Karpenter's objects and those that can block it, cut down to the fields that we read.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use undrift_core::{
    kubernetes::{Condition, Ignored, Kind, Metadata, Object},
    lenient,
};
use undrift_platform::cluster::Selector;

pub const POOL: Kind = Kind::custom("karpenter.sh/v1", "nodepools");
pub const NODE: Kind = Kind::built_in("v1", "nodes");
pub const POD: Kind = Kind::built_in("v1", "pods");
pub const DISRUPTION_BUDGET: Kind = Kind::built_in("policy/v1", "poddisruptionbudgets");

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

undrift_core::object!(Claim, ClaimSpec, ClaimStatus);
pub type Pool = Object<PoolSpec>;
pub type Node = Object<Ignored, NodeStatus>;
undrift_core::object!(Pod, PodSpec, PodStatus);
pub type DisruptionBudget = Object<DisruptionBudgetSpec, DisruptionBudgetStatus>;

lenient! {
    pub struct ClaimSpec {
        pub termination_grace_period: Option<String>,
    }

    pub struct ClaimStatus {
        pub node_name: String,
        pub conditions: Vec<Condition>,
    }

    pub struct PoolSpec {
        pub disruption: Disruption,
    }

    pub struct Disruption {
        pub budgets: Option<Vec<Budget>>,
    }

    pub struct Budget {
        pub nodes: Option<String>,
        pub schedule: Option<String>,
        pub duration: Option<String>,
        pub reasons: Option<Vec<String>>,
    }

    pub struct NodeStatus {
        pub conditions: Vec<Condition>,
    }

    pub struct PodSpec {
        pub tolerations: Vec<Toleration>,
    }

    pub struct Toleration {
        pub key: String,
        pub operator: String,
        pub value: String,
        pub effect: String,
    }

    pub struct PodStatus {
        pub phase: String,
        pub start_time: Option<Timestamp>,
        pub conditions: Vec<Condition>,
    }

    pub struct DisruptionBudgetSpec {
        pub selector: Option<Selector>,
        pub unhealthy_pod_eviction_policy: String,
    }

    pub struct DisruptionBudgetStatus {
        pub disruptions_allowed: i64,
    }
}

pub fn with_status<'c>(conditions: &'c [Condition], name: &str, status: &str) -> Option<&'c Condition> {
    conditions.iter().find(|condition| condition.r#type == name && condition.status == status)
}

pub fn pool_of(object: &Metadata) -> &str {
    object.labels.get("karpenter.sh/nodepool").map_or("", String::as_str)
}

/// Such as `1h30m0s`.
pub fn duration(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

impl Claim {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        with_status(&self.status.conditions, name, "True")
    }
}

impl Pod {
    pub fn name(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub fn is_active(&self) -> bool {
        !self.metadata.is_deleting() && !["Succeeded", "Failed"].contains(&self.status.phase.as_str())
    }

    /// Karpenter does not evict a static pod, or one that tolerates its taint.
    pub fn would_be_evicted(&self) -> bool {
        let tolerates = |it: &Toleration| {
            ["", "NoSchedule"].contains(&it.effect.as_str())
                && ["", "karpenter.sh/disrupted"].contains(&it.key.as_str())
                && (it.operator == "Exists" || it.value.is_empty())
        };
        self.is_active()
            && !self.spec.tolerations.iter().any(tolerates)
            && !self.metadata.owner_references.iter().any(|owner| owner.kind == "Node")
    }
}
