//! All of Lattice and Global Accelerator without ids and generated names, so that a rebuilt estate equals the original.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Console, backend_of};

/// One entry for each resource, keyed by its path.
pub type NormalizedState = BTreeMap<String, Value>;

impl Console {
    /// Lets transitions finish first.
    pub fn normalized_state(&self) -> NormalizedState {
        self.aws.settle();
        let mut state = NormalizedState::new();
        let mut labels = BTreeMap::new();
        for group in self.list("ListTargetGroups", json!({})) {
            let tags = self.tags(&group);
            let tag = |key: &str| tags[format!("application-networking.k8s.aws/{key}")].as_str().unwrap_or_default();
            let label =
                format!("{}:{} of {}/{}", backend_of(&group), group["port"], tag("ClusterName"), tag("RouteName"));
            let mut config = self.read("GetTargetGroup", &group)["config"].take();
            if config["healthCheck"]["enabled"] != true {
                config["healthCheck"] = Value::Null;
            }
            let mut targets = self.targets(&group);
            targets.sort_by_key(Value::to_string);
            add(&mut state, format!("group {label}"), json!({"config": config, "targets": targets, "tags": tags}));
            labels.insert(group["id"].to_string(), label);
        }
        for service in self.list("ListServices", json!({})) {
            self.add_service(&mut state, &self.read("GetService", &service), &labels);
        }
        for network in
            self.list("ListServiceNetworks", json!({})).iter().filter(|network| !self.tags(network).is_null())
        {
            let place = format!("network {}", network["name"]);
            self.add_access(&mut state, &place, &self.read("GetServiceNetwork", network));
            for association in self.list_under("ListServiceNetworkVpcAssociations", network) {
                let full = self.read("GetServiceNetworkVpcAssociation", &association);
                let content =
                    json!({"status": full["status"], "groups": full["securityGroupIds"], "tags": self.tags(&full)});
                add(&mut state, format!("{place} vpc {}", full["vpcId"]), content);
            }
        }
        self.add_accelerators(&mut state);
        state
    }

    fn add_service(&self, state: &mut NormalizedState, service: &Value, labels: &BTreeMap<String, String>) {
        let place = format!("service {}", service["name"]);
        self.add_access(state, &place, service);
        for association in self.list_under("ListServiceNetworkServiceAssociations", service) {
            let content = json!({"status": association["status"], "tags": self.tags(&association)});
            add(state, format!("{place} in {}", association["serviceNetworkName"]), content);
        }
        let action = |action: &Value| {
            let shares = action["forward"]["targetGroups"].as_array().into_iter().flatten();
            let shares =
                shares.map(|share| json!([labels.get(&share["targetGroupIdentifier"].to_string()), share["weight"]]));
            json!([action["fixedResponse"], Vec::from_iter(shares)])
        };
        for listener in self.list_under("ListListeners", service) {
            let place = format!("{place} listener {} {}", listener["protocol"], listener["port"]);
            for rule in self.rules(&listener) {
                let content =
                    json!({"match": rule["match"], "action": action(&rule["action"]), "tags": self.tags(&rule)});
                add(state, format!("{place} rule {}", rule["priority"]), content);
            }
            let default_action = action(&self.read("GetListener", &listener)["defaultAction"]);
            add(state, place, json!({"defaultAction": default_action, "tags": self.tags(&listener)}));
        }
    }

    fn add_access(&self, state: &mut NormalizedState, place: &str, resource: &Value) {
        let policy = self.read("GetAuthPolicy", resource)["policy"]
            .as_str()
            .and_then(|text| serde_json::from_str::<Value>(text).ok());
        let content = json!({
            "authType": resource["authType"],
            "authPolicy": policy,
            "customDomainName": resource["customDomainName"],
            "certificateArn": resource["certificateArn"],
            "tags": self.tags(resource),
        });
        add(state, place.to_owned(), content);
        for log in self.list_under("ListAccessLogSubscriptions", resource) {
            add(state, format!("{place} log {}", log["destinationArn"]), self.tags(&log));
        }
    }
}

/// A duplicate gets an entry of its own.
pub(super) fn add(state: &mut NormalizedState, mut place: String, content: Value) {
    while state.contains_key(&place) {
        place.push_str(" (again)");
    }
    state.insert(place, content);
}
