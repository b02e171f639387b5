//! CloudTrail's event history, which has a change whether or not its event was delivered.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc, time::Duration};

use aws_config::SdkConfig;
use aws_sdk_cloudtrail::{
    primitives::DateTime,
    types::{LookupAttribute, LookupAttributeKey},
};
use jiff::Timestamp;
use leaky_bucket::RateLimiter;
use tokio::{
    sync::{Mutex, OnceCell},
    time::Instant,
};
use undrift_core::{
    arn::Role,
    cloudtrail::{Call, EventSource},
    failure::{Failure, Result},
    model::{Author, Calls, Change},
    time::elapsed,
};

use crate::{
    aws::{During, Lazy, in_region, lazy},
    settings::Settings,
};

/// AWS allows 2 requests a second for each account and Region.
const REQUEST_INTERVAL: Duration = Duration::from_millis(550);
/// Of 50 events each, the latest first.
const MAX_PAGES: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(8);
/// About 70 pages.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(40);

/// The event history of one domain's AWS services.
pub struct EventHistory {
    client: Lazy<aws_sdk_cloudtrail::Client>,
    limiter: Arc<RateLimiter>,
    sources: &'static [EventSource],
    own_role: Option<Role>,
    trusted_roles: Vec<Role>,
}

/// Caches lookups for one check, or one stage of a sweep, so that each operation is looked up once.
pub struct Lookups {
    since: Timestamp,
    read: Mutex<Result<BTreeMap<String, Calls>>>,
}

/// What one tick has read of the history, by service, so that its clusters do not each read it.
#[derive(Default)]
pub struct TickHistory {
    /// Also by the magnitude of the time to read, so that a cluster which is hours behind delays no other.
    reads: Cache<(&'static str, u32), Mutex<Option<SharedRead>>>,
    tagged_clusters: Cache<String, OnceCell<Option<String>>>,
    /// How much further back than it needs a cluster reads, for the sake of the others.
    margin: Duration,
}

type Cache<K, V> = RefCell<BTreeMap<K, Rc<V>>>;

impl TickHistory {
    pub fn for_several_clusters() -> Self {
        Self { margin: Duration::from_mins(1), ..Self::default() }
    }

    /// Runs `reading` only for the first cluster that asks about this resource.
    pub async fn tagged_cluster(&self, id: &str, reading: impl Future<Output = Option<String>>) -> Option<String> {
        let cell = self.tagged_clusters.borrow_mut().entry(id.to_owned()).or_default().clone();
        cell.get_or_init(|| reading).await.clone()
    }
}

/// With the time that it goes back to.
type SharedRead = (Timestamp, Result<RecentChanges>);

#[derive(Clone)]
pub struct RecentChanges {
    pub read_at: Timestamp,
    /// The oldest first.
    pub changes: Vec<Change>,
    /// False if there were too many records to read them all.
    pub is_complete: bool,
}

impl Lookups {
    pub fn since(since: Timestamp) -> Self {
        Self { since, read: Mutex::new(Ok(BTreeMap::new())) }
    }
}

/// By Region, since two domains may read the same history.
#[derive(Clone, Default)]
pub struct LookupLimiters(Rc<RefCell<BTreeMap<String, Arc<RateLimiter>>>>);

impl LookupLimiters {
    fn for_region(&self, config: &SdkConfig) -> Arc<RateLimiter> {
        // With two in reserve, a third could follow at once, and each throttled call would lead to another.
        let new = || Arc::new(RateLimiter::builder().interval(REQUEST_INTERVAL).refill(1).initial(1).max(1).build());
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        self.0.borrow_mut().entry(region).or_insert_with(new).clone()
    }
}

impl EventHistory {
    pub fn new(
        config: &SdkConfig,
        sources: &'static [EventSource],
        settings: &Settings,
        limiters: &LookupLimiters,
    ) -> Self {
        let config = sources[0].forwarding.map_or(config.clone(), |it| in_region(config, it.region));
        let limiter = limiters.for_region(&config);
        let Settings { own_role, trusted_roles, .. } = settings.clone();
        let client = lazy(&config, aws_sdk_cloudtrail::Client::new);
        Self { client, limiter, sources, own_role, trusted_roles }
    }

    /// The calls of these operations that succeeded, the latest first. After one failure, `lookups` tries no more.
    pub async fn calls_of(&self, operations: &[&str], lookups: &Lookups) -> Result<Calls> {
        let (mut read, mut calls) = (lookups.read.lock().await, Vec::new());
        for operation in operations {
            let known = read.as_mut().map_err(|failure| failure.clone())?;
            if !known.contains_key(*operation) {
                let (by_name, mut found) = ((LookupAttributeKey::EventName, *operation), Vec::new());
                let reading = self.look_up(by_name, lookups.since, |pages, _| pages < MAX_PAGES, &mut found);
                let reply = tokio::time::timeout(TIMEOUT, reading).await;
                match reply.unwrap_or_else(|_| Err(Failure::no_answer("cloudtrail:LookupEvents did not answer"))) {
                    Ok(_) => _ = known.insert((*operation).to_owned(), found),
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

    /// The hand changes from `since` to `now`, or to the time at which this tick read them for another cluster.
    pub async fn changes_since(&self, since: Timestamp, now: Timestamp, tick: &TickHistory) -> Result<RecentChanges> {
        let magnitude = elapsed(since, now).max(Duration::from_hours(1)).as_secs().ilog2();
        let shared = tick.reads.borrow_mut().entry((self.sources[0].service, magnitude)).or_default().clone();
        let mut shared = shared.lock().await;
        let read = match shared.as_ref().filter(|(from, read)| *from <= since || read.is_err()) {
            Some((_, read)) => read,
            None => {
                let from = since - tick.margin;
                &shared.insert((from, self.read_changes(from, now).await)).1
            }
        };
        let mut recent = read.clone()?;
        recent.changes.retain(|change| change.at.as_second() >= since.as_second());
        Ok(recent)
    }

    /// A lookup takes one attribute, and one by source would also return every read. So this asks for the writes to
    /// all services, unless those fill more pages than there are operations to ask for by name.
    async fn read_changes(&self, since: Timestamp, now: Timestamp) -> Result<RecentChanges> {
        let (mut found, deadline) = (Vec::new(), Instant::now() + TIME_TO_CATCH_UP);
        let operations = Vec::from_iter(self.sources.iter().flat_map(|source| source.operations));
        let is_quiet = |pages: usize, reached: Timestamp| {
            let rest = elapsed(since, reached).div_duration_f64(elapsed(reached, now)) * pages as f64;
            rest < operations.len() as f64 && pages < operations.len()
        };
        let mut is_complete =
            self.look_up((LookupAttributeKey::ReadOnly, "false"), since, is_quiet, &mut found).await?;
        if !is_complete {
            is_complete = true;
            for operation in operations {
                let by_name = (LookupAttributeKey::EventName, *operation);
                is_complete = is_complete
                    && Instant::now() < deadline
                    && self.look_up(by_name, since, |_, _| Instant::now() < deadline, &mut found).await?;
            }
        }
        let mut changes = Vec::from_iter(found.into_iter().filter(|(by, _)| *by == Author::Other).map(|(_, it)| it));
        changes.sort_by(|a, b| (a.at, &a.id).cmp(&(b.at, &b.id)));
        changes.dedup_by(|a, b| a.id == b.id);
        Ok(RecentChanges { read_at: now, changes, is_complete })
    }

    /// Adds to `calls`, and returns whether it reached the end. `may_go_on` is given the number of pages so far, and
    /// the time that they go back to.
    async fn look_up(
        &self,
        (key, value): (LookupAttributeKey, &str),
        since: Timestamp,
        may_go_on: impl Fn(usize, Timestamp) -> bool,
        calls: &mut Calls,
    ) -> Result<bool> {
        let attribute = LookupAttribute::builder().attribute_key(key).attribute_value(value);
        let request = self.client.lookup_events().lookup_attributes(attribute.build().expect("both members are set"));
        let request = request.start_time(DateTime::from_secs(since.as_second())).max_results(50);
        let (mut pages, mut token) = (0, None);
        loop {
            self.limiter.acquire_one().await;
            let page = request.clone().set_next_token(token).send().await.during("cloudtrail:LookupEvents")?;
            calls.extend(page.events().iter().filter_map(|event| self.read(event.cloud_trail_event()?)));
            let reached = page.events().last().and_then(|event| Timestamp::from_second(event.event_time?.secs()).ok());
            (pages, token) = (pages + 1, page.next_token);
            if token.is_none() || !may_go_on(pages, reached.unwrap_or(since)) {
                return Ok(token.is_none());
            }
        }
    }

    /// `None` unless it is a change that the domain watches.
    fn read(&self, record: &str) -> Option<(Author, Change)> {
        let call: Call = serde_json::from_str(record).ok()?;
        let author = match call.role() {
            role @ Some(_) if role == self.own_role => Author::Undrift,
            Some(role) if self.trusted_roles.contains(&role) => Author::Controller,
            _ => Author::Other,
        };
        Some((author, call.into_change(&Vec::from_iter(self.sources), &[]).ok()?.1))
    }
}
