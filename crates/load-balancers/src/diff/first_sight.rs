//! The expected state of a load balancer that undrift has not seen before: the live one, less the known hand changes.

use undrift_core::model::{Author, Cause, Change};

use super::compare::modified;
use crate::{
    cloudtrail::{creation, deletion},
    fields::{CERTIFICATE, EGRESS, INGRESS},
    part::{Part, PartKind, parent_arn, root},
};

/// Stands for the value from before a change.
pub const NOT_KNOWN: &str = "(not known)";

/// `calls` have the latest first.
pub fn without_hand_changes(live: &Part, calls: &[(Author, Change)]) -> Part {
    let is_by_hand = |fits: &dyn Fn(&Change) -> bool| {
        calls.iter().find(|(_, call)| fits(call)).is_some_and(|(author, _)| *author == Author::Other)
    };
    let mut expected = Part { children: Vec::new(), ..live.clone() };
    let is_a_member = |field: &&String| [INGRESS, EGRESS, CERTIFICATE].iter().any(|it| field.starts_with(it));
    let own_calls = calls.iter().filter(|(_, call)| call.resources.contains(&live.id));
    for field in live.fields.keys().chain(own_calls.flat_map(|(_, call)| &call.details).filter(is_a_member)) {
        let drift = modified(&root(), live, live, field).drift;
        // A call that gives its rules by id may have been about any of them.
        let is_named = |call: &Change| !is_a_member(&field) || call.details.contains(field);
        if is_by_hand(&|call| drift.is_explained_by(call) && is_named(call)) {
            match is_a_member(&field) && live.fields.contains_key(field) {
                true => expected.fields.remove(field),
                false => expected.fields.insert(field.clone(), NOT_KNOWN.into()),
            };
        }
    }

    let is_extra = |child: &&Part| is_by_hand(&|call| creation(child.kind, &child.id).fits(call));
    expected.children.extend(live.children.iter().filter(|it| !is_extra(it)).map(|it| without_hand_changes(it, calls)));
    let kind = if live.kind == PartKind::Listener { PartKind::Rule } else { PartKind::Listener };
    let named = calls.iter().flat_map(|(_, call)| &call.resources);
    for id in std::collections::BTreeSet::from_iter(named.filter(|id| parent_arn(id).as_ref() == Some(&live.id))) {
        // Whatever the controller has made there since is most likely its replacement.
        let causes: [Cause; 2] = [deletion(kind, id), creation(kind, &live.id)];
        let latest =
            calls.iter().find(|(by, call)| causes[0].fits(call) || *by == Author::Controller && causes[1].fits(call));
        if latest.is_some_and(|(by, _)| *by == Author::Other) && !is_by_hand(&|call| creation(kind, id).fits(call)) {
            let name = id.rsplit('/').next().unwrap_or_default().to_owned();
            expected.children.push(Part { name, ..Part::new(kind, id, Default::default()) });
        }
    }
    expected
}
