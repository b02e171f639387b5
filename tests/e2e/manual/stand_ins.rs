//! Checks for the few commands that build the workspace, and so are tests of their own.

use super::read;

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
