//! A resource that cannot be read is reported as unknown, and never treated as absent.

use std::{collections::BTreeSet, time::Duration};

use undrift_sandbox::{
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    orders::{NO_WRITES, ORDERS, reason},
    support::World,
};

fn in_kubernetes(effect: Effect) -> Fault {
    Fault::new(effect).service("kubernetes")
}

async fn assert_unknown_and_untouched(world: &World, what: &str) {
    let (mark, mut reports) = (world.mark(), Vec::new());
    for reply in world.events.deliver(world.events.take()).await {
        match reply {
            // Our own earlier writes come as events too.
            Ok(report) if report["checked"] == 0 => {}
            Ok(report) => reports.push(serde_json::from_value(report).unwrap()),
            Err(error) => assert_eq!(error.error_type, "OwnerUnreadable", "{what}"),
        }
    }
    reports.push(world.sweep().await);
    for report in reports {
        assert!(!report.complete && !report.findings.is_empty(), "{what}: {report:?}");
        assert!(report.outcomes().iter().all(|(_, outcome)| *outcome == "unknown"), "{what}: {report:?}");
    }
    assert_eq!(world.writes_since(mark), NO_WRITES, "{what}");
}

#[tokio::test]
async fn no_kubernetes_read_may_be_refused() {
    let world = World::orders().await.without_repair_limits().await;
    let resources: BTreeSet<String> = {
        let before = world.cluster.requests().len();
        world.break_rule(1);
        world.deliver().await.only(ORDERS, "repaired");
        world.cluster.requests().split_off(before).into_iter().map(|request| request.resource).collect()
    };
    assert!(resources.contains("endpointslices") && resources.contains("targetgrouppolicies"));

    for resource in resources.iter().filter(|resource| !["namespaces", "events"].contains(&resource.as_str())) {
        world.break_rule(1);
        world.faults.add(in_kubernetes(Effect::Error(403)).containing(format!("/{resource}")));
        assert_unknown_and_untouched(&world, resource).await;
        world.faults.clear();
    }
    world.faults.add(in_kubernetes(Effect::Error(403)));
    assert!(reason(&world.sweep().await.findings[0]).contains("apply the RBAC"));
    world.faults.clear();
    world.sweep().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_cluster_that_does_not_answer_in_time_is_unknown() {
    let world = World::orders().await;
    world.function.set_timeout(Duration::from_secs(10));
    world.faults.add(in_kubernetes(Effect::Hang).containing("endpointslices"));
    world.break_rule(1);
    assert_unknown_and_untouched(&world, "a hang").await;
}

#[tokio::test]
async fn a_list_that_fails_on_its_second_page_is_not_taken_for_the_whole() {
    let world = World::orders().await;
    let filler = (0..300).map(
        |index| serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("n{index}")}}),
    );
    world.add(filler.collect()).await.unwrap();
    world.break_rule(1);
    let mark = world.mark();
    for status in [404, 410, 500] {
        let second_page = world.faults.add(in_kubernetes(Effect::Error(status)).containing("continue="));
        let report = world.sweep().await;
        report.only("cluster/sandbox", "unknown");
        assert!(!report.complete && second_page.hits() == if status == 500 { 4 } else { 1 });
        world.faults.clear();
    }
    assert_eq!(world.writes_since(mark), NO_WRITES);
    world.sweep().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_crd_that_is_not_installed_is_a_kind_that_is_not_in_use() {
    let world = World::orders().await;
    for kind in ["TLSRoute", "GRPCRoute", "ServiceNetwork", "DNSEndpoint"] {
        world.cluster.uninstall(kind).unwrap();
    }
    world.assert_sweep_is_clean().await;
    world.break_rule(1);
    world.deliver().await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn no_lattice_read_may_be_refused() {
    let world = World::orders().await;
    let mark = world.mark();
    world.break_rule(1);
    world.deliver().await.only(ORDERS, "repaired");
    let reads = world.calls_since(mark).into_iter().filter(|call| call.service == "vpc-lattice" && !call.write);
    let operations: BTreeSet<String> = reads.map(|call| call.operation).collect();
    assert!(operations.contains("ListTargets") && operations.contains("GetAuthPolicy"));

    for operation in operations {
        world.break_rule(1);
        world.faults.add(Fault::new(Effect::Error(403)).operation(&operation));
        assert_unknown_and_untouched(&world, &operation).await;
        world.faults.clear();
    }
}

#[tokio::test]
async fn one_service_that_cannot_be_read_does_not_stop_the_other_49() {
    let world = World::converged(manifests::generate(50)).await;
    for index in [3, 7, 49] {
        world.operator.edit(
            "DeleteRule",
            &world.operator.rule(&format!("route-{index}-generated-0"), 80, 1),
            serde_json::json!({}),
        );
    }
    let unreadable = world.operator.service("route-7-generated-0");
    world
        .faults
        .add(Fault::new(Effect::Error(403)).containing(unreadable["id"].as_str().unwrap()).service("vpc-lattice"));

    let report = world.sweep().await;
    let owner = |index| format!("httproute/generated-0/route-{index}");
    assert_eq!(report.outcomes(), [(&*owner(3), "repaired"), (&owner(49), "repaired"), (&owner(7), "unknown")]);
    assert_eq!((report.complete, report.checked), (false, 51), "the Gateway is an owner too");
}

#[tokio::test]
async fn a_cluster_that_lists_no_routes_makes_orphans_and_no_writes() {
    let world = World::unseen(manifests::generate(80)).await;
    world.cluster.uninstall("HTTPRoute").unwrap();
    world.cluster.serve_only("HTTPRoute", &["v1"]).unwrap();
    let mark = world.mark();
    let report = world.sweep().await;
    assert_eq!(report.findings.len(), 80);
    assert!(
        report.findings.iter().all(|finding| finding["outcome"] == "reported" && reason(finding).contains("orphan"))
    );
    assert_eq!(world.writes_since(mark), NO_WRITES);
}

#[tokio::test]
async fn a_change_that_cannot_be_journalled_fails_the_invocation_so_that_it_is_delivered_again() {
    let world = World::orders().await;
    world.break_rule(1);
    let event = world.events.take().remove(0);
    world.faults.add(Fault::new(Effect::Error(403)).service("dynamodb").operation("PutItem"));
    let error = world.function.invoke(event.clone()).await.unwrap_err();
    assert!(error.message.contains("dynamodb:PutItem") && world.is_broken(1), "{error}");

    world.faults.clear();
    world.deliver_these(vec![event]).await.only(ORDERS, "repaired");
}

#[tokio::test]
async fn a_write_that_cannot_be_read_back_is_not_called_repaired() {
    let world = World::orders().await;
    world.break_rule(1);
    let pause = world.on("UpdateRule", Effect::PauseAfter);
    let report = world
        .deliver_pausing(&pause, async { _ = world.faults.add(Fault::new(Effect::Error(403)).operation("GetRule")) })
        .await;
    assert_eq!(report.outcomes(), [(ORDERS, "unknown"); 2]);
    assert!(reason(&report.findings[0]).contains("not read back"));
}
