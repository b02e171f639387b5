//! EC2: security groups, and the reads of one VPC that the Load Balancer Controller makes.
//!
//! A call in process has the names of the wire, such as `Filter` and `securityGroupInfo`, and not those of an SDK.

mod filters;
mod groups;
mod network;
mod rules;
mod tags;
mod trail;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::network::{SUBNETS, Subnet, is_in_vpc};

use self::groups::Group;
use super::api::{Api, Context, ErrorCodes, Protocol, Reply, is_write, without_nulls};
use super::elb::Elb;
use super::ids::IdGenerator;
use super::input::Input;
use super::world::World;
use super::{ACCOUNT, ApiError};

pub const API: Api = Api {
    name: "ec2",
    protocol: Protocol::Ec2 { namespace: "http://ec2.amazonaws.com/doc/2016-11-15/" },
    errors: ErrorCodes {
        invalid: "InvalidParameterValue",
        throttled: "RequestLimitExceeded",
        internal: "InternalError",
    },
    perform,
};

/// The VPC's default group.
pub const DEFAULT_SECURITY_GROUP: &str = "sg-0a1b2c3d4e5f60718";
/// The group that EKS makes for a cluster, and gives to its pods.
pub const CLUSTER_SECURITY_GROUP: &str = "sg-0c1b2c3d4e5f60718";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ec2 {
    mint: IdGenerator,
    /// By id.
    groups: BTreeMap<String, Group>,
}

impl Default for Ec2 {
    fn default() -> Ec2 {
        Ec2 { mint: IdGenerator::default(), groups: groups::initial() }
    }
}

fn perform(world: &mut World, context: &Context) -> Reply {
    if context.caller.account() != ACCOUNT {
        return Err(API.not_emulated("for another account"));
    }
    let input = super::query::structure(context.input.value);
    let context = &Context { input: Input::new(&input, API.errors.invalid), ..*context };
    // A write works on a copy, so that one which is refused halfway changes nothing.
    let mut changed = is_write(context.operation).then(|| world.ec2.clone());
    let reply = match &mut changed {
        _ if input["DryRun"] == true => {
            Err(ApiError::new(412, "DryRunOperation", "Request would have succeeded, but DryRun flag is set."))
        }
        Some(changed) => changed.write(context, &world.elb).map(without_nulls),
        None => world.ec2.read(context).map(without_nulls),
    };
    if let Some(changed) = changed {
        world.trail.push(trail::record(context, &reply));
        if reply.is_ok() {
            world.ec2 = changed;
        }
    }
    reply
}

impl Ec2 {
    fn read(&self, context: &Context) -> Reply {
        match context.operation {
            "DescribeSecurityGroups" => self.describe_groups(context),
            "DescribeSecurityGroupRules" => self.describe_rules(context),
            "DescribeVpcs" => network::describe_vpcs(context),
            "DescribeSubnets" => network::describe_subnets(context),
            "DescribeAvailabilityZones" => network::describe_zones(context),
            "DescribeNetworkInterfaces" => network::describe_interfaces(context),
            other => Err(API.not_emulated(other)),
        }
    }

    fn write(&mut self, context: &Context, elb: &Elb) -> Reply {
        let (input, is_egress) = (context.input, context.operation.ends_with("Egress"));
        match context.operation {
            "CreateSecurityGroup" => self.create_group(input),
            "DeleteSecurityGroup" => self.delete_group(input, elb),
            "AuthorizeSecurityGroupIngress" | "AuthorizeSecurityGroupEgress" => self.authorize(input, is_egress),
            "RevokeSecurityGroupIngress" | "RevokeSecurityGroupEgress" => self.revoke(input, is_egress),
            "ModifySecurityGroupRules" => self.modify_rules(input),
            "CreateTags" => self.create_tags(input),
            "DeleteTags" => self.delete_tags(input),
            other => Err(API.not_emulated(other)),
        }
    }

    pub fn is_unused(&self) -> bool {
        *self == Ec2::default()
    }

    pub fn has_group(&self, id: &str) -> bool {
        self.groups.contains_key(id)
    }
}

/// EC2's own status and code for an injected error, where they differ from the common ones.
pub fn injected(status: u16) -> Option<(u16, &'static str)> {
    match status {
        403 => Some((403, "UnauthorizedOperation")),
        404 => Some((400, "InvalidGroup.NotFound")),
        429 => Some((503, API.errors.throttled)),
        _ => None,
    }
}

fn refusal(code: &str, message: impl Into<String>) -> ApiError {
    ApiError::new(400, code, message)
}

/// A list of structures that the call may leave out.
fn listed<'a>(input: Input<'a>, member: &str) -> Result<Vec<Input<'a>>, ApiError> {
    if input.has(member) { input.items(member, 0..=1000) } else { Ok(Vec::new()) }
}
