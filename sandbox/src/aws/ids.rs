//! Ids that look random but repeat from run to run.

use serde::{Deserialize, Serialize};

/// Counts the ids handed out so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IdGenerator(u64);

impl IdGenerator {
    /// Sixteen hex digits that were not given before, in no useful order: AWS's lists promise none.
    pub fn hex(&mut self) -> String {
        format!("{:016x}", self.draw())
    }

    pub fn uuid(&mut self) -> String {
        uuid::Uuid::from_u64_pair(self.draw(), self.draw()).to_string()
    }

    /// Multiplying by an odd number is one-to-one, so no value comes twice.
    fn draw(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(1);
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}
