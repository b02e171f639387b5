//! The tags of security groups.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Ec2, listed, refusal};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::input::Input;

const MOST_TAGS: usize = 50;

pub type Tags = BTreeMap<String, String>;

impl Ec2 {
    pub(super) fn create_tags(&mut self, input: Input) -> Reply {
        for id in input.required::<Vec<&str>>("ResourceId")? {
            add(&mut self.group_mut(id)?.tags, input)?;
        }
        Ok(json!({"return": true}))
    }

    /// With no tags given it deletes all, and with a value only a tag that has that value.
    pub(super) fn delete_tags(&mut self, input: Input) -> Reply {
        let named = listed(input, "Tag")?;
        for id in input.required::<Vec<&str>>("ResourceId")? {
            self.group_mut(id)?.tags.retain(|key, value| {
                let names =
                    |tag: &Input| tag.value["Key"] == *key && (!tag.has("Value") || tag.value["Value"] == *value);
                !named.is_empty() && !named.iter().any(names)
            });
        }
        Ok(json!({"return": true}))
    }
}

pub fn add(tags: &mut Tags, input: Input) -> Result<(), ApiError> {
    for tag in input.items("Tag", 1..=usize::MAX)? {
        let key = tag.present("Key", tag.text("Key", 1..=128)?)?;
        tag.ensure(!key.starts_with("aws:"), "Key", "must not start with aws:")?;
        tags.insert(key.to_owned(), tag.text("Value", 0..=256)?.unwrap_or_default().to_owned());
    }
    if tags.len() > MOST_TAGS {
        return Err(refusal("TagLimitExceeded", format!("A resource can have {MOST_TAGS} tags")));
    }
    Ok(())
}

pub fn render(tags: &Tags) -> Option<Vec<Value>> {
    (!tags.is_empty()).then(|| tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect())
}
