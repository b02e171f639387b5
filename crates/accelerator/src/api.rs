//! The calls to Global Accelerator and Elastic Load Balancing. The SDK's types stay in this module.

use std::collections::{BTreeMap, BTreeSet};

use aws_config::{Region, SdkConfig, retry::RetryConfig};
use aws_sdk_globalaccelerator::types as sdk;
use futures::{
    future::{join_all, try_join_all},
    try_join,
};
use serde_json::json;
use undrift_core::{
    arn::{accelerator_arns, account_of},
    failure::{FailureKind, Result, Tolerate},
};
use undrift_platform::{
    aws::{During, Lazy, in_region, lazy, required, text, without_retries},
    cluster::Cluster,
};

use crate::{
    live::{Accelerator, Addresses, Group, Listener},
    model::{
        AcceleratorSettings, Endpoint, Endpoints, GroupSettings, HealthCheck, ListenerSettings, Overrides, Ports,
        REGION, Tags,
    },
    objects::{ACCELERATOR, ProtocolPort},
    step::Step,
};

const PAGE: i32 = 100;
const WAKE_ANNOTATION: &str = "undrift/rebuild-requested-at";

pub struct Api {
    accelerator: Lazy<aws_sdk_globalaccelerator::Client>,
    /// For updates.
    accelerator_once: Lazy<aws_sdk_globalaccelerator::Client>,
    balancing: Lazy<aws_sdk_elasticloadbalancingv2::Client>,
}

impl Api {
    pub fn new(config: &SdkConfig) -> Self {
        let global = in_region(config, REGION);
        Self {
            accelerator: lazy(&global, aws_sdk_globalaccelerator::Client::new),
            accelerator_once: lazy(&without_retries(&global), aws_sdk_globalaccelerator::Client::new),
            balancing: lazy(config, aws_sdk_elasticloadbalancingv2::Client::new),
        }
    }

    /// ARNs by DNS name. Of two with one name, the controller takes the first.
    pub async fn load_balancers(&self) -> Result<BTreeMap<String, String>> {
        let items = self.balancing.describe_load_balancers().into_paginator().items().send().try_collect().await;
        let items = items.during("elasticloadbalancing:DescribeLoadBalancers")?;
        Ok(items.into_iter().rev().filter_map(|it| it.dns_name.zip(it.load_balancer_arn)).collect())
    }

    /// False too if that cannot be read. Global Accelerator's own health checks still tell of such an endpoint.
    pub async fn is_load_balancer_gone(&self, arn: &str, region: &str) -> bool {
        let in_its_region = aws_sdk_elasticloadbalancingv2::Config::builder().region(Region::new(region.to_owned()));
        let request = self.balancing.describe_load_balancers().load_balancer_arns(arn).customize();
        let reply = request.config_override(in_its_region.retry_config(RetryConfig::disabled())).send().await;
        reply.is_err_and(|error| error.as_service_error().is_some_and(|it| it.is_load_balancer_not_found_exception()))
    }

    pub async fn load_balancer_ports(&self, arn: &str) -> Result<Vec<ProtocolPort>> {
        let request = self.balancing.describe_listeners().load_balancer_arn(arn);
        let items = request.into_paginator().items().send().try_collect().await;
        let items = items.during("elasticloadbalancing:DescribeListeners")?;
        let ports = items.iter().map(|it| (text(&it.protocol).unwrap_or_default(), it.port.unwrap_or_default()));
        Ok(ports.map(|(protocol, port)| ProtocolPort { protocol, port }).collect())
    }

    /// Each one's ARN and name.
    pub async fn accelerators(&self) -> Result<Vec<(String, String)>> {
        let items =
            self.accelerator.list_accelerators().max_results(PAGE).into_paginator().items().send().try_collect().await;
        let items = items.during("globalaccelerator:ListAccelerators")?;
        Ok(items.into_iter().filter_map(|it| it.accelerator_arn.zip(it.name)).collect())
    }

    pub async fn tags(&self, arn: &str) -> Result<Tags> {
        let reply = self.accelerator.list_tags_for_resource().resource_arn(arn).send().await;
        let tags = reply.during("globalaccelerator:ListTagsForResource")?.tags;
        Ok(tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect())
    }

    /// With its tags, listeners and groups, in three calls and one for each listener. `None` if it does not exist.
    pub async fn accelerator(&self, arn: &str, expected_listeners: &[&str]) -> Result<Option<Accelerator>> {
        let describe = async {
            let reply = self.accelerator.describe_accelerator().accelerator_arn(arn).send().await;
            reply.during("globalaccelerator:DescribeAccelerator")
        };
        let (described, parts) =
            futures::join!(describe, async { try_join!(self.tags(arn), self.listeners(arn, expected_listeners)) });
        let Some(described) = described.tolerate(FailureKind::NotFound)? else { return Ok(None) };
        let (it, (tags, listeners)) = (required(described.accelerator, "an accelerator")?, parts?);
        let ips = it.ip_sets.into_iter().flatten().flat_map(|set| set.ip_addresses.unwrap_or_default()).collect();
        let settings = AcceleratorSettings {
            name: required(it.name, "a name")?,
            ip_address_type: required(text(&it.ip_address_type), "an IP address type")?,
            enabled: required(it.enabled, "an enabled flag")?,
        };
        let addresses = Addresses { arn: arn.to_owned(), dns_name: it.dns_name, ips };
        Ok(Some(Accelerator { addresses, settings, tags, listeners }))
    }

    /// The groups of the `expected` ones are read while the listing is on its way. That alone says what exists.
    async fn listeners(&self, accelerator: &str, expected: &[&str]) -> Result<Vec<Listener>> {
        let request = self.accelerator.list_listeners().accelerator_arn(accelerator).max_results(PAGE);
        let ahead = join_all(expected.iter().map(async |arn| (*arn, self.groups(arn).await)));
        let (items, ahead) = futures::join!(request.into_paginator().items().send().try_collect(), ahead);
        let (items, ahead) = (items.during("globalaccelerator:ListListeners")?, BTreeMap::from_iter(ahead));
        let read = async |it: sdk::Listener| {
            let arn = required(it.listener_arn, "a listener's ARN")?;
            let ranges =
                it.port_ranges.iter().flatten().map(|it| required(it.from_port.zip(it.to_port), "a port range"));
            let settings = ListenerSettings {
                protocol: required(text(&it.protocol), "a protocol")?,
                port_ranges: Ports(ranges.collect::<Result<_>>()?),
                client_affinity: text(&it.client_affinity).unwrap_or_else(|| "NONE".to_owned()),
            };
            let groups = match ahead.get(arn.as_str()) {
                Some(groups) => groups.clone()?,
                None => self.groups(&arn).await?,
            };
            Ok(Listener { groups, arn, settings })
        };
        try_join_all(items.into_iter().map(read)).await
    }

    async fn groups(&self, listener: &str) -> Result<Vec<Group>> {
        let request = self.accelerator.list_endpoint_groups().listener_arn(listener).max_results(PAGE);
        let items = request.into_paginator().items().send().try_collect().await;
        items.during("globalaccelerator:ListEndpointGroups")?.into_iter().map(group).collect()
    }

    /// An endpoint in another account than `parent` needs its attachment in every write, and no read of a group has it.
    async fn endpoints(&self, parent: &str, endpoints: &Endpoints) -> Result<Vec<sdk::EndpointConfiguration>> {
        let accounts: BTreeSet<&str> = endpoints.keys().filter_map(|id| account_of(id)).collect();
        let mut attachments = BTreeMap::new();
        for account in accounts.into_iter().filter(|account| Some(*account) != account_of(parent)) {
            let request = (self.accelerator.list_cross_account_resources().resource_owner_aws_account_id(account))
                .set_accelerator_arn(accelerator_arns(parent).into_iter().next());
            let items = request.into_paginator().items().send().try_collect().await;
            let items = items.during("globalaccelerator:ListCrossAccountResources")?;
            attachments.extend(items.into_iter().filter_map(|it| it.endpoint_id.zip(it.attachment_arn)));
        }
        let configuration = |(id, endpoint): (&String, &Endpoint)| {
            (sdk::EndpointConfiguration::builder().endpoint_id(id).set_weight(endpoint.weight))
                .set_client_ip_preservation_enabled(endpoint.preserves_client_ip)
                .set_attachment_arn(attachments.get(id).cloned())
                .build()
        };
        Ok(endpoints.iter().map(configuration).collect())
    }

    pub async fn apply(&self, cluster: &Cluster, step: &Step) -> Result<()> {
        let (api, once) = (&self.accelerator, &self.accelerator_once);
        match step {
            Step::Tag { arn, tags } => {
                let tags = tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value));
                let tags = tags.map(|tag| tag.build().expect("both members are set"));
                let request = api.tag_resource().resource_arn(arn).set_tags(Some(tags.collect()));
                request.send().await.during("globalaccelerator:TagResource")?;
            }
            Step::Untag { arn, keys } => {
                let request = api.untag_resource().resource_arn(arn).set_tag_keys(Some(keys.clone()));
                request.send().await.during("globalaccelerator:UntagResource")?;
            }
            Step::UpdateAccelerator { arn, edit } => {
                let request = (once.update_accelerator().accelerator_arn(arn).set_name(edit.name.clone()))
                    .set_enabled(edit.enabled)
                    .set_ip_address_type(edit.ip_address_type.as_deref().map(Into::into));
                request.send().await.during("globalaccelerator:UpdateAccelerator")?;
            }
            Step::CreateListener { accelerator, settings } => {
                let request = (api.create_listener().accelerator_arn(accelerator))
                    .protocol(settings.protocol.as_str().into())
                    .set_port_ranges(ranges(&settings.port_ranges))
                    .client_affinity(settings.client_affinity.as_str().into());
                request.send().await.during("globalaccelerator:CreateListener")?;
            }
            Step::UpdateListener { arn, edit } => {
                let request = (once.update_listener().listener_arn(arn))
                    .set_protocol(edit.ports.as_ref().map(|(protocol, _)| protocol.as_str().into()))
                    .set_port_ranges(edit.ports.as_ref().and_then(|(_, ports)| ranges(ports)))
                    .set_client_affinity(edit.client_affinity.as_deref().map(Into::into));
                request.send().await.during("globalaccelerator:UpdateListener")?;
            }
            Step::DeleteListener { arn } => {
                api.delete_listener().listener_arn(arn).send().await.during("globalaccelerator:DeleteListener")?;
            }
            Step::CreateGroup { listener, region, settings } => {
                let endpoints = self.endpoints(listener, &settings.endpoints).await?;
                let request = (api.create_endpoint_group().listener_arn(listener).endpoint_group_region(region))
                    .traffic_dial_percentage(settings.traffic_dial_percentage)
                    .set_port_overrides(Some(overrides(&settings.port_overrides)))
                    .set_endpoint_configurations(Some(endpoints));
                request.send().await.during("globalaccelerator:CreateEndpointGroup")?;
            }
            Step::UpdateGroup { arn, edit } => {
                let mut request = (once.update_endpoint_group().endpoint_group_arn(arn))
                    .set_traffic_dial_percentage(edit.traffic_dial_percentage)
                    .set_port_overrides(edit.port_overrides.as_ref().map(overrides));
                if let Some(endpoints) = &edit.endpoints {
                    request = request.set_endpoint_configurations(Some(self.endpoints(arn, endpoints).await?));
                }
                request.send().await.during("globalaccelerator:UpdateEndpointGroup")?;
            }
            Step::AddEndpoints { arn, endpoints } => {
                let request = once.add_endpoints().endpoint_group_arn(arn);
                let request = request.set_endpoint_configurations(Some(self.endpoints(arn, endpoints).await?));
                request.send().await.during("globalaccelerator:AddEndpoints")?;
            }
            Step::RemoveEndpoints { arn, ids } => {
                let identifier = |id| sdk::EndpointIdentifier::builder().endpoint_id(id).build().expect("it has an id");
                let request = once.remove_endpoints().endpoint_group_arn(arn);
                let request = request.set_endpoint_identifiers(Some(ids.iter().map(identifier).collect()));
                request.send().await.during("globalaccelerator:RemoveEndpoints")?;
            }
            Step::DeleteGroup { arn } => {
                let request = api.delete_endpoint_group().endpoint_group_arn(arn);
                request.send().await.during("globalaccelerator:DeleteEndpointGroup")?;
            }
            Step::WakeController { object, uid, at } => {
                // Any change to the object starts a pass of its controller.
                let patch = json!({"metadata": {"uid": uid, "annotations": {WAKE_ANNOTATION: at}}});
                cluster.merge_patch(&ACCELERATOR, &object.namespace, &object.name, &patch).await?;
            }
        }
        Ok(())
    }
}

fn group(it: sdk::EndpointGroup) -> Result<Group> {
    let endpoint = |it: sdk::EndpointDescription| {
        let settings = Endpoint { weight: it.weight, preserves_client_ip: it.client_ip_preservation_enabled };
        Ok((required(it.endpoint_id, "an endpoint's id")?, settings))
    };
    let ports = |it: &sdk::PortOverride| required(it.listener_port.zip(it.endpoint_port), "an override's ports");
    let unhealthy = it.endpoint_descriptions().iter().filter(|it| it.health_state == Some(sdk::HealthState::Unhealthy));
    let unhealthy = unhealthy.filter_map(|it| it.endpoint_id.clone()).collect();
    let settings = GroupSettings {
        traffic_dial_percentage: required(it.traffic_dial_percentage, "a traffic dial")?,
        port_overrides: it.port_overrides().iter().map(ports).collect::<Result<_>>()?,
        endpoints: it.endpoint_descriptions.into_iter().flatten().map(endpoint).collect::<Result<_>>()?,
        health_check: HealthCheck {
            port: it.health_check_port,
            protocol: text(&it.health_check_protocol),
            path: it.health_check_path.filter(|path| !path.is_empty()),
            interval_seconds: it.health_check_interval_seconds,
            threshold_count: it.threshold_count,
        },
    };
    let arn = required(it.endpoint_group_arn, "a group's ARN")?;
    Ok(Group { arn, region: required(it.endpoint_group_region, "a Region")?, settings, unhealthy })
}

fn ranges(ports: &Ports) -> Option<Vec<sdk::PortRange>> {
    Some(ports.0.iter().map(|(from, to)| sdk::PortRange::builder().from_port(*from).to_port(*to).build()).collect())
}

/// An empty list is sent too: that is what clears them.
fn overrides(overrides: &Overrides) -> Vec<sdk::PortOverride> {
    let each = overrides.iter().map(|(from, to)| sdk::PortOverride::builder().listener_port(*from).endpoint_port(*to));
    each.map(|it| it.build()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use undrift_shared_data::recordings;

    #[tokio::test]
    async fn recorded_accelerators_and_tags_are_read() {
        for reply in recordings::of("globalaccelerator.DescribeAccelerator") {
            let it = &reply["Accelerator"];
            // The other two calls find no listeners and no tags in this reply.
            let api = Api::new(&recordings::replying(&reply).await);
            let read = api.accelerator(it["AcceleratorArn"].as_str().unwrap(), &[]).await.unwrap().unwrap();
            assert_eq!(
                json!([read.settings, read.addresses.dns_name, read.addresses.ips.len()]),
                json!([{"name": it["Name"], "ipAddressType": it["IpAddressType"], "enabled": it["Enabled"]}, it["DnsName"], 2])
            );
        }
        for reply in recordings::of("globalaccelerator.ListAccelerators") {
            let read = Api::new(&recordings::replying(&reply).await).accelerators().await.unwrap();
            assert_eq!(json!(read), recordings::rows(&reply["Accelerators"], &["AcceleratorArn", "Name"]));
        }
        for reply in recordings::of("globalaccelerator.ListTagsForResource") {
            let read = Api::new(&recordings::replying(&reply).await).tags("arn").await.unwrap();
            let recorded: Vec<(String, String)> =
                serde_json::from_value(recordings::rows(&reply["Tags"], &["Key", "Value"])).unwrap();
            assert_eq!(read, recorded.into_iter().collect());
        }
    }
}
