//! `undrift audit`.

use anyhow::Result;

use super::{
    Exit,
    arguments::{Audit, AuditFormat},
    session::Session,
    terminal,
};
use crate::{
    engine::{Inspect, Previews},
    owner::OwnerKind,
    report::{ControllerRelease, review, text::plain_json},
    trigger::Service,
};

pub async fn run(session: &Session, arguments: &Audit) -> Result<Exit> {
    let previews = session.preview(&arguments.selection).await?;
    let (mut report, controllers) = (review::report(&previews), controllers_of(session, &previews).await);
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

/// Those that look after some of the owners.
async fn controllers_of(session: &Session, previews: &Previews) -> Vec<ControllerRelease> {
    let kinds = || previews.owners.iter().map(|it| it.owner.kind).filter(|kind| !OwnerKind::AUDITED.contains(kind));
    let mut controllers = Vec::new();
    if kinds().any(|kind| Service::of(kind) == Service::Lattice) {
        controllers.extend(releases(&session.engines.lattice.domain).await);
    }
    if kinds().any(|kind| Service::of(kind) == Service::Accelerator) {
        controllers.extend(releases(&session.engines.accelerators.domain).await);
    }
    controllers.dedup();
    controllers
}

/// A failure is only a warning: an owner whose controller cannot be read has a finding of its own.
async fn releases<D: Inspect>(domain: &D) -> Vec<ControllerRelease> {
    let installs = Box::pin(domain.installs()).await.unwrap_or_else(|failure| {
        terminal::warning(&format!("the {}'s release is not known: {failure}", D::CONTROLLER));
        Vec::new()
    });
    installs.into_iter().map(|install| ControllerRelease::new(D::CONTROLLER, install.release)).collect()
}
