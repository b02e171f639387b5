//! Transient failures, busy replies and lagging reads are waited out, and do not count as failed repairs.

use std::time::Duration;

use serde_json::json;
use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
};

use crate::{
    orders::{ORDERS, SERVICE},
    support::World,
};

#[tokio::test]
async fn one_failed_kubernetes_read_loses_neither_an_event_nor_a_sweep() {
    let world = World::orders().await.without_repair_limits().await;
    for status in [429, 500] {
        for is_sweep in [false, true] {
            world.break_rule(1);
            let fault = world.faults.add(Fault::new(Effect::Error(status)).service("kubernetes").times(1));
            let report = if is_sweep { world.sweep().await } else { world.deliver().await };
            report.only(ORDERS, "repaired");
            assert_eq!(fault.hits(), 1);
        }
    }
}

#[tokio::test]
async fn an_event_that_cannot_be_handled_fails_so_that_it_is_delivered_again() {
    let world = World::orders().await;
    world.break_rule(1);
    let event = world.events.take().remove(0);
    world.faults.add(Fault::new(Effect::Error(503)).service("kubernetes"));
    assert_eq!(world.function.invoke(event.clone()).await.unwrap_err().error_type, "OwnerUnreadable");
    world.faults.clear();
    assert_eq!(world.deliver_these(vec![event]).await.only(ORDERS, "repaired")["actor"], Caller::Operator.arn());
}

#[tokio::test]
async fn a_sweep_that_only_audits_still_finishes_the_deferred_repair_of_an_event() {
    let world = World::orders().await;
    world.function.set("UNDRIFT_SWEEP_MODE", "audit");
    world.set_policy("budgets: [{owners: 0}]").await;
    world.break_rule(1);
    world.deliver().await.only(ORDERS, "deferred");
    world.set_policy("rules: []").await;
    world.break_rule(2);
    world.sweep().await;
    assert_eq!([world.is_broken(1), world.is_broken(2)], [false, true]);
}

#[tokio::test]
async fn conflicts_for_15_seconds_are_waited_out() {
    let world = World::orders().await;
    world.break_rule(1);
    let conflicts = world.faults.add(Fault::new(Effect::Error(409)).operation("UpdateRule"));
    let easing = async {
        conflicts.reached().await;
        tokio::time::sleep(Duration::from_secs(15)).await;
        world.faults.clear();
    };
    tokio::join!(world.deliver(), easing).0.only(ORDERS, "repaired");
}

#[tokio::test]
async fn reads_that_lag_by_a_second_cost_no_second_write_and_open_no_breaker() {
    let world = World::orders_with(|options| options.aws.read_lag = Duration::from_secs(1)).await;
    for priority in [1, 2] {
        let mark = world.mark();
        match priority {
            1 => world.shift_weights(Caller::Operator, 0, 1),
            _ => _ = world.operator.edit("UpdateRule", &world.operator.rule(SERVICE, 80, 2), json!({"priority": 50})),
        }
        assert_eq!(world.deliver().await.verdicts(), ["repaired default"]);
        assert_eq!(world.writes_since(mark).len(), 1);
    }
}

#[tokio::test]
async fn a_slow_association_is_waited_for_with_one_read_at_a_time() {
    let calls_if_it_takes = async |seconds| {
        let mut options = World::options();
        options.aws.vpc_association_transition = Some(Duration::from_secs(seconds));
        let world = World::converged_with(options, crate::support::fixture("shop")).await;
        let associations =
            || world.operator.list_under("ListServiceNetworkVpcAssociations", &world.operator.network("mesh"));
        world.operator.edit("DeleteServiceNetworkVpcAssociation", &associations()[0], json!({}));
        let mark = world.mark();
        world.deliver().await.only("gateway/shop/mesh", "repaired");
        world.calls_since(mark).iter().filter(|call| call.service == "vpc-lattice").count()
    };
    let (quick, slow) = tokio::join!(calls_if_it_takes(1), calls_if_it_takes(11));
    // 20 seconds more, for the deletion and the creation, at a read every 2 seconds once the backoff has grown.
    assert!(slow <= quick + 20, "{quick} and {slow}");
}
