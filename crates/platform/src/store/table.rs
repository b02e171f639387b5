//! The table's item format, and the calls that we make on it.

use std::{collections::HashMap, time::Duration};

use aws_config::SdkConfig;
use aws_sdk_dynamodb::{operation::put_item::builders::PutItemFluentBuilder, types::AttributeValue};
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use undrift_core::failure::{Failure, FailureKind, Result, Tolerate};

use crate::aws::During;

const FORMAT_VERSION: &str = "1";

/// Every lost race means that someone else got through, and a sweep checks at most 32 owners at once.
const UPDATE_TRIES: usize = 50;

type Attributes = HashMap<String, AttributeValue>;

#[derive(Clone, Debug)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl ToString, sort: impl ToString) -> Self {
        Self { partition: partition.to_string(), sort: sort.to_string() }
    }
}

/// An item's content is one JSON document, so that a condition can cover all of it.
#[derive(Clone, Debug)]
pub struct Item {
    pub key: Key,
    body: String,
}

impl Item {
    pub fn new(key: Key, content: &impl Serialize) -> Self {
        Self { key, body: serde_json::to_string(content).expect("our own types serialize") }
    }

    pub fn content<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.body).map_err(|error| unreadable(&self.key, &error.to_string()))
    }
}

fn unreadable(key: &Key, cause: &str) -> Failure {
    Failure::new(format!(
        "cannot read the table's item {} / {} ({cause}); if a later release of undrift wrote it, deploy that release",
        key.partition, key.sort
    ))
}

#[derive(Clone)]
pub struct Table {
    client: aws_sdk_dynamodb::Client,
    /// With no stack there is no table. Reads then find nothing, and writes fail.
    name: Option<String>,
    /// Goes before each partition key, and keeps the items of several clusters apart.
    prefix: String,
}

impl Table {
    pub fn new(config: &SdkConfig, name: Option<String>) -> Self {
        Self { client: aws_sdk_dynamodb::Client::new(config), name, prefix: String::new() }
    }

    pub fn with_prefix(&self, prefix: String) -> Self {
        Self { prefix, ..self.clone() }
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Item>> {
        let Some(name) = &self.name else { return Ok(None) };
        let request = self.client.get_item().table_name(name).set_key(Some(self.key_attributes(key)));
        let reply = request.consistent_read(true).send().await.during("dynamodb:GetItem")?;
        reply.item().map(|it| self.item_from(it)).transpose()
    }

    pub async fn query(&self, partition: &str) -> Result<Vec<Item>> {
        let Some(name) = &self.name else { return Ok(Vec::new()) };
        let request = (self.client.query().table_name(name).consistent_read(true))
            .key_condition_expression("pk = :pk")
            .expression_attribute_values(":pk", self.partition_key(partition));
        let items = request.into_paginator().items().send().try_collect().await;
        items.during("dynamodb:Query")?.iter().map(|it| self.item_from(it)).collect()
    }

    pub async fn query_prefix(&self, partition: &str, sort_prefix: &str) -> Result<Vec<Item>> {
        let request = (self.client.query().set_table_name(self.name.clone()).consistent_read(true))
            .key_condition_expression("pk = :pk AND begins_with(sk, :prefix)")
            .expression_attribute_values(":pk", self.partition_key(partition))
            .expression_attribute_values(":prefix", AttributeValue::S(sort_prefix.to_owned()));
        let items = request.into_paginator().items().send().try_collect().await;
        items.during("dynamodb:Query")?.iter().map(|it| self.item_from(it)).collect()
    }

    /// Reads the whole table, so it is not for the function.
    pub async fn scan(&self, partition_prefix: &str) -> Result<Vec<Item>> {
        let request = (self.client.scan().set_table_name(self.name.clone()).consistent_read(true))
            .filter_expression("begins_with(pk, :prefix)")
            .expression_attribute_values(":prefix", self.partition_key(partition_prefix));
        let items = request.into_paginator().items().send().try_collect().await;
        items.during("dynamodb:Scan")?.iter().map(|it| self.item_from(it)).collect()
    }

    pub async fn put(&self, item: &Item, keep: Retention) -> Result<()> {
        self.put_request(item, keep).send().await.during("dynamodb:PutItem").map(drop)
    }

    /// Writes `item` only in place of exactly `expected`, and returns whether it did.
    pub async fn swap(&self, expected: Option<&Item>, item: &Item, keep: Retention) -> Result<bool> {
        // `:new` lets the retry of a write whose reply was lost succeed.
        let request = (self.put_request(item, keep).expression_attribute_names("#body", "body"))
            .expression_attribute_values(":new", AttributeValue::S(item.body.clone()));
        let request = match expected {
            None => request.condition_expression("attribute_not_exists(pk) OR #body = :new"),
            Some(expected) => request
                .condition_expression("#body = :old OR #body = :new")
                .expression_attribute_values(":old", AttributeValue::S(expected.body.clone())),
        };
        let reply = request.send().await.during("dynamodb:PutItem");
        Ok(reply.tolerate(FailureKind::ConditionFailed)?.is_some())
    }

    pub async fn delete(&self, key: &Key) -> Result<()> {
        let request =
            self.client.delete_item().set_table_name(self.name.clone()).set_key(Some(self.key_attributes(key)));
        request.send().await.during("dynamodb:DeleteItem").map(drop)
    }

    /// Deletes the item only if it is still exactly `expected`, and returns whether it did.
    pub async fn delete_unchanged(&self, expected: &Item) -> Result<bool> {
        let request = (self.client.delete_item().set_table_name(self.name.clone()))
            .set_key(Some(self.key_attributes(&expected.key)))
            .condition_expression("#body = :old")
            .expression_attribute_names("#body", "body")
            .expression_attribute_values(":old", AttributeValue::S(expected.body.clone()));
        let reply = request.send().await.during("dynamodb:DeleteItem");
        Ok(reply.tolerate(FailureKind::ConditionFailed)?.is_some())
    }

    /// Puts what `update` makes of an item in its place, starting over if someone else gets there first.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &Key,
        mut update: impl FnMut(Option<T>) -> Option<T>,
    ) -> Result<Option<T>> {
        for _ in 0..UPDATE_TRIES {
            let stored = self.get(key).await?;
            let updated = update(stored.as_ref().map(Item::content).transpose()?);
            let is_done = match (&stored, updated.as_ref().map(|content| Item::new(key.clone(), content))) {
                (None, None) => true,
                (Some(stored), None) => self.delete_unchanged(stored).await?,
                (Some(stored), Some(item)) if stored.body == item.body => true,
                (_, Some(item)) => self.swap(stored.as_ref(), &item, Retention::FOREVER).await?,
            };
            if is_done {
                return Ok(updated);
            }
        }
        Err(Failure::new(format!("the table's item {} / {} kept changing; try again", key.partition, key.sort)))
    }

    fn partition_key(&self, partition: &str) -> AttributeValue {
        AttributeValue::S(format!("{}{partition}", self.prefix))
    }

    fn key_attributes(&self, Key { partition, sort }: &Key) -> Attributes {
        [("pk".to_owned(), self.partition_key(partition)), ("sk".to_owned(), AttributeValue::S(sort.clone()))].into()
    }

    fn item_from(&self, attributes: &Attributes) -> Result<Item> {
        let text = |name: &str| attributes.get(name).and_then(|value| value.as_s().ok()).cloned().unwrap_or_default();
        let key = Key::new(text("pk").get(self.prefix.len()..).unwrap_or_default(), text("sk"));
        match attributes.get("format").and_then(|value| value.as_n().ok()) {
            Some(version) if version == FORMAT_VERSION => Ok(Item { key, body: text("body") }),
            Some(version) => Err(unreadable(&key, &format!("its format is version {version}"))),
            None => Err(unreadable(&key, "it has no format version")),
        }
    }

    fn put_request(&self, item: &Item, keep: Retention) -> PutItemFluentBuilder {
        let expiry = keep.0.map(|time| ("expires_at".to_owned(), AttributeValue::N(time.as_second().to_string())));
        (self.client.put_item().set_table_name(self.name.clone()))
            .set_item(Some(self.key_attributes(&item.key).into_iter().chain(expiry).collect()))
            .item("format", AttributeValue::N(FORMAT_VERSION.to_owned()))
            .item("body", AttributeValue::S(item.body.clone()))
    }
}

/// When the table's TTL may remove an item.
#[derive(Clone, Copy)]
pub struct Retention(Option<Timestamp>);

impl Retention {
    /// For what keeps undrift from writing, which must not lapse unnoticed.
    pub const FOREVER: Self = Self(None);

    pub fn standard(now: Timestamp) -> Self {
        Self::until(now + Duration::from_secs(90 * 24 * 3600))
    }

    pub fn until(time: Timestamp) -> Self {
        Self(Some(time))
    }
}
