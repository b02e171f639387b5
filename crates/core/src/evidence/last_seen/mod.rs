//! What undrift last saw in AWS, apart from drift that it may repair, and how a drift compares with that.

#[cfg(test)]
mod tests;
mod update;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{ABSENT, Drift, Fields, PRESENT, Path, State, key_of};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastSeen {
    /// The controller's image when the values below were seen to agree with the spec.
    image: String,
    /// By id. One that is missing stays for as long as the spec wants it.
    resources: BTreeMap<String, SeenResource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct SeenResource {
    path: Option<Path>,
    /// The spec declared it, and none of the fields that `fields` leaves out.
    agreed: bool,
    /// Nothing is known of the fields that `fields` leaves out. Otherwise they were absent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    /// See `ObservedFields::revision`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    revision: Option<String>,
    fields: BTreeMap<String, SeenField>,
    /// The fields whose live value an untested controller may have set, or `WHOLE` if it may have added the resource.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    in_doubt: BTreeSet<String>,
}

const WHOLE: &str = "";
/// The revision of a controller that may be at work, or whose reconciles leave no trace in the cluster.
pub const UNKNOWN_REVISION: &str = "";

/// Stored as a pair, since an owner may have thousands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredField", into = "StoredField")]
struct SeenField {
    /// `None` once AWS is known to have moved on from it.
    live: Option<String>,
    /// The declared value, if the live one agreed with it.
    agreed_with: Option<String>,
}

type StoredField = (Option<String>, Option<String>);

impl From<StoredField> for SeenField {
    fn from((live, agreed_with): StoredField) -> Self {
        Self { live, agreed_with }
    }
}

impl From<SeenField> for StoredField {
    fn from(field: SeenField) -> Self {
        (field.live, field.agreed_with)
    }
}

#[derive(Clone, Copy)]
pub struct ObservedFields<'a> {
    pub fields: &'a Fields,
    /// Set only for an untested release. It changes whenever the controller may have written.
    pub revision: Option<&'a str>,
}

/// What the declared, the last seen and the live value say of a drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    /// The declared and the last seen value agree.
    AwsMoved,
    /// The same, but an untested controller may be what moved it: it is an addition, or the controller has run since.
    ControllerMayHaveMovedIt,
    /// The same, and an earlier observation has seen this value.
    StillInDoubt,
    /// The live value is the last seen one.
    AsLastSeen,
    /// The live value is neither of the others, or is gone.
    BothMoved,
    #[default]
    NeverSeen,
    /// It is missing, and nothing shows that it ever existed.
    NeverExisted,
}

impl LastSeen {
    pub fn image(&self) -> &str {
        &self.image
    }

    pub fn compare<Step>(&self, drift: &Drift<Step>, observed: &ObservedFields) -> Comparison {
        match (drift.field_name(), drift.state) {
            (Some(name), _) => self.compare_field(drift, &key_of(name), observed),
            (None, State::Missing) => self.compare_missing(drift, observed),
            (None, State::Extra) => self.compare_extra(drift, observed),
            (None, State::Modified) => Comparison::NeverSeen,
        }
    }

    fn compare_field<Step>(&self, drift: &Drift<Step>, key: &str, observed: &ObservedFields) -> Comparison {
        let (path, id) = (&drift.resource.path, drift.resource.id.as_deref().unwrap_or_default());
        let declared = observed.fields.declared_value(path, key);
        let is_pod = drift.churns && declared != ABSENT;
        let Some((seen, field)) = self.field(path, id, key, is_pod) else {
            return Comparison::NeverSeen;
        };
        // An endpoint or a target that was not there is not made along with a resource that replaces its group.
        let was_absent = || seen.field(key, is_pod).is_some_and(|field| field.live.as_deref() == Some(ABSENT));
        let is_unchanged = field.live.as_deref() == Some(observed.fields.live_value(id, key));
        if seen.in_doubt.contains(key) {
            match (is_unchanged, field.agreed_with.as_deref() == Some(declared)) {
                (true, true) => Comparison::StillInDoubt,
                (true, false) => Comparison::AsLastSeen,
                (false, _) => Comparison::BothMoved,
            }
        } else if is_unchanged || drift.state == State::Missing && was_absent() {
            Comparison::AsLastSeen
        } else if field.agreed_with.as_deref() == Some(declared) {
            seen.moved(declared == ABSENT, observed)
        } else {
            Comparison::BothMoved
        }
    }

    /// Recreating it writes its fields too, so they must all have agreed with the spec.
    fn compare_missing<Step>(&self, drift: &Drift<Step>, observed: &ObservedFields) -> Comparison {
        let Some((_, seen)) = self.at(&drift.resource.path) else {
            return if drift.resource.id.is_some() { Comparison::NeverSeen } else { Comparison::NeverExisted };
        };
        let agrees = observed.fields.declared.get(&drift.resource.path).is_some_and(|declared| {
            let agreed_with = |key| seen.fields.get(key).and_then(|field| field.agreed_with.as_deref());
            declared.keys().all(|key| declared.churns(key) || agreed_with(key) == Some(declared.get(key)))
        });
        // It would come back without a value that the controller may have given it.
        let had_more = !seen.in_doubt.is_empty() || seen.fields.values().any(SeenField::is_undeclared_setting);
        if seen.agreed && agrees && !had_more { seen.moved(false, observed) } else { Comparison::BothMoved }
    }

    fn compare_extra<Step>(&self, drift: &Drift<Step>, observed: &ObservedFields) -> Comparison {
        let known = match drift.resource.id.as_ref().and_then(|id| self.resources.get(id)) {
            // Another resource now has its path.
            Some(seen) if seen.path.as_ref().is_some_and(|path| observed.fields.declared.contains_key(path)) => seen,
            Some(seen) if seen.in_doubt.contains(WHOLE) => return Comparison::StillInDoubt,
            Some(_) => return Comparison::AsLastSeen,
            None => match observed.fields.parent_of(&drift.scope).and_then(|(path, id)| self.find(path, id)) {
                Some((_, parent)) if !parent.partial => parent,
                _ => return Comparison::NeverSeen,
            },
        };
        if known.agreed { known.moved(true, observed) } else { Comparison::BothMoved }
    }

    fn field(&self, path: &Path, id: &str, key: &str, is_pod: bool) -> Option<(&SeenResource, SeenField)> {
        let (seen_id, seen) = self.find(path, id)?;
        let field = seen.field(key, is_pod);
        if seen_id == id {
            return Some((seen, field?));
        }
        // The values of a resource that has been replaced are gone with it, but for those that we may have misread.
        let field = field.unwrap_or_default();
        Some((seen, SeenField { live: field.live.clone().filter(|_| field.is_undeclared_setting()), ..field }))
    }

    /// The resource last seen at `path`, or else the one with `id`, in case the spec has changed its path.
    fn find(&self, path: &Path, id: &str) -> Option<(&String, &SeenResource)> {
        self.at(path).or_else(|| self.resources.get_key_value(id))
    }

    fn at(&self, path: &Path) -> Option<(&String, &SeenResource)> {
        self.resources.iter().find(|(_, seen)| seen.path.as_ref() == Some(path))
    }
}

impl SeenField {
    /// It had a value, and that was not the declared one. A pod's target does not count.
    fn is_undeclared_setting(&self) -> bool {
        self.agreed_with.is_none() && self.live.as_deref().is_some_and(|live| ![ABSENT, PRESENT].contains(&live))
    }
}

impl SeenResource {
    /// A declared pod counts as its own resource: having seen its target group says nothing about it.
    fn field(&self, key: &str, is_pod: bool) -> Option<SeenField> {
        let absent =
            || SeenField { live: Some(ABSENT.to_owned()), agreed_with: self.agreed.then(|| ABSENT.to_owned()) };
        self.fields.get(key).cloned().or_else(|| (!self.partial && !is_pod).then(absent))
    }

    fn moved(&self, is_addition: bool, observed: &ObservedFields) -> Comparison {
        let may_have_run = |revision: &str| revision == UNKNOWN_REVISION || self.revision.as_deref() != Some(revision);
        match observed.revision {
            Some(revision) if is_addition || may_have_run(revision) => Comparison::ControllerMayHaveMovedIt,
            _ => Comparison::AwsMoved,
        }
    }
}
