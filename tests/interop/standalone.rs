//! A service is switched to standalone and back, and keeps running.

use serde_json::{Value, json};

use crate::{
    installed,
    repairs::{assert_controller_agrees, shop},
    replica::Replica,
    rig::Rig,
    support::Report,
    worlds::text,
};

const SERVICE: &str = "orders-shop";
const OWNER: &str = "httproute/shop/orders";

fn associate(rig: &Rig, network: &str) -> Value {
    let network = rig.hand.change("CreateServiceNetwork", json!({"name": network}));
    let input = json!({"serviceNetworkIdentifier": network["id"]});
    rig.hand.edit("CreateServiceNetworkServiceAssociation", &rig.hand.service(SERVICE), input)
}

fn networks(rig: &Rig) -> Vec<String> {
    rig.aws.settle();
    let associations = rig.hand.list_under("ListServiceNetworkServiceAssociations", &rig.hand.service(SERVICE));
    let mut names: Vec<String> = associations.iter().map(|it| text(&it["serviceNetworkName"]).to_owned()).collect();
    names.sort();
    names
}

/// The controller's own events reach undrift too.
async fn look_without_writing(rig: &Rig) -> Report {
    let mark = rig.mark();
    rig.deliver().await;
    let report = rig.sweep().await;
    assert_eq!(rig.writes_since(mark), [""; 0], "{report:?}");
    report
}

async fn switches_on(kind: &str, name: &str) {
    if !installed::can_run("switching to standalone", [1, 1, 5]) {
        return;
    }
    let mut rig = Rig::start().await;
    rig.build(shop()).await;
    rig.assert_at_rest().await;
    let manual = associate(&rig, "manual");
    rig.aws.settle();
    look_without_writing(&rig).await.assert_clean();
    let (arn, mut replica) = (rig.hand.service(SERVICE)["arn"].clone(), Replica::of(&rig.aws));

    let switch = async |rig: &mut Rig, standalone: &str| {
        rig.annotate(kind, "shop", name, "standalone", standalone.into()).await;
        rig.controller().quiet().await;
        // Editing a Gateway's annotation starts no reconcile. undrift must not run ahead of the controller.
        look_without_writing(rig).await;
        rig.converge().await;
    };

    switch(&mut rig, "true").await;
    assert_eq!(networks(&rig), ["manual"]);
    assert_eq!(look_without_writing(&rig).await.only(OWNER, "reported")["id"], manual["id"]);

    associate(&rig, "new");
    let report = rig.deliver().await;
    assert!(report.outcomes().contains(&(OWNER, "repaired")), "{report:?}");
    assert_eq!(networks(&rig), ["manual"]);
    assert_controller_agrees(&mut rig, "standalone").await;

    switch(&mut rig, "false").await;
    assert_eq!(networks(&rig), ["manual", "mesh"]);
    look_without_writing(&rig).await.assert_clean();
    assert_eq!(rig.hand.association(SERVICE, "manual")["id"], manual["id"]);

    switch(&mut rig, "true").await;
    rig.function.set("UNDRIFT_CLEAR_STANDALONE", "true");
    rig.sweep().await.only(OWNER, "repaired");
    assert_eq!(networks(&rig), [""; 0]);
    assert_controller_agrees(&mut rig, "cleared").await;

    assert_eq!(rig.hand.service(SERVICE)["arn"], arn);
    let is_harmless =
        |operation: &str| operation.ends_with("ServiceAssociation") || operation == "CreateServiceNetwork";
    let effects = replica.catch_up(&rig.aws);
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
