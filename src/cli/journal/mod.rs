//! `undrift history`.

pub mod events;
pub mod outcomes;
pub mod period;

use anyhow::Result;
use jiff::Timestamp;
use undrift_core::{
    model::{Origin, Owner},
    sweep::Gap,
    text::plain_json,
};
use undrift_platform::store::{ControlState, Entry, Line};

use self::{events::Event, outcomes::last_outcomes, period::Kept};
use super::{
    Exit,
    arguments::{Connection, History, HistoryFormat},
    clusters::{LONG_WAIT, Run},
    output::{history, html, summary},
    session::{Need, Session},
    terminal,
};

/// One cluster's part of the answer.
pub struct Record {
    /// `--actor` and `--outcome` have not been applied, since a difference can get another of each.
    events: Vec<Event>,
    /// These two are in the period, whatever the other filters say.
    pub gaps: Vec<Event>,
    pub holds: Vec<Event>,
    pub kept: Kept,
}

pub async fn run(connection: &Connection, arguments: &History) -> Result<Exit> {
    let History { period, clusters, .. } = arguments;
    period.check()?;
    let run = Run { connection, clusters, need: Need::Table, default_timeout: LONG_WAIT };
    let results = run.each(async |session| record_of(session, arguments).await).await?;
    let of_each =
        results.done.iter().flat_map(|(origin, record)| record.events.iter().map(move |event| (origin, event)));
    let mut events: Vec<(&Origin, &Event)> = of_each.collect();
    events.sort_by_key(|(_, event)| event.at);
    let mut outcomes = last_outcomes(&events);
    outcomes.retain(|it| is_asked_for(arguments, it.people.iter().copied(), it.what()));
    events.retain(|(_, it)| is_asked_for(arguments, it.people(), &it.what));
    let is_empty = if arguments.summary { outcomes.is_empty() } else { events.is_empty() };
    if is_empty && results.is_complete() {
        terminal::note("The journal has nothing that matches.");
    }
    terminal::print(&match (arguments.output, arguments.summary) {
        (HistoryFormat::Html, _) => {
            html::page(&results, &events, &outcomes, arguments, connection.namespace.as_deref(), Timestamp::now())
        }
        (HistoryFormat::Text, false) => history::text(&events, results.is_several),
        (HistoryFormat::Jsonl, false) => plain_json(&history::json_lines(&events)),
        (HistoryFormat::Csv, false) => history::csv(&events),
        (HistoryFormat::Text, true) => summary::text(&outcomes),
        (HistoryFormat::Jsonl, true) => plain_json(&summary::json_lines(&outcomes)),
        (HistoryFormat::Csv, true) => summary::csv(&outcomes),
    })?;
    Ok(results.finish())
}

fn is_asked_for<'a>(arguments: &History, mut people: impl Iterator<Item = &'a str>, what: &str) -> bool {
    let actor = arguments.actor.as_deref().unwrap_or_default().to_lowercase();
    people.any(|it| it.to_lowercase().contains(&actor))
        && (arguments.outcomes.is_empty() || arguments.outcomes.iter().any(|it| it == what))
}

async fn record_of(session: &Session, arguments: &History) -> Result<Record> {
    let History { owner, period, classes, .. } = arguments;
    let (owner, store) = (session.optional_owner(owner.as_deref()).await?, &session.runtime.store);
    let cluster = Owner::cluster(&session.settings.cluster);
    let (mut lines, state) = futures::try_join!(store.read_journal(owner.as_ref()), store.control_state())?;
    if let Some(owner) = &owner {
        // An owner that is gone still has its history, so the cluster is asked only if there is none.
        if lines.is_empty() {
            session.check_spelling(owner).await?;
        }
        lines.extend(store.read_journal(Some(&cluster)).await?);
    }
    let kept = Kept::of(session, &state);
    kept.warning(period).into_iter().for_each(|it| terminal::warning(&format!("{}{it}", session.prefix())));
    kept.note_on_start(period).into_iter().for_each(|it| terminal::note(&format!("{}{it}", session.prefix())));

    let is_chosen = |own: &Owner| match &owner {
        Some(owner) => owner == own,
        None => session.namespace.as_ref().is_none_or(|it| *it == own.namespace),
    };
    let gaps = || {
        gaps_in(session, &lines, &state)
            .into_iter()
            .filter(|gap| period.overlaps(gap.from, gap.to))
            .map(|gap| Event::of_gap(&gap, &cluster))
    };
    let (all_gaps, listed_gaps) = (gaps().collect(), Vec::from_iter(gaps().filter(|_| is_chosen(&cluster))));
    let may_cover = |line: &&Line| match &line.entry {
        Entry::Hold(hold) | Entry::Release { hold, .. } => match (&owner, &session.namespace) {
            (Some(owner), _) => hold.scope.covers(owner),
            (None, Some(namespace)) => {
                is_chosen(&line.owner) || hold.scope.covers(&Owner { namespace: namespace.clone(), ..cluster.clone() })
            }
            (None, None) => true,
        },
        _ => false,
    };
    let mut holds = events::events(lines.iter().filter(may_cover));
    holds.extend(events::kept_moves(lines.iter().filter(|line| is_chosen(&line.owner))));
    holds.sort_by_key(|event| event.at);
    holds.retain(|it| period.overlaps(it.at, it.until.unwrap_or(it.at)));

    let mut events = events::events(lines.iter().filter(|line| is_chosen(&line.owner)));
    events.retain(|event| period.overlaps(event.changed_at.map_or(event.at, |at| at.min(event.at)), event.at));
    events.extend(listed_gaps);
    events.retain(|event| classes.is_empty() || event.class.is_some_and(|class| classes.contains(&class)));
    Ok(Record { events, gaps: all_gaps, holds, kept })
}

/// With the one that is still open, which a function that is down cannot record.
fn gaps_in(session: &Session, lines: &[Line], state: &ControlState) -> Vec<Gap> {
    let schedule = session.settings.schedule();
    let oldest_read = state.oldest_cycle_start(&session.runtime.control.repairing_domains);
    let open = oldest_read.and_then(|oldest| Gap::of_overdue(oldest, schedule, Timestamp::now()));
    let recorded =
        lines.iter().filter_map(|line| if let Entry::Gap(gap) = &line.entry { Some(gap.clone()) } else { None });
    Gap::joined(recorded.chain(open).collect(), schedule.interval)
}
