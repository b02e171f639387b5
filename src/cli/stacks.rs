//! `undrift repair` and `undrift adopt` for a CloudFormation stack.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use undrift_audits::stacks::{ChangeSet, Stack, Stacks, adopt::Template};
use undrift_core::{
    model::{Finding, Outcome, Owner},
    text::plain,
};

use super::{
    Exit,
    arguments::{Adopt, Repair},
    manual_repair::{ManualRepair, drift_in},
    progress,
    session::Session,
    terminal,
};

async fn find(session: &Session, owner: &Owner) -> Result<Stack> {
    match session.runtime.domain::<Stacks>().api.stack(&owner.name).await? {
        Some(stack) => Ok(stack),
        None => Err(session.not_found_error(owner).await),
    }
}

pub async fn repair(session: &Session, owner: &Owner, arguments: &Repair) -> Result<Exit> {
    let repair = match ManualRepair::of(session, owner).await? {
        Ok(repair) => repair,
        Err(exit) => return Ok(exit),
    };
    let (api, stack) = (&session.runtime.domain::<Stacks>().api, find(session, owner).await?);
    let change_set = api.propose_revert(&stack).await?;
    let executed = offer(&repair, &change_set, arguments).await;
    if !matches!(executed, Ok(true)) {
        if let Err(failure) = api.withdraw(&change_set).await {
            terminal::warning(&format!("the change set {} is left: {failure}", change_set.id));
        }
        return executed.map(|_| repair.exit);
    }

    let bar = progress::bar("updating the stack");
    let status = api.next_update(&stack).await?;
    let after = session.preview_one(owner).await?;
    drop(bar);
    let (left, mut findings) =
        (drift_in(&after), repair.ended(Outcome::Repaired, "CloudFormation no longer finds it").await?);
    for finding in &mut findings {
        let is_unchecked =
            |it: &Finding| it.outcome == Outcome::Unknown && (it.resource.is_none() || it.id == finding.id);
        let (outcome, reason) = if left.iter().any(|it| it.resource == finding.resource) {
            (Outcome::Failed, format!("the stack is {status}, and the resource still differs"))
        } else if after.findings.iter().any(is_unchecked) {
            (Outcome::Unknown, format!("the stack is {status}, and CloudFormation could not check the resource"))
        } else {
            continue;
        };
        *finding = Finding { repaired_at: None, ..finding.clone().with_outcome(outcome, &reason) };
    }
    repair.enqueue(&findings).await?;
    Ok(Exit::after(&findings))
}

/// Returns whether it was executed.
async fn offer(repair: &ManualRepair<'_>, change_set: &ChangeSet, arguments: &Repair) -> Result<bool> {
    let api = &repair.session.runtime.domain::<Stacks>().api;
    let steps = api.steps_of(change_set).await?;
    let lines: String = steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {}\n", plain(step))).collect();
    let caution = "The change set reverts the whole stack, drift that the policy ignores included";
    terminal::print(&format!("{caution}:\n{lines}"))?;
    Ok(!arguments.dry_run
        && (arguments.yes || terminal::confirm(&format!("Execute it on {}?", repair.owner))?)
        && repair.write(steps, api.execute(change_set)).await?)
}

pub async fn adopt(session: &Session, owner: &Owner, arguments: &Adopt) -> Result<Exit> {
    let name = (arguments.resource.as_deref()).with_context(|| {
        format!("give --resource and a logical id; `undrift audit {owner}` shows those that differ")
    })?;
    let (api, stack) = (&session.runtime.domain::<Stacks>().api, find(session, owner).await?);
    let adoption = match Template::read(api.template(&stack.id).await?, &stack, name) {
        Ok(template) => template.adopt(&stack, &api.detect_one(&stack.id, name).await?, &session.region),
        Err(refusal) => Err(refusal),
    };
    let adoption = match adoption {
        Ok(Some(adoption)) => adoption,
        Ok(None) => {
            terminal::note(&format!("{name} is as the template of {owner} declares it."));
            return Ok(Exit::Fine);
        }
        Err(refusal) => {
            terminal::error(&format!("cannot adopt {name} of {owner}: {refusal:#}"));
            return Ok(Exit::Found);
        }
    };

    let folder = arguments.output_dir.clone().unwrap_or_else(|| PathBuf::from(format!("adopt-{}-{name}", stack.name)));
    let cannot_write =
        || format!("cannot write to {}; give --output-dir a folder that is new or empty", folder.display());
    fs::create_dir_all(&folder).with_context(cannot_write)?;
    // A half-run adoption needs the files that it began with.
    anyhow::ensure!(folder.read_dir().with_context(cannot_write)?.next().is_none(), cannot_write());
    for (file, text) in &adoption.files {
        fs::write(folder.join(file), text).with_context(cannot_write)?;
        terminal::print(&format!("{}\n", folder.join(file).display()))?;
    }
    let script = folder.join("adopt.sh");
    terminal::note(&format!("Nothing has changed in AWS. Read them, and then run: sh {}", script.display()));
    adoption.notes.iter().for_each(|note| terminal::note(note));
    Ok(Exit::Fine)
}
