//! An event goes to its cluster, whose own settings decide.

use undrift_sandbox::{
    aws::{ACCOUNT, Caller, REGION},
    faults::{Effect, Fault},
};

use super::*;
use crate::support::{fixture, objects, policy_for};

#[tokio::test]
async fn an_event_is_handled_by_its_cluster_and_no_other_is_asked() {
    let world = World::fleet(clusters(3), 1).await;
    world.load_into(2, fixture("edge")).await.unwrap();
    world.assert_sweep_is_clean().await;
    let declared = world.operator.normalized_state();

    let changes: [(usize, &dyn Fn()); 3] =
        [(0, &|| world.misroute("route-0")), (1, &|| world.misroute("c2-route-0")), (2, &|| world.change_a_dial())];
    for (cluster, change) in changes {
        let before = world.requests_by_cluster();
        change();
        assert_eq!(outcomes_by_cluster(&world.deliver().await), [format!("{} repaired", cluster_name(cluster))]);
        let was_asked = world.requests_by_cluster().into_iter().zip(before).map(|(after, before)| after > before);
        assert_eq!(Vec::from_iter(was_asked), [0, 1, 2].map(|it| it == cluster));
        world.events.take();
    }
    world.assert_state_is(&declared, "after the three repairs");
}

#[tokio::test]
async fn a_resource_that_the_table_does_not_know_goes_by_its_tag() {
    let world = World::start(clusters(3)).await;
    world.load_into(1, manifests::generate_for(1, 1)).await.unwrap();
    world.misroute("c2-route-0");
    assert_eq!(outcomes_by_cluster(&world.deliver().await), ["sandbox-2 repaired"]);
    let requests = world.requests_by_cluster();
    assert_eq!([requests[0], requests[2]], [0, 0]);
}

#[tokio::test]
async fn each_cluster_has_its_own_mode_policy_and_holds() {
    let others = "sandbox-2,sandbox-3:enforce,sandbox-4:enforce".to_owned();
    let options = Options { parameters: [("AdditionalClusters".to_owned(), others)].into(), ..clusters(4) };
    let world = World::fleet(options, 1).await;
    let hold = json!({"action": "hold", "cluster": "sandbox-3", "scope": "all", "for": "1h", "by": "on-call", "reason": "test"});
    world.function.invoke(hold).await.unwrap();
    let policy = "{apiVersion: v1, kind: Namespace, metadata: {name: undrift}}\n---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: undrift, name: policy}, data: {policy.yaml: 'rules: [{action: audit}]'}}";
    world.clusters[3].restore(objects(policy)).await.unwrap();

    let (mark, routes) = (world.mark(), ["route-0", "c2-route-0", "c3-route-0", "c4-route-0"]);
    routes.iter().for_each(|route| world.misroute(route));
    let expected = ["sandbox repaired", "sandbox-2 reported", "sandbox-3 held", "sandbox-4 reported"];
    assert_eq!(outcomes_by_cluster(&world.deliver().await), expected);
    assert_eq!(outcomes_by_cluster(&world.sweep().await), expected[1..]);
    assert_eq!(world.writes_since(mark), ["UpdateRule"]);
    assert_eq!(routes.map(|route| world.is_misrouted(route)), [false, true, true, true]);
}

#[tokio::test]
async fn a_hold_in_one_cluster_stops_the_other_on_a_network_that_both_use() {
    let world = World::fleet(clusters(2), 1).await;
    let policy = json!({
        "apiVersion": "application-networking.k8s.aws/v1alpha1",
        "kind": "IAMAuthPolicy",
        "metadata": {"namespace": "default", "name": "auth"},
        "spec": {
            "targetRef": {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "generated"},
            "policy": policy_for(ACCOUNT),
        },
    });
    for cluster in 0..2 {
        world.load_into(cluster, vec![policy.clone()]).await.unwrap();
    }
    world.assert_sweep_is_clean().await;
    let (declared, mark) = (world.operator.normalized_state(), world.mark());

    world.hold("gateway/default/generated").await;
    world.operator.edit("PutAuthPolicy", &world.operator.network("generated"), json!({"policy": policy_for("*")}));
    assert_eq!(outcomes_by_cluster(&world.deliver().await), ["sandbox held", "sandbox-2 held"]);
    assert_eq!(outcomes_by_cluster(&world.sweep().await), ["sandbox held", "sandbox-2 held"]);
    assert_eq!(world.writes_since(mark), [""; 0]);

    world.release("gateway/default/generated").await;
    world.function.invoke(json!({"action": "sweep", "cluster": "sandbox-2"})).await.unwrap();
    world.assert_state_is(&declared, "after the release");
}

#[tokio::test]
async fn a_cluster_that_hangs_is_not_waited_for_and_its_event_is_delivered_again() {
    let world = World::fleet(clusters(2), 1).await;
    world.clusters[0].hang();
    world.misroute("route-0");
    let stuck = world.events.take().remove(0);
    let other = async {
        world.misroute("c2-route-0");
        world.deliver().await
    };
    tokio::select! {
        reply = world.function.invoke(stuck.clone()) => panic!("the hanging cluster ended first: {reply:?}"),
        report = other => assert_eq!(outcomes_by_cluster(&report), ["sandbox-2 repaired"]),
    }

    world.function.kill();
    world.expire_locks();
    world.clusters[0].refuse();
    assert_eq!(world.function.invoke(stuck.clone()).await.unwrap_err().error_type, "OwnerUnreadable");
    world.clusters[0].recover();
    assert_eq!(outcomes_by_cluster(&world.deliver_these(vec![stuck]).await), ["sandbox repaired"]);
}

#[tokio::test]
async fn a_tag_that_cannot_be_read_loses_no_event() {
    let world = World::start(clusters(2)).await;
    world.load_into(1, manifests::generate_for(1, 1)).await.unwrap();
    world.misroute("c2-route-0");
    world.faults.add(Fault::new(Effect::Error(403)).operation("ListTagsForResource").times(1));
    assert_eq!(outcomes_by_cluster(&world.deliver().await), ["sandbox-2 repaired"]);
}

#[tokio::test]
async fn replies_messages_events_and_metrics_name_account_region_and_cluster() {
    let world = World::fleet(clusters(2), 1).await;
    world.misroute("c2-route-0");
    let reply = world.function.invoke(world.events.take().remove(0)).await.unwrap();

    let origin = |of: &Value, members: [&str; 3]| members.map(|member| text(&of[member]).to_owned());
    let (expected, members) = ([ACCOUNT, REGION, "sandbox-2"], ["account", "region", "cluster"]);
    assert_eq!(origin(&reply, members), expected);
    assert_eq!(origin(&reply["findings"][0], members), expected);
    let event = world.aws.custom_events().pop().unwrap();
    assert_eq!(origin(&event["detail"], members), expected);
    let email = world.messages("email").pop().unwrap();
    assert!(expected.iter().all(|it| email.contains(it)) && email.contains(&Caller::Operator.arn()), "{email}");

    let lines = world.function.logs().into_iter().filter_map(|line| serde_json::from_str::<Value>(&line).ok());
    let metric = lines.rev().find(|line| line["Findings"] == 1).unwrap();
    assert_eq!(origin(&metric, ["Account", "Region", "Cluster"]), expected);
}

#[tokio::test]
async fn a_payload_for_a_cluster_that_the_stack_lacks_is_refused() {
    let world = World::start(clusters(2)).await;
    let error = world.function.invoke(json!({"action": "sweep", "cluster": "prod"})).await.unwrap_err();
    assert_eq!(error.message, r#"this stack has no cluster "prod"; name one of sandbox, sandbox-2"#);
}

#[tokio::test]
async fn a_cluster_keeps_its_holds_when_it_changes_places_with_another() {
    let world = World::fleet(clusters(2), 1).await;
    world.hold("all").await;
    world.function.set("UNDRIFT_CLUSTER", "sandbox-2");
    world.function.set("UNDRIFT_ADDITIONAL_CLUSTERS", "sandbox:enforce");
    ["route-0", "c2-route-0"].iter().for_each(|route| world.misroute(route));
    assert_eq!(outcomes_by_cluster(&world.deliver().await), ["sandbox held", "sandbox-2 repaired"]);
}
