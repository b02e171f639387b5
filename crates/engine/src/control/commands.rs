//! What a person can ask of the function. These touch only the table, so they work while the cluster is down.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use undrift_core::{
    failure::{Failure, Result},
    model::{Class, Owner},
    policy::{Hold, Period, Scope, Stop},
    report::Report,
};
use undrift_platform::store::Entry;

use super::Control;

const MAX_TEXT_BYTES: usize = 500;
/// A hold must not wait long for a cluster that may be down.
const SCOPE_CHECK: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "action", rename_all = "lowercase", deny_unknown_fields)]
pub enum Command {
    Hold {
        scope: Scope,
        r#for: Period,
        by: ShortText,
        reason: ShortText,
        #[serde(default)]
        classes: BTreeSet<Class>,
    },
    Release {
        scope: Scope,
        by: ShortText,
    },
    Holds {},
    /// Clears a mass-drift stop.
    Resume {
        by: ShortText,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct ShortText(pub String);

impl TryFrom<String> for ShortText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (1..=MAX_TEXT_BYTES).contains(&text.trim().len()) {
            true => Ok(Self(text.trim().to_owned())),
            false => Err(format!("`by` and `reason` take from 1 to {MAX_TEXT_BYTES} bytes of text")),
        }
    }
}

impl Control {
    pub async fn execute(&self, command: Command, now: Timestamp) -> Result<Report> {
        let message = match command {
            Command::Hold { scope, r#for, by: ShortText(by), reason: ShortText(reason), classes } => {
                let warning = self.check_scope(&scope).await?.unwrap_or_default();
                let hold = Hold { classes, ..Hold::new(scope, &by, &reason, now, now + r#for.0) };
                Some(warning + &self.hold(&hold).await?)
            }
            Command::Release { scope, by: ShortText(by) } => Some(self.release(&scope, &by, now).await?),
            Command::Holds {} => None,
            Command::Resume { by: ShortText(by) } => Some(self.resume(&by, now).await?),
        };
        Ok(Report::for_command(message, self.store.holds().await?))
    }

    /// Returns the message for the person who asked.
    pub async fn hold(&self, hold: &Hold) -> Result<String> {
        let in_force = self.store.set_hold(hold).await?;
        if in_force != *hold {
            return Ok(format!(
                "{} is held until {:.0} already, by {}, and that hold stays. To shorten it, release it first.",
                hold.scope, in_force.until, in_force.by
            ));
        }
        let entry = Entry::Hold(hold.clone());
        self.store.journal(&hold.scope.owner(&self.settings.cluster), hold.since, entry).await?;
        let classes = if hold.classes.is_empty() { String::new() } else { format!(" for {}", hold.class_list()) };
        Ok(format!(
            "{} is held{classes} until {:.0}. A hold binds only undrift: the controller may still overwrite a hand \
             change. To make one last, put it in the Kubernetes manifest.",
            hold.scope, hold.until
        ))
    }

    /// A hold on a misspelt name would protect nothing. Returns a warning if the cluster could not say.
    async fn check_scope(&self, scope: &Scope) -> Result<Option<String>> {
        let is_in_the_cluster = match scope {
            Scope::All => return Ok(None),
            Scope::Owner(owner) if !self.store.record::<Value>(owner).await?.uid.is_empty() => return Ok(None),
            Scope::Owner(owner) => !owner.kind.is_report_only() && owner.kind.object().is_some(),
            Scope::Namespace(_) => true,
        };
        let listing = async { if is_in_the_cluster { self.objects(None).await.ok() } else { None } };
        match tokio::time::timeout(SCOPE_CHECK, listing).await.ok().flatten() {
            Some(owners) if owners.iter().any(|owner| scope.covers(owner)) => Ok(None),
            Some(owners) => {
                let as_scope = |owner: Owner| match scope {
                    Scope::Namespace(_) => Scope::Namespace(owner.namespace).to_string(),
                    _ => owner.to_string(),
                };
                let nearest =
                    owners.into_iter().map(as_scope).min_by_key(|it| strsim::levenshtein(it, &scope.to_string()));
                let remedy = nearest.map_or("check the cluster's name".to_owned(), |it| format!("did you mean {it}?"));
                let problem = format!("{scope} matches nothing that undrift looks after, so no hold was set; {remedy}");
                Err(Failure::invalid(problem))
            }
            None => Ok(Some(format!("Check the spelling: undrift has never seen {scope}. "))),
        }
    }

    async fn release(&self, scope: &Scope, by: &str, now: Timestamp) -> Result<String> {
        let holds: Vec<Hold> = self.store.holds().await?.into_iter().filter(|hold| hold.scope == *scope).collect();
        for hold in &holds {
            let entry = Entry::Release { hold: hold.clone(), by: by.to_owned() };
            self.store.journal(&scope.owner(&self.settings.cluster), now, entry).await?;
            self.store.replace_hold(hold, None).await?;
        }
        Ok(match holds.is_empty() {
            true => format!("There is no hold on {scope}. Give the scope of one that is listed here."),
            false => format!(
                "{scope} is released. Unless another hold covers it or sweeps only audit, the next sweep reverts its \
                 drift, traffic moves included. `undrift repair` does that at once."
            ),
        })
    }

    async fn resume(&self, by: &str, now: Timestamp) -> Result<String> {
        let mut stops = self.store.control_state().await?.stops;
        stops.retain(|_, stop| stop.cleared_by.is_none());
        for (domain, shown) in &stops {
            let entry = Entry::Resume { cause: shown.cause.clone(), by: by.to_owned() };
            self.store.journal(&Owner::cluster(&self.settings.cluster), now, entry).await?;
            let clear = |stop: Option<Stop>| stop.map(|stop| Stop { cleared_by: Some(by.to_owned()), ..stop });
            self.store.update_stop(domain, clear).await?;
        }
        Ok(match stops.values().map(|stop| stop.owners.len()).sum() {
            0 => "There is no mass-drift stop.".to_owned(),
            owners => format!("The stop is cleared. The next sweep may repair its {owners} owners."),
        })
    }
}
