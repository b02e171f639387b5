//! Finds the stack that watches a cluster, in one account and Region.

use aws_config::SdkConfig;
use futures::future::join_all;
use tokio::sync::OnceCell;
use undrift_audits::stacks;
use undrift_core::{
    failure::{Failure, FailureKind, Result},
    report::commands::default_stack_name,
};

use crate::cli::deployment::Stack;

pub struct StackSearch {
    pub config: SdkConfig,
    pub region: String,
    /// Other clusters that are known to be here. A stack may be named after one of them.
    pub neighbours: Vec<String>,
    api: stacks::Api,
    listed: OnceCell<Result<Vec<Stack>>>,
    of_neighbours: OnceCell<Vec<Stack>>,
}

impl StackSearch {
    pub fn new(config: SdkConfig) -> Self {
        let (region, api) = (config.region().map(ToString::to_string).unwrap_or_default(), stacks::Api::new(&config));
        Self { config, region, neighbours: Vec::new(), api, listed: OnceCell::new(), of_neighbours: OnceCell::new() }
    }

    /// With a `name`, no other stack is tried.
    pub async fn find(&self, cluster: &str, name: Option<&str>) -> Result<Option<Stack>> {
        let Some(name) = name else { return self.search(cluster).await };
        match self.named(name).await? {
            Some(stack) if !stack.watches(cluster) => {
                Err(Failure::new(format!("the stack {name} is not undrift's for {cluster}; name that with --stack")))
            }
            stack => Ok(stack),
        }
    }

    pub async fn named(&self, name: &str) -> Result<Option<Stack>> {
        Ok(self.api.stack(name).await?.map(Stack))
    }

    async fn search(&self, cluster: &str) -> Result<Option<Stack>> {
        match self.named(&default_stack_name(cluster)).await {
            Ok(Some(stack)) if stack.is_undrifts() && stack.watches(cluster) => return Ok(Some(stack)),
            // The responders' policy covers one stack, so IAM denies any other name, whether or not it exists.
            Err(failure) if failure.kind != FailureKind::Denied => return Err(failure),
            _ => {}
        }
        let stacks = match self.listed.get_or_init(|| self.list()).await {
            Ok(stacks) => stacks,
            Err(failure) if failure.kind == FailureKind::Denied => {
                let stacks = self.of_neighbours.get_or_init(|| self.describe_neighbours()).await;
                let found = stacks.iter().find(|stack| stack.watches(cluster));
                return found.cloned().map(Some).ok_or_else(|| self.denial(cluster));
            }
            Err(failure) => return Err(failure.clone()),
        };
        let watching = Vec::from_iter(stacks.iter().filter(|stack| stack.watches(cluster)));
        if watching.len() > 1 {
            let names = Vec::from_iter(watching.iter().map(|stack| stack.0.name.as_str())).join(", ");
            return Err(Failure::new(format!("several stacks watch {cluster} ({names}); name one with --stack")));
        }
        Ok(watching.into_iter().next().cloned())
    }

    async fn list(&self) -> Result<Vec<Stack>> {
        Ok(self.api.stacks().await?.into_iter().map(Stack).filter(Stack::is_undrifts).collect())
    }

    async fn describe_neighbours(&self) -> Vec<Stack> {
        let describe = async |cluster: &String| self.named(&default_stack_name(cluster)).await.ok().flatten();
        join_all(self.neighbours.iter().map(describe)).await.into_iter().flatten().filter(Stack::is_undrifts).collect()
    }

    fn denial(&self, cluster: &str) -> Failure {
        let message = format!(
            "cannot tell which stack watches {cluster}, since you may not call cloudformation:DescribeStacks and \
             cloudformation:ListStacks on all stacks in {}; pass --stack, as the commands in undrift's messages do",
            self.region
        );
        Failure { kind: FailureKind::Denied, message }
    }
}

pub fn none_found(cluster: &str, region: &str, name: Option<&str>) -> String {
    match name {
        Some(name) => format!("there is no stack {name} in {region}; pass --stack, or run `make deploy`"),
        None => {
            format!("no stack in {region} watches {cluster}; check the Region and the profile, or run `make deploy`")
        }
    }
}
