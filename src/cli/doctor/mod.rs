//! `undrift doctor`: checks each step (a "hop") from a hand change to its repair, and prints a fix if it is broken.

mod canary;
mod cluster;
mod delivery;
mod function;

use anyhow::Result;
use undrift_core::{report::commands, text::counted};

use super::{
    Exit,
    arguments::Doctor,
    checks::{CheckResult, Failures, broken},
    deployment::{Function, Stack},
    progress,
    session::Session,
    terminal,
};

struct Deployment<'a> {
    session: &'a Session,
    stack: Stack,
    function: Function,
}

impl Deployment<'_> {
    /// The variables of `make` that select this stack. It goes by its first cluster, whichever is being checked.
    fn make_variables(&self) -> String {
        let (first, stack) = (&self.session.settings.clusters[0].name, &self.session.stack_name);
        let has_own_name = *stack != commands::default_stack_name(first);
        format!("CLUSTER={first}{}", if has_own_name { format!(" STACK={stack}") } else { String::new() })
    }

    /// CloudFormation does not put back what was changed by hand, but it does apply the RBAC and find the roles.
    fn redeploy(&self) -> String {
        format!("make deploy {}", self.make_variables())
    }

    fn recreate(&self) -> String {
        let (variables, redeploy) = (self.make_variables(), self.redeploy());
        let table = self.stack.output("TableName").unwrap_or("TABLE");
        format!("make undeploy {variables}, then {redeploy} with your settings and ExistingTableName={table}")
    }
}

#[derive(Default)]
struct CheckResults(Failures);

impl CheckResults {
    async fn check(&mut self, hop: &str, checking: impl Future<Output = Result<CheckResult>>) -> Result<()> {
        let bar = progress::bar("checking");
        let result = Box::pin(checking).await.unwrap_or_else(|error| CheckResult::unknown(format!("{error:#}")));
        drop(bar);
        self.0 = self.0.with(&result);
        terminal::print(&result.lines(hop))
    }
}

pub async fn run(session: &Session, arguments: &Doctor) -> Result<Exit> {
    let canary = session.optional_owner(arguments.canary.as_deref()).await?;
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
        for (label, source) in controller.names().rule_checks.iter().zip(domain.info().event_sources) {
            results.check(label, deployment.event_rule(source)).await?;
        }
    }
    results.check("sweep rule", deployment.sweep_rule()).await?;
    if session.settings.has_several_clusters() {
        results.check("tick queue", deployment.tick_mapping()).await?;
    }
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

    terminal::note(&match results.0 {
        Failures { broken: 0, unknown: 0 } => "Every hop works.".to_owned(),
        Failures { broken, unknown } => {
            format!("{} broken, and {unknown} could not be checked.", counted(broken, "hop"))
        }
    });
    Ok(results.0.exit())
}
