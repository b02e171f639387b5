//! Compares the controller's full reconcile with undrift's sweep, for `make bench`.

use std::time::{Duration, Instant};

use undrift_sandbox::{
    aws::{Caller, Quotas},
    manifests,
};

use crate::{
    harness::Harness,
    support::{World, counts::is_on_a_shared_quota},
};

const ROUTES: usize = 500;

#[tokio::test(flavor = "multi_thread")]
async fn a_full_reconcile_and_a_sweep() {
    let mut options = World::options();
    (options.aws.quotas, options.aws.latency) = (Quotas::raised(), Duration::from_millis(20));
    let mut harness = Harness::start_with(options).await;
    harness.load(manifests::generate(ROUTES)).await.unwrap();
    harness.assert_sweep_is_clean().await;
    let began = Instant::now();
    harness.sweep().await.assert_clean();
    let sweep = began.elapsed().as_secs_f64();

    let (mark, mut controller) = (harness.mark(), harness.new_controller().await);
    // Its start and its first route are left out of the time.
    controller.worked_on_routes(1).await;
    let began = Instant::now();
    controller.worked_on_routes(ROUTES).await;
    let pass = began.elapsed().as_secs_f64();
    assert_eq!(controller.errors().into_iter().find(|(subject, _)| subject.starts_with("route/")), None);

    let calls = harness.aws.calls_after(mark);
    let calls = calls.iter().filter(|call| call.caller == Caller::Controller.name() && is_on_a_shared_quota(call));
    let calls = calls.count();
    assert!(calls > ROUTES, "{calls} calls are no pass over {ROUTES} routes");
    println!("Measured, Gateway API Controller, {ROUTES} routes at 20 ms on a real kube-apiserver:");
    println!("  its full pass: {pass:.0} s, {:.1} calls a route", calls as f64 / ROUTES as f64);
    println!("  undrift's clean sweep: {sweep:.1} s, {:.0} times faster", pass / sweep);
}
