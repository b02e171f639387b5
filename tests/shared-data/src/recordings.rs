//! Replays replies of real AWS through the SDK. They are in `$UNDRIFT_SHARED/recordings`, as boto3 parsed them.

use std::path::Path;

use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
};
use jiff::{civil::DateTime, tz::TimeZone};
use serde_json::Value;

/// Every reply to one call, such as `vpc-lattice.GetService`, as it was on the wire. None without the variable.
pub fn of(call: &str) -> Vec<Value> {
    let Some(recordings) = crate::folder("recordings") else { return Vec::new() };
    let entries = |folder: &Path| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries(&recordings).flat_map(|folder| entries(&folder));
    let replies: Vec<Value> = files
        .filter(|file| file.file_name().unwrap().to_string_lossy().starts_with(&format!("{call}_")))
        .map(|file| {
            let mut reply = serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap()["data"].take();
            reply.as_object_mut().unwrap().remove("ResponseMetadata");
            encode_times(&mut reply, call.starts_with("vpc-lattice"));
            reply
        })
        .collect();
    assert!(!replies.is_empty(), "UNDRIFT_SHARED has no recording of {call}");
    replies
}

/// Lattice sends a time as text, and the others as seconds.
fn encode_times(value: &mut Value, as_text: bool) {
    match value {
        Value::Object(members) if members.contains_key("__class__") => {
            let part = |name: &str| i8::try_from(members[name].as_i64().unwrap()).unwrap();
            let year = i16::try_from(members["year"].as_i64().unwrap()).unwrap();
            let time = DateTime::new(year, part("month"), part("day"), part("hour"), part("minute"), part("second"), 0);
            let time = TimeZone::UTC.to_timestamp(time.unwrap()).unwrap();
            *value = if as_text { time.to_string().into() } else { time.as_second().into() };
        }
        Value::Object(members) => members.values_mut().for_each(|member| encode_times(member, as_text)),
        Value::Array(items) => items.iter_mut().for_each(|item| encode_times(item, as_text)),
        _ => {}
    }
}

/// These members of each item of a list.
pub fn rows(items: &Value, members: &[&str]) -> Value {
    let row = |item: &Value| members.iter().map(|member| item[member].clone()).collect::<Value>();
    items.as_array().unwrap().iter().map(row).collect()
}

#[derive(Debug)]
struct Replay(String);

impl HttpConnector for Replay {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(Ok(HttpResponse::new(200.try_into().unwrap(), self.0.as_str().into())))
    }
}

/// For clients that open no connection, and get `reply` to every call.
pub async fn replying(reply: &Value) -> SdkConfig {
    let connector = SharedHttpConnector::new(Replay(reply.to_string()));
    undrift_platform::aws::config_loader(http_client_fn(move |_, _| connector.clone()))
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("dummy", "dummy", None, None, "test"))
        .endpoint_url("http://127.0.0.1")
        .load()
        .await
}
