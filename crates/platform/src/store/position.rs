//! Stores where a sweep that ran out of time resumes.

use jiff::Timestamp;
use undrift_core::{failure::Result, model::Owner, sweep::SweepPosition};

use super::{Store, table::Key};

impl Store {
    pub async fn sweep_position(&self, sweeper: &Owner) -> Result<Option<SweepPosition>> {
        self.table.get(&key(sweeper)).await?.map(|item| item.content()).transpose()
    }

    pub async fn set_sweep_position(&self, sweeper: &Owner, position: &SweepPosition, now: Timestamp) -> Result<()> {
        self.put(key(sweeper), position, now).await
    }

    pub async fn clear_sweep_position(&self, sweeper: &Owner) -> Result<()> {
        self.table.delete(&key(sweeper)).await
    }
}

fn key(sweeper: &Owner) -> Key {
    Key::new("sweep", sweeper)
}
