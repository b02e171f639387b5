//! The command line and the messages.

use super::*;
use crate::support::shell::redact_variable_text;

/// Names that the sandbox draws at random.
fn redacted(text: &str) -> String {
    let names = regex::Regex::new(r"(k8s-[a-z0-9]+-[a-z0-9]+)-[0-9a-f]{10}(-[0-9a-f]+)?").unwrap();
    redact_variable_text(&names.replace_all(text, "$1"))
}

#[tokio::test]
async fn each_command_knows_the_new_owners() {
    let world = estate().await;
    let shell = world.shell();
    ["weights_changed", "ingress_opened", "group_rule_added"].iter().for_each(|it| named(it)(&world.operator));
    world.deliver_one_at_a_time().await;
    let listener = world.operator.elb_listener(WEB, 80)["ListenerArn"].take();
    shell.run(&format!("undrift explain {}", listener.as_str().unwrap())).await.says(OWNER);
    shell.run("undrift doctor").await.says("security group rule").says("LB tags");
    shell.run("undrift status").await.says(OWNER);
    shell.run("undrift history ingressgroup/shared").await.says("requested");
    let lines =
        ["audit", "explain ingressgroup/shared", "audit ing/help/docs", "audit svc/shop/tpc", "adopt ing/shop/web"];
    let lines = lines.map(|rest| format!("undrift {rest}"));
    let message: Value = world.aws.published().last().unwrap().message.parse().unwrap();
    let all = shell.transcript(&lines.each_ref().map(String::as_str)).await + message["email"].as_str().unwrap();
    insta::assert_snapshot!(redacted(&all));
}

#[tokio::test]
async fn with_no_stack_audit_lists_the_hand_changes_that_the_history_has() {
    let world = unseen().await;
    named("tls_policy_weakened")(&world.operator);
    // Within one second, the history has no order.
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    world.load_balancer_controller.resync().await.unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    let changes =
        ["listener_added", "rule_deleted", "ingress_opened", "ingress_revoked", "attribute_in_the_spec_changed"];
    changes.iter().for_each(|it| named(it)(&world.operator));
    world.aws.catch_up_history();

    let mut shell = world.shell();
    shell.variables.retain(|name, _| !name.starts_with("UNDRIFT_"));
    let audit = "UNDRIFT_WATCH_LOAD_BALANCERS=true UNDRIFT_STACK=absent undrift audit --cluster sandbox -o json";
    shell.run(audit).await.exits(2).says("UNDRIFT_CONTROLLER_ROLE_ARNS");
    shell.variables.insert("UNDRIFT_CONTROLLER_ROLE_ARNS".to_owned(), Caller::Controller.role_arn().unwrap());
    let report = shell.run(audit).await.exits(1).json();
    let mut operations =
        Vec::from_iter(report["findings"].as_array().unwrap().iter().map(|it| it["operation"].to_string()));
    operations.sort();
    let expected = "AuthorizeSecurityGroupIngress CreateListener DeleteRule ModifyLoadBalancerAttributes RevokeSecurityGroupIngress";
    assert_eq!(operations.join(" ").replace('"', ""), expected, "{report:#}");
}
