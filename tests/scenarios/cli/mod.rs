//! The command line. A snapshot has each command's standard output, standard error and exit code.

mod adopt;
mod audit;
mod clusters;
mod contexts;
mod doctor;
mod errors;
mod files;
mod forecast;
mod into_files;
mod journal;
mod keep;
mod owner_names;
mod preflight;
mod pull_requests;
mod record;
mod releases;
mod repair;
mod status;

use serde_json::json;
use undrift_sandbox::{
    Mode, Options,
    aws::{Call, Caller},
    manifests,
    stack::Stack,
};

use crate::support::{World, accelerator_changes, fixture, forward, in_repository, shell::Shell};

const ORDERS: &str = "httproute/shop/orders";

async fn shop_and_edge() -> World {
    World::converged([fixture("shop"), fixture("edge")].concat()).await
}

async fn example() -> World {
    World::converged(manifests::read(in_repository("examples/shop.yaml")).unwrap()).await
}

fn example_text() -> String {
    std::fs::read_to_string(in_repository("examples/shop.yaml")).unwrap()
}

/// On the estate of `example`.
fn shift_carts_weights(world: &World, first: u16) {
    let aws = &world.operator;
    let action = forward(&[(&aws.group("shop-cart-v1"), first), (&aws.group("shop-cart-v2"), 100 - first)]);
    aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": action}));
}

/// `sandbox`, `sandbox-2` and `sandbox-3`, each with two generated routes. The last is in audit mode.
async fn three_clusters() -> World {
    let parameters = [("AdditionalClusters".to_owned(), "sandbox-2:enforce,,sandbox-3".to_owned())].into();
    World::fleet(Options { clusters: 3, parameters, ..World::options() }, 2).await
}

/// With only the stack's managed policy.
fn responder(world: &World) -> Shell {
    world.aws.grant_to(Caller::Sso, Stack::deploy(Mode::Enforce, &Default::default()).unwrap().responders_actions());
    world.shell_of(Caller::Sso)
}

/// Each hold as `CLUSTER SCOPE`, by the function's own account.
async fn holds_by_cluster(world: &World) -> Vec<String> {
    let mut all = Vec::new();
    for cluster in world.clusters.iter().map(|it| it.name()) {
        let reply = world.function.invoke(json!({"action": "holds", "cluster": cluster})).await.unwrap();
        let holds = reply["holds"].as_array().unwrap().iter();
        all.extend(holds.map(|hold| format!("{cluster} {}", hold["scope"].as_str().unwrap())));
    }
    all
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
