//! The defaults of built-in kinds that the controller's desired state depends on.

use serde_json::{Value, json};

use crate::kinds::Kind;

pub fn fill(kind: &Kind, object: &mut Value) {
    match kind.name {
        "Namespace" => {
            let metadata = &mut object["metadata"];
            metadata["labels"]["kubernetes.io/metadata.name"] = metadata["name"].clone();
        }
        "Deployment" => or_default(&mut object["spec"], "replicas", 1),
        "Service" => {
            let spec = &mut object["spec"];
            or_default(spec, "type", "ClusterIP");
            if spec["type"] != "ExternalName" {
                or_default(spec, "ipFamilies", json!(["IPv4"]));
            }
            for port in ports(spec) {
                let number = port["port"].clone();
                or_default(port, "targetPort", number);
                or_default(port, "protocol", "TCP");
            }
        }
        "EndpointSlice" => {
            for port in ports(object) {
                or_default(port, "name", "");
                or_default(port, "protocol", "TCP");
            }
        }
        _ => {}
    }
}

fn ports(parent: &mut Value) -> impl Iterator<Item = &mut Value> {
    parent.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten().filter(|port| port.is_object())
}

fn or_default(object: &mut Value, field: &str, default: impl Into<Value>) {
    if object[field].is_null() {
        object[field] = default.into();
    }
}
