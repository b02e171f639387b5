//! What a pass leaves in the cluster: finalizers, statuses and Events.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::blueprint::Blueprint;
use super::{items, text};
use crate::cluster::Cluster;

pub async fn set_finalizer(cluster: &Cluster, object: &Value, finalizer: &str, is_wanted: bool) -> anyhow::Result<()> {
    let [kind, namespace, name] = names(object);
    // Read again, since the pass of another group may have changed them.
    let Some(stored) = cluster.get(kind, namespace, name).await? else { return Ok(()) };
    let mut finalizers = items(&stored["metadata"]["finalizers"]).to_vec();
    if finalizers.iter().any(|it| it == finalizer) != is_wanted {
        finalizers.retain(|it| it != finalizer);
        finalizers.extend(is_wanted.then(|| finalizer.into()));
        cluster.patch(kind, namespace, name, json!({"metadata": {"finalizers": finalizers}})).await?;
    }
    Ok(())
}

pub async fn set_status(cluster: &Cluster, object: &Value, hostname: &Value, built: &Blueprint) -> anyhow::Result<()> {
    let [kind, namespace, name] = names(object);
    let ports = built.listeners.iter().map(|(port, listener)| {
        // The controller leaves the protocol of an Ingress's ports empty.
        let protocol = match listener.protocol.as_str() {
            "HTTP" | "HTTPS" => "",
            "TLS" => "TCP",
            other => other,
        };
        json!({"port": port, "protocol": protocol})
    });
    let status = json!({"loadBalancer": {"ingress": [{"hostname": hostname, "ports": Vec::from_iter(ports)}]}});
    if object["status"] != status {
        cluster.set_status(kind, namespace, name, status).await?;
    }
    Ok(())
}

/// A repeat counts up the earlier Event. Unlike a real recorder, it drops none.
pub async fn record(
    cluster: &Cluster,
    object: &Value,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> anyhow::Result<()> {
    let [kind, namespace, name] = names(object);
    let event_name = format!("{name}.{kind}-{reason}").to_lowercase();
    let earlier = cluster.get("Event", namespace, &event_name).await?.unwrap_or_default();
    let now = Timestamp::from_second(now.as_second())?.to_string();
    let event = json!({
        "kind": "Event",
        "metadata": {"namespace": namespace, "name": event_name},
        "involvedObject": {
            "apiVersion": object["apiVersion"],
            "kind": kind,
            "namespace": namespace,
            "name": name,
            "uid": object["metadata"]["uid"],
        },
        "type": if reason.starts_with("Failed") { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "source": {"component": kind.to_lowercase()},
        "count": earlier["count"].as_u64().unwrap_or(0) + 1,
        "firstTimestamp": earlier["firstTimestamp"].as_str().unwrap_or(&now),
        "lastTimestamp": now,
    });
    cluster.apply(event).await.map(drop)
}

fn names(object: &Value) -> [&str; 3] {
    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(text)
}
