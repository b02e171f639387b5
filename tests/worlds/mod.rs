//! Our manifests, and the worlds that the real controller built from them. `interop` saves them for `replay`.
#![allow(dead_code, reason = "each binary uses a part")]

pub mod everywhere;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use undrift_sandbox::console::NormalizedState;

use crate::support::{Report, in_repository, tag_key};

const FORMAT: u32 = 1;
/// On an owner in a manifest, the verdict that a sweep must give. Without it, the owner must be in sync.
const EXPECT: &str = "undrift.test/expect";

pub fn manifest(world: &str) -> String {
    let folder = if matches!(world, "shop" | "edge") { "fixtures" } else { "worlds" };
    std::fs::read_to_string(in_repository(&format!("tests/{folder}/{world}.yaml"))).unwrap()
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    format: u32,
    pub objects: Vec<Value>,
    pub aws: Value,
}

impl Snapshot {
    pub fn new(objects: Vec<Value>, aws: Value) -> Self {
        Self { format: FORMAT, objects, aws }
    }

    pub fn read(world: &str) -> Self {
        let remedy = "run `make interop` with UPDATE_SNAPSHOTS=1";
        let saved = std::fs::read(Self::path(world)).unwrap_or_else(|error| panic!("{world}: {error}; {remedy}"));
        let snapshot: Self = serde_json::from_slice(&saved).unwrap();
        assert_eq!(snapshot.format, FORMAT, "{world} was saved in another format; {remedy}");
        snapshot
    }

    /// One line for each object and each resource.
    pub fn write(&self, world: &str) {
        let (objects, aws) = (spread(&json!(self.objects), 1), spread(&self.aws, 3));
        let text = format!("{{\n\"format\": {FORMAT},\n\"objects\": {objects},\n\"aws\": {aws}\n}}\n");
        std::fs::write(Self::path(world), text).unwrap();
    }

    fn path(world: &str) -> PathBuf {
        in_repository(&format!("tests/worlds/snapshots/{world}.json"))
    }
}

/// JSON whose first `levels` have a line for each member.
fn spread(value: &Value, levels: usize) -> String {
    let lines = |members: Vec<String>| members.join(",\n");
    match value {
        Value::Array(items) if levels > 0 && !items.is_empty() => {
            format!("[\n{}\n]", lines(items.iter().map(|item| spread(item, levels - 1)).collect()))
        }
        Value::Object(members) if levels > 0 && !members.is_empty() => {
            let member = |(name, value)| format!("{}: {}", json!(name), spread(value, levels - 1));
            format!("{{\n{}\n}}", lines(members.iter().map(member).collect()))
        }
        _ => value.to_string(),
    }
}

/// What a sweep says of an owner that is not in sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Rejected,
    Unstable,
    /// The spec is sound, but something in AWS keeps the controller from building it. The gap is reported.
    Unbuilt,
}

pub fn verdicts(report: &Report) -> BTreeMap<String, Verdict> {
    let verdict = |finding: &Value| {
        assert_eq!(finding["outcome"], "reported", "{finding}");
        let verdict = match text(&finding["reason"]) {
            reason if reason.starts_with("the controller rejects this spec") => Verdict::Rejected,
            reason if reason.starts_with("this spec has no stable state") => Verdict::Unstable,
            _ => Verdict::Unbuilt,
        };
        (text(&finding["owner"]).to_owned(), verdict)
    };
    // The controller leaves such an endpoint out, and succeeds.
    let is_of_a_lost_endpoint = |finding: &&Value| text(&finding["reason"]).contains("its load balancer is gone");
    report.findings.iter().filter(|finding| !is_of_a_lost_endpoint(finding)).map(verdict).collect()
}

pub fn expected_verdicts(objects: &[Value]) -> BTreeMap<String, Verdict> {
    let expected = objects.iter().filter_map(|object| {
        let verdict = Verdict::deserialize(object["metadata"]["annotations"].get(EXPECT)?).unwrap();
        Some((owner_name(&object["kind"], &object["metadata"]), verdict))
    });
    expected.collect()
}

/// As findings have it.
pub fn owner_name(kind: &Value, names: &Value) -> String {
    let parts = [&text(kind).to_lowercase(), text(&names["namespace"]), text(&names["name"])];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/")
}

/// The owner that a service's or a target group's tags name.
pub fn owner_tagged(tags: &Value) -> Option<String> {
    let tag = |name| tags[tag_key(name)].as_str();
    let kind = tag("RouteType").map(|kind| format!("{kind}route")).or(tag("SourceTypeKey").map(str::to_lowercase))?;
    let (namespace, name) =
        tag("RouteNamespace").zip(tag("RouteName")).or(tag("ServiceNamespace").zip(tag("ServiceName")))?;
    Some(format!("{kind}/{namespace}/{name}"))
}

/// An entry of the normalized state that has changed. Null stands for a resource that is not there.
#[derive(PartialEq)]
pub struct Difference {
    pub place: String,
    pub before: Value,
    pub after: Value,
}

impl std::fmt::Debug for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\n{}\n  before {}\n  after  {}", self.place, self.before, self.after)
    }
}

pub fn differences(before: &NormalizedState, after: &NormalizedState) -> Vec<Difference> {
    let places: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let differing = places.into_iter().filter(|place| before.get(*place) != after.get(*place));
    let difference = |place: &String| Difference {
        place: place.clone(),
        before: json!(before.get(place)),
        after: json!(after.get(place)),
    };
    differing.map(difference).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
