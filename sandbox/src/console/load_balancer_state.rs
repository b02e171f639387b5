//! A load balancer and all that belongs to it without ids, so that a rebuilt one equals the original.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::accelerator::items;
use super::{Console, NormalizedState};

/// What tells one incarnation of a resource from the next, or changes with time.
const PASSING: [&str; 8] =
    ["LoadBalancerArn", "LoadBalancerArns", "ListenerArn", "RuleArn", "DNSName", "CreatedTime", "State", "Order"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadBalancerState {
    /// Registered targets are left out.
    pub settings: NormalizedState,
    /// The ARNs and ids that `settings` leaves out.
    pub ids: BTreeSet<String>,
}

impl Console {
    pub fn load_balancer_state(&self, stack: &str) -> LoadBalancerState {
        let mut state = LoadBalancerState::default();
        let mut labels = BTreeMap::new();
        for (resource, group) in self.elb_target_groups(stack) {
            let (place, more) = (format!("target group {resource}"), self.elb_attributes(&group));
            labels.insert(group["TargetGroupArn"].to_string(), place.clone());
            state.add(place, &group["TargetGroupArn"], json!({"settings": group, "attributes": more}));
        }
        if let Some(balancer) = self.find_load_balancer(stack) {
            self.add_load_balancer(&mut state, balancer);
        }
        state.settings.values_mut().for_each(|settings| strip(settings, &labels));
        state
    }

    fn add_load_balancer(&self, state: &mut LoadBalancerState, mut balancer: Value) {
        for id in items(&balancer["SecurityGroups"].take()) {
            let group = self.ec2("DescribeSecurityGroups", json!({"GroupId": [id]}))["securityGroupInfo"][0].take();
            let rules = json!({"ingress": group["ipPermissions"], "egress": group["ipPermissionsEgress"]});
            state.add(format!("security group {}", group["groupName"]), id, rules);
        }
        for listener in self.elb_listeners(&balancer) {
            let place = format!("listener {}", listener["Port"]);
            for rule in self.elb_rules(&listener) {
                state.add(format!("{place} rule {}", rule["Priority"]), &rule["RuleArn"], rule.clone());
            }
            let certificates = self.elb_on("DescribeListenerCertificates", &listener, json!({}));
            let all = json!({"settings": listener, "attributes": self.elb_attributes(&listener), "list": certificates});
            state.add(place, &listener["ListenerArn"], all);
        }
        let (attributes, tags) = (self.elb_attributes(&balancer), self.elb_tags(&balancer));
        let all = json!({"settings": balancer, "attributes": attributes, "tags": tags});
        state.add("load balancer".to_owned(), &balancer["LoadBalancerArn"], all);
    }
}

impl LoadBalancerState {
    fn add(&mut self, place: String, id: &Value, settings: Value) {
        self.ids.extend(id.as_str().map(str::to_owned));
        self.settings.insert(place, settings);
    }
}

/// No list here has an order that matters, so each is sorted.
fn strip(value: &mut Value, labels: &BTreeMap<String, String>) {
    match value {
        Value::Object(members) => {
            // The ALPN policy `None` is the same as none.
            members.retain(|name, member| !PASSING.contains(&name.as_str()) && *member != json!(["None"]));
            members.values_mut().for_each(|member| strip(member, labels));
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| strip(item, labels));
            items.sort_by_key(Value::to_string);
        }
        scalar => {
            if let Some(label) = labels.get(&scalar.to_string()) {
                *scalar = label.as_str().into();
            }
        }
    }
}
