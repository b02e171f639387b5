//! A plan, for someone who deploys the stack in another way than `make deploy`.

use undrift_audits::stacks::Stack;
use undrift_core::text::{counted, plain};

use super::{
    plan::{Check, ClusterPlan, Forwarder, ForwarderAction, Plan},
    target::is_rolled_back,
    template::Template,
};

pub fn render(plan: &Plan, template: &Template, deployed: Option<&Stack>) -> String {
    let lines = |checks: &[Check]| String::from_iter(checks.iter().map(|it| it.result.lines(&it.name)));
    let mut text = format!("Stack {} in {}\n{}", plain(&plan.stack), plan.region, lines(&plan.checks));
    for ClusterPlan { name, mode, checks, .. } in &plan.clusters {
        let mode = mode.map_or("leaving".to_owned(), |mode| format!("in {mode} mode"));
        text += &format!("\nCluster {}, {mode}\n{}", plain(name), lines(checks));
    }
    if !plan.ready {
        let failures = plan.failures();
        let (broken, unknown) = (counted(failures.broken, "check"), failures.unknown);
        return format!("{text}\nNot ready: {broken} failed, and {unknown} could not be made.\n");
    }
    for ((title, items), number) in steps(plan, template, deployed).into_iter().zip(1..) {
        text += &format!("\n{number}. {}\n", plain(&title));
        text.extend(items.iter().map(|item| format!("     {}\n", plain(item))));
    }
    text
}

fn steps(plan: &Plan, template: &Template, deployed: Option<&Stack>) -> Vec<(String, Vec<String>)> {
    let (stack, is_removal) = (&plan.stack, plan.parameters.is_empty());
    let commands = |pick: fn(&ClusterPlan) -> &Vec<Vec<String>>| {
        Vec::from_iter(plan.clusters.iter().flat_map(|cluster| pick(cluster).iter().map(|it| kubectl(cluster, it))))
    };
    let mut steps = Vec::new();
    if !is_removal {
        steps.push(("Apply the RBAC, in the folder that has its files:".to_owned(), commands(|it| &it.rbac.apply)));
    }
    if deployed.is_some_and(|it| is_removal || is_rolled_back(it)) {
        let why = if is_removal { "" } else { ", since its creation failed and it cannot be updated" };
        steps.push((format!("Delete the stack {stack}{why}."), Vec::new()));
    }
    if !is_removal {
        // Some tools keep a parameter that is left out, and others reset it.
        let is_worth_giving = |(name, value): &(&String, &String)| {
            let before = deployed.and_then(|it| it.parameters.get(*name));
            template.default_of(name).as_ref() != Some(*value) || before.is_some_and(|it| it != *value)
        };
        let parameters = plan.parameters.iter().filter(is_worth_giving).map(|(name, value)| format!("{name}={value}"));
        steps.push((format!("Deploy the stack {stack} with these parameters:"), parameters.collect()));
    }
    steps.extend(plan.forwarder.iter().map(|Forwarder { stack, region, action, .. }| match action {
        ForwarderAction::Delete => (format!("Delete the stack {stack} in {region}."), Vec::new()),
        ForwarderAction::Deploy => {
            let roles = Some(&plan.parameters["ControllerRoleArns"]).filter(|roles| !roles.is_empty());
            let trusted =
                format!("TrustedRoleArns=<output RoleArn>{}", roles.map_or(String::new(), |it| format!(",{it}")));
            let mut parameters = vec!["BusArn=<output AcceleratorBusArn>".to_owned(), trusted];
            let email = plan.parameters.get("NotificationEmail").filter(|email| !email.is_empty());
            parameters.extend(email.map(|email| format!("NotificationEmail={email}")));
            (format!("Deploy the forwarder as {stack} in {region}, with the first stack's outputs:"), parameters)
        }
    }));
    let deletions = commands(|it| &it.rbac.delete);
    if !deletions.is_empty() && (deployed.is_some() || is_removal) {
        steps.push(("Remove the RBAC that is not needed:".to_owned(), deletions));
    }
    steps
}

fn kubectl(cluster: &ClusterPlan, arguments: &[String]) -> String {
    let context = if cluster.has_context { String::new() } else { format!("--context <context of {}> ", cluster.name) };
    let is_plain = |word: &str| word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:=,@".contains(it));
    let quoted =
        arguments.iter().map(|it| if is_plain(it) { it.into() } else { shlex::try_quote(it).unwrap_or_default() });
    format!("kubectl {context}{}", Vec::from_iter(quoted).join(" "))
}
