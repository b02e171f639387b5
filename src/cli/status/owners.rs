//! Which owners have drift, by what the function last saw.
//!
//! The sweeps' reads and the owners that an event has left for the next tick say where to look. Only their records are
//! read, since a later check may have found the drift gone.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::Value;
use undrift_core::{
    failure::Result,
    model::Owner,
    policy::Breakers,
    sweep::{LastReads, ReadResult},
};
use undrift_engine::{ClusterRuntime, Reconciler};

const RECORDS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct LastSeenOwners {
    /// By domain, how many owners the sweeps have a result for.
    pub read: BTreeMap<&'static str, usize>,
    pub unknown: usize,
    pub drifted: BTreeMap<Owner, Breakers>,
}

pub async fn read(runtime: &ClusterRuntime) -> Result<LastSeenOwners> {
    let store = &runtime.store;
    let read_domain = async |domain: &dyn Reconciler| {
        let sweeper = domain.sweeper();
        let (pages, mut due) = futures::try_join!(store.last_reads(&sweeper), store.due_owners(&sweeper))?;
        due.remove(&sweeper);
        Result::<_>::Ok((domain.info().name, LastReads::from_pages(&pages), due))
    };
    let (mut seen, mut suspects) = (LastSeenOwners::default(), BTreeSet::new());
    for (domain, reads, due) in try_join_all(runtime.active_domains().map(read_domain)).await? {
        seen.read.insert(domain, reads.results().count());
        seen.unknown += reads.results().filter(|(_, result)| *result == ReadResult::Unknown).count();
        suspects.extend(reads.results().filter(|(_, result)| *result != ReadResult::InSync).map(|(it, _)| it.clone()));
        suspects.extend(due.into_keys());
    }
    let read_record = async |owner: Owner| {
        let record = store.record::<Value>(&owner).await?;
        Result::<_>::Ok(record.has_reported_drift().then_some((owner, record.breakers)))
    };
    let found: Vec<_> = stream::iter(suspects).map(read_record).buffer_unordered(RECORDS_AT_ONCE).try_collect().await?;
    Ok(LastSeenOwners { drifted: found.into_iter().flatten().collect(), ..seen })
}
