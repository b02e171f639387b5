//! `undrift doctor`: checks each step (a "hop") from a hand change to its repair, and prints a fix if it is broken.

mod canary;
mod cluster;
mod delivery;
mod function;

use anyhow::Result;
use undrift_core::text::{counted, plain};

use super::{
    Exit,
    arguments::Doctor,
    deployment::{Function, Stack},
    progress,
    session::Session,
    terminal,
};
use crate::cli::output::review::{GREEN, RED, YELLOW};

enum CheckResult {
    Ok(String),
    /// It works, and someone should know.
    Warning(String),
    Broken {
        cause: String,
        fix: String,
    },
}

fn broken(cause: impl ToString, fix: impl ToString) -> Result<CheckResult> {
    Ok(CheckResult::Broken { cause: cause.to_string(), fix: fix.to_string() })
}

struct Deployment<'a> {
    session: &'a Session,
    stack: Stack,
    function: Function,
}

impl Deployment<'_> {
    /// CloudFormation does not put back what was changed by hand, but it does apply the RBAC and find the roles.
    fn redeploy(&self) -> String {
        format!("make deploy CLUSTER={}", self.session.settings.cluster)
    }

    fn recreate(&self) -> String {
        let (cluster, redeploy) = (&self.session.settings.cluster, self.redeploy());
        let table = self.stack.output("TableName").unwrap_or("TABLE");
        format!("make undeploy CLUSTER={cluster}, then {redeploy} with your settings and ExistingTableName={table}")
    }
}

#[derive(Default)]
struct CheckResults {
    broken: usize,
    unknown: usize,
}

impl CheckResults {
    async fn check(&mut self, hop: &str, checking: impl Future<Output = Result<CheckResult>>) -> Result<()> {
        let bar = progress::bar("checking");
        let result = Box::pin(checking).await;
        drop(bar);
        let (style, word, text, fix) = match result {
            Ok(CheckResult::Ok(text)) => (GREEN, "ok", text, None),
            Ok(CheckResult::Warning(text)) => (YELLOW, "note", text, None),
            Ok(CheckResult::Broken { cause, fix }) => {
                self.broken += 1;
                (RED, "FAIL", cause, Some(fix))
            }
            Err(error) => {
                self.unknown += 1;
                (RED, "????", format!("{error:#}"), None)
            }
        };
        let fix = fix.map(|fix| format!("{:28}fix: {}\n", "", plain(&fix))).unwrap_or_default();
        terminal::print(&format!("{style}{word:4}{style:#}  {hop:20}  {}\n{fix}", plain(&text)))
    }
}

pub async fn run(session: &Session, arguments: &Doctor) -> Result<Exit> {
    let canary = arguments.canary.as_deref().map(|text| session.owner(text)).transpose()?;
    let (stack, function) = session.deployment().await?;
    let (deployment, mut results, home) =
        (Deployment { session, stack, function }, CheckResults::default(), &session.region);

    results.check(&format!("trail in {home}"), deployment.trail(home)).await?;
    for (source, forwarding) in deployment.forwarded_sources() {
        if let Some(reason) = deployment.reason_for_no_forwarder(source).await {
            results.check("forwarder", async { Ok(reason) }).await?;
            continue;
        }
        results.check(&format!("trail in {}", forwarding.region), deployment.trail(forwarding.region)).await?;
        results.check("forwarder", deployment.forwarder(source, forwarding)).await?;
    }
    let controllers = || session.runtime.domains().filter_map(|domain| Some((domain, domain.controller()?)));
    for (domain, controller) in controllers() {
        let Some(source) = &domain.info().event_source else { continue };
        results.check(controller.names().rule_check, deployment.event_rule(source)).await?;
    }
    results.check("sweep rule", deployment.sweep_rule()).await?;
    results.check("authentication mode", deployment.authentication_mode()).await?;
    results.check("access entry", deployment.access_entry()).await?;
    results.check("function", deployment.function_access()).await?;
    for (domain, controller) in controllers() {
        results.check(controller.names().controller_check, deployment.controller(domain, controller)).await?;
        results.check(controller.names().tags_check, deployment.ownership(domain, controller)).await?;
    }
    results.check("policy", deployment.policy()).await?;
    results.check("last sweep", deployment.last_sweep()).await?;
    results.check("dead letters", deployment.dead_letters()).await?;
    if let Some(owner) = &canary {
        results.check("canary", deployment.canary(owner, arguments.timeout.0)).await?;
    }

    terminal::note(&match results {
        CheckResults { broken: 0, unknown: 0 } => "Every hop works.".to_owned(),
        CheckResults { broken, unknown } => {
            format!("{} broken, and {unknown} could not be checked.", counted(broken, "hop"))
        }
    });
    Ok(if results.broken == 0 && results.unknown > 0 { Exit::Error } else { Exit::found_if(results.broken > 0) })
}
