//! The values that the desired and the live side share.

use std::{collections::BTreeMap, fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

pub type Tags = BTreeMap<String, String>;

/// The controller's annotations and tags.
pub mod key {
    macro_rules! keys {
        ($($name:ident = $suffix:literal,)*) => {
            $(pub const $name: &str = concat!("application-networking.k8s.aws/", $suffix);)*
        };
    }

    keys! {
        PREFIX = "",
        CONTROLLER = "gateway-api-controller",

        MANAGED_BY = "ManagedBy",
        ROUTE_NAME = "RouteName",
        ROUTE_NAMESPACE = "RouteNamespace",
        ROUTE_TYPE = "RouteType",
        CLUSTER_NAME = "ClusterName",
        SERVICE_NAME = "ServiceName",
        SERVICE_NAMESPACE = "ServiceNamespace",
        SOURCE_TYPE = "SourceTypeKey",
        PROTOCOL_VERSION = "ProtocolVersion",
        ACCESS_LOG_POLICY = "AccessLogPolicy",

        TAGS = "tags",
        STANDALONE = "standalone",
        NAME_OVERRIDE = "service-name-override",
        TAKEOVER = "allow-takeover-from",
        CERTIFICATE = "certificate-arn",
        SERVICE_ARN = "lattice-service-arn",
        DOMAIN_NAME = "lattice-assigned-domain-name",
        SUBSCRIPTION = "accessLogSubscription",
        FEDERATION = "federation",
        EXPORTED_SERVICE = "service-name",
        EXPORTED_PORTS = "port",
        TARGET_GROUP_ARN = "target-group-arn",
        EXPORT_NAME = "export-name",
        IMPORT_CLUSTER = "aws-eks-cluster-name",
        IMPORT_VPC = "aws-vpc",
    }
}

/// AWS alone sets and removes these.
pub fn is_system_tag(key: &str) -> bool {
    key.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("aws:"))
}

/// Whether `tags` has all of `wanted`. To the controller an absent tag and an empty one are the same.
pub fn has_tags(tags: &Tags, wanted: &Tags) -> bool {
    wanted.iter().all(|(key, value)| tag(tags, key) == value)
}

pub fn tag<'t>(tags: &'t Tags, key: &str) -> &'t str {
    tags.get(key).map_or("", String::as_str)
}

pub fn tags_of<const N: usize>(pairs: [(&str, &str); N]) -> Tags {
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

/// What a listener or a rule does with a request. `Group` is a backend or a target group's id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action<Group = String> {
    FixedResponse(i32),
    Forward(Vec<Weighted<Group>>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Weighted<Group> {
    pub target_group: Group,
    pub weight: i32,
}

impl<Group> Action<Group> {
    pub fn shares(&self) -> &[Weighted<Group>] {
        match self {
            Self::FixedResponse(_) => &[],
            Self::Forward(shares) => shares,
        }
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.shares().iter().map(|share| &share.target_group)
    }

    pub fn map_groups(&self, mut name: impl FnMut(&Group) -> String) -> Action {
        let share = |it: &Weighted<Group>| Weighted { target_group: name(&it.target_group), weight: it.weight };
        match self {
            Self::FixedResponse(status) => Action::FixedResponse(*status),
            Self::Forward(shares) => Action::Forward(shares.iter().map(share).collect()),
        }
    }
}

/// A rule's identity. The order of headers and the case flags count, as they do for the controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Match {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Pattern>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<HeaderMatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeaderMatch {
    pub name: String,
    #[serde(flatten)]
    pub pattern: Pattern,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pattern {
    #[serde(flatten)]
    pub text: Text,
    pub case_sensitive: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Text {
    Exact(String),
    Prefix(String),
    Contains(String),
}

impl<Group: fmt::Display> fmt::Display for Action<Group> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = |share: &Weighted<Group>| format!("{} (weight {})", share.target_group, share.weight);
        match self {
            Self::FixedResponse(status) => write!(f, "respond {status}"),
            Self::Forward(shares) => write!(f, "forward to {}", Vec::from_iter(shares.iter().map(share)).join(", ")),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(text) => write!(f, "exact {text}"),
            Self::Prefix(text) => write!(f, "prefix {text}"),
            Self::Contains(text) => write!(f, "contains {text}"),
        }
    }
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.iter().map(|path| path.text.to_string());
        let headers = self.headers.iter().map(|header| format!("header {} {}", header.name, header.pattern.text));
        f.write_str(&self.method.iter().cloned().chain(path).chain(headers).collect::<Vec<_>>().join(", "))
    }
}

/// What is fixed when a target group is created, and is part of its identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupConfig {
    pub port: i32,
    pub protocol: String,
    pub ip_address_type: String,
    pub vpc: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HealthCheck {
    pub enabled: Option<bool>,
    pub protocol: Option<String>,
    pub protocol_version: Option<String>,
    /// `None` is the port on which the target takes traffic.
    pub port: Option<i32>,
    pub path: Option<String>,
    pub status_match: Option<String>,
    pub interval_seconds: Option<i32>,
    pub timeout_seconds: Option<i32>,
    pub healthy_threshold_count: Option<i32>,
    pub unhealthy_threshold_count: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Target {
    pub address: String,
    pub port: i32,
}

impl Target {
    /// An IPv6 address has many spellings.
    pub fn new(address: &str, port: i32) -> Self {
        Self { address: address.parse::<IpAddr>().map_or_else(|_| address.to_owned(), |ip| ip.to_string()), port }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address.contains(':') {
            true => write!(f, "[{}]:{}", self.address, self.port),
            false => write!(f, "{}:{}", self.address, self.port),
        }
    }
}

impl Action {
    /// Lattice need not list an action's target groups in one order.
    pub fn in_order(&self) -> Self {
        let mut action = self.clone();
        if let Self::Forward(shares) = &mut action {
            shares.sort();
        }
        action
    }

    /// How much of the traffic goes to this target group, from 0 to 1.
    pub fn fraction_for(&self, group: &str) -> f64 {
        let weights =
            |shares: &mut dyn Iterator<Item = &Weighted<String>>| shares.map(|it| it.weight as f64).sum::<f64>();
        let own = weights(&mut self.shares().iter().filter(|share| share.target_group == group));
        own / weights(&mut self.shares().iter()).max(1.0)
    }
}
