//! Kubernetes manifests, from files, folders and standard input.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use undrift_core::{kubernetes::Manifest, model::OwnerKind, yaml};
use walkdir::WalkDir;

use super::{files, terminal};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// For `audit -f`.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        let earlier = manifests.len();
        for file in files_under(path)? {
            let (text, source) = (files::read(&file)?, files::name_of(&file));
            let remedy = if text.contains("{{") { "; for a Helm chart, give what `helm template` prints" } else { "" };
            let documents =
                yaml::documents(&text).map_err(|error| anyhow!("cannot read {source} ({error}){remedy}"))?;
            if file.file_stem().is_some_and(|stem| stem == "kustomization") {
                terminal::warning(&format!("{source} is not applied; give what `kustomize build` prints"));
            }
            documents.iter().try_for_each(check_spelling).with_context(|| format!("cannot use {source}"))?;
            for (_, object) in documents.iter().flat_map(objects_in) {
                manifests.push(Manifest { source: source.clone(), object: object.clone() });
            }
        }
        // A renderer that failed in a pipe must not pass a gate.
        ensure!(
            manifests.len() > earlier,
            "{} has no Kubernetes object with an apiVersion, a kind and a name",
            files::name_of(path)
        );
    }
    Ok(manifests)
}

/// A slip that makes an owner look like something else must not pass a gate.
fn check_spelling(object: &Value) -> Result<()> {
    let kind = object["kind"].as_str().unwrap_or_default();
    let Some(known) = OwnerKind::named(kind).and_then(OwnerKind::object) else { return Ok(()) };
    let version = object["apiVersion"].as_str().unwrap_or_default();
    let is_near = strsim::damerau_levenshtein(version.rsplit_once('/').unwrap_or_default().0, known.group()) <= 4;
    let is_served = known.versions().any(|it| known.api_version(it) == version);
    let usual = known.api_version(known.preferred_version());
    ensure!(is_served || !is_near && !version.is_empty(), "a {kind} has the apiVersion {version:?}; write {usual}");
    ensure!(!is_served || object["metadata"]["name"].is_string(), "a {kind} has no metadata.name; give it one");
    Ok(())
}

/// The path itself unless it is a folder. Hidden files and folders are left out.
pub fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_shown = |it: &walkdir::DirEntry| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let file = entry.with_context(|| format!("cannot read {}", path.display()))?.into_path();
        let is_manifest = file.extension().is_some_and(|own| EXTENSIONS.iter().any(|it| own.eq_ignore_ascii_case(it)));
        files.extend((is_manifest && file.is_file()).then_some(file));
    }
    Ok(files)
}

/// The document, or the items of a `List`, each with its pointer. A values file or a kustomization has none.
pub fn objects_in(document: &Value) -> Vec<(String, &Value)> {
    let is_object =
        |it: &Value| [&it["apiVersion"], &it["kind"], &it["metadata"]["name"]].iter().all(|it| it.is_string());
    let mut objects = match document["items"].as_array() {
        Some(items) => items.iter().enumerate().map(|(index, item)| (format!("/items/{index}"), item)).collect(),
        None => vec![(String::new(), document)],
    };
    objects.retain(|(_, object)| is_object(object));
    objects
}
