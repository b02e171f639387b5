//! Tags, which only accelerators have. Changing them deploys nothing.

use std::collections::BTreeMap;

use serde_json::json;

use super::arn::{Arn, Kind};
use super::request::Request;
use super::{GlobalAccelerator, errors, first_repeated};
use crate::aws::api::Reply;
use crate::aws::{ApiError, Caller};

const TAGS_PER_ACCELERATOR: usize = 50;

pub type Tags = BTreeMap<String, String>;

impl GlobalAccelerator {
    pub(super) fn tag_resource(&mut self, request: &Request) -> Reply {
        add(self.tags_mut(request)?, request)?;
        Ok(json!({}))
    }

    pub(super) fn untag_resource(&mut self, request: &Request) -> Reply {
        let keys: Vec<&str> = request.input.present("TagKeys", request.input.list("TagKeys", 0..=200)?)?;
        keys.iter().try_for_each(|key| check_key(request, "TagKeys", key))?;
        self.tags_mut(request)?.retain(|key, _| !keys.contains(&key.as_str()));
        Ok(json!({}))
    }

    pub(super) fn list_tags(&self, request: &Request) -> Reply {
        let arn = read_arn(request)?;
        let accelerator = self.find(request, arn)?;
        // Unknown: what a listener or a group gives. The model has errors for missing ones, so here they have no tags.
        let tags = match arn.kind {
            Kind::Accelerator => Some(&accelerator.tags),
            Kind::Listener => accelerator.listener(arn).map(|_| None)?,
            Kind::EndpointGroup => accelerator.group(arn).map(|_| None)?,
        };
        let tags = tags.into_iter().flatten().map(|(key, value)| json!({"Key": key, "Value": value}));
        Ok(json!({"Tags": Vec::from_iter(tags)}))
    }

    fn tags_mut(&mut self, request: &Request) -> Result<&mut Tags, ApiError> {
        let arn = read_arn(request)?;
        request.input.ensure(arn.kind == Kind::Accelerator, "ResourceArn", "must be the ARN of an accelerator")?;
        let accelerator = self.accelerators.get_mut(arn.whole).filter(|_| request.owns(arn.whole));
        accelerator.map(|accelerator| &mut accelerator.tags).ok_or_else(|| arn.not_found())
    }
}

/// Adds all of the request's `Tags`, or none.
pub fn add(tags: &mut Tags, request: &Request) -> Result<(), ApiError> {
    let mut sent = Vec::new();
    for tag in request.input.items("Tags", 0..=TAGS_PER_ACCELERATOR)? {
        let key: &str = tag.required("Key")?;
        check_key(request, "Key", key)?;
        sent.push((key, tag.present("Value", tag.text("Value", 0..=256)?)?));
    }
    if let Some(key) = first_repeated(sent.iter().map(|&(key, _)| key)) {
        return Err(errors::invalid(format!("The tag {key} is given twice")));
    }
    let mut merged = tags.clone();
    merged.extend(sent.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())));
    if merged.keys().filter(|key| !is_reserved(key)).count() > TAGS_PER_ACCELERATOR {
        // `TagResource` has no error for a quota.
        return Err(errors::invalid(format!("An accelerator can have {TAGS_PER_ACCELERATOR} tags")));
    }
    *tags = merged;
    Ok(())
}

fn read_arn<'a>(request: &Request<'a>) -> Result<Arn<'a>, ApiError> {
    let arn = Arn::parse(request.input.required("ResourceArn")?);
    arn.ok_or_else(|| request.input.invalid("ResourceArn", "is not an ARN of this service"))
}

fn check_key(request: &Request, member: &str, key: &str) -> Result<(), ApiError> {
    request.input.check_length(member, key.chars().count(), 1..=128)?;
    let allowed = !is_reserved(key) || request.caller == Caller::CloudFormation;
    request.input.ensure(allowed, member, "must not start with aws:")
}

/// Only AWS's own services write such a tag.
fn is_reserved(key: &str) -> bool {
    key.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("aws:"))
}
