//! Finding the controllers' Deployments, and the settings that are not written in them.

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::{ACCOUNT, Caller, VPC},
    faults::{Effect, Fault},
};

use crate::{
    accelerators::{OWNER, dial, set_dial},
    orders::{NO_WRITES, ORDERS, SERVICE, reason},
    support::{
        World,
        accelerator_changes::edit,
        fixture,
        releases::{self, NAME, NAMESPACE},
        tag_key,
    },
};

const IMAGE: &str = "mirror.invalid:5000/aws-gateway-controller:v2.1.3";
const BALANCER: &str = "aws-load-balancer-controller";

/// With no label that a published install has, and with a sidecar.
fn deployment(namespace: &str, name: &str, mut container: Value) -> Value {
    container["name"] = "main".into();
    let labels = json!({"team": "platform"});
    let pod = json!({"containers": [{"name": "manager", "image": "sandbox.invalid/proxy:v0.8.0"}, container]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

fn config_map(namespace: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": "settings"}, "data": data})
}

/// Built by a controller that takes the cluster's name, `blue`, from a ConfigMap.
async fn blue_orders(namespace: &str, mut container: Value) -> World {
    let world = World::start(World::options()).await.without_repair_limits().await;
    world.cluster.delete("Deployment", NAMESPACE, NAME).await.unwrap();
    container["image"] = IMAGE.into();
    let settings = config_map(namespace, json!({"CLUSTER_NAME": "blue", "COLOR": "blue"}));
    world
        .load([vec![deployment(namespace, "lattice", container), settings], fixture("orders")].concat())
        .await
        .unwrap();
    assert_eq!(
        world.operator.tags(&world.operator.service(SERVICE))[tag_key("ManagedBy")],
        format!("{ACCOUNT}/blue/{VPC}")
    );
    world.assert_sweep_is_clean().await;
    world
}

fn from_config_map() -> Value {
    json!({"envFrom": [{"configMapRef": {"name": "settings"}}]})
}

async fn assert_repairs_go_on(world: &World) {
    for is_cold in [false, true] {
        if is_cold {
            world.function.kill();
        }
        world.break_rule(1);
        world.deliver().await.only(ORDERS, "repaired");
    }
    world.break_rule(2);
    world.sweep().await.only(ORDERS, "repaired");
    assert!(world.cluster.requests().iter().all(|request| request.resource != "secrets"));
}

async fn why_untested(world: &World) -> Value {
    world.shell().run("undrift audit --output json").await.exits(0).json()["controllers"][0]["why_untested"].take()
}

#[tokio::test]
async fn variables_from_a_config_map_are_read_under_the_shipped_rbac() {
    let color = json!({"name": "COLOR", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "COLOR"}}});
    for container in [from_config_map(), json!({"env": [color, {"name": "CLUSTER_NAME", "value": "$(COLOR)"}]})] {
        let world = blue_orders(NAMESPACE, container).await;
        assert_repairs_go_on(&world).await;
        assert_eq!(why_untested(&world).await, Value::Null);
    }
}

#[tokio::test]
async fn repairs_go_on_beside_a_config_map_that_may_not_be_read() {
    let world = blue_orders("platform", from_config_map()).await;
    assert!(world.cluster.requests().iter().any(|request| request.resource == "configmaps" && request.status == 403));
    assert_repairs_go_on(&world).await;

    let built = world.operator.normalized_state();
    world.operator.delete_service(SERVICE);
    world.function.kill();
    let report = world.deliver().await;
    world.assert_state_is(&built, &format!("{report:?}"));
}

#[tokio::test]
async fn repairs_go_on_when_the_variables_move_to_a_secret() {
    let world = blue_orders(NAMESPACE, from_config_map()).await;
    let container = json!({"image": IMAGE, "envFrom": [{"secretRef": {"name": "settings"}}]});
    world.cluster.apply(deployment(NAMESPACE, "lattice", container)).await.unwrap();
    assert_repairs_go_on(&world).await;
    assert!(why_untested(&world).await.as_str().unwrap().contains("CLUSTER_NAME from the Secret settings"));
}

#[tokio::test]
async fn a_name_that_cannot_be_read_is_not_taken_from_another_clusters_resources() {
    let world = blue_orders(NAMESPACE, from_config_map()).await;
    // The same manifests in a second cluster, whose pods have other addresses.
    let container = json!({"image": IMAGE, "envFrom": [{"secretRef": {"name": "settings"}}]});
    world.cluster.apply(deployment(NAMESPACE, "lattice", container)).await.unwrap();
    for (index, mut slice) in world.cluster.list("EndpointSlice").await.unwrap().into_iter().enumerate() {
        slice["endpoints"] = json!([{"addresses": [format!("10.255.255.{}", index + 1)]}]);
        world.cluster.apply(slice).await.unwrap();
    }
    let mark = world.mark();
    world.break_rule(1);
    assert!(reason(world.deliver().await.only(ORDERS, "unknown")).contains("ControllerClusterName"));
    world.sweep().await.only("cluster/sandbox", "unknown");
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_config_map_that_fails_to_answer_is_unknown() {
    let world = blue_orders(NAMESPACE, from_config_map()).await;
    for status in [404, 503] {
        world.faults.add(Fault::new(Effect::Error(status)).service("kubernetes").containing("/configmaps/settings"));
        world.break_rule(1);
        let is_delivered_again = world.function.invoke(world.events.take().remove(0)).await.is_err();
        assert_eq!(is_delivered_again, status == 503);
        assert!(world.sweep().await.outcomes().iter().any(|(_, outcome)| *outcome == "unknown") && world.is_broken(1));
        world.faults.clear();
    }
    world.sweep().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_warm_repair_does_not_list_all_deployments() {
    let world = blue_orders(NAMESPACE, from_config_map()).await;
    let before = world.cluster.requests().len();
    world.break_rule(1);
    world.deliver().await.only(ORDERS, "repaired");
    let mut lists = world.cluster.requests().split_off(before);
    lists.retain(|request| request.resource == "deployments");
    assert!(!lists.is_empty() && lists.iter().all(|request| request.text.contains("Selector=")), "{lists:?}");

    // It follows one that moves.
    world.cluster.delete("Deployment", NAMESPACE, "lattice").await.unwrap();
    let container = json!({"image": IMAGE, "env": [{"name": "CLUSTER_NAME", "value": "blue"}]});
    world.cluster.apply(deployment("elsewhere", "moved", container)).await.unwrap();
    world.break_rule(1);
    world.deliver().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn two_releases_with_equal_settings_are_untested_and_repairs_go_on() {
    let world = World::unseen(fixture("orders")).await.without_repair_limits().await;
    let mut second = releases::deployment("sandbox.invalid/aws-gateway-controller:v2.0.1");
    second["metadata"]["name"] = "second".into();
    world.cluster.apply(second).await.unwrap();
    world.assert_sweep_is_clean().await;
    assert_repairs_go_on(&world).await;
    assert!(why_untested(&world).await.as_str().unwrap().contains("different images"));
}

#[tokio::test]
async fn the_load_balancer_controller_is_found_by_image_and_its_arguments_are_expanded() {
    let color = json!({"name": "COLOR", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "COLOR"}}});
    let container = json!({
        "image": format!("mirror.invalid/eks/{BALANCER}:v3.5.0"),
        "args": ["--cluster-name=$(NAME)", "--default-tags=color=$(COLOR)", "--feature-gates=GlobalAcceleratorController=true"],
        "env": [color, {"name": "NAME", "value": "sandbox"}],
    });
    // The function may read ConfigMaps only in the first.
    for (namespace, findings) in [(NAMESPACE, 0), ("kube-system", 2)] {
        let world = World::start(World::options()).await;
        world.cluster.delete("Deployment", "kube-system", BALANCER).await.unwrap();
        let installed =
            vec![deployment(namespace, "lbc", container.clone()), config_map(namespace, json!({"COLOR": "blue"}))];
        world.load([installed, fixture("edge")].concat()).await.unwrap();
        let report = world.sweep().await;
        assert!(report.complete && report.findings.len() == findings, "{report:?}");

        set_dial(&world, Caller::Operator, 5);
        assert!(world.deliver().await.outcomes().contains(&(OWNER, "repaired")));
        assert_eq!(dial(&world), 100.0);
        assert_eq!(world.writes_since(0), ["UpdateEndpointGroup"]);
        assert_eq!(world.operator.ga_tags(&world.operator.accelerator("edge/web"))["color"], "blue");
    }
}

#[tokio::test]
async fn no_tag_is_removed_while_the_list_of_external_ones_cannot_be_read() {
    let container = json!({
        "image": format!("{BALANCER}:v3.5.0"),
        "args": ["--external-managed-tags=$(TAGS)", "--feature-gates=GlobalAcceleratorController=true"],
        "envFrom": [{"secretRef": {"name": "settings"}}],
    });
    let world = World::unseen(fixture("edge")).await;
    world.cluster.apply(deployment("kube-system", BALANCER, container)).await.unwrap();
    world.assert_sweep_is_clean().await;
    let tags = json!({"Tags": [{"Key": "scanner", "Value": "seen"}, {"Key": "team", "Value": "other"}]});
    edit(&world.operator, "TagResource", &world.operator.accelerator("edge/web"), tags);
    world.deliver().await.only(OWNER, "repaired");
    let tags = world.operator.ga_tags(&world.operator.accelerator("edge/web"));
    assert_eq!([&tags["scanner"], &tags["team"]], ["seen", "edge"]);
}

#[tokio::test]
async fn a_sweep_while_the_controller_is_uninstalled_forgets_nothing() {
    let world = blue_orders(NAMESPACE, json!({"env": [{"name": "CLUSTER_NAME", "value": "blue"}]})).await;
    let remembered = || world.stored(&format!("owner#{ORDERS}")).pop().unwrap()["memory"].take();
    let before = remembered();
    world.cluster.delete("Deployment", NAMESPACE, "lattice").await.unwrap();
    world.sweep().await;
    assert_eq!(remembered(), before);
}
