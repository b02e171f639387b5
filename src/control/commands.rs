//! What a person can ask of the function. These touch only the table, so they work while the cluster is down.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::Control;
use crate::{
    failure::Result,
    owner::Owner,
    policy::{Hold, Period, Scope, Stop},
    report::Report,
    state::Entry,
};

const MAX_WORDS_BYTES: usize = 500;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase", deny_unknown_fields)]
pub enum Command {
    Hold {
        scope: Scope,
        r#for: Period,
        by: Words,
        reason: Words,
    },
    Release {
        scope: Scope,
        by: Words,
    },
    Holds {},
    /// Clears a mass-drift stop.
    Resume {
        by: Words,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Words(String);

impl TryFrom<String> for Words {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (1..=MAX_WORDS_BYTES).contains(&text.trim().len()) {
            true => Ok(Self(text.trim().to_owned())),
            false => Err(format!("`by` and `reason` take from 1 to {MAX_WORDS_BYTES} bytes of text")),
        }
    }
}

impl Control {
    pub async fn carry_out(&self, command: Command, now: Timestamp) -> Result<Report> {
        let message = match command {
            Command::Hold { scope, r#for, by: Words(by), reason: Words(reason) } => {
                let until = now + r#for.0;
                Some(
                    self.hold(&Hold { scope, by, reason, since: now, until, automatic: false, warned_at: None })
                        .await?,
                )
            }
            Command::Release { scope, by: Words(by) } => Some(self.release(&scope, &by, now).await?),
            Command::Holds {} => None,
            Command::Resume { by: Words(by) } => Some(self.resume(&by, now).await?),
        };
        Ok(Report::answering(message, self.store.holds().await?))
    }

    async fn hold(&self, hold: &Hold) -> Result<String> {
        self.store.set_hold(hold).await?;
        self.store.journal(&hold.scope.owner(&self.settings.cluster), hold.since, &Entry::Hold(hold)).await?;
        let mut message = format!(
            "{} is held until {:.0}. A hold binds only undrift: the controller may still overwrite a hand change. \
             To make one last, put it in the Kubernetes manifest.",
            hold.scope, hold.until
        );
        if let Scope::Owner(owner) = &hold.scope
            && self.store.record::<Value>(owner).await?.uid.is_empty()
        {
            message.insert_str(0, &format!("Check the spelling: undrift has never seen {owner}. "));
        }
        Ok(message)
    }

    async fn release(&self, scope: &Scope, by: &str, now: Timestamp) -> Result<String> {
        let holds: Vec<Hold> = self.store.holds().await?.into_iter().filter(|hold| hold.scope == *scope).collect();
        for hold in &holds {
            self.store.journal(&scope.owner(&self.settings.cluster), now, &Entry::Release { hold, by }).await?;
            self.store.replace_hold(hold, None).await?;
        }
        Ok(match holds.is_empty() {
            true => format!("There is no hold on {scope}. Give the scope of one that is listed here."),
            false => format!(
                "{scope} is released. Unless another hold covers it, the next look reverts its drift, weights and dials included."
            ),
        })
    }

    async fn resume(&self, by: &str, now: Timestamp) -> Result<String> {
        let mut stops = self.store.standing().await?.stops;
        stops.retain(|_, stop| stop.cleared_by.is_none());
        for (domain, shown) in &stops {
            let entry = Entry::Resume { cause: &shown.cause, by };
            self.store.journal(&Owner::cluster(&self.settings.cluster), now, &entry).await?;
            let clear = |stop: Option<Stop>| stop.map(|stop| Stop { cleared_by: Some(by.to_owned()), ..stop });
            self.store.update_stop(domain, clear).await?;
        }
        Ok(match stops.values().map(|stop| stop.owners.len()).sum() {
            0 => "There is no mass-drift stop.".to_owned(),
            owners => format!("The stop is cleared. The next sweep may repair its {owners} owners."),
        })
    }
}
