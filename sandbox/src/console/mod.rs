//! Helpers with which tests act as a person at a terminal: resources are found by name, and a failed call panics.

mod accelerator;
mod load_balancer;
mod load_balancer_state;
mod normalized_state;

use serde_json::{Value, json};

pub use self::load_balancer_state::LoadBalancerState;
pub use self::normalized_state::NormalizedState;
use crate::aws::{ApiError, Aws, Caller, without_nulls};

#[derive(Clone)]
pub struct Console {
    aws: Aws,
    caller: Caller,
}

impl Console {
    pub fn new(aws: &Aws, caller: Caller) -> Console {
        Console { aws: aws.clone(), caller }
    }

    /// Waits for earlier transitions first, as a person would. The one that it starts is left running.
    pub fn try_change(&self, operation: &str, input: Value) -> Result<Value, ApiError> {
        self.aws.settle();
        self.aws.lattice(self.caller, operation, without_nulls(input))
    }

    #[track_caller]
    pub fn change(&self, operation: &str, input: Value) -> Value {
        expect(operation, self.try_change(operation, input))
    }

    /// Changes `resource`, which is a reply that has its ARN. The call's identifiers are filled in from that.
    #[track_caller]
    pub fn edit(&self, operation: &str, resource: &Value, input: Value) -> Value {
        expect(operation, self.try_edit(operation, resource, input))
    }

    pub fn try_edit(&self, operation: &str, resource: &Value, input: Value) -> Result<Value, ApiError> {
        self.try_change(operation, about(resource, operation, input))
    }

    #[track_caller]
    pub fn read(&self, operation: &str, resource: &Value) -> Value {
        expect(operation, self.aws.lattice(self.caller, operation, about(resource, operation, json!({}))))
    }

    /// The items of all pages.
    #[track_caller]
    pub fn list(&self, operation: &str, mut input: Value) -> Vec<Value> {
        let mut items = Vec::new();
        loop {
            let mut page = expect(operation, self.aws.lattice(self.caller, operation, input.clone()));
            items.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            match page["nextToken"].take() {
                Value::Null => return items,
                token => input["nextToken"] = token,
            }
        }
    }

    #[track_caller]
    pub fn list_under(&self, operation: &str, resource: &Value) -> Vec<Value> {
        self.list(operation, about(resource, operation, json!({})))
    }

    pub fn tags(&self, resource: &Value) -> Value {
        let reply = self.aws.lattice(self.caller, "ListTagsForResource", json!({"resourceArn": resource["arn"]}));
        reply.map_or(Value::Null, |mut reply| reply["tags"].take())
    }

    #[track_caller]
    pub fn service(&self, name: &str) -> Value {
        self.read("GetService", &only(self.list("ListServices", json!({})), "name", name))
    }

    #[track_caller]
    pub fn network(&self, name: &str) -> Value {
        only(self.list("ListServiceNetworks", json!({})), "name", name)
    }

    #[track_caller]
    pub fn listener(&self, service: &str, port: u16) -> Value {
        self.read("GetListener", &only(self.list_under("ListListeners", &self.service(service)), "port", port))
    }

    /// In order of priority, without the default rule, and without the empty list of headers that a write refuses.
    pub fn rules(&self, listener: &Value) -> Vec<Value> {
        let listed = self.list_under("ListRules", listener).into_iter().filter(|rule| rule["isDefault"] != true);
        let mut rules: Vec<Value> = listed.map(|rule| self.read("GetRule", &rule)).collect();
        for matcher in rules.iter_mut().filter_map(|rule| rule["match"]["httpMatch"].as_object_mut()) {
            matcher.retain(|_, member| *member != json!([]));
        }
        rules.sort_by_key(|rule| rule["priority"].as_u64());
        rules
    }

    #[track_caller]
    pub fn rule(&self, service: &str, port: u16, priority: u16) -> Value {
        only(self.rules(&self.listener(service, port)), "priority", priority)
    }

    #[track_caller]
    pub fn association(&self, service: &str, network: &str) -> Value {
        let associations = self.list_under("ListServiceNetworkServiceAssociations", &self.service(service));
        only(associations, "serviceNetworkName", network)
    }

    /// The groups that are named after the Service or the export `namespace-name`.
    pub fn groups(&self, backend: &str) -> Vec<Value> {
        let listed = self.list("ListTargetGroups", json!({})).into_iter().filter(is_staying);
        listed.filter(|group| backend_of(group) == backend).map(|group| self.read("GetTargetGroup", &group)).collect()
    }

    #[track_caller]
    pub fn group(&self, backend: &str) -> Value {
        let mut groups = self.groups(backend);
        assert_eq!(groups.len(), 1, "expected one target group for {backend}");
        groups.remove(0)
    }

    /// As `id` and `port`, without those that are draining.
    pub fn targets(&self, group: &Value) -> Vec<Value> {
        let listed = self.list_under("ListTargets", group).into_iter().filter(|target| target["status"] != "DRAINING");
        listed.map(|target| json!({"id": target["id"], "port": target["port"]})).collect()
    }

    /// Removes the associations first, as Lattice demands.
    pub fn delete_service(&self, name: &str) {
        self.aws.settle();
        let service = self.service(name);
        for association in self.list_under("ListServiceNetworkServiceAssociations", &service) {
            self.edit("DeleteServiceNetworkServiceAssociation", &association, json!({}));
        }
        self.edit("DeleteService", &service, json!({}));
    }

    /// Deregisters the targets first. No rule may forward to the group.
    pub fn delete_group(&self, group: &Value) {
        for targets in self.targets(group).chunks(100) {
            self.edit("DeregisterTargets", group, json!({"targets": targets}));
        }
        self.edit("DeleteTargetGroup", group, json!({}));
    }
}

/// A target group's name without the prefix and suffix that the controller adds.
pub fn backend_of(group: &Value) -> &str {
    let name = group["name"].as_str().unwrap_or_default();
    name.strip_prefix("k8s-").and_then(|rest| rest.rsplit_once('-')).map_or(name, |(backend, _)| backend)
}

/// `input`, with the members by which `operation` names `resource`.
fn about(resource: &Value, operation: &str, mut input: Value) -> Value {
    let arn = resource["arn"].as_str().unwrap_or_default();
    if operation.ends_with("agResource") || operation.ends_with("ResourcePolicy") {
        input["resourceArn"] = arn.into();
        return input;
    }
    let path: Vec<&str> = arn.rsplit(':').next().unwrap_or_default().split('/').collect();
    for pair in path.chunks_exact(2) {
        let member = match pair[0] {
            "service" | "servicenetwork" if operation.contains("AuthPolicy") || operation.contains("AccessLog") => {
                "resource"
            }
            "servicenetwork" => "serviceNetwork",
            "targetgroup" => "targetGroup",
            "servicenetworkserviceassociation" => "serviceNetworkServiceAssociation",
            "servicenetworkvpcassociation" => "serviceNetworkVpcAssociation",
            "accesslogsubscription" => "accessLogSubscription",
            other => other,
        };
        input[format!("{member}Identifier")] = pair[1].into();
    }
    input
}

/// How long a deleted resource stays listed depends on the clock, so a search by name passes over it.
fn is_staying(item: &Value) -> bool {
    item["status"] != "DELETE_IN_PROGRESS"
}

#[track_caller]
fn only(items: Vec<Value>, member: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    let mut matching: Vec<Value> = items.into_iter().filter(is_staying).filter(|item| item[member] == value).collect();
    assert_eq!(matching.len(), 1, "expected one item whose {member} is {value}");
    matching.remove(0)
}

#[track_caller]
fn expect(operation: &str, reply: Result<Value, ApiError>) -> Value {
    match reply {
        Ok(reply) => reply,
        Err(error) => panic!("{operation} failed: {error}"),
    }
}
