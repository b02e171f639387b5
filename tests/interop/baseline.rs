//! The controller's resync of every route, for `make bench`, which reads the lines that `print_figure` writes.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use undrift_sandbox::{
    aws::{Call, Caller, Quotas},
    manifests,
};

use crate::{harness::Harness, support::World};

const ROUTES: usize = 200;
const LATENCY: Duration = Duration::from_millis(20);

pub fn print_figure(name: &str, value: &str) {
    println!("figure: {name} = {value}");
}

/// The total, and each service's share. A real API server does not log the requests to Kubernetes.
pub fn by_service(calls: &[Call]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    calls.iter().for_each(|call| *counts.entry(&call.service).or_default() += 1);
    let services = Vec::from_iter(counts.iter().map(|(service, count)| format!("{service} {count}")));
    format!("{} ({})", calls.len(), services.join(", "))
}

#[tokio::test(flavor = "multi_thread")]
async fn one_resync() {
    let mut options = World::options();
    (options.aws.quotas, options.aws.latency) = (Quotas::raised(), LATENCY);
    let mut harness = Harness::start_with(options).await;
    harness.load(manifests::generate(ROUTES)).await.unwrap();

    let (mark, mut controller) = (harness.mark(), harness.new_controller().await);
    // Its start and its first route are left out of the time.
    controller.worked_on_routes(1).await;
    let began = Instant::now();
    controller.worked_on_routes(ROUTES).await;
    let seconds = began.elapsed().as_secs();
    assert_eq!(controller.errors().into_iter().find(|(subject, _)| subject.starts_with("route/")), None);

    let mut calls = harness.aws.calls_after(mark);
    calls.retain(|call| call.caller == Caller::Controller.name());
    assert!(calls.len() > ROUTES, "{} calls are no pass over {ROUTES} routes", calls.len());
    let name = |what| format!("Gateway API Controller, a resync of {ROUTES} routes: {what}");
    print_figure(&name("AWS calls a route"), &format!("{:.2}", calls.len() as f64 / ROUTES as f64));
    print_figure(&name("AWS calls"), &by_service(&calls));
    print_figure(&name("writes among them"), &calls.iter().filter(|call| call.write).count().to_string());
    print_figure(&name("time"), &format!("{seconds} s at {LATENCY:?} a reply from AWS"));
}
