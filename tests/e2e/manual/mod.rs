//! Runs every command of the user guide and of `--help` against the sandbox, and checks the pages' links and length.

mod deploy;
mod guide;
mod help;
mod page;
mod pipeline;
mod recipes;
mod stand_ins;
mod structure;
mod terminal;

use serde_json::json;
use undrift_sandbox::{Options, aws::Caller, manifests};

use crate::support::{World, forward, in_repository};

const CART: &str = "httproute/shop/cart";
const DECLARED_WEIGHT: u16 = 90;

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

async fn example() -> World {
    example_with(World::options()).await
}

async fn example_with(options: Options) -> World {
    World::converged_with(options, manifests::read(in_repository("examples/shop.yaml")).unwrap()).await
}

/// Gives `cart-v1` this share of the checkouts.
fn shift(world: &World, caller: Caller, weight: u16) {
    let aws = world.console(caller);
    let action = forward(&[(&aws.group("shop-cart-v1"), weight), (&aws.group("shop-cart-v2"), 100 - weight)]);
    aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": action}));
}

/// The id of an operator's shift, which undrift has reverted.
async fn reverted_shift(world: &World, weight: u16) -> String {
    shift(world, Caller::Operator, weight);
    world.deliver().await.only(CART, "repaired")["change"].as_str().unwrap().to_owned()
}

/// The share that `cart-v1` has in AWS.
fn weight(world: &World) -> u16 {
    let (rule, group) = (world.operator.rule("cart-shop", 80, 1), world.operator.group("shop-cart-v1"));
    let mut shares = rule["action"]["forward"]["targetGroups"].as_array().unwrap().iter();
    let share = shares.find(|it| it["targetGroupIdentifier"] == group["id"]).unwrap();
    serde_json::from_value(share["weight"].clone()).unwrap()
}

/// The operator's events so far, as if another role had made the calls.
fn events_by_role(world: &World, role: &str) -> Vec<serde_json::Value> {
    let renamed = |event: serde_json::Value| event.to_string().replace("role/operator", &format!("role/{role}"));
    world.events.take().into_iter().map(|event| serde_json::from_str(&renamed(event)).unwrap()).collect()
}
