//! The Ingresses and Services that are the controller's, gathered by the load balancer that they share.

use std::collections::BTreeMap;

use serde_json::Value;

pub const INGRESS_CLASS: &str = "alb";

/// The value of one of the controller's annotations, whose prefix depends on the object's kind.
pub fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    let prefix = match object["kind"].as_str() {
        Some("Ingress") => "alb.ingress.kubernetes.io/",
        _ => "service.beta.kubernetes.io/aws-load-balancer-",
    };
    object["metadata"]["annotations"][format!("{prefix}{name}")].as_str()
}

/// The items of an annotation that is a list.
pub fn listed<'a>(object: &'a Value, name: &str) -> Vec<&'a str> {
    annotation(object, name).unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty()).collect()
}

pub fn is_owned(object: &Value) -> bool {
    let spec = &object["spec"];
    match object["kind"].as_str() {
        Some("Ingress") => {
            let annotated = object["metadata"]["annotations"]["kubernetes.io/ingress.class"].as_str();
            annotated.or(spec["ingressClassName"].as_str()) == Some(INGRESS_CLASS)
        }
        Some("Service") => match spec["loadBalancerClass"].as_str() {
            Some(class) => class == "service.k8s.aws/nlb",
            None => matches!(annotation(object, "type"), Some("external" | "nlb-ip")),
        },
        _ => false,
    }
}

pub fn certificates(object: &Value) -> Vec<&str> {
    listed(object, if object["kind"] == "Ingress" { "certificate-arn" } else { "ssl-cert" })
}

/// `namespace/name`.
pub fn name_of(object: &Value) -> String {
    ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default()).join("/")
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub is_ingress: bool,
    /// The value of the stack tag.
    pub stack: String,
}

impl Owner {
    /// Of its tracking tags.
    pub fn prefix(&self) -> &'static str {
        if self.is_ingress { "ingress.k8s.aws" } else { "service.k8s.aws" }
    }

    pub fn finalizer(&self) -> String {
        if self.stack.contains('/') {
            format!("{}/resources", self.prefix())
        } else {
            format!("group.{}/{}", self.prefix(), self.stack)
        }
    }
}

#[derive(Default)]
pub struct Members<'a> {
    /// In the order of their rules.
    pub active: Vec<&'a Value>,
    /// Those that still have the finalizer, and are being deleted or belong elsewhere now.
    pub leaving: Vec<&'a Value>,
}

pub fn gather(objects: &[Value]) -> BTreeMap<Owner, Members<'_>> {
    let mut owners = BTreeMap::<Owner, Members>::new();
    for object in objects {
        let is_ingress = object["kind"] == "Ingress";
        let group = annotation(object, "group.name").filter(|_| is_ingress);
        let owner = Owner { is_ingress, stack: group.map_or_else(|| name_of(object), str::to_owned) };
        let owner = Some(owner).filter(|_| is_owned(object) && object["metadata"]["deletionTimestamp"].is_null());
        for finalizer in object["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            let stack = finalizer.strip_prefix("group.ingress.k8s.aws/").map_or_else(|| name_of(object), str::to_owned);
            let earlier = Owner { is_ingress, stack };
            if earlier.finalizer() == finalizer && owner.as_ref() != Some(&earlier) {
                owners.entry(earlier).or_default().leaving.push(object);
            }
        }
        if let Some(owner) = owner {
            owners.entry(owner).or_default().active.push(object);
        }
    }
    for members in owners.values_mut() {
        let order = |object| annotation(object, "group.order").and_then(|it| it.parse::<i32>().ok()).unwrap_or(0);
        members.active.sort_by_key(|object| (order(object), name_of(object)));
    }
    owners
}
