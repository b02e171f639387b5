//! Delivers the notifications in the outbox after the repairs. One that fails stays there for the next sweep.

use std::{cell::Cell, time::Duration};

use aws_config::SdkConfig;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use aws_sdk_sns::types::MessageAttributeValue;
use futures::{StreamExt, future::join_all, stream};
use jiff::Timestamp;
use undrift_core::{
    domain::DomainInfo,
    failure::{Failure, FailureKind, Result, Tolerate},
    kubernetes::{Ignored, Kind, Object},
    model::{Origin, Owner, OwnerKind},
    report::{Channel, Notification, commands, message, subject},
};

use crate::{
    aws::{During, Lazy, lazy},
    clock::Clock,
    cluster::Cluster,
    settings::Settings,
    store::{Claim, Store},
};

/// Less than what `Lock::extend` leaves of a lease.
const TIME_ALLOWED: Duration = Duration::from_secs(20);
const CONCURRENT_SENDS: usize = 4;

pub struct Notifier {
    store: Store,
    cluster: Cluster,
    sns: Lazy<aws_sdk_sns::Client>,
    events: Lazy<aws_sdk_eventbridge::Client>,
    settings: Settings,
    domains: Vec<&'static DomainInfo>,
    origin: Origin,
    cli_flags: String,
}

impl Notifier {
    pub fn new(
        config: &SdkConfig,
        store: Store,
        cluster: Cluster,
        settings: &Settings,
        origin: Origin,
        domains: Vec<&'static DomainInfo>,
    ) -> Self {
        let (sns, events) = (lazy(config, aws_sdk_sns::Client::new), lazy(config, aws_sdk_eventbridge::Client::new));
        let cli_flags = commands::cli_flags(&origin.cluster, &origin.region, settings.stack.as_deref());
        Self { store, cluster, sns, events, settings: settings.clone(), domains, origin, cli_flags }
    }

    /// Tries the notifications written after `since`, and returns how many had failed or were not reached.
    pub async fn deliver(&self, since: Timestamp, is_any_expected: bool, clock: Clock) -> Result<usize> {
        let due =
            async || Ok(Vec::from_iter(self.store.notifications().await?.into_iter().filter(|it| it.at >= since)));
        if !is_any_expected && due().await?.is_empty() {
            return Ok(0);
        }
        // One sender at a time, so that nothing is sent twice. If the lock is taken, its holder sends ours too.
        let sender = Owner::new(OwnerKind::CLUSTER, "outbox", &self.settings.cluster);
        let Some(mut lock) = self.store.lock(&sender, Claim::Mark, clock).await? else { return Ok(0) };
        loop {
            let round = async {
                let notifications = due().await?;
                lock.extend().await?;
                let (channels, sent) = ([Channel::Topic, Channel::Bus, Channel::Cluster], Cell::new(0));
                let sending = join_all(channels.map(|channel| self.send_all(&notifications, channel, &sent)));
                if tokio::time::timeout(TIME_ALLOWED.min(clock.remaining()), sending).await.is_err() {
                    tracing::error!("notifications ran out of time; the next sweep sends the rest");
                }
                Ok(notifications.len() - sent.get())
            };
            let left = round.await;
            if lock.release().await? || clock.remaining().is_zero() {
                return left;
            }
        }
    }

    async fn send_all(&self, notifications: &[Notification], channel: Channel, sent: &Cell<usize>) {
        let own = stream::iter(notifications.iter().filter(|notification| notification.channel == channel));
        own.for_each_concurrent(CONCURRENT_SENDS, async |notification| {
            match self.send(notification).await {
                Ok(()) => sent.update(|count| count + 1),
                Err(failure) => {
                    tracing::error!(owner = %notification.owner, error = failure.message, "notification kept for the next sweep");
                }
            }
        })
        .await;
    }

    /// A notification for a channel that has since been switched off is dropped.
    async fn send(&self, notification: &Notification) -> Result<()> {
        match (notification.channel, &self.settings.topic, &self.settings.event_bus) {
            (Channel::Topic, Some(topic), _) => self.publish(notification, topic).await?,
            (Channel::Bus, _, Some(bus)) => self.put_events(notification, bus).await?,
            (Channel::Cluster, ..) => self.record_event(notification).await?,
            (Channel::Topic, None, _) | (Channel::Bus, _, None) => {}
        }
        self.store.discard(notification).await
    }

    async fn publish(&self, notification: &Notification, topic: &str) -> Result<()> {
        let cluster = &self.settings.cluster;
        let domain = self.domains.iter().find(|it| it.kinds.contains(&notification.owner.kind)).copied();
        // SNS does not deliver these. Its guide is silent on whether it filters by them, so a filter may rely on them.
        let attribute = |value: String| {
            MessageAttributeValue::builder().data_type("String").string_value(value).build().expect("it has a type")
        };
        let request = (self.sns.publish().topic_arn(topic).message_structure("json"))
            .subject(subject(notification, domain, cluster))
            .message(message::for_topic(notification, domain, &self.origin, &self.cli_flags).to_string())
            .message_attributes("cluster", attribute(cluster.clone()))
            .message_attributes("outcome", attribute(notification.headline().to_string()));
        request.send().await.during("sns:Publish").map(drop)
    }

    async fn put_events(&self, notification: &Notification, bus: &str) -> Result<()> {
        let entries = notification.findings.iter().map(|finding| {
            (PutEventsRequestEntry::builder().event_bus_name(bus).source("undrift").detail_type("Drift Finding"))
                .detail(message::for_bus(finding, notification, &self.origin).to_string())
                .build()
        });
        let reply = self.events.put_events().set_entries(Some(entries.collect())).send().await;
        let reply = reply.during("events:PutEvents")?;
        let Some(code) = reply.entries().iter().find_map(|entry| entry.error_code()) else { return Ok(()) };
        let refused =
            notification.findings.iter().zip(reply.entries()).filter(|(_, entry)| entry.error_code().is_some());
        let findings = refused.map(|(finding, _)| finding.clone()).collect();
        self.store.put_notifications(&[Notification { findings, ..notification.clone() }]).await?;
        Err(Failure::new(format!("events:PutEvents refused an event ({code})")))
    }

    async fn record_event(&self, notification: &Notification) -> Result<()> {
        let Owner { kind, namespace, name } = &notification.owner;
        let Some(kind) = kind.object() else { return Ok(()) };
        // `kubectl describe` shows only the Events that have the object's UID.
        let Some(object) = self.cluster.get::<Object<Ignored>>(kind, namespace, name).await? else { return Ok(()) };
        let event = message::for_cluster(notification, &self.cluster.api_version(kind), &object.metadata.uid);
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        self.cluster.create(&Kind::EVENT, namespace, &event).await.tolerate(FailureKind::ConditionFailed).map(drop)
    }
}
