//! `undrift replay`.

use anyhow::{Context, Result, bail, ensure};
use undrift_core::{
    check::Previews,
    model::{Change, Finding},
    report::Report,
    text::{counted, plain},
};
use undrift_engine::{Action, DryRun, Trigger, parse_payload};

use super::{
    Exit,
    arguments::{Replay, Selection},
    deployment::Function,
    session::Session,
    terminal,
};
use crate::cli::output::review;

pub async fn run(
    session: &Session,
    Replay { file, apply, all_clusters, .. }: &Replay,
    payloads: Vec<String>,
) -> Result<Exit> {
    ensure!(session.namespace.is_none(), "a file is replayed whole, so leave -n out");
    // All are read before any is sent.
    let (mut changes, mut dropped) = (Vec::new(), Vec::new());
    for (payload, number) in payloads.into_iter().zip(1..) {
        let cannot_use = || format!("cannot use event {number} of {}", file.display());
        let event = payload.parse().with_context(cannot_use)?;
        let trigger = parse_payload(event, &session.runtime.event_sources(), &session.settings.trusted_roles);
        match trigger.with_context(cannot_use)? {
            Trigger::Change { service, .. }
                if !session.runtime.active_domains().any(|it| it.info().watches(service)) =>
            {
                dropped.push("the stack's parameters leave that service unwatched")
            }
            Trigger::Change { service, change } => changes.push((service, change, payload)),
            Trigger::Ignored(why) => dropped.push(why),
            Trigger::Schedule | Trigger::Action { action: Action::Sweep | Action::Tick(_), .. } => {
                dropped.push("it starts a sweep, which `undrift audit` shows")
            }
            Trigger::Action { .. } => {
                bail!("event {number} of {} is a command, not an event", file.display())
            }
        }
    }
    dropped.sort_unstable();
    for alike in dropped.chunk_by(PartialEq::eq) {
        terminal::note(&format!("Left out {}: {}.", counted(alike.len(), "event"), alike[0]));
    }
    changes.sort_by_key(|(_, change, _)| change.at);

    let function = if *apply { Some(session.deployment().await?.1) } else { None };
    let function = if *all_clusters { function.map(Function::for_all_clusters) } else { function };
    let mut exit = Exit::Fine;
    for (service, change, payload) in &changes {
        let Change { id, at, actor, operation, .. } = change;
        terminal::print(&review::heading(&format!("{operation} by {actor} at {at:.0} (change {id})")))?;
        let (text, ending) = match &function {
            None => dry_run(session, service, change).await?,
            Some(function) => match function.invoke(&payload.parse()?).await?.findings {
                findings if findings.is_empty() => ("The function found nothing to do.\n".to_owned(), Exit::Fine),
                findings if *all_clusters => (endings_by_cluster(&findings), Exit::after(&findings)),
                findings => (review::endings(&findings), Exit::after(&findings)),
            },
        };
        terminal::print(&(text + "\n"))?;
        exit = exit.max(ending);
    }
    if !apply && exit == Exit::Found {
        terminal::note("That was a dry run. `--apply` sends the events to the function.");
    }
    if !all_clusters && session.settings.has_several_clusters() {
        let cluster = &session.settings.cluster;
        terminal::note(&format!(
            "That was for {cluster} only. `--apply --all-clusters` covers the stack's other clusters too."
        ));
    }
    Ok(exit)
}

fn endings_by_cluster(findings: &[Finding]) -> String {
    let section = |own: &[Finding]| {
        let heading = own[0].origin.as_ref().map(|origin| format!("In {}:\n", plain(&origin.cluster)));
        heading.unwrap_or_default() + &review::endings(own)
    };
    findings.chunk_by(|a, b| a.origin == b.origin).map(section).collect()
}

async fn dry_run(session: &Session, service: &str, change: &Change) -> Result<(String, Exit)> {
    let domain = session.runtime.domains().find(|it| it.info().watches(service)).expect("it has parsed the change");
    Ok(match domain.dry_run(change, session.clock()).await? {
        DryRun::Foreign => ("It is about a resource that is not this cluster's.\n".to_owned(), Exit::Fine),
        DryRun::NoOwner => {
            let (text, exit) = shown(&session.preview(&Selection::default()).await?);
            (format!("It leads to no owner, so the function would check them all.\n{text}"), exit)
        }
        DryRun::Owners(owners) => shown(&Previews { owners, unowned: Vec::new() }),
    })
}

fn shown(previews: &Previews) -> (String, Exit) {
    (review::text(previews), Exit::after(&Report::of_previews(previews).findings))
}
