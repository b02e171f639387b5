//! The tick of several clusters. One invocation catches them all up, and each then sweeps in an invocation of its own.

use futures::future::join_all;
use tracing::Instrument;
use undrift_core::{failure::Result, model::json, report::Report, time::elapsed};
use undrift_platform::{clock::Clock, event_history::TickHistory, queue::Queue};

use super::{Fleet, Handled};
use crate::{runtime::ClusterRuntime, trigger::QueuedTick};

impl Fleet {
    /// The history is read once for all, since the account may make only two lookups a second.
    pub(super) async fn catch_up_and_queue(&self, queue: &Queue, clock: Clock) -> Vec<Handled<'_>> {
        let (history, delay) = (TickHistory::for_several_clusters(), self.first().jitter(clock));
        let begin = async |runtime: &ClusterRuntime| {
            let (report, read_all) = runtime.catch_up(&history, clock).await;
            runtime.log(&report);
            let mut payload = json(QueuedTick { queued_at: clock.now(), read_all });
            (payload["action"], payload["cluster"]) = ("tick".into(), runtime.origin.cluster.clone().into());
            queue.send(&payload, delay).await.map(|()| report)
        };
        join_all(self.clusters.iter().map(async |runtime| (runtime, begin(runtime).instrument(runtime.span()).await)))
            .await
    }
}

impl ClusterRuntime {
    pub(super) async fn on_queued_tick(&self, tick: &QueuedTick, clock: Clock) -> Result<Report> {
        // Ticks that take longer than their interval would otherwise fill the queue.
        let began = clock.now();
        if elapsed(tick.queued_at, began) > self.settings.schedule().interval
            && self.store.last_queued_tick().await?.is_some_and(|last| last > tick.queued_at)
        {
            tracing::info!("dropping a tick, since another has run while it was in the queue");
            return Ok(Report::default());
        }
        let report = self.finish_tick(Report::default(), &tick.read_all, clock).await?;
        self.store.set_last_queued_tick(began).await?;
        Ok(report)
    }
}
