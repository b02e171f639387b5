//! One process of the real function, whose requests reach the sandbox without a socket.

use std::{collections::BTreeMap, sync::Arc};

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use futures::future::BoxFuture;
use undrift::DOMAINS;
use undrift_engine::Fleet;
use undrift_platform::{
    aws,
    cluster::{Cluster, Facts},
    settings::{Settings, Variables},
    shared::Shared,
};
use undrift_sandbox::aws::{ACCOUNT, CLUSTER, Caller, REGION, VPC};

use super::world::Api;

type Reply = BoxFuture<'static, Result<http::Response<Bytes>, ConnectorError>>;
type Network = Arc<dyn Fn(Api, http::Request<Vec<u8>>) -> Reply + Send + Sync>;

pub async fn start(variables: &BTreeMap<String, String>, network: Network) -> Fleet {
    let connector = SharedHttpConnector::new(InProcessConnection(network.clone()));
    let keys = Credentials::new(Caller::Undrift.access_key(), Caller::Undrift.secret_key(), None, None, "simulation");
    let loader = aws::config_loader(http_client_fn(move |_, _| connector.clone()));
    let loader = loader.empty_test_environment().behavior_version(BehaviorVersion::latest());
    // Nothing listens there.
    let loader = loader.region(Region::new(REGION)).credentials_provider(keys).endpoint_url("http://127.0.0.1:1");
    let config = loader.load().await;

    let api = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let network = network.clone();
        async move {
            let (parts, body) = request.into_parts();
            let request = http::Request::from_parts(parts, body.collect_bytes().await.unwrap().to_vec());
            network(Api::Kubernetes, request).await.map(|response| response.map(kube::client::Body::from))
        }
    });
    let facts = Facts { name: CLUSTER.to_owned(), account: ACCOUNT.to_owned(), vpc: VPC.to_owned() };
    let cluster = Cluster::with_client(&config, kube::Client::new(api, "default"), facts);
    let variables = Variables(&|name| variables.get(name).cloned());
    let settings = Settings::read(&variables).unwrap();
    Fleet::new(DOMAINS, &settings, &variables, &Shared::new(&config, &settings), |_| cluster.clone()).unwrap()
}

struct InProcessConnection(Network);

impl std::fmt::Debug for InProcessConnection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("InProcessConnection")
    }
}

impl HttpConnector for InProcessConnection {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let mut request = request.try_into_http1x().unwrap().map(|body| body.bytes().unwrap_or_default().to_vec());
        request.headers_mut().insert("host", "127.0.0.1:1".parse().unwrap());
        let trip = self.0(Api::Aws, request);
        HttpConnectorFuture::new(async { Ok(HttpResponse::try_from(trip.await?.map(SdkBody::from)).unwrap()) })
    }
}
