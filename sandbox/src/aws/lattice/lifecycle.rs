//! Transitional states such as `CREATE_IN_PROGRESS`, and what happens when they end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Lattice, errors, identifier};
use crate::aws::ApiError;
use crate::aws::clock::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    CreateInProgress,
    #[default]
    Active,
    UpdateInProgress,
    DeleteInProgress,
    CreateFailed,
    UpdateFailed,
    DeleteFailed,
}

impl Status {
    /// Fails unless the resource can be changed or built upon.
    pub fn require_usable(self, id: &str) -> Result<(), ApiError> {
        match self {
            Status::Active | Status::UpdateFailed | Status::DeleteFailed => Ok(()),
            _ => Err(errors::conflict(id, format!("has the status {}", json!(self).as_str().unwrap_or_default()))),
        }
    }

    pub fn require_deletable(self, id: &str) -> Result<(), ApiError> {
        if self == Status::CreateFailed { Ok(()) } else { self.require_usable(id) }
    }
}

#[derive(Clone)]
pub enum Step {
    Activate(String),
    Remove(String),
    /// Targets of a group end their `INITIAL` or `DRAINING` state.
    SettleTargets {
        group: String,
        targets: Vec<String>,
    },
}

#[derive(Clone, Default)]
pub struct Schedule(BTreeMap<Time, Vec<Step>>);

impl Schedule {
    pub fn add(&mut self, due: Time, step: Step) {
        self.0.entry(due).or_default().push(step);
    }

    fn take_due(&mut self, now: Time) -> Option<(Time, Vec<Step>)> {
        self.0.first_entry().filter(|first| *first.key() <= now).map(|first| first.remove_entry())
    }
}

impl Lattice {
    /// Finishes every transition that is due by `now`.
    pub fn advance(&mut self, now: Time) {
        while let Some((due, steps)) = self.schedule.take_due(now) {
            for step in steps {
                match step {
                    Step::Activate(id) => {
                        if let Some(status @ (Status::CreateInProgress | Status::UpdateInProgress)) =
                            self.status_mut(&id)
                        {
                            *status = Status::Active;
                        }
                    }
                    Step::Remove(id) => {
                        if let Some(Status::DeleteInProgress) = self.status_mut(&id) {
                            self.remove(&id, due);
                        }
                    }
                    Step::SettleTargets { group, targets } => {
                        if let Some(group) = self.target_groups.get_mut(&group) {
                            group.targets.settle(&targets, due);
                        }
                    }
                }
            }
        }
    }

    /// Ends the transition that `id` is in with a failure. An active resource fails as if in its creation.
    pub fn fail(&mut self, id: &str) -> Result<(), ApiError> {
        let status = self.status_mut(id).ok_or_else(|| errors::not_found(id))?;
        *status = match *status {
            Status::CreateInProgress | Status::Active | Status::CreateFailed => Status::CreateFailed,
            Status::UpdateInProgress | Status::UpdateFailed => Status::UpdateFailed,
            Status::DeleteInProgress | Status::DeleteFailed => Status::DeleteFailed,
        };
        Ok(())
    }

    fn status_mut(&mut self, id: &str) -> Option<&mut Status> {
        (self.services.get_mut(id).map(|it| &mut it.status))
            .or(self.target_groups.get_mut(id).map(|it| &mut it.status))
            .or(self.service_associations.get_mut(id).map(|it| &mut it.status))
            .or(self.vpc_associations.get_mut(id).map(|it| &mut it.status))
    }

    /// Removes anything but a listener or rule, with all that goes with it.
    pub(super) fn remove(&mut self, id: &str, now: Time) {
        if let Some(network) = self.networks.remove(id) {
            self.index.release_name(id, &network.name);
        } else if let Some(service) = self.services.remove(id) {
            self.index.release_name(id, &service.name);
            self.reindex_forwarding(id);
        } else if let Some(group) = self.target_groups.remove(id) {
            self.index.release_name(id, &group.name);
        } else if let Some(association) = self.service_associations.remove(id) {
            self.index.service_associations.remove(&[&association.service, &association.network], id);
        } else if let Some(association) = self.vpc_associations.remove(id) {
            self.index.vpc_associations.remove(&[&association.vpc, &association.network], id);
        } else if let Some(subscription) = self.log_subscriptions.remove(id) {
            self.index.log_subscriptions.remove(&[&subscription.resource], id);
            self.former_log_destinations.insert(subscription.destination);
        }
        for subscription in self.index.log_subscriptions.of(id).clone() {
            self.remove(&subscription, now);
        }
        self.auth_policies.remove(id);
        self.resource_policies.remove(id);
        self.tags.forget(&identifier::arn(id), now);
    }
}
