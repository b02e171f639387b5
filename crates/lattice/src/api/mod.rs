//! The calls to Lattice, RAM, ACM and the Tagging API. The SDK's types stay in this module.

mod convert;
mod read;
#[cfg(test)]
mod recorded_replies;
mod request_duration;
mod tag_index;
mod write;

use aws_config::SdkConfig;
pub use read::{GroupSummary, Summary};
pub use tag_index::TagIndex;
use undrift_platform::aws::{Lazy, lazy, without_retries};

pub const CONCURRENT_TAG_READS: usize = 8;

pub struct Api {
    lattice: Lazy<aws_sdk_vpclattice::Client>,
    /// For updates.
    lattice_once: Lazy<aws_sdk_vpclattice::Client>,
    ram: Lazy<aws_sdk_ram::Client>,
    acm: Lazy<aws_sdk_acm::Client>,
    tagging: Lazy<aws_sdk_resourcegroupstagging::Client>,
}

impl Api {
    pub fn new(config: &SdkConfig) -> Self {
        Self {
            lattice: lazy(config, aws_sdk_vpclattice::Client::new),
            lattice_once: lazy(&without_retries(config), aws_sdk_vpclattice::Client::new),
            ram: lazy(config, aws_sdk_ram::Client::new),
            acm: lazy(config, aws_sdk_acm::Client::new),
            tagging: lazy(config, aws_sdk_resourcegroupstagging::Client::new),
        }
    }
}
