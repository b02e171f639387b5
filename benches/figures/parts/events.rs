//! Events that should cost little: many for the same drift, and those of trusted roles.

use std::time::Duration;

use undrift_sandbox::manifests;

use crate::{calls::Calls, estate::Estate, settings::Build, table::Figure};

pub async fn measure(build: &Build) -> Vec<Figure> {
    let estate = Estate::seen(build, manifests::generate(10), Duration::ZERO).await;
    let (calls, (_, writes)) = Calls::during(&estate, estate.cost_of_a_burst()).await;
    let writes = format!("{} to {} rules", writes.iter().sum::<usize>(), writes.len());
    vec![
        Figure::new("1,000 events for 30 rules of 10 owners, with no latency: calls", calls),
        Figure::new("1,000 events for 30 rules of 10 owners, with no latency: writes", writes),
        Figure::new("Calls for an event by the controller or by undrift", estate.calls_for_trusted_events().await),
    ]
}
