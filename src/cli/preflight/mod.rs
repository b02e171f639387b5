//! `undrift preflight`: checks what a deployment depends on, and says what to deploy. It changes nothing.
//!
//! `target.rs` settles what is asked for, `observe.rs` reads AWS and the clusters, and `plan` decides.
//! `doctor` shares `eks.rs` and `trail.rs`, and `--all-contexts` the first.

pub mod eks;
mod observe;
mod places;
mod plan;
mod rbac;
mod roles;
mod target;
mod template;
mod text;
pub mod trail;

use anyhow::{Context, Result};
use undrift_audits::stacks;
use undrift_core::{model::json, report::commands, text::plain_json};
use undrift_platform::cluster::Contexts;

use self::{plan::Plan, target::Target, template::Template};
use super::{
    Exit,
    arguments::{Connection, Preflight, TextOrJson},
    progress,
    session::{ShellVariables, cluster_in_variable, sign_in},
    terminal,
};

pub async fn run(connection: &Connection, arguments: &Preflight) -> Result<Exit> {
    let template = Template::shipped();
    let given = template.parse_parameters(&arguments.parameters)?;
    let contexts = Contexts::read(connection.kubeconfig.as_deref(), connection.context.clone())?;
    let named = connection.cluster.clone().or(cluster_in_variable().filter(|_| connection.context.is_none()));
    let named = named.or(given.get("ClusterName").cloned());
    let location =
        contexts.current().map(|it| it.location()).filter(|_| named.is_none() || connection.context.is_some());
    let cluster = named.or(location.as_ref().map(|it| it.cluster.clone()));
    let cluster = cluster
        .context("no cluster is named, and the kubeconfig has no current context; pass --cluster or --context")?;
    let region = connection.region.clone().or(location.and_then(|it| it.region));
    let config = sign_in(connection.profile.as_deref(), region).await?;
    let region = config.region().context("no Region is set; pass --region or set AWS_REGION")?.to_string();
    let in_variable = ShellVariables::for_cluster(&cluster)?.stack().map(str::to_owned);
    let stack = connection.stack.clone().or(in_variable).unwrap_or_else(|| commands::default_stack_name(&cluster));

    let bar = progress::bar("checking");
    let deployed = stacks::Api::new(&config).stack(&stack).await?;
    let given = (!arguments.uninstall).then_some(given);
    let target = Target::new(&template, &stack, &region, &cluster, deployed.as_ref(), given)?;
    let observed = observe::observe(&config, connection, &cluster, &target).await;
    drop(bar);

    let plan = Plan::new(&template, &target, &observed);
    match arguments.output {
        TextOrJson::Text => terminal::print(&text::render(&plan, &template, deployed.as_ref()))?,
        TextOrJson::Json => terminal::print(&format!("{}\n", plain_json(&format!("{:#}", json(&plan)))))?,
    }
    Ok(plan.failures().exit())
}
