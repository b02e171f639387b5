//! `undrift audit`.

use anyhow::Result;

use super::{
    Exit,
    arguments::{Audit, AuditFormat},
    session::Session,
    terminal,
};
use crate::report::{review, text::plain_json};

pub async fn run(session: &Session, arguments: &Audit) -> Result<Exit> {
    let previews = session.preview(&arguments.selection).await?;
    let report = review::report(&previews);
    terminal::print(&match arguments.output {
        AuditFormat::Text => review::text(&previews),
        AuditFormat::Json => plain_json(&serde_json::to_string_pretty(&report)?) + "\n",
        AuditFormat::Markdown => review::markdown(&previews),
        AuditFormat::Junit => review::junit(&previews),
    })?;
    Ok(Exit::after(&report.findings))
}
