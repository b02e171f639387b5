//! What a policy would have done in enforce mode with the drift in the journal.
//!
//! A check records the facts of each new drift. [`play`] hands them to the function that decides for real.

mod playback;
mod recorded;

pub use self::{
    playback::{Forecast, WouldBe, play},
    recorded::{RecordedCase, RecordedCheck},
};
