//! Reading, completing and generating objects.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;

use serde_json::{Value, json};
use undrift_sandbox::Mode;
use undrift_sandbox::manifests::{LATTICE_CONTROLLER, complete, generate, parse, read};

use crate::{names, sandbox};

const SHOP: &str = "
apiVersion: gateway.networking.k8s.io/v1beta1
kind: Gateway
metadata: {name: front}
spec: {gatewayClassName: lattice}
---
apiVersion: gateway.networking.k8s.io/v1alpha2
kind: TLSRoute
metadata: {name: cart, namespace: shop}
spec: {parentRefs: [{name: missing}], rules: [{backendRefs: [{name: missing}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: shop}
spec: {ipFamilies: [IPv6], ports: [{name: web, port: 80, targetPort: 8080}, {name: admin, port: 81}]}
---
apiVersion: v1
kind: Service
metadata: {name: outside, namespace: shop}
spec: {type: ExternalName, externalName: example.com}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: another-projects}
";

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn addresses(slice: &Value) -> impl Iterator<Item = &str> {
    slice["endpoints"].as_array().unwrap().iter().map(|endpoint| endpoint["addresses"][0].as_str().unwrap())
}

#[test]
fn yaml_loads_as_people_save_it() {
    let text = "\u{feff}# shop\r\n---\r\napiVersion: v1\r\nkind: Namespace\r\nmetadata:\r\n  name: a # first\r\n  labels:\r\n\
                ---\r\n---\r\n# nothing\r\n---\r\napiVersion: v1\r\nkind: List\r\nitems:\r\n\
                - {apiVersion: v1, kind: Namespace, metadata: {name: b}}\r\n---\r\n";
    assert_eq!(names(&parse(text).unwrap()), ["a", "b"]);
    assert_eq!(parse(&SHOP.replace("\napiVersion", "\n---\napiVersion").repeat(250)).unwrap().len(), 1250);
}

#[test]
fn an_error_names_the_file_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("README.md"), "Not a manifest").unwrap();
    assert!(read(folder.path()).unwrap_err().to_string().ends_with("holds no Kubernetes objects"));

    for (text, cause) in [
        ("kind: [", "invalid YAML"),
        ("replicas: 3", "document 1: not a Kubernetes object"),
        ("{apiVersion: v1, kind: Service}", "metadata.name is required"),
        ("{apiVersion: v1, kind: Service, metadata: {name: Cart}}", "\"Cart\" is not a name"),
        ("{apiVersion: v1, kind: Service, metadata: {name: a, labels: {v: 1}}}", "expected a string"),
        ("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: []}", "spec must be a map"),
    ] {
        std::fs::write(folder.path().join("bad.yml"), text).unwrap();
        let error = format!("{:#}", read(folder.path()).unwrap_err());
        assert!(error.contains("bad.yml") && error.contains(cause), "{error}");
    }
}

#[test]
fn completing_invents_what_a_cluster_would_have_and_nothing_else() {
    let objects = complete(parse(SHOP).unwrap());
    assert_eq!(names(of_kind(&objects, "Namespace")), ["default", "shop"]);
    assert_eq!(names(of_kind(&objects, "Gateway")), ["front"]);
    assert_eq!(names(of_kind(&objects, "Service")), ["cart", "outside"]);
    assert_eq!(of_kind(&objects, "GatewayClass")[0]["spec"]["controllerName"], LATTICE_CONTROLLER);
    assert_eq!(of_kind(&objects, "TLSRoute")[0]["apiVersion"], "gateway.networking.k8s.io/v1");

    let [slice] = of_kind(&objects, "EndpointSlice")[..] else { panic!("expected one EndpointSlice") };
    assert_eq!(addresses(slice).map(|it| it.parse::<Ipv6Addr>().unwrap()).collect::<BTreeSet<_>>().len(), 3);
    assert_eq!(
        slice["ports"],
        json!([{"name": "web", "port": 8080, "protocol": "TCP"}, {"name": "admin", "port": 81, "protocol": "TCP"}])
    );
    assert_eq!(complete(parse(SHOP).unwrap()), objects, "the same every time");
    assert_eq!(complete(objects.clone()), objects, "nothing is left to invent");
}

#[tokio::test]
async fn a_load_does_not_invent_what_the_cluster_already_has() {
    let sandbox = sandbox(Mode::Audit).await;
    let class = json!({"kind": "GatewayClass", "metadata": {"name": "lattice"}, "spec": {"controllerName": "a.b/c"}});
    let class = sandbox.cluster.apply(class).await.unwrap();
    sandbox.load(parse(SHOP).unwrap()).await.unwrap();
    assert_eq!(sandbox.cluster.list("GatewayClass").await.unwrap(), [class]);
}

#[test]
fn generated_routes_have_three_rules_and_fifteen_targets_of_their_own() {
    let objects = generate(101);
    let routes = of_kind(&objects, "HTTPRoute");
    assert_eq!(routes.len(), 101);
    assert!(routes.iter().all(|route| route["spec"]["rules"].as_array().unwrap().len() == 3));
    let targets: BTreeSet<_> = of_kind(&objects, "EndpointSlice").into_iter().flat_map(addresses).collect();
    assert_eq!(targets.len(), 101 * 15);
    assert_eq!(names(of_kind(&objects, "Namespace")), ["default", "generated-0", "generated-1"]);
}
