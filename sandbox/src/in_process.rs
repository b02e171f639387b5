//! AWS and a cluster with no sockets and no processes, so that Tokio's clock can be paused and a run repeated.

use std::collections::BTreeMap;

use axum::Router;
use axum::body::{Body, Bytes};
use jiff::Timestamp;
use serde_json::Value;
use tower::ServiceExt;

use crate::aws::{Aws, AwsOptions};
use crate::cluster::{Cluster, Rights};
use crate::faults::Faults;
use crate::load_balancer_controller::LoadBalancerController;
use crate::mode::Mode;
use crate::stack::Stack;
use crate::{manifests, seed};

pub struct InProcess {
    pub aws: Aws,
    pub faults: Faults,
    pub cluster: Cluster,
    pub load_balancer_controller: LoadBalancerController,
    /// The function's environment variables, as the stack sets them.
    pub variables: BTreeMap<String, String>,
    aws_api: Router,
    kubernetes_api: Router,
}

impl InProcess {
    /// Puts `objects` in the cluster, and builds their AWS resources as the controllers would.
    pub async fn start(time: Timestamp, mode: Mode, options: AwsOptions, objects: Vec<Value>) -> anyhow::Result<Self> {
        Self::with_parameters(time, mode, &BTreeMap::new(), options, objects).await
    }

    /// `parameters` are the stack's, beside or instead of the sandbox's own.
    pub async fn with_parameters(
        time: Timestamp,
        mode: Mode,
        parameters: &BTreeMap<String, String>,
        options: AwsOptions,
        objects: Vec<Value>,
    ) -> anyhow::Result<Self> {
        let faults = Faults::default();
        let (aws, stack) = (Aws::starting_at(time, options, faults.clone()), Stack::deploy(mode, parameters)?);
        aws.grant(stack.actions());
        let watches_load_balancers = parameters.get("WatchLoadBalancers").is_some_and(|it| it == "true");
        let rights = Rights { mode, audits_karpenter: false, watches_load_balancers };
        let (cluster, kubernetes_api) = Cluster::in_process(&faults, rights)?;
        cluster.create_if_absent(manifests::controller_deployment()).await?;
        cluster.create_if_absent(manifests::load_balancer_controller_deployment(cluster.name())).await?;
        seed::add(&aws, &cluster, objects).await?;
        let load_balancer_controller = LoadBalancerController::new(&aws, &cluster);
        seed::seed(&aws, &cluster, &load_balancer_controller).await?;
        Ok(Self {
            aws_api: aws.router(),
            aws,
            faults,
            cluster,
            load_balancer_controller,
            variables: stack.variables().collect(),
            kubernetes_api,
        })
    }

    pub async fn ask_aws(&self, request: http::Request<Vec<u8>>) -> http::Response<Bytes> {
        ask(&self.aws_api, request).await
    }

    /// Sends the request as undrift. It needs no token.
    pub async fn ask_kubernetes(&self, request: http::Request<Vec<u8>>) -> http::Response<Bytes> {
        ask(&self.kubernetes_api, request).await
    }
}

async fn ask(api: &Router, request: http::Request<Vec<u8>>) -> http::Response<Bytes> {
    let Ok(response) = api.clone().oneshot(request.map(Body::from)).await;
    let (parts, body) = response.into_parts();
    http::Response::from_parts(parts, axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default())
}
