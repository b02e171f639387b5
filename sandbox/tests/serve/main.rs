//! The sandbox's cluster and manifests, seen from outside. The end-to-end tests cover the function's host.

mod embedded;
mod load_balancers;
mod login;
mod manifests;

use serde_json::{Value, json};
use undrift_sandbox::{Mode, Options, Sandbox};

const ROUTES: &str = "/apis/gateway.networking.k8s.io/v1/namespaces/shop/httproutes";

/// No test here runs the function, so its binary need not exist.
async fn sandbox(mode: Mode) -> Sandbox {
    Sandbox::start(Options { mode, ..Options::new("undrift-lambda-not-built") }).await.unwrap()
}

fn route(name: &str, labels: Value) -> Value {
    json!({"kind": "HTTPRoute", "metadata": {"namespace": "shop", "name": name, "labels": labels}, "spec": {}})
}

fn names<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    objects.into_iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
}
