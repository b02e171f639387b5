//! `make build`'s artifact, and `make deploy` as far as it can go without an account.

use tokio::process::Command;
use undrift_sandbox::{Mode, Options};

use crate::{
    support::{World, fixture, in_repository, respond},
    tools::{on_a_real_cluster, required},
};

#[tokio::test]
#[ignore = "`make test-build` runs it, after `make build`"]
async fn the_bootstrap_that_sam_built_repairs_drift() {
    let function_binary = in_repository(".aws-sam/build/Function/bootstrap");
    let bytes = function_binary.metadata().unwrap().len();
    assert!(bytes <= 20_000_000, "the bootstrap has grown to {bytes} bytes, and each cold start loads it");
    let world = World::converged_with(Options { function_binary, ..World::options() }, fixture("shop")).await;
    let declared = world.operator.normalized_state();
    let rule = world.operator.rule("orders-shop", 80, 1);
    world.operator.edit("UpdateRule", &rule, serde_json::json!({"action": respond(500)}));
    world.deliver().await.only("httproute/shop/orders", "repaired");
    world.assert_state_is(&declared, "after the repair");
    assert_eq!(world.aws.published().len(), 1);
}

#[tokio::test]
async fn the_deploy_script_passes_its_tests_on_real_clusters() {
    let start = || World::start(Options { mode: Mode::Audit, ..on_a_real_cluster() });
    let (world, blue) = tokio::join!(start(), start());
    let output = Command::new(required("UNDRIFT_SAM_PYTHON"))
        .args(["-B", "tests/e2e/deploy_test.py"])
        .current_dir(in_repository("."))
        .env_clear()
        .envs(world.env())
        .env("BLUE", blue.cluster.kubeconfig())
        .env("UNDRIFT", env!("CARGO_BIN_EXE_undrift"))
        .env("PATH", required("KUBEBUILDER_ASSETS"))
        .env("PYTHONPATH", "scripts/deploy")
        .envs([("AWS_CONFIG_FILE", "/dev/null"), ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")])
        .output();
    let output = output.await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
