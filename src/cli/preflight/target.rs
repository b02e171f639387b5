//! What the stack is to become: the parameters that were given, over those that it has.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use undrift_audits::stacks::Stack;
use undrift_core::policy::Mode;
use undrift_platform::settings::{WatchedCluster, all_clusters};

use super::{
    places::arrange,
    template::{Parameters, Template},
};
use crate::cli::deployment::names_in;

const ADDITIONAL: &str = "AdditionalClusters";

pub struct Target {
    pub stack: String,
    pub region: String,
    pub parameters: Parameters,
    /// If so, they are passed as they are.
    pub are_roles_given: bool,
    /// `ClusterName` comes first. There are none if the stack is to be removed.
    pub watched: Vec<WatchedCluster>,
    /// Those that the deployed stack watches.
    pub watched_before: Vec<String>,
    /// Those that the deployed stack repairs.
    pub enforced_before: Vec<String>,
    /// Those that are to lose their RBAC.
    pub leaving: Vec<String>,
}

impl Target {
    /// `cluster` is the deployed stack's `ClusterName`. With no `given`, the stack is to be removed.
    pub fn new(
        template: &Template,
        stack: &str,
        region: &str,
        cluster: &str,
        deployed: Option<&Stack>,
        given: Option<Parameters>,
    ) -> Result<Self> {
        // One whose creation never began has no parameters.
        let deployed = deployed.filter(|it| !it.parameters.is_empty());
        let with_rbac = deployed.map_or(vec![cluster.to_owned()], clusters_of);
        match with_rbac.iter().position(|it| it == cluster) {
            Some(0) => {}
            Some(_) => bail!(
                "{cluster} is one of the AdditionalClusters of {stack}; name its first cluster, {}, and change that list",
                with_rbac[0]
            ),
            None => bail!("the stack {stack} is not undrift's for {cluster}; name another with --stack or STACK=NAME"),
        }
        // The settings of a stack that never came up may be why it did not.
        let working = deployed.filter(|it| !is_rolled_back(it));
        let watched_before = working.map(clusters_of).unwrap_or_default();
        let are_roles_given = given.iter().any(|it| !value(it, "ControllerRoleArns").is_empty());
        let (parameters, watched) = match given {
            Some(given) => settle(template, cluster, working.map(|it| &it.parameters), given)?,
            None => Default::default(),
        };
        for (place, WatchedCluster { name, .. }) in watched.iter().enumerate() {
            ensure!(
                place > 0 || name == cluster || deployed.is_some(),
                "there is no stack {stack} in which {name} could replace {cluster}; leave ClusterName out"
            );
            ensure!(
                watched_before.iter().position(|it| it == name).is_none_or(|before| (before == 0) == (place == 0)),
                "{name} cannot move between ClusterName and {ADDITIONAL} in one update, since its two access entries \
                 would collide; deploy once without it"
            );
        }
        // Such a release has not noted in the table whose its items are, so the new cluster would get them.
        let predates_fleets = working.is_some_and(|it| !it.parameters.contains_key(ADDITIONAL));
        ensure!(
            !predates_fleets || watched.first().is_none_or(|it| it.name == cluster),
            "{stack} is from an earlier release; upgrade it and let it run once before you change its ClusterName"
        );
        let before = working.and_then(|it| settle(template, cluster, Some(&it.parameters), Parameters::new()).ok());
        let before = before.into_iter().flat_map(|(_, watched)| watched);
        let enforced_before = before.filter(|it| it.mode == Mode::Enforce).map(|it| it.name).collect();
        let is_leaving = |name: &String| watched.iter().all(|it| it.name != *name);
        let leaving = with_rbac.into_iter().filter(is_leaving).collect();
        let (stack, region) = (stack.to_owned(), region.to_owned());
        Ok(Self { stack, region, parameters, are_roles_given, watched, watched_before, enforced_before, leaving })
    }

    pub fn parameter(&self, name: &str) -> &str {
        value(&self.parameters, name)
    }

    pub fn is_removal(&self) -> bool {
        self.watched.is_empty()
    }
}

/// `ClusterName` comes first. It is empty for a stack that is not undrift's.
pub fn clusters_of(stack: &Stack) -> Vec<String> {
    let is_ours =
        ["ClusterName", "ControllerRoleArns", "SweepMode"].iter().all(|it| stack.parameters.contains_key(*it));
    let additional = names_in(value(&stack.parameters, ADDITIONAL));
    let all = [value(&stack.parameters, "ClusterName")].into_iter().chain(additional);
    all.filter(|name| is_ours && !name.is_empty()).map(str::to_owned).collect()
}

/// Its creation failed, and it can only be deleted.
pub fn is_rolled_back(stack: &Stack) -> bool {
    ["ROLLBACK_COMPLETE", "ROLLBACK_FAILED"].contains(&stack.status.as_str())
}

fn settle(
    template: &Template,
    cluster: &str,
    kept: Option<&Parameters>,
    given: Parameters,
) -> Result<(Parameters, Vec<WatchedCluster>)> {
    let kept = Parameters::from_iter(kept.cloned().into_iter().flatten().filter(|(name, _)| template.has(name)));
    let mut parameters = Parameters::from([("ClusterName".to_owned(), cluster.to_owned())]);
    parameters.extend(["Mode", "Architecture"].map(|it| (it.to_owned(), template.default_of(it).unwrap_or_default())));
    parameters.extend(kept.clone().into_iter().chain(given));
    let has = |parameters: &Parameters, name| !value(parameters, name).is_empty();
    ensure!(!has(&parameters, "SubnetIds") || has(&parameters, "SecurityGroupIds"), "SubnetIds needs SecurityGroupIds");
    if has(&kept, "SubnetIds") && !has(&parameters, "SubnetIds") {
        parameters.insert("KeepVpcPermissions".to_owned(), "true".to_owned());
    }

    let mode = value(&parameters, "Mode").parse().unwrap_or(Mode::Audit);
    let first = WatchedCluster { name: value(&parameters, "ClusterName").to_owned(), mode };
    let wanted = value(&parameters, ADDITIONAL).to_owned();
    let mut seen = BTreeSet::from([first.name.as_str()]);
    if let Some(name) = names_in(&wanted).find(|it| !seen.insert(*it)) {
        bail!("{name} is named twice; name each cluster once, in ClusterName or in {ADDITIONAL}");
    }
    let arranged = arrange(value(&kept, ADDITIONAL), &wanted)?;
    let watched = all_clusters(&first, &arranged).with_context(|| {
        format!("{ADDITIONAL} is {wanted:?}; write NAME, NAME:audit or NAME:enforce, separated by commas")
    })?;
    parameters.entry(ADDITIONAL.to_owned()).and_modify(|list| *list = arranged);
    Ok((parameters, watched))
}

fn value<'a>(parameters: &'a Parameters, name: &str) -> &'a str {
    parameters.get(name).map_or("", String::as_str)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    fn parameters(words: &str) -> Parameters {
        Template::shipped().parse_parameters(&Vec::from_iter(words.split_whitespace().map(str::to_owned))).unwrap()
    }

    pub fn stack(name: &str, words: &str) -> Stack {
        let parameters = parameters(&format!("ClusterName=prod ControllerRoleArns= SweepMode=enforce {words}"));
        Stack { name: name.to_owned(), status: "UPDATE_COMPLETE".to_owned(), parameters, ..Stack::default() }
    }

    pub fn target(deployed: Option<&Stack>, given: Option<&str>) -> Result<Target> {
        Target::new(&Template::shipped(), "undrift-prod", "us-east-1", "prod", deployed, given.map(parameters))
    }

    fn after(deployed: &str, given: &str) -> Result<Target> {
        target(Some(&stack("undrift-prod", deployed)), Some(given))
    }

    #[test]
    fn each_cluster_has_its_own_mode_under_the_stacks_and_one_that_is_left_out_leaves() {
        let deployed = "Mode=enforce AdditionalClusters=blue,green,red:enforce";
        let modes = |target: &Target| Vec::from_iter(target.watched.iter().map(|it| it.mode == Mode::Enforce));
        let target = after(deployed, "AdditionalClusters=red,blue:enforce").unwrap();
        assert_eq!((target.parameter(ADDITIONAL), modes(&target)), ("blue:enforce,,red", vec![true, true, false]));
        assert_eq!(target.leaving, ["green"]);
        assert_eq!(modes(&after(deployed, "Mode=audit").unwrap()), [false; 4]);
    }

    #[test]
    fn a_stack_that_was_rolled_back_passes_on_no_setting_and_its_clusters_lose_their_rbac() {
        let failed = stack("undrift-prod", "CreateTrail=true AdditionalClusters=blue");
        let target = target(Some(&Stack { status: "ROLLBACK_COMPLETE".to_owned(), ..failed }), Some("")).unwrap();
        assert_eq!((target.parameter("CreateTrail"), target.watched.len()), ("", 1));
        assert_eq!(target.leaving, ["blue"]);
    }

    #[test]
    fn the_first_cluster_can_be_replaced_by_one_that_is_not_in_the_list() {
        let target = after("AdditionalClusters=blue", "ClusterName=green").unwrap();
        assert_eq!((target.watched[0].name.as_str(), target.leaving), ("green", vec!["prod".to_owned()]));
    }

    #[test]
    fn a_list_that_cloudformation_would_fail_on_is_refused() {
        for (deployed, given, expected) in [
            ("", "AdditionalClusters=blue,blue:enforce", "blue is named twice"),
            ("", "AdditionalClusters=prod", "prod is named twice"),
            ("", "AdditionalClusters=blue:on", "write NAME, NAME:audit"),
            ("AdditionalClusters=blue", "ClusterName=blue AdditionalClusters=", "blue cannot move"),
            ("", "ClusterName=blue AdditionalClusters=prod", "prod cannot move"),
            ("ClusterName=blue AdditionalClusters=prod", "", "name its first cluster, blue"),
            ("ClusterName=blue", "", "not undrift's for prod"),
            ("", "ClusterName=blue", "from an earlier release"),
            ("", "SubnetIds=subnet-1", "needs SecurityGroupIds"),
        ] {
            let error = after(deployed, given).err().map(|it| it.to_string()).unwrap_or_default();
            assert!(error.contains(expected), "{given}: {error}");
        }
    }
}
