//! The request units that on-demand DynamoDB would bill.

use crate::aws::input::Input;

const READ_UNIT_BYTES: usize = 4096;
const WRITE_UNIT_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TableUnits {
    pub read: f64,
    pub written: f64,
}

impl TableUnits {
    /// `bytes` is the size of all the items that the call went through.
    pub(super) fn add_read(&mut self, input: Input, bytes: usize) {
        let price = if input.value["ConsistentRead"] == true { 1.0 } else { 0.5 };
        self.read += price * bytes.div_ceil(READ_UNIT_BYTES).max(1) as f64;
    }

    /// `bytes` is the larger of the old item and the new one. A failed condition is billed too.
    pub(super) fn add_write(&mut self, bytes: usize) {
        self.written += bytes.div_ceil(WRITE_UNIT_BYTES).max(1) as f64;
    }
}
