//! What the test binaries share.
#![allow(dead_code, reason = "each binary uses a part")]

pub mod accelerator_changes;
pub mod access_log;
pub mod counts;
pub mod hand_changes;
pub mod load_balancer_changes;
pub mod load_balancer_outcomes;
pub mod operations;
pub mod patterns;
pub mod releases;
pub mod shell;
pub mod stacks;
mod world;

use std::path::{Path, PathBuf};

use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};
use undrift_sandbox::manifests;
pub use world::{Report, World};

pub const OTHER_CERTIFICATE: &str =
    "arn:aws:acm:us-east-1:111122223333:certificate/22222222-2222-2222-2222-222222222222";

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture(name: &str) -> Vec<Value> {
    manifests::read(in_repository(&format!("tests/fixtures/{name}.yaml"))).unwrap()
}

pub fn watching_load_balancers(mut options: undrift_sandbox::Options) -> undrift_sandbox::Options {
    options.parameters.insert("WatchLoadBalancers".to_owned(), "true".to_owned());
    options
}

pub fn objects(yaml: &str) -> Vec<Value> {
    manifests::parse(yaml).unwrap()
}

/// One of the controller's tags or annotations.
pub fn tag_key(name: &str) -> String {
    format!("application-networking.k8s.aws/{name}")
}

pub fn respond(status: u16) -> Value {
    json!({"fixedResponse": {"statusCode": status}})
}

pub fn forward(shares: &[(&Value, u16)]) -> Value {
    let shares = shares.iter().map(|(group, weight)| json!({"targetGroupIdentifier": group["id"], "weight": weight}));
    json!({"forward": {"targetGroups": Vec::from_iter(shares)}})
}

/// The input of `CreateRule`.
pub fn rule_for(prefix: &str, priority: u16) -> Value {
    let matcher = json!({"httpMatch": {"pathMatch": {"match": {"prefix": prefix}, "caseSensitive": true}}});
    json!({"name": format!("by-hand-{priority}"), "priority": priority, "match": matcher, "action": respond(404)})
}

pub fn policy_for(principal: &str) -> String {
    let statement = json!({
        "Effect": "Allow",
        "Principal": {"AWS": principal},
        "Action": "vpc-lattice-svcs:Invoke",
        "Resource": "*",
    });
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

/// `SEED` and `CASES` in the environment replace the first two arguments.
pub fn check_property<S: Strategy>(seed: u32, cases: u32, strategy: S, property: impl AsyncFn(S::Value)) {
    let variable = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (rng_seed, cases) = (RngSeed::Fixed(variable("SEED", seed).into()), variable("CASES", cases));
    let config = Config { cases, rng_seed, max_shrink_iters: 40, failure_persistence: None, ..Config::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let result = TestRunner::new(config).run(&strategy, |case| {
        runtime.block_on(property(case));
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}
