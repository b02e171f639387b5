//! The parts of the benchmark, and which of them may run together.

mod accelerators;
mod clusters;
mod controllers;
mod events;
mod foreign;
mod lost;
mod repairs;
mod sweeps;
mod ticks;

use futures::{FutureExt, future::LocalBoxFuture};

use crate::{
    settings::{Build, Settings},
    table::Figure,
};

pub const NAMES: [&str; 11] = [
    "size",
    "repairs",
    "start",
    "events",
    "accelerators",
    "ticks",
    "lost",
    "foreign",
    "sweeps",
    "clusters",
    "controllers",
];
const MEDIUM: usize = 200;
/// Lattice's default quota of services.
const LARGE: usize = 2000;

pub struct Job<'a> {
    pub part: &'static str,
    pub subject: String,
    pub work: LocalBoxFuture<'a, Vec<Figure>>,
}

/// These time milliseconds or keep the processors busy, so each runs alone.
pub fn short(settings: &Settings) -> Vec<Job<'_>> {
    let mut jobs = Vec::new();
    jobs.extend(for_each_build(settings, "size", size));
    jobs.extend(for_each_build(settings, "repairs", repairs::warm));
    jobs.extend(for_each_build(settings, "start", repairs::cold));
    jobs.extend(for_each_build(settings, "events", events::measure));
    jobs.extend(for_each_build(settings, "accelerators", accelerators::measure));
    jobs
}

/// These mostly wait for the call-rate cap, so they run together.
pub fn long(settings: &Settings) -> Vec<Job<'_>> {
    let (mut jobs, medium, large) = (Vec::new(), settings.routes(MEDIUM), settings.routes(LARGE));
    let mut sizes = Vec::from([10, 100, MEDIUM, LARGE].map(|routes| settings.routes(routes)));
    sizes.dedup();
    for routes in sizes {
        jobs.extend(for_each_build(settings, "ticks", |build| ticks::measure(build, routes)));
    }
    jobs.extend(for_each_build(settings, "lost", |build| lost::measure(build, large)));
    jobs.extend(for_each_build(settings, "foreign", |build| foreign::measure(build, medium)));
    jobs.extend(for_each_build(settings, "sweeps", |build| sweeps::later(build, large)));
    jobs.extend(for_each_build(settings, "sweeps", |build| sweeps::first_ever(build, large)));
    if settings.includes("clusters") {
        // The baseline watches one cluster.
        let build = &settings.builds[1];
        let ticks = [2, clusters::MOST].map(|count| clusters::tick(build, count, medium).boxed_local());
        let works = ticks.into_iter().chain([clusters::hanging(build, medium).boxed_local()]);
        jobs.extend(works.map(|work| Job { part: "clusters", subject: build.name.clone(), work }));
    }
    if settings.includes("controllers") {
        let work = controllers::measure().boxed_local();
        jobs.push(Job { part: "controllers", subject: "Controllers".to_owned(), work });
    }
    jobs
}

fn for_each_build<'a, F: Future<Output = Vec<Figure>> + 'a>(
    settings: &'a Settings,
    part: &'static str,
    measure: impl Fn(&'a Build) -> F,
) -> Vec<Job<'a>> {
    let builds = settings.builds.iter().filter(|_| settings.includes(part));
    builds.map(|build| Job { part, subject: build.name.clone(), work: measure(build).boxed_local() }).collect()
}

async fn size(build: &Build) -> Vec<Figure> {
    let megabytes = build.binary.metadata().unwrap().len() as f64 / 1e6;
    vec![Figure::new("The function's binary", format!("{megabytes:.1} MB")).with_target("20 MB")]
}
