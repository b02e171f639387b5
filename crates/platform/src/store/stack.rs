//! The items that belong to the whole stack, and how its clusters' items are kept apart.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::failure::Result;

use super::{Store, table::Key};

const PARTITION: &str = "stack";
const FIRST_CLUSTER: &str = "first-cluster";
/// No queue for the cap is this long, so a later time comes from a wrong clock.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Reservation {
    until: Timestamp,
    /// Two invocations that write the same time must not both succeed.
    id: String,
}

impl Store {
    /// The cluster whose keys have no prefix. It is stored, so that items stay with their cluster if `ClusterName` changes.
    pub async fn first_cluster(&self) -> Result<Option<String>> {
        self.table.get(&Key::new(PARTITION, FIRST_CLUSTER)).await?.map(|item| item.content()).transpose()
    }

    /// The same, but `cluster` becomes the first if there is none.
    pub async fn first_cluster_or(&self, cluster: &str) -> Result<String> {
        let key = Key::new(PARTITION, FIRST_CLUSTER);
        let first = self.table.update(&key, |stored| stored.or_else(|| Some(cluster.to_owned()))).await?;
        Ok(first.expect("the update leaves a value"))
    }

    pub fn for_cluster(&self, cluster: &str, first_cluster: &str) -> Self {
        let prefix = if cluster == first_cluster { String::new() } else { format!("cluster#{cluster}#") };
        Self { table: self.table.with_prefix(prefix), ..*self }
    }

    /// Reserves the call-rate cap for `length`, after the turns of the other invocations. Returns when this one starts.
    pub async fn reserve_call_rate(&self, length: Duration, now: Timestamp) -> Result<Timestamp> {
        let (key, mut start) = (Key::new(PARTITION, "call-rate"), now);
        let next = |earlier: Option<Reservation>| {
            start = earlier.map_or(now, |it| it.until.clamp(now, now + LONGEST_WAIT));
            Some(Reservation { until: start + length, id: uuid::Uuid::new_v4().to_string() })
        };
        self.table.update(&key, next).await?;
        Ok(start)
    }
}
