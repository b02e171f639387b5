//! `undrift audit`.

use anyhow::Result;
use undrift_core::{
    check::Previews,
    report::{ControllerRelease, Report},
    text::plain_json,
};
use undrift_engine::Reconciler;

use super::{
    Exit,
    arguments::{Audit, AuditFormat},
    session::Session,
    terminal,
};
use crate::cli::output::review;

pub async fn run(session: &Session, arguments: &Audit) -> Result<Exit> {
    let previews = session.preview(&arguments.selection).await?;
    let (mut report, controllers) = (Report::of_previews(&previews), controllers_of(session, &previews).await);
    terminal::print(&match arguments.output {
        AuditFormat::Text => review::controllers_text(&controllers) + &review::text(&previews),
        AuditFormat::Json => {
            report.controllers = Some(controllers);
            plain_json(&serde_json::to_string_pretty(&report)?) + "\n"
        }
        AuditFormat::Markdown => review::markdown(&previews) + &review::controllers_markdown(&controllers),
        AuditFormat::Junit => review::junit(&previews),
    })?;
    Ok(Exit::after(&report.findings))
}

/// The releases of the controllers that manage the previewed owners.
async fn controllers_of(session: &Session, previews: &Previews) -> Vec<ControllerRelease> {
    let is_used =
        |domain: &&dyn Reconciler| previews.owners.iter().any(|it| domain.info().kinds.contains(&it.owner.kind));
    let mut releases = Vec::new();
    for controller in session.runtime.domains().filter(is_used).filter_map(Reconciler::controller) {
        let name = controller.names().controller;
        match controller.installs().await {
            Ok(installs) => releases.extend(installs.into_iter().map(|it| ControllerRelease::new(name, it.release))),
            // An owner whose controller cannot be read has a finding of its own.
            Err(failure) => terminal::warning(&format!("the {name}'s release is not known: {failure}")),
        }
    }
    releases.dedup();
    releases
}
