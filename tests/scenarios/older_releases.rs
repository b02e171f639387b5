//! Beside an older release of the Gateway API Controller, undrift puts back what that release builds.

use serde_json::{Value, json};

use crate::support::{World, fixture, releases, tag_key};

const SERVICE: &str = "till-shop";
const OWNER: &str = "httproute/shop/till";

async fn beside(release: &str) -> World {
    let deployment = releases::deployment(&releases::image(release));
    World::converged([vec![deployment], fixture("two-listeners")].concat()).await
}

fn ports(world: &World) -> Vec<Value> {
    let listeners = world.hand.list_under("ListListeners", &world.hand.service(SERVICE));
    listeners.iter().map(|listener| listener["port"].clone()).collect()
}

#[tokio::test]
async fn only_the_first_listener_comes_back() {
    let world = beside("v1.1.5").await;
    let built = world.hand.picture();
    assert_eq!(ports(&world), [443]);

    world.hand.edit("DeleteListener", &world.hand.listener(SERVICE, 443), json!({}));
    let report = world.deliver().await;
    world.assert_looks_like(&built, &format!("{report:?}"));

    world.hand.delete_service(SERVICE);
    let report = world.deliver().await;
    world.assert_looks_like(&built, &format!("{report:?}"));
    world.assert_at_rest().await;
}

#[tokio::test]
async fn a_billing_tag_stays_beside_a_release_that_removes_none() {
    let world = beside("v1.1.0").await;
    let aws = &world.hand;
    let resources = [
        aws.service(SERVICE),
        aws.listener(SERVICE, 443),
        aws.rule(SERVICE, 443, 1),
        aws.association(SERVICE, "mesh"),
        aws.group("shop-till"),
    ];
    for resource in &resources {
        aws.edit("TagResource", resource, json!({"tags": {"cost-center": "4711"}}));
    }
    let tagged = aws.picture();
    world.deliver_in_turn().await.assert_clean();
    world.assert_at_rest().await;
    world.assert_looks_like(&tagged, "after the events and a sweep");

    aws.edit("UntagResource", &resources[0], json!({"tagKeys": [tag_key("RouteName")]}));
    world.deliver().await.only(OWNER, "repaired");
    world.assert_looks_like(&tagged, "after one of the controller's own tags was removed");
}

#[tokio::test]
async fn a_billing_tag_goes_beside_a_release_that_removes_it() {
    let world = beside("v1.1.6").await;
    let built = world.hand.picture();
    world.hand.edit("TagResource", &world.hand.service(SERVICE), json!({"tags": {"cost-center": "4711"}}));
    world.deliver().await.only(OWNER, "repaired");
    world.assert_looks_like(&built, "after the event");
}
