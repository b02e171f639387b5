//! Decides whether the stack can be deployed, with which parameters, and what goes with it.

use serde::Serialize;
use undrift_core::policy::Mode;
use undrift_platform::settings::WatchedCluster;

use super::{
    observe::{Observed, ObservedCluster},
    rbac::Rbac,
    roles::{self, Roles},
    target::{Target, clusters_of, is_rolled_back},
    template::{Parameters, Template},
};
use crate::cli::{
    Exit,
    checks::{CheckResult, Failures},
};

/// Global Accelerator's events arise only there.
pub const ACCELERATOR_REGION: &str = "us-west-2";
const VARIABLES_BYTES: usize = 4096;

/// What `-o json` prints.
#[derive(Serialize)]
pub struct Plan {
    version: u32,
    pub ready: bool,
    pub stack: String,
    pub region: String,
    /// Those that concern no single cluster.
    pub checks: Vec<Check>,
    /// None if the stack is to be removed.
    pub parameters: Parameters,
    pub clusters: Vec<ClusterPlan>,
    /// None if there is nothing to do about one.
    pub forwarder: Option<Forwarder>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    #[serde(flatten)]
    pub result: CheckResult,
}

#[derive(Serialize)]
pub struct ClusterPlan {
    pub name: String,
    /// None for one that is leaving.
    pub mode: Option<&'static str>,
    pub checks: Vec<Check>,
    /// If not, its commands name no context, and are not to be run as they are.
    pub has_context: bool,
    pub rbac: Rbac,
}

#[derive(Serialize)]
pub struct Forwarder {
    pub stack: String,
    pub region: &'static str,
    pub action: ForwarderAction,
    /// Without it, some accelerator's repair waits for a tick.
    is_needed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ForwarderAction {
    Deploy,
    Delete,
}

fn check(name: &str, result: CheckResult) -> Check {
    Check { name: name.to_owned(), result }
}

impl Plan {
    pub fn new(template: &Template, target: &Target, observed: &Observed) -> Self {
        let (roles, mut parameters, mut checks) = (Roles::new(target, observed), target.parameters.clone(), Vec::new());
        if !target.is_removal() {
            parameters.insert(roles::PARAMETER.to_owned(), roles.value());
            let too_long = roles.check_length(template.max_length(roles::PARAMETER));
            checks.push(check("settings", too_long.unwrap_or_else(|| check_size(template, target, &parameters))));
        }
        for (region, trail) in &observed.trails {
            let result = trail.as_ref().map_or_else(CheckResult::unknown, |it| it.check("set CreateTrail=true"));
            checks.push(check(&format!("trail in {region}"), result.into_note()));
        }
        if let Err(failure) = &observed.stacks {
            let text = format!("cannot tell whether another stack watches these clusters: {failure}");
            checks.push(check("other stacks", CheckResult::note(text)));
        }
        if let (Err(failure), true) = (&observed.has_forwarder, target.is_removal()) {
            let stack = Forwarder::stack_name(target);
            let text =
                format!("if there is a stack {stack} in {ACCELERATOR_REGION}, it is left for you to delete: {failure}");
            checks.push(check("forwarder", CheckResult::note(text)));
        }

        let watched = target.watched.iter().map(|cluster| ClusterPlan::watched(cluster, target, observed, &roles));
        let clusters =
            watched.chain(target.leaving.iter().map(|it| ClusterPlan::leaving(it, target, observed))).collect();
        let (stack, region, forwarder) =
            (target.stack.clone(), target.region.clone(), Forwarder::new(target, observed));
        let plan = Self { version: 1, ready: false, stack, region, checks, parameters, clusters, forwarder };
        Self { ready: plan.failures().exit() == Exit::Fine, ..plan }
    }

    pub fn failures(&self) -> Failures {
        let checks = self.checks.iter().chain(self.clusters.iter().flat_map(|cluster| &cluster.checks));
        checks.fold(Failures::default(), |failures, check| failures.with(&check.result))
    }
}

impl ClusterPlan {
    fn new(name: &str, mode: Option<Mode>, checks: Vec<Check>) -> Self {
        let mode = mode.map(|mode| if mode == Mode::Enforce { "enforce" } else { "audit" });
        Self { name: name.to_owned(), mode, checks, has_context: false, rbac: Rbac::default() }
    }

    fn watched(watched: &WatchedCluster, target: &Target, observed: &Observed, roles: &Roles) -> Self {
        let (WatchedCluster { name, mode }, region) = (watched, &target.region);
        let only = |result| Self::new(name, Some(*mode), vec![check("cluster", result)]);
        let cluster = match &observed.clusters[name] {
            Err(failure) => return only(CheckResult::unknown(failure)),
            Ok(None) => {
                let cause = format!("there is no EKS cluster {name} in {region}");
                return only(CheckResult::broken(cause, "check the name and the Region, or take it out of the stack"));
            }
            Ok(Some(cluster)) if !["ACTIVE", "UPDATING"].contains(&cluster.description.status.as_str()) => {
                return only(CheckResult::broken(
                    format!("it is {}", cluster.description.status),
                    "wait until it is ACTIVE",
                ));
            }
            Ok(Some(cluster)) => cluster,
        };
        let controllers =
            cluster.contents.as_ref().map_or_else(CheckResult::unknown, |it| roles.check(watched, &it.controllers));
        let mut checks = vec![
            check("authentication mode", cluster.description.check_authentication_mode(name, region)),
            check("endpoint", check_endpoint(cluster, target)),
            check("controllers", controllers),
        ];
        if *mode == Mode::Enforce && !cluster.description.has_admission_policies() {
            let cause = "enforce mode needs ValidatingAdmissionPolicy";
            checks.push(check("version", CheckResult::broken(cause, "upgrade to Kubernetes 1.30 or later")));
        }
        if let Some(other) = other_stack_of(name, target, observed) {
            let result = CheckResult::broken(
                format!("the stack {other} watches it already, and two would not share their locks and holds"),
                format!("take it out of that stack first, or name that stack with --stack or STACK={other}"),
            );
            // Refusing would not make it any better, and would keep both from being upgraded.
            checks.push(check(
                "other stack",
                if target.watched_before.contains(name) { result.into_note() } else { result },
            ));
        }
        checks.extend(check_context(cluster, name, region));
        let rbac = Rbac::new(cluster, Some(*mode), &|name| target.parameter(name) == "true");
        Self { has_context: cluster.kubectl_flags.is_some(), rbac, ..Self::new(name, Some(*mode), checks) }
    }

    /// Nothing stops it from leaving, since without an access entry its RBAC grants nothing.
    fn leaving(name: &str, target: &Target, observed: &Observed) -> Self {
        let keeps_rbac =
            |why: String| Self::new(name, None, vec![check("RBAC", CheckResult::note(format!("it stays: {why}")))]);
        match (&observed.clusters[name], other_stack_of(name, target, observed)) {
            (_, Some(other)) => keeps_rbac(format!("the stack {other} watches this cluster")),
            _ if observed.stacks.is_err() && !target.watched_before.iter().any(|it| it == name) => {
                keeps_rbac("another stack may watch this cluster".to_owned())
            }
            (Err(failure), _) => keeps_rbac(failure.to_string()),
            (Ok(None), _) => Self::new(name, None, Vec::new()),
            (Ok(Some(cluster)), _) => Self {
                has_context: cluster.kubectl_flags.is_some(),
                rbac: Rbac::new(cluster, None, &|_| false),
                ..Self::new(name, None, Vec::from_iter(check_context(cluster, name, &target.region)))
            },
        }
    }
}

impl Forwarder {
    pub fn stack_name(target: &Target) -> String {
        format!("{}-forwarder-{}", target.stack, target.region)
    }

    pub fn is_needed(target: &Target, observed: &Observed) -> bool {
        let mut contents = target.watched.iter().filter_map(|cluster| observed.contents(&cluster.name));
        target.region != ACCELERATOR_REGION
            && match target.parameter("AcceleratorForwarder") {
                "true" => true,
                "false" => false,
                _ => contents.any(|it| it.has_accelerators),
            }
    }

    fn new(target: &Target, observed: &Observed) -> Option<Self> {
        // A Region that is closed to us is no news to those who need no forwarder in it.
        let (is_needed, exists) = (Self::is_needed(target, observed), observed.has_forwarder == Ok(true));
        let is_unwanted = target.is_removal() || target.parameter("AcceleratorForwarder") == "false";
        // One that exists has to learn of new roles, even while there is nothing to forward.
        let action = if is_unwanted { ForwarderAction::Delete } else { ForwarderAction::Deploy };
        (is_needed || exists).then(|| Self {
            stack: Self::stack_name(target),
            region: ACCELERATOR_REGION,
            action,
            is_needed,
        })
    }
}

/// A limit on each parameter would have to refuse many settings that fit.
fn check_size(template: &Template, target: &Target, parameters: &Parameters) -> CheckResult {
    match template.bytes_of_variables(&target.stack, parameters) {
        bytes if bytes > VARIABLES_BYTES => CheckResult::broken(
            format!("they take up to {bytes} bytes, and Lambda allows a function's variables {VARIABLES_BYTES}"),
            "shorten BreakGlassRoleArns or AuditStacks, in which * stands for any text",
        ),
        _ => CheckResult::ok("they fit in the function's variables"),
    }
}

fn check_endpoint(cluster: &ObservedCluster, target: &Target) -> CheckResult {
    match (target.parameter("SubnetIds"), cluster.description.is_open_to_lambda) {
        ("", true) => CheckResult::ok("public"),
        ("", false) => CheckResult::broken(
            "it is private or admits only some addresses, so the function has to run in a VPC",
            "set SubnetIds and SecurityGroupIds",
        ),
        _ => CheckResult::ok("the function is in a VPC; `undrift doctor` will tell whether it gets through"),
    }
}

fn check_context(cluster: &ObservedCluster, name: &str, region: &str) -> Option<Check> {
    let result = CheckResult::broken(
        format!("none leads to {}", cluster.description.endpoint),
        format!("aws eks update-kubeconfig --name {name} --region {region}"),
    );
    cluster.kubectl_flags.is_none().then(|| check("kubectl context", result.into_note()))
}

fn other_stack_of<'a>(cluster: &str, target: &Target, observed: &'a Observed) -> Option<&'a str> {
    let mut others = observed.stacks.iter().flatten().filter(|it| it.name != target.stack && !is_rolled_back(it));
    others.find(|stack| clusters_of(stack).iter().any(|it| it == cluster)).map(|stack| stack.name.as_str())
}

#[cfg(test)]
mod tests;
