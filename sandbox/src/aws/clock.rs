//! Time as the emulation sees it.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Follows tokio's clock from a wall-clock start, so pausing that clock pauses the emulation.
pub struct Clock {
    anchor: Time,
    started: Instant,
}

impl Clock {
    pub fn start(at: Timestamp) -> Clock {
        Clock { anchor: Time(at.as_millisecond()), started: Instant::now() }
    }

    pub fn now(&self) -> Time {
        self.anchor + self.started.elapsed()
    }
}

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(i64);

impl Time {
    /// The start of 2024: the date of whatever a snapshot restores, and a deadline that has passed.
    pub const LONG_AGO: Time = Time(1_704_067_200_000);
    pub const END: Time = Time(i64::MAX);

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }

    pub fn iso(self) -> String {
        self.timestamp().to_string()
    }

    pub fn whole_seconds(self) -> Time {
        Time(self.0 - self.0 % 1000)
    }

    pub fn epoch_seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Default for Time {
    fn default() -> Time {
        Time::LONG_AGO
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

/// When a resource was created and last changed. Snapshots leave these out, to stay stable.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timestamps {
    pub created: Time,
    pub updated: Time,
}

impl Timestamps {
    pub fn new(now: Time) -> Timestamps {
        Timestamps { created: now, updated: now }
    }
}
