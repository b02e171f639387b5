//! From flags, variables and files to one cluster, its AWS account and its stack.

use std::{collections::BTreeMap, env, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use jiff::Timestamp;
use undrift_audits::stacks;
use undrift_core::{
    failure::{Failure, FailureKind, with_causes},
    report::commands,
};
use undrift_engine::ClusterRuntime;
use undrift_platform::{
    aws::{self, During, required},
    clock::Clock,
    cluster::{Cluster, Contexts},
    settings::{Settings, Variables},
    shared::Shared,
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
    pub settings: Settings,
    pub stack_name: String,
    pub cluster: Cluster,
    pub runtime: ClusterRuntime,
    /// From `-n`.
    pub namespace: Option<String>,
    /// For an owner that is written without one.
    pub default_namespace: String,
    kubeconfig: Option<PathBuf>,
}

impl Session {
    pub async fn open(connection: &Connection, need: Need) -> Result<Self> {
        let contexts = Contexts::read(connection.kubeconfig.as_deref(), connection.context.clone())?;
        let current = contexts.current();
        let location = current.as_ref().map(|context| context.location());
        let in_variable = variable("UNDRIFT_CLUSTER");
        let name = (connection.cluster.clone().or(in_variable.clone().filter(|_| connection.context.is_none())))
            .or(location.as_ref().map(|it| it.cluster.clone()))
            .context("no cluster is named, and the kubeconfig has no current context; pass --cluster or --context")?;
        // One name can be in several Regions, so a context gives the Region only along with the name.
        let is_by_context = connection.context.is_some() || (connection.cluster.is_none() && in_variable.is_none());
        let region = connection.region.clone().or(location.filter(|_| is_by_context).and_then(|it| it.region));
        let config = sign_in(connection.profile.as_deref(), region).await?;
        let region = config.region().context("no Region is set; pass --region or set AWS_REGION")?.to_string();

        // Variables that were set for one cluster must not lead another's repairs to its table.
        ensure!(
            in_variable.is_some() || variable("UNDRIFT_TABLE").is_none(),
            "UNDRIFT_TABLE does not say which cluster's table it is; set UNDRIFT_CLUSTER too"
        );
        let own = |key: &str| variable(key).filter(|_| in_variable.as_ref().is_none_or(|it| *it == name));
        let stack_name =
            connection.stack.clone().or(own("UNDRIFT_STACK")).unwrap_or_else(|| commands::default_stack_name(&name));
        let deployed = match own("UNDRIFT_TABLE") {
            Some(_) if connection.stack.is_none() => BTreeMap::new(),
            _ => tolerating(need, variables_of(&config, &stack_name, &name).await)?.unwrap_or_default(),
        };
        ensure!(
            connection.stack.is_none() || !deployed.is_empty(),
            "cannot use the stack {stack_name} in {region}; check --stack"
        );
        let lookup = |key: &str| match key {
            "UNDRIFT_CLUSTER" => Some(name.clone()),
            "UNDRIFT_TABLE" => deployed.get(key).cloned().or(own(key)),
            _ => own(key).or(deployed.get(key).cloned()),
        };
        let variables = Variables(&lookup);
        let mut settings = Settings::read_leniently(&variables)?;
        ensure!(
            need != Need::Table || settings.table.is_some(),
            "this needs undrift's table, and there is no stack {stack_name} in {region}; pass --stack, or run `make deploy`"
        );

        let in_context =
            current.as_ref().filter(|_| is_by_context || connection.cluster.is_none()).and_then(|it| it.namespace());
        let default_namespace = connection.namespace.as_deref().or(in_context).unwrap_or("default").to_owned();
        let cluster = Cluster::for_person(&config, &name, contexts);
        let shared = match tolerating(need, Shared::for_person(&config, &settings).await)? {
            Some(shared) => shared,
            None => {
                settings.table = None;
                Shared::new(&config, &settings)
            }
        };
        let account = settings.own_role.as_ref().map_or("", |role| role.account());
        let runtime = ClusterRuntime::new(DOMAINS, settings.clone(), &variables, &shared, cluster.clone(), account)?;
        let (namespace, kubeconfig) = (connection.namespace.clone(), connection.kubeconfig.clone());
        Ok(Self { config, region, settings, stack_name, cluster, runtime, namespace, default_namespace, kubeconfig })
    }

    pub fn clock(&self) -> Clock {
        Clock::new(Timestamp::now(), TIME_ALLOWED)
    }

    /// The caller's ARN, as CloudTrail will give it.
    pub async fn identity(&self) -> Result<String> {
        let reply = aws_sdk_sts::Client::new(&self.config).get_caller_identity().send().await;
        Ok(required(reply.during("sts:GetCallerIdentity")?.arn, "the caller's ARN")?)
    }

    pub async fn deployment(&self) -> Result<(Stack, Function)> {
        let Self { config, stack_name, region, .. } = self;
        let stack = find_stack(config, stack_name, &self.settings.cluster).await?;
        let stack = stack.with_context(|| {
            format!("there is no stack {stack_name} in {region}; pass --stack, or run `make deploy`")
        })?;
        let function = stack.function(config).await?;
        Ok((stack, function))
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

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

async fn sign_in(profile: Option<&str>, region: Option<String>) -> Result<SdkConfig> {
    let mut loader = aws::https_loader();
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    if let Some(profile) = profile {
        loader = loader.profile_name(profile);
    }
    let mut config = loader.load().await;
    if let Some(profile) = profile {
        // As in the AWS CLI, the flag beats keys in the environment.
        let credentials = SharedCredentialsProvider::new(aws::credentials_of(profile, config.region().cloned()));
        config = config.into_builder().credentials_provider(credentials).build();
    }
    let provider = config.credentials_provider().context("there are no AWS credentials")?;
    if let Err(error) = provider.provide_credentials().await {
        let cause = with_causes(&error);
        bail!("cannot get AWS credentials ({cause}); sign in again, or choose a profile with --profile");
    }
    Ok(config)
}

async fn find_stack(config: &SdkConfig, name: &str, cluster: &str) -> Result<Option<Stack>, Failure> {
    match stacks::Api::new(config).stack(name).await? {
        Some(stack) if stack.parameters.get("ClusterName").is_none_or(|it| it != cluster) => {
            Err(Failure::new(format!("the stack {name} is not undrift's for {cluster}; name that with --stack")))
        }
        stack => Ok(stack.map(Stack)),
    }
}

/// None if there is no such stack.
async fn variables_of(config: &SdkConfig, stack: &str, cluster: &str) -> Result<BTreeMap<String, String>, Failure> {
    match find_stack(config, stack, cluster).await? {
        Some(stack) => Ok(stack.function(config).await?.variables),
        None => Ok(BTreeMap::new()),
    }
}

/// A command that does not need the table goes on, with a warning, if the stack or the table cannot be read.
fn tolerating<T>(need: Need, result: Result<T, Failure>) -> Result<Option<T>> {
    match result {
        Err(failure)
            if need == Need::Nothing && matches!(failure.kind, FailureKind::Denied | FailureKind::NotFound) =>
        {
            terminal::warning(&format!("going on without holds and baselines: {failure}"));
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}
