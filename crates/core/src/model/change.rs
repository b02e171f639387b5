//! One CloudTrail mutation, and the test of whether it explains a difference.

use std::{borrow::Cow, collections::BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Difference, Principal};

pub const RETAGGING: &[&str] = &["TagResource", "UntagResource"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// CloudTrail's event id, the same on every delivery.
    pub id: String,
    pub at: Timestamp,
    pub actor: String,
    pub principal: Principal,
    pub operation: String,
    /// The resources that the call named, parents included.
    pub resources: BTreeSet<String>,
    /// What it touched within them: request members, tag keys and targets.
    pub details: BTreeSet<String>,
    /// The values in its CloudTrail record. It may have set any other field to anything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<SetValue>,
    /// Its event came in enforce mode, so a sweep that only audits still finishes its repair.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_enforced: bool,
}

/// The field and the value are as a `Difference` would have them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetValue {
    pub id: String,
    pub field: String,
    pub value: Value,
}

/// Who made a call in the event history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Undrift,
    Controller,
    Other,
}

/// Calls from the event history, the latest first.
pub type Calls = Vec<(Author, Change)>;

/// The order of a list, the type of a number and the difference between empty and absent mean nothing to AWS.
pub fn is_same_value(a: &Value, b: &Value) -> bool {
    in_order(a) == in_order(b)
}

pub fn in_order(value: &Value) -> Value {
    match value {
        Value::Array(items) if !items.is_empty() => {
            let mut items = Vec::from_iter(items.iter().map(in_order));
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(members) if !members.is_empty() => members.iter().map(|(key, it)| (key, in_order(it))).collect(),
        // A dial is a 32-bit number.
        Value::Number(number) => number.as_f64().map(|it| it as f32).into(),
        Value::String(text) if !text.is_empty() => value.clone(),
        Value::Bool(_) => value.clone(),
        _ => Value::Null,
    }
}

impl Change {
    /// Whether the live side of `differences`, on the resource `id`, is what it set, as far as its record shows.
    pub fn could_have_set(&self, id: Option<&str>, differences: &[Difference]) -> bool {
        let sets = self.sets.iter().filter(|set| Some(set.id.as_str()) == id);
        let mut pairs = sets.filter_map(|set| Some((set, differences.iter().find(|it| it.field == set.field)?)));
        pairs.all(|(set, difference)| is_same_value(&set.value, &difference.live))
    }

    pub fn is_retagging(&self) -> bool {
        RETAGGING.contains(&self.operation.as_str())
    }

    /// What the request set `member` to, if the record says and we keep it.
    pub fn value_of(&self, member: &str) -> Option<&str> {
        let prefix = detail::value(member, "");
        self.details.iter().find_map(|detail| detail.strip_prefix(&prefix))
    }

    /// Whether CloudFormation created `id`, or something under it, with this call.
    pub fn is_creation_by_a_stack(&self, id: &str) -> bool {
        self.operation.starts_with("Create")
            && self.resources.contains(id)
            && self.principal.0.iter().any(|name| name == "cloudformation.amazonaws.com")
    }
}

/// A kind of change that would account for a drift.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    operations: Vec<Cow<'static, str>>,
    names: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    without: Option<String>,
}

impl Cause {
    pub fn new(operations: &'static [&'static str], resource: &str) -> Self {
        let operations = operations.iter().copied().map(Cow::Borrowed).collect();
        Self { operations, names: vec![resource.to_owned()], without: None }
    }

    pub fn operations(&self) -> impl Iterator<Item = &str> {
        self.operations.iter().map(AsRef::as_ref)
    }

    /// Narrows the cause to changes that do not name `detail`.
    pub fn leaving_out(self, detail: String) -> Self {
        Self { without: Some(detail), ..self }
    }

    /// Narrows the cause to changes that also name `detail`.
    pub fn touching(mut self, detail: impl Into<String>) -> Self {
        self.names.push(detail.into());
        self
    }

    pub fn fits(&self, change: &Change) -> bool {
        let named = |name| change.resources.contains(name) || change.details.contains(name);
        self.operations().any(|it| it == change.operation)
            && self.names.iter().all(named)
            && !self.without.iter().any(named)
    }
}

/// The strings in `Change::details`, each of which names a part of a resource.
pub mod detail {
    use std::net::IpAddr;

    pub fn member(name: &str) -> String {
        format!("member:{name}")
    }

    pub fn value(member: &str, value: &str) -> String {
        format!("value:{member}:{value}")
    }

    /// A target's address without its port, which a caller may leave out, or an endpoint's id.
    pub fn target(id: &str) -> String {
        format!("target:{}", id.parse::<IpAddr>().map_or_else(|_| id.to_owned(), |address| address.to_string()))
    }

    pub fn tag(id: &str, key: &str) -> String {
        format!("tag:{id}:{key}")
    }
}
