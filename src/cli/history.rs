//! `undrift history`.

use anyhow::Result;
use undrift_core::text::plain_json;

use super::{
    Exit,
    arguments::{History, HistoryFormat},
    session::Session,
    terminal,
};
use crate::cli::output::history;

pub async fn run(session: &Session, History { owner, since, actor, output }: &History) -> Result<Exit> {
    let owner = owner.as_deref().map(|text| session.owner(text)).transpose()?;
    let mut lines = session.runtime.store.read_journal(owner.as_ref()).await?;
    // An owner that is gone still has its history, so the cluster is asked only if there is none.
    if let (Some(owner), true) = (&owner, lines.is_empty())
        && let Ok(all) = session.candidate_owners(owner).await
        && !all.contains(owner)
    {
        return Err(session.misspelling(owner, &all));
    }
    lines.retain(|line| owner.is_some() || session.namespace.as_ref().is_none_or(|it| *it == line.owner.namespace));

    let (mut events, actor) = (history::events(&lines), actor.as_deref().unwrap_or_default().to_lowercase());
    events.retain(|event| since.is_none_or(|since| event.at >= since) && event.actor.to_lowercase().contains(&actor));
    if events.is_empty() {
        terminal::note("The journal has nothing that matches.");
    }
    terminal::print(&match output {
        HistoryFormat::Text => history::text(&events),
        HistoryFormat::Jsonl => plain_json(&history::json_lines(&events)),
        HistoryFormat::Csv => history::csv(&events),
    })?;
    Ok(Exit::Fine)
}
