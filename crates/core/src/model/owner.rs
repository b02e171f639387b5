//! The Kubernetes object that a set of AWS resources belongs to.

use std::{collections::BTreeSet, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kubernetes::{Kind, Metadata, ObjectTable};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(into = "String", try_from = "String")]
pub struct Owner {
    pub kind: OwnerKind,
    /// Empty for a kind that has no namespace.
    pub namespace: String,
    pub name: String,
}

/// A kind of owner. Each domain declares its own, with [`owner_kinds!`](crate::owner_kinds).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerKind(pub &'static KindInfo);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KindInfo {
    /// Owners are repaired and listed in this order, so what others depend on needs a lower number.
    pub order: u8,
    pub name: &'static str,
    /// As Kubernetes spells it. It differs from `name` only where two controllers share a kind.
    pub object_name: &'static str,
    /// `None` if it is no Kubernetes object.
    pub object: Option<Kind>,
    pub has_namespaces: bool,
    /// If not, the function only reports its drift.
    pub is_repaired: bool,
}

// Owners are parsed from text inside serde, which takes no context, so the linker collects the kinds.
inventory::collect!(OwnerKind);

/// Declares a constant for each kind, and lets owners, holds and policies name it.
#[macro_export]
macro_rules! owner_kinds {
    ($($visibility:vis const $name:ident = $info:expr;)*) => {$(
        $visibility const $name: $crate::model::OwnerKind = $crate::model::OwnerKind(&$info);
        $crate::inventory::submit!($name);
    )*};
}

impl KindInfo {
    /// A namespaced Kubernetes object whose drift the function repairs.
    pub const fn repaired(order: u8, name: &'static str, object: Kind) -> Self {
        Self { order, name, object_name: name, object: Some(object), has_namespaces: true, is_repaired: true }
    }

    /// A kind without namespaces whose drift the function only reports.
    pub const fn reported(order: u8, name: &'static str, object: Option<Kind>) -> Self {
        Self { order, name, object_name: name, object, has_namespaces: false, is_repaired: false }
    }
}

impl OwnerKind {
    /// Stands in where no single object is concerned.
    pub const CLUSTER: Self = Self(&KindInfo::reported(0, "Cluster", None));

    /// Those that a person or a policy can name, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        BTreeSet::from_iter(inventory::iter::<Self>.into_iter().copied()).into_iter()
    }

    pub fn named(name: &str) -> Option<Self> {
        let mut kinds = inventory::iter::<Self>.into_iter().chain([&Self::CLUSTER]);
        kinds.find(|kind| kind.name().eq_ignore_ascii_case(name)).copied()
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn object(self) -> Option<&'static Kind> {
        self.0.object.as_ref()
    }

    pub fn has_namespaces(self) -> bool {
        self.0.has_namespaces
    }

    /// Each of `objects` as an owner of this kind.
    pub fn owners(self, objects: &ObjectTable<impl AsRef<Metadata>>) -> impl Iterator<Item = Owner> {
        objects.all().map(move |object| Owner::new(self, &object.as_ref().namespace, &object.as_ref().name))
    }

    pub fn is_report_only(self) -> bool {
        !self.0.is_repaired && self != Self::CLUSTER
    }
}

impl Owner {
    pub fn new(kind: OwnerKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn cluster(name: &str) -> Self {
        Self::new(OwnerKind::CLUSTER, "", name)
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

// The core's own tests have no domain to declare these.
#[cfg(test)]
owner_kinds! {
    const NETWORK = KindInfo::reported(1, "ServiceNetwork", Some(Kind::custom("test/v1", "servicenetworks")));
    const GATEWAY = KindInfo::repaired(2, "Gateway", Kind::custom("test/v1", "gateways"));
    const EXPORT = KindInfo::repaired(3, "ServiceExport", Kind::custom("test/v1", "serviceexports"));
    const HTTP_ROUTE = KindInfo::repaired(4, "HTTPRoute", Kind::custom("test/v1", "httproutes"));
    const GRPC_ROUTE = KindInfo::repaired(5, "GRPCRoute", Kind::custom("test/v1", "grpcroutes"));
    const ACCELERATOR = KindInfo::repaired(6, "GlobalAccelerator", Kind::custom("test/v1", "globalaccelerators"));
    const STACK = KindInfo::reported(7, "Stack", None);
}
