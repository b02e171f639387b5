//! Ticks at the default settings, on an estate too large for one, and changes that CloudTrail never records.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, interval, sleep};
use undrift_core::report::Measure;
use undrift_platform::clock::Clock;
use undrift_sandbox::{
    Console, InProcess, Mode,
    aws::{AwsOptions, Caller, Quotas},
    manifests,
};

use super::{
    lambda::{TIMEOUT, scheduled_event},
    on_virtual_time, process, with_a_full_stack,
    world::Api,
};

/// Enough for `FullSweepMinutes`, and not the minimum of 25, to set a tick's share.
const ROUTES: usize = 300;
const INTERVAL: Duration = Duration::from_mins(5);
const FULL_SWEEP: Duration = Duration::from_mins(60);
const LATENCY: Duration = Duration::from_millis(20);

#[test]
fn a_change_that_was_never_recorded_is_repaired_within_full_sweep_minutes() {
    with_a_full_stack(|| on_virtual_time(0, change_routes_that_have_just_been_read()));
}

async fn change_routes_that_have_just_been_read() {
    let never = Duration::from_hours(1000);
    let options = AwsOptions { quotas: Quotas::raised(), history_lag: never, ..AwsOptions::default() };
    let start = Timestamp::constant(1_800_000_000, 0);
    let sandbox = Arc::new(InProcess::start(start, Mode::Enforce, options, manifests::generate(ROUTES)).await.unwrap());
    let (aws, operator) = (&sandbox.aws, Console::new(&sandbox.aws, Caller::Operator));

    let mut variables = sandbox.variables.clone();
    variables.remove("UNDRIFT_CALL_RATE");
    variables.insert("UNDRIFT_SWEEP_INTERVAL_MINUTES".to_owned(), "5".to_owned());
    let served = sandbox.clone();
    let network = move |api, request| {
        let sandbox = served.clone();
        let replying = async move {
            sleep(LATENCY).await;
            Ok(if api == Api::Aws { sandbox.ask_aws(request).await } else { sandbox.ask_kubernetes(request).await })
        };
        replying.boxed()
    };
    let function = process::start(&variables, Arc::new(network)).await;
    let mut schedule = interval(INTERVAL);
    let mut tick = async || {
        schedule.tick().await;
        function.handle(scheduled_event(), Clock::new(aws.now(), TIMEOUT)).await.unwrap().remove(0)
    };
    assert_eq!(tick().await.checked, ROUTES + 1);

    // These wait longest, and the clock starts before the tick that read them.
    let (mark, began) = (aws.call_count(), Instant::now());
    assert_eq!(tick().await.checked, 28);
    let read = Vec::from_iter(aws.calls_after(mark).into_iter().filter(|call| call.operation == "GetRule"));
    let changed = [&read[0].input, &read[read.len() - 1].input].map(|ids| {
        let declared = operator.change("GetRule", ids.clone());
        // A new action would show in the listing of target groups, and so bring the owner's turn forward.
        let matcher = json!({"httpMatch": {"pathMatch": {"match": {"prefix": "/elsewhere"}}}});
        operator.edit("UpdateRule", &declared, json!({"match": matcher}));
        (ids, declared["match"].clone())
    });

    let mut ticks = 0;
    while changed.iter().any(|(ids, declared)| operator.change("GetRule", (*ids).clone())["match"] != *declared) {
        let report = tick().await;
        ticks += 1;
        assert!(began.elapsed() <= FULL_SWEEP, "not repaired after {ticks} ticks");
        let is_true_age = |it: &Measure| matches!(it, Measure::Time("SweepAge", age) if *age < FULL_SWEEP);
        assert!(report.complete && report.measures.iter().any(is_true_age), "{report:?}");
    }
    println!("count\tseconds to repair a change that was never recorded\t{}", began.elapsed().as_secs());
    assert!(ticks >= 10, "they were read again after {ticks} ticks, so this is not the worst case");
}
