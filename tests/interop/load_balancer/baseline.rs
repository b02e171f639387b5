//! How soon the controller puts a hand change back, for `make bench`.

use std::time::{Duration, Instant};

use undrift_sandbox::Options;

use super::harness::Harness;
use crate::{
    baseline::{by_service, print_figure},
    support::{World, load_balancer_changes::named, watching_load_balancers},
};

const LATENCY: Duration = Duration::from_millis(20);
/// Each has a breaker of its own, and the write that corrects it.
const CHANGES: [(&str, &str); 5] = [
    ("tls_policy_weakened", "ModifyListener"),
    ("listener_added", "DeleteListener"),
    ("rule_added", "DeleteRule"),
    ("ingress_opened", "RevokeSecurityGroupIngress"),
    ("health_check_changed", "ModifyTargetGroup"),
];

#[tokio::test(flavor = "multi_thread")]
async fn from_the_event_to_the_controllers_write() {
    let binary =
        std::env::var("UNDRIFT_LAMBDA").map_or(World::options().function_binary, |it| std::path::absolute(it).unwrap());
    let mut options = watching_load_balancers(Options::with_stack_defaults(binary).unwrap());
    options.aws.latency = LATENCY;
    let mut harness = Harness::start(options, &[]).await;
    let mark = harness.mark();
    harness.assert_sweep_is_clean().await;
    print_figure("undrift: AWS calls for the first sweep of 3 load balancers", &by_service(&harness.calls_since(mark)));

    let mut times = Vec::new();
    for (change, write) in CHANGES {
        harness.idle().await;
        named(change)(&harness.operator);
        let (mark, began) = (harness.mark(), Instant::now());
        let corrected = async {
            while !harness.controllers_calls_since(mark).iter().any(|call| call.operation == write) {
                assert!(began.elapsed() < Duration::from_mins(1), "{change} was not put back");
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            began.elapsed().as_millis()
        };
        times.push(tokio::join!(harness.deliver(), corrected).1);
        harness.idle().await;
        let report = harness.sweep().await;
        let mut outcomes = report.outcomes();
        outcomes.dedup();
        assert_eq!(outcomes, [("ingress/shop/web", "repaired")], "{change}");
    }
    times.sort_unstable();
    let figure = format!("{} ms ({} to {}); by itself it resyncs every 10 hours", times[2], times[0], times[4]);
    print_figure("Load Balancer Controller: from the event to its correcting write, median of 5 kinds", &figure);
}
