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
    let listeners = world.operator.list_under("ListListeners", &world.operator.service(SERVICE));
    listeners.iter().map(|listener| listener["port"].clone()).collect()
}

#[tokio::test]
async fn only_the_first_listener_comes_back() {
    let world = beside("v1.1.5").await;
    let built = world.operator.normalized_state();
    assert_eq!(ports(&world), [443]);

    world.operator.edit("DeleteListener", &world.operator.listener(SERVICE, 443), json!({}));
    let report = world.deliver().await;
    world.assert_state_is(&built, &format!("{report:?}"));

    world.operator.delete_service(SERVICE);
    let report = world.deliver().await;
    world.assert_state_is(&built, &format!("{report:?}"));
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_billing_tag_stays_beside_a_release_that_removes_none() {
    let world = beside("v1.1.0").await;
    let aws = &world.operator;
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
    let tagged = aws.normalized_state();
    world.deliver_one_at_a_time().await.assert_clean();
    world.assert_sweep_is_clean().await;
    world.assert_state_is(&tagged, "after the events and a sweep");

    aws.edit("UntagResource", &resources[0], json!({"tagKeys": [tag_key("RouteName")]}));
    world.deliver().await.only(OWNER, "repaired");
    world.assert_state_is(&tagged, "after one of the controller's own tags was removed");
}

#[tokio::test]
async fn a_billing_tag_goes_beside_a_release_that_removes_it() {
    let world = beside("v1.1.6").await;
    let built = world.operator.normalized_state();
    world.operator.edit("TagResource", &world.operator.service(SERVICE), json!({"tags": {"cost-center": "4711"}}));
    world.deliver().await.only(OWNER, "repaired");
    world.assert_state_is(&built, "after the event");
}
