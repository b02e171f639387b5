//! The tools that apply an object again from a source of their own.

use json_patch::PatchOperation;
use serde_json::Value;
use undrift_core::model::Draft;

use crate::cli::terminal;

/// Each label or annotation names the tool's source. Flux comes before Helm, which it runs.
const MARKS: [(&str, &str, &str); 5] = [
    ("helm.toolkit.fluxcd.io/name", "Flux", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux", "Kustomization"),
    ("argocd.argoproj.io/tracking-id", "Argo CD", "application"),
    ("argocd.argoproj.io/instance", "Argo CD", "application"),
    ("meta.helm.sh/release-name", "Helm", "release"),
];

/// Such as `Helm (release shop)`.
pub fn manager_of(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    let marked = MARKS.iter().find_map(|(key, tool, source)| {
        let value = ["labels", "annotations"].iter().find_map(|map| metadata[map][key].as_str())?;
        Some(format!("{tool} ({source} {})", value.split(':').next().unwrap_or_default()))
    });
    let mut writers = metadata["managedFields"].as_array().into_iter().flatten().map(|it| &it["manager"]);
    // Before 3.0 Argo CD tracks by a label that charts set too.
    let by_writer = writers.any(|it| it == "argocd-controller").then(|| "Argo CD".to_owned());
    marked.or(by_writer).or((metadata["labels"]["app.kubernetes.io/managed-by"] == "Helm").then(|| "Helm".to_owned()))
}

pub fn warn_if_managed(draft: &Draft) {
    let Some(manager) = draft.before.as_ref().and_then(manager_of) else { return };
    terminal::warning(&format!(
        "{manager} manages the {}, so a kubectl patch would be synced away. Make this edit in its source:",
        draft.title()
    ));
    edits_in_words(draft).iter().for_each(|edit| terminal::note(&format!("  {edit}")));
}

/// Such as `spec.rules[0].backendRefs[1].weight: 80`.
pub fn edits_in_words(draft: &Draft) -> Vec<String> {
    let in_words = |operation: &PatchOperation| {
        let step = |token: json_patch::jsonptr::Token| match token.decoded() {
            index if index.parse::<usize>().is_ok() => format!("[{index}]"),
            key if key.chars().all(char::is_alphanumeric) => format!(".{key}"),
            key => format!("[{key:?}]"),
        };
        let field = String::from_iter(operation.path().tokens().map(step));
        match super::editor::value_of(operation) {
            Some(value) => format!("{}: {value}", field.trim_start_matches('.')),
            None => format!("remove {}", field.trim_start_matches('.')),
        }
    };
    match draft.before {
        Some(_) => draft.patch.iter().map(in_words).collect(),
        None => vec![format!("spec: {}", draft.get("/spec"))],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_is_known_by_what_it_leaves_on_an_object() {
        for (metadata, expected) in [
            ("annotations: {meta.helm.sh/release-name: shop}", Some("Helm (release shop)")),
            ("labels: {app.kubernetes.io/managed-by: Helm}", Some("Helm")),
            (
                "labels: {app.kubernetes.io/managed-by: Helm, helm.toolkit.fluxcd.io/name: a}",
                Some("Flux (HelmRelease a)"),
            ),
            ("labels: {kustomize.toolkit.fluxcd.io/name: apps}", Some("Flux (Kustomization apps)")),
            (
                "annotations: {argocd.argoproj.io/tracking-id: 'shop:x/HTTPRoute:a/b'}",
                Some("Argo CD (application shop)"),
            ),
            (
                "managedFields: [{manager: argocd-controller}], labels: {app.kubernetes.io/managed-by: Helm}",
                Some("Argo CD"),
            ),
            ("labels: {app.kubernetes.io/instance: shop}", None),
        ] {
            let object = undrift_core::yaml::documents(&format!("metadata: {{{metadata}}}")).unwrap().remove(0);
            assert_eq!(manager_of(&object).as_deref(), expected, "{metadata}");
        }
    }
}
