//! What is invented for a GlobalAccelerator.

use serde_json::{Value, json};
use undrift_sandbox::Mode;
use undrift_sandbox::aws::{Caller, REGION};
use undrift_sandbox::manifests::LATTICE_CONTROLLER;

use crate::{names, sandbox};

const REMOTE: &str = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:loadbalancer/app/remote/1234567890123456";

fn accelerator(annotations: Value, endpoints: Value) -> Value {
    json!({
        "apiVersion": "aga.k8s.aws/v1beta1",
        "kind": "GlobalAccelerator",
        "metadata": {"namespace": "shop", "name": "edge", "annotations": annotations},
        "spec": {"listeners": [{"endpointGroups": [{"endpoints": endpoints}]}]},
    })
}

fn service(name: &str, kind: &str, status: Value) -> Value {
    let spec = json!({"type": kind, "ports": [{"port": 53, "protocol": "UDP"}]});
    json!({"kind": "Service", "metadata": {"namespace": "shop", "name": name}, "spec": spec, "status": status})
}

#[tokio::test]
async fn missing_objects_are_invented_with_a_load_balancer_each() {
    let sandbox = sandbox(Mode::Audit).await;
    let endpoints = json!([
        {"type": "Service", "name": "web"},
        {"type": "Ingress", "name": "web", "namespace": "other"},
        {"type": "Gateway", "name": "web"},
        {"type": "Service", "name": "web", "namespace": ""},
        {"type": "EndpointID", "endpointID": REMOTE},
        {"type": "EndpointID", "endpointID": "eipalloc-01234567"},
    ]);
    sandbox.add(vec![accelerator(json!({}), endpoints.clone())]).await.unwrap();

    let console = sandbox.console(Caller::Operator);
    let balancers = console.load_balancers(REGION);
    assert_eq!(balancers.len(), 3);
    for (kind, namespace, pointer, balancer_type) in [
        ("Service", "shop", "/status/loadBalancer/ingress/0/hostname", "network"),
        ("Ingress", "other", "/status/loadBalancer/ingress/0/hostname", "application"),
        ("Gateway", "shop", "/status/addresses/0/value", "application"),
    ] {
        let object = sandbox.cluster.get(kind, namespace, "web").await.unwrap().unwrap();
        let balancer = balancers.iter().find(|it| object.pointer(pointer) == Some(&it["DNSName"])).expect(kind);
        assert_eq!(balancer["Type"], balancer_type);
    }
    assert_eq!(console.load_balancers("eu-west-1")[0]["LoadBalancerArn"], REMOTE);
    assert_ne!(sandbox.cluster.list("GatewayClass").await.unwrap()[0]["spec"]["controllerName"], LATTICE_CONTROLLER);

    let before = (sandbox.aws.snapshot(), sandbox.cluster.objects().await.unwrap());
    assert!(names(&before.1).contains(&"aws-load-balancer-controller"));
    sandbox.add(vec![accelerator(json!({}), endpoints)]).await.unwrap();
    assert_eq!((sandbox.aws.snapshot(), sandbox.cluster.objects().await.unwrap()), before);
}

#[tokio::test]
async fn given_objects_get_only_what_they_lack() {
    let sandbox = sandbox(Mode::Audit).await;
    let endpoints = ["named", "inner", "late", "missing"].map(|name| json!({"type": "Service", "name": name}));
    let hostname = "given-1.elb.us-east-1.amazonaws.com";
    let objects = vec![
        accelerator(json!({"sandbox.undrift.invalid/invent": "false"}), json!(endpoints)),
        service("named", "LoadBalancer", json!({"loadBalancer": {"ingress": [{"hostname": hostname}]}})),
        service("inner", "ClusterIP", Value::Null),
    ];
    sandbox.add(objects).await.unwrap();
    assert_eq!(Vec::from_iter(sandbox.aws.load_balancers().into_iter().map(|it| it.dns_name)), [hostname]);

    sandbox.add(vec![service("late", "LoadBalancer", Value::Null)]).await.unwrap();
    let services = sandbox.cluster.list("Service").await.unwrap();
    assert_eq!(names(&services), ["inner", "late", "named"]);
    assert_eq!(services[1]["status"]["loadBalancer"]["ingress"][0]["ports"], json!([{"port": 53, "protocol": "UDP"}]));
    assert_eq!(sandbox.aws.load_balancers().len(), 2);
}
