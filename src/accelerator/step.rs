//! Every write that undrift can make for Global Accelerator. None creates or deletes an accelerator.

use std::fmt;

use jiff::Timestamp;

use super::model::{AcceleratorSettings, GroupSettings, ListenerSettings, Tags};
use crate::owner::Owner;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Tag {
        arn: String,
        tags: Tags,
    },
    Untag {
        arn: String,
        keys: Vec<String>,
    },
    UpdateAccelerator {
        arn: String,
        settings: AcceleratorSettings,
    },
    CreateListener {
        accelerator: String,
        settings: ListenerSettings,
    },
    UpdateListener {
        arn: String,
        settings: ListenerSettings,
    },
    DeleteListener {
        arn: String,
    },
    CreateGroup {
        listener: String,
        region: String,
        settings: GroupSettings,
    },
    UpdateGroup {
        arn: String,
        settings: GroupSettings,
    },
    /// Relies, as the controller does, on AWS keeping the endpoints that it is not given.
    UpdateGroupExceptEndpoints {
        arn: String,
        settings: GroupSettings,
    },
    DeleteGroup {
        arn: String,
    },
    /// Any change to the object starts a pass of its controller.
    WakeController {
        object: Owner,
        uid: String,
        at: Timestamp,
    },
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = |settings| serde_json::to_string::<GroupSettings>(settings).map_err(|_| fmt::Error);
        match self {
            Self::Tag { arn, tags } => {
                write!(f, "set the tags {} on {arn}", Vec::from_iter(tags.keys().cloned()).join(", "))
            }
            Self::Untag { arn, keys } => write!(f, "remove the tags {} from {arn}", keys.join(", ")),
            Self::UpdateAccelerator { arn, settings: AcceleratorSettings { name, ip_address_type, enabled } } => {
                write!(f, "set {arn} to {name}, {ip_address_type}, {}", if *enabled { "enabled" } else { "disabled" })
            }
            Self::CreateListener { accelerator, settings } => {
                write!(f, "create the listener {settings} on {accelerator}")
            }
            Self::UpdateListener { arn, settings } => {
                write!(f, "set {arn} to {settings} with affinity {}", settings.client_affinity)
            }
            Self::CreateGroup { listener, region, settings } => {
                write!(f, "create the endpoint group for {region} on {listener} with {}", json(settings)?)
            }
            Self::UpdateGroup { arn, settings } | Self::UpdateGroupExceptEndpoints { arn, settings } => {
                write!(f, "set {arn} to {}", json(settings)?)
            }
            Self::DeleteListener { arn } | Self::DeleteGroup { arn } => write!(f, "delete {arn}"),
            Self::WakeController { object, .. } => write!(f, "annotate {object} to wake its controller"),
        }
    }
}
