//! The parts that all Kubernetes objects share, cut down to the fields that we read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// Gives each struct Kubernetes' spelling of its fields, and lets any of them be absent.
#[macro_export]
macro_rules! lenient {
    ($($item:item)*) => {
        $(#[derive(Debug, Default, serde::Deserialize)] #[serde(default, rename_all = "camelCase")] $item)*
    };
}

/// The objects of one kind among `documents`, which hold several.
pub fn of_kind<T: DeserializeOwned>(documents: &[Value], kind: &str) -> serde_json::Result<Vec<T>> {
    documents.iter().filter(|document| document["kind"] == kind).map(T::deserialize).collect()
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default, Status: Default = Ignored> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

impl<Spec: Default, Status: Default> AsRef<Metadata> for Object<Spec, Status> {
    fn as_ref(&self) -> &Metadata {
        &self.metadata
    }
}

/// The same as an [`Object`], for a type that has methods of its own.
#[macro_export]
macro_rules! object {
    ($name:ident, $spec:ty, $status:ty) => {
        $crate::lenient! {
            pub struct $name {
                pub metadata: $crate::kubernetes::Metadata,
                pub spec: $spec,
                pub status: $status,
            }
        }

        impl AsRef<$crate::kubernetes::Metadata> for $name {
            fn as_ref(&self) -> &$crate::kubernetes::Metadata {
                &self.metadata
            }
        }
    };
}

#[derive(Debug, Default, Deserialize)]
pub struct Ignored {}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: i64,
    pub resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "annotations")]
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

impl Metadata {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

/// Drops kubectl's copy of the whole object, which would double a sweep's memory.
fn annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let annotations: BTreeMap<String, String> = null_as_default(deserializer)?;
    // A map that is emptied in place keeps its node.
    Ok(annotations.into_iter().filter(|(key, _)| key != "kubectl.kubernetes.io/last-applied-configuration").collect())
}

/// Go writes an empty list as `null`.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    pub kind: String,
    pub uid: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    pub fn is_current(&self, object: &Metadata) -> bool {
        self.observed_generation == Some(object.generation)
    }
}
