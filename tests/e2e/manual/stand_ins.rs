//! Checks for the few commands that build for minutes or need an account, and so run elsewhere.

use serde_json::Value;

use super::{read, terminal::Terminal};
use crate::support::in_repository;

#[track_caller]
pub fn assert_ci_runs(command: &str) {
    let step = format!("step {}", command.split('#').next().unwrap().trim());
    let is_the_step = |line: &str| line.split(" || ").next() == Some(step.as_str());
    assert!(read(".ci/run").lines().any(is_the_step), ".ci/run has no {step:?}");
}

#[track_caller]
pub fn assert_test_install_runs(command: &str) {
    let packages = command.strip_prefix(r#"cargo install --locked --git "$REPOSITORY_URL" "#).expect(command);
    let script = read("scripts/test-install.sh");
    let installs_them = |line: &str| line.starts_with("install ") && line.contains("--git") && line.ends_with(packages);
    assert!(script.contains("cargo install --locked") && script.lines().any(installs_them), "{command}");
}

/// The plan that `make deploy` or `make undeploy` would follow. `deploy_test.py` tests that it follows one.
pub async fn plan_of(terminal: &mut Terminal, command: &str) -> Value {
    let action = command.split(' ').nth(1).unwrap();
    let variables = command.strip_prefix(&format!("make {action} ")).expect(command);
    let dry_run = format!("make --dry-run --directory '{}' {action} {variables}", in_repository(".").display());
    terminal.run(&dry_run).await.exits(0).says(&format!("scripts/stack.sh {action}"));

    let tests = read("tests/e2e/deploy_test.py");
    for name in regex::Regex::new(r"\b[A-Z_]+=").unwrap().find_iter(variables).map(|it| it.as_str()) {
        let is_given = |line: &str| line.contains(&format!("make(\"{action}\"")) && line.contains(name);
        assert!(tests.lines().any(is_given), "deploy_test.py never gives {name} to `make {action}`");
    }

    let in_the_sandbox =
        variables.replace("prod", "sandbox").replace("blue", "sandbox-2").replace("green", "sandbox-3");
    let arguments = if action == "deploy" { "$PARAMETERS ${MODE:+Mode=$MODE}" } else { "--uninstall" };
    let preflight = format!("({in_the_sandbox}; undrift preflight --cluster \"$CLUSTER\" -o json {arguments})");
    let plan = terminal.run(&preflight).await.exits(0).json();
    assert_eq!(plan["ready"], true, "{plan}");
    plan
}
