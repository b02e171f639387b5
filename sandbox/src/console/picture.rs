//! All of Lattice and Global Accelerator without ids and generated names, so that a rebuilt estate equals the original.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Console, backend_of};

/// One entry for each resource, keyed by its path.
pub type Picture = BTreeMap<String, Value>;

impl Console {
    /// Lets transitions finish first.
    pub fn picture(&self) -> Picture {
        self.aws.settle();
        let mut picture = Picture::new();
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
            add(&mut picture, format!("group {label}"), json!({"config": config, "targets": targets, "tags": tags}));
            labels.insert(group["id"].to_string(), label);
        }
        for service in self.list("ListServices", json!({})) {
            self.draw_service(&mut picture, &self.read("GetService", &service), &labels);
        }
        for network in
            self.list("ListServiceNetworks", json!({})).iter().filter(|network| !self.tags(network).is_null())
        {
            let place = format!("network {}", network["name"]);
            self.draw_access(&mut picture, &place, &self.read("GetServiceNetwork", network));
            for association in self.list_under("ListServiceNetworkVpcAssociations", network) {
                let full = self.read("GetServiceNetworkVpcAssociation", &association);
                let content =
                    json!({"status": full["status"], "groups": full["securityGroupIds"], "tags": self.tags(&full)});
                add(&mut picture, format!("{place} vpc {}", full["vpcId"]), content);
            }
        }
        self.draw_accelerators(&mut picture);
        picture
    }

    fn draw_service(&self, picture: &mut Picture, service: &Value, labels: &BTreeMap<String, String>) {
        let place = format!("service {}", service["name"]);
        self.draw_access(picture, &place, service);
        for association in self.list_under("ListServiceNetworkServiceAssociations", service) {
            let content = json!({"status": association["status"], "tags": self.tags(&association)});
            add(picture, format!("{place} in {}", association["serviceNetworkName"]), content);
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
                add(picture, format!("{place} rule {}", rule["priority"]), content);
            }
            let default_action = action(&self.read("GetListener", &listener)["defaultAction"]);
            add(picture, place, json!({"defaultAction": default_action, "tags": self.tags(&listener)}));
        }
    }

    fn draw_access(&self, picture: &mut Picture, place: &str, resource: &Value) {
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
        add(picture, place.to_owned(), content);
        for log in self.list_under("ListAccessLogSubscriptions", resource) {
            add(picture, format!("{place} log {}", log["destinationArn"]), self.tags(&log));
        }
    }
}

/// A duplicate gets an entry of its own.
pub(super) fn add(picture: &mut Picture, mut place: String, content: Value) {
    while picture.contains_key(&place) {
        place.push_str(" (again)");
    }
    picture.insert(place, content);
}
