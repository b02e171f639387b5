//! Runs the commands of `docs/runbook.md`, in their order.

use serde_json::json;
use undrift_sandbox::manifests;

use crate::{
    support::{World, forward, in_repository},
    tools::on_a_real_cluster,
};

const CART: &str = "httproute/shop/cart";

#[tokio::test]
async fn each_section_does_what_it_says() {
    let objects = manifests::read(in_repository("examples/shop.yaml")).unwrap();
    let world = World::converged_with(on_a_real_cluster(), objects).await;
    let (mut shell, aws) = (world.shell(), &world.operator);
    let shift = |first: u16| {
        let action = forward(&[(&aws.group("shop-cart-v1"), first), (&aws.group("shop-cart-v2"), 100 - first)]);
        aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": action}));
    };
    let first_weight = async || {
        let route = world.cluster.get("HTTPRoute", "shop", "cart").await.unwrap().unwrap();
        route["spec"]["rules"][0]["backendRefs"][0]["weight"].clone()
    };
    let runbook = std::fs::read_to_string(in_repository("docs/runbook.md")).unwrap();
    let mut blocks = runbook.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut next = || blocks.next().unwrap();

    // My change was reverted.
    let rule = || aws.rule("cart-shop", 80, 1)["action"].take();
    shift(10);
    let (failed_over, report) = (rule(), world.deliver().await);
    shell.variables.insert("CHANGE".to_owned(), report.only(CART, "repaired")["keep"].as_str().unwrap().to_owned());
    shell.run(&format!("echo y | {}", next())).await.exits(0).says("held");
    world.sweep().await.only(CART, "held");
    assert_eq!(rule(), failed_over);
    shell.run(&format!("undrift release {CART}")).await.exits(0);
    world.sweep().await.only(CART, "repaired");

    // So that the breaker does not count that revert.
    world.pass_minutes(20);

    // Something is wrong with traffic.
    shift(70);
    world.events.take();
    let declared = first_weight().await;
    shell.run(next()).await.exits(1).says("weight of shop/cart-v1: 70");
    shell.run(next()).await.exits(0).says("traffic");
    shell.run(&format!("echo y | {}", next())).await.exits(0).says("repaired");
    world.assert_sweep_is_clean().await;

    // An alarm has fired.
    shell.run(next()).await.exits(0).says("enforce");

    // Nothing is being repaired.
    shell.run(next()).await.exits(0).says("Every hop works");

    // undrift reverted a change that was right.
    shift(60);
    let report = world.deliver().await;
    let change = report.only(CART, "repaired")["change"].as_str().unwrap();
    shell.run(next()).await.exits(0).says(change);
    shell.variables.insert("CHANGE".to_owned(), change.to_owned());
    shell.run(next()).await.exits(0).says("weight: 60");
    assert_eq!(first_weight().await, declared);

    // A change by hand, and making it last.
    shell.run(next()).await.exits(0);
    shift(0);
    world.deliver().await.only(CART, "held");
    shell.run(next()).await.exits(0).says("in sync");
    assert_eq!(first_weight().await, 0);

    // Stopping everything, and going on.
    shell.run(next()).await.exits(0).says("all ");
    shell.run(next()).await.exits(0);
    assert!(!shell.run("undrift holds").await.exits(0).out.contains("\nall "));
    assert_eq!(blocks.next(), None);
}
