//! Hosts the real function as Lambda does: a process for each concurrent invocation, and two retries of an event.

use std::{cell::RefCell, collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
};
use aws_smithy_types::body::SdkBody;
use serde_json::Value;
use tokio::{sync::mpsc::unbounded_channel, time::sleep};
use undrift::{DOMAINS, reply_for};
use undrift_core::{model::json, report::Report};
use undrift_engine::ClusterRuntime;
use undrift_platform::{
    aws,
    clock::Clock,
    cluster::{Cluster, Facts},
    settings::{Settings, Variables},
};
use undrift_sandbox::aws::{ACCOUNT, CLUSTER, Caller, REGION, VPC};

use super::{
    history::Invocation,
    world::{Api, Host, InjectedFault, World},
};

pub const TIMEOUT: Duration = Duration::from_mins(15);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_mins(1), Duration::from_mins(2)];

pub struct Lambda {
    pub world: Arc<World>,
    variables: BTreeMap<String, String>,
    warm: RefCell<Vec<(ClusterRuntime, Host)>>,
}

impl Lambda {
    pub fn new(world: Arc<World>, variables: &BTreeMap<&str, &str>) -> Self {
        let mut all = world.sandbox.variables.clone();
        all.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        Self { variables: all, world, warm: RefCell::default() }
    }

    /// Says whether an attempt succeeded.
    pub async fn invoke_with_retries(&self, event: &Value) -> bool {
        for delay in [Duration::ZERO].into_iter().chain(RETRY_DELAYS) {
            sleep(delay).await;
            if self.invoke(event.clone(), TIMEOUT).await.is_some() {
                return true;
            }
        }
        false
    }

    /// The report, unless the invocation failed.
    pub async fn invoke(&self, payload: Value, timeout: Duration) -> Option<Value> {
        let world = &self.world;
        let number = world.state().referee.begin(&payload, world.now());
        let report = self.run(number, payload, timeout).await;
        world.state().referee.end(number, report.as_ref().map(json).as_ref(), world.now());
        world.note(format!("#{number} {}", if report.is_some() { "ends" } else { "is over, with no report" }));
        reply_for(report?).ok().map(json)
    }

    async fn run(&self, number: Invocation, payload: Value, timeout: Duration) -> Option<Report> {
        let (world, warm) = (&self.world, self.warm.borrow_mut().pop());
        let (function, host) = match warm {
            Some(process) => process,
            None => self.start_cold().await,
        };
        let (signal, mut signals) = unbounded_channel();
        *host.lock().unwrap() = Some((number, signal));
        world.state().count("invocations");
        world.note(format!("#{number} starts on {}", payload["detail"].get("eventID").unwrap_or(&payload)));

        let result = {
            let (mut work, mut deadline) =
                (Box::pin(function.handle(payload, Clock::new(world.now(), timeout))), pin!(sleep(timeout)));
            loop {
                tokio::select! {
                    biased;
                    () = &mut deadline => return None,
                    Some(fault) = signals.recv() => match fault {
                        InjectedFault::Freeze => sleep(Duration::from_secs(70)).await,
                        _ => return None,
                    },
                    result = &mut work => break result,
                }
            }
        };
        self.warm.borrow_mut().push((function, host));
        let report = result.inspect_err(|error| world.note(format!("#{number} fails: {}", error.message))).ok()?;
        for finding in report.findings.iter().map(json) {
            world.note(format!(
                "#{number} finds {}",
                json(["owner", "resource", "outcome", "rule", "reason"].map(|key| &finding[key]))
            ));
            world.state().count(format!("finding: {}", finding["outcome"].as_str().unwrap()));
        }
        Some(report)
    }

    async fn start_cold(&self) -> (ClusterRuntime, Host) {
        let connection = InProcessConnection { world: self.world.clone(), host: Host::default() };
        let connector = SharedHttpConnector::new(connection.clone());
        let keys =
            Credentials::new(Caller::Undrift.access_key(), Caller::Undrift.secret_key(), None, None, "simulation");
        let loader = aws::config_loader(http_client_fn(move |_, _| connector.clone()));
        let loader = loader.empty_test_environment().behavior_version(BehaviorVersion::latest());
        // Nothing listens there: every request goes to the sandbox in process.
        let config = loader
            .region(Region::new(REGION))
            .credentials_provider(keys)
            .endpoint_url("http://127.0.0.1:1")
            .load()
            .await;

        let host = connection.host.clone();
        let api = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let InProcessConnection { world, host } = connection.clone();
            async move {
                let (parts, body) = request.into_parts();
                let request = http::Request::from_parts(parts, body.collect_bytes().await.unwrap().to_vec());
                world.carry(host, Api::Kubernetes, request).await.map(|response| response.map(kube::client::Body::from))
            }
        });
        let facts = Facts { name: CLUSTER.to_owned(), account: ACCOUNT.to_owned(), vpc: VPC.to_owned() };
        let cluster = Cluster::with_client(&config, kube::Client::new(api, "default"), facts);
        let variables = Variables(&|name| self.variables.get(name).cloned());
        let settings = Settings::read(&variables).unwrap();
        (ClusterRuntime::new(DOMAINS, settings, &variables, &config, cluster).unwrap(), host)
    }
}

#[derive(Clone)]
struct InProcessConnection {
    world: Arc<World>,
    host: Host,
}

impl std::fmt::Debug for InProcessConnection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("InProcessConnection")
    }
}

impl HttpConnector for InProcessConnection {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let mut request = request.try_into_http1x().unwrap().map(|body| body.bytes().unwrap_or_default().to_vec());
        request.headers_mut().insert("host", "127.0.0.1:1".parse().unwrap());
        let trip = self.world.clone().carry(self.host.clone(), Api::Aws, request);
        HttpConnectorFuture::new(async { Ok(HttpResponse::try_from(trip.await?.map(SdkBody::from)).unwrap()) })
    }
}
