//! What Global Accelerator holds for one owner, as plain data.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{AcceleratorSettings, GroupSettings, ListenerSettings, Tags};

#[derive(Debug)]
pub struct Live {
    /// The ARN that was looked up.
    pub arn: String,
    pub accelerator: Option<Accelerator>,
    /// Those that the spec names by ARN, and that Elastic Load Balancing says do not exist.
    pub gone_load_balancers: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct Accelerator {
    pub addresses: Addresses,
    pub settings: AcceleratorSettings,
    pub tags: Tags,
    pub listeners: Vec<Listener>,
}

/// The identifiers that clients use. They change when the accelerator is recreated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Addresses {
    pub arn: String,
    pub dns_name: Option<String>,
    pub ips: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Listener {
    pub arn: String,
    pub settings: ListenerSettings,
    pub groups: Vec<Group>,
}

impl Listener {
    pub fn group_in(&self, region: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.region == region)
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    pub arn: String,
    pub region: String,
    pub settings: GroupSettings,
    /// The endpoints that fail their health checks.
    pub unhealthy: BTreeSet<String>,
}
