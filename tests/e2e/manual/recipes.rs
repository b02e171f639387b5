//! Each policy of `docs/enforce.md` leaves the change that it is for, and reverts a like one that it is not for.

use serde_json::json;
use undrift_sandbox::{
    aws::{ACCOUNT, Caller},
    manifests,
};

use super::{CART, DECLARED_WEIGHT, events_by_role, example, page::blocks, reverted_shift, shift, weight};
use crate::support::{World, in_repository};

/// By the name of its first rule.
pub fn policy(name: &str) -> String {
    let names = ["failover", "billing", "terraform", "network-team"];
    let mut all = blocks("docs/enforce.md", "yaml policy");
    assert_eq!(all.len(), names.len(), "each policy needs a test");
    all.remove(names.iter().position(|it| *it == name).unwrap())
}

#[tokio::test]
async fn the_first_policy_lets_the_failover_role_move_traffic() {
    let world = example().await;
    world.set_policy(&policy("failover")).await;
    reverted_shift(&world, 70).await;
    assert_eq!(weight(&world), DECLARED_WEIGHT);

    shift(&world, Caller::Operator, 0);
    world.deliver_these(events_by_role(&world, "failover")).await.assert_clean();
    world.assert_sweep_is_clean().await;
    assert_eq!(weight(&world), 0);
}

#[tokio::test]
async fn billing_tags_stay_and_others_go() {
    let world = example().await;
    world.set_policy(&policy("billing")).await;
    let (aws, service) = (&world.operator, world.operator.service("cart-shop"));
    aws.edit("TagResource", &service, json!({"tags": {"CostCenter": "42", "billing:team": "shop", "ticket": "7"}}));
    world.deliver().await.only(CART, "repaired");
    world.assert_sweep_is_clean().await;
    let tags = aws.tags(&service);
    assert_eq!(json!([tags["CostCenter"], tags["billing:team"], tags["ticket"]]), json!(["42", "shop", null]));
}

#[tokio::test]
async fn terraforms_change_is_reported_and_a_persons_reverted() {
    let world = example().await;
    world.set_policy(&policy("terraform")).await;
    reverted_shift(&world, 70).await;
    assert_eq!(weight(&world), DECLARED_WEIGHT);

    shift(&world, Caller::Operator, 50);
    let report = world.deliver_these(events_by_role(&world, "terraform")).await;
    assert_eq!([report.verdicts(), world.sweep().await.verdicts()], [["reported policy:terraform"]; 2]);
    assert_eq!(weight(&world), 50);
}

#[tokio::test]
async fn the_network_account_may_remove_a_service_from_its_network_and_nobody_else() {
    let world = World::start(World::options()).await;
    let network = world.console(Caller::OtherAccount).change("CreateServiceNetwork", json!({"name": "mesh"}));
    let share = json!({"name": "mesh", "principals": [ACCOUNT], "resourceArns": [network["arn"]]});
    world.aws.call(Caller::OtherAccount, "ram", "CreateResourceShare", share).unwrap();
    world.aws.settle();
    world.load(manifests::read(in_repository("examples/shop.yaml")).unwrap()).await.unwrap();
    world.set_policy(&policy("network-team")).await;
    world.assert_sweep_is_clean().await;
    let aws = &world.operator;
    let associations = || {
        world.aws.settle();
        aws.list_under("ListServiceNetworkServiceAssociations", &aws.service("cart-shop"))
    };

    for (caller, verdict, left) in
        [(Caller::Operator, "repaired default", 1), (Caller::OtherAccount, "reported policy:network-team", 0)]
    {
        world.console(caller).edit("DeleteServiceNetworkServiceAssociation", &associations()[0], json!({}));
        assert_eq!(world.deliver().await.verdicts(), [verdict]);
        world.sweep().await;
        assert_eq!(associations().len(), left, "{caller:?}");
    }
}
