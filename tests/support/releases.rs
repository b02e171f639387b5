//! The Gateway API Controller's Deployment, at a release of a test's choice.

use serde_json::{Value, json};

pub const NAMESPACE: &str = "aws-application-networking-system";
pub const NAME: &str = "gateway-api-controller";

pub fn image(release: &str) -> String {
    format!("sandbox.invalid/controller:{release}")
}

/// An image whose name does not say which release it is.
pub fn digest_only_image() -> String {
    format!("sandbox.invalid/controller@sha256:{}", "0".repeat(64))
}

pub fn deployment(image: &str) -> Value {
    let labels = json!({"control-plane": NAME});
    let containers = json!([{"name": "manager", "image": image}]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": NAMESPACE, "name": NAME, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        },
    })
}
