//! A deleted service comes back whole, and no looser than it was.

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::{Caller, OTHER_ACCOUNT},
    faults::{Effect, Fault},
};

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{World, fixture, hand_changes::DELETIONS, policy_for, tag_key},
};

const WEB: &str = "arn:aws:iam::111122223333:role/web";

/// Long enough that nothing settles unless a test says so.
async fn unseen_orders() -> World {
    let world = World::unseen(fixture("orders")).await;
    world.function.set("UNDRIFT_SETTLING_SECONDS", "3600");
    world
}

/// As if the settling time went by, with a sweep at its end.
async fn wait_out_settling_time(world: &World) {
    world.function.set("UNDRIFT_SETTLING_SECONDS", "0");
    world.assert_sweep_is_clean().await;
    world.function.set("UNDRIFT_SETTLING_SECONDS", "3600");
}

fn require_iam(world: &World, principal: &str) {
    world.operator.edit("PutAuthPolicy", &world.operator.service(SERVICE), json!({"policy": policy_for(principal)}));
    world.operator.edit("UpdateService", &world.operator.service(SERVICE), json!({"authType": "AWS_IAM"}));
}

fn auth(world: &World) -> (Value, Value) {
    let service = &world.operator.normalized_state()[&format!("service \"{SERVICE}\"")];
    (service["authType"].clone(), service["authPolicy"]["Statement"][0]["Principal"]["AWS"].clone())
}

async fn delete_and_rebuild(world: &World) -> Value {
    world.operator.delete_service(SERVICE);
    world.sweep().await.only(ORDERS, "replaced")["replacement"].clone()
}

#[tokio::test]
async fn auth_set_outside_kubernetes_is_kept_and_is_in_place_before_the_service_is_exposed() {
    let world = unseen_orders().await;
    world.assert_sweep_is_clean().await;
    require_iam(&world, WEB);
    let report = world.deliver_one_at_a_time().await;
    assert!(report.findings.iter().any(|finding| reason(finding).contains("no IAMAuthPolicy")));
    world.assert_sweep_is_clean().await;

    let pause = world.on("CreateServiceNetworkServiceAssociation", Effect::Pause);
    world.operator.delete_service(SERVICE);
    world.deliver_pausing(&pause, async { assert_eq!(auth(&world), (json!("AWS_IAM"), json!(WEB))) }).await;
    assert_eq!(world.networks_joined(), ["mesh"]);
    assert!(world.calls_since(0).iter().all(|call| call.input["authType"] != "NONE"));
}

#[tokio::test]
async fn a_service_whose_auth_cannot_be_restored_is_not_exposed() {
    let world = unseen_orders().await;
    require_iam(&world, WEB);
    world.share_service();
    world.assert_sweep_is_clean().await;
    world.faults.add(Fault::new(Effect::Error(403)).operation("PutAuthPolicy"));
    world.operator.delete_service(SERVICE);
    assert!(world.sweep().await.outcomes().contains(&(ORDERS, "failed")));
    assert!(world.networks_joined().is_empty() && !world.is_service_shared());

    world.faults.clear();
    assert!(world.sweep().await.outcomes().iter().all(|(_, outcome)| *outcome != "failed"));
    assert!(world.networks_joined() == ["mesh"] && world.is_service_shared());
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_service_that_we_never_saw_is_not_built_on_a_guess() {
    let world = unseen_orders().await;
    world.operator.delete_service(SERVICE);
    world.aws.settle();
    world.deliver().await;
    assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains("never seen this service or its auth"));
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn a_shared_service_is_replaced_with_its_share_and_its_manual_associations() {
    let world = unseen_orders().await;
    world.share_service();
    let manual = world.associate(Caller::Operator, "manual");
    world.operator.edit("TagResource", &manual, json!({"tags": {"ticket": "42"}}));
    world.associate(Caller::OtherAccount, "theirs");
    world.assert_sweep_is_clean().await;
    let old = world.operator.service(SERVICE);

    // undrift reads AWS between the steps of the teardown.
    world.operator.edit("DeleteServiceNetworkServiceAssociation", &manual, json!({}));
    world.deliver().await.assert_clean();
    let replacement = delete_and_rebuild(&world).await;

    let new = world.operator.service(SERVICE);
    let names = |service: &Value| [service["arn"].clone(), service["dnsEntry"]["domainName"].clone()];
    assert_eq!(
        ["old_arn", "old_dns_name", "new_arn", "new_dns_name"].map(|key| replacement[key].clone()),
        *[names(&old), names(&new)].concat()
    );
    assert_ne!(names(&old), names(&new));
    assert!(world.is_service_shared());
    assert_eq!(world.networks_joined(), ["manual", "mesh"]);
    assert_eq!(world.operator.tags(&world.operator.association(SERVICE, "manual")), json!({"ticket": "42"}));
    assert!(replacement["left_to_do"].to_string().contains(&format!("theirs is for account {OTHER_ACCOUNT}")));
    world.assert_sweep_is_clean().await;

    // Once it is restored, whoever made it may remove it again.
    world.operator.edit(
        "DeleteServiceNetworkServiceAssociation",
        &world.operator.association(SERVICE, "manual"),
        json!({}),
    );
    world.deliver().await.assert_clean();
}

#[tokio::test]
async fn the_routes_annotations_and_dns_record_follow_the_new_service() {
    let world = World::shop().await;
    let before = world.cluster.get("HTTPRoute", "shop", "cart").await.unwrap().unwrap();
    world.operator.delete_service("cart-shop");
    world.sweep().await.only("httproute/shop/cart", "replaced");

    let service = world.operator.service("cart-shop");
    let route = world.cluster.get("HTTPRoute", "shop", "cart").await.unwrap().unwrap();
    let record = &world.cluster.get("DNSEndpoint", "shop", "cart-dns").await.unwrap().unwrap()["spec"]["endpoints"][0];
    assert_eq!(route["metadata"]["annotations"][tag_key("lattice-service-arn")], service["arn"]);
    assert_eq!(
        route["metadata"]["annotations"][tag_key("lattice-assigned-domain-name")],
        service["dnsEntry"]["domainName"]
    );
    assert_eq!(
        (&record["dnsName"], &record["targets"]),
        (&json!("cart.example.com"), &json!([service["dnsEntry"]["domainName"]]))
    );
    assert_eq!(route["spec"], before["spec"]);
}

#[tokio::test]
async fn what_we_remembered_is_given_to_a_service_that_the_controller_rebuilt_first() {
    let world = unseen_orders().await;
    require_iam(&world, WEB);
    world.share_service();
    world.assert_sweep_is_clean().await;
    let declared = world.operator.normalized_state();
    world.operator.delete_service(SERVICE);
    for backend in ["shop-orders", "shop-orders-next"] {
        world.operator.delete_group(&world.operator.group(backend));
    }
    world.aws.settle();
    world.take_up_specs().await;
    assert_eq!(auth(&world).0, "NONE");

    // However long it takes until we may write.
    world.function.set("UNDRIFT_SETTLING_SECONDS", "0");
    world.function.set("UNDRIFT_MODE", "audit");
    assert!(world.sweep().await.outcomes().contains(&(ORDERS, "replaced")));
    assert!(!world.sweep().await.outcomes().contains(&(ORDERS, "replaced")));
    world.function.set("UNDRIFT_MODE", "enforce");
    world.sweep().await;
    world.assert_state_is(&declared, "after the controller's rebuild");
    assert!(world.is_service_shared());
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn loosenings_made_just_before_the_delete_do_not_come_back() {
    let loosenings: [fn(&World); 3] = [
        |world| _ = world.operator.edit("UpdateService", &world.operator.service(SERVICE), json!({"authType": "NONE"})),
        |world| require_iam(world, "*"),
        |world| _ = world.operator.edit("DeleteAuthPolicy", &world.operator.service(SERVICE), json!({})),
    ];
    let world = unseen_orders().await.without_repair_limits().await;
    require_iam(&world, WEB);
    world.assert_sweep_is_clean().await;
    for loosen in loosenings {
        loosen(&world);
        world.share_service();
        world.deliver().await;
        world.assert_sweep_is_clean().await;

        let left_to_do = delete_and_rebuild(&world).await["left_to_do"].to_string();
        assert_eq!(auth(&world), (json!("AWS_IAM"), json!(WEB)));
        assert!(!world.is_service_shared());
        assert!(left_to_do.contains("loosened") && left_to_do.contains("too new"), "{left_to_do}");
    }
    world.associate(Caller::Operator, "sudden");
    world.deliver().await.assert_clean();
    delete_and_rebuild(&world).await;
    assert_eq!(world.networks_joined(), ["mesh"]);
}

#[tokio::test]
async fn tightening_is_remembered_at_once_and_loosening_once_it_has_stood() {
    let world = unseen_orders().await;
    require_iam(&world, "*");
    world.assert_sweep_is_clean().await;
    require_iam(&world, WEB);
    world.deliver().await;
    delete_and_rebuild(&world).await;
    assert_eq!(auth(&world), (json!("AWS_IAM"), json!(WEB)));

    world.operator.edit("UpdateService", &world.operator.service(SERVICE), json!({"authType": "NONE"}));
    world.share_service();
    world.associate(Caller::Operator, "later");
    world.deliver().await;
    wait_out_settling_time(&world).await;
    delete_and_rebuild(&world).await;
    assert!(auth(&world).0 == "NONE" && world.is_service_shared());
    assert_eq!(world.networks_joined(), ["later", "mesh"]);
}

#[tokio::test]
async fn an_association_that_was_removed_long_before_the_delete_does_not_come_back() {
    let world = unseen_orders().await;
    let manual = world.associate(Caller::Operator, "manual");
    world.assert_sweep_is_clean().await;
    world.operator.edit("DeleteServiceNetworkServiceAssociation", &manual, json!({}));
    world.deliver().await.assert_clean();
    wait_out_settling_time(&world).await;

    delete_and_rebuild(&world).await;
    assert_eq!(world.networks_joined(), ["mesh"]);
}

#[tokio::test]
async fn without_permission_to_read_ram_the_rest_still_works_and_the_gap_is_named() {
    let world = unseen_orders().await;
    world.faults.add(Fault::new(Effect::Error(403)).service("ram"));
    world.assert_sweep_is_clean().await;
    assert!(delete_and_rebuild(&world).await["left_to_do"].to_string().contains("RAM shares could never be read"));
}

#[tokio::test]
async fn what_we_remembered_survives_an_untagged_namesake_that_the_controller_then_adopts() {
    let world = unseen_orders().await;
    require_iam(&world, WEB);
    world.assert_sweep_is_clean().await;
    let (declared, tags) = (world.operator.normalized_state(), world.operator.tags(&world.operator.service(SERVICE)));
    world.operator.delete_service(SERVICE);
    let namesake = world.operator.change("CreateService", json!({"name": SERVICE}));
    world.sweep().await.only(ORDERS, "reported");

    world.console(Caller::Controller).edit("TagResource", &namesake, json!({"tags": tags}));
    assert!(world.sweep().await.outcomes().contains(&(ORDERS, "replaced")));
    world.assert_state_is(&declared, "after the adoption");
}

#[tokio::test]
async fn a_first_policy_is_remembered_at_once_only_as_the_second_half_of_turning_iam_on() {
    for (was_seen_open, expected) in [(true, json!(WEB)), (false, Value::Null)] {
        let world = unseen_orders().await;
        if was_seen_open {
            world.assert_sweep_is_clean().await;
        }
        world.operator.edit("UpdateService", &world.operator.service(SERVICE), json!({"authType": "AWS_IAM"}));
        world.assert_sweep_is_clean().await;
        require_iam(&world, WEB);
        world.assert_sweep_is_clean().await;
        delete_and_rebuild(&world).await;
        assert_eq!(auth(&world), (json!("AWS_IAM"), expected));
    }
}

#[tokio::test]
async fn an_association_that_has_outlived_the_settling_time_needs_no_check_to_prove_it() {
    let world = unseen_orders().await;
    world.assert_sweep_is_clean().await;
    world.associate(Caller::Operator, "manual");
    world.deliver_one_at_a_time().await.assert_clean();
    world.function.set("UNDRIFT_SETTLING_SECONDS", "0");
    delete_and_rebuild(&world).await;
    assert_eq!(world.networks_joined(), ["manual", "mesh"]);
}

#[tokio::test]
async fn a_service_that_was_gone_for_weeks_still_gets_its_auth_but_not_its_shares() {
    let world = unseen_orders().await;
    require_iam(&world, WEB);
    world.share_service();
    world.assert_sweep_is_clean().await;
    world.function.set("UNDRIFT_MODE", "audit");
    world.operator.delete_service(SERVICE);
    world.sweep().await.only(ORDERS, "reported");
    world.edit_stored(&format!("owner#{ORDERS}"), |record| {
        record["memory"]["anchor"]["loss"]["at"] = "2020-01-01T00:00:00Z".into()
    });

    world.function.set("UNDRIFT_MODE", "enforce");
    assert!(world.sweep().await.only(ORDERS, "replaced")["replacement"]["left_to_do"].to_string().contains("lapse"));
    assert_eq!(auth(&world), (json!("AWS_IAM"), json!(WEB)));
    assert!(!world.is_service_shared());
}

#[tokio::test]
async fn a_rebuilt_network_gets_the_policy_that_is_declared_now_and_not_the_one_we_last_saw() {
    let world = World::shop().await;
    world.cluster.patch("IAMAuthPolicy", "shop", "mesh", json!({"spec": {"policy": policy_for(WEB)}})).await.unwrap();
    world.take_up_specs().await;
    let declared = world.operator.normalized_state()["network \"mesh\""].clone();
    (DELETIONS.iter().find(|change| change.name == "service_network_deleted").unwrap().make)(&world.operator);
    world.sweep().await;
    assert_eq!(world.operator.normalized_state()["network \"mesh\""], declared);
    assert_eq!(declared["authPolicy"]["Statement"][0]["Principal"]["AWS"], WEB);
}

#[tokio::test]
async fn an_access_log_policys_annotation_follows_its_new_subscription() {
    let world = World::shop().await;
    let subscription =
        || world.operator.list_under("ListAccessLogSubscriptions", &world.operator.service("cart-shop")).remove(0);
    world.operator.edit("DeleteAccessLogSubscription", &subscription(), json!({}));
    world.deliver().await.only("httproute/shop/cart", "repaired");
    let policy = world.cluster.get("AccessLogPolicy", "shop", "cart").await.unwrap().unwrap();
    assert_eq!(policy["metadata"]["annotations"][tag_key("accessLogSubscription")], subscription()["arn"]);
}

#[tokio::test]
async fn a_rebuild_that_is_left_unfinished_does_not_authorize_repairing_later_drift() {
    let world = unseen_orders().await;
    world.share_service();
    world.assert_sweep_is_clean().await;
    world.faults.add(Fault::new(Effect::Error(403)).operation("AssociateResourceShare"));
    world.operator.delete_service(SERVICE);
    world.aws.settle();
    world.deliver().await;

    world.break_rule(1);
    let report = world.sweep().await;
    assert_eq!(report.outcomes(), [(ORDERS, "repaired"), (ORDERS, "failed")]);
    assert_eq!([&report.findings[0]["actor"], &report.findings[1]["actor"]], ["unknown", &Caller::Operator.arn()]);
}
