//! Tags, kept by ARN for every kind of resource.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::identifier::{self, child_arn};
use super::listeners::ListenerPath;
use super::request::Request;
use super::{Lattice, errors};
use crate::aws::api::Reply;
use crate::aws::clock::Time;
use crate::aws::{ApiError, Caller};

pub type Tags = BTreeMap<String, String>;

const MOST_TAGS: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TagStore {
    /// A resource that never had a tag has no entry.
    by_arn: BTreeMap<String, Tags>,
    /// The changes that the Resource Groups Tagging API does not show yet, oldest first.
    #[serde(skip)]
    changes: VecDeque<Change>,
}

#[derive(Clone)]
struct Change {
    /// `None` once it may be seen however long the lag is.
    at: Option<Time>,
    arn: String,
    /// `None` if the resource is gone.
    tags: Option<Tags>,
}

impl TagStore {
    /// Takes the oldest change that is at least `lag` old.
    pub fn next_change(&mut self, now: Time, lag: Duration) -> Option<(String, Option<Tags>)> {
        let change = self.changes.pop_front_if(|change| change.at.is_none_or(|at| at + lag <= now))?;
        Some((change.arn, change.tags))
    }

    pub fn settle(&mut self) {
        for change in self.changes.iter_mut().rev().take_while(|change| change.at.is_some()) {
            change.at = None;
        }
    }

    pub(super) fn queue_all_for_tag_search(&mut self) {
        let all = self.by_arn.iter();
        self.changes = all.map(|(arn, tags)| Change { at: None, arn: arn.clone(), tags: Some(tags.clone()) }).collect();
    }

    pub(super) fn set(&mut self, arn: &str, tags: Tags, now: Time) {
        if !tags.is_empty() || self.by_arn.contains_key(arn) {
            self.changes.push_back(Change { at: Some(now), arn: arn.to_owned(), tags: Some(tags.clone()) });
            self.by_arn.insert(arn.to_owned(), tags);
        }
    }

    /// Drops the tags of a resource and of the listeners and rules under it.
    pub(super) fn forget(&mut self, arn: &str, now: Time) {
        let following = self.by_arn.range(arn.to_owned()..).map(|(key, _)| key);
        for arn in following.take_while(|key| key.starts_with(arn)).cloned().collect::<Vec<_>>() {
            self.by_arn.remove(&arn);
            self.changes.push_back(Change { at: Some(now), arn, tags: None });
        }
    }

    fn of(&self, arn: &str) -> Tags {
        self.by_arn.get(arn).cloned().unwrap_or_default()
    }
}

/// Reads the `tags` of a create or of `TagResource`.
pub fn read(request: &Request) -> Result<Tags, ApiError> {
    let tags: Tags = request.input.or_default("tags")?;
    request.input.check_length("tags", tags.len(), 0..=MOST_TAGS)?;
    for (key, value) in &tags {
        check_key(request, "tags", key)?;
        request.input.check_length("tags", value.chars().count(), 0..=256)?;
    }
    Ok(tags)
}

fn check_key(request: &Request, member: &str, key: &str) -> Result<(), ApiError> {
    request.input.check_length(member, key.chars().count(), 1..=128)?;
    let reserved = key.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:"));
    request.input.ensure(
        !reserved || request.caller == Caller::CloudFormation,
        member,
        "keys that start with aws: are reserved",
    )
}

impl Lattice {
    pub(super) fn list_tags(&self, request: &Request) -> Reply {
        Ok(json!({"tags": self.tags.of(self.taggable(request)?)}))
    }

    pub(super) fn tag_resource(&mut self, request: &Request) -> Reply {
        request.input.ensure(request.input.has("tags"), "tags", "must not be null")?;
        let added = read(request)?;
        let arn = self.taggable(request)?;
        let mut tags = self.tags.of(arn);
        tags.extend(added);
        request.input.check_length("tags", tags.len(), 0..=MOST_TAGS)?;
        self.tags.set(arn, tags, request.now);
        Ok(json!({}))
    }

    pub(super) fn untag_resource(&mut self, request: &Request) -> Reply {
        let keys: Vec<&str> = request.input.present("tagKeys", request.input.list("tagKeys", 0..=MOST_TAGS)?)?;
        keys.iter().try_for_each(|key| check_key(request, "tagKeys", key))?;
        let arn = self.taggable(request)?;
        let mut tags = self.tags.of(arn);
        tags.retain(|key, _| !keys.contains(&key.as_str()));
        self.tags.set(arn, tags, request.now);
        Ok(json!({}))
    }

    /// Reads `resourceArn`. Only the owning account can use a resource's tags, even if the resource is shared.
    fn taggable<'a>(&self, request: &Request<'a>) -> Result<&'a str, ApiError> {
        let arn: &str = request.input.required("resourceArn")?;
        let listener_at = |service, listener| {
            let path = ListenerPath { service, listener };
            Some((path.arn(), self.listener(path).ok()?))
        };
        let (id, true_arn) = match identifier::ids_in_arn(arn).unwrap_or_default()[..] {
            [id] => (id, self.exists(id).then(|| identifier::arn(id))),
            [service, listener] => (listener, listener_at(service, listener).map(|(arn, _)| arn)),
            [service, listener, rule] => {
                let parent = listener_at(service, listener);
                let parent = parent.filter(|(_, it)| it.default_rule == rule || it.rules.contains_key(rule));
                (rule, parent.map(|(arn, _)| child_arn(&arn, rule)))
            }
            _ => {
                return Err(request.input.invalid("resourceArn", "must be the ARN of a VPC Lattice resource"));
            }
        };
        if arn.split(':').nth(4) != Some(request.account) {
            return Err(match request.options.hides_other_accounts_tags {
                true => ApiError::new(404, "NotFoundException", "Resource not found"),
                false => errors::not_yours(id),
            });
        }
        if true_arn.as_deref() == Some(arn) { Ok(arn) } else { Err(errors::not_found(id)) }
    }
}
