//! The controller builds each of our manifests, and undrift agrees with it.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use undrift_sandbox::aws::{ACCOUNT, Caller, VPC};

use crate::{
    census::Census,
    installed::{self, NEWEST},
    rig::Rig,
    support::{objects, tag_key},
    worlds::{self, Snapshot, Verdict, text},
};

/// On an object in a manifest, `add` or `delete`: what to do with it once the rest has been built.
const AFTERWARDS: &str = "undrift.test/afterwards";
const OTHER_VPC: &str = "vpc-0ffffffffffffffff";
const COLLECTOR_PERIOD: Duration = Duration::from_secs(30);

/// `placeholders` are the names in the manifest that stand for something in AWS, or for a long list.
async fn agree_on(world: &str, rig: &mut Rig, placeholders: &[(&str, &Value)]) -> BTreeMap<String, Verdict> {
    let fill = |manifest: String, (name, value): &(&str, &Value)| manifest.replace(name, text(value));
    let objects = objects(&placeholders.iter().fold(worlds::manifest(world), fill));
    let marked = |object: &Value, mark: &str| object["metadata"]["annotations"][AFTERWARDS] == mark;
    let (late, early): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(|object| marked(object, "add"));
    rig.build(early).await;
    for object in objects.iter().filter(|object| marked(object, "delete")) {
        let metadata = &object["metadata"];
        rig.cluster.delete(text(&object["kind"]), text(&metadata["namespace"]), text(&metadata["name"])).await.unwrap();
    }
    if !late.is_empty() {
        rig.controller().quiet().await;
        rig.add(late).await.unwrap();
        rig.converge().await;
    }
    let census = Census::take(rig).await;
    println!("{world}: {census}");
    // The manifests give the verdicts for the newest release. For another, only the controller's behaviour decides.
    if installed::version() == NEWEST {
        assert_eq!(census.verdicts(), worlds::expected_verdicts(&objects));
        save_snapshot(rig, world).await;
    }
    census.verdicts()
}

pub async fn save_snapshot(rig: &Rig, name: &str) {
    if std::env::var("UPDATE_SNAPSHOTS").is_ok_and(|flag| flag == "1") {
        Snapshot::new(rig.cluster.objects().await.unwrap(), rig.aws.snapshot()).write(name);
    }
}

fn request_certificate(rig: &Rig, names: &[&str]) {
    let input = json!({"DomainName": names[0], "SubjectAlternativeNames": names});
    rig.aws.call(Caller::Operator, "acm", "RequestCertificate", input).unwrap();
}

fn create_group(rig: &Rig, name: &str, vpc: &str, tags: Value) -> Value {
    let config = json!({"port": 80, "protocol": "HTTP", "vpcIdentifier": vpc});
    let input = json!({"name": name, "type": "IP", "config": config, "tags": tags});
    rig.console(Caller::OtherController).change("CreateTargetGroup", input)
}

fn export_from(rig: &Rig, cluster: &str, vpc: &str, namespace: &str, name: &str) {
    let tags = json!({
        tag_key("ManagedBy"): format!("{ACCOUNT}/{cluster}/{vpc}"),
        tag_key("ClusterName"): cluster,
        tag_key("SourceTypeKey"): "ServiceExport",
        tag_key("ServiceNamespace"): namespace,
        tag_key("ServiceName"): name,
        tag_key("ProtocolVersion"): "HTTP1",
    });
    create_group(rig, &format!("k8s-{namespace}-{name}-{cluster:x<10}"), vpc, tags);
}

/// Returns the `ManagedBy` of the cluster that it belongs to.
fn service_of_another_cluster(rig: &Rig, namespace: &str, route: &str) -> Value {
    let manager = format!("{ACCOUNT}/old/{OTHER_VPC}");
    let tags = json!({
        tag_key("ManagedBy"): manager,
        tag_key("RouteName"): route,
        tag_key("RouteNamespace"): namespace,
        tag_key("RouteType"): "http",
    });
    let aws = rig.console(Caller::OtherController);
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
    agree_on("shop", &mut Rig::start().await, &[]).await;
}

#[tokio::test]
async fn routing() {
    let mut rig = Rig::start().await;
    request_certificate(&rig, &["exact.example.com"]);
    request_certificate(&rig, &["*.example.com"]);
    request_certificate(&rig, &["other.example.org", "*.EXAMPLE.com"]);
    request_certificate(&rig, &["*.example.com", "exact.example.com"]);
    let manager = service_of_another_cluster(&rig, "edge", "taken-over");
    rig.hand.change("CreateService", json!({"name": "adopted-edge"}));
    let tags = Vec::from_iter((0..55).map(|index| format!("tag-{index}=yes"))).join(",");
    agree_on("routing", &mut rig, &[("OLD_CLUSTER", &manager), ("MANY_TAGS", &tags.into())]).await;
}

#[tokio::test]
async fn backends() {
    let mut rig = Rig::start().await;
    let external = create_group(&rig, "made-elsewhere", VPC, json!({}));
    export_from(&rig, "east", OTHER_VPC, "apps", "remote");
    export_from(&rig, "west", "vpc-0eeeeeeeeeeeeeeee", "apps", "remote");
    export_from(&rig, "east", OTHER_VPC, "apps", "undeclared");
    let pods = Vec::from_iter((10..130).map(|index| format!("{{addresses: [10.3.0.{index}]}}"))).join(", ");
    let verdicts =
        agree_on("backends", &mut rig, &[("EXTERNAL_GROUP", &external["arn"]), ("MANY_PODS", &pods.into())]).await;

    if !installed::can_run("the collector's removal of exported ports", [1, 1, 2]) {
        return;
    }
    // The controller's garbage collector now removes an exported group that is still wanted. If undrift put it back,
    // the two would keep undoing each other.
    rig.force_pass().await;
    let groups = || rig.hand.groups("apps-ports").len();
    let (built, deadline) = (groups(), tokio::time::Instant::now() + COLLECTOR_PERIOD * 3);
    while groups() == built {
        assert!(tokio::time::Instant::now() < deadline, "the collector has left every exported group");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let mark = rig.mark();
    let report = rig.sweep().await;
    assert_eq!((rig.writes_since(mark), worlds::verdicts(&report)), (Vec::new(), verdicts), "{report:?}");
}

#[tokio::test]
async fn networks() {
    let mut rig = Rig::start().await;
    let theirs = rig.console(Caller::OtherAccount).change("CreateServiceNetwork", json!({"name": "partner"}));
    let share = json!({"name": "partner", "principals": [ACCOUNT], "resourceArns": [theirs["arn"]]});
    rig.aws.call(Caller::OtherAccount, "ram", "CreateResourceShare", share).unwrap();
    rig.hand.change("CreateServiceNetwork", json!({"name": "adopted", "tags": {"stray": "yes"}}));
    agree_on("networks", &mut rig, &[]).await;
}

#[tokio::test]
async fn default_network() {
    agree_on("default-network", &mut Rig::start().await, &[]).await;
}

#[tokio::test]
async fn override_mode() {
    agree_on("override", &mut Rig::start().await, &[]).await;
}

#[tokio::test]
async fn refused() {
    let mut rig = Rig::start().await;
    service_of_another_cluster(&rig, "bad", "foreign");
    for cluster in ["east", "west"] {
        export_from(&rig, cluster, OTHER_VPC, "bad", "either");
    }
    let network = rig.hand.change("CreateServiceNetwork", json!({"name": "known-by-id"}));
    agree_on("refused", &mut rig, &[("NETWORK_ID", &network["id"])]).await;
}
