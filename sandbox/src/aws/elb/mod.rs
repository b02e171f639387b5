//! The parts of Elastic Load Balancing v2 that accelerators need. Unlike the other services, it is in every Region.
//!
//! Target groups, rules, subnets and certificates are not emulated, and its calls leave no CloudTrail events.

mod create;
mod describe;
mod load_balancer;
mod throttle;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::load_balancer::LoadBalancer;
pub use self::throttle::DescribeBuckets;

use super::ApiError;
use super::api::{Api, Context, ErrorCodes, Protocol, Reply, without_nulls};
use super::clock::Time;
use super::ids::IdGenerator;
use super::input::Input;
use super::world::World;

pub const API: Api = Api {
    name: "elasticloadbalancing",
    protocol: Protocol::Query { namespace: "http://elasticloadbalancing.amazonaws.com/doc/2015-12-01/" },
    errors: ErrorCodes { invalid: "ValidationError", throttled: "Throttling", internal: "InternalFailure" },
    perform,
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Elb {
    mint: IdGenerator,
    /// By ARN, of all Regions.
    load_balancers: BTreeMap<String, LoadBalancer>,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let input = super::query::structure(context.input.value);
    let context = &Context { input: Input::new(&input, API.errors.invalid), ..*context };
    let reply = match context.operation {
        "DescribeLoadBalancers" => world.elb.describe_load_balancers(context),
        "DescribeListeners" => world.elb.describe_listeners(context),
        "CreateLoadBalancer" => world.elb.create_load_balancer(context),
        "CreateListener" => world.elb.create_listener(context),
        "DeleteLoadBalancer" => world.elb.delete_load_balancer(context),
        other => Err(API.not_emulated(other)),
    };
    reply.map(without_nulls)
}

impl Elb {
    pub fn is_unused(&self) -> bool {
        self.mint == IdGenerator::default() && self.load_balancers.is_empty()
    }

    pub fn settle(&mut self) {
        self.load_balancers.values_mut().for_each(|balancer| balancer.active_at = Time::LONG_AGO);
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
            return Err(refusal(API.errors.invalid, format!("'{arn}' is not a valid load balancer ARN")));
        }
        let found = self.load_balancers.get(arn).filter(|it| it.is_in(context.caller.account(), context.region));
        found.ok_or_else(|| not_found(arn))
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

fn refusal(code: &str, message: String) -> ApiError {
    ApiError::new(400, code, message)
}

fn not_found(name: &str) -> ApiError {
    refusal("LoadBalancerNotFound", format!("Load balancer '{name}' not found"))
}
