//! Every write that undrift can make for Global Accelerator. None creates or deletes an accelerator.

use std::fmt;

use jiff::Timestamp;
use undrift_core::model::Owner;

use crate::{
    model::{Endpoints, GroupSettings, ListenerSettings, Overrides, Ports, Tags},
    readable,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Tag { arn: String, tags: Tags },
    Untag { arn: String, keys: Vec<String> },
    UpdateAccelerator { arn: String, edit: AcceleratorEdit },
    CreateListener { accelerator: String, settings: ListenerSettings },
    UpdateListener { arn: String, edit: ListenerEdit },
    DeleteListener { arn: String },
    CreateGroup { listener: String, region: String, settings: GroupSettings },
    UpdateGroup { arn: String, edit: GroupEdit },
    AddEndpoints { arn: String, endpoints: Endpoints },
    RemoveEndpoints { arn: String, ids: Vec<String> },
    DeleteGroup { arn: String },
    WakeController { object: Owner, uid: String, at: Timestamp },
}

/// An update sends only what it is to change, so that it cannot undo what someone else changes meanwhile. Like the
/// controller, it relies on AWS keeping the members that a request omits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AcceleratorEdit {
    pub name: Option<String>,
    pub ip_address_type: Option<String>,
    pub enabled: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListenerEdit {
    /// With their protocol, which cannot always be set without them.
    pub ports: Option<(String, Ports)>,
    pub client_affinity: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupEdit {
    pub traffic_dial_percentage: Option<f32>,
    pub port_overrides: Option<Overrides>,
    /// AWS takes a change to one endpoint's settings only with the whole list.
    pub endpoints: Option<Endpoints>,
}

impl Step {
    pub fn setting_overrides(arn: &str, overrides: Overrides) -> Self {
        let edit = GroupEdit { port_overrides: Some(overrides), ..GroupEdit::default() };
        Self::UpdateGroup { arn: arn.to_owned(), edit }
    }

    pub fn setting_ports(arn: &str, protocol: &str, ports: Ports) -> Self {
        let edit = ListenerEdit { ports: Some((protocol.to_owned(), ports)), client_affinity: None };
        Self::UpdateListener { arn: arn.to_owned(), edit }
    }
}

/// Each field that an edit has, with its value.
fn write_edit<const N: usize>(f: &mut fmt::Formatter, arn: &str, fields: [(&str, Option<String>); N]) -> fmt::Result {
    let set = fields.into_iter().filter_map(|(name, value)| Some(format!("{name} to {}", value?)));
    write!(f, "set {} on {arn}", Vec::from_iter(set).join(" and "))
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag { arn, tags } => {
                write!(f, "set the tags {} on {arn}", Vec::from_iter(tags.keys().cloned()).join(", "))
            }
            Self::Untag { arn, keys } => write!(f, "remove the tags {} from {arn}", keys.join(", ")),
            Self::UpdateAccelerator { arn, edit: AcceleratorEdit { name, ip_address_type, enabled } } => {
                let (name, kind, enabled) = (name.clone(), ip_address_type.clone(), enabled.map(|it| it.to_string()));
                write_edit(f, arn, [("name", name), ("ipAddressType", kind), ("enabled", enabled)])
            }
            Self::CreateListener { accelerator, settings } => {
                write!(f, "create the listener {settings} on {accelerator}")
            }
            Self::UpdateListener { arn, edit } => {
                let ports = edit.ports.as_ref().map(|(protocol, ports)| format!("{protocol}:{ports}"));
                write_edit(f, arn, [("portRanges", ports), ("clientAffinity", edit.client_affinity.clone())])
            }
            Self::CreateGroup { listener, region, settings } => {
                write!(f, "create the endpoint group for {region} on {listener} with {}", readable::group(settings))
            }
            Self::UpdateGroup { arn, edit } => {
                let dial = edit.traffic_dial_percentage.map(|it| it.to_string());
                let overrides = edit.port_overrides.as_ref().map(readable::overrides);
                let endpoints = edit.endpoints.as_ref().map(readable::endpoints);
                write_edit(
                    f,
                    arn,
                    [("trafficDialPercentage", dial), ("portOverrides", overrides), ("endpoints", endpoints)],
                )
            }
            Self::AddEndpoints { arn, endpoints } => {
                write!(f, "add the endpoints {} to {arn}", readable::endpoints(endpoints))
            }
            Self::RemoveEndpoints { arn, ids } => {
                let names = Vec::from_iter(ids.iter().map(|id| readable::endpoint_name(id)));
                write!(f, "remove the endpoints {} from {arn}", names.join(", "))
            }
            Self::DeleteListener { arn } | Self::DeleteGroup { arn } => write!(f, "delete {arn}"),
            Self::WakeController { object, .. } => write!(f, "annotate {object} to wake its controller"),
        }
    }
}
