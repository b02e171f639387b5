//! Elastic Load Balancing v2: Application and Network Load Balancers. Unlike the other services, it is in every Region.
//!
//! Gateway Load Balancers, Lambda targets, trust stores, IP pools and changes of reserved capacity are not emulated.

mod actions;
mod attributes;
mod balancers;
mod certificates;
mod conditions;
mod health_check;
mod listeners;
mod load_balancer;
mod rules;
mod tags;
mod target_groups;
mod targets;
mod throttle;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::load_balancer::LoadBalancer;
pub use self::throttle::DescribeBuckets;

use self::target_groups::TargetGroup;
use super::acm::Acm;
use super::api::{Api, Context, ErrorCodes, Protocol, Reply, is_write, without_nulls};
use super::clock::Time;
use super::ec2::Ec2;
use super::ids::IdGenerator;
use super::input::Input;
use super::paging::Cursor;
use super::trail::{Record, in_lower_camel_case};
use super::world::World;
use super::{ACCOUNT, ApiError};

pub const API: Api = Api {
    name: "elasticloadbalancing",
    protocol: Protocol::Query { namespace: "http://elasticloadbalancing.amazonaws.com/doc/2015-12-01/" },
    errors: ErrorCodes { invalid: "ValidationError", throttled: "Throttling", internal: "InternalFailure" },
    perform,
};
/// Classic Load Balancers log under the same source, with another version.
const VERSION: &str = "2015-12-01";

type Pairs = BTreeMap<String, String>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Elb {
    mint: IdGenerator,
    /// By ARN, of all Regions, as are the others.
    load_balancers: BTreeMap<String, LoadBalancer>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    target_groups: BTreeMap<String, TargetGroup>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<String, Pairs>,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let input = super::query::structure(context.input.value);
    let context = &Context { input: Input::new(&input, API.errors.invalid), ..*context };
    if !is_write(context.operation) {
        return world.elb.read(context).map(without_nulls);
    }
    // A write works on a copy, so that one which is refused halfway changes nothing.
    let mut changed = world.elb.clone();
    let reply = changed.write(context, &world.ec2, &world.acm).map(without_nulls);
    if reply.is_ok() {
        world.elb = changed;
    }
    if context.caller.account() == ACCOUNT {
        world.trail.push(record(context, &reply));
    }
    reply
}

fn record(context: &Context, reply: &Reply) -> Record {
    // CloudTrail has the name of the error's shape, and not its code.
    let logged = reply.as_ref().map(in_lower_camel_case).map_err(|error| {
        let name = error.code.trim_end_matches("Error").trim_end_matches("Exception");
        ApiError { code: format!("{name}Exception"), ..error.clone() }
    });
    let request = in_lower_camel_case(context.input.value);
    Record::api_call(&API, context.operation, request, logged).in_region(context.region).of_version(VERSION)
}

impl Elb {
    fn read(&self, context: &Context) -> Reply {
        match context.operation {
            "DescribeLoadBalancers" => self.describe_load_balancers(context),
            "DescribeLoadBalancerAttributes" => self.describe_load_balancer_attributes(context),
            "DescribeCapacityReservation" => self.describe_capacity_reservation(context),
            "DescribeListeners" => self.describe_listeners(context),
            "DescribeListenerAttributes" => self.describe_listener_attributes(context),
            "DescribeListenerCertificates" => self.describe_listener_certificates(context),
            "DescribeRules" => self.describe_rules(context),
            "DescribeTargetGroups" => self.describe_target_groups(context),
            "DescribeTargetGroupAttributes" => self.describe_target_group_attributes(context),
            "DescribeTargetHealth" => self.describe_target_health(context),
            "DescribeTags" => self.describe_tags(context),
            other => Err(API.not_emulated(other)),
        }
    }

    fn write(&mut self, context: &Context, ec2: &Ec2, acm: &Acm) -> Reply {
        match context.operation {
            "CreateLoadBalancer" => self.create_load_balancer(context, ec2),
            "DeleteLoadBalancer" => self.delete_load_balancer(context),
            "SetSecurityGroups" => self.set_security_groups(context, ec2),
            "SetSubnets" => self.set_subnets(context),
            "SetIpAddressType" => self.set_ip_address_type(context),
            "ModifyLoadBalancerAttributes" => self.modify_load_balancer_attributes(context),
            "CreateListener" => self.create_listener(context, acm),
            "ModifyListener" => self.modify_listener(context, acm),
            "DeleteListener" => self.delete_listener(context),
            "ModifyListenerAttributes" => self.modify_listener_attributes(context),
            "AddListenerCertificates" => self.add_listener_certificates(context, acm),
            "RemoveListenerCertificates" => self.remove_listener_certificates(context),
            "CreateRule" => self.create_rule(context),
            "ModifyRule" => self.modify_rule(context),
            "DeleteRule" => self.delete_rule(context),
            "SetRulePriorities" => self.set_rule_priorities(context),
            "CreateTargetGroup" => self.create_target_group(context),
            "ModifyTargetGroup" => self.modify_target_group(context),
            "DeleteTargetGroup" => self.delete_target_group(context),
            "ModifyTargetGroupAttributes" => self.modify_target_group_attributes(context),
            "RegisterTargets" => self.register_targets(context),
            "DeregisterTargets" => self.deregister_targets(context),
            "AddTags" => self.add_tags(context),
            "RemoveTags" => self.remove_tags(context),
            other => Err(API.not_emulated(other)),
        }
    }

    pub fn is_unused(&self) -> bool {
        self.mint == IdGenerator::default() && self.load_balancers.is_empty()
    }

    pub fn settle(&mut self) {
        self.load_balancers.values_mut().for_each(|balancer| balancer.active_at = Time::LONG_AGO);
        self.target_groups.values_mut().for_each(TargetGroup::settle);
    }

    pub fn put(&mut self, balancer: LoadBalancer) {
        self.load_balancers.insert(balancer.arn.clone(), balancer);
    }

    pub fn all(&self) -> impl Iterator<Item = &LoadBalancer> {
        self.load_balancers.values()
    }

    pub fn active(&self, arn: &str, account: &str, region: &str, now: Time) -> Option<&LoadBalancer> {
        self.load_balancers.get(arn).filter(|balancer| balancer.is_in(account, region) && balancer.active_at <= now)
    }

    /// Those that the caller can see in the Region that it called.
    fn visible<'a>(&'a self, context: &Context) -> impl Iterator<Item = &'a LoadBalancer> {
        self.all().filter(|balancer| balancer.is_in(context.caller.account(), context.region))
    }

    fn find(&self, context: &Context, arn: &str) -> Result<&LoadBalancer, ApiError> {
        let is_local = load_balancer::Arn::parse(arn).is_some_and(|arn| arn.region == context.region);
        if !is_local {
            return Err(invalid(format!("'{arn}' is not a valid load balancer ARN")));
        }
        let found = self.load_balancers.get(arn).filter(|it| it.is_in(context.caller.account(), context.region));
        found.ok_or_else(|| not_found(arn))
    }

    /// The one that the call names.
    fn named_mut(&mut self, context: &Context) -> Result<&mut LoadBalancer, ApiError> {
        let arn: &str = context.input.required("LoadBalancerArn")?;
        self.find(context, arn)?;
        self.load_balancers.get_mut(arn).ok_or_else(|| not_found(arn))
    }
}

/// The query protocol's own code for an injected error, where it differs from the common one.
pub fn injected_code(status: u16) -> Option<&'static str> {
    match status {
        403 => Some("AccessDenied"),
        404 => Some("LoadBalancerNotFound"),
        _ => None,
    }
}

fn refusal(code: &str, message: impl Into<String>) -> ApiError {
    ApiError::new(400, code, message)
}

fn invalid(message: impl Into<String>) -> ApiError {
    refusal(API.errors.invalid, message)
}

fn not_found(name: &str) -> ApiError {
    refusal("LoadBalancerNotFound", format!("Load balancer '{name}' not found"))
}

/// The first value is the default.
fn choice<'a>(input: Input<'a>, member: &str, values: &[&'a str]) -> Result<&'a str, ApiError> {
    let value = input.optional(member)?.unwrap_or(values[0]);
    input.ensure(values.contains(&value), member, format_args!("must be one of {}", values.join(", ")))?;
    Ok(value)
}

/// Of a load balancer or a target group.
fn name(input: Input<'_>) -> Result<&str, ApiError> {
    let name = input.present("Name", input.text("Name", 1..=32)?)?;
    let well_formed = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') && name.trim_matches('-') == name;
    input.ensure(well_formed, "Name", "must be letters, digits and inner hyphens")?;
    Ok(name)
}

fn page(context: &Context, member: &str, items: &BTreeMap<String, Value>) -> Reply {
    let cursor = Cursor::read(context, "Marker", "PageSize", 400)?;
    Ok(cursor.page(cursor.entries(items), |_, item| item.clone()).into_reply(member, "NextMarker"))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
