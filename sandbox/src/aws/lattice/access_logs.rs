//! Access log subscriptions. Any well-formed destination exists.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identifier::{Kind, arn};
use super::policies::SERVICE_OR_NETWORK;
use super::request::{Request, listing};
use super::{Lattice, TIMES, errors, except, find, find_mut, tags};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::Timestamps;
use crate::aws::input::Input;

const MEMBER: &str = "accessLogSubscriptionIdentifier";

#[derive(Clone, Serialize, Deserialize)]
pub struct LogSubscription {
    pub resource: String,
    pub destination: String,
    /// Only a network's subscriptions have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    log_type: Option<LogType>,
    #[serde(skip)]
    stamps: Timestamps,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum LogType {
    Service,
    Resource,
}

impl Lattice {
    pub(super) fn create_log_subscription(&mut self, request: &Request) -> Reply {
        let destination = read_destination(request.input)?;
        let log_type = request.input.optional("serviceNetworkLogType")?;
        let tags = tags::read(request)?;
        let resource = self.writable_holder(request, "resourceIdentifier")?;
        let log_type = self.networks.contains_key(resource).then(|| log_type.unwrap_or(LogType::Service));
        for id in self.index.log_subscriptions.of(resource) {
            let other = find(&self.log_subscriptions, id)?;
            if other.log_type == log_type && destination_type(&other.destination) == destination_type(&destination) {
                return Err(errors::conflict(id, "already sends these logs to this type of destination"));
            }
        }

        let id = Kind::LogSubscription.mint(&mut self.mint, request.account);
        let subscription = LogSubscription {
            resource: resource.to_owned(),
            destination,
            log_type,
            stamps: Timestamps::new(request.now),
        };
        let reply = except(subscription.render(&id), TIMES);
        self.index.log_subscriptions.add(&[resource], &id);
        self.tags.set(&arn(&id), tags, request.now);
        self.log_subscriptions.insert(id, subscription);
        Ok(reply)
    }

    /// Whether an earlier subscription has left the log group's resource policy as log delivery needs it.
    pub fn is_open_to_log_delivery(&self, log_group: &str) -> bool {
        let current = self.log_subscriptions.values().map(|subscription| &subscription.destination);
        current
            .chain(&self.former_log_destinations)
            .any(|it| it.trim_end_matches(":*") == log_group.trim_end_matches(":*"))
    }

    pub(super) fn get_log_subscription(&self, request: &Request) -> Reply {
        let id = self.owned(request, MEMBER, &[Kind::LogSubscription])?;
        Ok(find(&self.log_subscriptions, id)?.render(id))
    }

    pub(super) fn list_log_subscriptions(&self, request: &Request) -> Reply {
        let resource = self.owned(request, "resourceIdentifier", SERVICE_OR_NETWORK)?;
        let cursor = request.cursor()?;
        let ids = cursor.keys(self.index.log_subscriptions.of(resource));
        let listed = ids.filter_map(|id| self.log_subscriptions.get_key_value(id));
        Ok(listing(cursor.page(listed, |id, subscription| subscription.render(id))))
    }

    pub(super) fn update_log_subscription(&mut self, request: &Request) -> Reply {
        let destination = read_destination(request.input)?;
        let id = self.owned(request, MEMBER, &[Kind::LogSubscription])?;
        let subscription = find_mut(&mut self.log_subscriptions, id)?;
        // Unknown, but the controller replaces a subscription when its update conflicts.
        if destination_type(&subscription.destination) != destination_type(&destination) {
            return Err(errors::conflict(id, "cannot change to another type of destination"));
        }
        self.former_log_destinations.insert(std::mem::replace(&mut subscription.destination, destination));
        subscription.stamps.updated = request.now;
        Ok(except(subscription.render(id), &["createdAt", "lastUpdatedAt", "serviceNetworkLogType"]))
    }

    pub(super) fn delete_log_subscription(&mut self, request: &Request) -> Reply {
        let id = self.owned(request, MEMBER, &[Kind::LogSubscription])?;
        self.remove(id, request.now);
        Ok(json!({}))
    }
}

impl LogSubscription {
    fn render(&self, id: &str) -> Value {
        json!({
            "id": id,
            "arn": arn(id),
            "resourceId": self.resource,
            "resourceArn": arn(&self.resource),
            "destinationArn": self.destination,
            "serviceNetworkLogType": self.log_type,
            "createdAt": self.stamps.created.iso(),
            "lastUpdatedAt": self.stamps.updated.iso(),
        })
    }
}

/// A log group is accepted with or without `:*`, and reads back with it.
fn read_destination(input: Input) -> Result<String, ApiError> {
    let destination = input.present("destinationArn", input.text("destinationArn", 20..=2048)?)?;
    match destination_type(destination) {
        Some("logs") => Ok(format!("{}:*", destination.trim_end_matches(":*"))),
        Some("s3" | "firehose") => Ok(destination.to_owned()),
        _ => Err(input.invalid("destinationArn", "must be a log group, a bucket or a delivery stream")),
    }
}

fn destination_type(destination: &str) -> Option<&str> {
    match destination.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, service, _, _, _] => Some(service),
        _ => None,
    }
}
