//! The template's IAM actions. The sandbox denies all others in every test, and these tests show that each is needed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use undrift_sandbox::{Mode, aws::Call, stack::Stack};

use crate::{
    orders::{ORDERS, SERVICE},
    races::race_the_controller_to_a_group,
    real_aws::repair_a_weight_beside_another_accounts_endpoint,
    rebuilt_auth::replace_the_policy_and_delete,
    support::{World, accelerator_changes, fixture, hand_changes, hand_changes::HandChange},
};

const OPT_INS: [&str; 2] = ["AllowLogDestinationWrites", "AllowResourceShareWrites"];

fn opted_out() -> BTreeMap<String, String> {
    OPT_INS.map(|name| (name.to_owned(), "false".to_owned())).into()
}

fn granted(mode: Mode, parameters: &BTreeMap<String, String>) -> BTreeSet<String> {
    Stack::deploy(mode, parameters).unwrap().actions()
}

fn is_on_what_we_watch(action: &str) -> bool {
    action.starts_with("vpc-lattice:") || action.starts_with("globalaccelerator:")
}

async fn repair_each(estate: &str, families: &[&[HandChange]]) -> World {
    let world = World::converged(fixture(estate)).await.without_repair_limits().await;
    for change in families.iter().copied().flatten() {
        (change.make)(&world.operator);
        world.deliver().await;
    }
    world
}

#[tokio::test]
async fn each_action_that_is_granted_on_lattice_or_global_accelerator_is_used() {
    let (shop, edge, race, unseen, shared, closed, attached) = tokio::join!(
        repair_each("shop", &hand_changes::ALL),
        repair_each("edge", &accelerator_changes::ALL),
        race_the_controller_to_a_group(false),
        trace_parts_that_were_never_seen(),
        World::orders(),
        replace_the_policy_and_delete(),
        repair_a_weight_beside_another_accounts_endpoint(),
    );
    let association =
        shop.operator.list_under("ListServiceNetworkVpcAssociations", &shop.operator.network("mesh")).remove(0);
    shop.aws.fail(association["id"].as_str().unwrap()).unwrap();
    shop.sweep().await.only("gateway/shop/mesh", "repaired");
    delete_a_shared_service(&shared).await;

    let calls = [shop, edge, race, unseen, shared, closed, attached].map(|world| world.calls_since(0)).concat();
    let used: BTreeSet<String> = calls.iter().filter(|call| call.status < 300).flat_map(Call::actions).collect();
    let mut spare = &granted(Mode::Enforce, &BTreeMap::new()) - &used;
    spare.retain(|action| is_on_what_we_watch(action));
    assert_eq!(spare, BTreeSet::new());
}

async fn trace_parts_that_were_never_seen() -> World {
    let world = World::unseen(fixture("shop")).await;
    let log = world.operator.list_under("ListAccessLogSubscriptions", &world.operator.service("cart-shop")).remove(0);
    for (part, owner) in [(log, "httproute/shop/cart"), (world.operator.association("orders-shop", "mesh"), ORDERS)] {
        world.operator.edit("TagResource", &part, json!({"tags": {"stray": "yes"}}));
        world.deliver().await.only(owner, "repaired");
    }
    world
}

async fn delete_a_shared_service(world: &World) -> String {
    world.function.set("UNDRIFT_SETTLING_SECONDS", "0");
    world.share_service();
    world.assert_sweep_is_clean().await;
    world.assert_sweep_is_clean().await;
    world.operator.delete_service(SERVICE);
    format!("{:?}", world.sweep().await)
}

#[test]
fn watching_load_balancers_adds_only_reads() {
    let watching = BTreeMap::from([("WatchLoadBalancers".to_owned(), "true".to_owned())]);
    let added = &granted(Mode::Enforce, &watching) - &granted(Mode::Enforce, &BTreeMap::new());
    assert!(!added.is_empty() && added.iter().all(|action| action.starts_with("elasticloadbalancing:Describe")));
}

#[test]
fn audit_mode_can_only_read_and_enforce_mode_cannot_delete_what_has_a_name_or_an_address() {
    let is_read = |action: &str| [":Get", ":List", ":Describe", ":Lookup"].iter().any(|verb| action.contains(verb));
    let mut writes = granted(Mode::Audit, &BTreeMap::new());
    writes.retain(|action| !is_read(action));
    let to_keep_state_and_tell = [
        "dynamodb:DeleteItem",
        "dynamodb:PutItem",
        "dynamodb:Query",
        "events:PutEvents",
        "logs:CreateLogStream",
        "logs:PutLogEvents",
        "sns:Publish",
        "sqs:SendMessage",
    ];
    assert_eq!(Vec::from_iter(writes), to_keep_state_and_tell);

    let forbidden = [":DeleteService", ":DeleteServiceNetwork", ":DeleteAccelerator", ":CreateAccelerator"];
    for action in granted(Mode::Enforce, &BTreeMap::new()) {
        assert!(!action.contains('*') && !forbidden.iter().any(|end| action.ends_with(end)), "{action}");
    }
    for action in granted(Mode::Enforce, &opted_out()) {
        assert!(
            is_read(&action) || !["ram:", "s3:", "ResourcePolicy"].iter().any(|it| action.contains(it)),
            "{action}"
        );
    }
}

#[tokio::test]
async fn a_function_that_is_set_to_enforce_under_the_audit_role_is_denied() {
    let world = World::orders_with(|options| options.mode = Mode::Audit).await;
    world.function.set("UNDRIFT_MODE", "enforce");
    world.break_rule(1);
    let report = world.deliver().await;
    assert!(report.only(ORDERS, "failed").to_string().contains("not authorized to perform: vpc-lattice:UpdateRule"));
    assert!(world.is_broken(1));
}

#[tokio::test]
async fn without_the_opt_in_a_subscription_to_a_log_group_that_has_had_one_is_restored() {
    let mut options = World::options();
    options.parameters = opted_out();
    let world = World::converged_with(options, fixture("shop")).await;
    let log = world.operator.list_under("ListAccessLogSubscriptions", &world.operator.service("cart-shop")).remove(0);
    world.operator.edit("DeleteAccessLogSubscription", &log, json!({}));
    world.deliver().await.only("httproute/shop/cart", "repaired");
}

#[tokio::test]
async fn without_the_opt_in_a_rebuilt_service_serves_and_its_share_names_the_missing_action() {
    let world = World::orders_with(|options| options.parameters = opted_out()).await;
    let declared = world.operator.normalized_state();
    let report = delete_a_shared_service(&world).await;
    world.assert_state_is(&declared, &report);
    assert!(report.contains("ram:AssociateResourceShare") && !world.is_service_shared(), "{report}");
}
