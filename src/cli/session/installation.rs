//! A stack with its settings and its table, or what stands in for them. Its clusters' sessions are made from it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use undrift_core::{
    arn::account_of,
    failure::{self, FailureKind},
    report::commands::default_stack_name,
};
use undrift_engine::ClusterRuntime;
use undrift_platform::{
    cluster::Cluster,
    settings::{Settings, Variables},
    shared::Shared,
};

use super::{Need, Session, ShellVariables, StackSearch, Target, sign_in, stack_search};
use crate::{
    cli::{arguments::Connection, deployment::Stack, terminal},
    domains::DOMAINS,
};

pub struct Installation {
    pub account: String,
    pub region: String,
    /// The whole stack's.
    pub settings: Settings,
    pub shared: Shared,
    /// `None` if there is none, or if the variables gave the table.
    pub stack: Option<Stack>,
    /// By the person.
    stack_name: Option<String>,
    variables: BTreeMap<String, String>,
}

impl Installation {
    /// The one that watches `cluster`. `flag` is `--stack`.
    pub async fn open(
        search: &StackSearch,
        cluster: &str,
        flag: Option<&str>,
        own: ShellVariables,
        need: Need,
    ) -> Result<Self> {
        let (config, region) = (&search.config, search.region.clone());
        let stack_name = flag.or(own.stack()).map(str::to_owned);
        let named = stack_name.clone();
        let finding = async {
            let Some(stack) = search.find(cluster, named.as_deref()).await? else { return Ok(None) };
            let deployed = stack.function(config).await?.variables;
            Ok(Some((stack, deployed)))
        };
        let is_needed = flag.is_some() || !own.has_table();
        let found = if is_needed { tolerating(need, cluster, finding.await)?.flatten() } else { None };
        if let (Some(name), None) = (flag, &found) {
            bail!("cannot use the stack {name} in {region}; check --stack");
        }
        let (stack, deployed) = found.unzip();
        let variables = own.over(deployed.unwrap_or_default(), cluster);
        let mut settings = Settings::read_leniently(&Variables(&|name| variables.get(name).cloned()))?;
        let shared = tolerating(need, cluster, Shared::for_person(config, &settings).await)?.unwrap_or_else(|| {
            settings.table = None;
            Shared::new(config, &settings)
        });
        let account = match &settings.own_role {
            Some(role) => role.account().to_owned(),
            None => {
                account_of(&sign_in::identity(config).await?).context("the caller's ARN has no account")?.to_owned()
            }
        };
        Ok(Self { account, region, settings, shared, stack, stack_name, variables })
    }

    pub fn require(&self, need: Need) -> Result<()> {
        let has_enough = need == Need::Nothing || self.settings.table.is_some();
        ensure!(has_enough, "this needs undrift's table, and {}", self.why_no_stack());
        Ok(())
    }

    /// Without a stack, `settings` has only the cluster that was asked for.
    pub fn require_all_clusters(&self) -> Result<()> {
        let are_known = self.stack.is_some() || self.settings.has_several_clusters();
        ensure!(
            are_known,
            "--all-clusters needs the stack, and none was found for {}; pass --stack",
            self.settings.cluster
        );
        Ok(())
    }

    /// Does no I/O.
    pub fn session(&self, name: &str, target: &Target, connection: &Connection) -> Result<Session> {
        let watched = self.settings.clusters.iter().find(|it| it.name == name).with_context(|| {
            format!(
                "the stack names {name}, and its function does not watch it; wait until the stack's update has ended"
            )
        })?;
        let (settings, config) = (self.settings.for_cluster(watched), self.shared.config.clone());
        // A context that was named leads to one cluster only.
        let is_target = target.cluster.as_deref() == Some(name);
        let contexts = if is_target { target.contexts.clone() } else { target.contexts.choosing(None) };
        let (cluster, lookup) =
            (Cluster::for_person(&config, name, contexts), |key: &str| self.variables.get(key).cloned());
        let runtime = ClusterRuntime::new(
            DOMAINS,
            settings.clone(),
            &Variables(&lookup),
            &self.shared,
            cluster.clone(),
            &self.account,
        )?;
        let stack_name = self.stack.as_ref().map(|stack| stack.0.name.clone()).or(self.stack_name.clone());
        Ok(Session {
            config,
            region: self.region.clone(),
            settings,
            is_mode_known: self.variables.contains_key("UNDRIFT_MODE"),
            stack_name: stack_name.unwrap_or_else(|| default_stack_name(&self.settings.cluster)),
            cluster,
            runtime,
            namespace: connection.namespace.clone(),
            default_namespace: target.default_namespace.clone(),
            is_one_of_several: false,
            kubeconfig: connection.kubeconfig.clone(),
            shared: self.shared.clone(),
            variables: self.variables.clone(),
            stack: self.stack.clone(),
            is_stack_named: self.stack_name.is_some(),
        })
    }

    fn why_no_stack(&self) -> String {
        stack_search::none_found(&self.settings.cluster, &self.region, self.stack_name.as_deref())
    }
}

/// A command that does not need the table goes on, with a warning, if the stack or the table cannot be read.
fn tolerating<T>(need: Need, cluster: &str, result: failure::Result<T>) -> Result<Option<T>> {
    match result {
        Err(failure)
            if need == Need::Nothing && matches!(failure.kind, FailureKind::Denied | FailureKind::NotFound) =>
        {
            terminal::warning(&format!("going on without holds and baselines for {cluster}: {failure}"));
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}
