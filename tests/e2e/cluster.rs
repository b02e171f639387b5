//! What the shipped RBAC lets the function do on a real API server, and what happens without it.

use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::Api;
use serde_json::json;

use crate::{
    support::{World, fixture, respond, tag_key},
    tools::{client_of, eventually, on_a_real_cluster},
};

/// One test, because each would cost an API server.
#[tokio::test]
async fn the_shipped_rbac_suffices_for_a_rebuild_and_without_it_nothing_is_written() {
    let world = World::converged_with(on_a_real_cluster(), fixture("shop")).await;
    the_cluster_follows_a_rebuilt_service(&world).await;
    a_denied_read_is_unknown(&world).await;
}

async fn the_cluster_follows_a_rebuilt_service(world: &World) {
    let get = async |kind, name: &str| world.cluster.get(kind, "shop", name).await.unwrap().unwrap();
    for (kind, name) in [("HTTPRoute", "cart"), ("GRPCRoute", "stock"), ("TLSRoute", "vault")] {
        let service = format!("{name}-shop");
        let (old, route_before) = (world.operator.service(&service), get(kind, name).await);
        world.operator.delete_service(&service);
        let report = world.deliver().await;
        let owner = format!("{}/shop/{name}", kind.to_lowercase());
        assert!(report.outcomes().contains(&(&owner, "replaced")), "{report:?}");

        let (new, route) = (world.operator.service(&service), get(kind, name).await);
        let (annotations, dns_name) = (&route["metadata"]["annotations"], &new["dnsEntry"]["domainName"]);
        assert_ne!(new["arn"], old["arn"]);
        assert_eq!(annotations[tag_key("lattice-service-arn")], new["arn"], "{report:?}");
        assert_eq!(&annotations[tag_key("lattice-assigned-domain-name")], dns_name);
        assert_eq!(route["spec"], route_before["spec"]);
        let records = get("DNSEndpoint", &format!("{name}-dns")).await;
        assert_eq!(records["spec"]["endpoints"][0]["targets"], json!([dns_name]));
        world.assert_sweep_is_clean().await;

        let events = world.cluster.list("Event").await.unwrap();
        let notified = events.iter().filter(|event| event["involvedObject"]["uid"] == route["metadata"]["uid"]);
        assert!(
            Vec::from_iter(notified.map(|event| &event["reason"])).contains(&&json!("DriftReplaced")),
            "{events:?}"
        );
    }
}

async fn a_denied_read_is_unknown(world: &World) {
    let bindings = Api::<ClusterRoleBinding>::all(client_of(world, None).await);
    let mut binding = bindings.get("undrift").await.unwrap();
    bindings.delete("undrift", &Default::default()).await.unwrap();
    // The server's authorizer sees a change only a moment later.
    eventually("the function is denied", async || (!world.sweep().await.complete).then_some(())).await;

    let declared = world.operator.normalized_state();
    world.operator.edit("UpdateRule", &world.operator.rule("orders-shop", 80, 1), json!({"action": respond(500)}));
    let mark = world.mark();
    for report in [world.deliver().await, world.sweep().await] {
        assert!(!report.complete && !report.findings.is_empty(), "{report:?}");
        for finding in &report.findings {
            assert_eq!(finding["outcome"], "unknown", "{report:?}");
            assert!(finding["reason"].as_str().unwrap().contains("apply the RBAC"), "{report:?}");
        }
    }
    assert_eq!(world.writes_since(mark), [""; 0]);

    (binding.metadata.resource_version, binding.metadata.managed_fields) = (None, None);
    bindings.create(&Default::default(), &binding).await.unwrap();
    eventually("the function is let in", async || world.sweep().await.complete.then_some(())).await;
    world.assert_state_is(&declared, "with the binding back");
}
