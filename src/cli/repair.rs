//! `undrift repair`.

use std::collections::BTreeSet;

use anyhow::Result;
use undrift_audits::{nodes::NODE_CLAIM, stacks::STACK};
use undrift_core::{
    check::Preview,
    model::{Finding, Outcome, Owner},
    report::Report,
    text::counted,
};
use undrift_engine::Command;

use super::{
    Exit, arguments::Repair, nodes, output::review, progress, selection::Choice, session::Session, stacks, terminal,
};

pub async fn run(session: &Session, arguments: &Repair) -> Result<Exit> {
    let choice = session.choice(&arguments.selection).await?;
    match &choice.owner {
        Some(owner) if owner.kind == STACK => Box::pin(stacks::repair(session, owner, arguments)).await,
        Some(owner) if owner.kind == NODE_CLAIM => Box::pin(nodes::repair(session, owner, arguments)).await,
        _ => repair(session, &choice, arguments).await,
    }
}

async fn repair(session: &Session, choice: &Choice, Repair { selection, yes, dry_run }: &Repair) -> Result<Exit> {
    let stopped = stopped_owners(session).await?;
    let previews = session.preview_chosen(choice).await?;
    terminal::print(&review::text(&previews))?;
    let as_found = Exit::after(&Report::of_previews(&previews).findings);
    let (repairable, others): (Vec<&Preview>, Vec<&Preview>) =
        previews.owners.iter().partition(|it| !it.steps.is_empty());

    // Only someone who has been shown everything can say that the drift behind a stop is real.
    let is_everything =
        selection.owner.is_none() && selection.selector.is_none() && session.chosen_namespace(selection).is_none();
    let stop = session.runtime.control.peek(session.clock()).await?.stop;
    let mut all = previews.owners.iter().flat_map(|it| &it.findings).chain(&previews.unowned);
    let is_unseen = |it: &Finding| match it.outcome {
        Outcome::Unknown => !it.owner.kind.is_report_only(),
        _ => it.is_interim() && it.drift.is_none() && stopped.contains(&it.owner),
    };
    let was_all_read = !all.any(is_unseen);
    let clears_stop = stop.is_some() && is_everything && was_all_read;
    if let Some(stop) = &stop {
        terminal::note(&format!("There is a mass-drift stop: {}.", stop.cause));
    }
    if *dry_run {
        return Ok(as_found);
    }
    if repairable.is_empty() && !clears_stop {
        terminal::note("There is nothing that undrift can repair.");
        return Ok(as_found);
    }
    let by = session.identity().await?;
    let also = if clears_stop { ", and clear the stop" } else { "" };
    let question = format!("Repair {} in {}{also}?", counted(repairable.len(), "owner"), session.settings.cluster);
    if !yes && !terminal::confirm(&question)? {
        return Ok(as_found.max(Exit::Found));
    }

    let (bar, mut findings) = (progress::bar("repairing"), Vec::new());
    bar.set_length(repairable.len() as u64);
    // One by one, in dependency order.
    for preview in repairable {
        let clock = session.clock();
        let result = session.runtime.domain_of(preview.owner.kind)?.repair(preview, &by, clock).await;
        let mut ended =
            result.unwrap_or_else(|failure| vec![Finding::about_owner(&preview.owner, Outcome::Unknown, failure)]);
        bar.suspend(|| terminal::print(&review::endings(&ended)))?;
        if ended.is_empty() {
            bar.suspend(|| terminal::note(&format!("{} is in sync by now.", preview.owner)));
        }
        bar.inc(1);
        findings.append(&mut ended);
    }
    drop(bar);
    if findings.iter().any(Finding::is_a_revert) {
        terminal::note("The function sends its message about this by its next sweep.");
    }
    if findings.iter().any(|it| it.outcome == Outcome::Replaced) && others.iter().any(|it| !it.findings.is_empty()) {
        terminal::note("Run this again for the owners that were waiting for what has been rebuilt.");
    }
    if clears_stop && Exit::after(&findings) != Exit::Error && !findings.iter().any(Finding::is_interim) {
        clear_stop(session, &stopped, by).await?;
    }
    Ok(Exit::after(others.iter().flat_map(|it| &it.findings).chain(&previews.unowned).chain(&findings)))
}

async fn stopped_owners(session: &Session) -> Result<BTreeSet<Owner>> {
    let stops = session.runtime.store.control_state().await?.stops.into_values();
    Ok(stops.filter(|stop| stop.cleared_by.is_none()).flat_map(|stop| stop.owners).collect())
}

async fn clear_stop(session: &Session, shown: &BTreeSet<Owner>, by: String) -> Result<()> {
    if !stopped_owners(session).await?.is_subset(shown) {
        terminal::note("The stop now covers drift that you have not seen, so it stays. Run this again.");
        return Ok(());
    }
    let command = Command::Resume { by: by.try_into().map_err(anyhow::Error::msg)? };
    let reply = session.runtime.control.execute(command, session.clock().now()).await?;
    terminal::note(&reply.message.unwrap_or_default());
    Ok(())
}
