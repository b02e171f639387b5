//! CloudTrail's `LookupEvents`.

use std::time::Duration;

use serde_json::{Value, json};
use undrift_sandbox::aws::{ApiError, Caller};

use crate::estate::{Estate, column};

fn look_up(estate: &Estate, mut input: Value) -> Result<Value, ApiError> {
    input["LookupAttributes"] = json!([{"AttributeKey": "EventName", "AttributeValue": "UpdateService"}]);
    estate.aws.call(Caller::Operator, "cloudtrail", "LookupEvents", input)
}

#[test]
fn calls_come_in_pages_the_latest_first() {
    let estate = Estate::new();
    for caller in [Caller::Operator, Caller::IamUser] {
        estate.call_as(caller, "UpdateService", json!({"authType": "NONE"})).unwrap();
    }
    let first = look_up(&estate, json!({"MaxResults": 1})).unwrap();
    let second = look_up(&estate, json!({"NextToken": first["NextToken"]})).unwrap();
    assert_eq!([&first, &second].map(|page| column(&page["Events"], "Username")), [json!(["ci"]), json!(["on-call"])]);
    assert_eq!(second.get("NextToken"), None);
}

#[test]
fn a_call_is_not_there_until_the_lag_has_passed() {
    let estate = Estate::with(|options| options.history_lag = Duration::from_hours(1));
    estate.ok("UpdateService", json!({"authType": "NONE"}));
    let count = || look_up(&estate, json!({})).unwrap()["Events"].as_array().unwrap().len();
    assert_eq!(count(), 0);
    estate.aws.catch_up_history();
    assert_eq!(count(), 1);
}

#[test]
fn a_burst_of_requests_is_throttled() {
    let estate = Estate::new();
    let refusal = (0..100).find_map(|_| look_up(&estate, json!({})).err()).unwrap();
    assert_eq!((refusal.status, &*refusal.code), (400, "ThrottlingException"));
}
