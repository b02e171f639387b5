//! Lattice as it was a moment ago, for reads that trail writes.

use std::collections::VecDeque;
use std::time::Duration;

use super::clock::Time;
use super::lattice::Lattice;

/// The state before each recent write, oldest first, with the time until which reads see it.
#[derive(Clone, Default)]
pub struct EarlierStates(VecDeque<(Time, Lattice)>);

impl EarlierStates {
    pub fn keep(&mut self, before_write: &Lattice, now: Time, lag: Duration) {
        if !lag.is_zero() {
            self.0.push_back((now + lag, before_write.clone()));
        }
    }

    /// `None` if reads have caught up.
    pub fn visible_at(&mut self, now: Time) -> Option<Lattice> {
        self.0.retain(|(until, _)| now < *until);
        let (_, lattice) = self.0.front_mut()?;
        lattice.advance(now);
        Some(lattice.clone())
    }
}
