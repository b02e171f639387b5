//! The API versions in which a cluster serves each kind.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::kinds::{GATEWAY_API, KINDS, Kind};

/// What the Gateway API served before its release 1.0.
const BEFORE_GATEWAY_API_V1: [(&str, &[&str]); 6] = [
    ("GatewayClass", &["v1beta1", "v1alpha2"]),
    ("Gateway", &["v1beta1", "v1alpha2"]),
    ("HTTPRoute", &["v1beta1", "v1alpha2"]),
    ("ReferenceGrant", &["v1beta1", "v1alpha2"]),
    ("GRPCRoute", &["v1alpha2"]),
    ("TLSRoute", &["v1alpha2"]),
];

/// By the kind's name, the preferred version first. The default is what today's CRDs serve.
#[derive(Clone, Debug)]
pub struct ServedVersions(BTreeMap<&'static str, Vec<String>>);

impl Default for ServedVersions {
    fn default() -> ServedVersions {
        let versions = |kind: &Kind| kind.versions.iter().map(ToString::to_string).collect();
        ServedVersions(KINDS.iter().map(|kind| (kind.name, versions(kind))).collect())
    }
}

impl ServedVersions {
    /// The versions served by the cluster that `objects` were written for.
    ///
    /// A Gateway with no Gateway API object in `v1` means CRDs that have no `v1`. A kind that is given in a version
    /// which the CRDs lack is served only as it is given.
    pub fn implied_by(objects: &[Value]) -> ServedVersions {
        let given = |kind: &Kind| -> BTreeSet<&str> {
            let objects = objects.iter().filter(|object| Kind::of(object).is_some_and(|it| it.name == kind.name));
            objects.filter_map(|object| object["apiVersion"].as_str()?.rsplit('/').next()).collect()
        };
        let mut served = ServedVersions::default();
        let has_v1 = KINDS.iter().any(|kind| kind.group == GATEWAY_API && given(kind).contains("v1"));
        if !has_v1 && Kind::named("Gateway").is_some_and(|kind| !given(kind).is_empty()) {
            for (kind, versions) in BEFORE_GATEWAY_API_V1 {
                served.0.insert(kind, versions.iter().map(ToString::to_string).collect());
            }
        }
        for kind in KINDS.iter().filter(|kind| kind.custom) {
            let given = given(kind);
            if !given.iter().all(|version| served.of(kind).iter().any(|it| it == version)) {
                served.set(kind, given);
            }
        }
        served
    }

    pub(super) fn of_crds(crds: &[Value]) -> ServedVersions {
        let mut served = ServedVersions::default();
        for kind in KINDS.iter().filter(|kind| kind.custom) {
            let crd = crds.iter().find(|crd| crd["metadata"]["name"] == kind.qualified());
            let versions = crd.and_then(|crd| crd["spec"]["versions"].as_array()).into_iter().flatten();
            let mut versions: Vec<_> = versions.filter(|version| version["served"] == true).collect();
            versions.sort_by_key(|version| (version["name"] != kind.versions[0], version["storage"] != true));
            served.set(kind, versions.iter().filter_map(|version| version["name"].as_str()));
        }
        served
    }

    pub(super) fn of(&self, kind: &Kind) -> &[String] {
        &self.0[kind.name]
    }

    pub(super) fn set<'a>(&mut self, kind: &Kind, versions: impl IntoIterator<Item = &'a str>) {
        self.0.insert(kind.name, versions.into_iter().map(str::to_owned).collect());
    }
}
