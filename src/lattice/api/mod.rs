//! The calls to Lattice, RAM and ACM. The SDK's types stay in this module.

mod convert;
mod read;
mod write;

use aws_config::SdkConfig;

pub use read::{GroupSummary, Summary};

pub const CONCURRENT_TAG_READS: usize = 8;

pub struct Api {
    lattice: aws_sdk_vpclattice::Client,
    ram: aws_sdk_ram::Client,
    acm: aws_sdk_acm::Client,
}

impl Api {
    pub fn new(config: &SdkConfig) -> Self {
        Self {
            lattice: aws_sdk_vpclattice::Client::new(config),
            ram: aws_sdk_ram::Client::new(config),
            acm: aws_sdk_acm::Client::new(config),
        }
    }
}
