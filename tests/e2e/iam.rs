//! The template's role in an IAM simulator, on every call that the scenarios made as the function.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::LazyLock,
};

use regex::Regex;
use serde_json::{Value, json};
use tokio::process::Command;
use undrift_sandbox::{
    Mode,
    aws::{ACCOUNT, Access, Caller, REGION, TABLE, TOPIC},
    stack::{NAME, Stack},
    template,
};

use crate::{
    support::{access_log, in_repository},
    tools::{Script, required},
};

type Parameters = BTreeMap<String, String>;

/// The simulator is a library, with no command line.
const SIMULATE_EACH_LINE: &str = "
    import { createInterface } from 'node:readline';
    import { runSimulation } from '@cloud-copilot/iam-simulate';
    for await (const line of createInterface({ input: process.stdin })) {
        const { resultType, overallResult, errors } = await runSimulation(JSON.parse(line), {});
        console.log(JSON.stringify({ resultType, overallResult, errors }));
    }";

const AUDIT: &[(&str, &str)] = &[("Mode", "audit")];
const EVERY_RIGHT: &[(&str, &str)] = &[
    ("Mode", "enforce"),
    ("AllowLogDestinationWrites", "true"),
    ("AllowResourceShareWrites", "true"),
    ("AuditStacks", "*"),
];

/// By the stack's parameters. Of accesses that differ only in generated ids, one is kept.
static RECORDED: LazyLock<BTreeMap<Parameters, Vec<Access>>> = LazyLock::new(|| {
    let id = Regex::new(r"([/-])[0-9a-f][0-9a-f-]{7,}").unwrap();
    let mut recorded = BTreeMap::<Parameters, BTreeMap<Access, Access>>::new();
    for entry in access_log::read(&required(access_log::VARIABLE)) {
        let shape =
            |access: &Access| Access { resource: id.replace_all(&access.resource, "$1").into(), ..access.clone() };
        recorded.entry(entry.parameters).or_default().extend(entry.accesses.into_iter().map(|it| (shape(&it), it)));
    }
    recorded.into_iter().map(|(parameters, accesses)| (parameters, accesses.into_values().collect())).collect()
});

fn shipped_template() -> String {
    fs::read_to_string(in_repository("infra/template.yaml")).unwrap()
}

/// The role's policies, as the simulator takes them.
fn render(template: &str, parameters: &Parameters, changes: &[(&str, &str)]) -> Value {
    let arn = |service: &str, resource: String| format!("arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}");
    let given_by_cloudformation = [
        ("AWS::AccountId", ACCOUNT),
        ("AWS::Partition", "aws"),
        ("AWS::Region", REGION),
        ("AWS::StackId", &arn("cloudformation", format!("stack/{NAME}/id"))),
        ("AWS::StackName", NAME),
        ("DeadLetters.Arn", &arn("sqs", format!("{NAME}-DeadLetters"))),
        ("LogGroup.Arn", &arn("logs", format!("log-group:{NAME}:*"))),
        ("Table.Arn", &arn("dynamodb", format!("table/{TABLE}"))),
        ("Ticks.Arn", &arn("sqs", format!("{NAME}-Ticks"))),
        ("Topic", TOPIC),
    ];
    let mut values = parameters.clone();
    values.extend(given_by_cloudformation.iter().chain(changes).map(|(name, it)| (name.to_string(), it.to_string())));
    let resources = template::resources(template, &values).unwrap();
    let policies = resources["Role"]["Policies"].as_array().unwrap();
    policies.iter().map(|it| json!({"name": it["PolicyName"], "policy": it["PolicyDocument"]})).collect()
}

struct Simulator(Script);

impl Simulator {
    fn start() -> Self {
        let arguments = ["--input-type=module", "--eval", SIMULATE_EACH_LINE];
        Self(Script::spawn(Command::new("node").args(arguments).current_dir(required("UNDRIFT_IAM_SIMULATOR"))))
    }

    async fn allows(&mut self, role: &Value, access: &Access) -> bool {
        let request = json!({
            "principal": Caller::Undrift.role_arn(),
            "action": access.action,
            // Only the role is judged. What another account allows on its resource is up to its share.
            "resource": {"resource": access.resource, "accountId": ACCOUNT},
            "contextVariables": access.context,
        });
        let simulation = json!({
            "request": request,
            "identityPolicies": role,
            "serviceControlPolicies": [],
            "resourceControlPolicies": [],
        });
        let answer = self.0.ask(&simulation.to_string()).await;
        assert!(answer["errors"].is_null(), "{access:?} cannot be judged: {}", answer["errors"]);
        // A wildcard is allowed if any of it is, which proves little. Only a stack is asked for without its id.
        let is_exact = answer["resultType"] == "single" || access.action.starts_with("cloudformation:");
        assert!(is_exact, "{} takes a resource, and the sandbox names none", access.action);
        answer["overallResult"] == "Allowed"
    }

    /// What is wrong with this template's role, for the chosen accesses.
    async fn faults(&mut self, template: &str, is_chosen: impl Fn(&Access) -> bool) -> BTreeSet<String> {
        let mut faults = BTreeSet::new();
        for (parameters, accesses) in &*RECORDED {
            let [own, widest, audit] = [&[], EVERY_RIGHT, AUDIT].map(|changes| render(template, parameters, changes));
            for access in accesses.iter().filter(|access| is_chosen(access)) {
                // Some scenarios withhold a right on purpose. The stack must then have a way to grant it.
                let role = if access.is_granted { &own } else { &widest };
                if !self.allows(role, access).await {
                    faults.insert(format!("{} is denied on {}", access.action, access.resource));
                }
                if access.alters_a_resource() && self.allows(&audit, access).await {
                    faults.insert(format!("{} is allowed in audit mode on {}", access.action, access.resource));
                }
            }
        }
        faults
    }
}

#[tokio::test]
async fn the_role_allows_every_call_and_in_audit_mode_no_write() {
    let faults = Simulator::start().faults(&shipped_template(), |_| true).await;
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_scenarios_recorded_every_kind_of_call() {
    let recorded = BTreeSet::from_iter(RECORDED.values().flatten().map(|access| access.action.clone()));
    let mut expected = Stack::deploy(Mode::Enforce, &Parameters::new()).unwrap().actions();
    expected.retain(|action| ["vpc-lattice:", "globalaccelerator:"].iter().any(|it| action.starts_with(it)));
    let others = [
        "cloudformation:DetectStackDrift",
        "cloudtrail:LookupEvents",
        "dynamodb:PutItem",
        "eks:DescribeCluster",
        "events:PutEvents",
        "ram:AssociateResourceShare",
        "sns:Publish",
        "sqs:SendMessage",
    ];
    expected.extend(others.map(str::to_owned));
    assert_eq!(&expected - &recorded, BTreeSet::new(), "these are missing; did all the scenarios run?");
    assert!(RECORDED.keys().any(|parameters| parameters["Mode"] == "audit"));
}

#[tokio::test]
async fn a_mistake_that_is_planted_in_the_template_is_found() {
    let mistakes = [
        ("vpc-lattice:${AWS::Region}:*:*", "vpc-lattice:${AWS::Region}:*:service/*", "vpc-lattice:RegisterTargets"),
        ("vpc-lattice:${AWS::Region}:*:*", "vpc-lattice:us-west-2:*:*", "vpc-lattice:UpdateRule"),
        // A network that another account shares.
        (
            "vpc-lattice:${AWS::Region}:*:*",
            "vpc-lattice:${AWS::Region}:${AWS::AccountId}:*",
            "vpc-lattice:CreateServiceNetworkServiceAssociation",
        ),
        ("globalaccelerator::$", "globalaccelerator:us-west-2:$", "globalaccelerator:UpdateEndpointGroup"),
        (":cluster/${ClusterName}", ":cluster/${AWS::StackName}", "eks:DescribeCluster"),
        ("!GetAtt Table.Arn", "!GetAtt DeadLetters.Arn", "dynamodb:PutItem"),
        ("Resource: !GetAtt Ticks.Arn", "Resource: !GetAtt DeadLetters.Arn", "sqs:SendMessage"),
        // Audit mode could then write.
        ("vpc-lattice:GetRule", "vpc-lattice:*Rule", "vpc-lattice:UpdateRule"),
    ];
    let (mut simulator, template) = (Simulator::start(), shipped_template());
    for (right, wrong, action) in mistakes {
        assert!(template.contains(right), "the template no longer has {right}");
        let faults = simulator.faults(&template.replace(right, wrong), |access| access.action == action).await;
        assert!(!faults.is_empty(), "{wrong} went unnoticed");
    }
}
