//! Stands in for the kubelet and the EndpointSlice controller, which a bare API server lacks.

use serde_json::{Value, json};
use undrift_sandbox::Cluster;

use crate::worlds::text;

const NODE: &str = "fargate";

/// Leaves the Service with one ready pod at each address.
pub async fn set(cluster: &Cluster, namespace: &str, service: &str, addresses: &[String]) {
    // On Fargate the controller finds a pod's security group by its address, and not by way of an instance.
    let labels = json!({"eks.amazonaws.com/compute-type": "fargate"});
    let node = json!({"kind": "Node", "metadata": {"name": NODE, "labels": labels}});
    let account = json!({"kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": "default"}});
    let pod_name = |address: &String| format!("{service}-{}", address.replace('.', "-"));
    let pods = addresses.iter().map(|address| pod(namespace, service, &pod_name(address), address));
    for object in [node, account].into_iter().chain(pods) {
        if cluster.get(text(&object["kind"]), namespace, text(&object["metadata"]["name"])).await.unwrap().is_none() {
            cluster.apply(object).await.unwrap();
        }
    }

    let endpoints = addresses.iter().map(|address| {
        let pod = json!({"kind": "Pod", "namespace": namespace, "name": pod_name(address)});
        json!({"addresses": [address], "conditions": {"ready": true}, "nodeName": NODE, "targetRef": pod})
    });
    let patch = json!({"endpoints": Vec::from_iter(endpoints)});
    cluster.patch("EndpointSlice", namespace, &format!("{service}-sandbox"), patch).await.unwrap();

    for pod in cluster.list("Pod").await.unwrap() {
        let (metadata, name) = (&pod["metadata"], text(&pod["metadata"]["name"]));
        let is_own = metadata["namespace"] == namespace && metadata["labels"]["app"] == service;
        if is_own && addresses.iter().all(|address| pod_name(address) != name) {
            cluster.delete("Pod", namespace, name).await.unwrap();
        }
    }
}

fn pod(namespace: &str, service: &str, name: &str, address: &str) -> Value {
    let conditions = ["ContainersReady", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
    json!({
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name, "labels": {"app": service}},
        "spec": {
            "nodeName": NODE,
            // No kubelet would confirm a graceful end.
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "app", "image": "sandbox.invalid/app"}],
        },
        "status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": conditions},
    })
}
