//! A stack's drift is adopted: cfn-lint reads the templates, and the real AWS CLI runs the script.

use serde_json::{Value, json};
use undrift_sandbox::{Mode, stack::Stack};

use crate::{
    support::{
        World,
        shell::Shell,
        stacks::{template, with_parameters},
    },
    tools::required,
};

async fn auditing(name: &str, template: &str) -> (World, Shell) {
    let mut options = with_parameters(World::options(), &[("AuditStacks", "*")]);
    // The AWS CLI waits half a minute between two polls.
    options.aws.transition = std::time::Duration::ZERO;
    let mut actions = Stack::deploy(Mode::Enforce, &options.parameters).unwrap().actions();
    let world = World::start(options).await;
    // As StackAuditPolicyArn would.
    actions.insert("dynamodb:DescribeTable".to_owned());
    world.aws.grant(actions);
    world.create_stack(name, template);
    let mut shell = world.shell();
    let [aws, lint] =
        ["UNDRIFT_PYTHON", "UNDRIFT_SAM_PYTHON"].map(|it| required(it).parent().unwrap().display().to_string());
    shell.variables.entry("PATH".to_owned()).and_modify(|path| *path = format!("{aws}:{lint}:{path}"));
    (world, shell)
}

/// Returns the templates, once the script has left the same resource in sync.
async fn adopt(world: &World, shell: &Shell, stack: &str, resource: &str) -> Vec<String> {
    let resources =
        || world.cloudformation("ListStackResources", json!({"StackName": stack}))["StackResourceSummaries"].take();
    let ids = || Vec::from_iter(resources().as_array().unwrap().iter().map(|it| it["PhysicalResourceId"].clone()));
    let (before, live) = (ids(), world.operator.normalized_state());
    let written =
        shell.run(&format!("undrift adopt stack/{stack} --resource {resource} --output-dir out")).await.exits(0);
    shell.run("cfn-lint out/[0-9]*").await.exits(0);
    shell.run("sh out/adopt.sh").await.exits(0).says(&format!("{resource} is IN_SYNC"));
    world.sweep().await.assert_clean();
    world.assert_state_is(&live, "after the adoption");
    assert!(before.iter().all(|id| ids().contains(id)));
    let templates = written.out.lines().filter(|path| path.contains('-'));
    templates.map(|path| std::fs::read_to_string(shell.home.path().join(path)).unwrap()).collect()
}

#[tokio::test]
async fn a_table_that_was_switched_to_on_demand() {
    let original = template("table-stack.json");
    let (world, shell) = auditing("data", &original).await;
    world.switch_to_on_demand("data-Orders");
    let report = world.sweep().await;
    let first = &report.only("stack/data", "reported")["differences"][0];
    assert_eq!(*first, json!({"field": "/BillingMode", "desired": "PROVISIONED", "live": "PAY_PER_REQUEST"}));

    let mut retained: Value = serde_json::from_str(&original).unwrap();
    for policy in ["DeletionPolicy", "UpdateReplacePolicy"] {
        retained["Resources"]["Orders"][policy] = "Retain".into();
    }
    let (mut removed, mut imported) = (retained.clone(), retained.clone());
    removed["Resources"].as_object_mut().unwrap().remove("Orders");
    let properties = imported["Resources"]["Orders"]["Properties"].as_object_mut().unwrap();
    properties.remove("ProvisionedThroughput");
    properties["BillingMode"] = "PAY_PER_REQUEST".into();
    let templates = adopt(&world, &shell, "data", "Orders").await;
    assert_eq!(Vec::from_iter(templates.iter().map(|it| it.parse::<Value>().unwrap())), [retained, removed, imported]);
}

#[tokio::test]
async fn a_service_network_whose_auth_type_was_changed() {
    let original = template("network-stack.yaml");
    let (world, shell) = auditing("net", &original).await;
    world.set_auth_type("backbone", "AWS_IAM");
    world.deliver().await.only("stack/net", "reported");

    let policies = "ServiceNetwork\n    DeletionPolicy: Retain\n    UpdateReplacePolicy: Retain\n";
    let retained = original.replacen("ServiceNetwork\n", policies, 1);
    let removed =
        original.replace(&original[original.find("  Network:").unwrap()..original.find("  Staging:").unwrap()], "");
    let imported = retained.replace("NONE # open", "AWS_IAM # open");
    assert_eq!(adopt(&world, &shell, "net", "Network").await, [retained, removed, imported]);
}

#[tokio::test]
async fn a_lone_resource_that_an_output_refers_to() {
    let original = "Resources:\n  Network:\n    Type: AWS::VpcLattice::ServiceNetwork\n    Properties: {Name: lone, AuthType: NONE}\n\
                    Outputs:\n  Id:\n    Value: !GetAtt Network.Id\n";
    let (world, shell) = auditing("net", original).await;
    world.set_auth_type("lone", "AWS_IAM");
    let outputs = || world.cloudformation("DescribeStacks", json!({"StackName": "net"}))["Stacks"][0]["Outputs"].take();
    let before = outputs();
    assert!(adopt(&world, &shell, "net", "Network").await[3].ends_with("!GetAtt Network.Id\n"));
    assert_eq!(outputs(), before);
}

#[tokio::test]
async fn the_script_stops_before_a_removal_that_would_delete() {
    let (world, shell) = auditing("net", &template("network-stack.yaml")).await;
    world.set_auth_type("backbone", "AWS_IAM");
    shell.run("undrift adopt stack/net --resource Network --output-dir out").await.exits(0);
    let first = std::fs::read_to_string(shell.home.path().join("out/1-retain.yaml")).unwrap();
    shell.save("out/1-retain.yaml", first.replace("DeletionPolicy: Retain", "DeletionPolicy: Delete"));
    shell.run("sh out/adopt.sh").await.exits(1).says("Remove Network Delete");
    assert_eq!(world.auth_type("backbone"), "AWS_IAM");
}

#[tokio::test]
async fn the_script_goes_on_after_a_failed_import_and_undoes_nothing_when_it_is_run_again() {
    let (world, shell) = auditing("net", &template("network-stack.yaml")).await;
    world.set_auth_type("backbone", "AWS_IAM");
    let live = world.operator.normalized_state();
    shell.run("undrift adopt stack/net --resource Network --output-dir out").await.exits(0);
    shell.run("mv out/resources.json . && echo '[]' > out/resources.json && ! sh out/adopt.sh").await.exits(0);
    shell.run("mv resources.json out && sh out/adopt.sh").await.exits(0).says("Network is IN_SYNC");
    shell.run("sh out/adopt.sh").await.exits(1).says("has been updated since");
    world.assert_state_is(&live, "after three runs");
}

#[tokio::test]
async fn large_templates_need_a_bucket_before_the_first_step() {
    // As large as it can be, before Retain is added.
    let large = format!("{:#<51200}", template("network-stack.yaml"));
    let (world, shell) = auditing("net", &large).await;
    world.set_auth_type("backbone", "AWS_IAM");
    shell.run("undrift adopt stack/net --resource Network --output-dir out").await.exits(0).says("Set BUCKET");
    let mark = world.aws.calls().len();
    shell.run("! sh out/adopt.sh").await.exits(0).says("set it to an S3 bucket");
    assert_eq!(world.aws.calls().len(), mark);
}
