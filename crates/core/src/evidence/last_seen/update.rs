//! How an observation, a write and a new controller change what was last seen.

use std::collections::{BTreeMap, BTreeSet};

use super::{SeenField, SeenResource, WHOLE};
use crate::{
    evidence::{Comparison, LastSeen, ObservedFields},
    model::{ABSENT, Drift, Fields, LiveResource, Path, Remedy, State, key_of},
};

/// Keeps an owner's record far below DynamoDB's limit on an item's size. The largest resources lose their fields.
const MAX_FIELDS: usize = 3000;

impl LastSeen {
    /// For a record that has only the ids in `ids_by_path`, and whether its owner was in sync with this same spec.
    pub fn from_baseline(image: &str, ids_by_path: BTreeMap<Path, String>, was_in_sync: bool, fields: &Fields) -> Self {
        let resource = |(path, id): (Path, String)| {
            let declared = fields.declared.get(&path).filter(|_| was_in_sync);
            let fields = declared.iter().flat_map(|declared| {
                // A baseline says nothing of which pods there were.
                let agreed_with = |key| (!declared.churns(key)).then(|| declared.get(key).to_owned());
                declared.keys().map(move |key| (key.clone(), SeenField { live: None, agreed_with: agreed_with(key) }))
            });
            let (agreed, fields) = (declared.is_some(), fields.collect());
            (id, SeenResource { path: Some(path), agreed, partial: !agreed, fields, ..SeenResource::default() })
        };
        Self { image: image.to_owned(), resources: ids_by_path.into_iter().map(resource).collect() }.within_limit()
    }

    /// Another image may translate the spec differently, so what agreed has to be seen to agree again. Returns whether
    /// it is another.
    pub fn follow_image(&mut self, image: &str) -> bool {
        let is_new = self.image != image;
        for seen in self.resources.values_mut().filter(|_| is_new) {
            seen.agreed = false;
            seen.in_doubt.clear();
            seen.fields.values_mut().for_each(|field| field.agreed_with = None);
        }
        image.clone_into(&mut self.image);
        is_new
    }

    /// If the spec changes after this write, its value must not be mistaken for one the controller has yet to update.
    pub fn note_write<Step>(&mut self, drift: &Drift<Step>) {
        // The value is no longer in doubt, even if we crash before the write.
        let id = drift.resource.id.as_deref().unwrap_or_default();
        match (self.resources.get_mut(id), drift.field_name().map(key_of)) {
            (Some(seen), Some(key)) => {
                seen.in_doubt.remove(&key);
                seen.fields.entry(key).and_modify(|field| field.live = None);
            }
            (Some(seen), None) if seen.in_doubt.contains(WHOLE) => _ = self.resources.remove(id),
            _ => {}
        }
        // A recreated resource starts with the declared values.
        let is_rebuilt = |path: &Path| drift.is_missing_resource() && drift.scope.contains(path);
        for seen in self.resources.values_mut().filter(|seen| seen.path.as_ref().is_some_and(is_rebuilt)) {
            for field in seen.fields.values_mut().filter(|field| field.is_undeclared_setting()) {
                (field.live, seen.agreed) = (None, false);
            }
        }
    }

    /// The state after an observation. Each drift comes with whether the evidence allows its repair.
    ///
    /// A repairable value never becomes the last seen one, however long a hold or audit mode leaves it.
    pub fn after<'d, Step: 'd>(
        &self,
        drifts: impl IntoIterator<Item = (&'d Drift<Step>, bool)>,
        observed: &ObservedFields,
    ) -> Self {
        let (mut hidden, mut extras, mut differing) = (Vec::new(), BTreeSet::new(), Differing::new());
        for (drift, has_evidence) in drifts.into_iter().filter(|(drift, _)| !matches!(drift.remedy, Remedy::Notice(_)))
        {
            let id = drift.resource.id.as_deref().unwrap_or_default();
            let value = match self.compare(drift, observed) {
                _ if has_evidence => DifferingValue::Repairable { churns: drift.churns },
                Comparison::ControllerMayHaveMovedIt | Comparison::StillInDoubt => DifferingValue::InDoubt,
                _ => DifferingValue::Accepted,
            };
            match drift.field_name() {
                Some(name) => _ = differing.entry(id).or_default().insert(key_of(name), value),
                None if drift.state != State::Extra => hidden.push(&drift.scope),
                None if has_evidence => _ = extras.insert(id),
                None => _ = differing.entry(id).or_default().insert(WHOLE.to_owned(), value),
            }
        }
        let is_hidden = |path: &Option<Path>| hidden.iter().any(|scope| path.iter().any(|path| scope.contains(path)));

        let mut resources = self.resources.clone();
        resources.retain(|id, seen| observed.fields.is_partial || is_hidden(&seen.path) || extras.contains(&**id));
        for (id, live) in &observed.fields.live {
            let is_kept = resources.get(id).is_some_and(|seen| is_hidden(&seen.path));
            if !(is_kept || is_hidden(&live.path) || extras.contains(&**id)) {
                let seen = self.resource_after(id, live, differing.remove(&**id).unwrap_or_default(), observed);
                resources.retain(|_, former| former.path.is_none() || former.path != seen.path);
                resources.insert(id.clone(), seen);
            }
        }
        Self { image: self.image.clone(), resources }.within_limit()
    }

    fn resource_after(
        &self,
        id: &str,
        live: &LiveResource,
        mut differing: BTreeMap<String, DifferingValue>,
        ObservedFields { fields, revision }: &ObservedFields,
    ) -> SeenResource {
        let declared = live.path.as_ref().and_then(|path| fields.declared.get(path));
        let mut seen = match self.resources.get(id).filter(|_| fields.is_partial) {
            Some(earlier) => earlier.clone(),
            None => SeenResource { agreed: declared.is_some(), partial: fields.is_partial, ..Default::default() },
        };
        seen.path.clone_from(&live.path);
        seen.revision = revision.map(str::to_owned);
        seen.in_doubt.retain(|key| live.values.keys().all(|read| read != key));
        let in_doubt = differing.iter().filter(|(_, value)| **value == DifferingValue::InDoubt);
        seen.in_doubt.extend(in_doubt.map(|(key, _)| key.clone()));
        differing.remove(WHOLE);
        let is_under_repair =
            !differing.is_empty() && differing.values().all(|it| matches!(it, DifferingValue::Repairable { .. }));

        for key in live.values.keys().chain(declared.iter().flat_map(|values| values.keys())).chain(differing.keys()) {
            let value = Some(live.values.get(key).to_owned());
            let earlier = self.resources.get(id).and_then(|seen| seen.fields.get(key));
            let field = match differing.get(key) {
                // Its declared value may depend on a field that is being repaired.
                None if is_under_repair
                    && let Some(earlier) = earlier.filter(|it| it.live == value && it.agreed_with.is_some()) =>
                {
                    earlier.clone()
                }
                None | Some(DifferingValue::InDoubt) => {
                    SeenField { live: value, agreed_with: declared.map(|values| values.get(key).to_owned()) }
                }
                Some(DifferingValue::Accepted) => SeenField { live: value, agreed_with: None },
                Some(DifferingValue::Repairable { churns }) => {
                    let is_pod = declared.is_some_and(|values| values.churns(key));
                    let earlier = live.path.as_ref().and_then(|path| self.field(path, id, key, is_pod));
                    seen.revision = earlier.as_ref().and_then(|(earlier, _)| earlier.revision.clone());
                    let earlier = earlier.map(|(_, field)| field).unwrap_or_default();
                    // Whoever sets the last seen value again has undone the change. A pod's address may be reused.
                    let is_kept = earlier.live != value && !(*churns && earlier.live.as_deref() == Some(ABSENT));
                    SeenField { live: earlier.live.clone().filter(|_| is_kept), ..earlier }
                }
            };
            seen.fields.insert(key.clone(), field);
        }
        seen
    }

    fn within_limit(mut self) -> Self {
        let mut largest_last = Vec::from_iter(self.resources.values_mut());
        largest_last.sort_by_key(|seen| seen.fields.len());
        let mut total = 0;
        for seen in largest_last {
            total += seen.fields.len();
            if total > MAX_FIELDS {
                (seen.fields, seen.partial) = (BTreeMap::new(), true);
            }
        }
        self
    }
}

#[derive(Clone, Copy, PartialEq)]
enum DifferingValue {
    Accepted,
    /// Accepted as last seen, unless the event of the change that set it arrives later.
    InDoubt,
    Repairable {
        churns: bool,
    },
}

/// By id and field.
type Differing<'d> = BTreeMap<&'d str, BTreeMap<String, DifferingValue>>;
