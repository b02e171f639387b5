//! What limits repairs across owners: holds, mass-drift stops, spent budgets, and the sweeps' own record.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use undrift_core::{
    failure::Result,
    model::{Owner, Path},
    policy::{Hold, Spent, Stop},
    sweep::{RetentionHistory, Streaks, SweepCycle},
};

use super::{
    Store,
    table::{Item, Key, Retention},
};

/// Holds have their own partition, since they are read before every write.
const HOLDS: &str = "hold";
const KEPT_MOVES: &str = "kept-moves";
const CONTROL: &str = "control";

#[derive(Default)]
pub struct ControlState {
    /// By domain.
    pub stops: BTreeMap<String, Stop>,
    /// By domain, the latest that reached every owner.
    pub cycles: BTreeMap<String, SweepCycle>,
    pub spent: Spent,
    pub streaks: Streaks,
    /// There has been a policy, so its absence is an accident.
    pub expects_policy: bool,
    pub retention: Option<RetentionHistory>,
}

impl ControlState {
    /// `None` unless each of `domains` has been swept whole.
    pub fn oldest_cycle_start(&self, domains: &[&str]) -> Option<Timestamp> {
        domains.iter().map(|domain| Some(self.cycles.get(*domain)?.started_at)).min().flatten()
    }

    pub fn total(&self, domains: &[&str], count: impl Fn(&SweepCycle) -> usize) -> usize {
        domains.iter().filter_map(|domain| self.cycles.get(*domain)).map(count).sum()
    }
}

impl Store {
    pub async fn control_state(&self) -> Result<ControlState> {
        let mut state = ControlState::default();
        for item in self.table.query(CONTROL).await? {
            match item.key.sort.split_once('#').unwrap_or((&item.key.sort, "")) {
                ("stop", domain) => _ = state.stops.insert(domain.to_owned(), item.content()?),
                ("cycle", domain) => _ = state.cycles.insert(domain.to_owned(), item.content()?),
                ("spent", _) => state.spent = item.content()?,
                ("streaks", _) => state.streaks = item.content()?,
                ("policy", _) => state.expects_policy = true,
                ("retention", _) => state.retention = Some(item.content()?),
                _ => {}
            }
        }
        Ok(state)
    }

    pub async fn finish_cycle(&self, domain: &str, cycle: &SweepCycle, now: Timestamp) -> Result<()> {
        self.put(Key::new(CONTROL, format!("cycle#{domain}")), cycle, now).await
    }

    pub async fn set_streaks(&self, streaks: &Streaks, now: Timestamp) -> Result<()> {
        self.put(Key::new(CONTROL, "streaks"), streaks, now).await
    }

    pub async fn set_retention(&self, retention: &RetentionHistory) -> Result<()> {
        self.table.put(&Item::new(Key::new(CONTROL, "retention"), retention), Retention::FOREVER).await
    }

    pub async fn expect_policy(&self, is_expected: bool, now: Timestamp) -> Result<()> {
        let key = Key::new(CONTROL, "policy");
        match is_expected {
            true => self.table.put(&Item::new(key, &BTreeMap::from([("seen_at", now)])), Retention::FOREVER).await,
            false => self.table.delete(&key).await,
        }
    }

    pub async fn update_stop(
        &self,
        domain: &str,
        update: impl Fn(Option<Stop>) -> Option<Stop>,
    ) -> Result<Option<Stop>> {
        self.table.update(&Key::new(CONTROL, format!("stop#{domain}")), update).await
    }

    pub async fn update_spent(&self, mut update: impl FnMut(&mut Spent)) -> Result<()> {
        let key = Key::new(CONTROL, "spent");
        let updated = self.table.update(&key, |stored: Option<Spent>| {
            let mut spent = stored.unwrap_or_default();
            update(&mut spent);
            Some(spent)
        });
        updated.await.map(drop)
    }

    pub async fn holds(&self) -> Result<Vec<Hold>> {
        self.table.query(HOLDS).await?.iter().map(Item::content).collect()
    }

    /// Returns the hold in force: a longer one of the same kind, scope and classes stays as it is.
    pub async fn set_hold(&self, hold: &Hold) -> Result<Hold> {
        let longer = |stored: Option<Hold>| stored.filter(|it| it.until >= hold.until).or_else(|| Some(hold.clone()));
        Ok(self.table.update(&hold_key(hold), longer).await?.unwrap_or_else(|| hold.clone()))
    }

    /// Does not restore a move that a person has released since the holds were read.
    pub async fn update_kept_moves(
        &self,
        owner: &Owner,
        new: &BTreeSet<Path>,
        gone: &BTreeSet<Path>,
        now: Timestamp,
    ) -> Result<()> {
        if new.is_empty() && gone.is_empty() {
            return Ok(());
        }
        let update = |stored: Option<Hold>| {
            let moves = &(&stored.map(|hold| hold.kept_moves).unwrap_or_default() - gone) | new;
            (!moves.is_empty()).then(|| Hold::for_kept_moves(owner, moves, now))
        };
        self.table.update(&Key::new(HOLDS, format!("{owner}#{KEPT_MOVES}")), update).await.map(drop)
    }

    /// Does nothing if someone has changed or ended the hold since it was read. `None` ends it.
    pub async fn replace_hold(&self, read: &Hold, with: Option<&Hold>) -> Result<()> {
        let replace = |stored: Option<Hold>| if stored.as_ref() == Some(read) { with.cloned() } else { stored };
        self.table.update(&hold_key(read), replace).await.map(drop)
    }
}

fn hold_key(hold: &Hold) -> Key {
    let kind = match hold {
        _ if hold.is_for_kept_moves() => KEPT_MOVES,
        Hold { automatic: true, .. } => "break-glass",
        Hold { kept_change: Some(_), .. } => "keep",
        _ => "person",
    };
    let classes = String::from_iter(hold.classes.iter().map(|class| format!("#{class}")));
    Key::new(HOLDS, format!("{}#{kind}{classes}", hold.scope))
}
