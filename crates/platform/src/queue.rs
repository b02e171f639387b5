//! The SQS queue through which each of several clusters gets its tick.

use std::time::Duration;

use aws_config::SdkConfig;
use serde_json::Value;
use undrift_core::failure::Result;

use crate::aws::{During, Lazy, lazy};

pub struct Queue {
    client: Lazy<aws_sdk_sqs::Client>,
    url: String,
}

impl Queue {
    pub fn new(config: &SdkConfig, url: &str) -> Self {
        Self { client: lazy(config, aws_sdk_sqs::Client::new), url: url.to_owned() }
    }

    pub async fn send(&self, payload: &Value, delay: Duration) -> Result<()> {
        let request = self.client.send_message().queue_url(&self.url).message_body(payload.to_string());
        request.delay_seconds(delay.as_secs() as i32).send().await.during("sqs:SendMessage").map(drop)
    }
}
