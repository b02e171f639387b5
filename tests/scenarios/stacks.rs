//! The audit of CloudFormation stacks.

use std::collections::BTreeSet;

use serde_json::json;
use undrift_sandbox::{
    Mode,
    aws::Caller,
    faults::{Effect, Fault},
    stack::Stack,
};

use crate::support::{
    World, fixture,
    stacks::{template, with_parameters},
};

const NETWORK: &str = "stack/Net-1";

async fn auditing(stacks: &str) -> World {
    let world = World::start(with_parameters(World::options(), &[("AuditStacks", stacks)])).await;
    world.create_stack("Net-1", &template("network-stack.yaml"));
    world
}

impl World {
    fn detections(&self) -> usize {
        self.calls_since(0).iter().filter(|call| call.operation == "DetectStackDrift").count()
    }
}

#[tokio::test]
async fn an_event_brings_a_detection_that_names_the_actor_and_is_notified_once() {
    let world = auditing("Net-*").await;
    world.deliver().await.assert_clean();
    assert_eq!(world.detections(), 0, "CloudFormation's own writes are not drift");

    let mark = world.mark();
    world.set_auth_type("backbone", "AWS_IAM");
    for report in [world.deliver().await, world.sweep().await] {
        let finding = report.only(NETWORK, "reported");
        assert_eq!(finding["differences"], json!([{"field": "/AuthType", "desired": "NONE", "live": "AWS_IAM"}]));
        assert_eq!([&finding["actor"], &finding["class"]], [&json!(Caller::Operator.arn()), &json!("access")]);
    }
    assert_eq!((world.detections(), world.aws.published().len(), world.writes_since(mark)), (2, 1, vec![]));

    world.set_auth_type("backbone", "NONE");
    world.deliver().await.assert_clean();
    world.operator.edit("DeleteServiceNetwork", &world.operator.network("backbone"), json!({}));
    let report = world.deliver().await;
    assert_eq!(
        ["drift", "operation"].map(|key| &report.only(NETWORK, "reported")[key]),
        ["missing", "DeleteServiceNetwork"]
    );
}

#[tokio::test]
async fn an_event_that_comes_after_the_sweep_still_names_the_actor() {
    let world = auditing("*").await;
    world.events.take();
    world.set_auth_type("backbone", "AWS_IAM");
    let mut late = world.events.take();
    late[0]["detail"]["eventTime"] = json!(world.aws.now() - std::time::Duration::from_mins(1));
    assert_eq!(world.sweep().await.only(NETWORK, "reported")["actor"], "unknown");
    assert_eq!(world.deliver_these(late).await.only(NETWORK, "reported")["actor"], Caller::Operator.arn());
}

#[tokio::test]
async fn stacks_have_an_interval_of_their_own_and_only_the_chosen_are_checked() {
    let world = auditing("other,Net-1").await;
    world.create_stack("data", &template("table-stack.json"));
    world.events.take();
    world.set_auth_type("data-network", "AWS_IAM");
    world.deliver().await.assert_clean();
    let mut detections = Vec::new();
    for minutes in [0, 50, 11] {
        world.pass_minutes(minutes);
        world.tick_before_the_history_has_caught_up().await.assert_clean();
        detections.push(world.detections());
    }
    assert_eq!(detections, [1, 1, 2]);
}

#[tokio::test]
async fn what_cloudformation_has_not_checked_is_unknown() {
    let world = auditing("*").await;
    let unchecked = "Resources: {Queue: {Type: AWS::SQS::Queue}, Cdk: {Type: AWS::CDK::Metadata}}";
    world.create_stack("queue", unchecked);
    assert!(world.sweep().await.only("stack/queue", "unknown")["reason"].as_str().unwrap().contains("NOT_CHECKED"));

    // The role may not read the table, whose last result says that it is in sync.
    world.create_stack("data", &template("table-stack.json"));
    world.shell().run("undrift audit stack/data").await.exits(0);
    world.switch_to_on_demand("data-Orders");
    let report = world.sweep().await;
    assert_eq!(report.outcomes(), [("stack/data", "unknown"), ("stack/data", "unknown"), ("stack/queue", "unknown")]);
    assert!(!report.complete && format!("{report:?}").contains("dynamodb:DescribeTable"), "{report:?}");

    for operation in ["DetectStackDrift", "DescribeStackResourceDrifts", "ListStackResources"] {
        world.faults.clear();
        world.faults.add(Fault::new(Effect::Error(403)).caller("operator").operation(operation));
        world.shell().run("undrift audit stack/Net-1").await.exits(2).says(operation);
    }
}

#[tokio::test]
async fn a_busy_stack_is_unknown() {
    let mut options = with_parameters(World::options(), &[("AuditStacks", "*")]);
    options.aws.transition = std::time::Duration::from_hours(1);
    let world = World::start(options).await;
    world.cloudformation("CreateStack", json!({"StackName": "Net-1", "TemplateBody": template("network-stack.yaml")}));
    assert!(world.sweep().await.only(NETWORK, "unknown").to_string().contains("CREATE_IN_PROGRESS"));
}

#[tokio::test]
async fn the_policy_and_holds_apply() {
    let world = auditing("*").await;
    let shell = world.shell();
    world.set_auth_type("backbone", "AWS_IAM");
    world.set_policy("rules: [{kinds: [Stack], classes: [access], action: ignore}]").await;
    world.sweep().await.assert_clean();
    shell.run("undrift repair stack/Net-1 --yes").await.exits(0);
    world.set_policy("budgets: [{owners: 0, per: 1h}]").await;
    shell.run("undrift repair stack/Net-1 --yes").await.exits(1).says("Nothing was written");

    world.set_policy("rules: []").await;
    shell.run("undrift hold stack/Net-1 --for 1h --reason migration").await.exits(0);
    for _ in 0..2 {
        world.sweep().await.only(NETWORK, "held");
    }
    shell.run("undrift repair stack/Net-1 --yes").await.exits(1).says("migration");
    assert_eq!(world.auth_type("backbone"), "AWS_IAM");
}

#[tokio::test]
async fn repair_shows_the_whole_change_set_and_executes_it_only_on_a_yes() {
    let world = auditing("").await;
    world.set_auth_type("backbone", "AWS_IAM");
    world.set_auth_type("backbone-staging", "NONE");
    let shell = world.shell();
    let refused = [
        "undrift repair stack/Net-1 --dry-run",
        "echo n | undrift repair stack/Net-1 >/dev/null",
        "undrift audit stack/Net-2",
    ];
    let mut text = shell.transcript(&refused).await;
    let count = |operation: &str| world.aws.calls().iter().filter(|call| call.operation == operation).count();
    assert_eq!(["CreateChangeSet", "DeleteChangeSet", "ExecuteChangeSet"].map(count), [2, 2, 0]);

    text += &shell.transcript(&["undrift repair stack/Net-1 --yes | tail -n 2", "undrift audit stack/Net-1"]).await;
    assert_eq!(["backbone", "backbone-staging"].map(|it| world.auth_type(it)), ["NONE", "AWS_IAM"]);
    shell.run("undrift history stack/Net-1").await.exits(0).says("repaired").says("/AuthType");
    insta::assert_snapshot!(text);
}

#[tokio::test]
async fn repair_stops_if_the_drift_changes_while_it_asks() {
    let world = auditing("").await;
    world.set_auth_type("backbone", "AWS_IAM");
    let shown = world.faults.add(Fault::new(Effect::PauseAfter).caller("operator").operation("CreateChangeSet"));
    let meanwhile = async {
        shown.reached().await;
        world.set_auth_type("backbone-staging", "NONE");
        shown.resume();
    };
    let shell = world.shell();
    tokio::join!(shell.run("undrift repair stack/Net-1 --yes"), meanwhile).0.exits(1).says("has changed");
    assert_eq!(world.auth_type("backbone"), "AWS_IAM");
}

#[tokio::test]
async fn adopt_says_what_it_wrote_or_why_it_will_not() {
    let world = auditing("").await;
    let by_parameter = template("network-stack.yaml")
        .replace("NONE", "!Ref Auth")
        .replace("backbone}", "other}\n  Auth: {Type: String, Default: NONE}");
    world.create_stack("other", &by_parameter);
    ["backbone", "other"].into_iter().for_each(|network| world.set_auth_type(network, "AWS_IAM"));
    let mark = world.mark();
    let lines = [
        "undrift adopt stack/Net-1",
        "undrift adopt stack/Net-1 --resource Net",
        "undrift adopt stack/Net-1 --resource Staging",
        "undrift adopt stack/other --resource Network",
        "undrift adopt stack/Net-1 --resource Network",
        "undrift adopt stack/Net-1 --resource Network",
        "cd adopt-Net-1-Network && cat 3-import.yaml resources.json adopt.sh",
    ];
    insta::assert_snapshot!(world.shell().transcript(&lines).await);
    assert!(world.aws.calls_after(mark).iter().all(|call| !call.write));
}

#[tokio::test]
async fn with_both_audits_off_they_cost_no_call_and_no_permission() {
    let world = World::converged(fixture("orders")).await;
    world.create_stack("Net-1", &template("network-stack.yaml"));
    world.set_auth_type("backbone", "AWS_IAM");
    world.deliver().await.assert_clean();
    world.assert_sweep_is_clean().await;
    world.function.invoke(json!({"action": "check"})).await.unwrap();
    let is_of_an_audit = |text: &str| {
        ["cloudformation", "stacks", "stack/", "karpenter", "nodes", "pods"].iter().any(|it| text.contains(it))
    };
    assert!(!world.calls_since(0).iter().any(|call| is_of_an_audit(&format!("{} {}", call.service, call.input))));
    assert!(!world.cluster.requests().iter().any(|request| is_of_an_audit(&request.text)));

    let actions = |parameters| {
        Stack::deploy(Mode::Enforce, &with_parameters(World::options(), parameters).parameters).unwrap().actions()
    };
    let (off, on): (BTreeSet<String>, _) = (actions(&[]), actions(&[("AuditStacks", "*")]));
    assert!(!off.iter().any(|action| is_of_an_audit(action)));
    let is_read = |action: &String| {
        [":Get", ":List", ":Describe", ":Detect", ":BatchDescribe"].iter().any(|verb| action.contains(verb))
    };
    assert!(on.len() > off.len() && on.difference(&off).all(is_read));

    // Switched on without its RBAC, the audit is refused.
    world.function.set("UNDRIFT_AUDIT_KARPENTER", "true");
    assert!(world.sweep().await.only("cluster/sandbox", "unknown").to_string().contains("cannot list nodeclaims"));
}
