//! The calls to Lattice, RAM, ACM and the Tagging API. The SDK's types stay in this module.

mod convert;
mod read;
#[cfg(test)]
mod recorded_replies;
mod request_duration;
mod write;

use aws_config::SdkConfig;
pub use read::{GroupSummary, Summary, TagIndex};
use undrift_platform::aws::without_retries;

pub const CONCURRENT_TAG_READS: usize = 8;

pub struct Api {
    lattice: aws_sdk_vpclattice::Client,
    /// For updates.
    lattice_once: aws_sdk_vpclattice::Client,
    ram: aws_sdk_ram::Client,
    acm: aws_sdk_acm::Client,
    tagging: aws_sdk_resourcegroupstagging::Client,
}

impl Api {
    pub fn new(config: &SdkConfig) -> Self {
        Self {
            lattice: aws_sdk_vpclattice::Client::new(config),
            lattice_once: aws_sdk_vpclattice::Client::new(&without_retries(config)),
            ram: aws_sdk_ram::Client::new(config),
            acm: aws_sdk_acm::Client::new(config),
            tagging: aws_sdk_resourcegroupstagging::Client::new(config),
        }
    }
}
