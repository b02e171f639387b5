//! Changes that are in the event history, and whose events never came.

use std::time::{Duration, Instant};

use undrift_sandbox::faults::{Effect, Fault, FaultHandle};

use crate::{
    estate::{Estate, namespace_of},
    settings::Build,
    table::Figure,
};

pub async fn measure(build: &Build, routes: usize) -> Vec<Figure> {
    let estate = Estate::of_routes(build, routes).await;
    let write_to = |route| {
        let rule = estate.break_route(route);
        let write = Fault::new(Effect::Delay(Duration::ZERO)).operation("UpdateRule");
        estate.faults.add(write.containing(rule["id"].as_str().unwrap()))
    };
    // A sweep reads owners in the order of their names, so these are its best case and its worst.
    let last = (0..routes).max_by_key(|route| (namespace_of(*route), route.to_string())).unwrap();
    let first = write_to(0);
    let last = if last == 0 { first.clone() } else { write_to(last) };
    estate.events.take();

    let began = Instant::now();
    let time_of = async |write: &FaultHandle| {
        write.reached().await;
        format!("{:.1} s", began.elapsed().as_secs_f64())
    };
    let ticking = async {
        let reports = estate.until_complete(|| estate.tick()).await;
        assert!(first.hits() > 0 && last.hits() > 0, "the tick left a change in place: {reports:?}");
    };
    let (first, last, ()) = tokio::join!(time_of(&first), time_of(&last), ticking);
    let name =
        |which| format!("From a tick's start to the repair of a lost event's change, {which} of {routes} routes");
    vec![Figure::new(name("first"), first).with_target("60 s"), Figure::new(name("last"), last).with_target("60 s")]
}
