//! A call as CloudTrail logs it for this service: members start in lower case, and dates are US-style text.

use jiff::Timestamp;
use serde_json::Value;

use super::API;
use crate::aws::api::{Context, Reply};
use crate::aws::trail::Record;

pub fn record(context: &Context, reply: Reply) -> Record {
    Record::api_call(&API, context.operation, logged(context.input.value), reply.map(|reply| logged(&reply)))
}

fn logged(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(logged).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| logged_member(name, member)).collect(),
        scalar => scalar.clone(),
    }
}

fn logged_member(name: &str, value: &Value) -> (String, Value) {
    let mut lowered = name.to_owned();
    if let Some(first) = lowered.get_mut(..1) {
        first.make_ascii_lowercase();
    }
    let seconds = value.as_f64().filter(|_| name.ends_with("Time"));
    match seconds.and_then(|seconds| Timestamp::from_second(seconds as i64).ok()) {
        Some(time) => (lowered, time.strftime("%b %-d, %Y %-I:%M:%S %p").to_string().into()),
        None => (lowered, logged(value)),
    }
}
