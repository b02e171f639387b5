//! The templates that `make dist` generates.

use tokio::process::Command;

use crate::{support::in_repository, tools::required};

#[tokio::test]
async fn the_generated_templates_pass_their_tests() {
    let output = Command::new(required("UNDRIFT_SAM_PYTHON"))
        .args(["-B", "tests/e2e/distribution_test.py"])
        .current_dir(in_repository("."))
        .env_clear()
        .env("UNDRIFT_PYTHON", required("UNDRIFT_PYTHON"))
        .envs([("PYTHONPATH", "scripts/distribution"), ("SAM_CLI_TELEMETRY", "0")])
        .envs([("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy")])
        .envs([("AWS_CONFIG_FILE", "/dev/null"), ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")])
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .output();
    let output = output.await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
