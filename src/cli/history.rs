//! `undrift history`.

use anyhow::Result;
use undrift_core::text::plain_json;

use super::{
    Exit,
    arguments::{Connection, History, HistoryFormat},
    clusters::{LONG_WAIT, Run},
    output::history::{self, Event},
    session::{Need, Session},
    terminal,
};

pub async fn run(connection: &Connection, arguments: &History) -> Result<Exit> {
    let run = Run { connection, clusters: &arguments.clusters, need: Need::Table, default_timeout: LONG_WAIT };
    let results = run.each(async |session| events_of(session, arguments).await).await?;
    let of_each = results.done.iter().flat_map(|(origin, events)| events.iter().map(move |event| (origin, event)));
    let mut events = Vec::from_iter(of_each);
    events.sort_by_key(|(_, event)| event.at);
    if events.is_empty() && results.is_complete() {
        terminal::note("The journal has nothing that matches.");
    }
    terminal::print(&match arguments.output {
        HistoryFormat::Text => history::text(&events, results.is_several),
        HistoryFormat::Jsonl => plain_json(&history::json_lines(&events)),
        HistoryFormat::Csv => history::csv(&events),
    })?;
    Ok(results.finish())
}

async fn events_of(session: &Session, History { owner, since, actor, .. }: &History) -> Result<Vec<Event>> {
    let owner = owner.as_deref().map(|text| session.owner(text)).transpose()?;
    let mut lines = session.runtime.store.read_journal(owner.as_ref()).await?;
    // An owner that is gone still has its history, so the cluster is asked only if there is none.
    if let (Some(owner), true) = (&owner, lines.is_empty()) {
        session.check_spelling(owner).await?;
    }
    lines.retain(|line| owner.is_some() || session.namespace.as_ref().is_none_or(|it| *it == line.owner.namespace));

    let (mut events, actor) = (history::events(&lines), actor.as_deref().unwrap_or_default().to_lowercase());
    events.retain(|event| since.is_none_or(|since| event.at >= since) && event.actor.to_lowercase().contains(&actor));
    Ok(events)
}
