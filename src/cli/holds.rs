//! `undrift hold`, `release` and `holds`. They need only the table, so they work while the cluster is down.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;
use undrift_core::{
    failure::FailureKind,
    model::{Origin, Owner, json},
    policy::{self, Scope},
    report::Report,
    text::{counted, plain},
};
use undrift_engine::{Command, ShortText};

use super::{
    Exit,
    arguments::{Clusters, Connection, Hold, Holds, Release, TextOrJson},
    clusters::{Results, Run, SHORT_WAIT, label, left_out_label},
    session::{Need, Session},
    terminal,
};

pub async fn hold(connection: &Connection, arguments: &Hold) -> Result<Exit> {
    if arguments.clusters.is_several() {
        return hold_everywhere(connection, arguments).await;
    }
    let session = &Box::pin(Session::open(connection, Need::Table)).await?;
    let scope = session.scope(&arguments.scope).await?;
    // A hold on a misspelt owner would protect nothing.
    if let Scope::Owner(owner) = &scope
        && session.runtime.store.record::<Value>(owner).await?.uid.is_empty()
    {
        session.check_spelling(owner).await?;
    }
    print_answer(session, &execute(session, hold_command(session, &scope, arguments).await?).await?.0)?;
    note_other_clusters(session, &scope, "holds");
    let owner = if let Scope::Owner(owner) = &scope { owner.to_string() } else { "OWNER".to_owned() };
    let has_edits = |kind| session.runtime.domain_of(kind).is_ok_and(|it| it.info().works_with_manifests());
    if !matches!(&scope, Scope::Owner(owner) if !has_edits(owner.kind) || owner.kind.is_report_only()) {
        terminal::note(&format!("This prints the edit: undrift adopt {owner} {}", session.cli_flags()));
    }
    Ok(Exit::Fine)
}

async fn hold_everywhere(connection: &Connection, arguments: &Hold) -> Result<Exit> {
    let hold_one = async |session: &Session| {
        let (_, holds) = execute(session, hold_command(session, &Scope::All, arguments).await?).await?;
        // A longer hold stays as it is, so the end is not always the one that was asked for.
        let is_the_one = |hold: &&policy::Hold| {
            hold.scope == Scope::All && !hold.automatic && hold.classes == arguments.classes.iter().copied().collect()
        };
        let Some(hold) = holds.iter().find(is_the_one) else { bail!("the hold was released at once by someone else") };
        let classes = if hold.classes.is_empty() { String::new() } else { format!(" for {}", hold.class_list()) };
        Ok(format!("held{classes} until {:.0}", hold.until))
    };
    let results = on_scope_all(connection, &arguments.clusters, &arguments.scope)?.each(hold_one).await?;
    print_answers(&results, "NOT HELD")?;
    if results.is_complete() {
        let clusters = counted(results.done.len(), "cluster");
        terminal::note(&format!(
            "Held {clusters}. A hold binds only undrift: a controller may still overwrite a hand change."
        ));
    }
    Ok(results.finish_with("did not confirm the hold, so undrift may still write there; run this again"))
}

pub async fn release(connection: &Connection, Release { scope, clusters }: &Release) -> Result<Exit> {
    if clusters.is_several() {
        return release_everywhere(on_scope_all(connection, clusters, scope)?).await;
    }
    let session = &Box::pin(Session::open(connection, Need::Table)).await?;
    let (scope, holds) = (session.scope(scope).await?, session.runtime.store.holds().await?);
    if !holds.iter().any(|hold| hold.scope == scope) {
        let held = Vec::from_iter(holds.iter().map(|hold| hold.scope.to_string()));
        let place = if session.settings.has_several_clusters() {
            format!(" in {}", session.settings.cluster)
        } else {
            String::new()
        };
        ensure!(!held.is_empty(), "there is no hold on {scope}{place}; there are none");
        bail!("there is no hold on {scope}{place}; these are held: {}", held.join(", "));
    }
    let command = Command::Release { scope: scope.clone(), by: caller(session).await? };
    print_answer(session, &execute(session, command).await?.0)?;
    note_other_clusters(session, &scope, "releases");
    Ok(Exit::Fine)
}

/// A cluster with no such hold is no error, so that a release which partly failed can be run again.
async fn release_everywhere(run: Run<'_>) -> Result<Exit> {
    let release_one = async |session: &Session| {
        if !session.runtime.store.holds().await?.iter().any(|hold| hold.scope == Scope::All) {
            return Ok("had no hold on all".to_owned());
        }
        execute(session, Command::Release { scope: Scope::All, by: caller(session).await? }).await?;
        Ok("released".to_owned())
    };
    let results = run.each(release_one).await?;
    print_answers(&results, "NOT RELEASED")?;
    Ok(results.finish_with("did not confirm the release, so a hold may be left there; run this again"))
}

pub async fn list(connection: &Connection, Holds { clusters, output }: &Holds) -> Result<Exit> {
    let results = Run { connection, clusters, need: Need::Table, default_timeout: SHORT_WAIT }.each(holds_of).await?;
    let all = Vec::from_iter(results.done.iter().flat_map(|(origin, holds)| holds.iter().map(move |it| (origin, it))));
    match output {
        TextOrJson::Json => terminal::print(&results.report(|holds| Report::for_command(None, holds.clone()))?)?,
        TextOrJson::Text if !all.is_empty() => terminal::print(&table(&all, results.is_several))?,
        TextOrJson::Text if results.is_complete() => terminal::note("There are no holds."),
        TextOrJson::Text => {}
    }
    if matches!(output, TextOrJson::Text) && all.iter().any(|(_, hold)| hold.is_for_kept_moves()) {
        terminal::note(
            "For a kept move, `undrift history SCOPE` shows who set what and why it stays, and `undrift release SCOPE` lets the next sweep fail back.",
        );
    }
    Ok(results.finish())
}

async fn holds_of(session: &Session) -> Result<Vec<policy::Hold>> {
    let mut holds = session.runtime.store.holds().await?;
    if let Some(namespace) = &session.namespace {
        holds.retain(|hold| match &hold.scope {
            Scope::All => true,
            Scope::Namespace(held) | Scope::Owner(Owner { namespace: held, .. }) => held == namespace,
        });
    }
    Ok(holds)
}

fn table(holds: &[(&Origin, &policy::Hold)], names_clusters: bool) -> String {
    let heading = ["CLUSTER", "SCOPE", "STATE", "UNTIL", "BY", "REASON"].map(str::to_owned);
    let rows = holds.iter().map(|(origin, hold)| {
        let (cluster, scope, by) = (label(origin), hold.scope.to_string(), hold.by.clone());
        if hold.is_for_kept_moves() {
            let moves = Vec::from_iter(hold.kept_moves.iter().map(ToString::to_string)).join("; ");
            let reason = format!("keeping someone's traffic move at {moves}");
            return [cluster, scope, "kept".to_owned(), "a person decides".to_owned(), by, reason];
        }
        let state = if hold.has_expired(Timestamp::now()) { "expired" } else { "in force" };
        let state = match hold.classes.is_empty() {
            true => state.to_owned(),
            false => format!("{state} for {}", hold.class_list()),
        };
        [cluster, scope, state, format!("{:.0}", hold.until), by, hold.reason.clone()]
    });
    let rows = [heading].into_iter().chain(rows);
    if names_clusters { terminal::table(rows) } else { terminal::table(rows.map(|[_, rest @ ..]| rest)) }
}

/// One name can stand for different things in two clusters, so no narrower scope is taken.
fn on_scope_all<'a>(connection: &'a Connection, clusters: &'a Clusters, scope: &str) -> Result<Run<'a>> {
    let flag = if clusters.all_contexts { "--all-contexts" } else { "--all-clusters" };
    ensure!(scope == "all", "{flag} takes only the scope all; for {scope}, name one cluster at a time with --cluster");
    ensure!(connection.namespace.is_none(), "-n does not narrow all; leave it out");
    Ok(Run { connection, clusters, need: Need::Table, default_timeout: SHORT_WAIT })
}

async fn hold_command(session: &Session, scope: &Scope, Hold { r#for, reason, classes, .. }: &Hold) -> Result<Command> {
    let (by, classes) = (caller(session).await?, classes.iter().copied().collect());
    Ok(Command::Hold { scope: scope.clone(), r#for: *r#for, by, reason: reason.clone(), classes })
}

pub async fn caller(session: &Session) -> Result<ShortText> {
    session.identity().await?.try_into().map_err(anyhow::Error::msg)
}

/// Returns the answer, and all the holds that there are then.
async fn execute(session: &Session, command: Command) -> Result<(String, Vec<policy::Hold>)> {
    let (message, holds) = match session.runtime.control.execute(command.clone(), Timestamp::now()).await {
        // A responder may invoke the function, and only read the table.
        Err(failure) if failure.kind == FailureKind::Denied => {
            let reply = session.deployment().await?.1.invoke(&json(command)).await?;
            (reply.message, reply.holds)
        }
        report => report.map(|report| (report.message.clone(), report.holds().cloned().collect()))?,
    };
    Ok((message.unwrap_or_default(), holds))
}

fn print_answer(session: &Session, answer: &str) -> Result<()> {
    let place = session.settings.has_several_clusters().then(|| format!("In {}: ", session.settings.cluster));
    terminal::print(&format!("{}{}\n", place.unwrap_or_default(), plain(answer)))
}

fn print_answers(results: &Results<String>, failure: &str) -> Result<()> {
    let done = results.done.iter().map(|(origin, answer)| [label(origin), answer.clone()]);
    terminal::print(&terminal::table(
        done.chain(results.unreachable.iter().map(|it| [left_out_label(it), failure.to_owned()])),
    ))
}

/// `all` could be taken for all of the stack.
fn note_other_clusters(session: &Session, scope: &Scope, verb: &str) {
    let others = session.other_clusters().join(", ");
    if *scope == Scope::All && !others.is_empty() {
        terminal::note(&format!("The stack also watches {others}. --all-clusters {verb} every cluster."));
    }
}
