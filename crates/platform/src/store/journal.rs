//! The journal: what happened to each owner, in order of time.

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::{
    digest,
    failure::{Failure, Result},
    forecast::RecordedCheck,
    model::{Change, Finding, Owner},
    policy::Hold,
    record::ChangedValues,
    sweep::Gap,
};

use super::{
    Store,
    table::{Item, Key, Retention},
};

const PREFIX: &str = "journal#";
/// Keeps a journalled plan far below DynamoDB's limit on an item's size.
const DRIFTS_PER_ENTRY: usize = 100;

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "lowercase")]
pub enum Entry {
    Change {
        #[serde(flatten)]
        change: Change,
        #[serde(flatten)]
        values: ChangedValues,
    },
    /// A drift that the policy ignores.
    Exempt(Box<Finding>),
    /// Written before the writes that it announces, with the live values that they overwrite.
    Plan {
        steps: Vec<String>,
        overwrites: Vec<Finding>,
        /// Here, so that a repair needs no call for it.
        #[serde(default, skip_serializing_if = "RecordedCheck::is_empty")]
        recorded: RecordedCheck,
    },
    /// The facts for a forecast, if no plan has them.
    Check(RecordedCheck),
    Gap(Gap),
    Finding(Box<Finding>),
    Hold(Hold),
    Release {
        hold: Hold,
        by: String,
    },
    /// A mass-drift stop was cleared.
    Resume {
        cause: String,
        by: String,
    },
}

pub struct Line {
    pub at: Timestamp,
    pub owner: Owner,
    pub entry: Entry,
}

impl Store {
    pub async fn journal(&self, owner: &Owner, at: Timestamp, entry: Entry) -> Result<()> {
        let key = Key::new(format!("{PREFIX}{owner}"), format!("{at:.3}#{}", digest::text(&entry)));
        self.table.put(&Item::new(key, &entry), self.journal_retention()).await
    }

    /// From our own clock, since CloudTrail's must not shorten it.
    fn journal_retention(&self) -> Retention {
        Retention::until(Timestamp::now() + self.history)
    }

    /// Keeps the first entry for a change, which has the most accurate previous values.
    pub async fn journal_change(&self, owner: &Owner, change: &Change, values: ChangedValues) -> Result<()> {
        let item =
            Item::new(change_key(owner, change.at, &change.id), &Entry::Change { change: change.clone(), values });
        self.table.swap(None, &item, self.journal_retention()).await.map(drop)
    }

    pub async fn is_journalled(&self, owner: &Owner, change: &Change) -> Result<bool> {
        Ok(self.table.get(&change_key(owner, change.at, &change.id)).await?.is_some())
    }

    /// `at` and `id` are the change's own, as a finding's blame has them.
    pub async fn journalled_change(&self, owner: &Owner, at: Timestamp, id: &str) -> Result<Option<Change>> {
        let Some(item) = self.table.get(&change_key(owner, at, id)).await? else { return Ok(None) };
        Ok(if let Entry::Change { change, .. } = item.content()? { Some(change) } else { None })
    }

    pub async fn journal_plan(
        &self,
        owner: &Owner,
        at: Timestamp,
        steps: Vec<String>,
        overwrites: Vec<Finding>,
        mut recorded: RecordedCheck,
    ) -> Result<()> {
        let mut entry = |part: &[Finding]| Entry::Plan {
            steps: steps.clone(),
            overwrites: part.to_vec(),
            recorded: std::mem::take(&mut recorded),
        };
        let puts = overwrites.chunks(DRIFTS_PER_ENTRY).map(|part| self.journal(owner, at, entry(part)));
        try_join_all(puts).await.map(drop)
    }

    /// Of one owner or of all, the oldest first.
    pub async fn read_journal(&self, owner: Option<&Owner>) -> Result<Vec<Line>> {
        let items = match owner {
            Some(owner) => self.table.query(&format!("{PREFIX}{owner}")).await?,
            None => self.table.scan(PREFIX).await?,
        };
        let mut lines: Vec<Line> = items.iter().map(line).collect::<Result<_>>()?;
        lines.sort_by(|a, b| (a.at, &a.owner).cmp(&(b.at, &b.owner)));
        Ok(lines)
    }
}

fn change_key(owner: &Owner, at: Timestamp, id: &str) -> Key {
    Key::new(format!("{PREFIX}{owner}"), format!("{at:.3}#{}", digest::text(&id)))
}

fn line(item: &Item) -> Result<Line> {
    let Key { partition, sort } = &item.key;
    let at = sort.split('#').next().and_then(|time| time.parse().ok());
    let owner = partition.strip_prefix(PREFIX).and_then(|owner| owner.parse().ok());
    let malformed = || Failure::new(format!("the table's item {partition} / {sort} is not undrift's; delete it"));
    Ok(Line { at: at.ok_or_else(malformed)?, owner: owner.ok_or_else(malformed)?, entry: item.content()? })
}
