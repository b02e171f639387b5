//! `undrift keep`. The function does the work, so a responder needs no right to write to the table or to the network.

use anyhow::{Result, bail};
use undrift_core::{
    model::{Outcome, Owner, json},
    text::plain,
};
use undrift_engine::{Keep, ShortText};

use super::{Exit, arguments, holds::caller, journal::events, output::review, session::Session, terminal};

pub async fn run(session: &Session, arguments: arguments::Keep) -> Result<Exit> {
    let arguments::Keep { change, r#for, reason, yes, dry_run } = arguments;
    // No change's id has a slash, and each owner and ARN has.
    if change.0.contains('/') {
        bail!(advice_for_an_owner(session, &session.owner(&change.0).await?).await?);
    }
    let ((_, function), by) = futures::try_join!(session.deployment(), caller(session))?;
    let mut request = Keep { change, by, r#for, reason, dry_run: true };
    let preview = function.invoke(&json(&request)).await?;
    let mut text = String::new();
    for finding in &preview.findings {
        let path = finding.resource.as_ref().map(ToString::to_string).unwrap_or_default();
        text += &review::heading(&finding.owner.to_string());
        text += &format!("  {}\n", plain(&format!("{path}, changed by {}", finding.blame.actor)));
        text.extend(review::value_lines(&finding.shown_differences()).map(|line| line.styled()));
    }
    text += &format!("\n{}\n", plain(preview.message.as_deref().unwrap_or_default()));
    let steps = Vec::from_iter(preview.plans.iter().flat_map(|plan| &plan.steps));
    text += if steps.is_empty() {
        "AWS has these values already.\n"
    } else {
        "Then undrift would write the + values back:\n"
    };
    text.extend(steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {}\n", plain(step))));
    terminal::print(&text)?;
    if dry_run {
        return Ok(Exit::Fine);
    }
    if !yes && !terminal::confirm(&format!("Keep this change in {}?", session.settings.cluster))? {
        return Ok(Exit::Found);
    }

    // The whole id, in case another with the same start has come since.
    let mut ids = preview.findings.iter().filter_map(|it| it.keep.clone());
    request.change = ids.find(|id| id.starts_with(&request.change.0)).map_or(request.change, ShortText);
    let reply = function.invoke(&json(Keep { dry_run: false, ..request })).await?;
    terminal::print(&review::endings(&reply.findings))?;
    terminal::note(&reply.message.unwrap_or_default());
    if let Some(finding) = reply.findings.first() {
        terminal::note(&format!("This prints the edit: undrift adopt {} {}", finding.owner, session.cli_flags()));
    }
    Ok(if reply.findings.iter().all(|it| it.outcome == Outcome::Held) { Exit::Fine } else { Exit::Error })
}

/// The id is never guessed, since with `--yes` that could write back someone else's later change.
async fn advice_for_an_owner(session: &Session, owner: &Owner) -> Result<String> {
    let lines = session.runtime.store.read_journal(Some(owner)).await?;
    let remedy = match events::last_revert(&lines) {
        Some((at, revert, _)) if let Some(id) = &revert.keep => format!(
            "undrift last reverted a change by {} there, at {at:.0}. To keep that one: undrift keep {id} {}",
            revert.blame.actor,
            session.cli_flags()
        ),
        _ => {
            format!("`undrift history {owner}` has the ids. To protect a change that is in AWS now, use `undrift hold`")
        }
    };
    Ok(format!("keep takes the id of a reverted change, and {owner} is an owner. {remedy}"))
}
