//! The commands in findings, run by the real AWS CLI.

use crate::{
    repository::shell_with_tools,
    support::{
        World, fixture,
        load_balancer_changes::{LEFT, STACKS},
        load_balancer_outcomes::{AFTER_A_PASS, command_in},
        watching_load_balancers,
    },
};

#[tokio::test]
async fn the_commands_put_back_all_that_the_controller_leaves() {
    let world = World::converged_with(watching_load_balancers(World::options()), fixture("load-balancers")).await;
    let state = || STACKS.map(|(stack, _)| world.operator.load_balancer_state(stack));
    let built = state();
    LEFT.iter().for_each(|change| (change.make)(&world.operator));
    world.deliver_one_at_a_time().await;
    world.load_balancer_controller.pass().await.unwrap();
    tokio::time::sleep(AFTER_A_PASS).await;

    let commands = std::collections::BTreeSet::from_iter(world.sweep().await.findings.iter().filter_map(command_in));
    assert_eq!(commands.len(), LEFT.len(), "{commands:#?}");
    for command in commands {
        shell_with_tools(&world).run(&command).await.exits(0);
    }
    assert_eq!(state(), built);
}
