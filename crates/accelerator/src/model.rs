//! The values that the desired and the live side share.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

/// Where Global Accelerator has its API and its CloudTrail events.
pub const REGION: &str = "us-west-2";

pub type Tags = BTreeMap<String, String>;

/// The controller's tracking tags.
pub mod key {
    pub const CLUSTER: &str = "elbv2.k8s.aws/cluster";
    pub const REGION: &str = "elbv2.k8s.aws/cluster-region";
    pub const STACK: &str = "aga.k8s.aws/stack";
    pub const RESOURCE: &str = "aga.k8s.aws/resource";
}

pub const TCP: &str = "TCP";
pub const UDP: &str = "UDP";
pub const DUAL_STACK: &str = "DUAL_STACK";

/// All that `UpdateAccelerator` sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AcceleratorSettings {
    pub name: String,
    pub ip_address_type: String,
    pub enabled: bool,
}

/// All that `UpdateListener` sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSettings {
    pub protocol: String,
    pub port_ranges: Ports,
    pub client_affinity: String,
}

/// All that `UpdateEndpointGroup` sets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupSettings {
    pub traffic_dial_percentage: f32,
    pub port_overrides: Overrides,
    pub endpoints: Endpoints,
    /// No spec declares it.
    pub health_check: HealthCheck,
}

/// By id.
pub type Endpoints = BTreeMap<String, Endpoint>;

/// From listener port to endpoint port.
pub type Overrides = BTreeMap<i32, i32>;

/// A field is `None` only where AWS leaves it out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    pub weight: Option<i32>,
    #[serde(rename = "clientIPPreservationEnabled")]
    pub preserves_client_ip: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    pub port: Option<i32>,
    pub protocol: Option<String>,
    pub path: Option<String>,
    pub interval_seconds: Option<i32>,
    pub threshold_count: Option<i32>,
}

/// Inclusive ranges. Their shape counts: 80 and 81 is not the same as 80-81.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ports(pub BTreeSet<(i32, i32)>);

impl Ports {
    /// Joins consecutive ports, as the controller does with those that it discovers.
    pub fn joined(ports: &BTreeSet<i32>) -> Self {
        let ports: Vec<i32> = ports.iter().copied().collect();
        Self(ports.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect())
    }

    pub fn contains(&self, port: i32) -> bool {
        self.0.iter().any(|(from, to)| (*from..=*to).contains(&port))
    }

    pub fn count(&self) -> i32 {
        self.0.iter().map(|(from, to)| to - from + 1).sum()
    }

    pub fn count_shared(&self, other: &Self) -> i32 {
        self.count() - self.without(other).count()
    }

    pub fn without(&self, other: &Self) -> Self {
        let cut = |kept: BTreeSet<(i32, i32)>, &(start, end): &(i32, i32)| {
            let pieces = kept.into_iter().flat_map(|(from, to)| [(from, to.min(start - 1)), (from.max(end + 1), to)]);
            pieces.filter(|(from, to)| from <= to).collect()
        };
        Self(other.0.iter().fold(self.0.clone(), cut))
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |(from, to): &(i32, i32)| if from == to { from.to_string() } else { format!("{from}-{to}") };
        f.write_str(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for ListenerSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.protocol, self.port_ranges)
    }
}

/// Widening an `f32` would turn 33.3 into 33.29999923706055.
pub fn dial_as_json(dial: f32) -> serde_json::Value {
    dial.to_string().parse().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discovered_ports_are_joined_and_ranges_can_be_cut() {
        let ports = Ports::joined(&[443, 81, 80, 82, 81, 8080].into());
        assert_eq!(ports.to_string(), "80-82,443,8080");
        assert_eq!(ports.without(&Ports([(81, 81), (400, 9000)].into())).to_string(), "80,82");
        assert_eq!(ports.count_shared(&Ports([(82, 443)].into())), 2);
    }
}
