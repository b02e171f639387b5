//! The ways in which a person can name an owner.

use super::*;

#[tokio::test]
async fn an_arn_an_id_a_name_or_a_short_kind_leads_to_its_owner_with_or_without_the_table() {
    let world = shop_and_edge().await;
    let aws = &world.operator;
    let (service, listener, rule) =
        (aws.service("orders-shop"), aws.listener("orders-shop", 80), aws.rule("orders-shop", 80, 1));
    let (group, accelerator) = (aws.group("shop-orders"), aws.accelerator("edge/web"));
    let endpoint_group = accelerator_changes::group(aws, 80);
    let of_route = [
        &service["arn"],
        &service["id"],
        &service["name"],
        &listener["id"],
        &rule["arn"],
        &rule["id"],
        &group["id"],
        &group["name"],
    ];
    let of_accelerator = [&accelerator["AcceleratorArn"], &accelerator["Name"], &endpoint_group["EndpointGroupArn"]];
    let mut cases = Vec::from_iter(of_route.map(|name| (name.as_str().unwrap(), ORDERS)));
    cases.extend(of_accelerator.map(|name| (name.as_str().unwrap(), "globalaccelerator/edge/web")));
    cases.extend([("gtw/shop/mesh", "gateway/shop/mesh"), ("sn/mesh", "servicenetwork/mesh")]);

    let (shell, mut without_table) = (world.shell(), world.shell());
    without_table.variables.insert("UNDRIFT_STACK".to_owned(), "absent".to_owned());
    for (name, owner) in cases {
        for shell in [&shell, &without_table] {
            let ran = shell.run(&format!("undrift explain {name}")).await.exits(0);
            assert_eq!(ran.out.lines().next(), Some(owner), "{ran}");
        }
    }
    shell.run("undrift explain mesh").await.exits(2).says("several owners").says("gateway/shop/mesh");
    for unknown in ["nothing", "svc-0000000000000000a", "arn:aws:s3:::bucket"] {
        shell.run(&format!("undrift audit {unknown}")).await.exits(2).says("of no AWS resource");
    }

    // As during an outage of the cluster.
    world.cluster.refuse();
    shell
        .run(&format!("undrift hold {} --for 1h --reason x", rule["arn"].as_str().unwrap()))
        .await
        .exits(0)
        .says(ORDERS);
    shell.run(&format!("undrift release {}", service["id"].as_str().unwrap())).await.exits(0);
}
