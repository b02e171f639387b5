//! Endpoint groups.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::accelerators::Accelerator;
use super::addresses::AddressType;
use super::arn::{Arn, Kind};
use super::endpoints::{self, Endpoint};
use super::ports::{self, PortOverride};
use super::request::Request;
use super::{GlobalAccelerator, errors, replace_if_sent};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::input::Input;

const GROUPS_PER_ACCELERATOR: usize = 42;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub region: String,
    dial: f64,
    pub overrides: Vec<PortOverride>,
    pub endpoints: Vec<Endpoint>,
    health_check: HealthCheck,
    #[serde(skip)]
    token: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct HealthCheck {
    protocol: HealthCheckProtocol,
    port: u16,
    path: String,
    interval: u16,
    threshold: u16,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum HealthCheckProtocol {
    Tcp,
    Http,
    Https,
}

impl GlobalAccelerator {
    pub(super) fn create_group(&mut self, request: &Request) -> Reply {
        let (input, parent) = (request.input, request.arn(Kind::Listener)?);
        let region: &str = input.required("EndpointGroupRegion")?;
        input.ensure(is_commercial_region(region), "EndpointGroupRegion", "must be a Region that the service is in")?;
        let siblings = &self.find(request, parent)?.listener(parent)?.groups;
        if let Some((arn, group)) = request.made_before(siblings, |it| &it.token)? {
            return Ok(group.reply(arn, request));
        }
        if siblings.values().any(|sibling| sibling.region == region) {
            return Err(errors::refusal("EndpointGroupAlreadyExists", format!("The listener has a group in {region}")));
        }
        self.change(request, parent, |accelerator, mint| {
            errors::check_quota(accelerator.groups().count() + 1, GROUPS_PER_ACCELERATOR, "groups per accelerator")?;
            let address_type = accelerator.address_type;
            let listener = accelerator.listener_mut(parent)?;
            let mut group = Group {
                region: region.to_owned(),
                dial: 100.0,
                overrides: Vec::new(),
                endpoints: Vec::new(),
                health_check: HealthCheck::new(listener.ranges.first().map_or(1, |range| range.from_port)),
                token: request.token()?.to_owned(),
            };
            group.update(request, address_type)?;
            let arn = format!("{}/endpoint-group/{}", parent.whole, &mint.hex()[4..]);
            let reply = group.reply(&arn, request);
            listener.groups.insert(arn, group);
            Ok(reply)
        })
    }

    pub(super) fn describe_group(&self, request: &Request) -> Reply {
        let arn = request.arn(Kind::EndpointGroup)?;
        Ok(self.find(request, arn)?.group(arn)?.reply(arn.whole, request))
    }

    pub(super) fn list_groups(&self, request: &Request) -> Reply {
        let parent = request.arn(Kind::Listener)?;
        let listener = self.find(request, parent)?.listener(parent)?;
        let cursor = request.cursor()?;
        let page = cursor.page(cursor.entries(&listener.groups), |arn, group| group.render(arn, request));
        Ok(page.into_reply("EndpointGroups", "NextToken"))
    }

    pub(super) fn update_group(&mut self, request: &Request) -> Reply {
        let arn = request.arn(Kind::EndpointGroup)?;
        self.change(request, arn, |accelerator, _| {
            let address_type = accelerator.address_type;
            let group = accelerator.group_mut(arn)?;
            group.update(request, address_type)?;
            Ok(group.reply(arn.whole, request))
        })
    }

    pub(super) fn delete_group(&mut self, request: &Request) -> Reply {
        let arn = request.arn(Kind::EndpointGroup)?;
        self.change(request, arn, |accelerator, _| {
            accelerator.listener_mut(arn)?.groups.remove(arn.whole).ok_or_else(|| arn.not_found())?;
            Ok(json!({}))
        })
    }
}

impl Accelerator {
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.listeners.values().flat_map(|listener| listener.groups.values())
    }

    pub fn group(&self, arn: Arn) -> Result<&Group, ApiError> {
        self.listener(arn)?.groups.get(arn.whole).ok_or_else(|| arn.not_found())
    }

    pub fn group_mut(&mut self, arn: Arn) -> Result<&mut Group, ApiError> {
        self.listener_mut(arn)?.groups.get_mut(arn.whole).ok_or_else(|| arn.not_found())
    }
}

impl Group {
    /// Unknown, but the controller and Terraform rely on it: what is omitted is kept, and a list replaces the old.
    fn update(&mut self, request: &Request, address_type: AddressType) -> Result<(), ApiError> {
        let input = request.input;
        replace_if_sent(&mut self.dial, input.optional("TrafficDialPercentage")?);
        input.ensure((0.0..=100.0).contains(&self.dial), "TrafficDialPercentage", "must be from 0 to 100")?;
        replace_if_sent(&mut self.overrides, ports::read_overrides(input)?);
        if input.has("EndpointConfigurations") {
            self.endpoints = endpoints::read(request, &self.region, address_type)?;
        }
        self.health_check.update(input)
    }

    fn reply(&self, arn: &str, request: &Request) -> Value {
        json!({"EndpointGroup": self.render(arn, request)})
    }

    fn render(&self, arn: &str, request: &Request) -> Value {
        json!({
            "EndpointGroupArn": arn,
            "EndpointGroupRegion": self.region,
            "EndpointDescriptions": endpoints::render(&self.endpoints, request, &self.region),
            "TrafficDialPercentage": self.dial,
            // Unknown: whether an empty list is left out, which is the harder case for a caller.
            "PortOverrides": (!self.overrides.is_empty()).then_some(&self.overrides),
            "HealthCheckProtocol": self.health_check.protocol,
            "HealthCheckPort": self.health_check.port,
            "HealthCheckPath": (!matches!(self.health_check.protocol, HealthCheckProtocol::Tcp)).then_some(&self.health_check.path),
            "HealthCheckIntervalSeconds": self.health_check.interval,
            "ThresholdCount": self.health_check.threshold,
        })
    }
}

impl HealthCheck {
    fn new(port: u16) -> HealthCheck {
        HealthCheck { protocol: HealthCheckProtocol::Tcp, port, path: "/".to_owned(), interval: 30, threshold: 3 }
    }

    fn update(&mut self, input: Input) -> Result<(), ApiError> {
        replace_if_sent(&mut self.protocol, input.optional("HealthCheckProtocol")?);
        replace_if_sent(&mut self.port, input.number("HealthCheckPort", 1..=u16::MAX)?);
        replace_if_sent(&mut self.path, input.text("HealthCheckPath", 1..=255)?.map(str::to_owned));
        replace_if_sent(&mut self.interval, input.optional("HealthCheckIntervalSeconds")?);
        replace_if_sent(&mut self.threshold, input.number("ThresholdCount", 1..=10)?);
        let is_plain = |it: char| it.is_ascii_alphanumeric() || r"-@:%_\+.~#?&/=".contains(it);
        let is_path = self.path.starts_with('/') && self.path.chars().all(is_plain);
        input.ensure(is_path, "HealthCheckPath", "must be a URL path")?;
        input.ensure(matches!(self.interval, 10 | 30), "HealthCheckIntervalSeconds", "must be 10 or 30")
    }
}

/// Checks only the form of the name, since AWS keeps adding Regions.
fn is_commercial_region(name: &str) -> bool {
    let [area, direction, number] = name.split('-').collect::<Vec<_>>()[..] else { return false };
    let directions = ["central", "north", "south", "east", "west", "northeast", "northwest", "southeast", "southwest"];
    area.len() == 2
        && area != "cn"
        && area.bytes().all(|it| it.is_ascii_lowercase())
        && directions.contains(&direction)
        && matches!(number.as_bytes(), [b'1'..=b'9'])
}
