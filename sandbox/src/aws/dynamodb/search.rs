//! Query and Scan.

use std::ops::Bound;

use serde_json::json;

use super::attribute::{Item, item_size};
use super::condition::{Comparator, Condition, Operand};
use super::parser::Placeholders;
use super::{Key, Table, TableUnits, invalid};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::input::Input;

const LARGEST_PAGE: usize = 1024 * 1024;

impl Table {
    pub(super) fn query(&mut self, input: Input) -> Reply {
        let mut placeholders = Placeholders::read(input)?;
        let keys = input.present("KeyConditionExpression", placeholders.parse("KeyConditionExpression")?)?;
        let filter = placeholders.parse("FilterExpression")?;
        placeholders.finish()?;
        let forward = input.optional("ScanIndexForward")?.unwrap_or(true);

        // No key is empty, and appending a NUL gives the very next partition.
        let partition = queried_partition(&keys)?;
        let mut low = Key { partition: partition.clone(), sort: String::new() };
        let mut high = Key { partition: format!("{partition}\0"), sort: String::new() };
        match start_key(input)? {
            Some(start) if start.partition != partition => {
                return Err(invalid("The starting key is outside the query"));
            }
            Some(start) if forward => low = start,
            Some(start) => high = start,
            None => {}
        }
        let range = self.items.range((Bound::Excluded(low), Bound::Excluded(high)));
        let items = range.map(|(_, item)| item).filter(|item| keys.holds(item));
        let units = &mut self.units;
        if forward { page(input, items, filter, units) } else { page(input, items.rev(), filter, units) }
    }

    pub(super) fn scan(&mut self, input: Input) -> Reply {
        let mut placeholders = Placeholders::read(input)?;
        let filter = placeholders.parse("FilterExpression")?;
        placeholders.finish()?;
        let start = start_key(input)?.map_or(Bound::Unbounded, Bound::Excluded);
        page(input, self.items.range((start, Bound::Unbounded)).map(|(_, item)| item), filter, &mut self.units)
    }
}

fn start_key(input: Input) -> Result<Option<Key>, ApiError> {
    input.optional("ExclusiveStartKey")?.as_ref().map(Key::exactly).transpose()
}

/// Checks that a condition is `pk = :value`, with at most one test of `sk`.
fn queried_partition(keys: &Condition) -> Result<String, ApiError> {
    let partition = |condition: &Condition| match condition {
        Condition::Compare(Operand::Name(name), Comparator::Equal, Operand::Value(value)) if name == "pk" => {
            Some(Key::part(name, value, 2048))
        }
        _ => None,
    };
    let sort = |condition: &Condition| match condition {
        Condition::Compare(_, Comparator::NotEqual, _) => None,
        Condition::Compare(Operand::Name(name), _, Operand::Value(value))
        | Condition::BeginsWith(Operand::Name(name), Operand::Value(value))
        | Condition::Between { subject: Operand::Name(name), low: Operand::Value(value), .. }
            if name == "sk" =>
        {
            Some(Key::part(name, value, 1024))
        }
        _ => None,
    };
    let both = |first, second| Some(sort(second)?.and(partition(first)?));
    let found = match keys {
        Condition::And(left, right) => both(left, right).or_else(|| both(right, left)),
        alone => partition(alone),
    };
    found.unwrap_or_else(|| Err(invalid("Query key condition not supported")))
}

/// The limits count the items read, before the filter. A full page has a key even if nothing follows.
fn page<'a>(
    input: Input,
    items: impl Iterator<Item = &'a Item>,
    filter: Option<Condition>,
    units: &mut TableUnits,
) -> Reply {
    let limit = input.optional("Limit")?.unwrap_or(usize::MAX);
    input.ensure(limit > 0, "Limit", "must be at least 1")?;

    let mut reply = json!({});
    let (mut kept, mut scanned, mut bytes) = (Vec::new(), 0, 0);
    for item in items {
        scanned += 1;
        bytes += item_size(item);
        if filter.as_ref().is_none_or(|filter| filter.holds(item)) {
            kept.push(item);
        }
        if scanned == limit || bytes >= LARGEST_PAGE {
            reply["LastEvaluatedKey"] = json!({"pk": item.get("pk"), "sk": item.get("sk")});
            break;
        }
    }
    units.add_read(input, bytes);
    reply["Count"] = kept.len().into();
    reply["ScannedCount"] = scanned.into();
    if input.optional("Select")? != Some("COUNT") {
        reply["Items"] = json!(kept);
    }
    Ok(reply)
}
