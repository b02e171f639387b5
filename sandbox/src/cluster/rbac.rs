//! The RBAC that undrift ships, so that the sandbox grants exactly what a user's cluster would.

use serde_json::{Value, json};

use super::api::{Status, Target};
use crate::manifests::{self, CONTROLLER_NAMESPACE};
use crate::mode::Mode;

/// The group that the EKS access entry gives undrift's role.
pub const GROUP: &str = "undrift";

const READ: &str = include_str!("../../infra/rbac.yaml");
const ENFORCE: &str = include_str!("../../infra/rbac-enforce.yaml");
const CONTROLLER: &str = include_str!("../../infra/rbac-controller.yaml");
const LOAD_BALANCERS: &str = include_str!("../../infra/rbac-load-balancers.yaml");
const LOAD_BALANCERS_ENFORCE: &str = include_str!("../../infra/rbac-load-balancers-enforce.yaml");
const KARPENTER: &str = include_str!("../../infra/rbac-karpenter.yaml");

/// The settings that decide which files are applied.
#[derive(Clone, Copy)]
pub struct Rights {
    pub mode: Mode,
    pub audits_karpenter: bool,
    pub watches_load_balancers: bool,
}

impl Rights {
    pub fn granted(self) -> anyhow::Result<Vec<Value>> {
        // As `make deploy` applies it, in the Gateway API Controller's namespace.
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": CONTROLLER_NAMESPACE}});
        let mut for_settings = manifests::parse(CONTROLLER)?;
        for object in &mut for_settings {
            object["metadata"]["namespace"] = CONTROLLER_NAMESPACE.into();
        }
        Ok([self.objects(true)?, vec![namespace], for_settings].concat())
    }

    pub fn withheld(self) -> anyhow::Result<Vec<Value>> {
        self.objects(false)
    }

    fn objects(self, granted: bool) -> anyhow::Result<Vec<Value>> {
        let files = [
            (READ, true),
            (ENFORCE, self.mode == Mode::Enforce),
            (KARPENTER, self.audits_karpenter),
            (LOAD_BALANCERS, self.watches_load_balancers),
            (LOAD_BALANCERS_ENFORCE, self.watches_load_balancers && self.mode == Mode::Enforce),
        ];
        let chosen = files.into_iter().filter(|(_, is_granted)| *is_granted == granted);
        Ok(chosen.map(|(file, _)| manifests::parse(file)).collect::<anyhow::Result<Vec<_>>>()?.concat())
    }
}

/// The rules of the roles that are bound to [`GROUP`], each with its namespace if it is confined to one.
pub struct Rules(Vec<(Value, Value)>);

impl Rules {
    pub fn new(objects: &[Value]) -> Rules {
        let is_ours = |subject: &Value| subject["kind"] == "Group" && subject["name"] == GROUP;
        let mut rules = Vec::new();
        for binding in objects.iter().filter(|object| items(&object["subjects"]).any(is_ours)) {
            let (reference, namespace) = (&binding["roleRef"], &binding["metadata"]["namespace"]);
            let is_bound =
                |role: &&Value| role["kind"] == reference["kind"] && role["metadata"]["name"] == reference["name"];
            let bound = objects.iter().filter(is_bound).flat_map(|role| items(&role["rules"]));
            rules.extend(bound.map(|rule| (namespace.clone(), rule.clone())));
        }
        Rules(rules)
    }

    pub fn authorize(&self, verb: &str, target: &Target) -> Result<(), Status> {
        let Target { group, resource, subresource, name, .. } = target;
        let resource = if subresource.is_empty() { resource.clone() } else { format!("{resource}/{subresource}") };
        let allows = |(namespace, rule): &(Value, Value)| {
            let lists = |field: &str, wanted: &str| items(&rule[field]).any(|it| it == wanted || it == "*");
            (namespace.is_null() || *namespace == target.namespace)
                && lists("verbs", verb)
                && lists("apiGroups", group)
                && lists("resources", &resource)
                && (rule["resourceNames"].is_null() || lists("resourceNames", name))
        };
        if self.0.iter().any(allows) {
            return Ok(());
        }
        let refusal = format!("User {GROUP:?} cannot {verb} resource {resource:?} in API group {group:?}");
        Err(Status::new(403, format!("{} is forbidden: {refusal}", target.resource)))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
