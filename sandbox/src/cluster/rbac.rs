//! The RBAC that undrift ships, so that the sandbox grants exactly what a user's cluster would.

use serde_json::Value;

use super::api::{Status, Target};
use crate::{Mode, manifests};

/// The group that the EKS access entry gives undrift's role.
pub const GROUP: &str = "undrift";

const READ: &str = include_str!("../../../infra/rbac.yaml");
const ENFORCE: &str = include_str!("../../../infra/rbac-enforce.yaml");

/// The roles and bindings of a mode.
pub fn granted(mode: Mode) -> anyhow::Result<Vec<Value>> {
    let mut objects = manifests::parse(READ)?;
    if mode == Mode::Enforce {
        objects.extend(enforce_only()?);
    }
    Ok(objects)
}

pub fn enforce_only() -> anyhow::Result<Vec<Value>> {
    manifests::parse(ENFORCE)
}

/// The rules of the ClusterRoles that are bound to [`GROUP`].
pub struct Rules(Vec<Value>);

impl Rules {
    pub fn new(objects: &[Value]) -> Rules {
        let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        let bound: Vec<_> = of_kind("ClusterRoleBinding")
            .filter(|binding| items(&binding["subjects"]).any(|it| it["kind"] == "Group" && it["name"] == GROUP))
            .map(|binding| &binding["roleRef"]["name"])
            .collect();
        let roles = of_kind("ClusterRole").filter(|role| bound.contains(&&role["metadata"]["name"]));
        Rules(roles.flat_map(|role| items(&role["rules"])).cloned().collect())
    }

    pub fn authorize(&self, verb: &str, target: &Target) -> Result<(), Status> {
        let Target { group, resource, subresource, name, .. } = target;
        let resource = if subresource.is_empty() { resource.clone() } else { format!("{resource}/{subresource}") };
        let allows = |rule: &Value| {
            let lists = |field: &str, wanted: &str| items(&rule[field]).any(|it| it == wanted || it == "*");
            lists("verbs", verb)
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
