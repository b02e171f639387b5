//! Time as an input, and the delays of AWS that decisions allow for.

use std::time::Duration;

use jiff::Timestamp;

/// How far CloudTrail's clock, and a read that trails a write, may be behind ours.
pub const CLOCK_SKEW: Duration = Duration::from_secs(10);
/// For how long a read that does not show our write may merely be lagging.
pub const MAX_READ_LAG: Duration = Duration::from_secs(5);
/// By then a call is in CloudTrail's event history.
pub const MAX_HISTORY_LAG: Duration = Duration::from_mins(15);

/// One reading of an invocation's clock.
#[derive(Clone, Copy)]
pub struct Time {
    pub now: Timestamp,
    /// Until the deadline.
    pub remaining: Duration,
    /// All that the invocation had.
    pub budget: Duration,
}

/// The time from `earlier` to `now`, or zero if clocks disagree about their order.
pub fn elapsed(earlier: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(earlier).try_into().unwrap_or_default()
}
