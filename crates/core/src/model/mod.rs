//! The basic types: owner, change, drift and finding.

mod adoption;
mod change;
mod drift;
mod fields;
mod finding;
mod origin;
mod owner;
mod principal;
mod release;
mod rule;
mod shown;
pub use self::{
    adoption::{Adoption, Draft, Left},
    change::{Author, Calls, Cause, Change, RETAGGING, SetValue, detail, in_order, is_same_value},
    drift::{Class, Difference, Drift, Path, Remedy, Resource, State, TrafficMove, absent, json, parsed, unwanted},
    fields::{ABSENT, Fields, LiveResource, PRESENT, Values, key_of},
    finding::{Blame, Finding, Outcome, Replacement, merge_findings, supersede_findings},
    origin::Origin,
    owner::{KindInfo, Owner, OwnerKind},
    principal::{Principal, PrincipalPattern},
    release::{Release, Version, repository_of},
    rule::Rule,
    shown::ShownValues,
};
