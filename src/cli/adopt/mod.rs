//! `undrift adopt`.

mod editor;
mod formats;
mod into;
mod kustomization;
mod managers;
mod minimal;
mod repository;

use anyhow::{Result, ensure};
use undrift_audits::{nodes::NODE_CLAIM, stacks::STACK};
use undrift_core::model::{Adoption, Draft, Finding, Left, Outcome, Owner};

use self::repository::Repository;
use super::{
    Exit,
    arguments::{Adopt, AdoptFormat},
    journal::events,
    session::Session,
    stacks, terminal,
};

/// Which of an owner's drift is adopted.
enum Wanted {
    All,
    Held,
    /// From the journal, since it has been reverted.
    Reverted(Vec<Finding>),
}

impl Wanted {
    fn among(&self, mut found: Vec<Finding>) -> Vec<Finding> {
        match self {
            Self::All => {}
            Self::Held => found.retain(|finding| finding.outcome == Outcome::Held),
            Self::Reverted(findings) => found.clone_from(findings),
        }
        found
    }
}

pub async fn run(session: &Session, arguments: &Adopt) -> Result<Exit> {
    let named = session.optional_owner(arguments.owner.as_deref()).await?;
    if let Some(owner) = named.as_ref().filter(|owner| owner.kind == STACK) {
        ensure!(arguments.change.is_none(), "a stack's drift is never reverted unasked, so leave out --change");
        ensure!(arguments.into.is_none(), "a stack's templates go to --output-dir, so leave out --into");
        return Box::pin(stacks::adopt(session, owner, arguments)).await;
    }
    let has_stack_flags = arguments.resource.is_some() || arguments.output_dir.is_some();
    ensure!(!has_stack_flags, "--resource and --output-dir are for a stack");
    let mut repository = arguments.into.as_deref().map(Repository::read).transpose()?;
    let (owners, wanted) = match (&named, &arguments.change) {
        (Some(owner), Some(change)) => (vec![owner.clone()], reverted(session, owner, change).await?),
        (Some(owner), None) => (vec![owner.clone()], Wanted::All),
        (None, _) => (held_owners(session).await?, Wanted::Held),
    };

    let mut all = Adoption::default();
    for owner in &owners {
        ensure!(owner.kind != NODE_CLAIM, "a node's drift is from its NodePool or its node class; change those");
        let choose = |found| wanted.among(found);
        let Some(mut own) = session.runtime.domain_of(owner.kind)?.adopt(owner, &choose, session.clock()).await? else {
            return Err(session.not_found_error(owner).await);
        };
        if let Some(repository) = &mut repository {
            own = Box::pin(into::edit(session, owner, &wanted, own, repository)).await?;
        }
        join(&mut all, own, repository.is_some());
    }
    if arguments.output == AdoptFormat::Kustomize {
        formats::leave_new_objects(&mut all);
    }
    match &repository {
        Some(repository) => into::finish(repository, arguments.dry_run)?,
        None => terminal::print(&formats::render(session, arguments.output, named.as_ref(), &all).await?)?,
    }
    remark(session, arguments, named.as_ref(), &all).await;
    Ok(Exit::found_if(!all.left.is_empty()))
}

async fn reverted(session: &Session, owner: &Owner, change: &str) -> Result<Wanted> {
    let drift = events::drift_of(change, &session.runtime.store.read_journal(Some(owner)).await?);
    if drift.is_empty() {
        session.check_spelling(owner).await?;
    }
    ensure!(
        !drift.is_empty(),
        "the journal has no drift of {owner} by the change {change:?}; see `undrift history {owner}`"
    );
    Ok(Wanted::Reverted(drift))
}

async fn held_owners(session: &Session) -> Result<Vec<Owner>> {
    let holds = session.runtime.store.holds().await?;
    let is_covered = |owner: &Owner| {
        holds.iter().any(|hold| hold.scope.covers(owner))
            && session.namespace.as_ref().is_none_or(|it| *it == owner.namespace)
    };
    let mut owners = Vec::new();
    for domain in session.runtime.domains().filter(|domain| domain.info().works_with_manifests() && !holds.is_empty()) {
        for preview in domain.preview_all(&is_covered, &|_, _| {}, session.clock()).await?.owners {
            if let Some(unknown) = preview.findings.iter().find(|it| it.outcome == Outcome::Unknown) {
                anyhow::bail!(
                    "cannot compare {}: {}; name each other owner that you want",
                    preview.owner,
                    unknown.reason
                );
            }
            // An edit that the controller has not taken up hides what is held.
            let may_be_held =
                |it: &Finding| it.drift.is_some() && matches!(it.outcome, Outcome::Held | Outcome::Deferred);
            owners.extend(preview.findings.iter().any(may_be_held).then_some(preview.owner));
        }
    }
    Ok(owners)
}

/// Two routes can share a policy object. Only in files does the second edit start from the first.
fn join(all: &mut Adoption, Adoption { findings, drafts, left, notes }: Adoption, are_in_files: bool) {
    for draft in drafts {
        match all.drafts.iter().find(|earlier: &&Draft| earlier.title() == draft.title() && !are_in_files) {
            None => all.drafts.push(draft),
            Some(earlier) if earlier.after == draft.after => {}
            Some(_) => {
                all.left.push(formats::left(&draft, "two owners need different edits of it; adopt one at a time"))
            }
        }
    }
    all.findings.extend(findings);
    all.left.extend(left);
    all.notes.extend(notes);
}

async fn remark(session: &Session, arguments: &Adopt, owner: Option<&Owner>, all: &Adoption) {
    for Left { resource, field, reason } in &all.left {
        let path = resource.iter().map(ToString::to_string).chain(field.clone());
        terminal::warning(&format!("cannot adopt {}: {reason}", Vec::from_iter(path).join(" > ")));
    }
    all.notes.iter().for_each(|note| terminal::note(note));
    if arguments.into.is_none() {
        all.drafts.iter().for_each(managers::warn_if_managed);
    }
    match (all.drafts.is_empty(), all.left.is_empty(), owner) {
        (true, true, None) if all.findings.is_empty() && arguments.into.is_none() => {
            terminal::note("No drift is held.")
        }
        (true, true, Some(owner))
            if all.findings.is_empty()
                && let Some(hint) = last_revert(session, owner).await =>
        {
            terminal::note(&hint);
        }
        (true, true, _) if arguments.into.is_some() => terminal::note("The files need no edit."),
        (true, true, Some(owner)) => terminal::note(&format!("{owner} already declares this.")),
        (false, ..) if arguments.into.is_none() => {
            formats::next_step(arguments.output, &all.drafts).iter().for_each(|step| terminal::note(step))
        }
        _ => {}
    }
}

/// For someone who finds nothing to adopt because undrift was quicker.
async fn last_revert(session: &Session, owner: &Owner) -> Option<String> {
    let lines = session.runtime.store.read_journal(Some(owner)).await.ok()?;
    let (at, finding, id) = events::last_revert(&lines)?;
    Some(format!(
        "AWS matches {owner}, since undrift reverted a change by {} at {at:.0}. For that change's values, add: --change {id}",
        finding.blame.actor
    ))
}
