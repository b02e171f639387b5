//! The token bucket that an account's Describe calls share in each Region.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::aws::clock::Time;

const BUCKET_SIZE: u32 = 40;
const REFILL_INTERVAL: Duration = Duration::from_millis(100);

/// When each bucket will be full again.
#[derive(Default)]
pub struct DescribeBuckets(BTreeMap<(&'static str, String), Time>);

impl DescribeBuckets {
    /// Says whether there was a token to take.
    pub fn take(&mut self, account: &'static str, region: &str, now: Time) -> bool {
        let full_at = self.0.entry((account, region.to_owned())).or_insert(now);
        let after = now.max(*full_at) + REFILL_INTERVAL;
        let has_token = after <= now + REFILL_INTERVAL * BUCKET_SIZE;
        if has_token {
            *full_at = after;
        }
        has_token
    }
}
