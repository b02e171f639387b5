//! The embedded Kubernetes API.

use serde_json::{Value, json};
use undrift_sandbox::faults::{Effect, Fault};
use undrift_sandbox::{Mode, manifests};
use url::form_urlencoded::byte_serialize;

use crate::login::Client;
use crate::{ROUTES, names, route, sandbox};

fn items(list: &Value) -> Vec<&str> {
    names(list["items"].as_array().unwrap())
}

#[tokio::test]
async fn pages_hold_each_object_of_the_namespace_once() {
    let sandbox = sandbox(Mode::Audit).await;
    let shop = ["a", "b", "c", "d"].map(|name| route(name, json!({})));
    let elsewhere =
        ["sho", "shop-2"].map(|it| json!({"kind": "HTTPRoute", "metadata": {"namespace": it, "name": "x"}}));
    sandbox.cluster.restore(shop.into_iter().chain(elsewhere).collect()).await.unwrap();
    let client = Client::undrift(&sandbox);

    let first = client.get(&format!("{ROUTES}?limit=2")).await.unwrap();
    let token = first["metadata"]["continue"].as_str().unwrap();
    let second = client.get(&format!("{ROUTES}?limit=2&continue={token}")).await.unwrap();
    assert_eq!([items(&first), items(&second)], [["a", "b"], ["c", "d"]]);
    assert_eq!(second["metadata"].get("continue"), None);
    assert_eq!(client.get(&format!("{ROUTES}?continue=nonsense")).await, Err(400));
}

#[tokio::test]
async fn selectors_pick_by_label_and_by_name() {
    let sandbox = sandbox(Mode::Audit).await;
    let routes =
        [route("a", json!({"tier": "web", "new": ""})), route("b", json!({"tier": "db"})), route("c", json!({}))];
    sandbox.cluster.restore(routes.into()).await.unwrap();
    let client = Client::undrift(&sandbox);

    for (parameter, selector, expected) in [
        ("labelSelector", "tier=web", Ok("a")),
        ("labelSelector", "tier!=web", Ok("b c")),
        ("labelSelector", "tier in (web, db),!new", Ok("b")),
        ("labelSelector", "tier notin (db)", Ok("a c")),
        ("labelSelector", "tier", Ok("a b")),
        ("labelSelector", "tier among (db)", Err(400)),
        ("fieldSelector", "metadata.name==c", Ok("c")),
        ("fieldSelector", "spec.port=80", Err(400)),
    ] {
        let path = format!("{ROUTES}?{parameter}={}", byte_serialize(selector.as_bytes()).collect::<String>());
        let found = client.get(&path).await.map(|list| items(&list).join(" "));
        assert_eq!(found, expected.map(str::to_owned), "{selector}");
    }
}

#[tokio::test]
async fn only_a_change_of_spec_raises_the_generation() {
    let sandbox = sandbox(Mode::Enforce).await;
    let cluster = &sandbox.cluster;
    let mut cart = route("cart", json!({}));
    let created = cluster.apply(cart.clone()).await.unwrap();
    assert_eq!(cluster.apply(cart.clone()).await.unwrap(), created, "a write that changes nothing");

    cluster.set_status("HTTPRoute", "shop", "cart", json!({"parents": []})).await.unwrap();
    let patch = json!({"metadata": {"annotations": {"arn": "1"}}, "status": null});
    assert_eq!(cluster.patch("HTTPRoute", "shop", "cart", patch).await.unwrap()["metadata"]["generation"], 1);

    cart["spec"]["hostnames"] = json!(["cart.example.com"]);
    let changed = cluster.apply(cart).await.unwrap();
    assert_eq!(changed["metadata"]["generation"], 2);
    assert_eq!(changed["metadata"]["uid"], created["metadata"]["uid"]);
    assert_eq!(changed["metadata"]["annotations"], json!({"arn": "1"}));
    assert_eq!(changed["status"], json!({"parents": []}));
}

#[tokio::test]
async fn a_patch_with_a_stale_precondition_is_refused() {
    let sandbox = sandbox(Mode::Enforce).await;
    let created = sandbox.cluster.apply(route("cart", json!({}))).await.unwrap();
    let client = Client::undrift(&sandbox);
    let patch = async |field: &str, expected: &Value| {
        let patch = json!({"metadata": {field: expected, "labels": {"by": field}}});
        client.patch(&format!("{ROUTES}/cart"), patch).await.err()
    };

    assert_eq!(patch("resourceVersion", &created["metadata"]["resourceVersion"]).await, None);
    assert_eq!(patch("resourceVersion", &created["metadata"]["resourceVersion"]).await, Some(409));
    assert_eq!(patch("uid", &created["metadata"]["uid"]).await, None);
    assert_eq!(patch("uid", &json!("another")).await, Some(422));
}

#[tokio::test]
async fn a_finalizer_holds_a_deletion_back_and_a_successor_has_a_new_uid() {
    let sandbox = sandbox(Mode::Audit).await;
    let cluster = &sandbox.cluster;
    let set_finalizers = |list| cluster.patch("HTTPRoute", "shop", "cart", json!({"metadata": {"finalizers": list}}));
    let created = cluster.apply(route("cart", json!({}))).await.unwrap();
    set_finalizers(json!(["httproute.k8s.aws/resources"])).await.unwrap();

    cluster.delete("HTTPRoute", "shop", "cart").await.unwrap();
    let deleting = cluster.get("HTTPRoute", "shop", "cart").await.unwrap().unwrap();
    assert!(deleting["metadata"]["deletionTimestamp"].is_string());
    set_finalizers(Value::Null).await.unwrap();
    assert_eq!(cluster.get("HTTPRoute", "shop", "cart").await.unwrap(), None);

    assert_ne!(cluster.apply(created.clone()).await.unwrap()["metadata"]["uid"], created["metadata"]["uid"]);
}

#[tokio::test]
async fn faults_and_missing_crds_reach_undrift_and_are_logged() {
    let sandbox = sandbox(Mode::Enforce).await;
    let created = sandbox.cluster.apply(route("cart", json!({}))).await.unwrap();
    let client = Client::undrift(&sandbox);
    sandbox
        .faults
        .add(Fault::new(Effect::Error(503)).service("kubernetes").operation("list").containing("/shop/").times(1));
    sandbox.faults.add(Fault::new(Effect::Ignore).operation("patch"));

    client.patch(&format!("{ROUTES}/cart"), json!({"metadata": {"labels": {"a": "b"}}})).await.unwrap();
    assert_eq!(sandbox.cluster.list("HTTPRoute").await.unwrap(), [created]);
    assert_eq!(client.get(ROUTES).await, Err(503));
    let list = client.get(ROUTES).await.unwrap();
    sandbox.cluster.uninstall("HTTPRoute").unwrap();
    assert_eq!(client.get(ROUTES).await, Err(404));

    let log = sandbox.cluster.requests();
    let seen: Vec<_> = log.iter().map(|it| format!("{} {} {}", it.verb, it.resource, it.status)).collect();
    assert_eq!(seen, ["patch httproutes 200", "list httproutes 503", "list httproutes 200", "list httproutes 404"]);
    assert_eq!(log[2].bytes, list.to_string().len());
}

#[tokio::test]
async fn saved_objects_come_back_the_same_in_another_sandbox() {
    let (first, second) = (sandbox(Mode::Audit).await, sandbox(Mode::Audit).await);
    first.load(manifests::generate(2)).await.unwrap();
    let (kind, namespace, name) = ("HTTPRoute", "generated-0", "route-1");
    first.cluster.patch(kind, namespace, name, json!({"spec": {"hostnames": ["a.example.com"]}})).await.unwrap();
    first.cluster.set_status(kind, namespace, name, json!({"observedGeneration": 2})).await.unwrap();

    second.cluster.restore(first.cluster.objects().await.unwrap()).await.unwrap();
    // Each sandbox starts with Namespaces and a Deployment of its own.
    let loaded = |mut objects: Vec<Value>| {
        objects.retain(|object| object["kind"] != "Namespace" && object["kind"] != "Deployment");
        objects
    };
    let saved = loaded(first.cluster.objects().await.unwrap());
    assert_eq!(saved.len(), 2 + 2 * 7);
    assert_eq!(loaded(second.cluster.objects().await.unwrap()), saved);
}
