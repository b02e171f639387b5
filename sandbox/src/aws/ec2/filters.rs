//! What EC2's Describe calls share: ids, filters and pages.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::Value;

use super::{listed, refusal};
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply};
use crate::aws::paging::Cursor;

pub struct Listing {
    /// The reply's list.
    pub member: &'static str,
    /// The member of the call that lists ids, and that of an item which holds its id.
    pub ids: (&'static str, &'static str),
    pub not_found: &'static str,
    /// The name of each filter beside those on tags, and the path to its values in an item.
    pub filters: &'static [(&'static str, &'static str)],
}

impl Listing {
    /// Naming an id that does not exist fails the whole call, whereas a filter just finds nothing.
    pub fn describe(&self, context: &Context, all: impl Iterator<Item = Value>) -> Reply {
        let input = context.input;
        let id_of = |item: &Value| item[self.ids.1].as_str().unwrap_or_default().to_owned();
        let mut found: BTreeMap<String, Value> = all.map(|item| (id_of(&item), item)).collect();
        let ids: Vec<String> = input.or_default(self.ids.0)?;
        if let Some(id) = ids.iter().find(|id| !found.contains_key(*id)) {
            return Err(refusal(self.not_found, format!("The ID '{id}' does not exist")));
        }
        found.retain(|id, _| ids.is_empty() || ids.contains(id));
        for filter in listed(input, "Filter")? {
            let name: &str = filter.required("Name")?;
            let wanted: Vec<&str> = filter.present("Value", filter.list("Value", 1..=200)?)?;
            let (pattern, path) = (pattern(&wanted)?, self.path_of(name)?);
            found.retain(|_, item| values(item, name, path).iter().any(|value| pattern.is_match(value)));
        }

        let size = input.number("MaxResults", 5..=1000)?;
        if size.is_some() && !ids.is_empty() {
            return Err(refusal("InvalidParameterCombination", "A list of ids cannot be used with MaxResults"));
        }
        // Without a size, EC2 gives everything at once.
        let cursor =
            Cursor::read(context, "NextToken", "MaxResults", 1000)?.with_size(size.map_or(usize::MAX, usize::from));
        Ok(cursor.page(cursor.entries(&found), |_, item| item.clone()).into_reply(self.member, "nextToken"))
    }

    fn path_of(&self, filter: &str) -> Result<&'static str, ApiError> {
        let on_tags = (filter == "tag-key" || filter.starts_with("tag:")).then_some("tagSet.key");
        let own = self.filters.iter().find(|(name, _)| *name == filter).map(|(_, path)| *path);
        on_tags.or(own).ok_or_else(|| refusal("InvalidParameterValue", format!("The filter '{filter}' is invalid")))
    }
}

/// Any of the values, in which `*` and `?` are wildcards.
fn pattern(values: &[&str]) -> Result<Regex, ApiError> {
    let each = Vec::from_iter(values.iter().map(|it| regex::escape(it).replace(r"\*", ".*").replace(r"\?", ".?")));
    Regex::new(&format!("^(?:{})$", each.join("|")))
        .map_err(|_| refusal("FilterLimitExceeded", "The filter is too long"))
}

fn values(item: &Value, filter: &str, path: &str) -> Vec<String> {
    let found: Vec<&Value> = match filter.strip_prefix("tag:") {
        Some(key) => each(&item["tagSet"]).iter().filter(|tag| tag["key"] == key).map(|tag| &tag["value"]).collect(),
        None => {
            path.split('.').fold(vec![item], |found, step| found.into_iter().flat_map(|it| each(&it[step])).collect())
        }
    };
    found.into_iter().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).collect()
}

fn each(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}
