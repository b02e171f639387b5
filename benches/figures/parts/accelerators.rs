//! The calls that a full sweep makes for one more accelerator.

use std::time::Duration;

use crate::{calls::Calls, estate::Estate, settings::Build, support::counts::accelerators, table::Figure};

pub async fn measure(build: &Build) -> Vec<Figure> {
    let sweep = async |count, listeners| {
        let estate = Estate::seen(build, accelerators(count, listeners), Duration::ZERO).await;
        Calls::during(&estate, estate.assert_sweep_is_clean()).await.0
    };
    let one_more = async |listeners| {
        let (one, two) = tokio::join!(sweep(1, listeners), sweep(2, listeners));
        let recorded = two.recorded_by_cloudtrail() - one.recorded_by_cloudtrail();
        let value = format!("{}; {recorded} without Kubernetes and the table", two.total() - one.total());
        Figure::new(format!("Calls to read an accelerator, with listeners: {listeners}"), value)
    };
    futures::future::join_all([1, 4].map(one_more)).await
}
