//! Reads that see manifests from files in place of the cluster's objects, for `audit -f` and `adopt --into`.

use std::{collections::BTreeMap, sync::Arc};

use kube::core::{ApiResource, GroupVersionKind, params::ListParams};
use serde::de::DeserializeOwned;
use serde_json::Value;
use undrift_core::{
    failure::{Failure, Result},
    kubernetes::{Kind, Manifest},
};

use super::Cluster;

pub(super) struct Overlay {
    /// By group and plural.
    manifests: BTreeMap<(String, String), Vec<Manifest>>,
    /// For a manifest that names none.
    default_namespace: String,
    controller_annotations: Vec<&'static str>,
}

/// An object as JSON, with the kind, name and file of its manifest if it has one.
pub(super) struct Overlaid(Vec<u8>, Option<String>);

impl Overlaid {
    fn of(object: &Value, manifest: Option<&Manifest>) -> Self {
        Self(
            object.to_string().into_bytes(),
            manifest.map(|it| format!("the {} {} in {}", it.kind(), it.name(), it.source)),
        )
    }

    pub fn parse<T: DeserializeOwned>(&self, kind: &Kind) -> Result<T> {
        let Some(manifest) = &self.1 else { return super::parse("read", kind, &self.0) };
        serde_json::from_slice(&self.0).map_err(|error| {
            // The position is not one in the file.
            let cause = error.to_string().split(" at line ").next().unwrap_or_default().to_owned();
            Failure::invalid(format!("{manifest} is not valid ({cause}); correct it there"))
        })
    }
}

impl Overlay {
    fn of_kind(&self, kind: &Kind) -> &[Manifest] {
        self.manifests.get(&(kind.group().to_owned(), kind.plural.to_owned())).map_or(&[], Vec::as_slice)
    }

    /// By namespace and name. An empty `namespace` means all.
    fn in_namespace(&self, kind: &Kind, namespace: &str) -> Result<BTreeMap<(&str, &str), &Manifest>> {
        let mut found = BTreeMap::new();
        for manifest in self.of_kind(kind) {
            let own = if kind.has_namespaces { manifest.namespace().unwrap_or(&self.default_namespace) } else { "" };
            if (namespace.is_empty() || own == namespace)
                && let Some(other) = found.insert((own, manifest.name()), manifest)
                && other.object != manifest.object
            {
                return Err(Failure::invalid(format!(
                    "{} and {} each have a different {} {}; give only one, or what `kustomize build` prints",
                    other.source,
                    manifest.source,
                    manifest.kind(),
                    manifest.name()
                )));
            }
        }
        Ok(found)
    }
}

impl Cluster {
    /// The same cluster as it would be with `manifests` applied. No controller has seen them.
    pub fn with_manifests(
        &self,
        manifests: &[Manifest],
        default_namespace: &str,
        controller_annotations: Vec<&'static str>,
    ) -> Self {
        let mut by_kind = BTreeMap::<_, Vec<Manifest>>::new();
        for manifest in manifests {
            let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", manifest.kind())).plural;
            by_kind.entry((manifest.group().to_owned(), plural)).or_default().push(manifest.clone());
        }
        let overlay =
            Overlay { manifests: by_kind, default_namespace: default_namespace.to_owned(), controller_annotations };
        Self { overlay: Some(Arc::new(overlay)), ..self.clone() }
    }

    /// If so, a domain presumes that its controller has taken up every edit.
    pub fn has_manifests(&self) -> bool {
        self.overlay.is_some()
    }

    pub(super) fn overlay_on(&self, kind: &Kind) -> Option<&Overlay> {
        self.overlay.as_deref().filter(|overlay| !overlay.of_kind(kind).is_empty())
    }

    pub(super) async fn get_overlaid(
        &self,
        overlay: &Overlay,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Overlaid>> {
        let live: Option<Value> = self.get_stored(kind, namespace, name).await?;
        Ok(match overlay.in_namespace(kind, namespace)?.get(&(namespace, name)) {
            Some(manifest) => {
                let applied = manifest.applied_to(live.as_ref(), namespace, &overlay.controller_annotations);
                Some(Overlaid::of(&applied, Some(manifest)))
            }
            None => live.map(|object| Overlaid::of(&object, None)),
        })
    }

    /// A label selector chooses among the objects that the cluster has.
    pub(super) async fn list_overlaid(
        &self,
        overlay: &Overlay,
        kind: &Kind,
        namespace: &str,
        params: ListParams,
    ) -> Result<Vec<Overlaid>> {
        let (mut manifests, takes_new) = (overlay.in_namespace(kind, namespace)?, params.label_selector.is_none());
        let applied = |manifest: &Manifest, live: Option<&Value>, namespace: &str| {
            Overlaid::of(&manifest.applied_to(live, namespace, &overlay.controller_annotations), Some(manifest))
        };
        let (stored, mut objects) = (self.pages::<Value>(kind, namespace, params, |_| true).await?, Vec::new());
        for live in &stored {
            let [namespace, name] = ["namespace", "name"].map(|key| live["metadata"][key].as_str().unwrap_or_default());
            let manifest = manifests.remove(&(namespace, name));
            objects.push(manifest.map_or_else(|| Overlaid::of(live, None), |it| applied(it, Some(live), namespace)));
        }
        objects.extend(manifests.iter().filter(|_| takes_new).map(|((namespace, _), it)| applied(it, None, namespace)));
        Ok(objects)
    }
}
