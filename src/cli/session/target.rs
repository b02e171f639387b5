//! Where a command is to work, as far as the flags, the variables and the kubeconfig say.

use anyhow::{Context as _, Result, bail};
use aws_config::SdkConfig;
use undrift_platform::cluster::{Context, Contexts, EksLocation};

use super::{cluster_in_variable, sign_in};
use crate::cli::arguments::Connection;

#[derive(Clone)]
pub struct Target {
    pub cluster: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    /// Only if a context chose the cluster, and says whose it is.
    pub account: Option<String>,
    pub contexts: Contexts,
    pub default_namespace: String,
}

impl Target {
    pub fn of(connection: &Connection) -> Result<Self> {
        let contexts = Contexts::read(connection.kubeconfig.as_deref(), connection.context.clone())?;
        let current = contexts.current();
        let location = current.as_ref().map(Context::location);
        let (is_context_named, in_variable) = (connection.context.is_some(), cluster_in_variable());
        // One name can be in several Regions, so a context gives the Region only along with the name.
        let is_by_context = is_context_named || (connection.cluster.is_none() && in_variable.is_none());
        let cluster = (connection.cluster.clone().or(in_variable.filter(|_| !is_context_named)))
            .or(location.as_ref().map(|it| it.cluster.clone()));
        let (region, account) =
            location.filter(|_| is_by_context).map(|it| (it.region, it.account)).unwrap_or_default();
        let in_context =
            current.as_ref().filter(|_| is_by_context || connection.cluster.is_none()).and_then(Context::namespace);
        let default_namespace = default_namespace(connection, in_context);
        Ok(Self {
            cluster,
            region: connection.region.clone().or(region),
            profile: connection.profile.clone(),
            account,
            contexts,
            default_namespace,
        })
    }

    /// For one of all the contexts. The flags give only what it does not say itself.
    pub fn of_context(contexts: &Contexts, context: &Context, connection: &Connection) -> Self {
        let EksLocation { cluster, region, account, .. } = context.location();
        Self {
            cluster: Some(cluster),
            region: region.or(connection.region.clone()),
            profile: context.profile().map(str::to_owned).or(connection.profile.clone()),
            account,
            contexts: contexts.choosing(Some(context.name)),
            default_namespace: default_namespace(connection, context.namespace()),
        }
    }

    pub fn cluster(&self) -> Result<&str> {
        let unnamed = "no cluster is named, and the kubeconfig has no current context; pass --cluster or --context";
        self.cluster.as_deref().context(unnamed)
    }

    pub async fn sign_in(&self) -> Result<SdkConfig> {
        sign_in(self.profile.as_deref(), self.region.clone()).await
    }

    /// Another account may have a cluster of the same name, and a hold would land on that one.
    pub fn check_account(&self, of_credentials: &str) -> Result<()> {
        match self.account.as_ref().filter(|account| *account != of_credentials) {
            Some(account) => bail!(
                "the context is for the account {account}, and the AWS credentials are for {of_credentials}; \
                 choose a profile of that account"
            ),
            None => Ok(()),
        }
    }
}

fn default_namespace(connection: &Connection, in_context: Option<&str>) -> String {
    connection.namespace.as_deref().or(in_context).unwrap_or("default").to_owned()
}
