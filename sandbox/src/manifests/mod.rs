//! Kubernetes objects for a sandbox: read from YAML, generated, or invented to fill a gap.

mod complete;
mod generate;
pub(crate) mod shape;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

pub use self::complete::{LATTICE_CONTROLLER, complete};
pub use self::generate::{controller_deployment, generate, generate_for, load_balancer_controller_deployment};

pub(crate) use self::complete::complete_beside;
pub(crate) use self::generate::CONTROLLER_NAMESPACE;

use crate::kinds::Kind;

/// The objects in a file, or in the YAML and JSON files in and under a folder, by order of name.
pub fn read(path: impl AsRef<Path>) -> anyhow::Result<Vec<Value>> {
    let path = path.as_ref();
    let mut objects = Vec::new();
    for file in files(path).with_context(|| format!("cannot read {}", path.display()))? {
        let text = std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        objects.extend(parse(&text).with_context(|| format!("cannot load {}", file.display()))?);
    }
    ensure!(!objects.is_empty(), "{} holds no Kubernetes objects", path.display());
    Ok(objects)
}

/// The objects in a stream of YAML documents, with each `List` unpacked.
pub fn parse(text: &str) -> anyhow::Result<Vec<Value>> {
    let documents = undrift_core::yaml::documents(text).map_err(|error| anyhow::anyhow!("invalid YAML: {error}"))?;
    let mut objects = Vec::new();
    for (index, document) in documents.into_iter().enumerate() {
        unpack(document, &mut objects).with_context(|| format!("document {}", index + 1))?;
    }
    Ok(objects)
}

fn unpack(mut document: Value, objects: &mut Vec<Value>) -> anyhow::Result<()> {
    let (Some(kind), Some(_)) = (document["kind"].as_str(), document["apiVersion"].as_str()) else {
        bail!("not a Kubernetes object, which has a `kind` and an `apiVersion`");
    };
    if kind.ends_with("List") && document.get("items").is_some() {
        let items: Option<Vec<Value>> =
            serde_json::from_value(document["items"].take()).context("`items` is not a list")?;
        for (index, item) in items.into_iter().flatten().enumerate() {
            unpack(item, objects).with_context(|| format!("item {}", index + 1))?;
        }
        return Ok(());
    }
    if Kind::of(&document).is_some() {
        shape::check(&document).map_err(|cause| anyhow::anyhow!("invalid {kind}: {cause}"))?;
    }
    objects.push(document);
    Ok(())
}

fn files(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            found.extend(files(&path)?);
        } else if path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
