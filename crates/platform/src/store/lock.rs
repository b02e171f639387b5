//! One writer per owner. Instead of waiting, another invocation marks the lease so that its holder checks again.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::{
    failure::{Failure, Result},
    model::Owner,
    time::elapsed,
};

use super::{
    Store,
    table::{Item, Key, Retention, Table},
};
use crate::clock::Clock;

const PARTITION: &str = "lock";
/// Short, so that Lambda's first retry of a dead holder, a minute later, finds the lock free.
const LEASE: Duration = Duration::from_secs(45);
/// A write is given up on after this long, which is well inside what `extend` leaves of the lease.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
const RENEW_BELOW: Duration = Duration::from_secs(30);
/// Every lost race means that someone else got through, so a few tries are plenty.
const TRIES: usize = 10;
const LOCK_POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Serialize, Deserialize)]
pub struct Lease {
    holder: String,
    expires: Timestamp,
    /// How many changes have asked for a check. They outlive a holder that dies.
    marks: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    /// If the lock is taken, its holder has to check again.
    Mark,
    /// If the lock is taken, its holder's check is enough.
    Yield,
}

pub struct Lock<'a> {
    table: &'a Table,
    key: Key,
    lease: Lease,
    clock: Clock,
}

impl Store {
    /// `None` if another invocation holds it.
    pub async fn lock(&self, owner: &Owner, claim: Claim, clock: Clock) -> Result<Option<Lock<'_>>> {
        Self::take(self.new_lock(owner, claim, clock), claim, None).await
    }

    /// The same for `Claim::Mark`, while `storing` stores what the mark is for. A holder is told only after that.
    pub async fn lock_while(
        &self,
        owner: &Owner,
        storing: impl Future<Output = Result<()>>,
        clock: Clock,
    ) -> Result<Option<Lock<'_>>> {
        let lock = self.new_lock(owner, Claim::Mark, clock);
        let (stored, was_free) = futures::join!(storing, lock.swap(None, &lock.lease));
        match (stored, was_free?) {
            (Ok(()), true) => Ok(Some(lock)),
            (Ok(()), false) => {
                let found = lock.read().await?;
                Self::take(lock, Claim::Mark, found).await
            }
            (Err(failure), _) => lock.abandon().await.and(Err(failure)),
        }
    }

    fn new_lock(&self, owner: &Owner, claim: Claim, clock: Clock) -> Lock<'_> {
        let (holder, marks) = (uuid::Uuid::new_v4().to_string(), u64::from(claim == Claim::Mark));
        let lease = Lease { holder, expires: clock.now() + LEASE, marks };
        Lock { table: &self.table, key: Key::new(PARTITION, owner), lease, clock }
    }

    /// `found` is the lease that the table is expected to have.
    async fn take(mut lock: Lock<'_>, claim: Claim, mut found: Option<Lease>) -> Result<Option<Lock<'_>>> {
        let (mark, clock) = (lock.lease.marks, lock.clock);
        for _ in 0..TRIES {
            match &found {
                Some(held) if held.expires > clock.now() => {
                    if claim == Claim::Yield
                        || lock.swap(Some(held), &Lease { marks: held.marks + 1, ..held.clone() }).await?
                    {
                        return Ok(None);
                    }
                }
                free => {
                    lock.lease.marks = mark + free.as_ref().map_or(0, |dead| dead.marks);
                    lock.lease.expires = clock.now() + LEASE;
                    if lock.swap(free.as_ref(), &lock.lease).await? {
                        return Ok(Some(lock));
                    }
                }
            }
            let earlier = std::mem::replace(&mut found, lock.read().await?);
            // Someone else's new mark triggers the same check that ours would.
            if let (Some(earlier), Some(now)) = (earlier, &found)
                && now.holder == earlier.holder
                && now.marks > earlier.marks
            {
                return Ok(None);
            }
        }
        Err(contended(&lock.key))
    }

    pub async fn await_lock(
        &self,
        owner: &Owner,
        claim: Claim,
        longest_wait: Duration,
        clock: Clock,
    ) -> Result<Option<Lock<'_>>> {
        let give_up_at = clock.remaining().saturating_sub(longest_wait);
        loop {
            let lock = self.lock(owner, claim, clock).await?;
            if lock.is_some() || claim == Claim::Mark || clock.remaining() <= give_up_at {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    /// The owners whose lock was left behind by an invocation that died.
    pub async fn abandoned_locks(&self, now: Timestamp) -> Result<Vec<Owner>> {
        let mut owners = Vec::new();
        for item in self.table.query(PARTITION).await? {
            if item.content::<Lease>()?.expires <= now {
                owners.extend(item.key.sort.parse::<Owner>());
            }
        }
        Ok(owners)
    }
}

impl Lock<'_> {
    /// Whether a change, as opposed to a sweep alone, asked for this check.
    pub fn is_marked(&self) -> bool {
        self.lease.marks > 0
    }

    /// Makes sure that a write which starts now ends within the lease.
    pub async fn extend(&mut self) -> Result<()> {
        let mut stored = self.lease.clone();
        for _ in 0..TRIES {
            // Also after a renewal, whose reply may have been long in coming.
            if elapsed(self.clock.now(), self.lease.expires) > RENEW_BELOW {
                return Ok(());
            }
            let renewed = Lease { expires: self.clock.now() + LEASE, ..stored.clone() };
            if self.swap(Some(&stored), &renewed).await? {
                // Our own count of marks stays behind, so that release still notices new ones.
                self.lease.expires = renewed.expires;
                stored = renewed;
            } else {
                stored = self.read_own().await?.ok_or_else(|| {
                    Failure::new("the lock expired and another invocation has taken over; it finishes the work")
                })?;
            }
        }
        Err(contended(&self.key))
    }

    /// Releases the lock and returns `true`, unless it was marked meanwhile: then the caller has to check again.
    pub async fn release(&mut self) -> Result<bool> {
        while !self.table.delete_unchanged(&Item::new(self.key.clone(), &self.lease)).await? {
            let Some(stored) = self.read_own().await? else { break };
            // With no new mark, it differs only by a renewal whose reply we never saw.
            if std::mem::replace(&mut self.lease, stored).marks != self.lease.marks {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Releases the lock without another check. New marks stay for the next holder.
    pub async fn leave(self) -> Result<()> {
        while !self.table.delete_unchanged(&Item::new(self.key.clone(), &self.lease)).await? {
            let Some(stored) = self.read_own().await? else { break };
            if self.swap(Some(&stored), &Lease { expires: Timestamp::UNIX_EPOCH, ..stored.clone() }).await? {
                break;
            }
        }
        Ok(())
    }

    /// Leaves an expired lease, as a crash would, so that the next sweep checks the owner.
    pub async fn abandon(self) -> Result<()> {
        while let Some(stored) = self.read_own().await? {
            if self.swap(Some(&stored), &Lease { expires: Timestamp::UNIX_EPOCH, ..stored.clone() }).await? {
                break;
            }
        }
        Ok(())
    }

    async fn swap(&self, expected: Option<&Lease>, lease: &Lease) -> Result<bool> {
        let item = |lease| Item::new(self.key.clone(), lease);
        self.table.swap(expected.map(item).as_ref(), &item(lease), Retention::standard(self.clock.now())).await
    }

    async fn read(&self) -> Result<Option<Lease>> {
        self.table.get(&self.key).await?.map(|item| item.content()).transpose()
    }

    async fn read_own(&self) -> Result<Option<Lease>> {
        Ok(self.read().await?.filter(|stored| stored.holder == self.lease.holder))
    }
}

fn contended(key: &Key) -> Failure {
    Failure::new(format!("the lock on {} kept changing hands; the next sweep tries again", key.sort))
}
