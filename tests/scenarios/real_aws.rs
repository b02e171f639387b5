//! Repairs under what real AWS has been seen to do: it is slow, busy, late and leaves members out.

use std::time::Duration;

use serde_json::{Value, json};
use undrift_sandbox::aws::{ACCOUNT, AwsOptions, Caller, LoadBalancer, OTHER_ACCOUNT, REGION};

use crate::{
    accelerators::{OWNER, dial, edge, set_dial},
    orders::ORDERS,
    support::{
        World,
        accelerator_changes::{edit, edit_endpoints, group},
        fixture,
        hand_changes::tear_down_orders,
    },
};

async fn converged(name: &str, adjust: impl FnOnce(&mut AwsOptions)) -> World {
    let mut options = World::options();
    adjust(&mut options.aws);
    World::converged_with(options, fixture(name)).await
}

#[tokio::test]
async fn a_write_that_a_busy_accelerator_refuses_is_notified_and_made_later() {
    let world = converged("edge", |aws| {
        aws.refuses_writes_while_deploying = true;
        aws.accelerator_transition = Some(Duration::from_secs(600));
    })
    .await;
    let declared = world.operator.normalized_state();
    set_dial(&world, Caller::Operator, 50);
    assert!(world.deliver().await.only(OWNER, "failed").to_string().contains("TransactionInProgressException"));
    assert_eq!(dial(&world), 50.0);
    world.aws.settle();
    world.sweep().await.only(OWNER, "repaired");
    world.assert_state_is(&declared, "once it has deployed");
}

#[tokio::test]
async fn client_ip_preservation_that_is_left_out_counts_as_off() {
    let world = converged("edge", |aws| aws.omits_client_ip_preservation = true).await;
    let declared = world.operator.normalized_state();
    edit_endpoints(&world.operator, &group(&world.operator, 443), |all| {
        all[0]["ClientIPPreservationEnabled"] = false.into()
    });
    world.deliver().await.only(OWNER, "repaired");
    world.assert_state_is(&declared, "after the repair");
}

pub async fn repair_a_weight_beside_another_accounts_endpoint() -> World {
    let world = edge().await;
    let theirs =
        format!("arn:aws:elasticloadbalancing:{REGION}:{OTHER_ACCOUNT}:loadbalancer/app/theirs/0123456789abcdef");
    world.aws.put_load_balancer(LoadBalancer::new(&theirs, "theirs", &[]).unwrap());
    let attachment = json!({"Name": "ours", "Principals": [ACCOUNT], "Resources": [{"EndpointId": theirs}]});
    let attachment = world.console(Caller::OtherAccount).ga("CreateCrossAccountAttachment", attachment);
    world.set_policy("rules: [{classes: [targets], action: ignore}]").await;

    let ours = group(&world.operator, 443)["EndpointDescriptions"][0].take();
    let endpoints = json!([
        {"EndpointId": ours["EndpointId"], "Weight": 7, "ClientIPPreservationEnabled": true},
        {"EndpointId": theirs, "Weight": 9, "AttachmentArn": attachment["CrossAccountAttachment"]["AttachmentArn"]},
    ]);
    edit(
        &world.operator,
        "UpdateEndpointGroup",
        &group(&world.operator, 443),
        json!({"EndpointConfigurations": endpoints}),
    );
    world.deliver().await.only(OWNER, "repaired");
    world
}

#[tokio::test]
async fn an_update_names_the_attachment_of_another_accounts_endpoint() {
    let world = repair_a_weight_beside_another_accounts_endpoint().await;
    let endpoints = group(&world.operator, 443)["EndpointDescriptions"].take();
    let weights: Value = endpoints.as_array().unwrap().iter().map(|endpoint| endpoint["Weight"].clone()).collect();
    assert_eq!(weights, json!([128, 9]));
    assert!(world.refused_since(0).is_empty());
}

#[tokio::test]
async fn a_slow_vpc_association_is_made_once_and_not_called_repaired_before_it_is_active() {
    let world = converged("shop", |aws| aws.vpc_association_transition = Some(Duration::from_secs(4))).await;
    let listed =
        || world.operator.list_under("ListServiceNetworkVpcAssociations", &world.operator.network("mesh")).remove(0);
    world.operator.edit("DeleteServiceNetworkVpcAssociation", &listed(), json!({}));
    world.deliver().await.only("gateway/shop/mesh", "repaired");
    assert_eq!(listed()["status"], "ACTIVE");
    assert_eq!(world.writes_since(0), ["CreateServiceNetworkVpcAssociation"]);
}

#[tokio::test]
async fn reads_that_lag_behind_writes_cause_no_duplicate_and_no_failure() {
    let world = converged("orders", |aws| aws.read_lag = Duration::from_millis(1200)).await;
    let declared = world.operator.normalized_state();
    world.break_rule(1);
    world.aws.settle();
    world.deliver().await.only(ORDERS, "repaired");
    assert_eq!(world.writes_since(0), ["UpdateRule"]);

    tear_down_orders(&world.operator);
    world.aws.settle();
    let report = world.sweep().await;
    assert!(report.outcomes().iter().all(|(_, outcome)| ["repaired", "replaced"].contains(outcome)), "{report:?}");
    world.assert_state_is(&declared, &format!("{report:?}"));
    world.assert_sweep_is_clean().await;
}
