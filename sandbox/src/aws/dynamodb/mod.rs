//! DynamoDB: one table with the string keys `pk` and `sk`. Reads are consistent, and nothing expires.

mod attribute;
mod capacity;
mod condition;
mod parser;
mod search;
mod tables;

use std::collections::BTreeMap;

use serde_json::json;

pub use self::capacity::TableUnits;
pub use self::tables::settings;

use self::attribute::Item;
use self::parser::Placeholders;
use super::api::{Api, Context, ErrorCodes, Protocol, Reply};
use super::input::Input;
use super::world::World;
use super::{ACCOUNT, ApiError, TABLE};

pub const API: Api = Api {
    name: "dynamodb",
    protocol: Protocol::Json { content_type: "application/x-amz-json-1.0" },
    errors: ErrorCodes {
        invalid: "ValidationException",
        throttled: "ThrottlingException",
        internal: "InternalServerError",
    },
    perform,
};

const LARGEST_ITEM: usize = 400 * 1024;

/// Members that would change the answer, so that ignoring them would mislead.
const NOT_EMULATED: [&str; 8] = [
    "AttributesToGet",
    "Expected",
    "IndexName",
    "KeyConditions",
    "ProjectionExpression",
    "QueryFilter",
    "ScanFilter",
    "Segment",
];

#[derive(Clone, Default)]
pub struct Table {
    items: BTreeMap<Key, Item>,
    pub units: TableUnits,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    partition: String,
    sort: String,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let operation = match context.operation {
        "GetItem" => Table::get,
        "PutItem" => Table::put,
        "DeleteItem" => Table::delete,
        "Query" => Table::query,
        "Scan" => Table::scan,
        "DescribeTable" | "UpdateTable" => return tables::describe_or_update(world, context),
        other => return Err(API.not_emulated(other)),
    };
    let input = context.input;
    if input.required::<&str>("TableName")? != TABLE || context.caller.account() != ACCOUNT {
        return Err(ApiError::new(400, "ResourceNotFoundException", "Requested resource not found"));
    }
    if let Some(member) = NOT_EMULATED.iter().find(|member| input.has(member)) {
        return Err(API.not_emulated(member));
    }
    operation(&mut world.table, input)
}

impl Table {
    fn get(&mut self, input: Input) -> Reply {
        Placeholders::read(input)?.finish()?;
        let item = self.items.get(&Key::exactly(&input.required("Key")?)?);
        self.units.add_read(input, item.map_or(0, attribute::item_size));
        Ok(item.map_or_else(|| json!({}), |item| json!({"Item": item})))
    }

    fn put(&mut self, input: Input) -> Reply {
        let item: Item = input.required("Item")?;
        item.values().try_for_each(attribute::Attribute::validate)?;
        if attribute::item_size(&item) > LARGEST_ITEM {
            return Err(invalid("Item size has exceeded the maximum allowed size"));
        }
        self.write(input, Key::of(&item)?, Some(item))
    }

    fn delete(&mut self, input: Input) -> Reply {
        self.write(input, Key::exactly(&input.required("Key")?)?, None)
    }

    fn write(&mut self, input: Input, key: Key, replacement: Option<Item>) -> Reply {
        let returns_old = wants_old_item(input, "ReturnValues")?;
        let failure_returns_old = wants_old_item(input, "ReturnValuesOnConditionCheckFailure")?;
        let mut placeholders = Placeholders::read(input)?;
        let condition = placeholders.parse("ConditionExpression")?;
        placeholders.finish()?;

        let current = self.items.get(&key);
        self.units.add_write(current.into_iter().chain(&replacement).map(attribute::item_size).max().unwrap_or(0));
        if condition.is_some_and(|condition| !condition.holds(current.unwrap_or(&Item::new()))) {
            let error = ApiError::new(400, "ConditionalCheckFailedException", "The conditional request failed");
            return Err(match current {
                Some(item) if failure_returns_old => error.with("Item", json!(item)),
                _ => error,
            });
        }
        let old = match replacement {
            Some(item) => self.items.insert(key, item),
            None => self.items.remove(&key),
        };
        Ok(old.filter(|_| returns_old).map_or_else(|| json!({}), |old| json!({"Attributes": old})))
    }
}

impl Key {
    fn of(item: &Item) -> Result<Key, ApiError> {
        let part = |name: &str, longest: usize| match item.get(name) {
            None => Err(invalid(format!("Missing the key {name} in the item"))),
            Some(value) => Key::part(name, value, longest),
        };
        Ok(Key { partition: part("pk", 2048)?, sort: part("sk", 1024)? })
    }

    /// Reads a map that must hold the key and nothing else.
    fn exactly(key: &Item) -> Result<Key, ApiError> {
        if key.len() != 2 {
            return Err(invalid("The provided key element does not match the schema"));
        }
        Key::of(key)
    }

    fn part(name: &str, value: &attribute::Attribute, longest: usize) -> Result<String, ApiError> {
        match value {
            attribute::Attribute::S(text) if (1..=longest).contains(&text.len()) => Ok(text.clone()),
            attribute::Attribute::S(_) => {
                Err(invalid(format!("The key {name} must not be empty or over {longest} bytes")))
            }
            _ => Err(invalid(format!("Type mismatch for the key {name}: expected S"))),
        }
    }
}

fn wants_old_item(input: Input, member: &str) -> Result<bool, ApiError> {
    match input.optional(member)? {
        None | Some("NONE") => Ok(false),
        Some("ALL_OLD") => Ok(true),
        Some(_) => Err(input.invalid(member, "must be NONE or ALL_OLD")),
    }
}

fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::new(400, API.errors.invalid, message)
}
