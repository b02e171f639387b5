//! The API versions that a cluster serves, and what a 404 may be taken for.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use undrift_sandbox::{
    Options,
    cluster::ServedVersions,
    faults::{Effect, Fault},
};

use crate::{
    orders::{NO_WRITES, ORDERS, reason},
    support::{World, fixture, tag_key},
};

const CART: &str = "httproute/shop/cart";

async fn cluster_for(objects: Vec<Value>) -> World {
    let options = Options { served_versions: ServedVersions::implied_by(&objects), ..World::options() };
    World::converged_with(options, objects).await
}

fn not_found(path: &str) -> Fault {
    Fault::new(Effect::Error(404)).service("kubernetes").containing(path)
}

fn turn_auth_off(world: &World) {
    world.operator.edit("UpdateService", &world.operator.service("cart-shop"), json!({"authType": "NONE"}));
}

/// A sweep says `unknown` and nothing else, and leaves AWS and what is known of each owner as they were.
async fn assert_unknown(world: &World, cause: &str) {
    let (mark, stored) = (world.mark(), world.stored(&format!("owner#{CART}")));
    assert!(!stored.is_empty());
    let report = world.sweep().await;
    assert!(!report.complete && reason(report.only("cluster/sandbox", "unknown")).contains(cause), "{report:?}");
    assert_eq!(world.writes_since(mark), NO_WRITES);
    assert_eq!(world.stored(&format!("owner#{CART}")), stored);
}

#[tokio::test]
async fn routes_in_older_versions_are_checked_rebuilt_and_annotated() {
    for (case, kind, version) in [("beta-crds", "HTTPRoute", "v1beta1"), ("alpha-tlsroute", "TLSRoute", "v1alpha2")] {
        let world = cluster_for(fixture(case)).await;
        let (plural, owner) = (format!("{}s", kind.to_lowercase()), format!("{}/shop/till", kind.to_lowercase()));
        assert_eq!(world.sweep().await.checked, 2, "the route and its Gateway");

        world.function.kill();
        world.operator.delete_service("till-shop");
        assert!(world.deliver().await.outcomes().contains(&(&owner, "replaced")));
        world.assert_sweep_is_clean().await;
        let route = world.cluster.get(kind, "shop", "till").await.unwrap().unwrap();
        let arn = &route["metadata"]["annotations"][tag_key("lattice-service-arn")];
        assert_eq!(*arn, world.operator.service("till-shop")["arn"]);
        let event = world.cluster.list("Event").await.unwrap().remove(0);
        assert_eq!(event["involvedObject"]["apiVersion"], format!("gateway.networking.k8s.io/{version}"));

        let mut in_v1 = world.cluster.requests();
        in_v1.retain(|request| request.resource == plural && request.text.contains("/v1/"));
        assert!(!in_v1.is_empty() && in_v1.iter().all(|request| request.status == 404), "{in_v1:?}");
    }
}

#[tokio::test]
async fn a_warm_function_follows_an_upgrade_of_the_crds_and_then_asks_nothing_twice() {
    let world = World::orders().await.without_repair_limits().await;
    let discovery_in_a_repair = async || {
        let before = world.cluster.requests().len();
        // The event of the last repair would start a second, cold process.
        world.events.take();
        world.break_rule(1);
        assert!(world.deliver().await.outcomes().contains(&(ORDERS, "repaired")));
        let requests = world.cluster.requests().split_off(before).into_iter();
        BTreeSet::from_iter(requests.filter(|request| request.resource.is_empty()).map(|request| request.text))
    };
    assert!(discovery_in_a_repair().await.is_empty());
    for version in ["v1beta1", "v1"] {
        for kind in ["GatewayClass", "Gateway", "HTTPRoute"] {
            world.cluster.serve_only(kind, &[version]).unwrap();
        }
        assert!(!discovery_in_a_repair().await.is_empty());
        assert!(discovery_in_a_repair().await.is_empty(), "{version}");
    }

    // One request takes the place of the other.
    world.cluster.uninstall("DNSEndpoint").unwrap();
    world.patch_route(json!({"spec": {"hostnames": ["orders.example.com"]}})).await;
    world.take_up_specs().await;
    discovery_in_a_repair().await;
    let before = world.cluster.requests().len();
    assert_eq!(discovery_in_a_repair().await, BTreeSet::from(["/apis".to_owned()]));
    assert!(world.cluster.requests()[before..].iter().all(|request| request.resource != "dnsendpoints"));
}

#[tokio::test]
async fn a_kind_that_is_installed_later_is_read_at_once() {
    let world = World::start(World::options()).await;
    world.cluster.uninstall("TLSRoute").unwrap();
    world.assert_sweep_is_clean().await;
    world.cluster.serve_only("TLSRoute", &["v1alpha2"]).unwrap();
    world.load(fixture("alpha-tlsroute")).await.unwrap();
    let report = world.sweep().await;
    report.assert_clean();
    assert_eq!(report.checked, 2);
}

#[tokio::test]
async fn a_kind_in_no_version_that_can_be_read_is_unknown_and_fails_doctor() {
    let world = World::shop().await;
    world.cluster.serve_only("TLSRoute", &["v2"]).unwrap();
    assert_unknown(&world, "serves tlsroutes only as v2").await;
    world.shell().run("undrift doctor").await.exits(1).says("serves tlsroutes only as v2");
}

#[tokio::test]
async fn one_404_on_the_auth_policies_is_unknown_and_nothing_is_forgotten() {
    let world = World::shop().await.without_repair_limits().await;
    for is_cold in [false, true] {
        if is_cold {
            world.function.kill();
        }
        turn_auth_off(&world);
        world.faults.add(not_found("/iamauthpolicies").times(1));
        world.deliver().await.only(CART, "unknown");
        world.faults.add(not_found("/iamauthpolicies").times(1));
        assert_unknown(&world, "iamauthpolicies").await;
        world.sweep().await.only(CART, "repaired");
    }
}

#[tokio::test]
async fn no_404_is_taken_for_a_missing_object() {
    let world = World::shop().await;
    let before = world.cluster.requests().len();
    turn_auth_off(&world);
    world.deliver().await.only(CART, "repaired");
    let reads = world.cluster.requests().split_off(before).into_iter().filter(|request| request.verb != "create");
    let resources = BTreeSet::from_iter(reads.map(|request| request.resource));
    assert!(resources.contains("services") && resources.contains("httproutes"), "{resources:?}");

    let mark = world.mark();
    // That word is in the path of nearly every read.
    for resource in resources.iter().filter(|resource| *resource != "namespaces") {
        turn_auth_off(&world);
        world.faults.add(not_found(&format!("/{resource}")));
        let report = world.deliver().await;
        assert!(!report.findings.is_empty(), "{resource}: {report:?}");
        assert_eq!(world.writes_since(mark), NO_WRITES, "{resource}");
        assert!(resource == "configmaps" || !report.complete, "{resource}: {report:?}");
        world.faults.clear();
    }
    world.sweep().await.only(CART, "repaired");
}

#[tokio::test]
async fn a_404_from_discovery_confirms_nothing() {
    let world = World::shop().await;
    world.cluster.serve_only("GRPCRoute", &[]).unwrap();
    for document in ["/apis", "/apis/gateway.networking.k8s.io/v1"] {
        world.function.kill();
        let fault = world.faults.add(not_found("").ending_with(document));
        assert_unknown(&world, "cannot find the API version of grpcroutes").await;
        assert!(fault.hits() > 0);
        world.faults.clear();
    }
    world.cluster.serve_only("GRPCRoute", &["v1"]).unwrap();
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_kind_that_had_objects_or_that_the_controller_needs_cannot_just_vanish() {
    let world = World::shop().await;
    world.cluster.serve_only("GRPCRoute", &[]).unwrap();
    assert_unknown(&world, "no longer serves grpcroutes").await;
    world.cluster.serve_only("GRPCRoute", &["v1"]).unwrap();

    turn_auth_off(&world);
    world.cluster.serve_only("IAMAuthPolicy", &[]).unwrap();
    world.function.kill();
    assert_unknown(&world, "does not serve iamauthpolicies").await;
    world.cluster.serve_only("IAMAuthPolicy", &["v1alpha1"]).unwrap();
    world.sweep().await.only(CART, "repaired");
}
