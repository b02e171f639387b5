//! An adoption as a diff, as commands, as JSON or as a patch for Kustomize.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use similar::TextDiff;
use undrift_core::{
    model::{Adoption, Draft, Left, Owner, Path, json},
    text::{bare, plain, plain_json},
};

use super::editor::block_yaml;
use crate::cli::{
    arguments::AdoptFormat,
    output::review::{BOLD, FAINT, GREEN, RED},
    session::Session,
};

pub async fn render(
    session: &Session,
    format: AdoptFormat,
    owner: Option<&Owner>,
    adoption: &Adoption,
) -> Result<String> {
    let Adoption { drafts, left, notes, .. } = adoption;
    match format {
        AdoptFormat::Diff => drafts.iter().map(diff_of_object).collect(),
        AdoptFormat::Kubectl => {
            let kubectl = session.kubectl().await?;
            drafts.iter().map(|it| command(it, &kubectl)).collect()
        }
        AdoptFormat::Kustomize => Ok(drafts.iter().map(kustomize_patch).collect::<Result<Vec<_>>>()?.join("---\n")),
        AdoptFormat::Json => {
            let edits = Vec::from_iter(drafts.iter().map(edit));
            let all = json!({"version": 1, "owner": owner, "edits": edits, "left": left, "notes": notes});
            Ok(plain_json(&format!("{all:#}\n")))
        }
    }
}

pub fn next_step(format: AdoptFormat, drafts: &[Draft]) -> Option<String> {
    const ADD_PATCH: &str = "Save this beside a kustomization, and there run: kustomize edit add patch --path FILE";
    match (format, drafts) {
        (AdoptFormat::Diff, _) => Some("Nothing has changed. `--into DIR` makes this edit in your files.".to_owned()),
        // With a target, the patch also finds an object that gets its namespace from the kustomization.
        (AdoptFormat::Kustomize, [draft]) => {
            let [kind, _, name] = draft.kind_and_names();
            Some(format!("{ADD_PATCH} --kind {kind} --name {name}"))
        }
        (AdoptFormat::Kustomize, _) => {
            Some(format!("{ADD_PATCH}. If it sets a namespace, adopt one owner to a file instead."))
        }
        (AdoptFormat::Kubectl | AdoptFormat::Json, _) => None,
    }
}

pub fn left(draft: &Draft, reason: impl ToString) -> Left {
    Left { resource: Some(Path::root(draft.title())), field: None, reason: reason.to_string() }
}

pub fn leave_new_objects(adoption: &mut Adoption) {
    let reason = "it is a new object, which no patch can add; `--into DIR` adds it to your files";
    adoption.left.extend(adoption.drafts.extract_if(.., |it| it.before.is_none()).map(|draft| left(&draft, reason)));
}

fn edit(draft: &Draft) -> Value {
    let [kind, namespace, name] = draft.kind_and_names();
    let (how, content) =
        if draft.before.is_some() { ("patch", json(&draft.patch)) } else { ("create", draft.after.clone()) };
    json!({"apiVersion": draft.get("/apiVersion"), "kind": kind, "namespace": namespace, "name": name, how: content})
}

fn diff_of_object(draft: &Draft) -> Result<String> {
    let manifest = |object: &Value| {
        let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        // It would repeat the whole object.
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        let mut metadata = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
        if !annotations.is_empty() {
            metadata["annotations"] = annotations.into();
        }
        let (version, kind, spec) = (&object["apiVersion"], &object["kind"], &object["spec"]);
        block_yaml(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
    };
    let (before, after) = (draft.before.as_ref().map(manifest).transpose()?, manifest(&draft.after)?);
    let name = draft.kind_and_names().join("/").to_lowercase();
    let old_name = if before.is_some() { &name } else { "/dev/null" };
    Ok(diff((old_name, before.as_deref().unwrap_or_default()), (&name, &after)))
}

/// Each side is a name and a text.
pub fn diff((old_name, old): (&str, &str), (new_name, new): (&str, &str)) -> String {
    let text = TextDiff::from_lines(old, new).unified_diff().context_radius(5).header(old_name, new_name).to_string();
    let coloured = text.lines().enumerate().map(|(number, line)| {
        let style = match line.chars().next() {
            _ if number < 2 => BOLD,
            Some('-') => RED,
            Some('+') => GREEN,
            Some('@') => FAINT,
            _ => anstyle::Style::new(),
        };
        format!("{style}{}{style:#}\n", plain(line))
    });
    coloured.collect()
}

/// A merge patch names its own target, and holds whether or not the base spells out the CRD's defaults.
fn kustomize_patch(draft: &Draft) -> Result<String> {
    let [kind, namespace, name] = draft.kind_and_names();
    let mut patch = merge_patch(draft.before.as_ref().unwrap_or(&Value::Null), &draft.after);
    (patch["apiVersion"], patch["kind"]) = (draft.get("/apiVersion").clone(), kind.into());
    patch["metadata"]["name"] = name.into();
    patch["metadata"]["namespace"] = namespace.into();
    block_yaml(&patch)
}

fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return after.clone() };
    let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    Map::from_iter(changed.map(|key| (key.clone(), merge_patch(&before[key], &after[key])))).into()
}

fn command(draft: &Draft, kubectl: &[String]) -> Result<String> {
    let kubectl = |words: &[&str]| {
        shlex::try_join(kubectl.iter().map(String::as_str).chain(words.iter().copied())).context("it cannot be quoted")
    };
    let Some(before) = &draft.before else {
        let object = plain_json(&draft.after.to_string());
        return Ok(format!("printf %s {} | {}\n", shlex::try_quote(&object)?, kubectl(&["create", "-f", "-"])?));
    };
    let [kind, namespace, name] = draft.kind_and_names();
    let resource =
        format!("{}.{}", kind.to_lowercase(), bare(draft.get("/apiVersion")).split('/').next().unwrap_or_default());
    // The patch uses list indexes, so it must not apply to another object or to a later edit of this one.
    let guards = ["uid", "generation"]
        .map(|it| json!({"op": "test", "path": format!("/metadata/{it}"), "value": before["metadata"][it]}));
    let patch = plain_json(&Value::from_iter(guards.into_iter().chain(draft.patch.iter().map(json))).to_string());
    Ok(kubectl(&["-n", namespace, "patch", &resource, name, "--type", "json", "-p", &patch])? + "\n")
}
