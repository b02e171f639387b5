//! The round trip: a hand change, `adopt`, its output through kubectl, and an audit that finds nothing.
//! The same through files in Git, with `adopt --into` and `audit -f`.
//!
//! The changes build on one another, since each test has one API server.

use fastrand::Rng;
use serde_json::{Value, json};
use undrift_sandbox::{Console, aws::REGION};

use crate::{
    repository::Repository,
    support::{
        World,
        accelerator_changes::{self, WEB, edit, edit_endpoints, group, listener, ranges},
        fixture, forward,
        hand_changes::{self, HandChange},
        policy_for, respond, rule_for,
        shell::Shell,
    },
    tools::on_a_real_cluster,
};

const ORDERS: &str = "httproute/shop/orders";
const CART: &str = "httproute/shop/cart";
const ACCELERATOR: &str = "globalaccelerator/edge/web";

type Edit = fn(&Console);

async fn estate() -> World {
    World::converged_with(on_a_real_cluster(), [fixture("shop"), fixture("edge")].concat()).await
}

async fn round_trip(world: &World, shell: &Shell, owner: &str, context: &str) {
    world.aws.settle();
    let (mark, live) = (world.mark(), world.operator.normalized_state());
    let adopted = shell.run(&format!("undrift adopt {owner} -o kubectl")).await;
    let applied = shell.run(&adopted.out).await;
    let audit = shell.run(&format!("undrift audit {owner}")).await;
    assert_eq!([adopted.code, applied.code, audit.code], [0; 3], "{context}\n{adopted}{applied}{audit}");
    assert!(world.aws.calls_after(mark).iter().all(|call| !call.write), "{context}");
    world.assert_state_is(&live, context);
}

fn named(changes: &[&[HandChange]], name: &str) -> Edit {
    changes.iter().copied().flatten().find(|change| change.name == name).expect(name).make
}

fn matching(path: Value, method: Option<&str>, headers: &[(&str, &str)]) -> Value {
    let headers = Vec::from_iter(headers.iter().map(|(name, value)| json!({"name": name, "match": {"exact": value}})));
    let headers = Some(headers).filter(|it| !it.is_empty());
    json!({"httpMatch": {"pathMatch": {"match": path, "caseSensitive": true}, "method": method, "headerMatches": headers}})
}

fn on_both_of_carts_listeners(aws: &Console, priority: u16, input: Value) {
    for port in [80, 443] {
        aws.edit("UpdateRule", &aws.rule("cart-shop", port, priority), input.clone());
    }
}

#[tokio::test]
async fn every_adoptable_field_makes_the_round_trip() {
    let (lattice, ga) = (|name| named(&hand_changes::ALL, name), |name| named(&accelerator_changes::ALL, name));
    let changes: [(&str, &str, Edit); _] = [
        ("weights", CART, |aws| {
            let action = forward(&[(&aws.group("shop-cart-v1"), 0), (&aws.group("shop-cart-v2"), 100)]);
            on_both_of_carts_listeners(aws, 1, json!({"action": action}));
        }),
        ("an imported backend added to a rule", CART, |aws| {
            let action = forward(&[(&aws.group("shop-cart-v1"), 3), (&aws.group("shop-catalog"), 1)]);
            on_both_of_carts_listeners(aws, 3, json!({"action": action}));
        }),
        ("path, method and headers", CART, |aws| {
            let matcher = matching(json!({"prefix": "/pay"}), Some("PUT"), &[("x-a", "it's \"1\""), ("x-b", "$(2)")]);
            on_both_of_carts_listeners(aws, 1, json!({"match": matcher}));
        }),
        ("a gRPC method", "grpcroute/shop/stock", |aws| {
            let matcher = matching(json!({"exact": "/shop.Stock/List"}), Some("POST"), &[]);
            aws.edit("UpdateRule", &aws.rule("stock-shop", 443, 1), json!({"match": matcher}));
        }),
        ("a TLSRoute's weight", "tlsroute/shop/vault", lattice("passthrough_weight_changed")),
        ("swapped priorities", ORDERS, lattice("priorities_swapped")),
        ("an added rule", ORDERS, |aws| {
            let mut rule = rule_for("/admin", 50);
            rule["action"] = forward(&[(&aws.group("shop-orders-next"), 5)]);
            aws.edit("CreateRule", &aws.listener("orders-shop", 80), rule);
        }),
        ("a removed rule", ORDERS, |aws| _ = aws.edit("DeleteRule", &aws.rule("orders-shop", 80, 1), json!({}))),
        ("a rule that fails", ORDERS, |aws| {
            aws.edit("UpdateRule", &aws.rule("orders-shop", 80, 2), json!({"action": respond(500)}));
        }),
        ("a backend that no rule uses any more", ORDERS, |aws| {
            aws.edit(
                "UpdateRule",
                &aws.rule("orders-shop", 80, 50),
                json!({"action": forward(&[(&aws.group("shop-orders"), 1)])}),
            );
        }),
        ("a health check that has a policy", CART, lattice("health_check_changed")),
        ("a health check that has none", "httproute/shop/solo", |aws| {
            let check = json!({
                "enabled": true, "protocol": "HTTPS", "protocolVersion": "HTTP2", "path": "/ready", "port": 9000,
                "healthCheckIntervalSeconds": 20, "healthCheckTimeoutSeconds": 7, "healthyThresholdCount": 3,
                "unhealthyThresholdCount": 4, "matcher": {"httpCode": "200-299"},
            });
            aws.edit("UpdateTargetGroup", &aws.group("shop-solo"), json!({"healthCheck": check}));
        }),
        ("an export's health check", "serviceexport/shop/catalog", lattice("health_check_turned_off")),
        ("a service's auth policy", CART, lattice("auth_policy_opened")),
        ("a network's auth policy", "gateway/shop/mesh", |aws| {
            aws.edit("PutAuthPolicy", &aws.network("mesh"), json!({"policy": policy_for("444455556666")}));
        }),
        ("security groups", "gateway/shop/mesh", lattice("security_groups_changed")),
        ("a dial", ACCELERATOR, ga("dial_turned_down")),
        ("endpoint weights", ACCELERATOR, ga("weights_changed")),
        ("client IP preservation", ACCELERATOR, ga("client_ip_preservation_changed")),
        ("overrides", ACCELERATOR, ga("overrides_swapped_between_listeners")),
        ("an added endpoint", ACCELERATOR, ga("endpoint_added")),
        ("a removed endpoint", ACCELERATOR, ga("endpoint_removed")),
        ("ports", ACCELERATOR, ga("port_added")),
        ("protocol and affinity", ACCELERATOR, ga("protocol_and_affinity_changed")),
        ("an added listener", ACCELERATOR, ga("listener_added_with_a_group")),
        ("a moved group", ACCELERATOR, ga("group_moved_to_another_region")),
        ("a removed listener", ACCELERATOR, ga("listener_deleted")),
        ("tags", ACCELERATOR, ga("tags_added_and_changed")),
        ("the name", ACCELERATOR, |aws| {
            _ = edit(aws, "UpdateAccelerator", &aws.accelerator(WEB), json!({"Name": "mine"}))
        }),
        ("discovered ports", "globalaccelerator/edge/auto", ga("discovered_port_removed")),
    ];
    let world = estate().await;
    let (shell, mut repository) = (world.shell(), Repository::new(&world).await);
    for (name, owner, change) in changes {
        change(&world.operator);
        world.aws.settle();
        repository.round_trip(owner, name).await;
        round_trip(&world, &shell, owner, name).await;
        let spec = &world.cluster.get("GlobalAccelerator", "edge", "web").await.unwrap().unwrap()["spec"];
        assert!(!spec.to_string().contains(&format!(":{REGION}:")), "{name}: an ARN has no reference: {spec}");
    }
    insta::assert_snapshot!(repository.diffs);
}

#[tokio::test]
async fn any_mix_of_adoptable_changes_makes_the_round_trip() {
    let number = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (seed, world) = (number("SEED", 7), estate().await);
    let (mut rng, shell, aws) = (Rng::with_seed(seed), world.shell(), &world.operator);
    let balancers = Vec::from_iter([80, 443].iter().flat_map(|port| endpoint_ids(&group(aws, *port))));
    for case in 0..number("CASES", 20) {
        let before = aws.normalized_state();
        while aws.normalized_state() == before {
            for _ in 0..rng.u8(1..4) {
                change_a_route(aws, &mut rng);
                change_an_accelerator(aws, &balancers, &mut rng);
            }
        }
        for owner in [ORDERS, ACCELERATOR] {
            round_trip(&world, &shell, owner, &format!("SEED={seed}, case {case}")).await;
        }
    }
}

/// The rule for `/new` stays as it is, so that the route keeps both its backends.
fn change_a_route(aws: &Console, rng: &mut Rng) {
    let (listener, groups) =
        (aws.listener("orders-shop", 80), ["shop-orders", "shop-orders-next"].map(|it| aws.group(it)));
    let mut rules = aws.rules(&listener);
    let priority = rng.choice(Vec::from_iter((1..=20).filter(|it| rules.iter().all(|rule| rule["priority"] != *it))));
    rules.retain(|rule| rule["match"]["httpMatch"]["pathMatch"]["match"]["prefix"] != "/new");

    let path = json!({rng.choice(["prefix", "exact"]).unwrap(): format!("/{}", rng.u32(..))});
    let headers = &[("x-tier", "gold"), ("X-Zone", "a b")][..rng.usize(..3)];
    let matcher = matching(path, rng.choice([None, Some("GET"), Some("POST")]).unwrap(), headers);
    let (first, second) = ((&groups[0], rng.u16(..999)), (&groups[1], rng.u16(1..999)));
    let action = rng.choice([forward(&[first, second]), forward(&[second, first]), forward(&[second]), respond(500)]);
    match (rng.u8(..6), rng.choice(&rules)) {
        (0, _) | (_, None) if rules.len() < 8 => {
            let rule = json!({"name": format!("by-hand-{}", rng.u32(..)), "priority": priority, "match": matcher, "action": action});
            aws.edit("CreateRule", &listener, rule)
        }
        (1, Some(rule)) => aws.edit("DeleteRule", rule, json!({})),
        (2, Some(rule)) => aws.edit("UpdateRule", rule, json!({"match": matcher})),
        (3, Some(rule)) => aws.edit("UpdateRule", rule, json!({"action": action})),
        (4, Some(rule)) => aws.edit("UpdateRule", rule, json!({"priority": priority})),
        _ => {
            let check = json!({"enabled": rng.bool(), "path": format!("/{}", rng.u8(..)), "healthyThresholdCount": rng.u8(2..=10)});
            aws.edit("UpdateTargetGroup", rng.choice(&groups).unwrap(), json!({"healthCheck": check}))
        }
    };
}

fn change_an_accelerator(aws: &Console, balancers: &[Value], rng: &mut Rng) {
    let port = rng.choice([80, 443]).unwrap();
    let (listener, own) = (listener(aws, "TCP", port), group(aws, port));
    // The controller gives an endpoint one weight wherever it is, so each is in one group at most.
    let taken = Vec::from_iter([80, 443].iter().flat_map(|port| endpoint_ids(&group(aws, *port))));
    let spare = balancers.iter().find(|id| !taken.contains(id));
    match (rng.u8(..7), spare) {
        (0 | 1, Some(id)) => edit(
            aws,
            "AddEndpoints",
            &own,
            json!({"EndpointConfigurations": [{"EndpointId": id, "Weight": rng.u8(..)}]}),
        ),
        (1 | 2, _) => edit_endpoints(aws, &own, |endpoints| _ = endpoints.pop()),
        (3, _) => {
            edit_endpoints(aws, &own, |endpoints| endpoints.iter_mut().for_each(|it| it["Weight"] = rng.u8(..).into()))
        }
        (4, _) => {
            let overrides = Vec::from_iter(
                rng.bool().then(|| json!({"ListenerPort": port, "EndpointPort": port * 100 + rng.u16(..50)})),
            );
            edit(aws, "UpdateEndpointGroup", &own, json!({"PortOverrides": overrides}))
        }
        (5, _) => {
            let (ports, affinity) = (ranges(&[(port, port + rng.u16(..5))]), rng.choice(["NONE", "SOURCE_IP"]));
            edit(aws, "UpdateListener", &listener, json!({"PortRanges": ports, "ClientAffinity": affinity}))
        }
        _ => edit(aws, "UpdateEndpointGroup", &own, json!({"TrafficDialPercentage": rng.u8(..=100)})),
    };
}

fn endpoint_ids(group: &Value) -> Vec<Value> {
    group["EndpointDescriptions"].as_array().into_iter().flatten().map(|it| it["EndpointId"].clone()).collect()
}
