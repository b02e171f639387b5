//! The controller builds each of our manifests, and undrift agrees with it.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use undrift_sandbox::aws::{ACCOUNT, Caller, VPC};

use crate::{
    harness::Harness,
    installed::{self, NEWEST},
    support::{objects, tag_key},
    sweep_check::SweepCheck,
    worlds::{self, Snapshot, Verdict, text},
};

/// On an object in a manifest, `add` or `delete`: what to do with it once the rest has been built.
const AFTERWARDS: &str = "undrift.test/afterwards";
const OTHER_VPC: &str = "vpc-0ffffffffffffffff";
const COLLECTOR_PERIOD: Duration = Duration::from_secs(30);

/// `placeholders` are the names in the manifest that stand for something in AWS, or for a long list.
async fn agree_on(world: &str, harness: &mut Harness, placeholders: &[(&str, &Value)]) -> BTreeMap<String, Verdict> {
    let fill = |manifest: String, (name, value): &(&str, &Value)| manifest.replace(name, text(value));
    let objects = objects(&placeholders.iter().fold(worlds::manifest(world), fill));
    let marked = |object: &Value, mark: &str| object["metadata"]["annotations"][AFTERWARDS] == mark;
    let (late, early): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(|object| marked(object, "add"));
    harness.build(early).await;
    for object in objects.iter().filter(|object| marked(object, "delete")) {
        let metadata = &object["metadata"];
        harness
            .cluster
            .delete(text(&object["kind"]), text(&metadata["namespace"]), text(&metadata["name"]))
            .await
            .unwrap();
    }
    if !late.is_empty() {
        harness.controller().quiet().await;
        harness.add(late).await.unwrap();
        harness.converge().await;
    }
    let sweep_check = SweepCheck::run(harness).await;
    println!("{world}: {sweep_check}");
    // The manifests give the verdicts for the newest release. For another, only the controller's behaviour decides.
    if installed::version() == NEWEST {
        assert_eq!(sweep_check.verdicts(), worlds::expected_verdicts(&objects));
        save_snapshot(harness, world).await;
    }
    sweep_check.verdicts()
}

pub async fn save_snapshot(harness: &Harness, name: &str) {
    if std::env::var("UPDATE_SNAPSHOTS").is_ok_and(|flag| flag == "1") {
        Snapshot::new(harness.cluster.objects().await.unwrap(), harness.aws.snapshot()).write(name);
    }
}

fn request_certificate(harness: &Harness, names: &[&str]) {
    let input = json!({"DomainName": names[0], "SubjectAlternativeNames": names});
    harness.aws.call(Caller::Operator, "acm", "RequestCertificate", input).unwrap();
}

fn create_group(harness: &Harness, name: &str, vpc: &str, tags: Value) -> Value {
    let config = json!({"port": 80, "protocol": "HTTP", "vpcIdentifier": vpc});
    let input = json!({"name": name, "type": "IP", "config": config, "tags": tags});
    harness.console(Caller::OtherController).change("CreateTargetGroup", input)
}

fn export_from(harness: &Harness, cluster: &str, vpc: &str, namespace: &str, name: &str) {
    let tags = json!({
        tag_key("ManagedBy"): format!("{ACCOUNT}/{cluster}/{vpc}"),
        tag_key("ClusterName"): cluster,
        tag_key("SourceTypeKey"): "ServiceExport",
        tag_key("ServiceNamespace"): namespace,
        tag_key("ServiceName"): name,
        tag_key("ProtocolVersion"): "HTTP1",
    });
    create_group(harness, &format!("k8s-{namespace}-{name}-{cluster:x<10}"), vpc, tags);
}

/// Returns the `ManagedBy` of the cluster that it belongs to.
fn service_of_another_cluster(harness: &Harness, namespace: &str, route: &str) -> Value {
    let manager = format!("{ACCOUNT}/old/{OTHER_VPC}");
    let tags = json!({
        tag_key("ManagedBy"): manager,
        tag_key("RouteName"): route,
        tag_key("RouteNamespace"): namespace,
        tag_key("RouteType"): "http",
    });
    let aws = harness.console(Caller::OtherController);
    let service = aws.change("CreateService", json!({"name": format!("{route}-{namespace}"), "tags": tags}));
    let listener = json!({
        "name": "old", "protocol": "HTTP", "port": 80, "defaultAction": crate::support::respond(404),
        "tags": {tag_key("ManagedBy"): manager},
    });
    aws.edit("CreateListener", &service, listener);
    manager.into()
}

#[tokio::test]
async fn shop() {
    agree_on("shop", &mut Harness::start().await, &[]).await;
}

#[tokio::test]
async fn routing() {
    let mut harness = Harness::start().await;
    request_certificate(&harness, &["exact.example.com"]);
    request_certificate(&harness, &["*.example.com"]);
    request_certificate(&harness, &["other.example.org", "*.EXAMPLE.com"]);
    request_certificate(&harness, &["*.example.com", "exact.example.com"]);
    let manager = service_of_another_cluster(&harness, "edge", "taken-over");
    harness.operator.change("CreateService", json!({"name": "adopted-edge"}));
    let tags = Vec::from_iter((0..55).map(|index| format!("tag-{index}=yes"))).join(",");
    agree_on("routing", &mut harness, &[("OLD_CLUSTER", &manager), ("MANY_TAGS", &tags.into())]).await;
}

#[tokio::test]
async fn backends() {
    let mut harness = Harness::start().await;
    let external = create_group(&harness, "made-elsewhere", VPC, json!({}));
    export_from(&harness, "east", OTHER_VPC, "apps", "remote");
    export_from(&harness, "west", "vpc-0eeeeeeeeeeeeeeee", "apps", "remote");
    export_from(&harness, "east", OTHER_VPC, "apps", "undeclared");
    let pods = Vec::from_iter((10..130).map(|index| format!("{{addresses: [10.3.0.{index}]}}"))).join(", ");
    let verdicts =
        agree_on("backends", &mut harness, &[("EXTERNAL_GROUP", &external["arn"]), ("MANY_PODS", &pods.into())]).await;

    if !installed::can_run("the collector's removal of exported ports", [1, 1, 2]) {
        return;
    }
    // The controller's garbage collector now removes an exported group that is still wanted. If undrift put it back,
    // the two would keep undoing each other.
    harness.force_reconcile().await;
    let groups = || harness.operator.groups("apps-ports").len();
    let (built, deadline) = (groups(), tokio::time::Instant::now() + COLLECTOR_PERIOD * 3);
    while groups() == built {
        assert!(tokio::time::Instant::now() < deadline, "the collector has left every exported group");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let mark = harness.mark();
    let report = harness.sweep().await;
    assert_eq!((harness.writes_since(mark), worlds::verdicts(&report)), (Vec::new(), verdicts), "{report:?}");
}

#[tokio::test]
async fn networks() {
    let mut harness = Harness::start().await;
    let theirs = harness.console(Caller::OtherAccount).change("CreateServiceNetwork", json!({"name": "partner"}));
    let share = json!({"name": "partner", "principals": [ACCOUNT], "resourceArns": [theirs["arn"]]});
    harness.aws.call(Caller::OtherAccount, "ram", "CreateResourceShare", share).unwrap();
    harness.operator.change("CreateServiceNetwork", json!({"name": "adopted", "tags": {"stray": "yes"}}));
    agree_on("networks", &mut harness, &[]).await;
}

#[tokio::test]
async fn default_network() {
    agree_on("default-network", &mut Harness::start().await, &[]).await;
}

#[tokio::test]
async fn override_mode() {
    agree_on("override", &mut Harness::start().await, &[]).await;
}

#[tokio::test]
async fn refused() {
    let mut harness = Harness::start().await;
    service_of_another_cluster(&harness, "bad", "foreign");
    for cluster in ["east", "west"] {
        export_from(&harness, cluster, OTHER_VPC, "bad", "either");
    }
    let network = harness.operator.change("CreateServiceNetwork", json!({"name": "known-by-id"}));
    agree_on("refused", &mut harness, &[("NETWORK_ID", &network["id"])]).await;
}
