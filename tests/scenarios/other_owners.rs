//! What a CloudFormation stack or another account made is its own, and is no obstacle.

use serde_json::{Value, json};
use undrift_sandbox::aws::{ACCOUNT, Caller, OTHER_ACCOUNT, VPC};

use crate::{
    accelerators::{OWNER, edge},
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{World, accelerator_changes as accelerator, fixture, respond, rule_for},
};

const SOLO: &str = "httproute/shop/solo";

fn in_stack(mut input: Value) -> Value {
    input["tags"] = json!({"aws:cloudformation:stack-name": "edge"});
    input
}

fn association_of_solo(world: &World, network: &str) -> Value {
    json!({"serviceNetworkIdentifier": world.operator.network(network)["id"], "serviceIdentifier": world.operator.service("solo-shop")["id"]})
}

#[tokio::test]
async fn a_stacks_association_of_a_standalone_service_stays_and_a_hand_made_one_goes() {
    for is_event_lost in [false, true] {
        let world = World::shop().await;
        let associate = "CreateServiceNetworkServiceAssociation";
        world.console(Caller::CloudFormation).change(associate, in_stack(association_of_solo(&world, "mesh")));
        world.operator.change(associate, association_of_solo(&world, "tunnel"));
        world.aws.settle();
        let _ = if is_event_lost { world.sweep().await } else { world.deliver().await };
        let joined =
            || world.operator.list_under("ListServiceNetworkServiceAssociations", &world.operator.service("solo-shop"));
        assert!(reason(world.sweep().await.only(SOLO, "reported")).contains("CloudFormation stack edge"));
        assert_eq!(Vec::from_iter(joined().iter().map(|it| &it["serviceNetworkName"])), ["mesh"]);

        world.function.set("UNDRIFT_CLEAR_STANDALONE", "true");
        world.sweep().await.only(SOLO, "repaired");
        assert!(joined().is_empty());
    }
}

#[tokio::test]
async fn a_stacks_listeners_and_rules_are_reported_and_the_rest_is_still_repaired() {
    fn listener() -> Value {
        json!({"name": "extra", "protocol": "HTTP", "port": 8080, "defaultAction": respond(404)})
    }
    fn add_rule(world: &World, port: u16, input: Value) {
        world.console(Caller::CloudFormation).edit("CreateRule", &world.operator.listener(SERVICE, port), input);
    }
    let additions: [fn(&World); 3] = [
        |world| add_rule(world, 80, in_stack(rule_for("/stack", 50))),
        |world| {
            _ = world.console(Caller::CloudFormation).edit(
                "CreateListener",
                &world.operator.service(SERVICE),
                in_stack(listener()),
            )
        },
        |world| {
            world.operator.edit("CreateListener", &world.operator.service(SERVICE), listener());
            add_rule(world, 8080, in_stack(rule_for("/stack", 50)));
        },
    ];
    for add in additions {
        let world = World::orders().await;
        add(&world);
        assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains("CloudFormation stack edge"));
        world.break_rule(1);
        world.sweep().await;
        assert_eq!(world.writes_since(0), ["UpdateRule"]);
    }

    // Before its tags are there, the event shows who made it.
    let world = World::orders().await;
    add_rule(&world, 80, rule_for("/stack", 50));
    for report in [world.deliver().await, world.sweep().await] {
        assert!(reason(report.only(ORDERS, "reported")).contains("a CloudFormation stack"));
    }
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn a_stacks_failed_association_is_not_replaced() {
    let world = World::orders().await;
    let association = world.operator.association(SERVICE, "mesh");
    world.console(Caller::CloudFormation).edit("TagResource", &association, in_stack(json!({})));
    world.aws.fail(association["id"].as_str().unwrap()).unwrap();
    assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains("CloudFormation stack edge"));
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn a_stacks_listener_and_endpoint_group_on_an_accelerator_are_reported() {
    let world = edge().await;
    let stack = world.console(Caller::CloudFormation);
    let listener = json!({"Protocol": "TCP", "PortRanges": accelerator::ranges(&[(9000, 9000)])});
    accelerator::edit(&stack, "CreateListener", &world.operator.accelerator(accelerator::WEB), listener);
    let group = json!({"EndpointGroupRegion": "eu-north-1"});
    accelerator::edit(&stack, "CreateEndpointGroup", &accelerator::listener(&world.operator, "TCP", 80), group);
    // The check for the first event sees the second resource too.
    world.deliver_one_at_a_time().await;
    for _ in 0..2 {
        let report = world.sweep().await;
        assert_eq!(report.outcomes(), [(OWNER, "reported"); 2]);
        assert!(report.findings.iter().all(|finding| reason(finding).contains("CloudFormation")), "{report:?}");
    }
    assert_eq!(world.writes_since(0), NO_WRITES);
}

fn share(world: &World, owner: Caller, resource: &Value, account: &str) {
    let input = json!({"name": "partner", "principals": [account], "resourceArns": [resource["arn"]]});
    world.aws.call(owner, "ram", "CreateResourceShare", input).unwrap();
    world.aws.settle();
}

async fn shop_where_tags_are_refused(as_not_found: bool) -> World {
    let mut options = World::options();
    options.aws.hides_other_accounts_tags = as_not_found;
    World::converged_with(options, fixture("shop")).await
}

#[tokio::test]
async fn another_accounts_association_of_our_vpc_does_not_stop_the_networks_repair() {
    for (as_not_found, security_group) in [(false, "sg-0123456789abcdef0"), (true, "sg-0fffffffffffffff0")] {
        let world = shop_where_tags_are_refused(as_not_found).await;
        let network = world.operator.network("mesh");
        share(&world, Caller::Operator, &network, OTHER_ACCOUNT);
        let ours = world.operator.list_under("ListServiceNetworkVpcAssociations", &network).remove(0);
        world.operator.edit("DeleteServiceNetworkVpcAssociation", &ours, json!({}));
        let theirs = json!({"vpcIdentifier": VPC, "securityGroupIds": [security_group]});
        world.console(Caller::OtherAccount).edit("CreateServiceNetworkVpcAssociation", &network, theirs);
        world.operator.edit("UpdateServiceNetwork", &network, json!({"authType": "NONE"}));

        world.deliver().await;
        assert_eq!(world.writes_since(0), ["UpdateServiceNetwork"]);
        let report = world.sweep().await;
        match as_not_found {
            false => report.assert_clean(),
            true => assert!(reason(report.only("gateway/shop/mesh", "reported")).contains(OTHER_ACCOUNT)),
        }
    }
}

#[tokio::test]
async fn another_accounts_service_with_our_name_does_not_stop_a_first_check_or_a_rebuild() {
    for as_not_found in [false, true] {
        let mut options = World::options();
        options.aws.hides_other_accounts_tags = as_not_found;
        let world = World::start(options).await;
        world.load(fixture("orders")).await.unwrap();
        let ours = world.operator.service(SERVICE);
        let theirs = world.console(Caller::OtherAccount).change("CreateService", json!({"name": SERVICE}));
        share(&world, Caller::OtherAccount, &theirs, ACCOUNT);
        world.assert_sweep_is_clean().await;

        for association in world.operator.list_under("ListServiceNetworkServiceAssociations", &ours) {
            world.operator.edit("DeleteServiceNetworkServiceAssociation", &association, json!({}));
        }
        world.operator.edit("DeleteService", &ours, json!({}));
        let report = world.deliver_one_at_a_time().await;
        assert!(report.only(ORDERS, "replaced")["replacement"]["new_arn"].to_string().contains(ACCOUNT));
        world.assert_sweep_is_clean().await;
    }
}
