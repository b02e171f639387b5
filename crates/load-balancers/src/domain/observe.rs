//! One observation: the load balancer, and then what it takes to judge its differences.

use std::{cell::OnceCell, time::Duration};

use futures::{future::try_join_all, join};
use jiff::Timestamp;
use serde_json::Value;
use undrift_core::{
    failure::{Result, retry_if_not_found},
    kubernetes::Kind,
    model::{Calls, Owner},
};
use undrift_platform::event_history::Lookups;

use super::LoadBalancers;
use crate::{
    aws::Tags,
    cloudtrail::SOURCES,
    diff::{self, Live, Subject},
    fields::text,
    objects::{BINDINGS, Binding, SERVICE},
    part::Part,
    passes::{Event, Passes},
};

/// All that the event history has.
const WHOLE_HISTORY: Duration = Duration::from_hours(90 * 24 - 1);
/// The lookups must not outlast an owner's lock.
const TIME_FOR_LOOKUPS: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct Listings {
    load_balancers: tokio::sync::OnceCell<Vec<Value>>,
    lookups: OnceCell<Lookups>,
}

impl LoadBalancers {
    pub(super) async fn read(&self, subject: &Subject<'_>, listings: &Listings) -> Result<Live> {
        let mut live = Live { region: self.region.clone(), are_calls_the_record: !self.has_table, ..Live::default() };
        // First, so that the load balancer is read after each pass that these tell of.
        let has_standing_drift = subject.memory.has_standing_drift();
        if has_standing_drift {
            live.passes = self.passes(subject).await?;
        }
        if let Some((tree, tags)) = retry_if_not_found(async || self.tree(subject, listings).await).await? {
            (live.tree, live.tags) = (Some(tree), tags);
        }
        if live.are_calls_the_record {
            let operations = Vec::from_iter(SOURCES.iter().flat_map(|source| source.operations).copied());
            live.calls = self.calls(&operations, subject.began - WHOLE_HISTORY, listings).await?;
        }

        let questions = diff::questions(subject, &live, self.waits);
        let passes = async {
            if questions.has_differences && !has_standing_drift {
                self.passes(subject).await
            } else {
                Ok(live.passes.clone())
            }
        };
        let operations = Vec::from_iter(questions.operations.iter().map(String::as_str));
        let since = subject.began - 2 * self.full_sweep - Duration::from_hours(1);
        let calls = tokio::time::timeout(TIME_FOR_LOOKUPS, self.calls(&operations, since, listings));
        let health = try_join_all(questions.groups.iter().map(|arn| self.api.health(arn)));
        let (passes, calls, health) = join!(passes, calls, health);
        live.health = questions.groups.iter().cloned().zip(health?).collect();
        live.passes = passes?;
        if questions.has_differences && subject.owner.kind == SERVICE {
            live.other_binding = self.other_binding(subject.owner).await?;
        }
        // Without the history, a difference only waits, and is then reported.
        if let (Ok(Ok(calls)), false) = (calls, live.are_calls_the_record) {
            live.calls = calls;
        }
        Ok(live)
    }

    /// Of the load balancer that the status names.
    async fn tree(&self, subject: &Subject<'_>, listings: &Listings) -> Result<Option<(Part, Tags)>> {
        let is_named = |name: &str| name.eq_ignore_ascii_case(&subject.desired.hostname);
        let arn_among = |all: &[Value]| {
            all.iter().find(|it| is_named(text(&it["dNSName"]))).map(|it| text(&it["loadBalancerArn"]).to_owned())
        };
        let arn = match subject.memory.expected.as_ref().filter(|it| is_named(&it.name) && !it.id.is_empty()) {
            Some(known) => Some(known.id.clone()),
            None => match arn_among(listings.load_balancers.get_or_try_init(|| self.api.load_balancers()).await?) {
                // A sweep's listing may be older than the status.
                None => arn_among(&self.api.load_balancers().await?),
                found => found,
            },
        };
        let Some(arn) = arn else { return Ok(None) };
        let Some(item) = self.api.load_balancer(&arn).await? else { return Ok(None) };
        let (mut tree, tags) = self.api.parts(&item).await?;
        let known = subject.memory.expected.iter().filter(|it| it.id == tree.id).flat_map(|it| &it.children);
        let is_detached = |it: &&Part| it.kind.is_a_group() && tree.children.iter().all(|own| own.id != it.id);
        let detached = try_join_all(known.filter(is_detached).map(|group| self.api.detached(group))).await?;
        tree.children.extend(detached.into_iter().flatten());
        Ok(Some((tree, tags)))
    }

    /// A change to a Service's annotations also starts a pass over each load balancer that has it as a backend.
    async fn other_binding(&self, owner: &Owner) -> Result<Option<String>> {
        let all: Vec<Binding> = self.cluster.list(&BINDINGS, &owner.namespace, None).await?;
        Ok(all.into_iter().find(|it| it.makes_a_backend_of(&owner.name)).map(|it| it.metadata.name))
    }

    /// Each member of a group gets the same Events.
    async fn passes(&self, subject: &Subject<'_>) -> Result<Passes> {
        let (object, uid) = &subject.desired.members[0];
        let own = format!("involvedObject.uid={uid}");
        Ok(Passes::of(&self.cluster.list_where::<Event>(&Kind::EVENT, &object.namespace, &own).await?))
    }

    async fn calls(&self, operations: &[&str], since: Timestamp, listings: &Listings) -> Result<Calls> {
        self.history.calls_of(operations, listings.lookups.get_or_init(|| Lookups::since(since))).await
    }
}
