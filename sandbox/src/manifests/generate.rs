//! Objects that come from no file: an estate of any size, and the controllers' Deployments.

use serde_json::{Value, json};

use super::complete::{Addresses, complete, endpoint_slice};

/// The name of its Deployment and container, and the value of its `app.kubernetes.io/name` label.
pub const LOAD_BALANCER_CONTROLLER: &str = "aws-load-balancer-controller";

const GATEWAY: &str = "generated";
const BACKENDS: [&str; 3] = ["a", "b", "c"];
const TARGETS_PER_BACKEND: usize = 5;
const ROUTES_PER_NAMESPACE: usize = 100;

/// HTTPRoutes `route-0` and up, a hundred to each namespace from `generated-0`, on the Gateway `default/generated`.
///
/// Each has one listener and three rules, which send `/a` to the Service `route-0-a` and so on.
pub fn generate(routes: usize) -> Vec<Value> {
    generate_for(0, routes)
}

/// For the cluster with this index. Two services cannot share a name, so the second's routes are `c2-route-0` and up.
pub fn generate_for(cluster: usize, routes: usize) -> Vec<Value> {
    let prefix = if cluster == 0 { String::new() } else { format!("c{}-", cluster + 1) };
    let mut objects = vec![gateway()];
    let mut addresses = Addresses::default();
    for index in 0..routes {
        let (namespace, name) =
            (format!("generated-{}", index / ROUTES_PER_NAMESPACE), format!("{prefix}route-{index}"));
        objects.push(route(&namespace, &name));
        for backend in BACKENDS {
            let service = service(&namespace, &format!("{name}-{backend}"));
            objects.push(endpoint_slice(&service, TARGETS_PER_BACKEND, &mut addresses));
            objects.push(service);
        }
    }
    complete(objects)
}

fn gateway() -> Value {
    let listener =
        json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}});
    json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "Gateway",
        "metadata": {"namespace": "default", "name": GATEWAY},
        "spec": {"gatewayClassName": "amazon-vpc-lattice", "listeners": [listener]},
    })
}

fn route(namespace: &str, name: &str) -> Value {
    let rule = |backend| {
        json!({
            "matches": [{"path": {"type": "PathPrefix", "value": format!("/{backend}")}}],
            "backendRefs": [
                {"group": "", "kind": "Service", "name": format!("{name}-{backend}"), "port": 80, "weight": 1},
            ],
        })
    };
    let parent = json!({
        "group": "gateway.networking.k8s.io",
        "kind": "Gateway",
        "namespace": "default",
        "name": GATEWAY,
        "sectionName": "http",
    });
    json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "HTTPRoute",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"parentRefs": [parent], "rules": BACKENDS.map(rule)},
    })
}

fn service(namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]},
    })
}

pub const CONTROLLER_NAMESPACE: &str = "aws-application-networking-system";

/// What a default install of the controller leaves in a cluster: it states no cluster name, VPC or account.
pub fn controller_deployment() -> Value {
    let labels = json!({"control-plane": "gateway-api-controller"});
    // It is only there to be read. In an attached cluster that has nodes, it must not start anything.
    let manager = json!({"name": "manager", "image": "sandbox.invalid/aws-gateway-controller:v2.1.3", "imagePullPolicy": "Never"});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "namespace": CONTROLLER_NAMESPACE,
            "name": "gateway-api-controller",
            "labels": labels,
        },
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"serviceAccountName": "gateway-api-controller", "containers": [manager]}},
        },
    })
}

/// Like the other controller's, it is only there to be read.
pub fn load_balancer_controller_deployment(cluster: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": LOAD_BALANCER_CONTROLLER});
    let container = json!({
        "name": LOAD_BALANCER_CONTROLLER,
        "image": format!("sandbox.invalid/{LOAD_BALANCER_CONTROLLER}:v3.5.0"),
        "imagePullPolicy": "Never",
        "args": [format!("--cluster-name={cluster}"), "--feature-gates=GlobalAcceleratorController=true"],
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": "kube-system", "name": LOAD_BALANCER_CONTROLLER, "labels": labels},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"serviceAccountName": LOAD_BALANCER_CONTROLLER, "containers": [container]}},
        },
    })
}
