//! Stands in for the controller's first reconcile: builds the AWS resources and writes the statuses.
//!
//! It works from undrift's own idea of desired state, so a seeded world says nothing about whether that is right.

mod accelerators;
mod builder;
pub mod describe;
mod load_balancers;
mod shapes;
mod status;

use anyhow::anyhow;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use self::builder::Builder;
use crate::aws::{ACCOUNT, Aws, VPC};
use crate::cluster::Cluster;
use crate::load_balancer_controller::{LoadBalancerController, owners};
use crate::manifests;

const PREFIX: &str = "application-networking.k8s.aws/";
const CONCURRENT_WRITES: usize = 16;

/// Puts the objects in the cluster, along with those that they depend on.
pub async fn add(aws: &Aws, cluster: &Cluster, objects: Vec<Value>) -> anyhow::Result<()> {
    let objects = load_balancers::complete(aws, cluster, objects).await?;
    objects
        .iter()
        .filter(|it| owners::is_owned(it))
        .flat_map(owners::certificates)
        .for_each(|arn| aws.put_certificate(arn));
    let mut present = cluster.list("GatewayClass").await?;
    present.extend(cluster.list("EndpointSlice").await?);
    cluster.restore(manifests::complete_beside(objects, &present)).await
}

/// Builds only what is not there yet, so it can follow each batch of objects.
pub async fn seed(aws: &Aws, cluster: &Cluster, balancers: &LoadBalancerController) -> anyhow::Result<()> {
    // First, since an accelerator needs its endpoints' hostnames. A new load balancer is not usable at once.
    if !balancers.pass().await?.is_empty() {
        aws.settle();
    }
    let objects = cluster.objects().await?;
    let taking_up = status::take_up(&objects, &describe(&objects, cluster)?);
    apply(cluster, taking_up).await?;

    let objects = cluster.objects().await?;
    let owners = describe(&objects, cluster)?;
    let built = Builder::new(aws).build(&owners);
    apply(cluster, accelerators::build(aws, cluster.name(), &objects)?).await?;
    apply(cluster, status::after_building(&objects, &built)).await
}

fn describe(objects: &[Value], cluster: &Cluster) -> anyhow::Result<Vec<Value>> {
    describe::describe_desired(objects, cluster.name(), ACCOUNT, VPC).map_err(|error| anyhow!(error))
}

async fn apply(cluster: &Cluster, objects: Vec<Value>) -> anyhow::Result<()> {
    let writes = stream::iter(objects).map(async |object| cluster.apply(object).await.map(drop));
    writes.buffer_unordered(CONCURRENT_WRITES).try_collect().await
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An owner's kind, namespace and name.
type Key = (String, String, String);

fn key_of_owner(owner: &Value) -> Key {
    ["kind", "namespace", "name"].map(|field| text(&owner[field]).to_owned()).into()
}

fn key_of_object(object: &Value) -> Key {
    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]]
        .map(|field| text(field).to_owned())
        .into()
}
