//! One hand change and its event. Each run changes another owner, so that no breaker opens.

use std::time::{Duration, Instant};

use serde_json::json;
use undrift_sandbox::{
    aws::REGION,
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    calls::{Calls, KUBERNETES, TABLE},
    estate::{Estate, LATENCY},
    process,
    settings::Build,
    support::{accelerator_changes, counts::accelerators},
    table::Figure,
};

const RUNS: usize = 21;
const SLOW_RUNS: usize = 3;
const COLD_RUNS: usize = 11;
const SLOW_LATENCY: Duration = LATENCY.saturating_mul(10);

pub async fn warm(build: &Build) -> Vec<Figure> {
    let rule = Drift::Rule.repairs(build, LATENCY, RUNS).await;
    let dial = Drift::Dial.repairs(build, LATENCY, RUNS).await;
    let (slow_rule, slow_dial) = tokio::join!(
        Drift::Rule.repairs(build, SLOW_LATENCY, SLOW_RUNS),
        Drift::Dial.repairs(build, SLOW_LATENCY, SLOW_RUNS),
    );
    let to_the_write = |name, quick: &Repairs, slow: &Repairs| {
        // Each reply that the write waits for adds the extra latency once. The write itself is one more round trip.
        let trips = (slow.to_the_write - quick.to_the_write).div_duration_f64(SLOW_LATENCY - LATENCY).round() + 1.0;
        let value = format!("{trips}, in {} ms at {LATENCY:?} a reply", quick.to_the_write.as_millis());
        Figure::new(format!("Round trips from the event to the write, for a {name}"), value).with_target("9")
    };
    let calls = &rule.calls;
    let kubernetes_and_table = format!("{} and {}", calls.to(KUBERNETES), calls.to(TABLE));
    vec![
        to_the_write("rule", &rule, &slow_rule),
        to_the_write("dial", &dial, &slow_dial),
        Figure::new("Kubernetes and table calls for one repaired rule", kubernetes_and_table).with_target("20 and 15"),
        Figure::new("One repaired rule: calls", calls),
        Figure::new("One repaired rule: by operation", calls.by_operation()),
        Figure::new("One repaired rule: the table", calls.use_of_the_table()),
        Figure::new("One repaired rule: bytes from Kubernetes", calls.kubernetes_bytes),
        Figure::new("One repaired rule: processor time", format!("{:.0?}", rule.processor_time)),
        Figure::new("One repaired dial: calls", &dial.calls),
    ]
}

/// To the function's reply, which comes after the read-back and the notifications.
pub async fn cold(build: &Build) -> Vec<Figure> {
    let (estate, mut times) = (Estate::seen(build, manifests::generate(COLD_RUNS), Duration::ZERO).await, Vec::new());
    for route in 0..COLD_RUNS {
        estate.events.take();
        estate.break_route(route);
        estate.function.kill();
        let began = Instant::now();
        estate.repair().await;
        times.push(began.elapsed());
    }
    let time = median(times, |time| *time);
    vec![Figure::new("Process start to the first repair done, with no latency", format!("{time:.0?}"))]
}

#[derive(Clone, Copy)]
enum Drift {
    Rule,
    Dial,
}

struct Repairs {
    /// The median, from handing a warm function the event to AWS having the write.
    to_the_write: Duration,
    /// Of the run with the median number.
    calls: Calls,
    /// The mean.
    processor_time: Duration,
}

impl Drift {
    async fn repairs(self, build: &Build, latency: Duration, runs: usize) -> Repairs {
        let (objects, operation) = match self {
            Self::Rule => (manifests::generate(runs + 1), "UpdateRule"),
            Self::Dial => (accelerators(runs + 1, 1), "UpdateEndpointGroup"),
        };
        let estate = Estate::seen(build, objects, latency).await;
        // The spare owner warms the process up.
        self.make(&estate, runs);
        estate.repair().await;

        let (before, mut times, mut calls) = (process::processor_time(&estate.function), Vec::new(), Vec::new());
        for owner in 0..runs {
            self.make(&estate, owner);
            let write = estate.faults.add(Fault::new(Effect::Delay(Duration::ZERO)).operation(operation).times(1));
            let timed = async {
                let began = Instant::now();
                tokio::join!(estate.repair(), async {
                    write.reached().await;
                    times.push(began.elapsed());
                })
            };
            calls.push(Calls::during(&estate, timed).await.0);
        }
        Repairs {
            to_the_write: median(times, |time| *time),
            calls: median(calls, Calls::total),
            processor_time: (process::processor_time(&estate.function) - before) / runs as u32,
        }
    }

    fn make(self, estate: &Estate, owner: usize) {
        let aws = &estate.operator;
        estate.aws.settle();
        estate.events.take();
        match self {
            Self::Rule => estate.break_route(owner),
            Self::Dial => {
                let accelerator = aws.accelerators().remove(owner);
                let group = aws.endpoint_group(&aws.ga_listener(&accelerator, "TCP", 80), REGION);
                accelerator_changes::edit(aws, "UpdateEndpointGroup", &group, json!({"TrafficDialPercentage": 5}))
            }
        };
    }
}

pub fn median<T, K: Ord>(mut runs: Vec<T>, key: impl Fn(&T) -> K) -> T {
    runs.sort_by_key(key);
    runs.swap_remove(runs.len() / 2)
}
