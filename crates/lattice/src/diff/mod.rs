//! Compares desired with live. Each drift comes with the changes that would explain it and with its remedy. Pure.

mod access;
mod associations;
mod groups;
mod listeners;
mod logs;
mod network;
mod notices;
mod other_owners;
mod policies_only;
mod recreation;
mod rules;
mod service;
mod tags;
mod targets;
#[cfg(test)]
mod tests;
mod vpc_association;

use std::collections::{BTreeMap, BTreeSet};

use undrift_core::{
    domain::{Attempt, Diff, DomainMemory, Recreation, Subject},
    model::{self, Change, Class, Difference, Owner, Path, Resource, State},
};

use crate::{
    desired::Desired,
    live::{Live, ResourceMeta},
    memory::{Known, Memory, SettlingClock},
    model::{key, tag},
    step::Step,
};
pub use groups::GroupChooser;
pub use tags::retagging_cause;

const ASSOCIATION_IS_BUSY: &str = "Lattice is at work on the association";

type Drift = model::Drift<Step>;
type Remedy = model::Remedy<Step>;

struct DiffBuilder<'a> {
    owner: &'a Owner,
    desired: &'a Desired,
    live: &'a Live,
    before: &'a Memory,
    /// The ids of the deleted predecessors of the service or the network.
    former_ids: Vec<String>,
    changes: &'a [Change],
    attempts: &'a [Attempt<Step>],
    clock: SettlingClock,
    clear_standalone: bool,
    managed_by: String,
    /// The id of each of the owner's groups that is ready for use, by label.
    ready_groups: BTreeMap<&'a str, &'a str>,
    /// The ids of the groups that have no targets although some are declared.
    empty_groups: BTreeSet<String>,
    /// The groups that this check created and that turned out to be duplicates.
    own_duplicates: Vec<&'a String>,

    drifts: Vec<Drift>,
    memory: Memory,
    recreation: Option<Recreation>,
    is_not_ours: bool,
    concerns_others: bool,
}

pub fn diff(
    subject: &Subject<Desired, Memory, Step>,
    live: &Live,
    clock: SettlingClock,
    clear_standalone: bool,
) -> Diff<Memory, Step> {
    let &Subject { owner, desired, memory: before, changes, attempts, .. } = subject;
    let mut diff = DiffBuilder {
        owner,
        desired,
        live,
        before,
        former_ids: recreation::former_ids(before, desired, live),
        changes,
        attempts,
        clock,
        clear_standalone,
        managed_by: desired.identity.managed_by(),
        ready_groups: BTreeMap::new(),
        empty_groups: BTreeSet::new(),
        own_duplicates: Vec::new(),
        drifts: Vec::new(),
        memory: Memory::default(),
        recreation: None,
        is_not_ours: false,
        concerns_others: false,
    };
    match (&desired.service, &desired.network) {
        (Some(service), _) if desired.has_only_policies => diff.policies_only(service),
        (Some(service), _) => diff.route(service),
        (None, Some(network)) => diff.network(network),
        (None, None) => diff.groups(),
    }
    diff.leave_to_stacks();
    diff.keep_unobserved_creations();
    if diff.memory != Memory::default() {
        diff.memory.former_ids = diff.former_ids;
        diff.memory.backend_names = listeners::backend_names(desired, live, &diff.memory);
    }
    let DiffBuilder { drifts, memory, recreation, is_not_ours, concerns_others, .. } = diff;
    Diff { drifts, memory, recreation, is_not_ours, concerns_others }
}

fn missing_resource(resource: &Resource, class: Class, difference: Difference, remedy: Remedy) -> Drift {
    Drift::whole(resource, State::Missing, class, vec![difference], remedy)
}

fn extra_resource(resource: &Resource, class: Class, difference: Difference, remedy: Remedy) -> Drift {
    Drift::whole(resource, State::Extra, class, vec![difference], remedy)
}

impl<'a> DiffBuilder<'a> {
    /// Remembers the id at this path, and says whether a resource at this path has ever had our `ManagedBy`.
    fn remember(&mut self, path: &Path, live: &ResourceMeta) -> bool {
        let tagged = self.was_created_as_ours(live) || self.before.known.get(path).is_some_and(|known| known.tagged);
        self.memory.known.insert(path.clone(), Known { id: live.id.clone(), tagged });
        tagged
    }

    /// Keeps the remembered ids at and under the path of a missing resource.
    fn remember_missing(&mut self, path: &Path) -> Resource {
        let beneath = self.before.known.iter().filter(|(known, _)| path.contains(known));
        self.memory.known.extend(beneath.map(|(path, known)| (path.clone(), known.clone())));
        Resource { path: path.clone(), id: self.former_id(path).map(str::to_owned) }
    }

    fn former_id(&self, path: &Path) -> Option<&'a str> {
        self.before.known.get(path).map(|known| known.id.as_str())
    }

    fn is_marked_ours(&self, live: &ResourceMeta) -> bool {
        tag(&live.tags, key::MANAGED_BY) == self.managed_by
    }

    /// It bears our `ManagedBy`, or undrift has just created it with that tag.
    fn was_created_as_ours(&self, live: &ResourceMeta) -> bool {
        self.is_marked_ours(live) || self.before.created.contains(&live.id)
    }

    /// A new resource may be missing from an observation, since it is still being created or reads lag.
    fn keep_unobserved_creations(&mut self) {
        self.memory.created.clear();
        if self.desired.has_only_policies || self.drifts.iter().any(Drift::is_missing_resource) {
            self.memory.created = &self.before.created - &self.memory.ids();
        }
    }

    /// The cluster that `ManagedBy` names, if that is another one.
    fn other_manager<'t>(&self, live: &'t ResourceMeta) -> Option<&'t str> {
        Some(tag(&live.tags, key::MANAGED_BY)).filter(|manager| !manager.is_empty() && *manager != self.managed_by)
    }

    /// Runs `compare`. If there is a `reason` not to write, the drift that it finds is only reported.
    fn compare_or_block(&mut self, reason: Option<String>, compare: impl FnOnce(&mut Self)) {
        let first = self.drifts.len();
        compare(self);
        let Some(reason) = reason else { return };
        for drift in self.drifts[first..].iter_mut().filter(|drift| drift.breaks_sync()) {
            drift.remedy = Remedy::Blocked(reason.clone());
        }
    }
}
