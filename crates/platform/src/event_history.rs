//! CloudTrail's event history, which has a change whether or not its event was delivered.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use aws_config::SdkConfig;
use aws_sdk_cloudtrail::{
    primitives::DateTime,
    types::{LookupAttribute, LookupAttributeKey},
};
use jiff::Timestamp;
use leaky_bucket::RateLimiter;
use tokio::sync::Mutex;
use undrift_core::{
    arn::Role,
    cloudtrail::{Call, EventSource},
    failure::{Failure, Result},
    model::{Author, Calls, Change},
};

use crate::{
    aws::{During, in_region},
    settings::Settings,
};

/// AWS allows 2 requests a second for each account and Region.
const REQUEST_INTERVAL: Duration = Duration::from_millis(550);
/// Of 50 events each, the latest first.
const MAX_PAGES: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(8);

/// The event history of one AWS service.
#[derive(Clone)]
pub struct EventHistory {
    client: aws_sdk_cloudtrail::Client,
    limiter: Arc<RateLimiter>,
    source: &'static EventSource,
    own_role: Option<Role>,
    trusted_roles: Vec<Role>,
}

/// Caches lookups for one check, or one stage of a sweep, so that each operation is looked up once.
pub struct Lookups {
    since: Timestamp,
    read: Mutex<Result<BTreeMap<String, Calls>>>,
}

impl Lookups {
    pub fn since(since: Timestamp) -> Self {
        Self { since, read: Mutex::new(Ok(BTreeMap::new())) }
    }
}

impl EventHistory {
    pub fn new(config: &SdkConfig, source: &'static EventSource, settings: &Settings) -> Self {
        let limiter = RateLimiter::builder().interval(REQUEST_INTERVAL).refill(1).initial(2).max(2).build();
        let config = source.forwarding.map_or(config.clone(), |it| in_region(config, it.region));
        let Settings { own_role, trusted_roles, .. } = settings.clone();
        let client = aws_sdk_cloudtrail::Client::new(&config);
        Self { client, limiter: Arc::new(limiter), source, own_role, trusted_roles }
    }

    /// The calls of these operations that succeeded, the latest first. After one failure, `lookups` tries no more.
    pub async fn calls_of(&self, operations: &[&str], lookups: &Lookups) -> Result<Calls> {
        let (mut read, mut calls) = (lookups.read.lock().await, Vec::new());
        for operation in operations {
            let known = read.as_mut().map_err(|failure| failure.clone())?;
            if !known.contains_key(*operation) {
                let reply = tokio::time::timeout(TIMEOUT, self.look_up(operation, lookups.since)).await;
                match reply.unwrap_or_else(|_| Err(Failure::no_answer("cloudtrail:LookupEvents did not answer"))) {
                    Ok(found) => _ = known.insert((*operation).to_owned(), found),
                    Err(failure) => {
                        tracing::warn!(error = failure.message, "going on without the event history");
                        *read = Err(failure.clone());
                        return Err(failure);
                    }
                }
            }
            calls.extend_from_slice(&known[*operation]);
        }
        calls.sort_by_key(|(_, change)| std::cmp::Reverse(change.at));
        Ok(calls)
    }

    /// By name, since a lookup by source also returns every read.
    async fn look_up(&self, operation: &str, since: Timestamp) -> Result<Calls> {
        let name = LookupAttribute::builder().attribute_key(LookupAttributeKey::EventName).attribute_value(operation);
        let request = self.client.lookup_events().lookup_attributes(name.build().expect("both members are set"));
        let request = request.start_time(DateTime::from_secs(since.as_second())).max_results(50);
        let (mut calls, mut token) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            self.limiter.acquire_one().await;
            let page = request.clone().set_next_token(token).send().await.during("cloudtrail:LookupEvents")?;
            calls.extend(page.events().iter().filter_map(|event| self.read(event.cloud_trail_event()?)));
            token = page.next_token;
            if token.is_none() {
                break;
            }
        }
        Ok(calls)
    }

    /// `None` unless it is a change that the domain watches.
    fn read(&self, record: &str) -> Option<(Author, Change)> {
        let call: Call = serde_json::from_str(record).ok()?;
        let author = match call.role() {
            role @ Some(_) if role == self.own_role => Author::Undrift,
            Some(role) if self.trusted_roles.contains(&role) => Author::Controller,
            _ => Author::Other,
        };
        Some((author, call.into_change(&[self.source], &[]).ok()?.1))
    }
}
