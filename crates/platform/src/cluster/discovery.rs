//! Which version of a custom kind the cluster serves, if any.
//!
//! A request goes straight to the version that last answered. A 404 triggers discovery, so that it is never mistaken
//! for "no objects".

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use futures::future::try_join_all;
use serde::{Deserialize, de::DeserializeOwned};
use undrift_core::{
    failure::{Failure, Result},
    kubernetes::{Kind, null_as_default},
};

use super::{Cluster, parse};

/// An API server that is starting, or a CRD that is being replaced, can hide a kind whose objects still count.
const CRD_REMOVAL_GRACE: Duration = Duration::from_secs(15 * 60);

/// What earlier requests have shown, by group and plural.
#[derive(Default)]
pub(super) struct KnownKinds(Mutex<BTreeMap<(&'static str, &'static str), KnownKind>>);

#[derive(Clone, Copy)]
pub(super) struct KnownKind {
    /// `None` if the kind was not installed.
    pub version: Option<&'static str>,
    /// Wall-clock time, which goes on while Lambda freezes the process.
    pub had_objects_at: Option<SystemTime>,
}

impl KnownKinds {
    pub fn get(&self, kind: &Kind) -> KnownKind {
        self.update(kind, |_| {})
    }

    pub fn update(&self, kind: &Kind, change: impl FnOnce(&mut KnownKind)) -> KnownKind {
        let unread = KnownKind { version: Some(kind.preferred_version()), had_objects_at: None };
        let mut kinds = lock(&self.0);
        let known = kinds.entry((kind.group(), kind.plural)).or_insert(unread);
        change(known);
        *known
    }
}

/// The plurals of the kinds that some reads found not to be installed.
#[derive(Clone, Default)]
pub struct MissingKinds(Arc<Mutex<BTreeSet<&'static str>>>);

impl MissingKinds {
    /// For a controller that is meant to be running. It cannot start without the `required` kinds.
    pub fn check(&self, required: &[&Kind], controller: &str) -> Result<()> {
        let missing = lock(&self.0);
        let missing = Vec::from_iter(required.iter().map(|kind| kind.plural).filter(|it| missing.contains(it)));
        if missing.is_empty() {
            return Ok(());
        }
        Err(Failure::new(format!(
            "the cluster does not serve {}, which the {controller} needs; install its CRDs, or remove the controller",
            missing.join(", ")
        )))
    }
}

// The lists are required, so that a reply of another shape is never taken for an empty one.
#[derive(Deserialize)]
struct Groups {
    #[serde(deserialize_with = "null_as_default")]
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    versions: Vec<GroupVersion>,
}

#[derive(Deserialize)]
struct GroupVersion {
    version: String,
}

#[derive(Deserialize)]
struct Resources {
    #[serde(deserialize_with = "null_as_default")]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
}

impl Cluster {
    /// The same cluster, and the kinds that reads through the new handle find not to be installed.
    pub fn noting_missing_kinds(&self) -> (Self, MissingKinds) {
        let missing = MissingKinds::default();
        (Self { missing_kinds: missing.clone(), ..self.clone() }, missing)
    }

    /// The API version in which the kind was last read.
    pub fn api_version(&self, kind: &Kind) -> String {
        kind.api_version(self.known_kinds.get(kind).version.unwrap_or(kind.preferred_version()))
    }

    /// `None` if the server says that the kind is not installed.
    pub(super) async fn discover_version(&self, kind: &Kind) -> Result<Option<&'static str>> {
        let version = choose_version(kind, &self.served_versions(kind).await?)?;
        let known = self.known_kinds.update(kind, |known| known.version = version);
        if version.is_some() {
            return Ok(version);
        }
        if known.had_objects_at.is_some_and(|at| at.elapsed().unwrap_or_default() < CRD_REMOVAL_GRACE) {
            return Err(Failure::new(format!(
                "the cluster no longer serves {}, of which it had some; put the CRD back, or wait {} minutes",
                kind.plural,
                CRD_REMOVAL_GRACE.as_secs() / 60
            )));
        }
        lock(&self.missing_kinds.0).insert(kind.plural);
        Ok(None)
    }

    /// From the list of all groups, since a 404 for one group would prove as little as the 404 that led here.
    async fn served_versions(&self, kind: &Kind) -> Result<Vec<String>> {
        let Groups { groups } = self.discovery_document(kind, "/apis").await?;
        let versions = groups.into_iter().filter(|group| group.name == kind.group()).flat_map(|group| group.versions);
        let reads = versions.map(async |GroupVersion { version }| {
            let path = format!("/apis/{}", kind.api_version(&version));
            let Resources { resources } = self.discovery_document(kind, &path).await?;
            Ok(resources.iter().any(|resource| resource.name == kind.plural).then_some(version))
        });
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn discovery_document<T: DeserializeOwned>(&self, kind: &Kind, path: &str) -> Result<T> {
        let verb = "find the API version of";
        let request = http::Request::get(path).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest);
        parse(verb, kind, &self.send(verb, kind, "", request).await?.ok_or_else(|| unexplained_404(verb, kind))?)
    }
}

/// Not `NotFound`, which callers take to mean that the object does not exist.
pub(super) fn unexplained_404(verb: &str, kind: &Kind) -> Failure {
    Failure::new(format!(
        "cannot {verb} {} in the cluster (404 from a path that should exist); if it lasts, check the API server and \
         any proxy before it",
        kind.plural
    ))
}

fn choose_version(kind: &Kind, served: &[String]) -> Result<Option<&'static str>> {
    match kind.versions().find(|version| served.iter().any(|it| it == version)) {
        None if !served.is_empty() => Err(Failure::new(format!(
            "the cluster serves {} only as {}, which undrift cannot read; upgrade undrift, or install a CRD that serves {}",
            kind.plural,
            served.join(" and "),
            Vec::from_iter(kind.versions()).join(" or ")
        ))),
        version => Ok(version),
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_that_we_can_read_is_chosen_and_an_unreadable_one_is_a_failure() {
        let cases: [(&Kind, &[&str], _); 6] = [
            (&Kind::GATEWAY, &["v1beta1", "v1"], Ok(Some("v1"))),
            (&Kind::GATEWAY, &["v1alpha2", "v1beta1"], Ok(Some("v1beta1"))),
            (&Kind::GATEWAY, &["v2", "v1alpha2"], Ok(Some("v1alpha2"))),
            (&Kind::GRANT, &["v1"], Ok(Some("v1"))),
            (&Kind::GATEWAY, &[], Ok(None)),
            (&const { Kind::custom("karpenter.sh/v1", "nodeclaims") }, &["v1beta1"], Err(())),
        ];
        for (kind, served, expected) in cases {
            let served = Vec::from_iter(served.iter().map(ToString::to_string));
            assert_eq!(choose_version(kind, &served).map_err(drop), expected, "{} in {served:?}", kind.plural);
        }
    }
}
