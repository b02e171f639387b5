//! How many sweeps in a row have had the same trouble.
//!
//! An alarm cannot count them: it sees periods of a fixed length, which may hold no sweep or those of other clusters.

use serde::{Deserialize, Serialize};

use crate::report::Measure;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Streaks {
    unknown_owners: usize,
    undelivered_notifications: usize,
}

impl Streaks {
    /// Each count is `None` if the sweep cannot tell, which neither lengthens nor ends that streak.
    pub fn after(mut self, unknown: Option<usize>, undelivered: Option<usize>) -> (Self, Vec<Measure>) {
        let mut measures = Vec::new();
        for (name, streak, count) in [
            ("UnknownOwnersStreak", &mut self.unknown_owners, unknown),
            ("UndeliveredNotificationsStreak", &mut self.undelivered_notifications, undelivered),
        ] {
            match count {
                None => {}
                Some(0) => *streak = 0,
                Some(_) => {
                    *streak += 1;
                    measures.push(Measure::Count(name, *streak));
                }
            }
        }
        (self, measures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_good_sweep_ends_a_streak_and_one_that_cannot_tell_does_not() {
        let mut streaks = Streaks::default();
        let lengths = [Some(3), None, Some(1), Some(0), Some(1)].map(|unknown| {
            streaks = streaks.after(unknown, Some(0)).0;
            streaks.unknown_owners
        });
        assert_eq!(lengths, [1, 1, 2, 0, 1]);
    }
}
