//! `undrift audit`.

use anyhow::Result;
use undrift_core::{
    check::Previews,
    model::{Finding, Rule, State},
    report::{ControllerRelease, Report},
};
use undrift_engine::Reconciler;

use super::{
    Exit,
    arguments::{Audit, AuditFormat, Connection, FailOn},
    clusters::{LONG_WAIT, Run, SHORT_WAIT, within},
    manifests,
    output::audit::{self, Audited},
    proposal,
    session::{Need, Session},
    terminal,
};

pub async fn run(
    connection: &Connection,
    Audit { selection, files, fail_on, clusters, output }: &Audit,
) -> Result<Exit> {
    let manifests = manifests::read(files)?;
    let audit_one = async |session: &Session| {
        if session.is_one_of_several {
            // Each request has a time limit of its own, but the kubeconfig's command for a token has none.
            within(clusters.timeout_or(SHORT_WAIT), async { Ok(session.cluster.facts().await?) }).await?;
        }
        let previews = match files.is_empty() {
            true => session.preview(selection).await?,
            false => Box::pin(proposal::preview(session, selection, &manifests)).await?,
        };
        Ok(Audited { controllers: controllers_of(session, &previews).await, previews })
    };
    let results = Run { connection, clusters, need: Need::Nothing, default_timeout: LONG_WAIT }.each(audit_one).await?;
    terminal::print(&match output {
        AuditFormat::Text => audit::text(&results),
        AuditFormat::Json => results.report(report_of)?,
        AuditFormat::Markdown => audit::markdown(&results),
        AuditFormat::Junit => audit::junit(&results),
    })?;
    let findings = results.done.iter().flat_map(|(_, audited)| Report::of_previews(&audited.previews).findings);
    Ok(findings.map(|finding| exit_for(&finding, fail_on)).fold(results.finish(), Exit::max))
}

/// No choice makes an incomplete audit pass.
fn exit_for(finding: &Finding, fail_on: &[FailOn]) -> Exit {
    // An owner that the manifests add or drop brings or takes things of every class.
    let is_a_whole_owner = finding.rule == Rule::MANIFESTS
        && finding.resource.as_ref().is_none_or(|it| it.is_root() && finding.drift == Some(State::Missing));
    let is_chosen = |choice: &FailOn| match *choice {
        FailOn::Outcome(outcome) => finding.outcome == outcome,
        FailOn::Class(class) => finding.class == Some(class) || is_a_whole_owner,
        FailOn::Nothing => false,
    };
    match Exit::of(finding.outcome) {
        Exit::Found if !fail_on.is_empty() => Exit::found_if(fail_on.iter().any(is_chosen)),
        exit => exit,
    }
}

fn report_of(Audited { previews, controllers }: &Audited) -> Report {
    let mut report = Report::of_previews(previews);
    report.controllers = Some(controllers.clone());
    report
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
            Err(failure) => {
                terminal::warning(&format!("{}the {name}'s release is not known: {failure}", session.prefix()))
            }
        }
    }
    releases.dedup();
    releases
}
