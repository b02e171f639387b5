//! CloudTrail's event history: `LookupEvents`, which needs no trail.
//!
//! On AWS it also has every read, and the calls of every service. Here it has the writes to Lattice, Global
//! Accelerator, Elastic Load Balancing and EC2.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::{Context, Reply};
use super::clock::Time;
use super::{ACCOUNT, ApiError};

const KEPT_FOR_SECONDS: f64 = 90.0 * 24.0 * 3600.0;
/// 2 requests a second for each account and Region.
const REQUEST_INTERVAL: Duration = Duration::from_millis(500);
const BURST: u32 = 2;

#[derive(Clone, Default)]
pub struct EventHistory {
    /// The oldest first, each with the time from which it can be looked up.
    records: Vec<(Time, Arc<Value>)>,
    /// When each token bucket will be full again.
    allowances: BTreeMap<(&'static str, String), Time>,
}

impl EventHistory {
    pub fn add(&mut self, record: Value, visible_at: Time) {
        self.records.push((visible_at, Arc::new(record)));
    }

    /// Everything so far can be looked up from now on.
    pub fn catch_up(&mut self) {
        self.records.iter_mut().for_each(|(visible_at, _)| *visible_at = Time::LONG_AGO);
    }

    pub fn look_up(&mut self, context: &Context) -> Reply {
        self.take_token(context)?;
        let input = context.input;
        let refusal = |code, message: &str| ApiError::new(400, code, message);
        let attribute = match input.value["LookupAttributes"].as_array().map_or(&[][..], Vec::as_slice) {
            [] => None,
            [one] => Some((member_for(&one["AttributeKey"])?, one["AttributeValue"].as_str().unwrap_or_default())),
            _ => return Err(refusal("InvalidLookupAttributesException", "Only one lookup attribute is allowed")),
        };
        let now = context.now.timestamp().as_second() as f64;
        let (start, end) =
            (input.value["StartTime"].as_f64().unwrap_or(0.0), input.value["EndTime"].as_f64().unwrap_or(now));
        if start > end {
            return Err(refusal("InvalidTimeRangeException", "The start time is after the end time"));
        }
        let page_size = input.value["MaxResults"].as_u64().unwrap_or(50) as usize;
        if !(1..=50).contains(&page_size) {
            return Err(refusal("InvalidMaxResultsException", "MaxResults must be from 1 to 50"));
        }
        let before = input.value["NextToken"].as_str().map_or(Some(self.records.len()), |token| token.parse().ok());
        let earlier = before.and_then(|before| self.records.get(..before));
        let earlier = earlier.ok_or_else(|| refusal("InvalidNextTokenException", "The token is not valid"))?;

        let mut fitting = earlier.iter().enumerate().rev().filter(|(_, (visible_at, record))| {
            let has = |(member, value): (&str, &str)| text(&record[member]) == value;
            *visible_at <= context.now
                && context.caller.account() == ACCOUNT
                && record["awsRegion"] == context.region
                && attribute.is_none_or(has)
                && (start.max(now - KEPT_FOR_SECONDS)..=end).contains(&seconds_of(record))
        });
        let events = Vec::from_iter(fitting.by_ref().take(page_size).map(|(_, (_, record))| described(record)));
        let next = fitting.next().map(|(index, _)| (index + 1).to_string());
        Ok(super::without_nulls(json!({"Events": events, "NextToken": next})))
    }

    fn take_token(&mut self, context: &Context) -> Result<(), ApiError> {
        let full_at =
            self.allowances.entry((context.caller.account(), context.region.to_owned())).or_insert(context.now);
        let after = context.now.max(*full_at) + REQUEST_INTERVAL;
        if after > context.now + REQUEST_INTERVAL * BURST {
            return Err(ApiError::new(400, "ThrottlingException", "Rate exceeded"));
        }
        *full_at = after;
        Ok(())
    }
}

fn member_for(key: &Value) -> Result<&'static str, ApiError> {
    match key.as_str().unwrap_or_default() {
        "EventName" => Ok("eventName"),
        "EventSource" => Ok("eventSource"),
        "EventId" => Ok("eventID"),
        "ReadOnly" => Ok("readOnly"),
        other => Err(ApiError::not_emulated(format!("cloudtrail LookupEvents by {other:?}"))),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn seconds_of(record: &Value) -> f64 {
    text(&record["eventTime"]).parse::<Timestamp>().map_or(0.0, |time| time.as_second() as f64)
}

fn described(record: &Value) -> Value {
    let identity = &record["userIdentity"];
    json!({
        "EventId": record["eventID"],
        "EventName": record["eventName"],
        "EventSource": record["eventSource"],
        "EventTime": seconds_of(record),
        "ReadOnly": text(&record["readOnly"]),
        "AccessKeyId": identity["accessKeyId"],
        "Username": identity["arn"].as_str().and_then(|arn| arn.rsplit(['/', ':']).next()),
        "Resources": [],
        "CloudTrailEvent": record.to_string(),
    })
}
