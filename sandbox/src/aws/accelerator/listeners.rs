//! Listeners.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::accelerators::Accelerator;
use super::arn::{Arn, Kind};
use super::groups::Group;
use super::ports::{self, PortRange};
use super::request::Request;
use super::{GlobalAccelerator, errors, replace_if_sent};
use crate::aws::ApiError;
use crate::aws::api::Reply;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listener {
    pub protocol: Protocol,
    /// As they were sent: neither sorted nor merged.
    pub ranges: Vec<PortRange>,
    affinity: Affinity,
    pub groups: BTreeMap<String, Group>,
    #[serde(skip)]
    token: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Affinity {
    #[default]
    None,
    SourceIp,
}

impl GlobalAccelerator {
    pub(super) fn create_listener(&mut self, request: &Request) -> Reply {
        let (input, parent) = (request.input, request.arn(Kind::Accelerator)?);
        let listener = Listener {
            protocol: input.required("Protocol")?,
            ranges: input.present("PortRanges", ports::read_ranges(input)?)?,
            affinity: input.or_default("ClientAffinity")?,
            groups: BTreeMap::new(),
            token: request.token()?.to_owned(),
        };
        if let Some((arn, listener)) = request.made_before(&self.find(request, parent)?.listeners, |it| &it.token)? {
            return Ok(listener.reply(arn));
        }
        self.change(request, parent, |accelerator, mint| {
            let quota = request.options.quotas.listeners_per_accelerator;
            errors::check_quota(accelerator.listeners.len() + 1, quota, "listeners per accelerator")?;
            let arn = format!("{}/listener/{}", parent.whole, &mint.hex()[8..]);
            let reply = listener.reply(&arn);
            accelerator.listeners.insert(arn, listener);
            Ok(reply)
        })
    }

    pub(super) fn describe_listener(&self, request: &Request) -> Reply {
        let arn = request.arn(Kind::Listener)?;
        Ok(self.find(request, arn)?.listener(arn)?.reply(arn.whole))
    }

    pub(super) fn list_listeners(&self, request: &Request) -> Reply {
        let accelerator = self.find(request, request.arn(Kind::Accelerator)?)?;
        let cursor = request.cursor()?;
        let page = cursor.page(cursor.entries(&accelerator.listeners), |arn, listener| listener.render(arn));
        Ok(page.into_reply("Listeners", "NextToken"))
    }

    pub(super) fn update_listener(&mut self, request: &Request) -> Reply {
        let (input, arn) = (request.input, request.arn(Kind::Listener)?);
        self.change(request, arn, |accelerator, _| {
            let listener = accelerator.listener_mut(arn)?;
            replace_if_sent(&mut listener.protocol, input.optional("Protocol")?);
            replace_if_sent(&mut listener.ranges, ports::read_ranges(input)?);
            replace_if_sent(&mut listener.affinity, input.optional("ClientAffinity")?);
            Ok(listener.reply(arn.whole))
        })
    }

    pub(super) fn delete_listener(&mut self, request: &Request) -> Reply {
        let arn = request.arn(Kind::Listener)?;
        self.change(request, arn, |accelerator, _| {
            if !accelerator.listener(arn)?.groups.is_empty() {
                return Err(errors::refusal("AssociatedEndpointGroupFound", "The listener still has endpoint groups"));
            }
            accelerator.listeners.remove(arn.whole);
            Ok(json!({}))
        })
    }
}

impl Accelerator {
    /// The listener that `arn` is or lies under.
    pub fn listener(&self, arn: Arn) -> Result<&Listener, ApiError> {
        self.listeners.get(arn.listener).ok_or_else(|| arn.not_found())
    }

    pub fn listener_mut(&mut self, arn: Arn) -> Result<&mut Listener, ApiError> {
        self.listeners.get_mut(arn.listener).ok_or_else(|| arn.not_found())
    }
}

impl Listener {
    pub fn listens_on(&self, port: u16) -> bool {
        self.ranges.iter().any(|range| (range.from_port..=range.to_port).contains(&port))
    }

    fn reply(&self, arn: &str) -> Value {
        json!({"Listener": self.render(arn)})
    }

    fn render(&self, arn: &str) -> Value {
        json!({
            "ListenerArn": arn,
            "PortRanges": self.ranges,
            "Protocol": self.protocol,
            "ClientAffinity": self.affinity,
        })
    }
}
