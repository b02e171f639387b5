//! The targets of a group. One that is deregistered drains for a while, and is then gone.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::target_groups::TargetGroup;
use super::{Elb, invalid, refusal};
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply};
use crate::aws::clock::Time;
use crate::aws::ec2::is_in_vpc;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    id: String,
    port: u16,
    zone: Option<String>,
    #[serde(skip)]
    gone_at: Option<Time>,
}

impl Target {
    fn is(&self, other: &Target) -> bool {
        self.id == other.id && self.port == other.port
    }

    fn render(&self, state: &str, reason: Option<&str>) -> Value {
        json!({
            "Target": {"Id": self.id, "Port": self.port, "AvailabilityZone": self.zone},
            "HealthCheckPort": self.port.to_string(),
            "TargetHealth": {"State": state, "Reason": reason},
        })
    }
}

impl TargetGroup {
    pub fn settle(&mut self) {
        self.targets.retain(|target| target.gone_at.is_none());
    }

    fn named_targets(&self, context: &Context) -> Result<Vec<Target>, ApiError> {
        let mut targets = Vec::new();
        for target in context.input.items("Targets", 1..=1000)? {
            let id: String = target.required("Id")?;
            let fits = match self.target_type.as_str() {
                "ip" => id.parse::<IpAddr>().is_ok_and(|it| it.is_ipv6() == (self.ip_address_type == "ipv6")),
                "instance" => id.starts_with("i-"),
                _ => id.contains(":loadbalancer/app/"),
            };
            if !fits {
                return Err(refusal("InvalidTarget", format!("'{id}' is not a target of type {}", self.target_type)));
            }
            let port = target.number("Port", 1..=u16::MAX)?.unwrap_or(self.port);
            targets.push(Target { id, port, zone: target.optional("AvailabilityZone")?, gone_at: None });
        }
        Ok(targets)
    }
}

impl Elb {
    pub(super) fn register_targets(&mut self, context: &Context) -> Reply {
        let group = self.named_group_mut(context)?;
        for target in group.named_targets(context)? {
            if target.id.parse().is_ok_and(|address| !is_in_vpc(address)) && target.zone.as_deref() != Some("all") {
                return Err(invalid(format!("'{}' is outside the VPC, so its zone must be 'all'", target.id)));
            }
            group.targets.retain(|other| !other.is(&target));
            group.targets.push(target);
        }
        Ok(json!({}))
    }

    pub(super) fn deregister_targets(&mut self, context: &Context) -> Reply {
        let group = self.named_group_mut(context)?;
        let leaving = group.named_targets(context)?;
        group.targets.retain(|target| target.gone_at.is_none_or(|time| time > context.now));
        for target in group.targets.iter_mut().filter(|target| leaving.iter().any(|it| it.is(target))) {
            target.gone_at.get_or_insert(context.now + context.options.draining);
        }
        Ok(json!({}))
    }

    pub(super) fn describe_target_health(&self, context: &Context) -> Reply {
        let arn: &str = context.input.required("TargetGroupArn")?;
        let (group, is_used) = (self.find_group(context, arn)?, self.users_of_groups().contains_key(arn));
        let present = Vec::from_iter(group.targets.iter().filter(|it| it.gone_at.is_none_or(|at| at > context.now)));
        let describe = |asked: &Target| match present.iter().find(|target| target.is(asked)) {
            None => asked.render("unused", Some("Target.NotRegistered")),
            Some(it) if it.gone_at.is_some() => it.render("draining", Some("Target.DeregistrationInProgress")),
            Some(it) if !is_used => it.render("unused", Some("Target.NotInUse")),
            Some(it) if context.unhealthy.contains(arn) => it.render("unhealthy", Some("Target.FailedHealthChecks")),
            Some(it) => it.render("healthy", None),
        };
        let described: Vec<Value> = if context.input.has("Targets") {
            group.named_targets(context)?.iter().map(describe).collect()
        } else {
            present.iter().copied().map(describe).collect()
        };
        Ok(json!({"TargetHealthDescriptions": described}))
    }
}
