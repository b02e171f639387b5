//! Every write that undrift can make for Global Accelerator. None creates or deletes an accelerator.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use undrift_core::model::{Owner, json};

use crate::model::{Endpoints, GroupSettings, ListenerSettings, Overrides, Ports, Tags};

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
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AcceleratorEdit {
    pub name: Option<String>,
    pub ip_address_type: Option<String>,
    pub enabled: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerEdit {
    /// With their protocol, which cannot always be set without them.
    pub ports: Option<(String, Ports)>,
    pub client_affinity: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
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

/// The members that an edit sets.
fn members(edit: impl Serialize) -> String {
    let all = json(edit).as_object().cloned().unwrap_or_default();
    let set = all.into_iter().filter(|(_, value)| !value.is_null());
    Vec::from_iter(set.map(|(name, value)| format!("{name} to {value}"))).join(" and ")
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag { arn, tags } => {
                write!(f, "set the tags {} on {arn}", Vec::from_iter(tags.keys().cloned()).join(", "))
            }
            Self::Untag { arn, keys } => write!(f, "remove the tags {} from {arn}", keys.join(", ")),
            Self::UpdateAccelerator { arn, edit } => write!(f, "set {} on {arn}", members(edit)),
            Self::CreateListener { accelerator, settings } => {
                write!(f, "create the listener {settings} on {accelerator}")
            }
            Self::UpdateListener { arn, edit } => write!(f, "set {} on {arn}", members(edit)),
            Self::CreateGroup { listener, region, settings } => {
                write!(f, "create the endpoint group for {region} on {listener} with {}", json(settings))
            }
            Self::UpdateGroup { arn, edit } => write!(f, "set {} on {arn}", members(edit)),
            Self::AddEndpoints { arn, endpoints } => write!(f, "add the endpoints {} to {arn}", json(endpoints)),
            Self::RemoveEndpoints { arn, ids } => write!(f, "remove the endpoints {} from {arn}", ids.join(", ")),
            Self::DeleteListener { arn } | Self::DeleteGroup { arn } => write!(f, "delete {arn}"),
            Self::WakeController { object, .. } => write!(f, "annotate {object} to wake its controller"),
        }
    }
}
