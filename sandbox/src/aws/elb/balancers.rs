//! The calls on a load balancer itself. As in AWS, repeating a create or a delete is not an error.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Elb, LoadBalancer, choice, invalid, name, not_found, page, refusal};
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply};
use crate::aws::ec2::{Ec2, Subnet};
use crate::aws::input::Input;

impl Elb {
    /// Naming one that does not exist fails the whole call.
    pub(super) fn describe_load_balancers(&self, context: &Context) -> Reply {
        let input = context.input;
        let arns: Vec<&str> = input.list("LoadBalancerArns", 0..=20)?.unwrap_or_default();
        let names: Vec<&str> = input.or_default("Names")?;
        input.ensure(arns.is_empty() || names.is_empty(), "Names", "cannot be combined with LoadBalancerArns")?;
        let named = |name: &str| self.visible(context).find(|it| it.name() == name).ok_or_else(|| not_found(name));
        let asked = arns.into_iter().map(|arn| self.find(context, arn)).chain(names.into_iter().map(named));
        let mut found: Vec<&LoadBalancer> = asked.collect::<Result<_, _>>()?;
        if found.is_empty() {
            found.extend(self.visible(context));
        }
        let found = found.into_iter().map(|balancer| (balancer.arn.clone(), balancer.render(context.now)));
        page(context, "LoadBalancers", &found.collect())
    }

    pub(super) fn describe_capacity_reservation(&self, context: &Context) -> Reply {
        self.find(context, context.input.required("LoadBalancerArn")?)?;
        Ok(json!({"CapacityReservationState": [], "DecreaseRequestsRemaining": 2}))
    }

    pub(super) fn create_load_balancer(&mut self, context: &Context, ec2: &Ec2) -> Reply {
        let input = context.input;
        let name = name(input)?;
        input.ensure(!name.starts_with("internal-"), "Name", "must not start with internal-")?;
        let kind = if choice(input, "Type", &["application", "network"])? == "network" { "net" } else { "app" };

        let (region, account, id) = (context.region, context.caller.account(), self.mint.hex());
        let arn = format!("arn:aws:elasticloadbalancing:{region}:{account}:loadbalancer/{kind}/{name}/{id}");
        let mut new = LoadBalancer::new(&arn, "", &[]).ok_or_else(|| input.invalid("Region", "is not a Region"))?;
        new.internal = choice(input, "Scheme", &["internet-facing", "internal"])? == "internal";
        new.dual_stack = is_dual_stack(input)?;
        new.subnets = subnets(input, &new)?;
        let security_groups = security_groups(input, ec2)?;
        // An Application Load Balancer that is given none gets the VPC's default group.
        if !security_groups.is_empty() || !new.is_application() {
            new.security_groups = security_groups;
        }
        (new.dns_name, new.created, new.active_at) = (new.usual_dns_name(), context.now, context.transition_end());

        let settings = |it: &LoadBalancer| {
            (it.is_application(), it.internal, it.dual_stack, it.security_groups.clone(), it.subnets.clone())
        };
        if let Some(other) = self.visible(context).find(|other| other.name() == name) {
            if settings(other) != settings(&new) {
                return Err(refusal("DuplicateLoadBalancerName", format!("'{name}' exists with other settings")));
            }
            return Ok(json!({"LoadBalancers": [other.render(context.now)]}));
        }
        let rendered = new.render(context.now);
        self.put(new);
        self.tag(&arn, input)?;
        Ok(json!({"LoadBalancers": [rendered]}))
    }

    /// As in AWS, it can be deleted while an accelerator uses it. Its listeners go with it, and its target groups stay.
    pub(super) fn delete_load_balancer(&mut self, context: &Context) -> Reply {
        let arn: &str = context.input.required("LoadBalancerArn")?;
        match self.find(context, arn) {
            Ok(found) if found.attributes.get("deletion_protection.enabled").is_some_and(|it| it == "true") => {
                let message = format!("Load balancer '{arn}' cannot be deleted because deletion protection is enabled");
                return Err(refusal("OperationNotPermitted", message));
            }
            Ok(_) => drop(self.load_balancers.remove(arn)),
            Err(error) if error.code == "LoadBalancerNotFound" => {}
            Err(error) => return Err(error),
        }
        self.forget_tags_under(arn);
        Ok(json!({}))
    }

    pub(super) fn set_security_groups(&mut self, context: &Context, ec2: &Ec2) -> Reply {
        const ON_PRIVATE_LINK: &str = "EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic";
        let (input, balancer) = (context.input, self.named_mut(context)?);
        if balancer.security_groups.is_empty() {
            let message = "A Network Load Balancer that was created without security groups cannot have any";
            return Err(refusal("InvalidConfigurationRequest", message));
        }
        balancer.security_groups = security_groups(input, ec2)?;
        input.ensure(!balancer.security_groups.is_empty(), "SecurityGroups", "must not be empty")?;
        if input.has(ON_PRIVATE_LINK) {
            input.ensure(!balancer.is_application(), ON_PRIVATE_LINK, "is only for Network Load Balancers")?;
            balancer.rules_on_private_link = Some(choice(input, ON_PRIVATE_LINK, &["on", "off"])?.to_owned());
        }
        Ok(json!({"SecurityGroupIds": balancer.security_groups, ON_PRIVATE_LINK: balancer.rules_on_private_link}))
    }

    pub(super) fn set_subnets(&mut self, context: &Context) -> Reply {
        let (input, balancer) = (context.input, self.named_mut(context)?);
        balancer.subnets = subnets(input, balancer)?;
        if input.has("IpAddressType") {
            balancer.dual_stack = is_dual_stack(input)?;
        }
        let rendered = balancer.render(context.now);
        Ok(json!({"AvailabilityZones": rendered["AvailabilityZones"], "IpAddressType": rendered["IpAddressType"]}))
    }

    pub(super) fn set_ip_address_type(&mut self, context: &Context) -> Reply {
        let kind: &str = context.input.required("IpAddressType")?;
        self.named_mut(context)?.dual_stack = is_dual_stack(context.input)?;
        Ok(json!({"IpAddressType": kind}))
    }
}

fn is_dual_stack(input: Input) -> Result<bool, ApiError> {
    Ok(choice(input, "IpAddressType", &["ipv4", "dualstack"])? == "dualstack")
}

fn security_groups(input: Input, ec2: &Ec2) -> Result<Vec<String>, ApiError> {
    let ids: Vec<String> = input.list("SecurityGroups", 0..=5)?.unwrap_or_default();
    match ids.iter().find(|id| !ec2.has_group(id)) {
        Some(id) => Err(refusal("InvalidSecurityGroup", format!("Security group '{id}' does not exist"))),
        None => Ok(ids),
    }
}

fn subnets(input: Input, balancer: &LoadBalancer) -> Result<BTreeSet<String>, ApiError> {
    let mut ids: Vec<String> = input.or_default("Subnets")?;
    if input.has("SubnetMappings") {
        input.ensure(ids.is_empty(), "Subnets", "cannot be combined with SubnetMappings")?;
        for mapping in input.items("SubnetMappings", 0..=usize::MAX)? {
            ids.push(mapping.required("SubnetId")?);
        }
    }
    let mut zones = BTreeSet::new();
    for id in &ids {
        let subnet =
            Subnet::with_id(id).ok_or_else(|| refusal("SubnetNotFound", format!("Subnet '{id}' not found")))?;
        if !zones.insert(subnet.zone) {
            let message = "A load balancer cannot be attached to multiple subnets in the same Availability Zone";
            return Err(refusal("InvalidConfigurationRequest", message));
        }
    }
    let least = if balancer.is_application() { 2 } else { 1 };
    if zones.len() < least {
        return Err(invalid(format!("Subnets in at least {least} Availability Zones must be specified")));
    }
    Ok(ids.into_iter().collect())
}
