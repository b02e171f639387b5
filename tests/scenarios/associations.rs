//! Manual associations, standalone services and other accounts.

use serde_json::json;
use undrift_sandbox::aws::{ACCOUNT, Caller, OTHER_ACCOUNT};

use crate::{
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{World, fixture, objects, policy_for},
};

/// With what the controller does about it.
async fn make_standalone(world: &World) {
    world.annotate_route("standalone", "true").await;
    world.console(Caller::Controller).edit(
        "DeleteServiceNetworkServiceAssociation",
        &world.operator.association(SERVICE, "mesh"),
        json!({}),
    );
    world.aws.settle();
}

#[tokio::test]
async fn manual_associations_stay_and_are_not_drift_even_when_their_tags_cannot_be_read() {
    let world = World::orders().await;
    world.share_service();
    world.associate(Caller::Operator, "manual");
    world.associate(Caller::OtherAccount, "theirs");
    // The service has no auth, so its association with the other account's network is reported, once.
    assert_eq!(world.deliver_one_at_a_time().await.verdicts(), ["reported undeclared"]);
    world.assert_sweep_is_clean().await;
    assert_eq!(world.aws.published().len(), 1);
    assert_eq!(world.networks_joined(), ["manual", "mesh", "theirs"]);
}

#[tokio::test]
async fn a_standalone_service_loses_only_new_associations_of_our_account_unless_the_user_opts_in() {
    let world = World::orders().await;
    let arn = world.operator.service(SERVICE)["arn"].clone();
    world.share_service();
    world.associate(Caller::Operator, "earlier");
    world.deliver().await.assert_clean();
    make_standalone(&world).await;
    assert!(reason(world.sweep().await.only(ORDERS, "reported")).contains("was there before"));

    world.associate(Caller::Operator, "new");
    world.associate(Caller::OtherAccount, "theirs");
    world.deliver().await;
    assert_eq!(world.networks_joined(), ["earlier", "theirs"]);
    let report = world.sweep().await;
    assert_eq!(report.outcomes(), [(ORDERS, "reported"); 2]);
    assert!(report.findings.iter().any(|finding| finding["actor"] == format!("account {OTHER_ACCOUNT}")));

    world.function.set("UNDRIFT_CLEAR_STANDALONE", "true");
    assert_eq!(world.sweep().await.outcomes(), [(ORDERS, "repaired"); 2]);
    assert!(world.networks_joined().is_empty());
    assert_eq!(world.operator.service(SERVICE)["arn"], arn);
}

#[tokio::test]
async fn an_association_from_before_us_on_a_standalone_service_is_reported() {
    let world = World::unseen(fixture("orders")).await;
    make_standalone(&world).await;
    world.associate(Caller::Operator, "earlier");
    for _ in 0..2 {
        world.sweep().await.only(ORDERS, "reported");
    }
    assert_eq!(world.networks_joined(), ["earlier"]);
}

#[tokio::test]
async fn a_switch_to_or_from_standalone_is_the_controllers_to_apply() {
    let world = World::orders().await;
    world.annotate_route("standalone", "true").await;
    world.sweep().await.only(ORDERS, "reported");
    make_standalone(&world).await;
    world.assert_sweep_is_clean().await;
    world.annotate_route("standalone", "false").await;
    world.sweep().await.only(ORDERS, "reported");
    assert_eq!(world.writes_since(0), NO_WRITES);
}

#[tokio::test]
async fn a_failed_association_is_made_again() {
    let world = World::orders().await;
    let declared = world.operator.normalized_state();
    world.aws.fail(world.operator.association(SERVICE, "mesh")["id"].as_str().unwrap()).unwrap();
    world.sweep().await.only(ORDERS, "repaired");
    world.assert_state_is(&declared, "after the failure");
}

#[tokio::test]
async fn a_network_that_is_shared_with_us_is_not_missing_and_our_association_to_it_is_restored() {
    let world = World::start(World::options()).await;
    let network = world.console(Caller::OtherAccount).change("CreateServiceNetwork", json!({"name": "mesh"}));
    let share = json!({"name": "mesh", "principals": [ACCOUNT], "resourceArns": [network["arn"]]});
    world.aws.call(Caller::OtherAccount, "ram", "CreateResourceShare", share).unwrap();
    world.aws.settle();
    world.load(fixture("orders")).await.unwrap();
    assert!(world.operator.tags(&network).is_null());
    world.assert_sweep_is_clean().await;
    world.assert_sweep_is_clean().await;

    world.operator.edit(
        "DeleteServiceNetworkServiceAssociation",
        &world.operator.association(SERVICE, "mesh"),
        json!({}),
    );
    world.deliver().await.only(ORDERS, "repaired");
    assert_eq!(world.operator.association(SERVICE, "mesh")["serviceNetworkArn"], network["arn"]);
}

#[tokio::test]
async fn gateways_that_declare_different_auth_for_one_network_get_a_finding_and_no_write() {
    let gateway = |namespace: &str, principal| {
        objects(&format!(
            "{{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {{name: mesh, namespace: {namespace}}}, \
              spec: {{gatewayClassName: amazon-vpc-lattice, listeners: [{{name: http, protocol: HTTP, port: 80}}]}}}}\n---\n\
             {{apiVersion: application-networking.k8s.aws/v1alpha1, kind: IAMAuthPolicy, metadata: {{name: auth, namespace: {namespace}}}, \
              spec: {{targetRef: {{group: gateway.networking.k8s.io, kind: Gateway, name: mesh}}, policy: '{}'}}}}",
            policy_for(principal)
        ))
    };
    let world = World::converged([gateway("a", ACCOUNT), gateway("b", ACCOUNT)].concat()).await;
    world.load(gateway("b", OTHER_ACCOUNT)).await.unwrap();
    world.operator.edit("PutAuthPolicy", &world.operator.network("mesh"), json!({"policy": policy_for("*")}));
    for report in [world.deliver().await, world.sweep().await] {
        assert_eq!(report.outcomes(), [("gateway/a/mesh", "reported"), ("gateway/b/mesh", "reported")]);
        assert!(reason(&report.findings[0]).contains("gateway/b/mesh declares a different auth"));
    }
    assert_eq!(world.writes_since(0), NO_WRITES);
}
