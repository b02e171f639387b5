use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Child,
};
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
    manifests,
};

use super::*;
use crate::support::{respond, shell::Ran};

/// Returns once it has shown its plan and asked.
async fn ask(world: &World) -> (Child, impl Sized) {
    let shell = world.shell();
    let mut child = shell.start("undrift repair");
    BufReader::new(child.stderr.as_mut().unwrap()).read_until(b']', &mut Vec::new()).await.unwrap();
    (child, shell)
}

async fn agree(mut child: Child) -> Ran {
    child.stdin.as_mut().unwrap().write_all(b"yes\n").await.unwrap();
    Ran::of("undrift repair", child).await
}

#[tokio::test]
async fn it_writes_only_on_a_yes_and_gives_drift_with_no_baseline_one() {
    let world = World::unseen(fixture("shop")).await;
    let (shell, declared) = (world.shell(), world.operator.normalized_state());
    shift_weights(&world, 20, 80);
    assert_eq!(world.sweep().await.verdicts(), ["reported evidence"]);

    let mark = world.mark();
    let refusals =
        ["undrift repair --dry-run", "echo n | undrift repair >/dev/null", "undrift repair >/dev/null </dev/null"];
    let refused = shell.transcript(&refusals).await;
    assert_eq!(all_writes_since(&world, mark), [""; 0]);
    let agreed = shell.transcript(&["echo y | undrift repair httproute/shop/orders", "undrift repair --yes"]).await;
    assert_eq!(repairs_since(&world, mark), ["UpdateRule"]);
    world.assert_state_is(&declared, "after the repair");
    insta::assert_snapshot!(refused + &agreed);

    world.deliver().await.assert_clean();
    shift_weights(&world, 30, 70);
    world.sweep().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_plan_that_changes_while_it_asks_is_not_applied() {
    let world = World::shop().await;
    let meanwhile: [&dyn Fn(); 2] = [&|| shift_weights(&world, 1, 99), &|| {
        world.operator.edit("UpdateRule", &world.operator.rule("orders-shop", 80, 2), json!({"action": respond(500)}));
    }];
    for change in meanwhile {
        shift_weights(&world, 20, 80);
        let (child, _shell) = ask(&world).await;
        change();
        let mark = world.mark();
        agree(child).await.exits(1).says("changed");
        assert_eq!(repairs_since(&world, mark), [""; 0]);
    }
}

#[tokio::test]
async fn the_function_is_not_locked_out_while_it_asks() {
    let world = World::shop().await;
    shift_weights(&world, 20, 80);
    let (child, _shell) = ask(&world).await;
    world.deliver().await.only(ORDERS, "repaired");
    let mark = world.mark();
    agree(child).await.exits(0).says("is in sync by now");
    assert_eq!(repairs_since(&world, mark), [""; 0]);
}

#[tokio::test]
async fn it_does_not_write_while_the_function_has_the_lock() {
    let world = World::shop().await;
    shift_weights(&world, 20, 80);
    let pause = world.faults.add(Fault::new(Effect::Pause).caller("undrift").operation("UpdateRule"));
    let (mark, shell) = (world.mark(), world.shell());
    let person = async {
        pause.reached().await;
        let refused =
            world.faults.add(Fault::new(Effect::Pause).caller("operator").operation("PutItem").skip(1).times(1));
        let meanwhile = async {
            refused.reached().await;
            pause.resume();
            refused.resume();
        };
        tokio::join!(shell.run("undrift repair --yes"), meanwhile).0
    };
    let (report, ran) = tokio::join!(world.deliver(), person);
    report.only(ORDERS, "repaired");
    ran.exits(0);
    assert_eq!(repairs_since(&world, mark), ["UpdateRule"]);
}

#[tokio::test]
async fn a_hold_binds_it_even_if_set_while_it_asks() {
    let world = World::shop().await;
    shift_weights(&world, 20, 80);
    let ((child, _shell), shell, mark) = (ask(&world).await, world.shell(), world.mark());
    shell.run("undrift hold namespace/shop --for 1h --reason incident").await.exits(0);
    agree(child).await.exits(1).says("held");
    shell.run("undrift repair --yes").await.exits(1).says("incident");
    assert_eq!(repairs_since(&world, mark), [""; 0]);
}

#[tokio::test]
async fn what_the_policy_ignores_stays() {
    let world = World::shop().await;
    world.set_policy("rules: [{classes: [traffic], action: ignore}]").await;
    shift_weights(&world, 20, 80);
    let mark = world.mark();
    world.shell().run("undrift repair --yes").await.exits(0);
    assert_eq!(repairs_since(&world, mark), [""; 0]);
}

#[tokio::test]
async fn only_a_repair_of_everything_clears_a_mass_drift_stop() {
    let world = World::converged(manifests::generate(8)).await;
    let (shell, declared) = (world.shell(), world.operator.normalized_state());
    for service in world.operator.list("ListServices", json!({})) {
        let rule = world.operator.rule(service["name"].as_str().unwrap(), 80, 1);
        world.operator.edit("UpdateRule", &rule, json!({"action": respond(500)}));
    }
    let stopped = world.sweep().await;
    shell.run(&format!("undrift repair --yes {}", stopped.outcomes()[0].0)).await.exits(0);
    shell.run("undrift doctor").await.exits(1).says("fix: undrift repair");

    shell.run("echo y | undrift repair").await.exits(0).says("Repair 7 owners in sandbox, and clear the stop?");
    world.assert_state_is(&declared, "after the repair");
    shell.run("undrift doctor").await.exits(0);
}

#[tokio::test]
async fn a_stop_that_grows_while_the_person_is_asked_is_not_cleared() {
    let world = World::converged(manifests::generate(8)).await;
    (0..7).for_each(|route| world.change_a_rule(route, 1, Caller::Operator));
    world.sweep().await;
    let (asking, _shell) = ask(&world).await;
    world.change_a_rule(7, 1, Caller::Operator);
    world.sweep().await;
    agree(asking).await.says("so it stays");
    let mark = world.mark();
    world.sweep().await;
    assert_eq!(world.writes_since(mark), [""; 0]);
}
