//! Which owners a command is about.

use std::{collections::BTreeSet, fmt};

use anyhow::{Result, ensure};
use undrift_core::{
    check::{Preview, Previews},
    model::Owner,
};

use super::{arguments::Selection, progress::Reading, session::Session, terminal};

/// A selection, once the cluster has said what it names.
pub struct Choice {
    pub owner: Option<Owner>,
    namespace: Option<String>,
    labelled: Option<BTreeSet<Owner>>,
}

impl Choice {
    pub fn has(&self, owner: &Owner) -> bool {
        match &self.owner {
            Some(only) => only == owner,
            None => {
                self.namespace.as_ref().is_none_or(|namespace| owner.namespace == *namespace)
                    && self.labelled.as_ref().is_none_or(|labelled| labelled.contains(owner))
            }
        }
    }
}

/// The cluster has nothing that the selection names. Another cluster may.
#[derive(Debug)]
pub struct NoMatch(pub String);

impl fmt::Display for NoMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoMatch {}

impl Session {
    /// The namespace that `-n` limits a selection to.
    pub fn chosen_namespace(&self, selection: &Selection) -> Option<&str> {
        self.namespace.as_deref().filter(|_| !selection.all_namespaces)
    }

    pub async fn preview_one(&self, owner: &Owner) -> Result<Preview> {
        let reading = Reading::start(self.prefix(), format!("reading {owner}"));
        match reading.during(self.runtime.domain_of(owner.kind)?.preview(owner, self.clock())).await? {
            Some(preview) => Ok(preview),
            None => Err(self.not_found_error(owner).await),
        }
    }

    pub async fn choice(&self, selection: &Selection) -> Result<Choice> {
        let owner = self.optional_owner(selection.owner.as_deref()).await?;
        let labelled = match &selection.selector {
            Some(labels) => Some(self.runtime.control.objects(Some(labels)).await?),
            None => None,
        };
        Ok(Choice { owner, namespace: self.chosen_namespace(selection).map(str::to_owned), labelled })
    }

    pub async fn preview(&self, selection: &Selection) -> Result<Previews> {
        self.preview_chosen(&self.choice(selection).await?).await
    }

    pub async fn preview_chosen(&self, choice: &Choice) -> Result<Previews> {
        if let Some(owner) = &choice.owner {
            return Ok(Previews { owners: vec![self.preview_one(owner).await?], unowned: Vec::new() });
        }
        let (reading, clock) = (Reading::start(self.prefix(), "listing"), self.clock());
        let mut all = Previews::default();
        // An audit that is switched off has no owners, and none has a namespace.
        let is_whole = choice.labelled.is_none() && choice.namespace.is_none();
        for domain in self.runtime.domains().filter(|domain| is_whole || domain.info().repairs()) {
            let count = reading.next_domain(domain.info().name);
            let found = reading.during(domain.preview_all(&|owner| choice.has(owner), &count, clock)).await?;
            all.owners.extend(found.owners);
            all.unowned.extend(found.unowned);
        }
        drop(reading);
        if all.owners.is_empty() && all.unowned.is_empty() {
            // A CI gate that checks nothing would always pass.
            ensure!(is_whole, NoMatch("no owner matches; check -n and -l".to_owned()));
            terminal::warning(&format!(
                "{}the cluster has no object that either controller looks after",
                self.prefix()
            ));
        }
        Ok(all)
    }
}
