//! What is stored about an owner's resources between checks: their ids, and what a rebuild would need. Pure.

mod owned_root;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use undrift_core::{
    domain::DomainMemory,
    model::{Change, Path},
};

pub use self::owned_root::{MAX_PREDECESSORS, ObservedRoot, OwnedRoot, RestoreState, SettlingClock};
use crate::{
    ids,
    live::{Auth, PrivateDns},
    model::key,
    paths::{rule_path, service_path},
    step::Step,
    unseen_auth,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The resource last seen at each declared path.
    pub known: BTreeMap<Path, Known>,
    #[serde(rename = "anchor")]
    pub owned_root: Option<OwnedRoot>,
    /// The discovered certificate that we last saw on the service.
    pub certificate: Option<String>,
    /// The ids that undrift has created and not observed yet. They are ours even if their tags are gone by then.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub created: BTreeSet<String>,
    /// The ids that the service or the network had before it was rebuilt, oldest first. A policy may still name one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_ids: Vec<String>,
    /// The private DNS settings of the cluster's VPC association, unless private DNS is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_dns: Option<SeenPrivateDns>,
    /// The last observed auth of the service or the network, unless an IAMAuthPolicy declared it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undeclared_auth: Option<SeenAuth>,
    /// By id, the backends of the target groups that are not in `known`. It only names them in messages.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub backend_names: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenAuth {
    pub id: String,
    pub auth: Auth,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenPrivateDns {
    pub association: String,
    pub settings: PrivateDns,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub id: String,
    /// It has borne our `ManagedBy`. The controller also accepts hand-made resources without one.
    pub tagged: bool,
}

impl Memory {
    /// Listeners and log subscriptions are ours through their parent, and need no such note.
    pub fn note_created(&mut self, step: &Step, id: &str) {
        // Only its id tells a rule whose match was edited from an extra rule.
        if let Step::CreateRule { on, matcher, tags, .. } = step
            && let Some(listener) = self.path_of(&on.listener)
        {
            let rule = Known { id: id.to_owned(), tagged: tags.contains_key(key::MANAGED_BY) };
            self.known.insert(rule_path(listener, matcher), rule);
        }
        if let Step::CreateService { tags, .. }
        | Step::CreateNetwork { tags, .. }
        | Step::CreateGroup { tags, .. }
        | Step::Associate { tags, .. }
        | Step::AssociateVpc { tags, .. } = step
            && tags.contains_key(key::MANAGED_BY)
        {
            self.created.insert(id.to_owned());
        }
    }

    pub fn path_of(&self, id: &str) -> Option<&Path> {
        self.known.iter().find(|(_, known)| known.id == id).map(|(path, _)| path)
    }

    /// The ids with this prefix that we last saw under the resource `parent`.
    pub fn children_of(&self, parent: &str, prefix: &str) -> impl Iterator<Item = &str> {
        let parent_path = self.ids_by_path().into_iter().find(|(_, id)| id == parent).map(|(path, _)| path);
        let under = self.known.iter().filter(move |(path, _)| parent_path.as_ref().is_some_and(|it| it.contains(path)));
        under.map(|(_, known)| known.id.as_str()).filter(move |id| id.starts_with(prefix))
    }
}

impl DomainMemory for Memory {
    fn ids_by_path(&self) -> BTreeMap<Path, String> {
        let service = self.owned_root.iter().filter(|root| root.current.id.starts_with(ids::SERVICE));
        let service = service.map(|root| (service_path(&root.name), root.current.id.clone()));
        service.chain(self.known.iter().map(|(path, known)| (path.clone(), known.id.clone()))).collect()
    }

    fn ids(&self) -> BTreeSet<String> {
        // A change to a listener or a rule always names its service too.
        let known = self.known.values().map(|known| &known.id);
        let known = known.filter(|id| !id.starts_with(ids::LISTENER) && !id.starts_with(ids::RULE));
        let of_root = self.owned_root.iter().flat_map(|root| {
            root.unmanaged_associations.values().map(|unmanaged| &unmanaged.id).chain([&root.current.id])
        });
        known.chain(of_root).chain(&self.created).cloned().collect()
    }

    fn has_missed(&self, change: &Change) -> bool {
        self.owned_root.iter().flat_map(|root| &root.auth_sources).any(|source| source.is_concerned_by(change))
    }

    fn needs_a_full_read(change: &Change) -> bool {
        unseen_auth::OPERATIONS.contains(&change.operation.as_str())
    }
}
