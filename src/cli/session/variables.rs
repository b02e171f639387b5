//! The shell's `UNDRIFT_*` variables, which can stand in for the function's or override them.

use std::{collections::BTreeMap, env};

use anyhow::{Result, ensure};

use crate::cli::deployment::names_in;

const CLUSTER: &str = "UNDRIFT_CLUSTER";
const ADDITIONAL: &str = "UNDRIFT_ADDITIONAL_CLUSTERS";
const TABLE: &str = "UNDRIFT_TABLE";

#[derive(Default)]
pub struct ShellVariables(BTreeMap<String, String>);

pub fn cluster_in_variable() -> Option<String> {
    ShellVariables::read().0.remove(CLUSTER)
}

impl ShellVariables {
    pub fn for_cluster(cluster: &str) -> Result<Self> {
        Self::read().narrowed_to(cluster)
    }

    fn read() -> Self {
        let all = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(all.filter(|(name, value)| name.starts_with("UNDRIFT_") && !value.trim().is_empty()).collect())
    }

    /// Variables that were set for one stack must not lead another cluster's repairs to its table.
    fn narrowed_to(mut self, cluster: &str) -> Result<Self> {
        let Some(first) = self.0.get(CLUSTER) else {
            ensure!(!self.has_table(), "{TABLE} does not say which cluster's table it is; set {CLUSTER} too");
            self.0.remove(ADDITIONAL);
            return Ok(self);
        };
        let is_additional = |name: &str| self.0.get(ADDITIONAL).is_some_and(|list| names_in(list).any(|it| it == name));
        if first != cluster && !is_additional(cluster) {
            return Ok(Self::default());
        }
        // It was set to choose one of the others, so only the stack knows which is `ClusterName`.
        if is_additional(first) {
            self.0.retain(|name, _| ![CLUSTER, ADDITIONAL, TABLE].contains(&name.as_str()));
        }
        Ok(self)
    }

    /// For a command on all of a stack's clusters: a table alone does not say which those are.
    pub fn needing_all_clusters(mut self) -> Self {
        if !self.0.contains_key(ADDITIONAL) {
            self.0.remove(TABLE);
        }
        self
    }

    pub fn has_table(&self) -> bool {
        self.0.contains_key(TABLE)
    }

    pub fn stack(&self) -> Option<&str> {
        self.0.get("UNDRIFT_STACK").map(String::as_str)
    }

    /// They override the function's, except in which clusters it watches and in its table.
    pub fn over(self, mut deployed: BTreeMap<String, String>, cluster: &str) -> BTreeMap<String, String> {
        let has_function = !deployed.is_empty();
        let is_fixed = |name: &str| has_function && [CLUSTER, ADDITIONAL, TABLE].contains(&name);
        deployed.extend(self.0.into_iter().filter(|(name, _)| !is_fixed(name)));
        deployed.entry(CLUSTER.to_owned()).or_insert_with(|| cluster.to_owned());
        deployed
    }
}
