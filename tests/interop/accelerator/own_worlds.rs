//! The controller builds each of our manifests, and undrift agrees with it.

use serde_json::{Value, json};
use undrift_sandbox::aws::{ACCOUNT, LoadBalancer, REGION};

use super::{harness::Harness, installed, sweep_check};
use crate::{
    support::{accelerator_changes::edit, objects},
    worlds::{self, Snapshot, Verdict},
};

const TAGGED: &str = "apps/tagged";
const TAG_FLAGS: [&str; 4] = [
    "--default-tags=team=default,cost=7,aga.k8s.aws/resource=default",
    // A list is read as CSV, unless it has only one equals sign.
    r#"--default-tags=formula=a=b,"zones=a,b""#,
    "--default-tags=owners=edge,shop",
    r#"--external-managed-tags=backup,"scanner""#,
];

async fn build(world: &str, harness: &mut Harness) {
    harness.build(objects(&worlds::manifest(world))).await;
}

async fn agree_on(world: &str, harness: &mut Harness) {
    let sweep_check = sweep_check::take(harness).await;
    println!("{world}: {sweep_check}");
    let mut expected = worlds::expected_verdicts(&objects(&worlds::manifest(world)));
    if world == "accelerators" && !installed::honours_reference_grants() {
        // Its ports are discovered from a Service in another namespace.
        expected.insert("globalaccelerator/apps/from-elsewhere".to_owned(), Verdict::Rejected);
    }
    assert_eq!(sweep_check.verdicts(), expected);
    if installed::version() == installed::NEWEST && std::env::var("UPDATE_SNAPSHOTS").is_ok_and(|flag| flag == "1") {
        Snapshot::new(harness.cluster.objects().await.unwrap(), harness.aws.snapshot()).write(world);
    }
}

fn put_load_balancer(harness: &Harness, name: &str, dns_name: &str, listeners: &[(&str, u16)]) {
    let arn = format!("arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}:loadbalancer/net/{name}/0123456789abcdef");
    harness.aws.put_load_balancer(LoadBalancer::new(&arn, dns_name, listeners).unwrap());
}

/// A tag that the controller is configured to leave alone.
fn add_external_tag(harness: &Harness) {
    let tags = json!({"Tags": [{"Key": "scanner", "Value": "seen"}]});
    edit(&harness.operator, "TagResource", &harness.operator.accelerator(TAGGED), tags);
}

fn tag(harness: &Harness, key: &str) -> Value {
    harness.operator.ga_tags(&harness.operator.accelerator(TAGGED))[key].take()
}

#[tokio::test]
async fn edge() {
    let mut harness = Harness::start(&[]).await;
    build("edge", &mut harness).await;
    agree_on("edge", &mut harness).await;
}

#[tokio::test]
async fn accelerators() {
    let mut harness = Harness::start(&TAG_FLAGS).await;
    put_load_balancer(&harness, "mixed", "mixed.invalid", &[("TLS", 443), ("TCP", 444), ("UDP", 53)]);
    harness.add(objects(&worlds::manifest("accelerators"))).await.unwrap();
    // The sandbox has made a load balancer for every host name. This one gets capitals, which a status never has.
    let mut capitals = harness.aws.load_balancers().into_iter().find(|it| it.name() == "capitals").unwrap();
    capitals.dns_name = capitals.dns_name.replace("capitals", "Capitals");
    harness.aws.put_load_balancer(capitals);
    harness.build(Vec::new()).await;

    add_external_tag(&harness);
    agree_on("accelerators", &mut harness).await;
    assert_eq!([tag(&harness, "team"), tag(&harness, "scanner")], ["default", "seen"]);
}

#[tokio::test]
async fn spec_tags_first() {
    let flags = ["--feature-gates", "EnableDefaultTagsLowPriority=true", "--cluster-name", "not-the-eks-name"];
    let mut harness = Harness::start(&[&TAG_FLAGS[..], &flags].concat()).await;
    build("spec-tags-first", &mut harness).await;
    add_external_tag(&harness);
    agree_on("spec-tags-first", &mut harness).await;
    assert_eq!([tag(&harness, "team"), tag(&harness, "scanner")], ["spec", "seen"]);
}

#[tokio::test]
async fn refused_accelerators() {
    let mut harness = Harness::start(&TAG_FLAGS).await;
    put_load_balancer(&harness, "both", "both.invalid", &[("TCP_UDP", 53)]);
    build("refused-accelerators", &mut harness).await;
    agree_on("refused-accelerators", &mut harness).await;
}
