//! Runs a command on one cluster, on all of a stack's, or on those of every context.

mod contexts;
mod results;
mod stack;

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::{StreamExt, stream};
use undrift_core::{model::Origin, policy::Period, report::LeftOut};

pub use self::results::{Results, label, left_out_label};
use super::{
    arguments::{Clusters, Connection},
    selection::NoMatch,
    session::{Need, Session},
};

/// A cluster that hangs takes up one of these places until its time is over.
const AT_ONCE: usize = 8;
/// For signing in and finding the stack, and for a command that makes a few calls.
pub const SHORT_WAIT: Duration = Duration::from_mins(1);
/// For a command that reads every owner, or the whole table.
pub const LONG_WAIT: Duration = Duration::from_hours(1);

pub struct Run<'a> {
    pub connection: &'a Connection,
    pub clusters: &'a Clusters,
    pub need: Need,
    /// For the work on one of several clusters, unless `--timeout` gives another.
    pub default_timeout: Duration,
}

/// What became of one cluster or context.
enum Visit<T> {
    Done(Origin, T),
    Unreachable(LeftOut),
    Skipped(LeftOut),
    /// Another context has led to the same cluster.
    Repeated,
}

impl Run<'_> {
    /// With neither flag, the one cluster's failure is the command's.
    pub async fn each<T>(&self, work: impl AsyncFn(&Session) -> Result<T>) -> Result<Results<T>> {
        if !self.clusters.is_several() {
            let session = Box::pin(Session::open(self.connection, self.need)).await?;
            return Ok(Results::of_one(session.runtime.origin.clone(), Box::pin(work(&session)).await?));
        }
        let visits = match self.clusters.all_contexts {
            true => Box::pin(self.each_context(&work)).await?,
            false => Box::pin(self.each_of_the_stack(&work)).await?,
        };
        Ok(Results::of_several(visits))
    }

    async fn visit<T>(
        &self,
        mut session: Session,
        context: Option<&str>,
        work: &impl AsyncFn(&Session) -> Result<T>,
    ) -> Visit<T> {
        session.is_one_of_several = true;
        let origin = session.runtime.origin.clone();
        let error = match within(self.clusters.timeout_or(self.default_timeout), Box::pin(work(&session))).await {
            Ok(result) => return Visit::Done(origin, result),
            Err(error) => error,
        };
        let left_out = LeftOut {
            account: Some(origin.account),
            region: Some(origin.region),
            cluster: Some(origin.cluster),
            context: context.map(str::to_owned),
            reason: format!("{error:#}"),
        };
        if error.is::<NoMatch>() { Visit::Skipped(left_out) } else { Visit::Unreachable(left_out) }
    }
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| anyhow!("no answer within {}; check that it can be reached, or raise --timeout", Period(limit));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

/// The results keep their order, and none waits for an earlier one.
async fn side_by_side<T>(visits: impl Iterator<Item = impl Future<Output = T>>) -> Vec<T> {
    let numbered = visits.enumerate().map(|(position, visit)| async move { (position, visit.await) });
    let mut ended: Vec<(usize, T)> = stream::iter(numbered).buffer_unordered(AT_ONCE).collect().await;
    ended.sort_by_key(|(position, _)| *position);
    ended.into_iter().map(|(_, result)| result).collect()
}
