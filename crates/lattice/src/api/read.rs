//! Reads. Each returns all pages or fails. Tags are a call of their own, and come empty unless it says otherwise.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_acm::types::CertificateStatus;
use aws_sdk_ram::types::{ResourceShareAssociationStatus as ShareStatus, ResourceShareAssociationType};
use aws_sdk_vpclattice::types as sdk;
use undrift_core::{arn::account_of, failure::Result};
use undrift_platform::aws::{During, required, text};

use super::{
    Api,
    convert::{self, status},
    request_duration::ReadDuration,
};
use crate::{
    certificate::Certificate,
    ids,
    live::{
        Access, Association, Auth, Group, Listener, Log, Network, ResourceMeta, Rule, Service, Status, Targets,
        Timeouts, VpcAssociation,
    },
    model::{GroupConfig, Tags, Target},
};

pub(super) const PAGE: i32 = 100;

/// A service in the account's listing.
pub struct Summary {
    pub meta: ResourceMeta,
    pub is_deleting: bool,
}

pub struct GroupSummary {
    pub meta: ResourceMeta,
    pub is_deleting: bool,
    pub config: Option<GroupConfig>,
    pub service_arns: Vec<String>,
}

fn meta(id: Option<String>, arn: Option<String>, name: Option<String>) -> Result<ResourceMeta> {
    let (id, arn) = (required(id, "an id")?, required(arn, "an ARN")?);
    Ok(ResourceMeta { id, arn, name: name.unwrap_or_default(), tags: Tags::new() })
}

fn access(auth_type: Option<sdk::AuthType>) -> Result<Access> {
    let iam = match required(auth_type, "an auth type")? {
        sdk::AuthType::AwsIam => Some(true),
        sdk::AuthType::None => Some(false),
        _ => None,
    };
    Ok(Access { auth: Auth { iam: required(iam, "an auth type")?, policy: None }, ..Access::default() })
}

/// The account that made an association, unless that is ours.
fn other_account(created_by: Option<String>, association: &ResourceMeta, own_account: &str) -> Option<String> {
    let mut accounts = created_by.as_deref().into_iter().chain(account_of(&association.arn));
    accounts.find(|account| *account != own_account).map(str::to_owned)
}

fn ip_config(
    kind: Option<sdk::TargetGroupType>,
    port: Option<i32>,
    protocol: Option<String>,
    family: Option<String>,
    vpc: Option<String>,
) -> Option<GroupConfig> {
    kind.filter(|kind| *kind == sdk::TargetGroupType::Ip)?;
    Some(GroupConfig {
        port: port?,
        protocol: protocol?,
        ip_address_type: family.unwrap_or_else(|| "IPV4".to_owned()),
        vpc: vpc?,
    })
}

impl Api {
    pub async fn tags(&self, arn: &str) -> Result<Tags> {
        let reply = self.lattice.list_tags_for_resource().resource_arn(arn).send().await;
        Ok(reply.during("vpc-lattice:ListTagsForResource")?.tags.into_iter().flatten().collect())
    }

    pub async fn services(&self) -> Result<Vec<Summary>> {
        let items = self.lattice.list_services().max_results(PAGE).into_paginator().items().send().try_collect().await;
        let summary = |it: sdk::ServiceSummary| {
            let is_deleting = it.status == Some(sdk::ServiceStatus::DeleteInProgress);
            Ok(Summary { meta: meta(it.id, it.arn, it.name)?, is_deleting })
        };
        items.during("vpc-lattice:ListServices")?.into_iter().map(summary).collect()
    }

    /// With its auth type, and nothing that takes another call.
    pub async fn service(&self, id: &str) -> Result<Service> {
        let duration = ReadDuration::default();
        let request = self.lattice.get_service().service_identifier(id).customize().interceptor(duration.clone());
        let it = request.send().await.during("vpc-lattice:GetService")?;
        Ok(Service {
            meta: meta(it.id, it.arn, it.name)?,
            status: status(&it.status)?,
            dns_name: it.dns_entry.and_then(|entry| entry.domain_name),
            custom_domain: it.custom_domain_name.filter(|name| !name.is_empty()),
            certificate: it.certificate_arn.filter(|arn| !arn.is_empty()),
            timeouts: Timeouts { idle: it.idle_timeout_seconds, max_request_duration: duration.seconds() },
            other_route: None,
            access: access(it.auth_type)?,
            listeners: Vec::new(),
            associations: Vec::new(),
        })
    }

    pub async fn auth_policy(&self, id: &str) -> Result<Option<String>> {
        let reply = self.lattice.get_auth_policy().resource_identifier(id).send().await;
        Ok(reply.during("vpc-lattice:GetAuthPolicy")?.policy.filter(|policy| !policy.is_empty()))
    }

    /// `None` also for one that is inactive, since the auth type is `NONE`.
    pub async fn auth_policy_in_force(&self, id: &str) -> Result<Option<String>> {
        let reply = self.lattice.get_auth_policy().resource_identifier(id).send().await;
        let it = reply.during("vpc-lattice:GetAuthPolicy")?;
        Ok(it.policy.filter(|_| it.state != Some(sdk::AuthPolicyState::Inactive)))
    }

    /// A network's logs of resource access are not the controller's kind, and are left out.
    pub async fn logs(&self, id: &str) -> Result<Vec<Log>> {
        let request = self.lattice.list_access_log_subscriptions().resource_identifier(id).max_results(PAGE);
        let items = request.into_paginator().items().send().try_collect().await;
        let items = items.during("vpc-lattice:ListAccessLogSubscriptions")?.into_iter();
        let mut logs = Vec::new();
        for it in items.filter(|it| it.service_network_log_type != Some(sdk::ServiceNetworkLogType::Resource)) {
            let meta = ResourceMeta { id: it.id, arn: it.arn, ..ResourceMeta::default() };
            logs.push(Log { meta, destination: it.destination_arn });
        }
        Ok(logs)
    }

    pub async fn listeners(&self, service: &str) -> Result<Vec<ResourceMeta>> {
        let request = self.lattice.list_listeners().service_identifier(service).max_results(PAGE);
        let items = request.into_paginator().items().send().try_collect().await.during("vpc-lattice:ListListeners")?;
        items.into_iter().map(|it| meta(it.id, it.arn, it.name)).collect()
    }

    pub async fn listener(&self, service: &str, id: &str) -> Result<Listener> {
        let reply = self.lattice.get_listener().service_identifier(service).listener_identifier(id).send().await;
        let it = reply.during("vpc-lattice:GetListener")?;
        Ok(Listener {
            meta: meta(it.id, it.arn, it.name)?,
            port: required(it.port, "a port")?,
            protocol: required(text(&it.protocol), "a protocol")?,
            default_action: convert::action(it.default_action)?,
            rules: Vec::new(),
        })
    }

    /// Without the default rule, which is the listener's default action.
    pub async fn rules(&self, service: &str, listener: &str) -> Result<Vec<ResourceMeta>> {
        let request =
            self.lattice.list_rules().service_identifier(service).listener_identifier(listener).max_results(PAGE);
        let items = request.into_paginator().items().send().try_collect().await.during("vpc-lattice:ListRules")?;
        items.into_iter().filter(|it| it.is_default != Some(true)).map(|it| meta(it.id, it.arn, it.name)).collect()
    }

    pub async fn rule(&self, service: &str, listener: &str, id: &str) -> Result<Rule> {
        let request =
            self.lattice.get_rule().service_identifier(service).listener_identifier(listener).rule_identifier(id);
        let it = request.send().await.during("vpc-lattice:GetRule")?;
        Ok(Rule {
            meta: meta(it.id, it.arn, it.name)?,
            priority: required(it.priority, "a priority")?,
            matcher: convert::matcher(it.r#match)?,
            action: convert::action(it.action)?,
        })
    }

    pub async fn associations(&self, service: &str, own_account: &str) -> Result<Vec<Association>> {
        let request =
            self.lattice.list_service_network_service_associations().service_identifier(service).max_results(PAGE);
        let items = request.into_paginator().items().send().try_collect().await;
        let association = |it: sdk::ServiceNetworkServiceAssociationSummary| {
            let meta = meta(it.id, it.arn, it.service_network_name)?;
            Ok(Association {
                status: status(&it.status)?,
                network_id: required(it.service_network_id, "a service network")?,
                network_arn: required(it.service_network_arn, "a service network's ARN")?,
                made_by: other_account(it.created_by, &meta, own_account),
                meta,
            })
        };
        items.during("vpc-lattice:ListServiceNetworkServiceAssociations")?.into_iter().map(association).collect()
    }

    pub async fn groups(&self) -> Result<Vec<GroupSummary>> {
        let items =
            self.lattice.list_target_groups().max_results(PAGE).into_paginator().items().send().try_collect().await;
        let summary = |it: sdk::TargetGroupSummary| {
            Ok(GroupSummary {
                is_deleting: it.status == Some(sdk::TargetGroupStatus::DeleteInProgress),
                config: ip_config(it.r#type, it.port, text(&it.protocol), text(&it.ip_address_type), it.vpc_identifier),
                meta: meta(it.id, it.arn, it.name)?,
                service_arns: it.service_arns.unwrap_or_default(),
            })
        };
        items.during("vpc-lattice:ListTargetGroups")?.into_iter().map(summary).collect()
    }

    pub async fn group(&self, id: &str) -> Result<Group> {
        let reply = self.lattice.get_target_group().target_group_identifier(id).send().await;
        let it = reply.during("vpc-lattice:GetTargetGroup")?;
        let config = it.config.unwrap_or_else(|| sdk::TargetGroupConfig::builder().build());
        let (protocol, family) = (text(&config.protocol), text(&config.ip_address_type));
        Ok(Group {
            meta: meta(it.id, it.arn, it.name)?,
            status: status(&it.status)?,
            config: ip_config(it.r#type, config.port, protocol, family, config.vpc_identifier),
            protocol_version: text(&config.protocol_version),
            health_check: config.health_check.map(convert::health_check).unwrap_or_default(),
            service_arns: it.service_arns.unwrap_or_default(),
            targets: BTreeSet::new(),
            draining: BTreeSet::new(),
            health: None,
        })
    }

    pub async fn targets(&self, group: &str) -> Result<Targets> {
        let request = self.lattice.list_targets().target_group_identifier(group).max_results(PAGE);
        let mut targets = Targets::default();
        for it in request.into_paginator().items().send().try_collect().await.during("vpc-lattice:ListTargets")? {
            let target = Target::new(&required(it.id, "a target's address")?, it.port.unwrap_or_default());
            targets.unhealthy += usize::from(it.status == Some(sdk::TargetStatus::Unhealthy));
            let is_draining = it.status == Some(sdk::TargetStatus::Draining);
            if is_draining { &mut targets.draining } else { &mut targets.registered }.insert(target);
        }
        Ok(targets)
    }

    /// Of a service's or a VPC's.
    pub async fn association_status(&self, id: &str) -> Result<Status> {
        if id.starts_with(ids::ASSOCIATION) {
            let request = self.lattice.get_service_network_service_association();
            let reply = request.service_network_service_association_identifier(id).send().await;
            return status(&reply.during("vpc-lattice:GetServiceNetworkServiceAssociation")?.status);
        }
        let request = self.lattice.get_service_network_vpc_association();
        let reply = request.service_network_vpc_association_identifier(id).send().await;
        status(&reply.during("vpc-lattice:GetServiceNetworkVpcAssociation")?.status)
    }

    pub async fn networks(&self) -> Result<Vec<ResourceMeta>> {
        let request = self.lattice.list_service_networks().max_results(PAGE);
        let items = request.into_paginator().items().send().try_collect().await;
        items.during("vpc-lattice:ListServiceNetworks")?.into_iter().map(|it| meta(it.id, it.arn, it.name)).collect()
    }

    /// The networks that a VPC is in, which may be shared ones that the listing leaves out.
    pub async fn networks_of_vpc(&self, vpc: &str) -> Result<Vec<ResourceMeta>> {
        let request = self.lattice.list_service_network_vpc_associations().vpc_identifier(vpc).max_results(PAGE);
        let items = request.into_paginator().items().send().try_collect().await;
        let items = items.during("vpc-lattice:ListServiceNetworkVpcAssociations")?;
        let active = items.into_iter().filter(|it| it.status == Some(sdk::ServiceNetworkVpcAssociationStatus::Active));
        active.map(|it| meta(it.service_network_id, it.service_network_arn, it.service_network_name)).collect()
    }

    /// With its auth type, and nothing that takes another call.
    pub async fn network(&self, id: &str) -> Result<Network> {
        let reply = self.lattice.get_service_network().service_network_identifier(id).send().await;
        let it = reply.during("vpc-lattice:GetServiceNetwork")?;
        let (meta, access) = (meta(it.id, it.arn, it.name)?, access(it.auth_type)?);
        let is_shareable = it.sharing_config.and_then(|config| config.enabled);
        Ok(Network { meta, access, is_shareable, ..Network::default() })
    }

    pub async fn vpc_associations(
        &self,
        network: &str,
        only_vpc: Option<&str>,
        own_account: &str,
    ) -> Result<Vec<VpcAssociation>> {
        let request = self.lattice.list_service_network_vpc_associations().max_results(PAGE);
        // Another account's network may not be ours to list, but our own VPC is.
        let request =
            only_vpc.map_or(request.clone().service_network_identifier(network), |vpc| request.vpc_identifier(vpc));
        let items = request.into_paginator().items().send().try_collect().await;
        let items = items.during("vpc-lattice:ListServiceNetworkVpcAssociations")?;
        let association = |it: sdk::ServiceNetworkVpcAssociationSummary| {
            let meta = meta(it.id, it.arn, None)?;
            Ok(VpcAssociation {
                status: status(&it.status)?,
                vpc: required(it.vpc_id, "a VPC")?,
                made_by: other_account(it.created_by, &meta, own_account),
                security_groups: None,
                private_dns: convert::private_dns(it.private_dns_enabled, it.dns_options),
                meta,
            })
        };
        items.into_iter().filter(|it| it.service_network_id.as_deref() == Some(network)).map(association).collect()
    }

    /// Its network's id, and its security groups.
    pub async fn vpc_association(&self, id: &str) -> Result<(String, BTreeSet<String>)> {
        let request = self.lattice.get_service_network_vpc_association().service_network_vpc_association_identifier(id);
        let it = request.send().await.during("vpc-lattice:GetServiceNetworkVpcAssociation")?;
        let network = required(it.service_network_id, "a service network")?;
        Ok((network, it.security_group_ids.into_iter().flatten().collect()))
    }

    /// Its ARN.
    pub async fn service_of_association(&self, id: &str) -> Result<String> {
        let request = self.lattice.get_service_network_service_association();
        let reply = request.service_network_service_association_identifier(id).send().await;
        required(reply.during("vpc-lattice:GetServiceNetworkServiceAssociation")?.service_arn, "a service")
    }

    /// Its ARN.
    pub async fn source_of_log(&self, id: &str) -> Result<String> {
        let request = self.lattice.get_access_log_subscription().access_log_subscription_identifier(id);
        Ok(request.send().await.during("vpc-lattice:GetAccessLogSubscription")?.resource_arn)
    }

    pub async fn shares(&self, arn: &str) -> Result<BTreeMap<String, Status>> {
        let request = self.ram.get_resource_share_associations().resource_arn(arn);
        let request = request.association_type(ResourceShareAssociationType::Resource);
        let pages = request.into_paginator().send().try_collect().await.during("ram:GetResourceShareAssociations")?;
        let items = pages.into_iter().flat_map(|page| page.resource_share_associations.unwrap_or_default());
        let share = |it: aws_sdk_ram::types::ResourceShareAssociation| {
            let status = match it.status? {
                ShareStatus::Associated => Status::Active,
                ShareStatus::Associating => Status::Creating,
                ShareStatus::Disassociating => Status::Deleting,
                _ => return None,
            };
            Some((it.resource_share_arn?, status))
        };
        Ok(items.filter_map(share).collect())
    }

    pub async fn certificates(&self) -> Result<Vec<Certificate>> {
        let request = self.acm.list_certificates().certificate_statuses(CertificateStatus::Issued);
        let items = request.into_paginator().items().send().try_collect().await.during("acm:ListCertificates")?;
        let certificate = |it: aws_sdk_acm::types::CertificateSummary| {
            let names = it.subject_alternative_name_summaries.filter(|names| !names.is_empty());
            Ok(Certificate {
                arn: required(it.certificate_arn, "a certificate's ARN")?,
                names: names.unwrap_or_else(|| Vec::from_iter(it.domain_name)),
                issued_at: it.issued_at.or(it.imported_at).or(it.created_at).map(|at| at.as_nanos()),
            })
        };
        items.into_iter().map(certificate).collect()
    }
}
