//! `undrift hold`, `release` and `holds`. They need only the table, so they work while the cluster is down.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;
use undrift_core::{
    failure::FailureKind,
    model::{Owner, json},
    policy::Scope,
    report::Report,
    text::{plain, plain_json},
};
use undrift_engine::{Command, ShortText};

use super::{
    Exit,
    arguments::{Hold, Holds, Release, TextOrJson},
    session::Session,
    terminal,
};

/// A hold must not wait long for a cluster that may be down.
const SPELLING_CHECK: Duration = Duration::from_secs(5);

pub async fn hold(session: &Session, Hold { scope, r#for, reason, classes }: Hold) -> Result<Exit> {
    let scope = session.scope(&scope)?;
    if let Scope::Owner(owner) = &scope {
        check_spelling(session, owner).await?;
    }
    let (by, classes) = (caller(session).await?, classes.into_iter().collect());
    execute(session, Command::Hold { scope: scope.clone(), r#for, by, reason, classes }).await?;
    let owner = if let Scope::Owner(owner) = &scope { owner.to_string() } else { "OWNER".to_owned() };
    if !matches!(&scope, Scope::Owner(owner) if owner.kind.is_report_only()) {
        terminal::note(&format!("This prints the edit: undrift adopt {owner} {}", session.cli_flags()));
    }
    Ok(Exit::Fine)
}

pub async fn release(session: &Session, Release { scope }: &Release) -> Result<Exit> {
    let (scope, holds) = (session.scope(scope)?, session.runtime.store.holds().await?);
    if !holds.iter().any(|hold| hold.scope == scope) {
        let held = Vec::from_iter(holds.iter().map(|hold| hold.scope.to_string()));
        ensure!(!held.is_empty(), "there is no hold on {scope}; there are none");
        bail!("there is no hold on {scope}; these are held: {}", held.join(", "));
    }
    execute(session, Command::Release { scope, by: caller(session).await? }).await?;
    Ok(Exit::Fine)
}

pub async fn list(session: &Session, Holds { output }: &Holds) -> Result<Exit> {
    let mut holds = session.runtime.store.holds().await?;
    if let Some(namespace) = &session.namespace {
        holds.retain(|hold| match &hold.scope {
            Scope::All => true,
            Scope::Namespace(held) | Scope::Owner(Owner { namespace: held, .. }) => held == namespace,
        });
    }
    match output {
        TextOrJson::Json => {
            terminal::print(&(plain_json(&serde_json::to_string_pretty(&Report::for_command(None, holds))?) + "\n"))?
        }
        TextOrJson::Text if holds.is_empty() => terminal::note("There are no holds."),
        TextOrJson::Text => {
            let rows = holds.into_iter().map(|hold| {
                if hold.is_for_kept_moves() {
                    let moves = Vec::from_iter(hold.kept_moves.iter().map(ToString::to_string)).join("; ");
                    return [hold.scope.to_string(), "kept".to_owned(), "released".to_owned(), hold.by, moves];
                }
                let state = if hold.has_expired(Timestamp::now()) { "expired" } else { "in force" };
                let state = match hold.classes.is_empty() {
                    true => state.to_owned(),
                    false => format!("{state} for {}", hold.class_list()),
                };
                [hold.scope.to_string(), state, format!("{:.0}", hold.until), hold.by, hold.reason]
            });
            let heading = ["SCOPE", "STATE", "UNTIL", "BY", "REASON"].map(str::to_owned);
            terminal::print(&terminal::table([heading].into_iter().chain(rows)))?;
        }
    }
    Ok(Exit::Fine)
}

/// A hold on a misspelt owner would protect nothing.
async fn check_spelling(session: &Session, owner: &Owner) -> Result<()> {
    if !session.runtime.store.record::<Value>(owner).await?.uid.is_empty() {
        return Ok(());
    }
    match tokio::time::timeout(SPELLING_CHECK, session.candidate_owners(owner)).await {
        Ok(Ok(all)) if !all.contains(owner) => Err(session.misspelling(owner, &all)),
        _ => Ok(()),
    }
}

pub async fn caller(session: &Session) -> Result<ShortText> {
    session.identity().await?.try_into().map_err(anyhow::Error::msg)
}

async fn execute(session: &Session, command: Command) -> Result<()> {
    let message = match session.runtime.control.execute(command.clone(), Timestamp::now()).await {
        // A responder may invoke the function, and only read the table.
        Err(failure) if failure.kind == FailureKind::Denied => {
            session.deployment().await?.1.invoke(&json(command)).await?.message
        }
        reply => reply?.message,
    };
    terminal::print(&(plain(&message.unwrap_or_default()) + "\n"))
}
