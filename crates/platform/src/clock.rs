//! The time of day and the time left, for one invocation.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tokio::time::Instant;
use undrift_core::{
    failure::{Failure, Result},
    time::Time,
};

/// Reserved before the deadline, to save progress, release locks and report.
const RESERVE: Duration = Duration::from_secs(5);

/// Runs on Tokio's clock. Make one per invocation: Lambda freezes the process in between.
#[derive(Clone, Copy)]
pub struct Clock {
    started_at: Timestamp,
    started: Instant,
    budget: Duration,
}

impl Clock {
    pub fn until(deadline: SystemTime) -> Self {
        Self::new(Timestamp::now(), deadline.duration_since(SystemTime::now()).unwrap_or_default())
    }

    pub fn new(started_at: Timestamp, allowed: Duration) -> Self {
        Self { started_at, started: Instant::now(), budget: allowed - RESERVE.min(allowed / 4) }
    }

    /// A clock with this share of the remaining time.
    pub fn part(self, share: f64) -> Self {
        Self { started_at: self.now(), started: Instant::now(), budget: self.remaining().mul_f64(share) }
    }

    pub fn now(&self) -> Timestamp {
        self.started_at + self.started.elapsed()
    }

    pub fn budget(&self) -> Duration {
        self.budget
    }

    pub fn remaining(&self) -> Duration {
        self.budget.saturating_sub(self.started.elapsed())
    }

    pub fn time(&self) -> Time {
        Time { now: self.now(), remaining: self.remaining(), budget: self.budget }
    }

    /// Gives up on `work` when the time is spent.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.remaining(), work)
            .await
            .unwrap_or_else(|_| Err(Failure::no_answer("the invocation ran out of time; the next sweep tries again")))
    }
}
