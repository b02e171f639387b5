//! Several clusters for one function.

mod events;
mod takeover;
mod ticks;

use serde_json::{Value, json};
use undrift_sandbox::{Options, aws::cluster_name, manifests};

use crate::support::{Report, World, rule_for};

impl World {
    /// Each cluster has this many generated routes, and has been seen in sync.
    pub async fn fleet(options: Options, routes: usize) -> Self {
        let world = Self::start(options).await;
        for cluster in 0..world.clusters.len() {
            world.load_into(cluster, manifests::generate_for(cluster, routes)).await.unwrap();
        }
        world.assert_sweep_is_clean().await;
        world
    }

    /// Changes the match of a generated route's first rule.
    pub fn misroute(&self, route: &str) {
        let rule = self.operator.rule(&format!("{route}-generated-0"), 80, 1);
        self.operator.edit("UpdateRule", &rule, json!({"match": rule_for("/elsewhere", 1)["match"]}));
    }

    fn is_misrouted(&self, route: &str) -> bool {
        self.operator.rule(&format!("{route}-generated-0"), 80, 1)["match"].to_string().contains("/elsewhere")
    }

    fn requests_by_cluster(&self) -> Vec<usize> {
        self.clusters.iter().map(|cluster| cluster.requests().len()).collect()
    }
}

fn clusters(count: usize) -> Options {
    Options { clusters: count, ..World::options() }
}

fn names(count: usize) -> Vec<String> {
    (0..count).map(cluster_name).collect()
}

/// Each finding as `CLUSTER OUTCOME`, in alphabetical order.
fn outcomes_by_cluster(report: &Report) -> Vec<String> {
    let line = |finding: &Value| format!("{} {}", text(&finding["cluster"]), text(&finding["outcome"]));
    let mut lines = Vec::from_iter(report.findings.iter().map(line));
    lines.sort();
    lines
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
