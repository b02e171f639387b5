//! A scheduled tick in a new process, after a full sweep and with no change since.

use std::time::{Duration, Instant};

use super::{LARGE, MEDIUM};
use crate::{calls::Calls, estate::Estate, process, settings::Build, table::Figure};

const POLL: Duration = Duration::from_millis(100);
/// Longer than the cap or the event history's limit holds a call back.
const SHORTEST_SLEEP: Duration = Duration::from_secs(2);

pub async fn measure(build: &Build, routes: usize) -> Vec<Figure> {
    let estate = Estate::of_routes(build, routes).await;
    let (mark, mut asleep) = (estate.mark(), Duration::ZERO);
    let ticking = async {
        let began = Instant::now();
        tokio::select! {
            reports = estate.until_complete(|| estate.tick()) => (reports, began.elapsed()),
            () = add_up_sleep(&estate, &mut asleep) => unreachable!(),
        }
    };
    let (calls, (reports, time)) = Calls::during(&estate, ticking).await;
    reports.last().unwrap().assert_clean();
    assert_eq!(estate.writes_since(mark), [""; 0]);
    let (memory, processor_time) = (process::peak_memory(&estate.function), process::processor_time(&estate.function));

    let (calls_target, memory_target) = match routes {
        MEDIUM => (Some("3"), None),
        LARGE => (Some("2, in one invocation"), Some("64 MB")),
        _ => (None, None),
    };
    let a_route = |calls: usize| calls as f64 / routes as f64;
    let (all, recorded) = (a_route(calls.total()), a_route(calls.recorded_by_cloudtrail()));
    let summary = format!("{all:.2}; {recorded:.2} without Kubernetes and the table; invocations: {}", reports.len());
    let seconds = format!("{:.1}, of which {:.1} asleep", time.as_secs_f64(), asleep.as_secs_f64());
    let name = |what| format!("A tick at {routes} routes: {what}");
    let mut figures = vec![
        Figure::new(name("calls a route"), summary).with_target(calls_target),
        Figure::new(name("calls"), &calls),
        Figure::new(name("calls that CloudTrail records"), calls.recorded_by_cloudtrail()),
        Figure::new(name("the table"), calls.use_of_the_table()),
        Figure::new(name("owners checked"), reports.iter().map(|report| report.checked).sum::<usize>()),
        Figure::new(name("seconds billed"), seconds),
        Figure::new(name("processor time"), format!("{processor_time:.2?}")),
        Figure::new(name("peak memory"), memory).with_target(memory_target),
    ];
    if routes > 1 {
        figures.push(a_repair_afterwards(&estate, routes).await);
    }
    figures
}

/// Shows whether a repair grows with the estate.
async fn a_repair_afterwards(estate: &Estate, routes: usize) -> Figure {
    estate.warm_up(1).await;
    estate.events.take();
    estate.break_route(0);
    let (calls, ()) = Calls::during(estate, estate.repair()).await;
    let value = format!("{} and {}", calls.total(), calls.kubernetes_bytes);
    Figure::new(format!("One repaired rule at {routes} routes: calls, and bytes from Kubernetes"), value)
}

/// The jitter is random and not logged, so it is told by the lack of calls. This never returns.
async fn add_up_sleep(estate: &Estate, asleep: &mut Duration) {
    let (mut calls, mut last_call) = (estate.mark(), Instant::now());
    loop {
        tokio::time::sleep(POLL).await;
        if estate.mark() != calls {
            *asleep += Some(last_call.elapsed()).filter(|pause| *pause >= SHORTEST_SLEEP).unwrap_or_default();
            (calls, last_call) = (estate.mark(), Instant::now());
        }
    }
}
