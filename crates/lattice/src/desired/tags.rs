//! The additional tags that an object's annotation asks for.

use std::sync::LazyLock;

use regex::Regex;
use undrift_core::kubernetes::Metadata;

use super::{Behavior, ReleaseModel};
use crate::model::{Tags, is_system_tag, key};

const MAX_TAGS: usize = 50;

static TAG_TEXT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]+$").expect("the pattern is valid"));

/// The controller drops a malformed pair without a word, and counts reserved keys against its cap.
pub fn extra_tags(object: &Metadata, model: ReleaseModel) -> Tags {
    let annotation = object.annotation(key::TAGS).filter(|_| model.has(Behavior::AdditionalTags));
    let pairs = annotation.unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    let mut tags = Tags::new();
    for (name, value) in pairs.map(|(name, value)| (name.trim(), value.trim())) {
        let is_valid = name.len() <= 128 && value.len() <= 256 && TAG_TEXT.is_match(name) && TAG_TEXT.is_match(value);
        if is_valid && tags.len() < MAX_TAGS {
            tags.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
    }
    tags.retain(|name, _| !name.starts_with(key::PREFIX) && !is_system_tag(name));
    tags
}
