//! Hand changes to every resource of a kind, for a world whose resources depend on the release that built it.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use undrift_sandbox::{Console, console::NormalizedState};

use super::text;
use crate::support::{World, hand_changes::HandChange, respond};

pub const EDITS: [HandChange; 2] = [
    HandChange { name: "actions and health checks changed", make: change_actions_and_checks },
    HandChange { name: "priorities changed", make: change_priorities },
];

/// Each can follow those before it, whatever has come back in between.
pub const DELETIONS: [HandChange; 3] = [
    HandChange { name: "rules and associations deleted", make: delete_rules_and_associations },
    HandChange { name: "listeners deleted", make: delete_listeners },
    HandChange { name: "services and target groups deleted", make: delete_services_and_groups },
];

fn services(aws: &Console) -> Vec<Value> {
    aws.list("ListServices", json!({}))
}

fn listeners(aws: &Console) -> Vec<Value> {
    services(aws).iter().flat_map(|service| aws.list_under("ListListeners", service)).collect()
}

fn rules(aws: &Console) -> Vec<Value> {
    listeners(aws).iter().flat_map(|listener| aws.rules(listener)).collect()
}

fn change_actions_and_checks(aws: &Console) {
    for rule in rules(aws) {
        aws.edit(
            "UpdateRule",
            &rule,
            json!({"action": respond(if rule["action"] == respond(500) { 404 } else { 500 })}),
        );
    }
    for group in aws.list("ListTargetGroups", json!({})).iter().filter(|group| group["protocol"] != "TCP") {
        aws.edit("UpdateTargetGroup", group, json!({"healthCheck": {"enabled": true, "path": "/by-hand"}}));
    }
}

fn change_priorities(aws: &Console) {
    for rule in rules(aws) {
        aws.edit("UpdateRule", &rule, json!({"priority": rule["priority"].as_u64().unwrap() + 50}));
    }
}

fn delete_rules_and_associations(aws: &Console) {
    for rule in rules(aws) {
        aws.edit("DeleteRule", &rule, json!({}));
    }
    for service in services(aws) {
        for association in aws.list_under("ListServiceNetworkServiceAssociations", &service) {
            aws.edit("DeleteServiceNetworkServiceAssociation", &association, json!({}));
        }
    }
}

fn delete_listeners(aws: &Console) {
    for listener in listeners(aws) {
        aws.edit("DeleteListener", &listener, json!({}));
    }
}

fn delete_services_and_groups(aws: &Console) {
    for service in services(aws) {
        aws.delete_service(text(&service["name"]));
    }
    for group in aws.list("ListTargetGroups", json!({})) {
        aws.delete_group(&group);
    }
}

/// What identifies each resource. For a rule that is its match, and not its priority.
fn identities(normalized_state: &NormalizedState) -> BTreeSet<String> {
    let identity = |(place, content): (&String, &Value)| match place.split_once(" rule ") {
        Some((listener, _)) => format!("{listener} rule {}", content["match"]),
        None => format!("{place} {}", text(&content["config"]["protocol"])),
    };
    normalized_state.iter().map(identity).collect()
}

/// Makes each deletion and has undrift see its events and sweep. Returns how many resources it created.
pub async fn assert_only_what_existed_comes_back(world: &World, context: &str) -> usize {
    let existed = identities(&world.operator.normalized_state());
    let mut created = 0;
    for HandChange { name, make } in DELETIONS {
        make(&world.operator);
        let left = identities(&world.operator.normalized_state());
        let reports = (world.deliver_one_at_a_time().await, world.sweep().await);
        let now = identities(&world.operator.normalized_state());
        assert_eq!(Vec::from_iter(now.difference(&existed)), [""; 0], "{context}, {name}: {reports:?}");
        created += now.difference(&left).count();
    }
    created
}
