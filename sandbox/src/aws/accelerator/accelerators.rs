//! Accelerators and their attributes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::addresses::{AddressType, Addresses};
use super::arn::{self, Kind};
use super::listeners::Listener;
use super::request::Request;
use super::tags::{self, Tags};
use super::{GlobalAccelerator, errors, replace_if_sent};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::{Time, Timestamps};
use crate::aws::input::Input;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accelerator {
    name: String,
    enabled: bool,
    pub address_type: AddressType,
    pub addresses: Addresses,
    dns_label: String,
    flow_logs: FlowLogs,
    pub tags: Tags,
    pub listeners: BTreeMap<String, Listener>,
    #[serde(skip)]
    token: String,
    #[serde(skip)]
    stamps: Timestamps,
    /// When the last change will have reached every edge location.
    #[serde(skip)]
    deployed_at: Time,
    /// When the last disabling will have reached every edge location.
    #[serde(skip)]
    disabled_at: Time,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FlowLogs {
    enabled: bool,
    bucket: Option<String>,
    prefix: Option<String>,
}

impl GlobalAccelerator {
    pub(super) fn create_accelerator(&mut self, request: &Request) -> Reply {
        let input = request.input;
        let name = input.present("Name", read_name(input)?)?.to_owned();
        let (address_type, enabled) = (input.or_default("IpAddressType")?, input.optional("Enabled")?.unwrap_or(true));
        let mut tags = Tags::new();
        if input.has("Tags") {
            tags::add(&mut tags, request)?;
        }
        if let Some((arn, accelerator)) = request.made_before(&self.accelerators, |it| &it.token)? {
            return Ok(accelerator.reply(arn, request));
        }
        let addresses = Addresses::new(self.created, self.read_addresses(request, "")?.unwrap_or_default())?;
        let owned = self.accelerators.keys().filter(|arn| request.owns(arn)).count();
        errors::check_quota(owned + 1, request.options.quotas.accelerators, "accelerators")?;

        let token = request.token()?.to_owned();
        let arn = arn::of_accelerator(request.caller.account(), &self.mint.uuid());
        let accelerator = Accelerator {
            name,
            enabled,
            address_type,
            addresses,
            dns_label: format!("a{}", self.mint.hex()),
            flow_logs: FlowLogs::default(),
            tags,
            listeners: BTreeMap::new(),
            token,
            stamps: Timestamps::new(request.now),
            deployed_at: request.transition_end_after(request.options.accelerator_transition),
            disabled_at: request.transition_end_after(request.options.accelerator_transition),
        };
        let reply = accelerator.reply(&arn, request);
        self.created = self.created.wrapping_add(1);
        self.accelerators.insert(arn, accelerator);
        Ok(reply)
    }

    pub(super) fn describe_accelerator(&self, request: &Request) -> Reply {
        let arn = request.arn(Kind::Accelerator)?;
        Ok(self.find(request, arn)?.reply(arn.whole, request))
    }

    pub(super) fn list_accelerators(&self, request: &Request) -> Reply {
        let cursor = request.cursor()?;
        let owned = cursor.entries(&self.accelerators).filter(|(arn, _)| request.owns(arn));
        let page = cursor.page(owned, |arn, accelerator| accelerator.render(arn, request.now));
        Ok(page.into_reply("Accelerators", "NextToken"))
    }

    pub(super) fn update_accelerator(&mut self, request: &Request) -> Reply {
        let (input, arn) = (request.input, request.arn(Kind::Accelerator)?);
        let addresses = self.read_addresses(request, arn.whole)?;
        self.change(request, arn, |accelerator, _| {
            replace_if_sent(&mut accelerator.name, read_name(input)?.map(str::to_owned));
            if let Some(addresses) = addresses {
                accelerator.addresses.replace(addresses)?;
            }
            if let Some(address_type) = input.optional("IpAddressType")?.filter(|&it| it != accelerator.address_type) {
                accelerator.address_type = address_type;
                accelerator.check_endpoints(request)?;
            }
            if let Some(enabled) = input.optional("Enabled")?.filter(|&it| it != accelerator.enabled) {
                accelerator.enabled = enabled;
                accelerator.disabled_at = request.transition_end_after(request.options.accelerator_transition);
            }
            Ok(accelerator.reply(arn.whole, request))
        })
    }

    pub(super) fn delete_accelerator(&mut self, request: &Request) -> Reply {
        let arn = request.arn(Kind::Accelerator)?;
        let accelerator = self.find(request, arn)?;
        if accelerator.enabled || request.now < accelerator.disabled_at {
            return Err(errors::refusal("AcceleratorNotDisabled", "The accelerator must be disabled first"));
        }
        if !accelerator.listeners.is_empty() {
            return Err(errors::refusal("AssociatedListenerFound", "The accelerator still has listeners"));
        }
        self.accelerators.remove(arn.whole);
        Ok(json!({}))
    }

    pub(super) fn describe_attributes(&self, request: &Request) -> Reply {
        Ok(self.find(request, request.arn(Kind::Accelerator)?)?.flow_logs.reply())
    }

    pub(super) fn update_attributes(&mut self, request: &Request) -> Reply {
        let input = request.input;
        self.change(request, request.arn(Kind::Accelerator)?, |Accelerator { flow_logs, .. }, _| {
            let text = |member| input.text(member, 0..=255).map(|text| text.map(|text| Some(text.to_owned())));
            replace_if_sent(&mut flow_logs.enabled, input.optional("FlowLogsEnabled")?);
            replace_if_sent(&mut flow_logs.bucket, text("FlowLogsS3Bucket")?);
            replace_if_sent(&mut flow_logs.prefix, text("FlowLogsS3Prefix")?);
            let has_bucket = flow_logs.bucket.as_ref().is_some_and(|bucket| !bucket.is_empty());
            input.ensure(has_bucket || !flow_logs.enabled, "FlowLogsS3Bucket", "is required for flow logs")?;
            Ok(flow_logs.reply())
        })
    }
}

impl Accelerator {
    pub fn is_deploying(&self, now: Time) -> bool {
        now < self.deployed_at
    }

    pub fn start_deploying(&mut self, request: &Request) {
        self.stamps.updated = request.now;
        self.deployed_at = request.transition_end_after(request.options.accelerator_transition);
    }

    pub fn settle(&mut self) {
        (self.deployed_at, self.disabled_at) = (Time::LONG_AGO, Time::LONG_AGO);
    }

    fn reply(&self, arn: &str, request: &Request) -> Value {
        json!({"Accelerator": self.render(arn, request.now)})
    }

    fn render(&self, arn: &str, now: Time) -> Value {
        let dual_stack = self.address_type == AddressType::DualStack;
        json!({
            "AcceleratorArn": arn,
            "Name": self.name,
            "IpAddressType": self.address_type,
            "Enabled": self.enabled,
            "IpSets": self.addresses.render(self.address_type),
            "DnsName": format!("{}.awsglobalaccelerator.com", self.dns_label),
            "DualStackDnsName": dual_stack.then(|| format!("{}.dualstack.awsglobalaccelerator.com", self.dns_label)),
            "Status": if self.is_deploying(now) { "IN_PROGRESS" } else { "DEPLOYED" },
            "CreatedTime": self.stamps.created.whole_seconds().epoch_seconds(),
            "LastModifiedTime": self.stamps.updated.whole_seconds().epoch_seconds(),
        })
    }
}

impl FlowLogs {
    fn reply(&self) -> Value {
        json!({"AcceleratorAttributes": {
            "FlowLogsEnabled": self.enabled,
            "FlowLogsS3Bucket": self.bucket,
            "FlowLogsS3Prefix": self.prefix,
        }})
    }
}

/// The model's text does not allow underscores, but every name that the controller generates has them.
fn read_name(input: Input<'_>) -> Result<Option<&str>, ApiError> {
    let Some(name) = input.text("Name", 1..=64)? else { return Ok(None) };
    let well_formed = name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
        && name.trim_matches(['.', '-']) == name;
    input.ensure(well_formed, "Name", "must be letters, digits, underscores, and inner periods and hyphens")?;
    Ok(Some(name))
}
