//! The Load Balancer Controller's settings that change desired state, read from its Deployment.

use std::collections::BTreeSet;

use super::model::Tags;
use crate::{
    cluster::{Container, Deployment, settings_in_force},
    failure::{Failure, Result},
    release::{Release, Version},
};

pub const CONTAINERS: [&str; 2] = ["aws-load-balancer-controller", "controller"];

/// What the function knows of the cluster, for all that the Deployment leaves unsaid.
pub struct Defaults<'a> {
    pub cluster: &'a str,
    pub region: &'a str,
}

#[derive(Debug, PartialEq)]
pub struct Controller {
    pub release: Release,
    pub cluster: String,
    pub region: String,
    pub default_tags: Tags,
    /// Whether a spec's tags beat the default ones.
    pub spec_tags_win: bool,
    pub external_tags: BTreeSet<String>,
    /// Before v3.1 a reference into another namespace never resolves.
    pub crosses_namespaces: bool,
    /// Why it is not looking after accelerators, if it is not.
    pub stopped: Option<&'static str>,
}

impl Controller {
    /// The controller of the accelerators in `namespace`, or of those in any.
    pub fn read(deployments: &[Deployment], namespace: Option<&str>, defaults: &Defaults) -> Result<Self> {
        let in_charge: Vec<&Deployment> = deployments.iter().filter(|it| is_in_charge(it, namespace)).collect();
        let remedy = "give each its own --watch-namespace";
        settings_in_force(&in_charge, remedy, |deployment, stopped| {
            Self::with(&deployment.map(Flags::of).unwrap_or_default(), defaults, stopped)
        })
    }

    fn with(flags: &Flags, defaults: &Defaults, stopped: Option<&'static str>) -> Result<Self> {
        let mut values =
            ["cluster-name", "default-tags", "external-managed-tags"].into_iter().flat_map(|name| flags.all(name));
        if let Some(value) = values.find(|value| value.contains("$(")) {
            return Err(Failure::new(format!(
                "the Load Balancer Controller's argument {value:?} depends on a variable; give it a literal value"
            )));
        }
        let region = flags.last("aws-region").filter(|region| !region.is_empty() && !region.contains("$("));
        if let Some(other) = region.filter(|region| *region != defaults.region) {
            return Err(Failure::new(format!(
                "the Load Balancer Controller works in {other} and undrift in {}; \
                 deploy undrift in the cluster's Region",
                defaults.region
            )));
        }
        let release = Release::of_image(flags.container.map_or("", |it| &it.image), |it| it == Version(3, 5, 0));
        Ok(Self {
            cluster: flags.last("cluster-name").unwrap_or(defaults.cluster).to_owned(),
            region: defaults.region.to_owned(),
            default_tags: flags.pairs("default-tags"),
            spec_tags_win: flags.is_on("EnableDefaultTagsLowPriority"),
            external_tags: flags.all("external-managed-tags").into_iter().flat_map(csv_fields).collect(),
            crosses_namespaces: release.version.is_none_or(|version| version >= Version(3, 1, 0)),
            release,
            stopped,
        })
    }
}

/// Of the accelerators in `namespace`, or of those in any.
pub fn is_in_charge(deployment: &Deployment, namespace: Option<&str>) -> bool {
    let flags = Flags::of(deployment);
    let watched = flags.last("watch-namespace").filter(|watched| !watched.is_empty());
    flags.is_on("GlobalAcceleratorController") && watched.zip(namespace).is_none_or(|(watched, own)| watched == own)
}

#[derive(Default)]
struct Flags<'a> {
    container: Option<&'a Container>,
}

impl<'a> Flags<'a> {
    fn of(deployment: &'a Deployment) -> Self {
        Self { container: deployment.container(&CONTAINERS) }
    }

    /// Each value of a flag, given as `--name=value` or as `--name value`.
    fn all(&self, name: &str) -> Vec<&'a str> {
        let words: Vec<&str> =
            self.container.iter().flat_map(|it| it.command.iter().chain(&it.args)).map(String::as_str).collect();
        let value_at = |index: usize| match words[index].strip_prefix("--")?.strip_prefix(name)? {
            "" => words.get(index + 1).copied(),
            rest => rest.strip_prefix('='),
        };
        (0..words.len()).filter_map(value_at).collect()
    }

    fn last(&self, name: &str) -> Option<&'a str> {
        self.all(name).pop()
    }

    /// A value with a single equals sign is one pair, whatever commas it has.
    fn pairs(&self, name: &str) -> Tags {
        let items = self.all(name).into_iter().flat_map(|list| match list.matches('=').count() {
            1 => vec![list.trim_matches('"').to_owned()],
            _ => csv_fields(list),
        });
        items.filter_map(|item| item.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()))).collect()
    }

    fn is_on(&self, gate: &str) -> bool {
        let gates = self.all("feature-gates").into_iter().flat_map(|list| list.split(','));
        let set = gates.filter_map(|item| item.split_once('=')).rfind(|(name, _)| name.trim() == gate);
        set.is_some_and(|(_, value)| ["1", "t", "true"].contains(&value.trim().to_lowercase().as_str()))
    }
}

/// The controller reads its lists of tags as a line of CSV, and does not start if one is malformed.
fn csv_fields(line: &str) -> Vec<String> {
    let record = csv::ReaderBuilder::new().has_headers(false).from_reader(line.as_bytes()).into_records().next();
    record.and_then(Result::ok).iter().flatten().filter(|field| !field.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const GATE: &str = "--feature-gates=GlobalAcceleratorController=true";

    fn read(argument_lists: &[&[&str]], namespace: &str) -> Result<Controller> {
        let deployment =
            |args| json!({"spec": {"template": {"spec": {"containers": [{"image": "lbc:v3.0.1", "args": args}]}}}});
        let deployments: Vec<Deployment> =
            serde_json::from_value(argument_lists.iter().map(deployment).collect()).unwrap();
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
        assert!(controller.spec_tags_win && !controller.crosses_namespaces && controller.stopped.is_none());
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
        assert!(read(&[&[GATE, "--cluster-name=$(NAME)"]], "shop").unwrap_err().message.contains("literal"));
    }
}
