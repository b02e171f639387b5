//! The letters that have not been delivered yet.

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use jiff::Timestamp;

use super::{Entry, Record, Store, table::Key};
use crate::{
    failure::Result,
    owner::Owner,
    report::{Channel, Finding, Letter},
};

const PARTITION: &str = "outbox";
/// Below DynamoDB's limit on an item's size.
const FINDING_BYTES: usize = 300_000;
const CONCURRENT_PUTS: usize = 16;

impl Store {
    /// Journals what no earlier look has told of, and leaves it for delivery.
    pub async fn tell(&self, owner: &Owner, at: Timestamp, news: &[Finding], channels: &[Channel]) -> Result<()> {
        let journalled = stream::iter(news).map(Ok).try_for_each_concurrent(CONCURRENT_PUTS, async |finding| {
            let finding = finding.abridged(FINDING_BYTES);
            let entry = Entry::Finding(&finding);
            futures::try_join!(self.journal(&finding.owner, at, &entry), self.note_revert(&finding, at)).map(drop)
        });
        let letters = Letter::all_about(owner, at, news, channels);
        futures::try_join!(journalled, self.post(&letters)).map(drop)
    }

    /// For findings that no owner's record keeps track of. That of `teller`, whose lock the caller holds, does.
    pub async fn tell_once(
        &self,
        teller: &Owner,
        about: &Owner,
        at: Timestamp,
        findings: &[Finding],
        channels: &[Channel],
    ) -> Result<()> {
        let record = self.record::<()>(teller).await?;
        let mut news = record.told.news(findings);
        news.retain(Finding::stands);
        self.tell(about, at, &news, channels).await?;
        let told = record.told.after(findings, false);
        if told != record.told {
            self.save(teller, &Record { told, ..record }, at).await?;
        }
        Ok(())
    }

    pub async fn post(&self, letters: &[Letter]) -> Result<()> {
        try_join_all(letters.iter().map(|letter| self.put(key(letter), letter, letter.at))).await.map(drop)
    }

    /// The oldest first.
    pub async fn letters(&self) -> Result<Vec<Letter>> {
        self.table.query(PARTITION).await?.iter().map(|item| item.content()).collect()
    }

    pub async fn discard(&self, letter: &Letter) -> Result<()> {
        self.table.delete(&key(letter)).await
    }
}

fn key(letter: &Letter) -> Key {
    Key::new(PARTITION, format!("{:.3}#{}", letter.at, letter.id))
}
