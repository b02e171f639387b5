//! From flags, variables and files to one cluster, its AWS account and its stack.

mod installation;
mod sign_in;
mod stack_search;
mod target;
mod variables;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use jiff::Timestamp;
use undrift_core::{kubernetes::Manifest, report::commands};
use undrift_engine::ClusterRuntime;
use undrift_platform::{
    clock::Clock,
    cluster::Cluster,
    settings::{Settings, Variables},
    shared::Shared,
};

pub use self::{
    installation::Installation,
    sign_in::sign_in,
    stack_search::StackSearch,
    target::Target,
    variables::{ShellVariables, cluster_in_variable},
};
use super::{
    arguments::Connection,
    deployment::{Function, Stack},
    terminal,
};
use crate::domains::DOMAINS;

/// Nothing but a person ends a command, so this only has to be longer than any of them takes.
const TIME_ALLOWED: Duration = Duration::from_hours(12);

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    Table,
}

pub struct Session {
    pub config: SdkConfig,
    pub region: String,
    /// Narrowed to this cluster.
    pub settings: Settings,
    /// Without the function's variables, `settings` has only the default mode.
    pub is_mode_known: bool,
    pub stack_name: String,
    pub cluster: Cluster,
    pub runtime: ClusterRuntime,
    /// From `-n`.
    pub namespace: Option<String>,
    /// For an owner that is written without one.
    pub default_namespace: String,
    /// The command works on other clusters at the same time, so its remarks have to name this one.
    pub is_one_of_several: bool,
    kubeconfig: Option<PathBuf>,
    shared: Shared,
    variables: BTreeMap<String, String>,
    /// `None` if there is none, or if the variables gave the table.
    stack: Option<Stack>,
    is_stack_named: bool,
}

impl Session {
    pub async fn open(connection: &Connection, need: Need) -> Result<Self> {
        let target = Target::of(connection)?;
        let (cluster, search) = (target.cluster()?, StackSearch::new(target.sign_in().await?));
        let variables = ShellVariables::for_cluster(cluster)?;
        let installation = Installation::open(&search, cluster, connection.stack.as_deref(), variables, need).await?;
        target.check_account(&installation.account)?;
        installation.require(need)?;
        installation.session(cluster, &target, connection)
    }

    /// One that sees `manifests` in place of the cluster's objects. It is only for reading.
    pub fn runtime_with(&self, manifests: &[Manifest]) -> Result<ClusterRuntime> {
        let kept = DOMAINS.iter().flat_map(|domain| domain.info.controller_annotations).copied().collect();
        let cluster = self.cluster.with_manifests(manifests, &self.default_namespace, kept);
        let (lookup, account) = (|key: &str| self.variables.get(key).cloned(), &self.runtime.origin.account);
        Ok(ClusterRuntime::new(DOMAINS, self.settings.clone(), &Variables(&lookup), &self.shared, cluster, account)?)
    }

    pub fn clock(&self) -> Clock {
        Clock::new(Timestamp::now(), TIME_ALLOWED)
    }

    /// The caller's ARN, as CloudTrail will give it.
    pub async fn identity(&self) -> Result<String> {
        sign_in::identity(&self.config).await
    }

    pub async fn stack(&self) -> Result<Stack> {
        if let Some(stack) = &self.stack {
            return Ok(stack.clone());
        }
        let (cluster, name) = (&self.settings.cluster, self.is_stack_named.then_some(&*self.stack_name));
        let found = StackSearch::new(self.config.clone()).find(cluster, name).await?;
        found.with_context(|| stack_search::none_found(cluster, &self.region, name))
    }

    /// What is sent to this function is for this cluster only.
    pub async fn deployment(&self) -> Result<(Stack, Function)> {
        let stack = self.stack().await?;
        let function = stack.function(&self.config).await?.for_cluster(&self.settings.cluster);
        Ok((stack, function))
    }

    /// The stack's clusters, without this one.
    pub fn other_clusters(&self) -> Vec<&str> {
        let names = self.settings.clusters.iter().map(|it| it.name.as_str());
        names.filter(|name| *name != self.settings.cluster).collect()
    }

    /// What a remark on standard error starts with.
    pub fn prefix(&self) -> String {
        if self.is_one_of_several { format!("{}: ", self.settings.cluster) } else { String::new() }
    }

    /// kubectl, with the flags that select this cluster whatever the current context is.
    pub async fn kubectl(&self) -> Result<Vec<String>> {
        let (name, region) = (&self.settings.cluster, &self.region);
        let context = self.cluster.context().await?.unwrap_or_else(|| {
            let alias = format!("{name}.{region}");
            terminal::note(&format!(
                "First run: aws eks update-kubeconfig --name {name} --region {region} --alias {alias}"
            ));
            alias
        });
        let file = self.kubeconfig.iter().flat_map(|path| ["--kubeconfig".to_owned(), path.display().to_string()]);
        Ok(["kubectl".to_owned(), "--context".to_owned(), context].into_iter().chain(file).collect())
    }

    /// The flags that select this installation from any shell.
    pub fn cli_flags(&self) -> String {
        commands::cli_flags(&self.settings.cluster, &self.region, Some(&self.stack_name))
    }
}
