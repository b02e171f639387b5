//! Holds undrift and a controller, real or not, to the table in `docs/internals/load-balancers.md`.

use std::time::Duration;

use serde_json::Value;

use super::{
    Report, World,
    hand_changes::HandChange,
    in_repository,
    load_balancer_changes::{Fate, SHARED, STACKS, TCP},
};

/// A pass that has left a value counts once reads have had time to show its writes.
pub const AFTER_A_PASS: Duration = Duration::from_millis(2100);

pub fn owner_of(stack: &str) -> String {
    let kind = match stack {
        SHARED => "ingressgroup",
        TCP => "service",
        _ => "ingress",
    };
    format!("{kind}/{stack}")
}

/// The outcomes that the table gives for a change, in order.
fn documented(name: &str) -> Vec<String> {
    let page = std::fs::read_to_string(in_repository("docs/internals/load-balancers.md")).unwrap();
    let row = page.lines().find(|line| line.starts_with('|') && line.contains(&format!("`{name}`")));
    let outcomes = row.unwrap_or_else(|| panic!("the table lacks {name}")).split('|').nth(2).unwrap();
    outcomes.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

/// Makes the change, delivers its events and checks the report. Returns its stack, whether that has been woken, and
/// the findings on what a quick controller had put back before undrift read it again.
pub async fn make_and_deliver(world: &World, change: &HandChange) -> (&'static str, bool, Vec<Value>) {
    let state = |stack| world.operator.load_balancer_state(stack);
    let before = STACKS.map(|(stack, _)| (stack, state(stack)));
    world.events.take();
    (change.make)(&world.operator);
    let (stack, _) = before.into_iter().find(|(stack, before)| state(stack) != *before).unwrap();
    let (mut report, expected) = (world.deliver_one_at_a_time().await, documented(change.name));
    let early = Vec::from_iter(report.findings.extract_if(.., |it| it["repaired_at"].is_string()));
    if early.is_empty() || !report.findings.is_empty() {
        assert_all(&report, stack, &expected[0], change.name);
    }
    (stack, expected[0] == "requested", early)
}

/// After the controller's pass. Returns the commands that the findings give for what is left.
pub async fn assert_ending(
    world: &World,
    stack: &str,
    fate: Fate,
    change: &HandChange,
    early: Vec<Value>,
) -> Vec<String> {
    if fate == Fate::Left {
        tokio::time::sleep(AFTER_A_PASS).await;
    }
    world.aws.refill_describe_buckets();
    let (mut report, outcome) = (world.sweep().await, documented(change.name).pop().unwrap());
    report.findings.extend(early);
    assert_eq!(outcome == "reported", fate == Fate::Left, "{}", change.name);
    assert_all(&report, stack, &outcome, change.name);
    let mut commands = Vec::from_iter(report.findings.iter().filter_map(command_in));
    commands.dedup();
    assert_eq!(commands.is_empty(), fate != Fate::Left, "{}: {report:?}", change.name);
    commands
}

pub fn command_in(finding: &Value) -> Option<String> {
    Some(finding["reason"].as_str()?.split_once("run: ")?.1.to_owned())
}

#[track_caller]
fn assert_all(report: &Report, stack: &str, outcome: &str, name: &str) {
    let is_right = |it: &Value| it["outcome"] == outcome && it["actor"].as_str().unwrap().contains("operator");
    let is_found = report.findings.iter().any(|it| it["owner"] == owner_of(stack));
    assert!(is_found && report.findings.iter().all(is_right), "{name} should be {outcome}: {report:?}");
}

/// As the AWS CLI would, without its start-up time. `tests/e2e` runs the real one.
pub fn run_command(world: &World, command: &str) {
    let words = shlex::split(command).unwrap();
    let capitalized = |word: &str| word[..1].to_uppercase() + &word[1..];
    let (operation, input) =
        (String::from_iter(words[2].split('-').map(capitalized)), words[6].replace("UserIdGroupPairs", "Groups"));
    match words[1].as_str() {
        "ec2" => world.operator.ec2(&operation, input.parse().unwrap()),
        _ => world.operator.elb(&operation, input.parse().unwrap()),
    };
}
