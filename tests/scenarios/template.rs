//! What the template has to get right for CloudFormation, IAM and CloudTrail to take it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_sandbox::{
    Mode,
    aws::{ACCOUNT, REGION},
    stack::Stack,
};

use crate::support::in_repository;

fn deploy(mode: Mode, values: &[(&str, &str)]) -> Stack {
    let values = BTreeMap::from_iter(values.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    Stack::deploy(mode, &values).unwrap()
}

#[test]
fn the_schedule_is_created_after_its_permission_under_a_name_that_fits() {
    let template = std::fs::read_to_string(in_repository("infra/template.yaml")).unwrap();
    let template: Value = serde_saphyr::from_str(&template).unwrap();
    let resources = deploy(Mode::Audit, &[("AWS::StackName", &"a".repeat(128))]).resources;
    let name = resources["SweepRule"]["Name"].as_str().unwrap();
    let arn = format!("arn:aws:events:{REGION}:{ACCOUNT}:rule/{name}");
    let earlier = template["Resources"]["SweepRule"]["DependsOn"].as_array().unwrap();
    assert!(earlier.iter().any(|id| resources[id.as_str().unwrap()]["SourceArn"] == arn), "{earlier:?}");
    assert!(name.len() <= 64, "{name}");
}

#[test]
fn the_trail_has_a_name_that_cloudtrail_takes_and_keeps_one_that_it_took() {
    let trail = |stack| {
        let resources = deploy(Mode::Audit, &[("AWS::StackName", stack), ("CreateTrail", "true")]).resources;
        resources["Trail"]["Parameters"]["Name"].as_str().unwrap().to_owned()
    };
    assert_eq!(trail("undrift-prod"), "undrift-prod-us-east-1");
    let mut names = Vec::from(["a-b", "a--b", "a---b", "a----b", "a-b-", "a-b--"].map(trail));
    assert!(names.iter().all(|name| !name.contains("--")), "{names:?}");
    names.sort();
    names.dedup();
    assert_eq!(names.len(), 6, "two stacks would share a trail");
}

#[test]
fn lambda_may_delete_the_network_interfaces_of_a_function_that_has_left_its_vpc() {
    let may_delete = |stack: &Stack| stack.actions().contains("ec2:DeleteNetworkInterface");
    let left = deploy(Mode::Audit, &[("KeepVpcPermissions", "true")]);
    assert!(may_delete(&left) && left.resources["Function"]["VpcConfig"]["SubnetIds"] == json!([]));
    assert!(may_delete(&deploy(Mode::Audit, &[("SubnetIds", "subnet-1"), ("SecurityGroupIds", "sg-1")])));
    assert!(!may_delete(&deploy(Mode::Audit, &[])));
}

#[test]
fn enforce_mode_may_describe_log_destinations_without_the_opt_in() {
    let actions = deploy(Mode::Enforce, &[("AllowLogDestinationWrites", "false")]).actions();
    assert!(actions.contains("logs:DescribeLogGroups") && actions.contains("logs:DescribeResourcePolicies"));
}

#[test]
fn the_source_of_every_entry_that_is_put_on_the_bus_has_to_be_ours() {
    let role = deploy(Mode::Audit, &[]).resources["Role"].take();
    let statements = role["Policies"][0]["PolicyDocument"]["Statement"].as_array().unwrap();
    let condition = &statements.iter().find(|it| it["Action"] == "events:PutEvents").unwrap()["Condition"];
    // The key has several values, which an operator for one value never matches.
    let all = json!({"ForAllValues:StringEquals": {"events:source": "undrift"}, "Null": {"events:source": "false"}});
    assert_eq!(*condition, all);
}
