//! The Resource Groups Tagging API, over Lattice's resources.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::api::{Api, Context, ErrorCodes, Protocol, Reply};
use super::input::Input;
use super::lattice::{self, Tags};
use super::paging::Cursor;
use super::world::World;

pub const API: Api = Api {
    name: "tagging",
    protocol: Protocol::Json { content_type: "application/x-amz-json-1.1" },
    errors: ErrorCodes {
        invalid: "InvalidParameterException",
        throttled: "ThrottledException",
        internal: "InternalServiceException",
    },
    perform,
};

fn perform(world: &mut World, context: &Context) -> Reply {
    let input = context.input;
    match context.operation {
        "GetResources" => {
            while let Some((arn, tags)) = world.lattice.tags.next_change(context.now, context.options.tag_search_lag) {
                world.tag_search.apply(arn, tags);
            }
            world.tag_search.get_resources(context)
        }
        "TagResources" => {
            let tags: Tags = input.required("Tags")?;
            input.check_length("Tags", tags.len(), 1..=50)?;
            forward(world, context, "TagResource", json!({"tags": tags}))
        }
        "UntagResources" => {
            let keys: Vec<&str> = input.present("TagKeys", input.list("TagKeys", 1..=50)?)?;
            forward(world, context, "UntagResource", json!({"tagKeys": keys}))
        }
        other => Err(API.not_emulated(other)),
    }
}

/// Calls Lattice once for each resource, as the caller, which is also what CloudTrail shows.
fn forward(world: &mut World, context: &Context, operation: &str, mut request: Value) -> Reply {
    let arns: Vec<&str> = context.input.present("ResourceARNList", context.input.list("ResourceARNList", 1..=20)?)?;
    let mut failed = Map::new();
    for (position, arn) in arns.into_iter().enumerate() {
        request["resourceArn"] = arn.into();
        let input = Input::new(&request, lattice::API.errors.invalid);
        let reply = if context.fail_first_item && position == 0 {
            Err(API.injected_error(500))
        } else {
            (lattice::API.perform)(world, &Context { operation, input, ..*context })
        };
        if let Err(error) = reply {
            let failure = json!({"StatusCode": error.status, "ErrorCode": error.code, "ErrorMessage": error.message});
            failed.insert(arn.to_owned(), failure);
        }
    }
    Ok(json!({"FailedResourcesMap": failed}))
}

/// The API's own copy of the tags, which can be behind Lattice's.
#[derive(Clone, Default)]
pub struct TagSearch {
    by_arn: BTreeMap<String, Tags>,
    by_tag: BTreeMap<(String, String), BTreeSet<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct TagFilter {
    key: String,
    #[serde(default)]
    values: Vec<String>,
}

impl TagFilter {
    fn admits(&self, tags: &Tags) -> bool {
        tags.get(&self.key).is_some_and(|value| self.values.is_empty() || self.values.contains(value))
    }
}

impl TagSearch {
    fn apply(&mut self, arn: String, tags: Option<Tags>) {
        for tag in self.by_arn.remove(&arn).unwrap_or_default() {
            self.by_tag.entry(tag).or_default().remove(&arn);
        }
        if let Some(tags) = tags {
            for tag in tags.clone() {
                self.by_tag.entry(tag).or_default().insert(arn.clone());
            }
            self.by_arn.insert(arn, tags);
        }
    }

    fn get_resources(&self, context: &Context) -> Reply {
        let input = context.input;
        let filters: Vec<TagFilter> = input.list("TagFilters", 0..=50)?.unwrap_or_default();
        let types: Vec<&str> = input.or_default("ResourceTypeFilters")?;
        let is_callers = |arn: &str| arn.split(':').nth(4) == Some(context.caller.account());

        if let Some(arns) = input.list::<&str>("ResourceARNList", 1..=100)? {
            let paged = ["ResourcesPerPage", "TagsPerPage", "PaginationToken"].iter().any(|member| input.has(member));
            let alone = filters.is_empty() && types.is_empty() && !paged;
            input.ensure(alone, "ResourceARNList", "cannot be combined with filters or paging")?;
            let found = arns.into_iter().filter(|arn| is_callers(arn));
            let found: Vec<_> = found.filter_map(|arn| Some(mapping(arn, self.by_arn.get(arn)?))).collect();
            return Ok(json!({"ResourceTagMappingList": found, "PaginationToken": ""}));
        }

        let cursor = Cursor::read(context, "PaginationToken", "ResourcesPerPage", 100)?;
        let candidates: Box<dyn Iterator<Item = (&String, &Tags)>> = match self.narrowest(&filters) {
            Some(arns) => Box::new(cursor.keys(arns).filter_map(|arn| self.by_arn.get_key_value(arn))),
            None => Box::new(cursor.entries(&self.by_arn)),
        };
        let found = candidates.filter(|(arn, tags)| {
            filters.iter().all(|filter| filter.admits(tags))
                && is_callers(arn)
                && (types.is_empty() || types.iter().any(|filter| is_of_type(arn, filter)))
        });
        let mut page = cursor.page(found, mapping);
        page.next_token.get_or_insert_default();
        Ok(page.into_reply("ResourceTagMappingList", "PaginationToken"))
    }

    /// The smallest set of ARNs that a single-valued filter matches, so that a search need not scan everything.
    fn narrowest(&self, filters: &[TagFilter]) -> Option<&BTreeSet<String>> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        let matches = filters.iter().filter_map(|filter| match &filter.values[..] {
            [value] => Some(self.by_tag.get(&(filter.key.clone(), value.clone())).unwrap_or(&NONE)),
            _ => None,
        });
        matches.min_by_key(|arns| arns.len())
    }
}

/// A filter is `vpc-lattice` or, for example, `vpc-lattice:targetgroup`.
fn is_of_type(arn: &str, filter: &str) -> bool {
    // Unknown: whether `service` also finds listeners and rules, whose ARNs start like a service's.
    let resource_type = arn.rsplit([':', '/']).nth(1);
    match filter.split_once(':') {
        Some((service, wanted)) => service == lattice::API.name && resource_type == Some(wanted),
        None => filter == lattice::API.name,
    }
}

fn mapping(arn: &str, tags: &Tags) -> Value {
    let tags: Vec<_> = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
    json!({"ResourceARN": arn, "Tags": tags})
}
