//! The notifications that have not been delivered yet.

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use jiff::Timestamp;
use undrift_core::{
    failure::Result,
    model::{Finding, Owner},
    record::OwnerRecord,
    report::{Channel, Notification},
};

use super::{Entry, Store, table::Key};

const PARTITION: &str = "outbox";
/// Below DynamoDB's limit on an item's size.
const FINDING_BYTES: usize = 300_000;
const CONCURRENT_PUTS: usize = 16;

impl Store {
    /// Journals the findings and queues their notifications.
    pub async fn enqueue(&self, owner: &Owner, at: Timestamp, new: &[Finding], channels: &[Channel]) -> Result<()> {
        let journalled = stream::iter(new).map(Ok).try_for_each_concurrent(CONCURRENT_PUTS, async |finding| {
            let finding = finding.abridged(FINDING_BYTES);
            let entry = Entry::Finding(finding.clone().into());
            futures::try_join!(self.journal(&finding.owner, at, entry), self.note_revert(&finding, at)).map(drop)
        });
        let notifications = Notification::for_findings(owner, at, new, channels);
        futures::try_join!(journalled, self.put_notifications(&notifications)).map(drop)
    }

    /// For findings that belong to no owner's record. They are deduplicated in that of `sender`, which must be locked.
    pub async fn enqueue_once(
        &self,
        sender: &Owner,
        about: &Owner,
        at: Timestamp,
        findings: &[Finding],
        channels: &[Channel],
    ) -> Result<()> {
        let record = self.record::<()>(sender).await?;
        let mut new_findings = record.notified.new_findings(findings);
        new_findings.retain(Finding::is_persistent);
        self.enqueue(about, at, &new_findings, channels).await?;
        let notified = record.notified.after(findings, false);
        if notified != record.notified {
            self.save(sender, &OwnerRecord { notified, ..record }, at).await?;
        }
        Ok(())
    }

    pub async fn put_notifications(&self, notifications: &[Notification]) -> Result<()> {
        let puts = notifications.iter().map(|notification| self.put(key(notification), notification, notification.at));
        try_join_all(puts).await.map(drop)
    }

    /// The oldest first.
    pub async fn notifications(&self) -> Result<Vec<Notification>> {
        self.table.query(PARTITION).await?.iter().map(|item| item.content()).collect()
    }

    pub async fn discard(&self, notification: &Notification) -> Result<()> {
        self.table.delete(&key(notification)).await
    }
}

fn key(notification: &Notification) -> Key {
    Key::new(PARTITION, format!("{:.3}#{}", notification.at, notification.id))
}
