//! What a listener or rule does with a request.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::identifier::{self, Kind};
use super::listeners::ListenerProtocol;
use super::request::{Request, read_id};
use super::target_groups::GroupProtocol;
use super::{Lattice, errors, find};
use crate::aws::ApiError;
use crate::aws::input::Input;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    Forward { target_groups: Vec<WeightedGroup> },
    FixedResponse { status_code: u16 },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WeightedGroup {
    /// The bare id, even if an ARN was sent.
    target_group_identifier: String,
    weight: u16,
}

/// Where an action is about to be put.
pub struct Placement<'a> {
    pub service: &'a str,
    pub protocol: ListenerProtocol,
    /// The listener or rule whose present action it replaces.
    pub replaces: Option<&'a str>,
}

impl Action {
    pub fn read(parent: Input, member: &str) -> Result<Option<Action>, ApiError> {
        let Some(input) = parent.nested(member)? else {
            return Ok(None);
        };
        let action = match (input.nested("forward")?, input.nested("fixedResponse")?) {
            (Some(forward), None) => {
                let groups = forward.items("targetGroups", 1..=10)?.into_iter().map(WeightedGroup::read);
                Action::Forward { target_groups: groups.collect::<Result<_, _>>()? }
            }
            // Unknown: the model admits this range, while its prose names only 404 and 500.
            (None, Some(fixed)) => Action::FixedResponse {
                status_code: fixed.present("statusCode", fixed.number("statusCode", 100..=599)?)?,
            },
            _ => {
                return Err(parent.invalid(member, "must have exactly one of forward and fixedResponse"));
            }
        };
        Ok(Some(action))
    }

    pub fn required(parent: Input, member: &str) -> Result<Action, ApiError> {
        parent.present(member, Action::read(parent, member)?)
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        let groups = match self {
            Action::Forward { target_groups } => target_groups.as_slice(),
            Action::FixedResponse { .. } => &[],
        };
        groups.iter().map(|group| group.target_group_identifier.as_str())
    }
}

impl WeightedGroup {
    fn read(input: Input) -> Result<WeightedGroup, ApiError> {
        let id = read_id(input, "targetGroupIdentifier", &[Kind::TargetGroup], identifier::arn)?;
        Ok(WeightedGroup {
            target_group_identifier: id.to_owned(),
            weight: input.number("weight", 0..=999)?.unwrap_or(100),
        })
    }
}

impl Lattice {
    /// Fails unless the service may forward to the action's target groups.
    pub(super) fn check_action(
        &self,
        request: &Request,
        action: &Action,
        placement: Placement,
    ) -> Result<(), ApiError> {
        let passthrough = placement.protocol == ListenerProtocol::TlsPassthrough;
        let check_passthrough = |holds: bool| {
            request.input.ensure(
                holds || !passthrough,
                "defaultAction",
                "TLS passthrough must forward to TCP target groups",
            )
        };
        check_passthrough(matches!(action, Action::Forward { .. }))?;

        for id in action.groups() {
            let group = self.target_groups.get(id).filter(|_| request.owns(id)).ok_or_else(|| errors::not_found(id))?;
            check_passthrough(group.config.protocol == Some(GroupProtocol::Tcp))?;
            // Unknown: whether a group that is still being created can be forwarded to.
            group.status.require_usable(id)?;
            if let Some(other) = self.index.forwarding.of(id).iter().find(|user| *user != placement.service) {
                return Err(errors::conflict(id, format!("is already used by {other}")));
            }
        }

        let kept = find(&self.services, placement.service)?.actions();
        let kept = kept.filter(|(holder, _)| Some(holder.as_str()) != placement.replaces);
        let groups: BTreeSet<_> = kept.flat_map(|(_, action)| action.groups()).chain(action.groups()).collect();
        let quota = request.options.quotas.target_groups_per_service;
        errors::check_quota(groups.len(), quota, Kind::TargetGroup, "target groups per service")
    }
}
