//! The shell of `infra/pipeline.example.yaml`, run as GitHub would run it.

use serde_json::Value;
use undrift_sandbox::aws::Caller;

use super::{example, read, shift, terminal::Terminal};
use crate::support::shell::Ran;

const COMMENT_LIMIT: usize = 65_536;

/// Keeps the comments of pull request 7 as files, and refuses any other request.
const GH: &str = r#"#!/bin/bash
set -eu
case "$*" in
  "api --paginate repos/example/manifests/issues/7/comments --jq "*) [[ ! -e ~/comments/1 ]] || echo 1 ;;
  "api --silent --method POST repos/example/manifests/issues/7/comments --field body=@"*)
    cp "${7#body=@}" ~/comments/$(($(ls ~/comments | wc -l) + 1)) ;;
  "api --silent --method PATCH repos/example/manifests/issues/comments/1 --field body=@"*)
    cp "${7#body=@}" ~/comments/1 ;;
  *) exit 64 ;;
esac
"#;

struct Job {
    workflow: Value,
    terminal: Terminal,
}

impl Job {
    async fn step(&mut self, name: &str) -> Ran {
        let mut steps = self.workflow["jobs"]["audit"]["steps"].as_array().unwrap().iter();
        self.terminal.save("step.sh", steps.find(|it| it["name"] == name).unwrap()["run"].as_str().unwrap());
        self.terminal.run("bash --noprofile --norc -eo pipefail step.sh").await
    }

    /// The pull request's only comment.
    async fn comment(&mut self) -> String {
        self.step("Comment").await.exits(0);
        assert_eq!(self.terminal.path("comments").read_dir().unwrap().count(), 1);
        let comment = self.terminal.read("comments/1");
        assert!(comment.starts_with("<!-- undrift sandbox -->\n") && comment.len() <= COMMENT_LIMIT, "{comment}");
        comment
    }

    /// The audit's exit code, and the comment.
    async fn push(&mut self, manifests: &str) -> (i32, String) {
        self.terminal.save("manifests/shop.yaml", manifests);
        (self.step("Audit").await.code, self.comment().await)
    }
}

#[tokio::test]
async fn a_pull_request_gets_one_comment_and_fails_only_for_what_was_chosen() {
    let workflow = undrift_core::yaml::documents(&read("infra/pipeline.example.yaml")).unwrap().remove(0);
    for script in workflow["jobs"]["audit"]["steps"].as_array().unwrap().iter().filter_map(|it| it["run"].as_str()) {
        assert!(!script.contains("${{"), "GitHub would paste text into this script:\n{script}");
    }
    let world = example().await;
    let mut shell = world.shell();
    // A runner has no kubeconfig, so undrift signs in with the role.
    shell.variables.remove("KUBECONFIG");
    let own = workflow["env"].as_object().unwrap().iter();
    shell.variables.extend(own.map(|(name, value)| (name.clone(), value.as_str().unwrap().to_owned())));
    let mut terminal = Terminal::new(shell);
    terminal.save("bin/gh", GH);
    let runner = "CLUSTER=sandbox GITHUB_REPOSITORY=example/manifests PULL_REQUEST=7 RUNNER_TEMP=~/runner";
    terminal
        .run(&format!("chmod +x bin/gh && mkdir comments runner && export PATH=~/bin:$PATH {runner}"))
        .await
        .exits(0);
    let (mut job, manifests) = (Job { workflow, terminal }, read("examples/shop.yaml"));

    let mark = world.mark();
    let (code, comment) = job.push(&manifests.replace("weight: 90", "weight: 50")).await;
    assert!(code == 0 && comment.contains("-   weight of shop/cart-v1: 50"), "{code}: {comment}");
    assert!(world.aws.calls_after(mark).iter().all(|call| !call.write), "the role may only read");

    let (code, comment) = job.push(&manifests.replace("value: /cart", "value: '/$(touch ~/injected)'")).await;
    assert!(comment.contains("$(touch ~/injected)") && !job.terminal.path("injected").exists(), "{code}: {comment}");

    let (code, comment) = job.push("{").await;
    assert!(code == 2 && comment.contains("could not audit"), "{code}: {comment}");

    shift(&world, Caller::Operator, 0);
    let (code, comment) = job.push(&manifests).await;
    assert!(code == 1 && comment.contains("+   weight of shop/cart-v1: 0"), "{code}: {comment}");

    job.terminal.save("runner/audit.md", &"é€ a line\n".repeat(COMMENT_LIMIT));
    let comment = job.comment().await;
    assert!(comment.contains("cut short") && comment.ends_with("é€ a line\n"));
}
