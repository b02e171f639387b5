//! The command line. A snapshot has each command's standard output, standard error and exit code.

mod adopt;
mod audit;
mod doctor;
mod errors;
mod files;
mod journal;
mod keep;
mod releases;
mod repair;

use serde_json::json;
use undrift_sandbox::{aws::Call, manifests};

use crate::support::{World, accelerator_changes, fixture, forward, in_repository};

const ORDERS: &str = "httproute/shop/orders";

async fn shop_and_edge() -> World {
    World::converged([fixture("shop"), fixture("edge")].concat()).await
}

async fn example() -> World {
    World::converged(manifests::read(in_repository("examples/shop.yaml")).unwrap()).await
}

fn shift_weights(world: &World, old: u16, next: u16) {
    let aws = &world.operator;
    let action = forward(&[(&aws.group("shop-orders"), old), (&aws.group("shop-orders-next"), next)]);
    aws.edit("UpdateRule", &aws.rule("orders-shop", 80, 1), json!({"action": action}));
}

fn turn_dial(world: &World, to: u8) {
    let group = accelerator_changes::group(&world.operator, 80);
    accelerator_changes::edit(&world.operator, "UpdateEndpointGroup", &group, json!({"TrafficDialPercentage": to}));
}

/// By anyone and to anything, the table included.
fn all_writes_since(world: &World, mark: usize) -> Vec<String> {
    world.aws.calls_after(mark).into_iter().filter(|call| call.write).map(|call| call.operation).collect()
}

fn repairs_since(world: &World, mark: usize) -> Vec<String> {
    world.aws.calls_after(mark).into_iter().filter(Call::alters_a_resource).map(|call| call.operation).collect()
}
