//! Where a sweep that ran out of time goes on.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cycle, Store, table::Key};
use crate::{failure::Result, owner::Owner, policy::Tally};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SweepPosition {
    /// Owners are taken in order.
    after: Option<Owner>,
    /// Those up to there that differed, and have not been dealt with.
    pub pending: BTreeSet<Owner>,
    pub tally: Tally,
    pub so_far: Cycle,
}

impl SweepPosition {
    pub fn start(started_at: Timestamp) -> Self {
        Self { so_far: Cycle { started_at, ..Cycle::default() }, ..Self::default() }
    }

    pub fn is_ahead(&self, owner: &Owner) -> bool {
        Some(owner) > self.after.as_ref()
    }

    pub fn advance(&mut self, listed: &BTreeSet<Owner>, not_reached: BTreeSet<Owner>, unconfirmed: Vec<Owner>) {
        let passed = listed.iter().take_while(|owner| !not_reached.contains(owner)).last();
        self.after = self.after.take().max(passed.cloned());
        self.pending = not_reached.into_iter().filter(|owner| !self.is_ahead(owner)).chain(unconfirmed).collect();
    }
}

impl Store {
    pub async fn sweep_position(&self, sweeper: &Owner) -> Result<Option<SweepPosition>> {
        self.table.get(&key(sweeper)).await?.map(|item| item.content()).transpose()
    }

    pub async fn set_sweep_position(
        &self,
        sweeper: &Owner,
        position: Option<&SweepPosition>,
        now: Timestamp,
    ) -> Result<()> {
        match position {
            Some(position) => self.put(key(sweeper), position, now).await,
            None => self.table.delete(&key(sweeper)).await,
        }
    }
}

fn key(sweeper: &Owner) -> Key {
    Key::new("sweep", sweeper)
}
