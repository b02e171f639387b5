//! A requested sweep, which reads everything, in a new process.

use std::time::Instant;

use serde_json::json;

use crate::{calls::Calls, estate::Estate, process, settings::Build, table::Figure};

const MEMORY_TARGET: &str = "64 MB";

pub async fn later(build: &Build, routes: usize) -> Vec<Figure> {
    let estate = Estate::of_routes(build, routes).await;
    let began = Instant::now();
    let (calls, reports) = Calls::during(&estate, estate.until_complete(|| json!({"action": "sweep"}))).await;
    let time = format!("{} s; invocations: {}", began.elapsed().as_secs(), reports.len());
    reports.last().unwrap().assert_clean();

    let name = |what| format!("A full sweep of {routes} routes: {what}");
    let lifted = format!("The first sweep ever of {routes} routes: peak memory, with the call-rate cap lifted");
    vec![
        Figure::new(name("calls"), calls),
        Figure::new(name("time"), time),
        Figure::new(name("processor time"), format!("{:.2?}", process::processor_time(&estate.function))),
        Figure::new(name("peak memory"), process::peak_memory(&estate.function)).with_target(MEMORY_TARGET),
        Figure::new(lifted, &estate.first_peak_memory),
    ]
}

/// It has more to read than a later one, and under the cap its end would come long after that of all other parts.
pub async fn first_ever(build: &Build, routes: usize) -> Vec<Figure> {
    let world = Estate::unseen(build, routes).await;
    assert!(world.sweep().await.checked > 0);
    let name = format!("The first sweep ever of {routes} routes: peak memory in its first invocation");
    vec![Figure::new(name, process::peak_memory(&world.function)).with_target(MEMORY_TARGET)]
}
