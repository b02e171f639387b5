//! The controller builds each of our manifests, and undrift agrees with it.

use serde_json::{Value, json};
use undrift_sandbox::aws::{ACCOUNT, LoadBalancer, REGION};

use super::{census, installed, rig::Rig};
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

async fn build(world: &str, rig: &mut Rig) {
    rig.build(objects(&worlds::manifest(world))).await;
}

async fn agree_on(world: &str, rig: &mut Rig) {
    let census = census::take(rig).await;
    println!("{world}: {census}");
    let mut expected = worlds::expected_verdicts(&objects(&worlds::manifest(world)));
    if world == "accelerators" && !installed::honours_reference_grants() {
        // Its ports are discovered from a Service in another namespace.
        expected.insert("globalaccelerator/apps/from-elsewhere".to_owned(), Verdict::Rejected);
    }
    assert_eq!(census.verdicts(), expected);
    if installed::version() == installed::NEWEST && std::env::var("UPDATE_SNAPSHOTS").is_ok_and(|flag| flag == "1") {
        Snapshot::new(rig.cluster.objects().await.unwrap(), rig.aws.snapshot()).write(world);
    }
}

fn put_load_balancer(rig: &Rig, name: &str, dns_name: &str, listeners: &[(&str, u16)]) {
    let arn = format!("arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}:loadbalancer/net/{name}/0123456789abcdef");
    rig.aws.put_load_balancer(LoadBalancer::new(&arn, dns_name, listeners).unwrap());
}

/// A tag that the controller is configured to leave alone.
fn add_external_tag(rig: &Rig) {
    let tags = json!({"Tags": [{"Key": "scanner", "Value": "seen"}]});
    edit(&rig.hand, "TagResource", &rig.hand.accelerator(TAGGED), tags);
}

fn tag(rig: &Rig, key: &str) -> Value {
    rig.hand.ga_tags(&rig.hand.accelerator(TAGGED))[key].take()
}

#[tokio::test]
async fn edge() {
    let mut rig = Rig::start(&[]).await;
    build("edge", &mut rig).await;
    agree_on("edge", &mut rig).await;
}

#[tokio::test]
async fn accelerators() {
    let mut rig = Rig::start(&TAG_FLAGS).await;
    put_load_balancer(&rig, "mixed", "mixed.invalid", &[("TLS", 443), ("TCP", 444), ("UDP", 53)]);
    rig.add(objects(&worlds::manifest("accelerators"))).await.unwrap();
    // The sandbox has made a load balancer for every host name. This one gets capitals, which a status never has.
    let mut capitals = rig.aws.load_balancers().into_iter().find(|it| it.name() == "capitals").unwrap();
    capitals.dns_name = capitals.dns_name.replace("capitals", "Capitals");
    rig.aws.put_load_balancer(capitals);
    rig.build(Vec::new()).await;

    add_external_tag(&rig);
    agree_on("accelerators", &mut rig).await;
    assert_eq!([tag(&rig, "team"), tag(&rig, "scanner")], ["default", "seen"]);
}

#[tokio::test]
async fn spec_tags_first() {
    let flags = ["--feature-gates", "EnableDefaultTagsLowPriority=true", "--cluster-name", "not-the-eks-name"];
    let mut rig = Rig::start(&[&TAG_FLAGS[..], &flags].concat()).await;
    build("spec-tags-first", &mut rig).await;
    add_external_tag(&rig);
    agree_on("spec-tags-first", &mut rig).await;
    assert_eq!([tag(&rig, "team"), tag(&rig, "scanner")], ["spec", "seen"]);
}

#[tokio::test]
async fn refused_accelerators() {
    let mut rig = Rig::start(&TAG_FLAGS).await;
    put_load_balancer(&rig, "both", "both.invalid", &[("TCP_UDP", 53)]);
    build("refused-accelerators", &mut rig).await;
    agree_on("refused-accelerators", &mut rig).await;
}
