//! The state of every service. Its serde form is the snapshot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::accelerator::GlobalAccelerator;
use super::acm::Acm;
use super::clock::Time;
use super::cloudformation::CloudFormation;
use super::deployment::Deployment;
use super::dynamodb::Table;
use super::ec2::Ec2;
use super::eks::Endpoint;
use super::elb::Elb;
use super::event_history::EventHistory;
use super::lattice::Lattice;
use super::ram::Ram;
use super::sns::Published;
use super::tagging::TagSearch;
use super::trail::Record;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct World {
    pub lattice: Lattice,
    #[serde(default)]
    pub acm: Acm,
    #[serde(default)]
    pub ram: Ram,
    #[serde(default, skip_serializing_if = "GlobalAccelerator::is_unused")]
    pub global_accelerator: GlobalAccelerator,
    #[serde(default, skip_serializing_if = "Elb::is_unused")]
    pub elb: Elb,
    #[serde(default, skip_serializing_if = "Ec2::is_unused")]
    pub ec2: Ec2,
    #[serde(skip)]
    pub tag_search: TagSearch,
    #[serde(skip)]
    pub table: Table,
    /// The settings of the tables that stacks have created, by name.
    #[serde(skip)]
    pub other_tables: BTreeMap<String, Value>,
    #[serde(skip)]
    pub cloudformation: CloudFormation,
    #[serde(skip)]
    pub clusters: BTreeMap<String, Endpoint>,
    #[serde(skip)]
    pub deployment: Deployment,
    #[serde(skip)]
    pub published: Vec<Published>,
    #[serde(skip)]
    pub custom_events: Vec<Value>,
    #[serde(skip)]
    pub event_history: EventHistory,
    /// The CloudTrail records of the call in progress.
    #[serde(skip)]
    pub trail: Vec<Record>,
}

impl World {
    pub fn settle(&mut self) {
        self.lattice.advance(Time::END);
        self.lattice.tags.settle();
        self.ram.settle();
        self.global_accelerator.settle();
        self.elb.settle();
        self.cloudformation.settle();
    }

    pub fn restore(&mut self, mut saved: World) -> anyhow::Result<()> {
        saved.lattice.rebuild_indexes()?;
        let World { table, other_tables, cloudformation, clusters, deployment, .. } = std::mem::take(self);
        *self = World { table, other_tables, cloudformation, clusters, deployment, ..saved };
        Ok(())
    }
}
