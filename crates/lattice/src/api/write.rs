//! Takes one step. It makes no choices.

use aws_sdk_vpclattice::{operation::update_service::builders::UpdateServiceFluentBuilder, types as sdk};
use serde_json::json;
use undrift_core::failure::{Failure, FailureKind, Result};
use undrift_platform::{aws::During, cluster::Cluster};

use super::{
    Api,
    convert::{self, unless_empty},
    request_duration::SendDuration,
};
use crate::{
    ids, kinds,
    live::Timeouts,
    model::HealthCheck,
    step::{ListenerId, Step},
};

fn auth_type(iam: bool) -> sdk::AuthType {
    if iam { sdk::AuthType::AwsIam } else { sdk::AuthType::None }
}

/// A batch call succeeds even when its items fail. Each failure is an item, a code and a message.
fn all_items(action: &str, failures: impl Iterator<Item = [Option<String>; 3]>) -> Result<()> {
    let described = failures.map(|parts| Vec::from_iter(parts.into_iter().flatten()).join(": "));
    let Some(failures) = unless_empty(described) else { return Ok(()) };
    Err(Failure { kind: FailureKind::PartlyDone, message: format!("{action} failed for {}", failures.join("; ")) })
}

fn all_targets(action: &str, failures: Option<Vec<sdk::TargetFailure>>) -> Result<()> {
    all_items(action, failures.into_iter().flatten().map(|it| [it.id, it.failure_code, it.failure_message]))
}

async fn update_service(request: UpdateServiceFluentBuilder, id: &str, timeouts: Timeouts) -> Result<()> {
    let request = request.service_identifier(id).set_idle_timeout_seconds(timeouts.idle);
    let request = request.customize().interceptor(SendDuration(timeouts.max_request_duration));
    request.send().await.during("vpc-lattice:UpdateService").map(drop)
}

impl Api {
    /// Returns the id of a new service, network, target group, association or rule, which a listing may not show yet.
    pub async fn apply(&self, cluster: &Cluster, step: &Step) -> Result<Option<String>> {
        let (lattice, once) = (&self.lattice, &self.lattice_once);
        match step {
            Step::CreateNetwork { name, iam, is_shareable, tags } => {
                let sharing = is_shareable.map(|enabled| sdk::SharingConfig::builder().enabled(enabled).build());
                let request = lattice.create_service_network().name(name).auth_type(auth_type(*iam));
                let request = request.set_sharing_config(sharing).set_tags(convert::tags(tags));
                return Ok(request.send().await.during("vpc-lattice:CreateServiceNetwork")?.id);
            }
            Step::CreateService { name, custom_domain, certificate, iam, timeouts, tags } => {
                let request = (lattice.create_service().name(name).auth_type(auth_type(*iam)))
                    .set_custom_domain_name(custom_domain.clone())
                    .set_certificate_arn(certificate.clone())
                    .set_idle_timeout_seconds(timeouts.idle)
                    .set_tags(convert::tags(tags));
                let request = request.customize().interceptor(SendDuration(timeouts.max_request_duration));
                return Ok(request.send().await.during("vpc-lattice:CreateService")?.id);
            }
            Step::CreateGroup { name, config, protocol_version, health_check, tags } => {
                let config = (sdk::TargetGroupConfig::builder().port(config.port).vpc_identifier(&config.vpc))
                    .protocol(config.protocol.as_str().into())
                    .ip_address_type(config.ip_address_type.as_str().into())
                    .set_protocol_version(protocol_version.as_deref().map(Into::into))
                    .health_check(health_check.into());
                let request = lattice.create_target_group().name(name).r#type(sdk::TargetGroupType::Ip);
                let request = request.config(config.build()).set_tags(convert::tags(tags));
                return Ok(request.send().await.during("vpc-lattice:CreateTargetGroup")?.id);
            }

            Step::Tag { arn, tags, .. } => {
                let request = lattice.tag_resource().resource_arn(arn).set_tags(convert::tags(tags));
                request.send().await.during("vpc-lattice:TagResource")?;
            }
            Step::Untag { arn, keys } => {
                let request = lattice.untag_resource().resource_arn(arn).set_tag_keys(Some(keys.clone()));
                request.send().await.during("vpc-lattice:UntagResource")?;
            }
            Step::PutAuthPolicy { id, policy } => {
                let request = once.put_auth_policy().resource_identifier(id).policy(policy);
                request.send().await.during("vpc-lattice:PutAuthPolicy")?;
            }
            Step::DeleteAuthPolicy { id } => {
                let request = lattice.delete_auth_policy().resource_identifier(id);
                request.send().await.during("vpc-lattice:DeleteAuthPolicy")?;
            }
            Step::RequireIam { id, .. } if id.starts_with(ids::NETWORK) => {
                let request = once.update_service_network().service_network_identifier(id).auth_type(auth_type(true));
                request.send().await.during("vpc-lattice:UpdateServiceNetwork")?;
            }
            Step::RequireIam { id, timeouts } => {
                update_service(once.update_service().auth_type(auth_type(true)), id, *timeouts).await?;
            }
            Step::SetCertificate { service, certificate, timeouts } => {
                update_service(once.update_service().certificate_arn(certificate), service, *timeouts).await?;
            }
            Step::SetTimeouts { service, timeouts } => {
                update_service(once.update_service(), service, *timeouts).await?
            }
            Step::CreateLog { id, destination, tags } => {
                let request =
                    lattice.create_access_log_subscription().resource_identifier(id).destination_arn(destination);
                request.set_tags(convert::tags(tags)).send().await.during("vpc-lattice:CreateAccessLogSubscription")?;
            }
            Step::SetLogDestination { log, destination } => {
                let request = once.update_access_log_subscription().access_log_subscription_identifier(log);
                request.destination_arn(destination).send().await.during("vpc-lattice:UpdateAccessLogSubscription")?;
            }

            Step::SetHealthCheck { group, health_check } => {
                // An update may keep what it does not mention, and 0 stands for the traffic port.
                let whole = HealthCheck { port: health_check.port.or(Some(0)), ..health_check.clone() };
                let request = once.update_target_group().target_group_identifier(group).health_check((&whole).into());
                request.send().await.during("vpc-lattice:UpdateTargetGroup")?;
            }
            Step::Register { group, targets } => {
                let action = "vpc-lattice:RegisterTargets";
                let request =
                    lattice.register_targets().target_group_identifier(group).set_targets(convert::targets(targets));
                all_targets(action, request.send().await.during(action)?.unsuccessful)?;
            }
            Step::Deregister { group, targets } => {
                let action = "vpc-lattice:DeregisterTargets";
                let request =
                    lattice.deregister_targets().target_group_identifier(group).set_targets(convert::targets(targets));
                all_targets(action, request.send().await.during(action)?.unsuccessful)?;
            }
            Step::DeleteDuplicateGroup { group } => {
                let request = lattice.delete_target_group().target_group_identifier(group);
                request.send().await.during("vpc-lattice:DeleteTargetGroup")?;
            }

            Step::CreateListener { service, name, port, protocol, default_action, tags } => {
                let request = lattice.create_listener().service_identifier(service).name(name).port(*port);
                let request = request.protocol(protocol.as_str().into()).default_action(default_action.into());
                request.set_tags(convert::tags(tags)).send().await.during("vpc-lattice:CreateListener")?;
            }
            Step::SetDefaultAction { on: ListenerId { service, listener }, action } => {
                let request = once.update_listener().service_identifier(service).listener_identifier(listener);
                request.default_action(action.into()).send().await.during("vpc-lattice:UpdateListener")?;
            }
            Step::DeleteListener { on: ListenerId { service, listener }, .. } => {
                let request = lattice.delete_listener().service_identifier(service).listener_identifier(listener);
                request.send().await.during("vpc-lattice:DeleteListener")?;
            }
            Step::CreateRule { on: ListenerId { service, listener }, name, priority, matcher, action, tags } => {
                let request = lattice.create_rule().service_identifier(service).listener_identifier(listener);
                let request = request.name(name).priority(*priority).r#match(matcher.into()).action(action.into());
                return Ok(request.set_tags(convert::tags(tags)).send().await.during("vpc-lattice:CreateRule")?.id);
            }
            Step::UpdateRule { on: ListenerId { service, listener }, rule, matcher, action } => {
                let (matcher, action) = (matcher.as_ref().map(Into::into), action.as_ref().map(Into::into));
                let request = once.update_rule().service_identifier(service).listener_identifier(listener);
                let request = request.rule_identifier(rule).set_match(matcher).set_action(action);
                request.send().await.during("vpc-lattice:UpdateRule")?;
            }
            Step::MoveRules { on: ListenerId { service, listener }, moves } => {
                let request = once.batch_update_rule().service_identifier(service).listener_identifier(listener);
                // IAM knows this call by the name of the single one.
                let action = "vpc-lattice:UpdateRule";
                let reply = request.set_rules(convert::moves(moves)).send().await.during(action)?;
                let failures = reply.unsuccessful.into_iter().flatten();
                all_items(action, failures.map(|it| [it.rule_identifier, it.failure_code, it.failure_message]))?;
            }
            Step::DeleteRule { on: ListenerId { service, listener }, rule } => {
                let request = lattice.delete_rule().service_identifier(service).listener_identifier(listener);
                request.rule_identifier(rule).send().await.during("vpc-lattice:DeleteRule")?;
            }

            Step::Associate { service, network, tags } => {
                let request = lattice.create_service_network_service_association().service_identifier(service);
                let reply = request.service_network_identifier(network).set_tags(convert::tags(tags)).send().await;
                return Ok(reply.during("vpc-lattice:CreateServiceNetworkServiceAssociation")?.id);
            }
            Step::Dissociate { association, .. } => {
                let request = lattice.delete_service_network_service_association();
                let reply = request.service_network_service_association_identifier(association).send().await;
                reply.during("vpc-lattice:DeleteServiceNetworkServiceAssociation")?;
            }
            Step::AssociateVpc { network, vpc, security_groups, private_dns, tags } => {
                let request = (lattice.create_service_network_vpc_association().service_network_identifier(network))
                    .vpc_identifier(vpc)
                    .set_security_group_ids(unless_empty(security_groups.iter().cloned()))
                    .set_private_dns_enabled(private_dns.enabled.then_some(true))
                    .set_dns_options(convert::dns_options(private_dns))
                    .set_tags(convert::tags(tags));
                return Ok(request.send().await.during("vpc-lattice:CreateServiceNetworkVpcAssociation")?.id);
            }
            Step::SetSecurityGroups { association, security_groups, private_dns }
            | Step::SetPrivateDns { association, security_groups, private_dns } => {
                let request = once
                    .update_service_network_vpc_association()
                    .service_network_vpc_association_identifier(association)
                    .set_security_group_ids(unless_empty(security_groups.iter().cloned()))
                    .set_private_dns_enabled(private_dns.enabled.then_some(true))
                    .set_dns_options(convert::dns_options(private_dns));
                request.send().await.during("vpc-lattice:UpdateServiceNetworkVpcAssociation")?;
            }
            Step::DissociateVpc { association } => {
                let request = lattice.delete_service_network_vpc_association();
                let reply = request.service_network_vpc_association_identifier(association).send().await;
                reply.during("vpc-lattice:DeleteServiceNetworkVpcAssociation")?;
            }
            Step::Share { share, arn } => {
                let request = self.ram.associate_resource_share().resource_share_arn(share).resource_arns(arn);
                request.send().await.during("ram:AssociateResourceShare")?;
            }

            // The uid makes the patch fail on an object that has been replaced since we read it.
            Step::Annotate { kind, namespace, name, uid, annotations } => {
                let patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
                cluster.merge_patch(kind, namespace, name, &patch).await?;
            }
            Step::PointDns { namespace, records } => {
                let patch = json!({"metadata": {"uid": records.uid}, "spec": {"endpoints": records.endpoints}});
                cluster.merge_patch(&kinds::DNS_ENDPOINT, namespace, &records.name, &patch).await?;
            }
        }
        Ok(None)
    }
}
