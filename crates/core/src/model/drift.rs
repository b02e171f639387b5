//! How a live resource differs from what the cluster declares, and what would remove the difference.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Cause, Change, Outcome};
use crate::text::bare;

/// A resource's place under its owner, such as `service cart-shop > listener HTTP:80`.
/// Unlike an id, it survives deletion and rebuilding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Path(String);

const SEPARATOR: &str = " > ";

impl Path {
    pub fn root(segment: impl fmt::Display) -> Self {
        Self(segment.to_string())
    }

    pub fn child(&self, segment: impl fmt::Display) -> Self {
        Self(format!("{self}{SEPARATOR}{segment}"))
    }

    pub fn is_root(&self) -> bool {
        !self.0.contains(SEPARATOR)
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once(SEPARATOR).map(|(parent, _)| Self(parent.to_owned()))
    }

    pub fn last_segment(&self) -> &str {
        self.0.rsplit(SEPARATOR).next().unwrap_or_default()
    }

    /// Without its first segment, unless that is all.
    pub fn below_root(&self) -> &str {
        self.0.split_once(SEPARATOR).map_or(&self.0, |(_, rest)| rest)
    }

    /// Whether `other` is this path or lies under it.
    pub fn contains(&self, other: &Path) -> bool {
        let rest = other.0.strip_prefix(&self.0);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(SEPARATOR))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub path: Path,
    /// For a missing resource, the id that it last had.
    pub id: Option<String>,
}

impl Resource {
    pub fn new(path: &Path, id: &str) -> Self {
        Self { path: path.clone(), id: Some(id.to_owned()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Modified,
    Missing,
    Extra,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Access,
    Routing,
    Traffic,
    Targets,
    Logging,
    Tags,
    Other,
}

impl Class {
    /// The classes that the function repairs.
    pub const REPAIRED: [Self; 6] =
        [Self::Access, Self::Routing, Self::Traffic, Self::Targets, Self::Logging, Self::Tags];
}

impl std::str::FromStr for Class {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let choices = Vec::from_iter(Self::REPAIRED.iter().chain([&Self::Other]).map(Self::to_string)).join(", ");
        serde_json::from_value(text.into()).map_err(|_| format!("{text:?} is not a class; write one of {choices}"))
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// `null` on either side means that the field is absent there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub field: String,
    pub desired: Value,
    pub live: Value,
}

impl Difference {
    pub fn new(field: impl Into<String>, desired: impl Into<Value>, live: impl Into<Value>) -> Self {
        Self { field: field.into(), desired: desired.into(), live: live.into() }
    }

    /// One for each member that differs, where both sides are maps.
    pub fn leaves(&self) -> Vec<Self> {
        let (Value::Object(desired), Value::Object(live)) = (&self.desired, &self.live) else {
            return vec![self.clone()];
        };
        let keys: BTreeSet<&String> = desired.keys().chain(live.keys()).collect();
        let members = keys.into_iter().filter(|key| desired.get(*key) != live.get(*key));
        let member =
            |key| Self::new(format!("{}.{key}", self.field), desired.get(key).cloned(), live.get(key).cloned());
        members.flat_map(|key| member(key).leaves()).collect()
    }

    /// As in a diff from declared to live: `-` for the declared value and `+` for the live one, where there is one.
    pub fn signed_lines(&self) -> impl Iterator<Item = (char, String)> {
        let declared = if self.desired == self.live { &Value::Null } else { &self.desired };
        let sides = [('-', declared), ('+', &self.live)].into_iter().filter(|(_, value)| !value.is_null());
        sides.map(|(sign, value)| (sign, format!("{}: {}", self.field, bare(value))))
    }
}

pub fn parsed<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

pub fn json(value: impl Serialize) -> Value {
    serde_json::to_value(value).expect("our own types serialize")
}

/// A field of a resource that is missing.
pub fn absent(field: &str, desired: impl Serialize) -> Difference {
    Difference::new(field, json(desired), Value::Null)
}

/// A field that nothing declares.
pub fn unwanted(field: &str, live: impl Serialize) -> Difference {
    Difference::new(field, Value::Null, json(live))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy<Step> {
    /// This write removes the drift, or is the next one towards that.
    Step(Step),
    /// AWS is still changing the resource; observe again shortly.
    Await(String),
    /// Other drift of this owner has to go first.
    Needs(String),
    /// Nothing can be written until someone acts, and the owner is not in sync.
    Blocked(String),
    /// The same, with an outcome other than `reported`.
    Ends(Outcome, String),
    /// Not ours to change. The rest of the owner can still count as in sync.
    Report(String),
    /// The cluster says nothing about it, so it is worth a finding only when a change names it.
    Notice(String),
    /// Only a person repairs it, unless a hold forbids that. One observation is enough to report it.
    Manual(String),
    /// Another program is handling it, so it gets a finding but is not an incident.
    Elsewhere(String),
}

/// The smallest difference that is explained, decided and repaired on its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Drift<Step> {
    pub resource: Resource,
    /// The resource's path, with the field if only one field is concerned.
    pub scope: Path,
    pub state: State,
    pub class: Class,
    pub differences: Vec<Difference>,
    pub causes: Vec<Cause>,
    pub remedy: Remedy<Step>,
    /// Comes and goes with pods, so one observation of it may only be the controller's lag.
    pub churns: bool,
    /// The user asked for this repair even where the drift predates us.
    pub opted_in: bool,
    /// Nothing declares the desired side, so only a change that explains it shows that it is not the controller's work.
    pub may_be_the_controllers: bool,
    /// This check's own writes caused it.
    pub self_made: bool,
    /// What it lacks comes from undrift's memory of a deleted resource, and not from the spec.
    pub from_memory: bool,
    /// Its repair also has to rewrite a field of this other class.
    pub entails: Option<Class>,
    /// Its repair can only narrow who reaches the resource.
    pub tightens_access: bool,
    /// The live value may let in someone whom the declared one keeps out.
    pub may_loosen_access: bool,
    pub traffic_move: Option<TrafficMove>,
    /// A notice that no earlier observation found. It is sent even if no change explains it.
    pub is_new: bool,
    /// An earlier check left this value as `held`.
    pub was_held: bool,
    /// By field, what an observation last saw there before the live value, where that is known.
    pub previous: BTreeMap<String, Value>,
}

/// A drift that takes traffic away from somewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrafficMove {
    /// The moves under this path share out the same traffic, so none is reverted while another is kept.
    pub within: Path,
    /// What is gone, empty or unhealthy where a repair would send traffic.
    pub dead_end: Option<String>,
}

impl<Step> Drift<Step> {
    /// A whole resource that is missing or extra.
    pub fn whole(
        resource: &Resource,
        state: State,
        class: Class,
        differences: Vec<Difference>,
        remedy: Remedy<Step>,
    ) -> Self {
        Self {
            resource: resource.clone(),
            scope: resource.path.clone(),
            state,
            class,
            differences,
            causes: Vec::new(),
            remedy,
            churns: false,
            opted_in: false,
            may_be_the_controllers: false,
            self_made: false,
            from_memory: false,
            entails: None,
            tightens_access: false,
            may_loosen_access: false,
            traffic_move: None,
            is_new: false,
            was_held: false,
            previous: BTreeMap::new(),
        }
    }

    pub fn field(resource: &Resource, class: Class, difference: Difference, remedy: Remedy<Step>) -> Self {
        Self::fields(resource, &difference.field.clone(), class, vec![difference], remedy)
    }

    /// Fields that can only be repaired together.
    pub fn fields(
        resource: &Resource,
        name: &str,
        class: Class,
        differences: Vec<Difference>,
        remedy: Remedy<Step>,
    ) -> Self {
        Self { scope: resource.path.child(name), ..Self::whole(resource, State::Modified, class, differences, remedy) }
    }

    pub fn step(&self) -> Option<&Step> {
        if let Remedy::Step(step) = &self.remedy { Some(step) } else { None }
    }

    /// `None` if it concerns the whole resource.
    pub fn field_name(&self) -> Option<&str> {
        self.scope.0.strip_prefix(&self.resource.path.0)?.strip_prefix(SEPARATOR)
    }

    /// `None` unless it is about one tag.
    pub fn tag_key(&self) -> Option<&str> {
        self.field_name()?.strip_prefix("tag ")
    }

    /// Whether its scope ends in the resource's id, as an extra rule's does. If that is made again, the scope is new.
    pub fn has_id_in_scope(&self) -> bool {
        self.resource.id.as_ref().is_some_and(|id| self.scope.last_segment().ends_with(id))
    }

    /// Whether the resource itself is missing, as opposed to a part of it.
    pub fn is_missing_resource(&self) -> bool {
        self.state == State::Missing && self.scope == self.resource.path
    }

    /// Whether its repair only adds what is not there, or turns auth on.
    pub fn repair_only_adds(&self) -> bool {
        let is_absent = self.differences.iter().all(|difference| difference.live.is_null());
        self.state == State::Missing || self.state == State::Modified && (is_absent || self.tightens_access)
    }

    pub fn caused_by(mut self, causes: impl IntoIterator<Item = Cause>) -> Self {
        self.causes.extend(causes);
        self
    }

    pub fn tightening_if(self, tightens_access: bool) -> Self {
        Self { tightens_access, ..self }
    }

    pub fn moving_traffic(self, within: &Path, dead_end: Option<String>) -> Self {
        Self { traffic_move: Some(TrafficMove { within: within.clone(), dead_end }), ..self }
    }

    pub fn remembered_if(self, from_memory: bool) -> Self {
        Self { from_memory, ..self }
    }

    pub fn classes(&self) -> impl Iterator<Item = Class> {
        [self.class].into_iter().chain(self.entails)
    }

    pub fn is_explained_by(&self, change: &Change) -> bool {
        self.causes.iter().any(|cause| cause.fits(change))
            && change.could_have_set(self.resource.id.as_deref(), &self.differences)
    }

    /// The latest of `changes` that accounts for this drift.
    pub fn explanation<'c>(&self, changes: &'c [Change]) -> Option<&'c Change> {
        let fitting = changes.iter().filter(|change| self.is_explained_by(change));
        fitting.max_by_key(|change| change.at)
    }

    pub fn breaks_sync(&self) -> bool {
        !matches!(self.remedy, Remedy::Report(_) | Remedy::Notice(_) | Remedy::Manual(_) | Remedy::Elsewhere(_))
    }

    /// Whether it keeps `scope` from being in sync.
    pub fn stands_over(&self, scope: &Path) -> bool {
        self.breaks_sync() && self.scope.contains(scope)
    }

    pub fn is_manual(&self) -> bool {
        matches!(self.remedy, Remedy::Manual(_))
    }
}

#[cfg(test)]
mod tests {
    use super::Path;

    #[test]
    fn a_path_contains_its_children_but_not_its_namesakes() {
        let listener = Path::root("service cart").child("listener HTTP:80");
        assert!(listener.contains(&listener));
        assert!(listener.contains(&listener.child("rule prefix /")));
        assert!(!listener.contains(&Path::root("service cart").child("listener HTTP:8080")));
        assert!(!listener.contains(&Path::root("service cart")));
    }
}
