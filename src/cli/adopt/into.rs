//! `undrift adopt --into`: the edits are worked out from the files' own objects, which may be ahead of the cluster's.

use std::cell::RefCell;

use anyhow::Result;
use undrift_core::{
    model::{Adoption, Class, Draft, Finding, Left, Owner, State},
    text::counted,
};

use super::{Wanted, formats, managers, repository::Repository};
use crate::cli::{session::Session, terminal};

/// `of_cluster` is the adoption that would edit the cluster's objects. The result has the edits that were made.
pub async fn edit(
    session: &Session,
    owner: &Owner,
    wanted: &Wanted,
    of_cluster: Adoption,
    repository: &mut Repository,
) -> Result<Adoption> {
    if of_cluster.drafts.is_empty() {
        return Ok(of_cluster);
    }
    let manifests = Vec::from_iter(of_cluster.drafts.iter().filter_map(|draft| repository.manifest_of(draft)));
    let runtime = session.runtime_with(&manifests)?;
    let conflicts = RefCell::new(Adoption::default());
    let choose = |found: Vec<Finding>| match wanted {
        Wanted::Reverted(findings) => findings.clone(),
        Wanted::All | Wanted::Held => {
            conflicts.replace(conflicts_with(&found, &of_cluster.findings));
            only_drift(found, &of_cluster.findings)
        }
    };
    let of_files = match runtime.domain_of(owner.kind)?.adopt(owner, &choose, session.clock()).await {
        Ok(Some(adoption)) => adoption,
        Err(failure) if failure.is_transient() => return Err(failure.into()),
        unusable => {
            let why = unusable.err().map_or("no controller looks after it".to_owned(), |failure| failure.message);
            let left = of_cluster.drafts.iter().map(|draft| by_hand(draft, &format!("as the files have it, {why}")));
            return Ok(Adoption { left: left.chain(of_cluster.left).collect(), ..Adoption::default() });
        }
    };

    let mut made = Adoption { findings: of_cluster.findings, drafts: Vec::new(), ..of_files };
    let Adoption { left, notes, .. } = conflicts.take();
    made.left.extend(left);
    made.notes.extend(notes);
    for draft in of_files.drafts {
        // The files' version has lost the marks of its manager.
        let in_cluster = of_cluster.drafts.iter().find(|it| it.title() == draft.title()).unwrap_or(&draft);
        match repository.apply(&draft, owner) {
            Ok(()) => {
                let manager = in_cluster.before.as_ref().and_then(managers::manager_of);
                made.notes.extend(manager.map(|manager| {
                    format!(
                        "{manager} manages the {}. Deploy this edit through it: a kubectl patch would be synced away.",
                        draft.title()
                    )
                }));
                made.drafts.push(draft);
            }
            Err(error) => made.left.push(by_hand(in_cluster, &format!("{error:#}"))),
        }
    }
    Ok(made)
}

/// Where the files differ from AWS and the cluster does not, someone's edit is waiting to be applied.
fn only_drift(mut of_files: Vec<Finding>, drift: &[Finding]) -> Vec<Finding> {
    for finding in &mut of_files {
        let is_drift = |difference: &&_| drift.iter().any(|it| it.has_live_value(finding, difference));
        finding.differences = finding.differences.iter().filter(is_drift).cloned().collect();
    }
    of_files.retain(|finding| !finding.differences.is_empty());
    of_files
}

/// Where an edit that is waiting in the files meets the drift: what is left out, and what the adoption overwrites.
fn conflicts_with(of_files: &[Finding], drift: &[Finding]) -> Adoption {
    let mut conflicts = Adoption::default();
    for (finding, difference) in drift.iter().flat_map(|it| it.differences.iter().map(move |own| (it, own))) {
        let (Some(resource), field) = (&finding.resource, &difference.field) else { continue };
        let is_about_it = |it: &&Finding| {
            let is_parent =
                it.drift != Some(State::Modified) && it.resource.as_ref().is_some_and(|it| it.contains(resource));
            it.id.is_some() && it.id == finding.id || it.resource == finding.resource || is_parent
        };
        let mut related = of_files.iter().filter(is_about_it);
        if let Some(same) = related.clone().find(|it| it.has_live_value(finding, difference)) {
            let is_edited = same.differences.iter().any(|it| it.field == *field && it.desired != difference.desired);
            let note =
                format!("The files had an edit of {resource} > {field} that is not deployed. This overwrites it.");
            conflicts.notes.extend(is_edited.then_some(note));
        } else if related.any(|it| it.drift != finding.drift && it.class != Some(Class::Targets)) {
            let reason = "the files have an edit there that is not deployed; set the value in them by hand".to_owned();
            conflicts.left.push(Left { resource: Some(resource.clone()), field: Some(field.clone()), reason });
        }
    }
    conflicts
}

fn by_hand(draft: &Draft, why: &str) -> Left {
    let manager = draft.before.as_ref().and_then(managers::manager_of);
    let managed = manager.map(|it| format!(" {it} manages it, so a kubectl patch would be synced away."));
    let edits = managers::edits_in_words(draft).join("; ");
    formats::left(draft, format!("{why}.{} Make this edit in its source: {edits}", managed.unwrap_or_default()))
}

pub fn finish(repository: &Repository, is_dry_run: bool) -> Result<()> {
    let edited = Vec::from_iter(repository.edited());
    if !is_dry_run {
        repository.save()?;
    }
    for (path, before, after) in &edited {
        let name = path.display().to_string();
        terminal::print(&formats::diff((&name, before), (&name, after)))?;
    }
    if !edited.is_empty() && repository.kustomizations() > 1 {
        terminal::warning("an edit to a base reaches each of its overlays; `-o kustomize` gives a patch for just one");
    }
    let files = counted(edited.len(), "file");
    match (edited.is_empty(), is_dry_run) {
        (true, _) => {}
        (false, true) => terminal::note(&format!("That was a dry run. It would edit {files}.")),
        (false, false) => {
            terminal::note(&format!("Edited {files}. Nothing else has changed: commit and deploy as usual."))
        }
    }
    Ok(())
}
