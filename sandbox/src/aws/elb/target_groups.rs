//! Target groups. One belongs to the load balancer whose actions forward to it, if there is one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::listeners::NETWORK_PROTOCOLS;
use super::targets::Target;
use super::{Elb, Pairs, actions, choice, health_check, invalid, name, page, refusal};
use crate::aws::api::{Context, Reply};
use crate::aws::{ApiError, VPC};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TargetGroup {
    name: String,
    pub protocol: String,
    /// Only for HTTP and HTTPS.
    pub protocol_version: Option<String>,
    pub port: u16,
    pub target_type: String,
    pub ip_address_type: String,
    health_check: Value,
    /// Those that have been set.
    pub attributes: Pairs,
    pub targets: Vec<Target>,
}

impl TargetGroup {
    fn render(&self, arn: &str, user: Option<&&str>) -> Value {
        let mut rendered = json!({
            "TargetGroupArn": arn,
            "TargetGroupName": self.name,
            "Protocol": self.protocol,
            "ProtocolVersion": self.protocol_version,
            "Port": self.port,
            "VpcId": VPC,
            "TargetType": self.target_type,
            "IpAddressType": self.ip_address_type,
            "LoadBalancerArns": Vec::from_iter(user),
        });
        json_patch::merge(&mut rendered, &self.health_check);
        rendered
    }
}

impl Elb {
    /// The ARN of the load balancer that uses each group, by the group's.
    pub(super) fn users_of_groups(&self) -> BTreeMap<&str, &str> {
        let mut users = BTreeMap::new();
        for balancer in self.all() {
            for listener in balancer.listener_settings.values() {
                let lists = listener.rules.values().map(|rule| &rule.actions).chain([&listener.default_actions]);
                users.extend(lists.flat_map(|list| actions::groups_of(list)).map(|group| (group, balancer.arn())));
            }
        }
        users
    }

    pub(super) fn find_group(&self, context: &Context, arn: &str) -> Result<&TargetGroup, ApiError> {
        if !arn.starts_with(&arn_prefix(context)) {
            return Err(invalid(format!("'{arn}' is not a valid target group ARN")));
        }
        self.target_groups.get(arn).ok_or_else(|| not_found(arn))
    }

    pub(super) fn named_group_mut(&mut self, context: &Context) -> Result<&mut TargetGroup, ApiError> {
        let arn: &str = context.input.required("TargetGroupArn")?;
        self.find_group(context, arn)?;
        self.target_groups.get_mut(arn).ok_or_else(|| not_found(arn))
    }

    fn visible_groups(&self, context: &Context) -> Vec<(&String, &TargetGroup)> {
        let prefix = arn_prefix(context);
        self.target_groups.iter().filter(|(arn, _)| arn.starts_with(&prefix)).collect()
    }

    pub(super) fn describe_target_groups(&self, context: &Context) -> Reply {
        let (input, users, mut found) = (context.input, self.users_of_groups(), self.visible_groups(context));
        let filters = ["LoadBalancerArn", "TargetGroupArns", "Names"].into_iter().filter(|member| input.has(member));
        input.ensure(filters.count() <= 1, "Names", "only one of a load balancer, ARNs and names can be given")?;
        if let Some(parent) = input.optional("LoadBalancerArn")? {
            self.find(context, parent)?;
            found.retain(|(arn, _)| users.get(arn.as_str()) == Some(&parent));
        }
        if let Some(arns) = input.list::<&str>("TargetGroupArns", 1..=20)? {
            arns.iter().try_for_each(|arn| self.find_group(context, arn).map(drop))?;
            found.retain(|(arn, _)| arns.contains(&arn.as_str()));
        }
        if let Some(names) = input.list::<&str>("Names", 1..=20)? {
            found.retain(|(_, group)| names.contains(&group.name.as_str()));
            if let Some(name) = names.iter().find(|name| found.iter().all(|(_, group)| group.name != **name)) {
                return Err(not_found(name));
            }
        }
        let found = found.into_iter().map(|(arn, group)| (arn.clone(), group.render(arn, users.get(arn.as_str()))));
        page(context, "TargetGroups", &found.collect())
    }

    pub(super) fn create_target_group(&mut self, context: &Context) -> Reply {
        let input = context.input;
        let protocol: &str = input.required("Protocol")?;
        let is_application = matches!(protocol, "HTTP" | "HTTPS");
        input.ensure(is_application || NETWORK_PROTOCOLS.contains(&protocol), "Protocol", "is not a protocol")?;
        input.ensure(
            is_application || !input.has("ProtocolVersion"),
            "ProtocolVersion",
            "is only for HTTP and HTTPS",
        )?;
        input.ensure(input.required::<&str>("VpcId")? == VPC, "VpcId", "is not found")?;
        let version = Some(choice(input, "ProtocolVersion", &["HTTP1", "HTTP2", "GRPC"])?).filter(|_| is_application);
        let new = TargetGroup {
            name: name(input)?.to_owned(),
            protocol: protocol.to_owned(),
            protocol_version: version.map(str::to_owned),
            port: input.present("Port", input.number("Port", 1..=u16::MAX)?)?,
            target_type: choice(input, "TargetType", &["instance", "ip", "alb"])?.to_owned(),
            ip_address_type: choice(input, "IpAddressType", &["ipv4", "ipv6"])?.to_owned(),
            health_check: health_check::changed(health_check::default_for(is_application), input, version)?,
            attributes: Pairs::new(),
            targets: Vec::new(),
        };
        if let Some((arn, other)) = self.visible_groups(context).into_iter().find(|(_, it)| it.name == new.name) {
            if other.render(arn, None) != new.render(arn, None) {
                return Err(refusal("DuplicateTargetGroupName", format!("'{}' exists with other settings", new.name)));
            }
            return Ok(json!({"TargetGroups": [other.render(arn, self.users_of_groups().get(arn.as_str()))]}));
        }
        let arn = format!("{}{}/{}", arn_prefix(context), new.name, self.mint.hex());
        let rendered = new.render(&arn, None);
        self.tag(&arn, input)?;
        self.target_groups.insert(arn, new);
        Ok(json!({"TargetGroups": [rendered]}))
    }

    pub(super) fn modify_target_group(&mut self, context: &Context) -> Reply {
        let (input, group) = (context.input, self.named_group_mut(context)?);
        group.health_check =
            health_check::changed(group.health_check.take(), input, group.protocol_version.as_deref())?;
        let arn: &str = input.required("TargetGroupArn")?;
        Ok(json!({"TargetGroups": [self.find_group(context, arn)?.render(arn, self.users_of_groups().get(arn))]}))
    }

    /// Deleting one that is gone is not an error.
    pub(super) fn delete_target_group(&mut self, context: &Context) -> Reply {
        let arn: &str = context.input.required("TargetGroupArn")?;
        context.input.ensure(arn.starts_with(&arn_prefix(context)), "TargetGroupArn", "is not a target group ARN")?;
        if self.users_of_groups().contains_key(arn) {
            let message = format!("Target group '{arn}' is currently in use by a listener or a rule");
            return Err(refusal("ResourceInUse", message));
        }
        self.target_groups.remove(arn);
        self.tags.remove(arn);
        Ok(json!({}))
    }
}

fn arn_prefix(context: &Context) -> String {
    format!("arn:aws:elasticloadbalancing:{}:{}:targetgroup/", context.region, context.caller.account())
}

fn not_found(name: &str) -> ApiError {
    refusal("TargetGroupNotFound", format!("Target group '{name}' not found"))
}
