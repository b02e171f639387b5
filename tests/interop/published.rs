//! The controller builds its own examples and the Gateway API's conformance routes, and undrift agrees with it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use undrift_sandbox::{aws::Caller, manifests};

use crate::{
    harness::{Harness, is_route, shared},
    installed,
    sweep_check::SweepCheck,
    worlds::{items, text},
};

const CLASS: &str = "amazon-vpc-lattice";

/// The objects of each file.
type Files = BTreeMap<String, Vec<Value>>;

fn read(folder: &str) -> Files {
    let entries = shared().join("manifests").join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = entries.filter(|path| path.extension().is_some_and(|it| it == "yaml")).map(|path| {
        let yaml = std::fs::read_to_string(&path).unwrap().replace("{GATEWAY_CLASS_NAME}", CLASS);
        let mut objects = installed::adapted(manifests::parse(&yaml).unwrap());
        // No pod would run, and a Deployment bears on nothing else.
        objects.retain(|object| object["kind"] != "Deployment");
        (path.file_name().unwrap().to_string_lossy().into_owned(), objects)
    });
    files.collect()
}

fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or("default")
}

/// What no two files of a batch may share. Routes collide on the name of their Lattice service, and on its domain.
fn claims(objects: &[Value]) -> BTreeSet<String> {
    let claims = objects.iter().flat_map(|object| {
        let (namespace, name) = (namespace(object), text(&object["metadata"]["name"]));
        match is_route(object) {
            true => {
                [Some(format!("{name:.20}-{namespace:.18}")), object["spec"]["hostnames"][0].as_str().map(Into::into)]
            }
            false => [Some(format!("{}/{namespace}/{name}", object["kind"])), None],
        }
    });
    claims.flatten().collect()
}

fn batches(files: &Files) -> Vec<Vec<&str>> {
    let mut batches: Vec<(BTreeSet<String>, Vec<&str>)> = Vec::new();
    for (name, objects) in files {
        let claims = claims(objects);
        match batches.iter_mut().find(|(taken, _)| taken.is_disjoint(&claims)) {
            Some((taken, names)) => {
                taken.extend(claims);
                names.push(name);
            }
            None => batches.push((claims, vec![name])),
        }
    }
    batches.into_iter().map(|(_, names)| names).collect()
}

/// The Gateways and Services that routes and exports name and no object declares, except the one called `nonexistent`.
fn missing_from(objects: &[Value]) -> Vec<Value> {
    let mut known = claims(objects);
    let mut invented = Vec::new();
    let mut invent = |api: &str, kind: &str, route: &Value, reference: &Value, spec: Value| {
        let namespace = reference["namespace"].as_str().unwrap_or(namespace(route));
        let metadata = json!({"namespace": namespace, "name": reference["name"]});
        let object = json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec});
        if reference["name"] != "nonexistent"
            && claims(std::slice::from_ref(&object)).into_iter().all(|it| known.insert(it))
        {
            invented.push(object);
        }
    };
    for route in objects.iter().filter(|object| is_route(object)) {
        for parent in items(&route["spec"]["parentRefs"]) {
            let listener = json!({"name": "http", "protocol": "HTTP", "port": parent["port"].as_u64().unwrap_or(80)});
            let spec = json!({"gatewayClassName": CLASS, "listeners": [listener]});
            invent("gateway.networking.k8s.io/v1", "Gateway", route, parent, spec);
        }
        for backend in items(&route["spec"]["rules"]).iter().flat_map(|rule| items(&rule["backendRefs"])) {
            if backend["kind"] != "ServiceImport" {
                invent("v1", "Service", route, backend, json!({"ports": [{"port": backend["port"]}]}));
            }
        }
    }
    for export in objects.iter().filter(|object| object["kind"] == "ServiceExport") {
        let port = |it: &Value| json!({"name": format!("port-{}", it["port"]), "port": it["port"]});
        let ports: Vec<Value> = items(&export["spec"]["exportedPorts"]).iter().map(port).collect();
        invent("v1", "Service", export, &export["metadata"], json!({"ports": ports}));
    }
    invented
}

/// So that no route fails only for lack of a certificate that its author would have had.
fn request_certificates(harness: &Harness, objects: &[Value]) {
    let names: BTreeSet<&str> = objects.iter().filter_map(|it| it["spec"]["hostnames"][0].as_str()).collect();
    for name in names {
        harness.aws.call(Caller::Operator, "acm", "RequestCertificate", json!({"DomainName": name})).unwrap();
    }
}

/// Every batch also gets what `companions` picks for it.
async fn agree_on(folder: &str, files: &Files, companions: impl Fn(&[Value]) -> Vec<Value>) {
    let mut total = SweepCheck::default();
    let mut unloadable = Vec::new();
    let batches = batches(files);
    for batch in &batches {
        let mut harness = Harness::start().await;
        let mut objects = Vec::new();
        for name in batch {
            match harness.rejection(&files[*name]).await {
                Some(why) => unloadable.push(format!("\n  {name}: {why}")),
                None => objects.extend(files[*name].iter().cloned()),
            }
        }
        objects.extend(companions(&objects));
        objects.extend(missing_from(&objects));
        request_certificates(&harness, &objects);
        harness.build(objects).await;
        total.absorb(SweepCheck::run(&mut harness).await);
    }
    println!(
        "{folder}: {} files in {} batches, {} not loadable{}",
        files.len(),
        batches.len(),
        unloadable.len(),
        unloadable.concat()
    );
    println!("{folder}: {total}");
}

#[tokio::test]
async fn controller_examples() {
    let files = read("gateway-api-controller");
    // The examples depend on each other's Gateways, Services and exports.
    let companions = |objects: &[Value]| {
        let mut taken = claims(objects);
        let others = files.values().flatten().filter(|object| !is_route(object));
        others.filter(|it| claims(std::slice::from_ref(it)).into_iter().all(|it| taken.insert(it))).cloned().collect()
    };
    agree_on("gateway-api-controller", &files, companions).await;
}

#[tokio::test]
async fn conformance_routes() {
    let mut files = read("gateway-api-conformance");
    let base = files.remove("base.yaml").unwrap();
    agree_on("gateway-api-conformance", &files, |_| base.clone()).await;
}
