//! The Load Balancer Controller's settings that change desired state, read from its Deployment.

use std::collections::BTreeSet;

use undrift_core::{
    failure::{Failure, Result},
    model::Release,
};
use undrift_platform::cluster::{ControllerDeployment, ControllerProfile, InForce, settings_in_force};

use crate::{flags::Flags, model::Tags, releases};

pub const PROFILE: ControllerProfile = ControllerProfile {
    name: "Load Balancer Controller",
    label: ("app.kubernetes.io/name", "aws-load-balancer-controller"),
    shared_label_values: &[],
    repositories: &["aws-load-balancer-controller"],
    container_names: &["aws-load-balancer-controller", "controller"],
    reads_variables: false,
    is_tested: releases::is_tested,
};

const EXTERNAL_TAGS: &str = "external-managed-tags";
/// Those that change what it builds, or for which objects.
const SETTINGS: [&str; 5] = ["cluster-name", "default-tags", EXTERNAL_TAGS, "feature-gates", "watch-namespace"];

/// The values to use for settings that the Deployment does not state.
pub struct Defaults<'a> {
    pub cluster: &'a str,
    pub region: &'a str,
}

#[derive(Debug, PartialEq)]
pub struct Controller {
    pub release: Release,
    /// If it cannot be read, the name that EKS gives, which no other cluster's accelerator has in its tags.
    pub cluster: String,
    pub region: String,
    pub default_tags: Tags,
    /// Whether a spec's tags beat the default ones.
    pub spec_tags_win: bool,
    pub external_tags: BTreeSet<String>,
    /// Some of that list cannot be read.
    pub any_tag_may_be_external: bool,
    /// Why it is not reconciling accelerators, if it is not.
    pub stopped: Option<&'static str>,
}

impl Controller {
    /// The controller of the accelerators in `namespace`, or of those in any.
    pub fn read(deployments: &[ControllerDeployment], namespace: Option<&str>, defaults: &Defaults) -> Result<Self> {
        let in_charge = Vec::from_iter(deployments.iter().filter(|it| is_in_charge(it, namespace)));
        let remedy = "give each its own --watch-namespace";
        let InForce { settings, release, stopped } = settings_in_force(&in_charge, remedy, |deployment, release| {
            let flags = deployment.map(Flags::of).unwrap_or_default();
            for setting in SETTINGS {
                flags.unreadable(setting).try_for_each(|why| why.note_in(release, &format!("--{setting}")))?;
            }
            Self::with(&flags, defaults)
        })?;
        Ok(Self { release, stopped, ..settings })
    }

    fn with(flags: &Flags, defaults: &Defaults) -> Result<Self> {
        if let Some(other) = flags.last("aws-region").filter(|it| !it.is_empty() && *it != defaults.region) {
            return Err(Failure::new(format!(
                "the Load Balancer Controller works in {other} and undrift in {}; \
                 deploy undrift in the cluster's Region",
                defaults.region
            )));
        }
        Ok(Self {
            release: Release::default(),
            cluster: flags.last("cluster-name").unwrap_or(defaults.cluster).to_owned(),
            region: defaults.region.to_owned(),
            default_tags: flags.pairs("default-tags"),
            spec_tags_win: flags.gate("EnableDefaultTagsLowPriority") == Some(true),
            external_tags: flags.list(EXTERNAL_TAGS).collect(),
            any_tag_may_be_external: flags.unreadable(EXTERNAL_TAGS).next().is_some(),
            stopped: None,
        })
    }
}

/// Of the accelerators in `namespace`, or of those in any. If its gates cannot be read, it may be.
pub fn is_in_charge(deployment: &ControllerDeployment, namespace: Option<&str>) -> bool {
    let flags = Flags::of(deployment);
    let may_be_on = || flags.unreadable("feature-gates").next().is_some();
    flags.gate("GlobalAcceleratorController").unwrap_or_else(may_be_on)
        && watched_namespace(deployment).zip(namespace).is_none_or(|(watched, own)| watched == own)
}

/// `None` for all.
pub fn watched_namespace(deployment: &ControllerDeployment) -> Option<String> {
    Flags::of(deployment).last("watch-namespace").filter(|watched| !watched.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const GATE: &str = "--feature-gates=GlobalAcceleratorController=true";

    fn read(argument_lists: &[&[&str]], namespace: &str) -> Result<Controller> {
        let env = json!([
            {"name": "NAME", "value": "teal"},
            {"name": "HIDDEN", "valueFrom": {"secretKeyRef": {"name": "settings"}}},
        ]);
        let deployment = |args| {
            let container = json!({"image": "aws-load-balancer-controller:v3.0.0", "args": args, "env": env});
            json!({"kind": "Deployment", "spec": {"template": {"spec": {"containers": [container]}}}})
        };
        let deployments = PROFILE.among(&Vec::from_iter(argument_lists.iter().map(deployment))).unwrap();
        Controller::read(&deployments, Some(namespace), &Defaults { cluster: "eks", region: "eu-west-1" })
    }

    #[test]
    fn flags_take_both_forms_and_lists_add_up() {
        let args = [
            "--cluster-name",
            "blue",
            "--default-tags=a=1,b=x=y",
            "--default-tags",
            "c=3",
            "--external-managed-tags=d,e",
            GATE,
            "--feature-gates",
            "Other=false,EnableDefaultTagsLowPriority=True",
            "--cluster-name-suffix=no",
        ];
        let controller = read(&[&args], "shop").unwrap();
        assert_eq!(json!(controller.default_tags), json!({"a": "1", "b": "x=y", "c": "3"}));
        assert_eq!((controller.cluster.as_str(), json!(controller.external_tags)), ("blue", json!(["d", "e"])));
        assert!(controller.spec_tags_win && controller.stopped.is_none());
    }

    #[test]
    fn a_tag_may_hold_commas_and_quotes() {
        let args =
            [r#"--default-tags="a=1,2","b=""3""""#, "--default-tags=c=4,5", r#"--external-managed-tags="d,e",f"#];
        let controller = read(&[&[&args[..], &[GATE]].concat()], "shop").unwrap();
        assert_eq!(json!(controller.default_tags), json!({"a": "1,2", "b": "\"3\"", "c": "4,5"}));
        assert_eq!(json!(controller.external_tags), json!(["d,e", "f"]));
    }

    #[test]
    fn only_a_controller_with_the_gate_on_that_watches_the_namespace_counts() {
        let (shop, other) = ([GATE, "--cluster-name=a", "--watch-namespace=shop"], [GATE, "--watch-namespace=other"]);
        assert_eq!(read(&[&shop, &other, &["--cluster-name=c"]], "shop").unwrap().cluster, "a");
        assert!(read(&[&shop], "other").unwrap().stopped.is_some());
        assert!(read(&[&shop, &[GATE]], "shop").unwrap_err().message.contains("several"));
    }

    #[test]
    fn an_argument_that_cannot_be_read_makes_the_release_untested_only_if_it_may_be_a_setting() {
        let cases: [(&[&str], &str, Option<&str>); 8] = [
            (&[GATE, "--cluster-name=$(NAME)"], "teal", None),
            (&[GATE, "--cluster-name", "$(NAME)"], "teal", None),
            (&[GATE, "--cluster-name=a", "--aws-vpc-id=$(HIDDEN)", "--aws-region", "$(HIDDEN)"], "a", None),
            (&[GATE, "--cluster-name=a", "--cluster-name=$(HIDDEN)"], "eks", Some("--cluster-name")),
            (&[GATE, "--cluster-name", "$(HIDDEN)"], "eks", Some("--cluster-name")),
            (&[GATE, "--cluster-name=a", "--default-tags=cost=$(HIDDEN)"], "a", Some("--default-tags")),
            (&["--cluster-name=a", "--feature-gates=$(HIDDEN)"], "a", Some("--feature-gates")),
            (&[GATE, "--cluster-name=a", "$(HIDDEN)"], "a", Some("--external-managed-tags")),
        ];
        for (args, cluster, unread) in cases {
            let controller = read(&[args], "shop").unwrap();
            assert_eq!((&*controller.cluster, controller.stopped), (cluster, None), "{args:?}");
            let why = controller.release.why_untested;
            assert_eq!(why.is_some(), unread.is_some(), "{args:?}: {why:?}");
            assert!(why.zip(unread).is_none_or(|(why, flag)| why.contains(flag)), "{args:?}");
        }
    }
}
