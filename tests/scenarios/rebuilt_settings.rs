//! Settings that no object declares survive a rebuild and a repair.

use serde_json::{Value, json};
use undrift_sandbox::aws::{Caller, VPC};

use crate::{
    orders::{ORDERS, SERVICE},
    rebuilt_auth::{VPC_POLICY, delete_network, orders_on_a_declared_network},
    support::{OTHER_CERTIFICATE, World, fixture},
};

fn set_timeouts(world: &World, service: &str) {
    let timeouts = json!({"idleTimeoutSeconds": 300, "maxRequestDurationSeconds": 1200});
    world.operator.edit("UpdateService", &world.operator.service(service), timeouts);
}

fn timeouts(world: &World, service: &str) -> Value {
    let service = world.operator.service(service);
    json!([service["idleTimeoutSeconds"], service["maxRequestDurationSeconds"]])
}

#[tokio::test]
async fn a_rebuilt_service_has_its_timeouts_whoever_rebuilds_it() {
    for is_the_controller_first in [false, true] {
        let world = World::orders().await;
        set_timeouts(&world, SERVICE);
        assert_eq!(world.deliver().await.outcomes(), [(ORDERS, "reported"); 2]);
        world.operator.delete_service(SERVICE);
        if is_the_controller_first {
            for backend in ["shop-orders", "shop-orders-next"] {
                world.operator.delete_group(&world.operator.group(backend));
            }
            world.aws.settle();
            world.take_up_specs().await;
        }
        let report = world.sweep().await;
        assert_eq!(timeouts(&world, SERVICE), json!([300, 1200]), "{report:?}");

        // From then on they are a person's to change again.
        world.operator.edit("UpdateService", &world.operator.service(SERVICE), json!({"idleTimeoutSeconds": 60}));
        world.assert_sweep_is_clean().await;
    }
}

#[tokio::test]
async fn a_repair_keeps_the_timeouts_even_if_an_update_resets_what_it_omits() {
    let mut options = World::options();
    options.aws.update_resets_timeouts = true;
    let world = World::converged_with(options, fixture("shop")).await;
    let declared = world.operator.normalized_state();
    let change = json!({"authType": "NONE", "certificateArn": OTHER_CERTIFICATE});
    world.operator.edit("UpdateService", &world.operator.service("cart-shop"), change);
    set_timeouts(&world, "cart-shop");
    world.deliver().await;
    world.assert_state_is(&declared, "after the repair");
    assert_eq!(timeouts(&world, "cart-shop"), json!([300, 1200]));
}

fn vpc_association(world: &World) -> Value {
    world.aws.settle();
    let listed =
        world.operator.list_under("ListServiceNetworkVpcAssociations", &world.operator.network("mesh")).remove(0);
    world.operator.read("GetServiceNetworkVpcAssociation", &listed)
}

#[tokio::test]
async fn a_rebuilt_vpc_association_has_its_private_dns_however_it_was_lost() {
    let world = orders_on_a_declared_network(VPC_POLICY).await;
    let options =
        json!({"privateDnsPreference": "SPECIFIED_DOMAINS_ONLY", "privateDnsSpecifiedDomains": ["example.com"]});
    let dns = json!({"privateDnsEnabled": true, "dnsOptions": options});
    world.operator.edit("UpdateServiceNetworkVpcAssociation", &vpc_association(&world), dns);
    world.aws.settle();
    world.assert_sweep_is_clean().await;
    let declared = world.operator.normalized_state();

    let losses: [fn(&World); 4] = [
        |world| _ = world.operator.edit("DeleteServiceNetworkVpcAssociation", &vpc_association(world), json!({})),
        |world| world.aws.fail(vpc_association(world)["id"].as_str().unwrap()).unwrap(),
        delete_network,
        |world| {
            let old = vpc_association(world);
            let input = json!({"vpcIdentifier": VPC, "securityGroupIds": old["securityGroupIds"], "tags": world.operator.tags(&old)});
            world.operator.edit("DeleteServiceNetworkVpcAssociation", &old, json!({}));
            world.console(Caller::Controller).edit(
                "CreateServiceNetworkVpcAssociation",
                &world.operator.network("mesh"),
                input,
            );
        },
    ];
    for (index, lose) in losses.into_iter().enumerate() {
        lose(&world);
        world.aws.settle();
        let report = world.sweep().await;
        world.assert_state_is(&declared, &format!("loss {index}: {report:?}"));
        let new = vpc_association(&world);
        assert_eq!((&new["privateDnsEnabled"], &new["dnsOptions"]), (&json!(true), &options), "loss {index}");
        world.assert_sweep_is_clean().await;
    }
    world.operator.edit(
        "UpdateServiceNetworkVpcAssociation",
        &vpc_association(&world),
        json!({"privateDnsEnabled": false}),
    );
    world.aws.settle();
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_network_that_could_not_be_shared_comes_back_so() {
    let world = orders_on_a_declared_network("").await;
    let tags = world.operator.tags(&world.operator.network("mesh"));
    delete_network(&world);
    let input = json!({"name": "mesh", "tags": tags, "sharingConfig": {"enabled": false}});
    world.console(Caller::Controller).change("CreateServiceNetwork", input);
    assert!(format!("{:?}", world.sweep().await).contains("its sharingConfig was enabled=true"));

    delete_network(&world);
    assert!(!format!("{:?}", world.sweep().await).contains("sharingConfig"));
    let network = world.operator.read("GetServiceNetwork", &world.operator.network("mesh"));
    assert_eq!(network["sharingConfig"], json!({"enabled": false}));
}
