//! One stack with several clusters: what a tick costs, and what one cluster that hangs does to the others.

use std::time::{Duration, Instant};

use undrift_sandbox::{
    Cluster,
    faults::{Effect, Fault, FaultHandle},
    manifests,
};

use super::repairs::median;
use crate::{
    calls::Calls,
    estate::{Estate, LATENCY},
    settings::Build,
    table::Figure,
};

pub const MOST: usize = 10;
const RUNS: usize = 9;

async fn estate(build: &Build, clusters: usize, routes: usize) -> Estate {
    Estate::of_clusters(build, (0..clusters).map(|it| manifests::generate_for(it, routes)).collect(), LATENCY).await
}

/// From the schedule's event until the last cluster has ended. The jitter is part of that.
pub async fn tick(build: &Build, clusters: usize, routes: usize) -> Vec<Figure> {
    let estate = estate(build, clusters, routes).await;
    let ticking = async {
        let began = Instant::now();
        estate.until_complete(|| estate.tick()).await.last().unwrap().assert_clean();
        estate.ticks.idle().await;
        began.elapsed()
    };
    let (calls, time) = Calls::during(&estate, ticking).await;
    let replies = Vec::from_iter(estate.ticks.take_completed().into_iter().map(|(_, reply)| reply.unwrap()));
    assert_eq!(replies.len(), clusters);
    assert!(replies.iter().all(|it| it["complete"] == true && it["findings"][0].is_null()), "{replies:?}");

    let name = |what| format!("A tick at {clusters} clusters of {routes} routes: {what}");
    let owners: u64 = replies.iter().map(|reply| reply["checked"].as_u64().unwrap()).sum();
    vec![
        Figure::new(name("calls a route"), format!("{:.2}", calls.total() as f64 / (clusters * routes) as f64)),
        Figure::new(name("calls"), &calls),
        Figure::new(name("the table"), calls.use_of_the_table()),
        Figure::new(name("owners checked"), owners),
        Figure::new(name("seconds until the last cluster ends"), time.as_secs()),
    ]
}

pub async fn hanging(build: &Build, routes: usize) -> Vec<Figure> {
    let (estate, mut figures) = (estate(build, MOST, routes).await, Vec::new());
    // Each change is to a route of its own, so that no breaker opens.
    let mut services = (0..).map(|run| format!("c{}-route-{}-generated-0", 2 + run % (MOST - 1), run / (MOST - 1)));
    // A process signs in to each cluster once.
    for service in services.by_ref().take(MOST - 1) {
        on_an_event(&estate, &service).await;
    }
    let name = |state, what| format!("{MOST} clusters of {routes} routes, when {state}: {what}");
    let states: [(_, fn(&Cluster)); 2] = [("all are up", Cluster::recover), ("one hangs", Cluster::hang)];
    // Before any tick, which starts more processes, and those have not signed in.
    for (state, enter) in states {
        enter(&estate.clusters[0]);
        let mut times = Vec::new();
        for service in services.by_ref().take(RUNS) {
            times.push(on_an_event(&estate, &service).await);
        }
        let time = median(times, |it| *it);
        figures.push(Figure::new(name(state, "from an event to the write"), format!("{time:.0?}")));
    }
    for (route, (state, enter)) in states.into_iter().enumerate() {
        enter(&estate.clusters[0]);
        // The first cluster has a lost event too, so that the tick has to ask it.
        estate.break_route(route);
        let time = in_a_tick(&estate, &services.next().unwrap()).await;
        let what = "from a tick's start to the repair of a lost event";
        figures.push(Figure::new(name(state, what), format!("{time:.1?}")));
    }
    figures
}

fn break_and_watch(estate: &Estate, service: &str) -> FaultHandle {
    estate.events.take();
    let rule = estate.break_service(service);
    let write = Fault::new(Effect::Delay(Duration::ZERO)).operation("UpdateRule");
    estate.faults.add(write.containing(rule["id"].as_str().unwrap()))
}

async fn time_until(write: FaultHandle, work: impl Future) -> Duration {
    let began = Instant::now();
    let written = async {
        write.reached().await;
        began.elapsed()
    };
    let working = async {
        work.await;
        assert!(write.hits() > 0, "the change was left in place");
    };
    tokio::join!(written, working).0
}

async fn on_an_event(estate: &Estate, service: &str) -> Duration {
    time_until(break_and_watch(estate, service), estate.repair()).await
}

async fn in_a_tick(estate: &Estate, service: &str) -> Duration {
    let ticking = async {
        // It fails while a cluster hangs.
        _ = estate.function.invoke(estate.tick()).await;
        estate.ticks.idle().await;
    };
    time_until(break_and_watch(estate, service), ticking).await
}
