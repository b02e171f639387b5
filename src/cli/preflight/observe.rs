//! Reads what a deployment depends on, from AWS and from each cluster.

use std::collections::BTreeMap;

use aws_config::SdkConfig;
use futures::future::join_all;
use undrift_accelerator::objects::ACCELERATOR;
use undrift_audits::stacks::{self, Stack};
use undrift_core::{
    failure::{Failure, Result, with_causes},
    kubernetes::{Ignored, Object},
};
use undrift_platform::{
    aws::in_region,
    cluster::{Cluster, Contexts, ControllerDeployment, Facts, Search},
};

use super::{
    eks::{self, Description},
    plan::{ACCELERATOR_REGION, Forwarder},
    target::Target,
    trail::Trail,
};
use crate::cli::arguments::Connection;

pub struct Observed {
    /// By name. `None` for one that does not exist.
    pub clusters: BTreeMap<String, Result<Option<ObservedCluster>>>,
    /// All those of the Region.
    pub stacks: Result<Vec<Stack>>,
    /// By Region.
    pub trails: BTreeMap<String, Result<Trail>>,
    pub has_forwarder: Result<bool>,
}

#[derive(Clone)]
pub struct ObservedCluster {
    pub description: Description,
    /// The flags with which kubectl reaches it. `None` if no context does.
    pub kubectl_flags: Option<Vec<String>>,
    /// It is not read in a cluster that is leaving.
    pub contents: Result<Contents>,
}

#[derive(Clone, Default)]
pub struct Contents {
    pub controllers: Vec<Controller>,
    pub has_accelerators: bool,
}

/// One Deployment. One that is scaled to zero counts, since it may be scaled up again.
#[derive(Clone)]
pub struct Controller {
    pub namespace: String,
    pub name: String,
    pub roles: Vec<String>,
    /// Its settings may be in ConfigMaps, which undrift has to read.
    pub reads_variables: bool,
}

impl Observed {
    pub fn contents(&self, cluster: &str) -> Option<&Contents> {
        self.clusters.get(cluster)?.as_ref().ok()?.as_ref()?.contents.as_ref().ok()
    }
}

/// `--context` is for the cluster `named`. The others' contexts are found by their endpoints.
pub async fn observe(config: &SdkConfig, connection: &Connection, named: &str, target: &Target) -> Observed {
    let names = target.watched.iter().map(|it| &it.name).chain(&target.leaving);
    let clusters = join_all(names.map(async |name| {
        let context = connection.context.clone().filter(|_| name == named);
        (name.clone(), Box::pin(cluster(config, connection, context, name, !target.leaving.contains(name))).await)
    }));
    let (home, west) = (stacks::Api::new(config), stacks::Api::new(&in_region(config, ACCELERATOR_REGION)));
    let has_forwarder = async {
        Ok(target.region != ACCELERATOR_REGION && west.stack(&Forwarder::stack_name(target)).await?.is_some())
    };
    let (clusters, stacks, has_forwarder) = futures::join!(clusters, home.stacks(), has_forwarder);
    let mut observed = Observed { clusters: clusters.into_iter().collect(), stacks, trails: [].into(), has_forwarder };

    if !target.is_removal() && target.parameter("CreateTrail") != "true" {
        let forwarded = Forwarder::is_needed(target, &observed).then_some(ACCELERATOR_REGION);
        for region in [target.region.as_str()].into_iter().chain(forwarded) {
            observed.trails.insert(region.to_owned(), Trail::find(config, region).await);
        }
    }
    observed
}

async fn cluster(
    config: &SdkConfig,
    connection: &Connection,
    chosen: Option<String>,
    name: &str,
    is_watched: bool,
) -> Result<Option<ObservedCluster>> {
    let Some(description) = eks::describe(config, name).await? else { return Ok(None) };
    let contexts = Contexts::read(connection.kubeconfig.as_deref(), chosen.clone())?;
    let matching = contexts.for_endpoint(&description.endpoint, &description.authority);
    let (context, cluster) = match matching.map(|context| context.map(|it| it.name.to_owned())) {
        Ok(context) => (context, Cluster::for_person(config, name, contexts)),
        Err(mismatch) => (chosen, through_proxy(config, name, &contexts).await?.ok_or(mismatch)?),
    };
    let file = connection.kubeconfig.iter().flat_map(|path| ["--kubeconfig".to_owned(), path.display().to_string()]);
    let kubectl_flags = context.map(|context| ["--context".to_owned(), context].into_iter().chain(file).collect());
    let contents = if is_watched { contents(config, &cluster).await } else { Ok(Contents::default()) };
    Ok(Some(ObservedCluster { description, kubectl_flags, contents }))
}

/// A proxy has its own address and certificate, so the person's word has to do. `None` if the context is EKS's own.
async fn through_proxy(config: &SdkConfig, name: &str, contexts: &Contexts) -> Result<Option<Cluster>> {
    let Some(context) = contexts.current() else { return Ok(None) };
    let unusable = |cause| Failure::new(format!("cannot use the context {} ({cause})", context.name));
    let client = context.config().await.map_err(|error| unusable(with_causes(&error)))?;
    if client.cluster_url.host().is_some_and(|host| host.contains(".eks.") || host.ends_with(".api.aws")) {
        return Ok(None);
    }
    let facts = Facts { name: name.to_owned(), account: String::new(), vpc: String::new() };
    let client = TryInto::try_into(client).map_err(|error| unusable(with_causes(&error)))?;
    Ok(Some(Cluster::with_client(config, client, facts)))
}

async fn contents(config: &SdkConfig, cluster: &Cluster) -> Result<Contents> {
    let mut controllers = Vec::new();
    for profile in [&undrift_lattice::controller::PROFILE, &undrift_accelerator::controller::PROFILE] {
        for ControllerDeployment { deployment, .. } in cluster.controllers(profile, "", Search::Full).await? {
            let (namespace, name) = (deployment.metadata.namespace.clone(), deployment.metadata.name.clone());
            let roles = eks::roles_of(config, cluster, &namespace, deployment.service_account()).await?;
            controllers.push(Controller { namespace, name, roles, reads_variables: profile.reads_variables });
        }
    }
    let accelerators: Vec<Object<Ignored>> = cluster.list(&ACCELERATOR, "", None).await?;
    Ok(Contents { controllers, has_accelerators: !accelerators.is_empty() })
}
