//! The auth of a rebuilt resource, where its last change was never seen or its policies name the deleted resource.

use serde_json::{Value, json};
use undrift_sandbox::{aws::Caller, faults::Effect};

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{Report, World, fixture, objects, policy_for},
};

const WEB: &str = "arn:aws:iam::111122223333:role/web";
const NETWORK: &str = "servicenetwork/mesh";
const NETWORK_OBJECT: &str =
    "{apiVersion: application-networking.k8s.aws/v1alpha1, kind: ServiceNetwork, metadata: {name: mesh}, spec: {}}";

pub async fn orders_on_a_declared_network(more: &str) -> World {
    World::converged([objects(NETWORK_OBJECT), fixture("orders"), objects(more)].concat())
        .await
        .without_repair_limits()
        .await
}

pub fn delete_network(world: &World) {
    let network = world.operator.network("mesh");
    for kind in ["Service", "Vpc"] {
        for association in world.operator.list_under(&format!("ListServiceNetwork{kind}Associations"), &network) {
            world.operator.edit(&format!("DeleteServiceNetwork{kind}Association"), &association, json!({}));
        }
    }
    world.operator.edit("DeleteServiceNetwork", &network, json!({}));
}

fn set_type(world: &World, resource: &Value, auth_type: &str) {
    let is_network = resource["id"].as_str().unwrap().starts_with("sn-");
    let operation = if is_network { "UpdateServiceNetwork" } else { "UpdateService" };
    world.operator.edit(operation, resource, json!({"authType": auth_type}));
}

fn require_iam(world: &World, resource: &Value, policy: &str) {
    world.operator.edit("PutAuthPolicy", resource, json!({"policy": policy}));
    set_type(world, resource, "AWS_IAM");
}

fn auth_of(world: &World, place: &str) -> Value {
    let resource = &world.operator.normalized_state()[place];
    json!([resource["authType"], resource["authPolicy"]])
}

fn service_auth(world: &World) -> Value {
    auth_of(world, &format!("service \"{SERVICE}\""))
}

fn iam_with(policy: &str) -> Value {
    json!(["AWS_IAM", serde_json::from_str::<Value>(policy).unwrap()])
}

fn denying_all() -> Value {
    json!(["AWS_IAM", null])
}

#[track_caller]
fn assert_advises(report: &Report, owner: &str) {
    let advises = |finding: &Value| {
        finding["owner"] == owner
            && finding["actor"] == Caller::Operator.arn()
            && ["changed the auth", "deny all requests", "put the auth policy"]
                .iter()
                .all(|it| reason(finding).contains(it))
    };
    assert!(report.findings.iter().any(advises), "{report:?}");
}

#[tokio::test]
async fn auth_that_was_turned_on_just_before_the_delete_leaves_the_successor_closed_in_any_order_of_events() {
    for order in ["in turn", "at once", "reversed"] {
        let world = World::orders().await;
        require_iam(&world, &world.operator.service(SERVICE), &policy_for(WEB));
        world.operator.delete_service(SERVICE);
        world.aws.settle();
        match order {
            "in turn" => {
                let pause = world.on("CreateServiceNetworkServiceAssociation", Effect::Pause);
                let check = async {
                    pause.reached().await;
                    assert_eq!(service_auth(&world), denying_all());
                    pause.resume();
                };
                let report = tokio::join!(world.deliver_one_at_a_time(), check).0;
                assert!(
                    report.findings[0]["replacement"]["left_to_do"][0].to_string().contains("deny all"),
                    "{report:?}"
                );
            }
            "at once" => _ = world.deliver().await,
            _ => {
                for event in world.events.take().into_iter().rev() {
                    world.deliver_these(vec![event]).await;
                }
            }
        }
        assert_eq!(service_auth(&world), denying_all(), "{order}");
        for _ in 0..2 {
            assert_advises(&world.sweep().await, ORDERS);
        }
    }
}

#[tokio::test]
async fn an_event_that_comes_long_after_two_rebuilds_closes_the_service_until_a_person_sets_its_auth() {
    let ways_on: [fn(&World, &Value); 2] = [
        |world, service| set_type(world, service, "NONE"),
        |world, service| _ = world.operator.edit("PutAuthPolicy", service, json!({"policy": policy_for(WEB)})),
    ];
    for (go_on, expected) in ways_on.into_iter().zip([json!(["NONE", null]), iam_with(&policy_for(WEB))]) {
        let world = World::orders().await.without_repair_limits().await;
        set_type(&world, &world.operator.service(SERVICE), "AWS_IAM");
        let late = world.events.take();
        for _ in 0..2 {
            world.operator.delete_service(SERVICE);
            let advice = world.sweep().await.only(ORDERS, "replaced")["replacement"]["left_to_do"][0].to_string();
            assert!(advice.contains("auth type NONE, as undrift last recorded at 20"), "{advice}");
        }
        // Long after the change, a check found the rebuilt service in sync.
        world.edit_stored(&format!("owner#{ORDERS}"), |record| {
            assert!(record["in_sync_at"].is_string());
            record["in_sync_at"] = (world.aws.now() + std::time::Duration::from_secs(60)).to_string().into();
        });

        assert_advises(&world.deliver_these(late.clone()).await, ORDERS);
        assert_eq!(service_auth(&world), denying_all());

        go_on(&world, &world.operator.service(SERVICE));
        assert!(world.sweep().await.verdicts().iter().all(|it| it == "reported undeclared"));
        world.assert_sweep_is_clean().await;
        world.deliver_these(late).await.assert_clean();
        assert_eq!(service_auth(&world), expected);
    }
}

/// The event of the new policy comes after the rebuild.
pub async fn replace_the_policy_and_delete() -> World {
    let world = World::unseen(fixture("orders")).await;
    require_iam(&world, &world.operator.service(SERVICE), &policy_for("*"));
    world.assert_sweep_is_clean().await;
    world.operator.edit("PutAuthPolicy", &world.operator.service(SERVICE), json!({"policy": policy_for(WEB)}));
    let late = world.events.take();
    world.operator.delete_service(SERVICE);
    world.sweep().await.only(ORDERS, "replaced");
    assert_eq!(service_auth(&world), iam_with(&policy_for("*")));
    assert_advises(&world.deliver_these(late).await, ORDERS);
    world
}

#[tokio::test]
async fn a_policy_that_was_narrowed_unseen_is_not_left_as_wide_as_before() {
    let world = replace_the_policy_and_delete().await;
    assert_eq!(service_auth(&world), denying_all());

    // It may be just what the person wants.
    world.operator.edit("PutAuthPolicy", &world.operator.service(SERVICE), json!({"policy": policy_for("*")}));
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_teardown_that_loosens_auth_unseen_comes_back_as_it_was() {
    let world = World::unseen(fixture("orders")).await;
    let service = world.operator.service(SERVICE);
    require_iam(&world, &service, &policy_for(WEB));
    world.assert_sweep_is_clean().await;
    world.operator.edit("PutAuthPolicy", &service, json!({"policy": policy_for("*")}));
    set_type(&world, &service, "NONE");
    world.operator.edit("DeleteAuthPolicy", &service, json!({}));
    world.operator.delete_service(SERVICE);
    world.deliver_one_at_a_time().await.only(ORDERS, "replaced");
    assert_eq!(service_auth(&world), iam_with(&policy_for(WEB)));
    assert_eq!(world.networks_joined(), ["mesh"]);
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_crash_or_the_controllers_own_rebuild_does_not_lose_an_unseen_change() {
    for is_the_controller_first in [false, true] {
        let world = World::orders().await;
        set_type(&world, &world.operator.service(SERVICE), "AWS_IAM");
        let event = world.events.take().remove(0);
        world.operator.delete_service(SERVICE);
        world.aws.settle();
        if is_the_controller_first {
            for backend in ["shop-orders", "shop-orders-next"] {
                world.operator.delete_group(&world.operator.group(backend));
            }
            world.aws.settle();
            world.take_up_specs().await;
        }
        world.on(if is_the_controller_first { "UpdateService" } else { "CreateService" }, Effect::KillAfter);
        assert!(world.function.invoke(event).await.is_err());
        world.expire_locks();
        assert_advises(&world.sweep().await, ORDERS);
        assert_eq!(service_auth(&world), denying_all());
    }
}

#[tokio::test]
async fn a_network_whose_auth_was_turned_on_unseen_comes_back_closed() {
    for is_late in [false, true] {
        let world = orders_on_a_declared_network("").await;
        set_type(&world, &world.operator.network("mesh"), "AWS_IAM");
        let events = world.events.take();
        delete_network(&world);
        if is_late {
            world.sweep().await;
        }
        world.deliver_these(events).await;
        assert_eq!(auth_of(&world, "network \"mesh\""), denying_all());
        assert_advises(&world.sweep().await, NETWORK);
        set_type(&world, &world.operator.network("mesh"), "NONE");
        assert_eq!(world.sweep().await.verdicts(), ["reported undeclared"]);
        world.assert_sweep_is_clean().await;
    }
}

fn all_but_admin(resource: &Value) -> String {
    let statement = |effect, resource| json!({"Effect": effect, "Principal": "*", "Action": "*", "Resource": resource});
    let admin = format!("{}/admin/*", resource["arn"].as_str().unwrap());
    json!({"Statement": [statement("Allow", "*"), statement("Deny", &admin)]}).to_string()
}

async fn declare_policy(world: &World, kind: &str, name: &str, policy: &str) {
    let target = json!({"group": "gateway.networking.k8s.io", "kind": kind, "name": name});
    let object = json!({
        "apiVersion": "application-networking.k8s.aws/v1alpha1",
        "kind": "IAMAuthPolicy",
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {"targetRef": target, "policy": policy},
    });
    world.load(vec![object]).await.unwrap();
}

#[track_caller]
fn assert_names_both(report: &Report, old: &Value, new: &Value) {
    let names_both = |finding: &Value| {
        finding["outcome"] == "reported"
            && [old, new].iter().all(|it| reason(finding).contains(it["id"].as_str().unwrap()))
    };
    assert!(report.findings.iter().any(names_both), "{report:?}");
}

#[tokio::test]
async fn a_remembered_policy_names_each_successor() {
    let world = orders_on_a_declared_network("").await;
    for resource in [world.operator.service(SERVICE), world.operator.network("mesh")] {
        require_iam(&world, &resource, &all_but_admin(&resource));
    }
    world.assert_sweep_is_clean().await;
    for _ in 0..2 {
        world.operator.delete_service(SERVICE);
        delete_network(&world);
        world.sweep().await;
        assert_eq!(service_auth(&world), iam_with(&all_but_admin(&world.operator.service(SERVICE))));
        assert_eq!(auth_of(&world, "network \"mesh\""), iam_with(&all_but_admin(&world.operator.network("mesh"))));
        assert_eq!(world.networks_joined(), ["mesh"]);
        world.assert_sweep_is_clean().await;
    }
}

#[tokio::test]
async fn a_declared_policy_that_names_the_deleted_service_keeps_it_unassociated_until_it_is_fixed() {
    let world = World::orders().await;
    let old = world.operator.service(SERVICE);
    declare_policy(&world, "HTTPRoute", "orders", &all_but_admin(&old)).await;
    require_iam(&world, &old, &all_but_admin(&old));
    world.share_service();
    world.assert_sweep_is_clean().await;
    world.operator.delete_service(SERVICE);
    for report in [world.deliver().await, world.sweep().await, world.sweep().await] {
        assert_names_both(&report, &old, &world.operator.service(SERVICE));
        assert!(world.networks_joined().is_empty() && !world.is_service_shared());
    }

    let new = world.operator.service(SERVICE);
    declare_policy(&world, "HTTPRoute", "orders", &all_but_admin(&new)).await;
    world.console(Caller::Controller).edit("PutAuthPolicy", &new, json!({"policy": all_but_admin(&new)}));
    let report = world.sweep().await;
    assert_eq!(world.networks_joined(), ["mesh"], "{report:?}");
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_networks_policy_that_names_the_deleted_service_keeps_it_out_of_that_network() {
    let world = World::unseen(fixture("orders")).await;
    let (old, network) = (world.operator.service(SERVICE), world.operator.network("mesh"));
    require_iam(&world, &network, &all_but_admin(&old));
    world.associate(Caller::Operator, "manual");
    world.assert_sweep_is_clean().await;
    world.operator.delete_service(SERVICE);
    for report in [world.sweep().await, world.sweep().await] {
        assert_names_both(&report, &old, &world.operator.service(SERVICE));
        assert_eq!(world.networks_joined(), ["manual"]);
    }
    require_iam(&world, &network, &all_but_admin(&world.operator.service(SERVICE)));
    world.sweep().await;
    assert_eq!(world.networks_joined(), ["manual", "mesh"]);
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn an_outdated_policy_is_reported_where_the_controller_has_associated_the_successor() {
    for is_the_networks in [false, true] {
        let world = World::orders().await;
        let old = world.operator.service(SERVICE);
        if is_the_networks {
            require_iam(&world, &world.operator.network("mesh"), &all_but_admin(&old));
        } else {
            declare_policy(&world, "HTTPRoute", "orders", &all_but_admin(&old)).await;
            require_iam(&world, &old, &all_but_admin(&old));
        }
        world.assert_sweep_is_clean().await;
        world.operator.delete_service(SERVICE);
        for backend in ["shop-orders", "shop-orders-next"] {
            world.operator.delete_group(&world.operator.group(backend));
        }
        world.aws.settle();
        world.take_up_specs().await;
        for _ in 0..3 {
            assert_names_both(&world.sweep().await, &old, &world.operator.service(SERVICE));
        }
        assert_eq!(world.writes_since(0), NO_WRITES);
    }
}

pub const VPC_POLICY: &str = "
apiVersion: application-networking.k8s.aws/v1alpha1
kind: VpcAssociationPolicy
metadata: {name: mesh, namespace: shop}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: mesh}
  securityGroupIds: [sg-0123456789abcdef0]
";

#[tokio::test]
async fn a_declared_policy_that_names_the_deleted_network_keeps_the_vpc_out() {
    let world = orders_on_a_declared_network(VPC_POLICY).await;
    let old = world.operator.network("mesh");
    declare_policy(&world, "Gateway", "mesh", &all_but_admin(&old)).await;
    require_iam(&world, &old, &all_but_admin(&old));
    world.assert_sweep_is_clean().await;
    delete_network(&world);
    for report in [world.sweep().await, world.sweep().await] {
        let new = world.operator.network("mesh");
        assert_names_both(&report, &old, &new);
        assert_eq!(auth_of(&world, "network \"mesh\""), iam_with(&all_but_admin(&old)));
        assert!(world.operator.list_under("ListServiceNetworkVpcAssociations", &new).is_empty());
    }
}

#[tokio::test]
async fn a_policy_that_was_just_replaced_by_one_for_other_callers_leaves_the_successor_closed() {
    let world = World::orders().await;
    require_iam(&world, &world.operator.service(SERVICE), &policy_for(WEB));
    world.deliver().await;
    let other = policy_for("arn:aws:iam::111122223333:role/batch");
    world.operator.edit("PutAuthPolicy", &world.operator.service(SERVICE), json!({"policy": other}));
    world.deliver().await;
    world.operator.delete_service(SERVICE);
    world.deliver().await;
    assert_eq!(service_auth(&world), denying_all());
}

#[tokio::test]
async fn auth_that_was_turned_on_while_the_route_was_rejected_is_not_lost() {
    let world = World::orders().await;
    let spec = world.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap()["spec"].take();
    let mut rejected = spec.clone();
    rejected["rules"][0]["matches"] = json!([{"path": {"value": "/a"}}, {"path": {"value": "/b"}}]);
    world.patch_route(json!({"spec": rejected})).await;
    world.take_up_specs().await;
    require_iam(&world, &world.operator.service(SERVICE), &policy_for(WEB));
    world.deliver().await;

    world.patch_route(json!({"spec": spec})).await;
    world.take_up_specs().await;
    world.operator.delete_service(SERVICE);
    world.deliver().await;
    assert_eq!(service_auth(&world), denying_all());
}
