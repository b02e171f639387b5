//! Target groups.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::health_check::HealthCheck;
use super::identifier::{Kind, arn};
use super::lifecycle::{Status, Step};
use super::request::{Request, listing, read_vpc};
use super::targets::Targets;
use super::{Lattice, errors, find, find_mut, tags};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::Timestamps;
use crate::aws::input::Input;

#[derive(Clone, Serialize, Deserialize)]
pub struct TargetGroup {
    pub name: String,
    pub r#type: GroupType,
    pub config: GroupConfig,
    pub targets: Targets,
    #[serde(skip)]
    pub status: Status,
    #[serde(skip)]
    stamps: Timestamps,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<GroupProtocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<ProtocolVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_address_type: Option<IpType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vpc_identifier: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check: Option<HealthCheck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lambda_event_structure_version: Option<EventVersion>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum GroupType {
    Ip,
    Instance,
    Lambda,
    Alb,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum GroupProtocol {
    Http,
    Https,
    Tcp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ProtocolVersion {
    Http1,
    Http2,
    Grpc,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum IpType {
    Ipv4,
    Ipv6,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum EventVersion {
    V1,
    V2,
}

impl GroupConfig {
    fn read(parent: Input, group_type: GroupType) -> Result<GroupConfig, ApiError> {
        let input = parent.nested("config")?;
        let inapplicable: &[&str] = match group_type {
            GroupType::Ip => &["lambdaEventStructureVersion"],
            GroupType::Instance => &["lambdaEventStructureVersion", "ipAddressType"],
            GroupType::Alb => &["lambdaEventStructureVersion", "ipAddressType", "healthCheck"],
            GroupType::Lambda => {
                &["port", "protocol", "protocolVersion", "ipAddressType", "vpcIdentifier", "healthCheck"]
            }
        };
        if let Some(member) = inapplicable.iter().find(|member| input.is_some_and(|input| input.has(member))) {
            return Err(parent.invalid(member, "does not apply to this type of target group"));
        }
        if group_type == GroupType::Lambda {
            let version = input.map(|input| input.optional("lambdaEventStructureVersion")).transpose()?.flatten();
            return Ok(GroupConfig {
                lambda_event_structure_version: version.or(Some(EventVersion::V1)),
                ..GroupConfig::default()
            });
        }

        let input = parent.present("config", input)?;
        let protocol = input.required("protocol")?;
        let version = input.optional("protocolVersion")?;
        input.ensure(
            protocol != GroupProtocol::Tcp || version.is_none(),
            "protocolVersion",
            "does not apply to TCP",
        )?;
        let mut config = GroupConfig {
            port: input.number("port", 1..=65535)?.or(Some(if protocol == GroupProtocol::Http { 80 } else { 443 })),
            protocol: Some(protocol),
            protocol_version: version.or((protocol != GroupProtocol::Tcp).then_some(ProtocolVersion::Http1)),
            ip_address_type: input.optional("ipAddressType")?.or((group_type == GroupType::Ip).then_some(IpType::Ipv4)),
            vpc_identifier: Some(input.present("vpcIdentifier", read_vpc(input)?)?.to_owned()),
            ..GroupConfig::default()
        };
        if group_type != GroupType::Alb {
            config.health_check = Some(HealthCheck::read(input)?.unwrap_or_default().applied_to(&config));
        }
        Ok(config)
    }
}

impl Lattice {
    pub(super) fn create_target_group(&mut self, request: &Request) -> Reply {
        let group_type = request.input.required("type")?;
        let group = TargetGroup {
            name: request.name(Kind::TargetGroup, 128)?.to_owned(),
            r#type: group_type,
            config: GroupConfig::read(request.input, group_type)?,
            targets: Targets::default(),
            status: Status::CreateInProgress,
            stamps: Timestamps::new(request.now),
        };
        let tags = tags::read(request)?;
        self.index.check_room(request.account, Kind::TargetGroup, &group.name, request.options.quotas.target_groups)?;

        let id = Kind::TargetGroup.mint(&mut self.mint, request.account);
        let reply = group.render(&id);
        self.index.claim_name(&id, &group.name);
        self.tags.set(&arn(&id), tags, request.now);
        self.schedule.add(request.transition_end(), Step::Activate(id.clone()));
        self.target_groups.insert(id, group);
        Ok(reply)
    }

    pub(super) fn get_target_group(&self, request: &Request) -> Reply {
        let id = self.owned_group(request)?;
        let group = find(&self.target_groups, id)?;
        let mut reply = group.render(id);
        reply["serviceArns"] = self.service_arns(id).into();
        reply["createdAt"] = group.stamps.created.iso().into();
        reply["lastUpdatedAt"] = group.stamps.updated.iso().into();
        Ok(reply)
    }

    pub(super) fn list_target_groups(&self, request: &Request) -> Reply {
        let vpc = read_vpc(request.input)?;
        let group_type: Option<GroupType> = request.input.optional("targetGroupType")?;
        let cursor = request.cursor()?;
        let listed = cursor.entries(&self.target_groups).filter(|(id, group)| {
            request.owns(id)
                && vpc.is_none_or(|vpc| group.config.vpc_identifier.as_deref() == Some(vpc))
                && group_type.is_none_or(|wanted| wanted == group.r#type)
        });
        Ok(listing(cursor.page(listed, |id, group| self.summarize_group(id, group))))
    }

    pub(super) fn update_target_group(&mut self, request: &Request) -> Reply {
        let check = request.input.present("healthCheck", HealthCheck::read(request.input)?)?;
        let id = self.writable_group(request)?;
        let group = find_mut(&mut self.target_groups, id)?;
        request.input.ensure(
            group.config.health_check.is_some(),
            "healthCheck",
            "does not apply to this type of target group",
        )?;
        group.config.health_check = Some(check.applied_to(&group.config));
        group.stamps.updated = request.now;
        Ok(group.render(id))
    }

    pub(super) fn delete_target_group(&mut self, request: &Request) -> Reply {
        let id = self.owned_group(request)?;
        find(&self.target_groups, id)?.status.require_deletable(id)?;
        if let Some(service) = self.index.forwarding.of(id).first() {
            return Err(errors::conflict(id, format!("is still used by {service}")));
        }
        let group = find_mut(&mut self.target_groups, id)?;
        // Unknown, but AWS's own tools deregister every target and wait out the draining first.
        if !group.targets.is_empty() {
            return Err(errors::conflict(id, "still has targets that are registered or draining"));
        }
        group.status = Status::DeleteInProgress;
        self.schedule.add(request.transition_end(), Step::Remove(id.to_owned()));
        Ok(json!({"id": id, "arn": arn(id), "status": group.status}))
    }

    pub(super) fn owned_group<'a>(&self, request: &Request<'a>) -> Result<&'a str, ApiError> {
        self.owned(request, "targetGroupIdentifier", &[Kind::TargetGroup])
    }

    pub(super) fn writable_group<'a>(&self, request: &Request<'a>) -> Result<&'a str, ApiError> {
        let id = self.owned_group(request)?;
        find(&self.target_groups, id)?.status.require_usable(id)?;
        Ok(id)
    }

    fn service_arns(&self, group: &str) -> Vec<String> {
        self.index.forwarding.of(group).iter().map(|service| arn(service)).collect()
    }

    fn summarize_group(&self, id: &str, group: &TargetGroup) -> Value {
        json!({
            "id": id,
            "arn": arn(id),
            "name": group.name,
            "type": group.r#type,
            "status": group.status,
            "port": group.config.port,
            "protocol": group.config.protocol,
            "ipAddressType": group.config.ip_address_type,
            "vpcIdentifier": group.config.vpc_identifier,
            "lambdaEventStructureVersion": group.config.lambda_event_structure_version,
            "serviceArns": self.service_arns(id),
            "createdAt": group.stamps.created.iso(),
            "lastUpdatedAt": group.stamps.updated.iso(),
        })
    }
}

impl TargetGroup {
    fn render(&self, id: &str) -> Value {
        json!({
            "id": id,
            "arn": arn(id),
            "name": self.name,
            "type": self.r#type,
            "config": self.config,
            "status": self.status,
        })
    }
}
