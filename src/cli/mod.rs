//! `undrift`, the command line. `docs/reference.md` is its manual.

mod adopt;
mod arguments;
mod audit;
mod checks;
mod clusters;
mod deployment;
mod doctor;
mod explain;
mod files;
mod holds;
mod journal;
mod keep;
mod manifests;
mod manual_repair;
mod nodes;
mod output;
mod owner_names;
mod policy;
mod preflight;
mod progress;
mod proposal;
mod repair;
mod replay;
mod saved_events;
mod selection;
mod session;
mod stacks;
mod status;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use undrift_core::model::{Finding, Outcome};

use self::{
    arguments::{Arguments, Command, PolicyCommand},
    session::{Need, Session},
};

/// The exit code. The worst of several is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Fine = 0,
    /// There is drift, or whatever else the command looks for.
    Found = 1,
    Error = 2,
}

impl Exit {
    fn after<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        findings.into_iter().map(|finding| Self::of(finding.outcome)).max().unwrap_or(Self::Fine)
    }

    fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Repaired | Outcome::Replaced => Self::Fine,
            Outcome::Requested | Outcome::Reported | Outcome::Held | Outcome::Deferred => Self::Found,
            Outcome::Failed | Outcome::Unknown => Self::Error,
        }
    }

    fn found_if(is_found: bool) -> Self {
        if is_found { Self::Found } else { Self::Fine }
    }
}

/// Runs the command in the process's arguments.
pub async fn run_cli() -> ExitCode {
    let exit = Box::pin(run(Arguments::parse())).await.unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

async fn run(Arguments { command, connection }: Arguments) -> Result<Exit> {
    let open = |need| Box::pin(Session::open(&connection, need));
    match command {
        Command::Status(it) => Box::pin(status::run(&connection, &it)).await,
        Command::Audit(it) => Box::pin(audit::run(&connection, &it)).await,
        Command::Repair(it) => {
            let need = if it.dry_run { Need::Nothing } else { Need::Table };
            Box::pin(repair::run(&open(need).await?, &it)).await
        }
        Command::Adopt(it) => {
            let need = if it.change.is_some() || it.owner.is_none() { Need::Table } else { Need::Nothing };
            Box::pin(adopt::run(&open(need).await?, &it)).await
        }
        Command::Keep(it) => Box::pin(keep::run(&open(Need::Nothing).await?, it)).await,
        Command::Hold(it) => Box::pin(holds::hold(&connection, &it)).await,
        Command::Release(it) => Box::pin(holds::release(&connection, &it)).await,
        Command::Holds(it) => Box::pin(holds::list(&connection, &it)).await,
        Command::History(it) => Box::pin(journal::run(&connection, &it)).await,
        Command::Explain(it) => Box::pin(explain::run(&open(Need::Nothing).await?, &it)).await,
        Command::Replay(it) => {
            let payloads = saved_events::read(&it.file)?;
            Box::pin(replay::run(&open(Need::Nothing).await?, &it, payloads)).await
        }
        Command::Doctor(it) => Box::pin(doctor::run(&open(Need::Nothing).await?, &it)).await,
        Command::Preflight(it) => Box::pin(preflight::run(&connection, &it)).await,
        Command::Policy(PolicyCommand::Check(it)) => Box::pin(policy::check(&connection, &it)).await,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "undrift", &mut script);
            terminal::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Fine)
        }
    }
}
