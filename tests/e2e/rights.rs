//! What a real API server refuses the group that the access entry puts the function in.

use http::Method;
use kube::Client;
use serde_json::{Value, json};
use undrift_sandbox::{Mode, Options};

use crate::{
    support::{World, fixture, tag_key, watching_load_balancers},
    tools::{client_of, eventually, on_a_real_cluster},
};

const ROUTES: [&str; 3] = [
    "/apis/gateway.networking.k8s.io/v1/namespaces/shop/httproutes/cart",
    "/apis/gateway.networking.k8s.io/v1/namespaces/shop/grpcroutes/stock",
    "/apis/gateway.networking.k8s.io/v1/namespaces/shop/tlsroutes/vault",
];
const ACCELERATOR: &str = "/apis/aga.k8s.aws/v1beta1/namespaces/edge/globalaccelerators/web";
const DNS: &str = "/apis/externaldns.k8s.io/v1alpha1/namespaces/shop/dnsendpoints";

/// The server's refusal, or nothing. A write is a dry run, which is admitted or refused like any other.
async fn refusal(client: &Client, method: Method, path: &str, body: Value) -> String {
    let (query, content_type) = match method {
        Method::PATCH => ("?dryRun=All", "application/merge-patch+json"),
        Method::GET => ("", "application/json"),
        _ => ("?dryRun=All", "application/json"),
    };
    let request =
        http::Request::builder().method(method).uri(format!("{path}{query}")).header("content-type", content_type);
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    client.request_text(request.body(body).unwrap()).await.err().map(|error| error.to_string()).unwrap_or_default()
}

fn annotation(key: &str) -> Value {
    json!({"metadata": {"annotations": {key: "changed"}}})
}

async fn estate(mode: Mode) -> (World, Client) {
    let world =
        World::converged_with(Options { mode, ..on_a_real_cluster() }, [fixture("shop"), fixture("edge")].concat())
            .await;
    let client = client_of(&world, Some("undrift")).await;
    let reads = [
        "/api/v1/secrets",
        "/api/v1/namespaces/shop/secrets/any",
        "/api/v1/namespaces/undrift/secrets/policy",
        "/api/v1/namespaces/undrift/configmaps/other",
        "/api/v1/namespaces/shop/configmaps/policy",
        "/api/v1/namespaces/kube-system/configmaps/aws-auth",
        "/api/v1/namespaces/aws-application-networking-system/configmaps",
        "/api/v1/namespaces/aws-application-networking-system/secrets/webhook-cert",
    ];
    let settings = "/api/v1/namespaces/aws-application-networking-system/configmaps/settings";
    assert!(refusal(&client, Method::GET, settings, Value::Null).await.contains("not found"));
    for path in reads {
        assert!(refusal(&client, Method::GET, path, Value::Null).await.contains("forbidden"), "{path}");
    }
    for path in ROUTES.into_iter().chain([ACCELERATOR]) {
        assert_eq!(refusal(&client, Method::GET, path, Value::Null).await, "");
        assert!(refusal(&client, Method::DELETE, path, Value::Null).await.contains("cannot delete"), "{path}");
        let status = refusal(&client, Method::PATCH, &format!("{path}/status"), json!({})).await;
        assert!(status.contains("cannot patch"), "{path}");
    }
    (world, client)
}

#[tokio::test]
async fn on_an_ingress_or_a_service_it_can_set_only_its_annotation_and_only_if_it_watches_them() {
    let objects = ["/apis/networking.k8s.io/v1/namespaces/shop/ingresses/web", "/api/v1/namespaces/shop/services/tcp"];
    let wake = annotation("undrift/reconcile-requested-at");
    let world = World::converged_with(watching_load_balancers(on_a_real_cluster()), fixture("load-balancers")).await;
    let client = client_of(&world, Some("undrift")).await;
    let patch = async |path: &str, body| refusal(&client, Method::PATCH, path, body).await;
    eventually("the policy is in force", async || (!patch(objects[0], annotation("a")).await.is_empty()).then_some(()))
        .await;
    for (path, spec) in
        objects.into_iter().zip([json!({"tls": [{"hosts": ["a.example.com"]}]}), json!({"selector": {"a": "b"}})])
    {
        let others = [
            json!({"spec": spec}),
            json!({"metadata": {"finalizers": null}}),
            annotation("alb.ingress.kubernetes.io/scheme"),
        ];
        for body in others {
            assert!(patch(path, body.clone()).await.contains("undrift may"), "{path} {body}");
        }
        assert_eq!(patch(path, wake.clone()).await, "", "{path}");
    }

    let (_world, client) = estate(Mode::Enforce).await;
    assert!(refusal(&client, Method::GET, "/api/v1/events", Value::Null).await.contains("forbidden"));
    for path in objects {
        assert!(refusal(&client, Method::PATCH, path, wake.clone()).await.contains("cannot patch"), "{path}");
    }
}

#[tokio::test]
async fn the_audit_role_cannot_patch_anything() {
    let (_world, client) = estate(Mode::Audit).await;
    for path in ROUTES.into_iter().chain([ACCELERATOR, &format!("{DNS}/cart-dns")]) {
        let refusal = refusal(&client, Method::PATCH, path, annotation(&tag_key("lattice-service-arn"))).await;
        assert!(refusal.contains("cannot patch"), "{path}: {refusal}");
    }
}

#[tokio::test]
async fn the_enforce_role_can_change_its_few_annotations_and_no_spec() {
    let (world, client) = estate(Mode::Enforce).await;
    let admin = client_of(&world, None).await;
    let strangers = json!({"kind": "DNSEndpoint", "metadata": {"namespace": "shop", "name": "mail"}, "spec": {}});
    world.cluster.apply(strangers).await.unwrap();
    let patch = async |path: &str, body| refusal(&client, Method::PATCH, path, body).await;
    // The server takes a moment to load a new policy.
    eventually("the policy is in force", async || {
        (!patch(ACCELERATOR, annotation("a")).await.is_empty()).then_some(())
    })
    .await;

    let (hosts, records) =
        (json!({"hostnames": ["a.example.com"]}), json!({"endpoints": [{"dnsName": "example.com"}]}));
    let mail = format!("{DNS}/mail");
    let specs = ROUTES.map(|path| (path, hosts.clone())).into_iter();
    for (path, spec) in specs.chain([(ACCELERATOR, json!({"name": "other"})), (&mail, records.clone())]) {
        let forbidden = [
            (json!({"spec": spec}), "a spec"),
            (json!({"metadata": {"labels": {"a": "b"}}}), "labels"),
            (json!({"metadata": {"finalizers": ["example.com/stay"]}}), "finalizers"),
            (annotation(&tag_key("standalone")), "only the annotations"),
        ];
        for (body, expected) in forbidden {
            let refused = patch(path, body.clone()).await;
            assert!(refused.contains("undrift may") && refused.contains(expected), "{path} {body}: {refused}");
            assert_eq!(refusal(&admin, Method::PATCH, path, body).await, "", "the policy binds nobody else");
        }
    }
    let removal = json!({"metadata": {"annotations": {tag_key("tags"): null}}});
    assert!(patch(ROUTES[0], removal).await.contains("only the annotations"));

    assert_eq!(patch(ROUTES[0], annotation(&tag_key("lattice-service-arn"))).await, "");
    assert_eq!(patch(ACCELERATOR, annotation("undrift/rebuild-requested-at")).await, "");
    assert_eq!(patch(&format!("{DNS}/cart-dns"), json!({"spec": records})).await, "");
}
