//! Differences that are no drift, and drift that is reported with the reason why it is not repaired.

use serde_json::{Value, json};
use undrift_sandbox::{
    Console,
    aws::{Caller, VPC},
};

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{OTHER_CERTIFICATE, World, fixture, forward, policy_for, tag_key},
};

type Change = fn(&Console) -> Value;

#[tokio::test]
async fn other_spellings_of_the_same_thing_are_no_drift() {
    let world = World::shop().await;
    let (aws, cart) = (&world.operator, world.operator.service("cart-shop"));
    let respelled = r#"{ "Statement": { "Resource": ["*"], "Action": ["vpc-lattice-svcs:Invoke"], "Effect": "Allow",
        "Principal": { "AWS": ["arn:aws:iam::111122223333:role/web"] } }, "Version": "2012-10-17" }"#;
    aws.edit("PutAuthPolicy", &cart, json!({"policy": respelled}));
    let log = aws.list_under("ListAccessLogSubscriptions", &cart).remove(0);
    aws.edit(
        "UpdateAccessLogSubscription",
        &log,
        json!({"destinationArn": "arn:aws:logs:us-east-1:111122223333:log-group:cart:*"}),
    );
    let reordered = forward(&[(&aws.group("shop-cart-v2"), 10), (&aws.group("shop-cart-v1"), 90)]);
    aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": reordered}));

    world.deliver_one_at_a_time().await.assert_clean();
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn a_service_on_two_ports_has_no_stable_state_and_is_not_fought_over() {
    let world = World::orders().await;
    let mut route = world.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap();
    route["spec"]["rules"][1]["backendRefs"][0]["port"] = 81.into();
    world.patch_route(json!({"spec": route["spec"]})).await;
    world.take_up_specs().await;
    world.break_rule(1);
    for report in [world.deliver().await, world.sweep().await] {
        assert!(
            reason(report.only(ORDERS, "reported"))
                .contains("no stable state: it uses the Service shop/orders on two ports")
        );
    }
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn a_change_to_what_the_cluster_says_nothing_about_is_notified_once() {
    let gateway = "gateway/shop/mesh";
    fn own_vpc(aws: &Console) -> Value {
        aws.list_under("ListServiceNetworkVpcAssociations", &aws.network("mesh")).remove(0)
    }
    let changes: [(&str, Change); 9] = [
        (ORDERS, |aws| aws.edit("UpdateService", &aws.service(SERVICE), json!({"authType": "AWS_IAM"}))),
        (ORDERS, |aws| aws.edit("PutAuthPolicy", &aws.service(SERVICE), json!({"policy": policy_for("*")}))),
        (ORDERS, |aws| aws.edit("UpdateService", &aws.service(SERVICE), json!({"idleTimeoutSeconds": 120}))),
        (ORDERS, |aws| aws.edit("PutResourcePolicy", &aws.service(SERVICE), json!({"policy": policy_for("*")}))),
        (gateway, |aws| aws.edit("UpdateServiceNetwork", &aws.network("mesh"), json!({"authType": "AWS_IAM"}))),
        (gateway, |aws| {
            aws.edit("CreateServiceNetworkVpcAssociation", &aws.network("mesh"), json!({"vpcIdentifier": VPC}))
        }),
        (gateway, |aws| {
            aws.edit(
                "UpdateServiceNetworkVpcAssociation",
                &own_vpc(aws),
                json!({"securityGroupIds": ["sg-0fffffffffffffff0"]}),
            )
        }),
        (gateway, |aws| aws.edit("DeleteServiceNetworkVpcAssociation", &own_vpc(aws), json!({}))),
        (gateway, |aws| {
            aws.edit(
                "CreateServiceNetworkVpcAssociation",
                &aws.network("mesh"),
                json!({"vpcIdentifier": "vpc-0fffffffffffffff0"}),
            )
        }),
    ];
    let world = World::orders().await;
    for (owner, change) in changes {
        change(&world.operator);
        assert_eq!(world.deliver().await.only(owner, "reported")["actor"], Caller::Operator.arn());
        world.assert_sweep_is_clean().await;
    }
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn what_cannot_be_safely_removed_is_reported_for_as_long_as_it_stands_and_blocks_nothing() {
    let changes: [(&str, Change); 2] = [
        ("no certificate is declared", |aws| {
            aws.edit("UpdateService", &aws.service(SERVICE), json!({"certificateArn": OTHER_CERTIFICATE}))
        }),
        ("no AccessLogPolicy", |aws| {
            aws.edit(
                "CreateAccessLogSubscription",
                &aws.service(SERVICE),
                json!({"destinationArn": "arn:aws:s3:::audit-logs"}),
            )
        }),
    ];
    for (why, change) in changes {
        let mut objects = fixture("orders");
        objects[1]["spec"]["hostnames"] = json!(["orders.example.com"]);
        let world = World::converged(objects).await;
        change(&world.operator);
        for report in [world.deliver().await, world.sweep().await] {
            assert!(reason(report.only(ORDERS, "reported")).contains(why));
        }
        world.break_rule(1);
        assert_eq!(world.sweep().await.outcomes(), [(ORDERS, "repaired"), (ORDERS, "reported")]);
    }
}

#[tokio::test]
async fn a_service_made_again_under_another_domain_is_filled_in_and_its_domain_reported() {
    let world = World::orders().await;
    let tags = world.operator.tags(&world.operator.service(SERVICE));
    world.operator.delete_service(SERVICE);
    world
        .operator
        .change("CreateService", json!({"name": SERVICE, "customDomainName": "other.example.com", "tags": tags}));
    world.aws.settle();
    world.deliver().await;
    assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains("fixed at creation"));
    assert_eq!(world.operator.rules(&world.operator.listener(SERVICE, 80)).len(), 3);
}

#[tokio::test]
async fn a_network_that_no_object_declares_is_reported_when_it_goes_missing() {
    let world = World::orders().await;
    world.operator.edit(
        "DeleteServiceNetworkServiceAssociation",
        &world.operator.association(SERVICE, "mesh"),
        json!({}),
    );
    world.operator.edit("DeleteServiceNetwork", &world.operator.network("mesh"), json!({}));
    for report in [world.deliver().await, world.sweep().await] {
        assert!(report.findings.iter().any(|finding| reason(finding).contains("no ServiceNetwork object declares it")));
    }
    assert_eq!(world.writes_since(0), NO_WRITES);

    world.console(Caller::CloudFormation).change("CreateServiceNetwork", json!({"name": "mesh"}));
    world.deliver().await.only(ORDERS, "repaired");
    assert_eq!(world.networks_joined(), ["mesh"]);
}

#[tokio::test]
async fn security_groups_where_none_are_listed_and_another_clusters_tag_on_a_network_are_reported() {
    let mut objects = fixture("shop");
    objects
        .iter_mut()
        .filter(|object| object["kind"] == "VpcAssociationPolicy")
        .for_each(|policy| policy["spec"]["securityGroupIds"] = json!([]));
    let world = World::converged(objects).await;
    let association =
        world.operator.list_under("ListServiceNetworkVpcAssociations", &world.operator.network("mesh")).remove(0);
    world.operator.edit(
        "UpdateServiceNetworkVpcAssociation",
        &association,
        json!({"securityGroupIds": ["sg-0fffffffffffffff0"]}),
    );
    assert!(reason(world.deliver().await.only("gateway/shop/mesh", "reported")).contains("cuts traffic"));

    for resource in [&association, &world.operator.network("mesh")] {
        world.operator.edit("TagResource", resource, json!({"tags": {tag_key("ManagedBy"): "1/green/vpc"}}));
    }
    world.operator.edit("UpdateServiceNetwork", &world.operator.network("mesh"), json!({"authType": "NONE"}));
    world.deliver().await;
    assert!(world.sweep().await.findings.iter().filter(|finding| reason(finding).contains("1/green/vpc")).count() >= 3);
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn a_subscription_replaced_by_hand_gets_the_tag_by_which_the_controller_adopts_it() {
    let world = World::shop().await;
    let (declared, cart) = (world.operator.normalized_state(), world.operator.service("cart-shop"));
    let log = world.operator.list_under("ListAccessLogSubscriptions", &cart).remove(0);
    world.operator.edit("DeleteAccessLogSubscription", &log, json!({}));
    world.operator.edit(
        "CreateAccessLogSubscription",
        &cart,
        json!({"destinationArn": "arn:aws:logs:us-east-1:111122223333:log-group:other"}),
    );
    world.deliver().await;
    world.assert_state_is(&declared, "after the replacement");
}

#[tokio::test]
async fn a_newer_certificate_in_acm_is_no_drift_but_a_wrong_one_on_the_service_is() {
    let mut objects = fixture("orders");
    objects[0]["spec"]["listeners"] =
        json!([{"name": "https", "protocol": "HTTPS", "port": 443, "tls": {"mode": "Terminate"}}]);
    objects[1]["spec"]["hostnames"] = json!(["orders.example.com"]);
    let world = World::converged(objects).await;
    let request = json!({"DomainName": "orders.example.com"});
    let newest =
        world.aws.call(Caller::Operator, "acm", "RequestCertificate", request).unwrap()["CertificateArn"].take();
    world.assert_sweep_is_clean().await;

    world.operator.edit(
        "UpdateService",
        &world.operator.service(SERVICE),
        json!({"certificateArn": OTHER_CERTIFICATE}),
    );
    world.deliver().await.only(ORDERS, "repaired");
    assert_eq!(world.operator.service(SERVICE)["certificateArn"], newest);
    world.operator.delete_service(SERVICE);
    world.sweep().await.only(ORDERS, "replaced");
    assert_eq!(world.operator.service(SERVICE)["certificateArn"], newest);
}
