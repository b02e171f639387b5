//! A service is switched to standalone and back, and keeps running.

use serde_json::{Value, json};

use crate::{
    harness::Harness,
    installed,
    repairs::{assert_controller_agrees, shop},
    replica::Replica,
    support::Report,
    worlds::text,
};

const SERVICE: &str = "orders-shop";
const OWNER: &str = "httproute/shop/orders";

fn associate(harness: &Harness, network: &str) -> Value {
    let network = harness.operator.change("CreateServiceNetwork", json!({"name": network}));
    let input = json!({"serviceNetworkIdentifier": network["id"]});
    harness.operator.edit("CreateServiceNetworkServiceAssociation", &harness.operator.service(SERVICE), input)
}

fn networks(harness: &Harness) -> Vec<String> {
    harness.aws.settle();
    let associations =
        harness.operator.list_under("ListServiceNetworkServiceAssociations", &harness.operator.service(SERVICE));
    let mut names: Vec<String> = associations.iter().map(|it| text(&it["serviceNetworkName"]).to_owned()).collect();
    names.sort();
    names
}

/// The controller's own events reach undrift too.
async fn check_without_writing(harness: &Harness) -> Report {
    let mark = harness.mark();
    harness.deliver().await;
    let report = harness.sweep().await;
    assert_eq!(harness.writes_since(mark), [""; 0], "{report:?}");
    report
}

async fn switches_on(kind: &str, name: &str) {
    if !installed::can_run("switching to standalone", [1, 1, 5]) {
        return;
    }
    let mut harness = Harness::start().await;
    harness.build(shop()).await;
    harness.assert_sweep_is_clean().await;
    let manual = associate(&harness, "manual");
    harness.aws.settle();
    check_without_writing(&harness).await.assert_clean();
    let (arn, mut replica) = (harness.operator.service(SERVICE)["arn"].clone(), Replica::of(&harness.aws));

    let switch = async |harness: &mut Harness, standalone: &str| {
        harness.annotate(kind, "shop", name, "standalone", standalone.into()).await;
        harness.controller().quiet().await;
        // Editing a Gateway's annotation starts no reconcile. undrift must not run ahead of the controller.
        check_without_writing(harness).await;
        harness.converge().await;
    };

    switch(&mut harness, "true").await;
    assert_eq!(networks(&harness), ["manual"]);
    assert_eq!(check_without_writing(&harness).await.only(OWNER, "reported")["id"], manual["id"]);

    associate(&harness, "new");
    let report = harness.deliver().await;
    assert!(report.outcomes().contains(&(OWNER, "repaired")), "{report:?}");
    assert_eq!(networks(&harness), ["manual"]);
    assert_controller_agrees(&mut harness, "standalone").await;

    switch(&mut harness, "false").await;
    assert_eq!(networks(&harness), ["manual", "mesh"]);
    check_without_writing(&harness).await.assert_clean();
    assert_eq!(harness.operator.association(SERVICE, "manual")["id"], manual["id"]);

    switch(&mut harness, "true").await;
    harness.function.set("UNDRIFT_CLEAR_STANDALONE", "true");
    harness.sweep().await.only(OWNER, "repaired");
    assert_eq!(networks(&harness), [""; 0]);
    assert_controller_agrees(&mut harness, "cleared").await;

    assert_eq!(harness.operator.service(SERVICE)["arn"], arn);
    let is_harmless =
        |operation: &str| operation.ends_with("ServiceAssociation") || operation == "CreateServiceNetwork";
    let effects = replica.catch_up(&harness.aws);
    assert!(effects.iter().all(|effect| is_harmless(&effect.call.operation)), "{effects:?}");
}

#[tokio::test]
async fn by_the_routes_annotation() {
    switches_on("HTTPRoute", "orders").await;
}

#[tokio::test]
async fn by_the_gateways_annotation() {
    switches_on("Gateway", "mesh").await;
}
