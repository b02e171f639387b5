//! `preflight`, as someone reads it who deploys the template in another way than `make deploy`.

use undrift_sandbox::faults::{Effect, Fault};

use super::*;

#[tokio::test]
async fn it_prints_the_steps_of_an_upgrade_and_of_a_removal_and_writes_nothing() {
    let world = World::converged(fixture("edge")).await;
    let (shell, mark) = (world.shell(), world.mark());
    let lines = [
        "undrift preflight Mode=audit AuditKarpenter=true",
        "undrift preflight --uninstall",
        "undrift preflight AdditionalClusters=nowhere",
        "undrift preflight AdditionalClusters=sandbox",
    ];
    insta::assert_snapshot!(shell.transcript(&lines).await);
    assert_eq!(all_writes_since(&world, mark), [""; 0]);
}

#[tokio::test]
async fn it_needs_no_stack_and_finds_the_controllers_roles() {
    let parameters = [("AdditionalClusters".to_owned(), String::new())].into();
    let world = World::start(Options { clusters: 2, parameters, ..World::options() }).await;
    let (shell, line) = (world.shell(), "undrift preflight --cluster sandbox-2 Mode=enforce");
    insta::assert_snapshot!(shell.transcript(&[line]).await);
    let plan = shell.run(&format!("{line} -o json")).await.exits(0).json();
    assert_eq!(plan["parameters"]["ControllerRoleArns"], world.aws.stack_parameters()["ControllerRoleArns"]);

    let others = "Parameters: {ClusterName: {Default: blue}, AdditionalClusters: {Default: ',sandbox-2'},
      ControllerRoleArns: {Default: none}, SweepMode: {Default: audit}}
Resources: {Network: {Type: AWS::VpcLattice::ServiceNetwork, Properties: {Name: other}}}";
    world.create_stack("StackSet-undrift", others);
    shell.run(line).await.exits(1).says("the stack StackSet-undrift watches it already");
}

#[tokio::test]
async fn a_cluster_that_cannot_be_read_or_takes_no_access_entries_is_not_ready() {
    let world = World::unseen(fixture("orders")).await;
    world.faults.add(Fault::new(Effect::Error(403)).caller("operator").operation("ListPodIdentityAssociations"));
    let plan = world.shell().run("undrift preflight -o json").await.exits(2).says("eks:ListPodIdentityAssociations");
    assert_eq!(plan.json()["ready"], false);

    let mut options = World::options();
    options.aws.takes_access_entries = false;
    World::start(options).await.shell().run("undrift preflight").await.exits(1).says("API_AND_CONFIG_MAP");
}
