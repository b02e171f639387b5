//! `undrift audit -f`: the owners that some manifests concern, compared with AWS as if those were applied.

use std::collections::BTreeSet;

use anyhow::Result;
use undrift_core::{
    check::{Preview, Previews},
    kubernetes::Manifest,
    model::{Outcome, Owner, OwnerKind},
    text::counted,
};

use super::{arguments::Selection, progress::Reading, session::Session, terminal};

pub async fn preview(session: &Session, selection: &Selection, manifests: &[Manifest]) -> Result<Previews> {
    let (proposed, clock) = (session.runtime_with(manifests)?, session.clock());
    let (choice, in_files) = (session.choice(selection).await?, owners_in(manifests, &session.default_namespace));
    note_presumed_namespace(session, manifests);
    let (reading, mut all) = (Reading::start(session.prefix(), "listing"), Previews::default());
    for (current, proposed) in
        session.runtime.domains().zip(proposed.domains()).filter(|(it, _)| it.info().works_with_manifests())
    {
        let count = reading.next_domain(current.info().name);
        let listing = async { futures::try_join!(current.spec_versions(), proposed.spec_versions()) };
        let (before, after) = reading.during(listing).await?;
        // A policy, a Service or a Gateway can change an owner that no file has.
        let is_changed = |owner: &Owner| before.get(owner) != after.get(owner) && choice.has(owner);
        let is_shown = |owner: &Owner| {
            is_changed(owner) || choice.has(owner) && (choice.owner.is_some() || in_files.contains(owner))
        };
        if !before.keys().chain(after.keys()).any(is_shown) {
            continue;
        }
        let mut as_is = reading.during(current.preview_all(&is_shown, &count, clock)).await?;
        let changed = match after.keys().any(is_changed) {
            true => reading.during(proposed.preview_all(&is_changed, &count, clock)).await?.owners,
            false => Vec::new(),
        };
        for preview in changed {
            let current = as_is.owners.iter().find(|it| it.owner == preview.owner);
            all.owners.push(preview.of_manifests(current));
        }
        let dropped = before.keys().filter(|owner| is_changed(owner) && !after.contains_key(owner));
        all.owners.extend(dropped.map(Preview::dropped_by_manifests));
        all.owners.extend(as_is.owners.drain(..).filter(|preview| !is_changed(&preview.owner)));
        all.unowned.extend(as_is.unowned.into_iter().filter(|finding| finding.outcome == Outcome::Unknown));
    }
    drop(reading);
    if let (Some(owner), true) = (&choice.owner, all.owners.is_empty()) {
        return Err(session.not_found_error(owner).await);
    }
    if all.owners.is_empty() {
        let objects = counted(manifests.len(), "object");
        terminal::note(&format!(
            "{}Nothing that undrift looks after depends on the {objects} given.",
            session.prefix()
        ));
    }
    all.owners.sort_by(|a, b| a.owner.cmp(&b.owner));
    Ok(all)
}

/// In the wrong namespace, an edit looks like a new object, and its drift goes unseen.
fn note_presumed_namespace(session: &Session, manifests: &[Manifest]) {
    let lacks_one = |it: &&Manifest| it.namespace().is_none() && kind_of(it).is_some_and(OwnerKind::has_namespaces);
    if let (Some(manifest), None) = (manifests.iter().find(lacks_one), &session.namespace) {
        let (kind, name, presumed) = (manifest.kind(), manifest.name(), &session.default_namespace);
        terminal::warning(&format!("the {kind} {name} names no namespace, so it goes in {presumed}; -n gives another"));
    }
}

fn kind_of(manifest: &Manifest) -> Option<OwnerKind> {
    OwnerKind::named(manifest.kind()).filter(|it| it.object().is_some_and(|it| it.group() == manifest.group()))
}

fn owners_in(manifests: &[Manifest], default_namespace: &str) -> BTreeSet<Owner> {
    let owner = |manifest: &Manifest| {
        let kind = kind_of(manifest)?;
        let namespace = if kind.has_namespaces() { manifest.namespace().unwrap_or(default_namespace) } else { "" };
        Some(Owner::new(kind, namespace, manifest.name()))
    };
    manifests.iter().filter_map(owner).collect()
}
