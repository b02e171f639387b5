//! The Kubernetes object that a set of AWS resources belongs to.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(into = "String", try_from = "String")]
pub struct Owner {
    pub kind: OwnerKind,
    /// Empty for a kind that has no namespace.
    pub namespace: String,
    pub name: String,
}

/// In the order of repair: what others lean on comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnerKind {
    /// Stands in where no single object is concerned.
    Cluster,
    ServiceNetwork,
    Gateway,
    ServiceExport,
    HttpRoute,
    GrpcRoute,
    TlsRoute,
    GlobalAccelerator,
    Stack,
    NodeClaim,
}

impl OwnerKind {
    pub const ROUTES: [Self; 3] = [Self::HttpRoute, Self::GrpcRoute, Self::TlsRoute];
    pub const OBJECTS: [Self; 7] = [
        Self::ServiceNetwork,
        Self::Gateway,
        Self::ServiceExport,
        Self::HttpRoute,
        Self::GrpcRoute,
        Self::TlsRoute,
        Self::GlobalAccelerator,
    ];

    pub const AUDITED: [Self; 2] = [Self::Stack, Self::NodeClaim];

    /// Those that a person or a policy can name.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::OBJECTS.into_iter().chain(Self::AUDITED)
    }

    pub fn has_namespaces(self) -> bool {
        ![Self::Cluster, Self::ServiceNetwork, Self::Stack, Self::NodeClaim].contains(&self)
    }

    /// The kind as Kubernetes spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster => "Cluster",
            Self::ServiceNetwork => "ServiceNetwork",
            Self::Gateway => "Gateway",
            Self::ServiceExport => "ServiceExport",
            Self::HttpRoute => "HTTPRoute",
            Self::GrpcRoute => "GRPCRoute",
            Self::TlsRoute => "TLSRoute",
            Self::GlobalAccelerator => "GlobalAccelerator",
            Self::Stack => "Stack",
            Self::NodeClaim => "NodeClaim",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().chain([Self::Cluster]).find(|kind| kind.name().eq_ignore_ascii_case(name))
    }
}

impl Owner {
    pub fn new(kind: OwnerKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn cluster(name: &str) -> Self {
        Self::new(OwnerKind::Cluster, "", name)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind.name().to_lowercase();
        match self.namespace.as_str() {
            "" => write!(f, "{kind}/{}", self.name),
            namespace => write!(f, "{kind}/{namespace}/{}", self.name),
        }
    }
}

impl FromStr for Owner {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not an owner; write it like httproute/shop/cart");
        let (kind, rest) = text.split_once('/').ok_or_else(malformed)?;
        let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
        Ok(Self::new(OwnerKind::named(kind).ok_or_else(malformed)?, namespace, name))
    }
}

impl From<Owner> for String {
    fn from(owner: Owner) -> Self {
        owner.to_string()
    }
}

impl TryFrom<String> for Owner {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
