//! What the controller writes back to the cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Key, PREFIX, items, key_of_object, key_of_owner, text};

/// Long ago, so that the controller seems to have finished its work.
pub const TRANSITION_TIME: &str = "2020-01-01T00:00:00Z";

fn condition(object: &Value, name: &str) -> Value {
    json!({
        "type": name,
        "status": "True",
        "reason": name,
        "message": "",
        "observedGeneration": object["metadata"]["generation"],
        "lastTransitionTime": TRANSITION_TIME,
    })
}

/// The objects that the controller would reconcile, each with the status that it would write.
pub fn take_up(objects: &[Value], owners: &[Value]) -> Vec<Value> {
    let owners: BTreeSet<Key> = owners.iter().map(key_of_owner).collect();
    let mark = |object: &Value| {
        let mut marked = object.clone();
        let conditions = |names: &[&str]| Vec::from_iter(names.iter().map(|name| condition(object, name)));
        match text(&object["kind"]) {
            "TargetGroupPolicy" | "IAMAuthPolicy" | "AccessLogPolicy" | "VpcAssociationPolicy" => {
                marked["status"] = json!({"conditions": conditions(&["Accepted"])});
            }
            _ if !owners.contains(&key_of_object(object)) => {}
            "Gateway" | "ServiceNetwork" => {
                marked["status"] = json!({"conditions": conditions(&["Accepted", "Programmed"])})
            }
            "ServiceExport" => marked["metadata"]["finalizers"] = json!(["serviceexport.k8s.aws/resources"]),
            _ => {
                let parent = |reference: &Value| {
                    json!({
                        "parentRef": reference,
                        "controllerName": format!("{PREFIX}gateway-api-controller"),
                        "conditions": conditions(&["Accepted", "ResolvedRefs"]),
                    })
                };
                marked["status"] =
                    json!({"parents": Vec::from_iter(items(&object["spec"]["parentRefs"]).iter().map(parent))});
            }
        }
        (marked != *object).then_some(marked)
    };
    objects.iter().filter_map(mark).collect()
}

/// The annotations and DNSEndpoints that point at what was built for each route and AccessLogPolicy.
pub fn after_building(objects: &[Value], built: &BTreeMap<Key, Value>) -> Vec<Value> {
    let mut updates = Vec::new();
    for (object, resource) in objects.iter().filter_map(|object| Some((object, built.get(&key_of_object(object))?))) {
        let dns_name = &resource["dnsEntry"]["domainName"];
        let mut annotated = object.clone();
        if object["kind"] == "AccessLogPolicy" {
            annotated["metadata"]["annotations"][format!("{PREFIX}accessLogSubscription")] = resource["arn"].clone();
            updates.push(annotated);
            continue;
        }
        annotated["metadata"]["annotations"][format!("{PREFIX}lattice-service-arn")] = resource["arn"].clone();
        annotated["metadata"]["annotations"][format!("{PREFIX}lattice-assigned-domain-name")] = dns_name.clone();
        updates.push(annotated);

        if let Some(host) = resource["customDomainName"].as_str() {
            let metadata = &object["metadata"];
            let owner = json!({
                "apiVersion": object["apiVersion"],
                "kind": object["kind"],
                "name": metadata["name"],
                "uid": metadata["uid"],
            });
            updates.push(json!({
                "apiVersion": "externaldns.k8s.io/v1alpha1",
                "kind": "DNSEndpoint",
                "metadata": {
                    "namespace": metadata["namespace"],
                    "name": format!("{}-dns", text(&metadata["name"])),
                    "ownerReferences": [owner],
                },
                "spec": {
                    "endpoints": [{"dnsName": host, "recordType": "CNAME", "recordTTL": 300, "targets": [dns_name]}],
                },
            }));
        }
    }
    updates
}
