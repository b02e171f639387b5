//! `undrift adopt`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use similar::TextDiff;
use undrift_audits::{nodes::NODE_CLAIM, stacks::STACK};
use undrift_core::{
    model::{Adoption, Draft, Left, Owner, json},
    text::{bare, plain, plain_json},
};

use super::{
    Exit,
    arguments::{Adopt, AdoptFormat},
    session::Session,
    stacks, terminal,
};
use crate::cli::output::{
    history,
    review::{BOLD, FAINT, GREEN, RED},
};

pub async fn run(session: &Session, arguments: &Adopt) -> Result<Exit> {
    let (owner, change) = (session.owner(&arguments.owner)?, arguments.change.as_deref());
    ensure!(owner.kind != NODE_CLAIM, "a node's drift is from its NodePool or its node class; change those");
    if owner.kind == STACK {
        ensure!(change.is_none(), "a stack's drift is never reverted unasked, so leave out --change");
        return Box::pin(stacks::adopt(session, &owner, arguments)).await;
    }
    let has_stack_flags = arguments.resource.is_some() || arguments.output_dir.is_some();
    ensure!(!has_stack_flags, "--resource and --output-dir are for a stack");
    let adoption = adoption(session, &owner, change).await?;
    let Adoption { drafts, left, notes } = &adoption;
    terminal::print(&match arguments.output {
        AdoptFormat::Diff => drafts.iter().map(diff).collect::<Result<String>>()?,
        AdoptFormat::Kubectl => {
            let kubectl = session.kubectl().await?;
            drafts.iter().map(|it| command(it, &kubectl)).collect::<Result<String>>()?
        }
        AdoptFormat::Json => {
            let edits = Vec::from_iter(drafts.iter().map(edit));
            let all = json!({"version": 1, "owner": owner, "edits": edits, "left": left, "notes": notes});
            plain_json(&format!("{all:#}\n"))
        }
    })?;

    for Left { resource, field, reason } in left {
        let path = resource.iter().map(ToString::to_string).chain(field.clone());
        terminal::warning(&format!("cannot adopt {}: {reason}", Vec::from_iter(path).join(" > ")));
    }
    notes.iter().for_each(|note| terminal::note(note));
    match (drafts.is_empty(), left.is_empty(), arguments.output) {
        (true, true, _) => terminal::note(&format!("{owner} already declares this.")),
        (false, _, AdoptFormat::Diff) => {
            terminal::note("Make this edit in Git. `--output kubectl` prints it as commands.")
        }
        _ => {}
    }
    Ok(Exit::found_if(!left.is_empty()))
}

async fn adoption(session: &Session, owner: &Owner, change: Option<&str>) -> Result<Adoption> {
    let reverted = match change {
        Some(change) => Some(history::drift_of(change, &session.runtime.store.read_journal(Some(owner)).await?)),
        None => None,
    };
    let lacks_the_change = reverted.as_ref().is_some_and(Vec::is_empty);
    let Some(adoption) = session.runtime.domain_of(owner.kind)?.adopt(owner, reverted, session.clock()).await? else {
        return Err(session.not_found_error(owner).await);
    };
    let change = change.unwrap_or_default();
    ensure!(
        !lacks_the_change,
        "the journal has no drift of {owner} by the change {change:?}; see `undrift history {owner}`"
    );
    Ok(adoption)
}

fn kind_and_names(draft: &Draft) -> [String; 3] {
    ["/kind", "/metadata/namespace", "/metadata/name"].map(|pointer| bare(draft.get(pointer)))
}

fn edit(draft: &Draft) -> Value {
    let [kind, namespace, name] = kind_and_names(draft);
    let (how, content) =
        if draft.before.is_some() { ("patch", json(&draft.patch)) } else { ("create", draft.after.clone()) };
    json!({"apiVersion": draft.get("/apiVersion"), "kind": kind, "namespace": namespace, "name": name, how: content})
}

fn diff(draft: &Draft) -> Result<String> {
    let manifest = |object: &Value| {
        let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        // It would repeat the whole object.
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        let mut metadata = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
        if !annotations.is_empty() {
            metadata["annotations"] = annotations.into();
        }
        let (version, kind, spec) = (&object["apiVersion"], &object["kind"], &object["spec"]);
        serde_saphyr::to_string(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
    };
    let (before, after) = (draft.before.as_ref().map(manifest).transpose()?, manifest(&draft.after)?);
    let name = kind_and_names(draft).join("/").to_lowercase();
    let changes = TextDiff::from_lines(before.as_deref().unwrap_or_default(), &after);
    let old_name = if before.is_some() { &name } else { "/dev/null" };
    let text = changes.unified_diff().context_radius(5).header(old_name, &name).to_string();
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
    Ok(coloured.collect())
}

fn command(draft: &Draft, kubectl: &[String]) -> Result<String> {
    let kubectl = |words: &[&str]| {
        shlex::try_join(kubectl.iter().map(String::as_str).chain(words.iter().copied())).context("it cannot be quoted")
    };
    let Some(before) = &draft.before else {
        let object = plain_json(&draft.after.to_string());
        return Ok(format!("printf %s {} | {}\n", shlex::try_quote(&object)?, kubectl(&["create", "-f", "-"])?));
    };
    let [kind, namespace, name] = kind_and_names(draft);
    let resource =
        format!("{}.{}", kind.to_lowercase(), bare(draft.get("/apiVersion")).split('/').next().unwrap_or_default());
    // The patch uses list indexes, so it must not apply to another object or to a later edit of this one.
    let guards = ["uid", "generation"]
        .map(|it| json!({"op": "test", "path": format!("/metadata/{it}"), "value": before["metadata"][it]}));
    let patch = plain_json(&Value::from_iter(guards.into_iter().chain(draft.patch.iter().map(json))).to_string());
    Ok(kubectl(&["-n", &namespace, "patch", &resource, &name, "--type", "json", "-p", &patch])? + "\n")
}
