//! `doctor`, with each hop between CloudTrail and the function broken in turn.

use serde_json::Value;
use undrift_sandbox::{
    Mode, Options,
    aws::{CLUSTER, Caller, REGION},
    faults::{Effect, Fault},
    stack::{self, Stack, queue_url},
};

use super::*;
use crate::support::{objects, shell::redact_variable_text, tag_key};

const FORWARDER_REGION: &str = "us-west-2";
const CONTROLLER: [&str; 2] = ["aws-application-networking-system", "gateway-api-controller"];

async fn installation(options: Options) -> World {
    World::converged_with(options, [fixture("orders"), fixture("edge")].concat()).await
}

fn call(world: &World, region: &str, service: &str, operation: &str, input: Value) {
    world.aws.call_in(region, Caller::Operator, service, operation, input).unwrap();
}

/// What `doctor` prints of the hops that fail, which must be exactly `hops`.
async fn doctor_failures(world: &World, title: &str, hops: &[&str]) -> String {
    let ran = world.shell().run("undrift doctor").await.exits(1);
    let failing = ran.out.lines().filter(|line| line.starts_with("FAIL"));
    assert_eq!(Vec::from_iter(failing.map(|line| line[6..26].trim())), hops, "{title}: {ran}");
    let lines = ran.out.lines().filter(|line| !line.starts_with("ok")).map(|line| format!("{line}\n"));
    redact_variable_text(&format!("# {title}\n{}\n", String::from_iter(lines)))
}

/// Whether the event of a hand change to Lattice, and of one to an accelerator, reaches the function.
fn events_delivered(world: &World) -> [bool; 2] {
    world.events.take();
    world.operator.edit("TagResource", &world.operator.service("orders-shop"), json!({"tags": {"a": "b"}}));
    turn_dial(world, 5);
    let events = world.events.take();
    ["aws.vpc-lattice", "aws.globalaccelerator"].map(|source| events.iter().any(|event| event["source"] == source))
}

#[tokio::test]
async fn a_sound_installation_passes_and_its_canaries_come_back() {
    let world = installation(World::options()).await;
    let (shell, declared, mark) = (world.shell(), world.operator.normalized_state(), world.mark());
    let text = shell.transcript(&["undrift doctor"]).await;
    assert_eq!(repairs_since(&world, mark), [""; 0]);
    insta::assert_snapshot!(text);

    shell
        .run(&format!("undrift doctor --canary {ORDERS} --timeout 1s"))
        .await
        .exits(1)
        .says("its event did not arrive");
    world.assert_state_is(&declared, "after a canary that nobody heard");
    world.events.take();
    world.events.resume();
    for owner in [ORDERS, "globalaccelerator/edge/web"] {
        shell.run(&format!("undrift doctor --canary {owner}")).await.exits(0).says("was removed in");
    }
    world.events.idle().await;
    world.assert_state_is(&declared, "after the canaries");
}

#[tokio::test]
async fn each_break_on_the_way_to_the_function_is_named() {
    let (name, bus) = (|id: &str| format!("{}-{id}", stack::NAME), format!("{}-accelerator", stack::NAME));
    let (trail, forwarder) = (json!({"Name": "management"}), name(&format!("forwarder-{REGION}-AcceleratorRule")));
    let sweep_rule = Stack::deploy(Mode::Enforce, &[].into()).unwrap().resources["SweepRule"]["Name"].take();
    let both_trails = &["trail in us-east-1", "trail in us-west-2"][..];
    let reads_only = json!({"TrailName": "management", "EventSelectors": [{"ReadWriteType": "ReadOnly"}]});
    let breaks = [
        ((REGION, "cloudtrail", "StopLogging", trail), both_trails, [false, false]),
        ((REGION, "cloudtrail", "PutEventSelectors", reads_only), both_trails, [false, false]),
        (
            (REGION, "cloudtrail", "UpdateTrail", json!({"Name": "management", "IsMultiRegionTrail": false})),
            &["trail in us-west-2"],
            [true, false],
        ),
        ((FORWARDER_REGION, "events", "DisableRule", json!({"Name": forwarder})), &["forwarder"], [true, false]),
        (
            (FORWARDER_REGION, "events", "RemoveTargets", json!({"Rule": forwarder, "Ids": ["home-bus"]})),
            &["forwarder"],
            [true, false],
        ),
        ((REGION, "events", "DisableRule", json!({"Name": name("LatticeRule")})), &["Lattice rule"], [false, true]),
        (
            (
                REGION,
                "events",
                "RemoveTargets",
                json!({"Rule": name("AcceleratorRule"), "EventBusName": bus, "Ids": ["function"]}),
            ),
            &["accelerator rule"],
            [true, false],
        ),
        (
            (
                REGION,
                "lambda",
                "RemovePermission",
                json!({"FunctionName": "undrift", "StatementId": name("LatticeRuleMayInvoke")}),
            ),
            &["Lattice rule"],
            [false, true],
        ),
        ((REGION, "events", "DisableRule", json!({"Name": sweep_rule})), &["sweep rule"], [true, true]),
        (
            (REGION, "sqs", "SendMessage", json!({"QueueUrl": queue_url(REGION, "DeadLetters"), "MessageBody": "{}"})),
            &["dead letters"],
            [true, true],
        ),
        (
            (
                FORWARDER_REGION,
                "sqs",
                "SendMessage",
                json!({"QueueUrl": queue_url(FORWARDER_REGION, "DeadLetters"), "MessageBody": "{}"}),
            ),
            &["dead letters"],
            [true, true],
        ),
    ];
    let mut text = String::new();
    for ((region, service, operation, input), hops, expected) in breaks {
        let world = installation(World::options()).await;
        call(&world, region, service, operation, input);
        text += &doctor_failures(&world, &format!("{operation} in {region}"), hops).await;
        assert_eq!(events_delivered(&world), expected, "{operation} in {region}");
    }
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn each_break_between_the_function_and_its_work_is_named() {
    let entry = json!({"clusterName": CLUSTER, "principalArn": Caller::Undrift.role_arn()});
    let mut text = String::new();
    for operation in ["DeleteAccessEntry", "UpdateAccessEntry"] {
        let world = installation(World::options()).await;
        call(&world, REGION, "eks", operation, entry.clone());
        text += &doctor_failures(&world, operation, &["access entry", "function"]).await;
    }

    let mut options = World::options();
    options.aws.takes_access_entries = false;
    text += &doctor_failures(
        &World::start(options).await,
        "CONFIG_MAP",
        &["authentication mode", "function", "last sweep"],
    )
    .await;

    let settings = [("UNDRIFT_MODE".to_owned(), "enforce".to_owned())].into();
    let world = installation(Options { mode: Mode::Audit, settings, ..World::options() }).await;
    text += &doctor_failures(&world, "enforce mode with the RBAC of audit mode", &["function"]).await;

    let world = installation(World::options()).await;
    for service in ["dynamodb", "vpc-lattice", "globalaccelerator"] {
        world.faults.add(Fault::new(Effect::Error(403)).caller("undrift").service(service));
        text += &doctor_failures(&world, &format!("the function is denied {service}"), &["function"]).await;
        world.faults.clear();
    }
    world.pass_minutes(90);
    doctor_failures(&world, "no sweep for 90 minutes", &["last sweep"]).await;
    world.sweep().await;
    world.set_policy("rules: [{action: ignor}]").await;
    text += &doctor_failures(&world, "a bad policy", &["policy"]).await;
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn a_controller_that_is_gone_untrusted_or_another_clusters_is_named() {
    let (world, [namespace, name]) = (installation(World::options()).await, CONTROLLER);
    let scale = async |replicas: u8| {
        world.cluster.patch("Deployment", namespace, name, json!({"spec": {"replicas": replicas}})).await.unwrap()
    };
    scale(0).await;
    let mut text = doctor_failures(&world, "scaled to zero", &["Lattice controller"]).await;
    scale(2).await;

    let account = format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{namespace: {namespace}, name: {name},
          annotations: {{eks.amazonaws.com/role-arn: 'arn:aws:iam::111122223333:role/new'}}}}}}"
    );
    world.cluster.apply(objects(&account).remove(0)).await.unwrap();
    text += &doctor_failures(&world, "a new role", &["Lattice controller"]).await;
    world.cluster.delete("ServiceAccount", namespace, name).await.unwrap();

    let theirs = json!({"tags": {tag_key("ManagedBy"): "111122223333/green/vpc-0fffffffffffffff0"}});
    world.operator.edit("TagResource", &world.operator.service("orders-shop"), theirs);
    text += &doctor_failures(&world, "another cluster's service", &["Lattice tags"]).await;
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn a_forwarder_is_missed_only_where_make_deploy_would_add_one() {
    let rule = format!("{}-forwarder-{REGION}-AcceleratorRule", stack::NAME);
    for (switch, estate, exit, text) in [
        ("auto", "orders", 0, "not needed"),
        ("false", "edge", 0, "switched off"),
        ("auto", "edge", 1, "no rule in us-west-2"),
        ("true", "orders", 1, "no rule in us-west-2"),
    ] {
        let parameters = [("AcceleratorForwarder".to_owned(), switch.to_owned())].into();
        let world = World::converged_with(Options { parameters, ..World::options() }, fixture(estate)).await;
        call(&world, FORWARDER_REGION, "events", "RemoveTargets", json!({"Rule": rule, "Ids": ["home-bus"]}));
        if exit == 0 {
            world.faults.add(Fault::new(Effect::Error(403)).caller("operator").containing("-forwarder-"));
        }
        world.shell().run("undrift doctor").await.exits(exit).says(text);
    }
}

#[tokio::test]
async fn a_hop_that_cannot_be_read_is_not_called_healthy() {
    let world = installation(World::options()).await;
    world.faults.add(Fault::new(Effect::Error(403)).caller("operator").service("cloudtrail"));
    world.shell().run("undrift doctor").await.exits(2).says("cloudtrail:DescribeTrails").says("2 could not be checked");
}
