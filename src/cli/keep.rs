//! `undrift keep`. The function does the work, so a responder needs no right to write to the table or to the network.

use anyhow::Result;
use undrift_core::{
    model::{Difference, Outcome, json},
    text::{bare, plain},
};
use undrift_engine::{Keep, ShortText};

use super::{Exit, arguments, holds::caller, session::Session, terminal};
use crate::cli::output::review::{self, BOLD, GREEN, RED};

pub async fn run(
    session: &Session,
    arguments::Keep { change, r#for, reason, yes, dry_run }: arguments::Keep,
) -> Result<Exit> {
    let ((_, function), by) = futures::try_join!(session.deployment(), caller(session))?;
    let mut request = Keep { change, by, r#for, reason, dry_run: true };
    let preview = function.invoke(&json(&request)).await?;
    let mut text = String::new();
    for finding in &preview.findings {
        let path = finding.resource.as_ref().map(ToString::to_string).unwrap_or_default();
        text += &format!(
            "{BOLD}{}{BOLD:#}\n  {}\n",
            plain(&finding.owner.to_string()),
            plain(&format!("{path}, changed by {}", finding.blame.actor))
        );
        for Difference { field, desired, live } in finding.differences.iter().flat_map(Difference::leaves) {
            for (sign, style, value) in
                [('-', RED, desired), ('+', GREEN, live)].into_iter().filter(|(.., it)| !it.is_null())
            {
                text += &format!("{style}{sign}   {}{style:#}\n", plain(&format!("{field}: {}", bare(&value))));
            }
        }
    }
    text += &format!("\n{}\n", plain(preview.message.as_deref().unwrap_or_default()));
    let steps = Vec::from_iter(preview.plans.iter().flat_map(|plan| &plan.steps));
    text += if steps.is_empty() { "AWS has these values already.\n" } else { "Then undrift would:\n" };
    text.extend(steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {}\n", plain(step))));
    terminal::print(&text)?;
    if dry_run {
        return Ok(Exit::Fine);
    }
    if !yes && !terminal::confirm(&format!("Keep this change in {}?", session.settings.cluster))? {
        terminal::note("Nothing was written.");
        return Ok(Exit::Found);
    }

    // The whole id, in case another with the same start has come since.
    let mut ids = preview.findings.iter().filter_map(|it| it.keep.clone());
    request.change = ids.find(|id| id.starts_with(&request.change.0)).map_or(request.change, ShortText);
    let reply = function.invoke(&json(Keep { dry_run: false, ..request })).await?;
    terminal::print(&reply.findings.iter().map(review::ending).collect::<String>())?;
    terminal::note(&reply.message.unwrap_or_default());
    if let Some(finding) = reply.findings.first() {
        terminal::note(&format!("This prints the edit: undrift adopt {} {}", finding.owner, session.cli_flags()));
    }
    Ok(if reply.findings.iter().all(|it| it.outcome == Outcome::Held) { Exit::Fine } else { Exit::Error })
}
