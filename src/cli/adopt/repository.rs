//! The manifests under a folder. Edits stay in memory until all have been made.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;
use undrift_core::{
    kubernetes::Manifest,
    model::{Draft, Owner},
    yaml,
};

use super::{
    editor::{self, Syntax},
    kustomization, minimal,
};
use crate::cli::{files, manifests};

pub struct Repository {
    root: PathBuf,
    files: Vec<File>,
}

struct File {
    path: PathBuf,
    on_disk: String,
    text: String,
    /// Those that are maps. `None` if the file is not YAML, as a Helm template seldom is.
    documents: Option<Vec<Value>>,
    /// The one that the kustomization in its folder sets.
    namespace: Option<String>,
}

struct Place<'a> {
    file: usize,
    document: usize,
    /// Within a `List`.
    pointer: String,
    object: &'a Value,
}

impl Repository {
    pub fn read(root: &Path) -> Result<Self> {
        ensure!(
            root.exists(),
            "there is no {}; give --into the folder or the file that has the manifests",
            root.display()
        );
        let (mut files, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
        for path in manifests::files_under(root)? {
            // A link and its target are one file.
            if seen.insert(path.canonicalize()?) {
                let text = files::read(&path).unwrap_or_default();
                let namespace = kustomization::namespace_beside(&path);
                files.push(File { path, on_disk: text.clone(), documents: maps_in(&text), text, namespace });
            }
        }
        Ok(Self { root: root.to_owned(), files })
    }

    pub fn kustomizations(&self) -> usize {
        self.files.iter().filter(|file| kustomization::is_one(&file.path)).count()
    }

    /// The files' version of the draft's object. A Kustomize patch gets the parts that it lacks from the cluster's.
    pub fn manifest_of(&self, draft: &Draft) -> Option<Manifest> {
        let Place { file, object, .. } = self.place_of(draft.kind_and_names()).ok()?;
        let mut object = object.clone();
        object["metadata"]["namespace"] = draft.get("/metadata/namespace").clone();
        for (key, value) in draft.before.iter().filter_map(|it| it["spec"].as_object()).flatten() {
            object["spec"].as_object_mut()?.entry(key).or_insert_with(|| value.clone());
        }
        Some(Manifest { source: self.files[file].path.display().to_string(), object })
    }

    /// A new object goes at the end of its `owner`'s file, which a kustomization already lists.
    pub fn apply(&mut self, draft: &Draft, owner: &Owner) -> Result<()> {
        let names = if draft.before.is_some() {
            draft.kind_and_names()
        } else {
            [owner.kind.name(), &owner.namespace, &owner.name]
        };
        let Place { file: index, document, pointer, object } = self.place_of(names)?;
        let file = &self.files[index];
        let patches_it = |it: &&File| {
            it.documents.iter().flatten().any(|content| kustomization::patches(&it.path, content, object, &file.path))
        };
        if let Some(other) = self.files.iter().find(patches_it).filter(|_| draft.before.is_some()) {
            let (other, own) = (other.path.display(), file.path.display());
            bail!("{other} has a patch that may override the edit; use --output kustomize, or else --into {own}");
        }
        let syntax = if file.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
            Syntax::Json
        } else {
            Syntax::Yaml
        };
        let edited = match draft.before {
            Some(_) => editor::edited(&file.text, syntax, document, &pointer, &minimal::draft_for_file(object, draft)),
            None if syntax == Syntax::Json => {
                bail!("it is new, and {} can hold no second document", file.path.display())
            }
            None => {
                let mut new = Draft::creating(draft.after.clone());
                if object["metadata"]["namespace"].is_null() && *draft.get("/metadata/namespace") == owner.namespace {
                    new.set("/metadata/namespace", Value::Null);
                }
                editor::with_document(&file.text, &new.after)
            }
        };
        let text = edited.with_context(|| format!("{} cannot be edited safely", file.path.display()))?;
        (self.files[index].documents, self.files[index].text) = (maps_in(&text), text);
        Ok(())
    }

    /// A manifest with no namespace may get one from Kustomize, Helm or kubectl's flags.
    fn place_of(&self, [kind, namespace, name]: [&str; 3]) -> Result<Place<'_>> {
        let mut places = Vec::new();
        for (file, own) in self.files.iter().enumerate() {
            for (document, content) in own.documents.iter().flatten().enumerate() {
                let objects = manifests::objects_in(content).into_iter().filter(|(_, it)| {
                    let written = it["metadata"]["namespace"].as_str().filter(|own| !own.contains("{{"));
                    let own = written.or(own.namespace.as_deref());
                    it["kind"] == kind && it["metadata"]["name"] == name && own.is_none_or(|own| own == namespace)
                });
                places.extend(objects.map(|(pointer, object)| Place { file, document, pointer, object }));
            }
        }
        let paths =
            Vec::from_iter(places.iter().map(|it| self.files[it.file].path.display().to_string())).join(" and ");
        match (places.pop(), places.is_empty()) {
            (Some(place), true) if place.object["spec"].to_string().contains("{{") => bail!("{paths} is a template"),
            (Some(place), true) => Ok(place),
            (Some(_), false) => {
                bail!("it is in {paths}; give --into only the file that decides, or use --output kustomize")
            }
            (None, _) => match self.files.iter().find(|it| it.documents.is_none() && it.text.contains(kind)) {
                Some(file) => bail!("{} may have it, and is a template or not valid YAML", file.path.display()),
                None => bail!("no file under {} has the {kind} {name} of {namespace}", self.root.display()),
            },
        }
    }

    /// Each with its text before and after.
    pub fn edited(&self) -> impl Iterator<Item = (&Path, &str, &str)> {
        self.files.iter().filter(|it| it.text != it.on_disk).map(|it| (&*it.path, &*it.on_disk, &*it.text))
    }

    /// Writes every new file beside its old one before it replaces any.
    pub fn save(&self) -> Result<()> {
        let prepare = |(path, before, after): (&Path, &str, &str)| {
            ensure!(files::read(path)? == before, "{} has changed meanwhile; run this again", path.display());
            let cannot_write = || format!("cannot write {}", path.display());
            let target = path.canonicalize().with_context(cannot_write)?;
            let mut new = NamedTempFile::new_in(target.parent().unwrap_or(&target)).with_context(cannot_write)?;
            new.write_all(&encoded_like(&fs::read(&target)?, after)).with_context(cannot_write)?;
            new.as_file().set_permissions(target.metadata()?.permissions()).with_context(cannot_write)?;
            Ok((new, target))
        };
        for (new, target) in self.edited().map(prepare).collect::<Result<Vec<_>>>()? {
            new.persist(&target).with_context(|| format!("cannot write {}", target.display()))?;
        }
        Ok(())
    }
}

fn maps_in(text: &str) -> Option<Vec<Value>> {
    Some(yaml::documents(text).ok()?.into_iter().filter(Value::is_object).collect())
}

/// With the byte order mark and the encoding of `old`.
fn encoded_like(old: &[u8], text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
    match old {
        [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [0xef, 0xbb, 0xbf, ..] => marked.into_bytes(),
        _ => text.into(),
    }
}
