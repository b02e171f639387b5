//! Which owners a command is about.

use std::{collections::BTreeSet, fmt, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use undrift_core::{
    check::{Preview, Previews},
    failure,
    model::{Owner, OwnerKind},
    policy::Scope,
};

use super::{arguments::Selection, progress::Reading, session::Session, terminal};

/// A command that needs only the table must not wait long for a cluster that may be down.
const SPELLING_CHECK: Duration = Duration::from_secs(5);

/// The cluster has nothing that the selection names. Another cluster may.
#[derive(Debug)]
pub struct NoMatch(String);

impl fmt::Display for NoMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoMatch {}

impl Session {
    /// Takes what kubectl would: a kind in any case and in the plural, with the namespace in the middle or in `-n`.
    pub fn owner(&self, text: &str) -> Result<Owner> {
        let parts: Vec<&str> = text.split('/').collect();
        let (kind, namespace, name) = match parts[..] {
            [kind, namespace, name] => (kind, Some(namespace), name),
            [kind, name] => (kind, None, name),
            _ => bail!("{text:?} is not an owner; write it like httproute/shop/cart"),
        };
        let kind = kind_named(kind)?;
        if let Some((written, flag)) = namespace.zip(self.namespace.as_deref())
            && written != flag
        {
            bail!("{text} is in the namespace {written}, and -n says {flag}; leave one out");
        }
        let default = if kind.has_namespaces() { &self.default_namespace } else { "" };
        let owner = Owner::new(kind, namespace.unwrap_or(default), name);
        Scope::try_from(owner.to_string()).ok().with_context(|| format!("nothing can be called {text:?}"))?;
        Ok(owner)
    }

    pub fn scope(&self, text: &str) -> Result<Scope> {
        match text.split_once('/') {
            None | Some(("namespace", _)) => {
                if let Some(flag) = self.namespace.as_ref().filter(|flag| text != format!("namespace/{flag}")) {
                    bail!("-n does not narrow {text}; write namespace/{flag}, or leave -n out");
                }
                Scope::try_from(text.to_owned()).map_err(anyhow::Error::msg)
            }
            Some(_) => self.owner(text).map(Scope::Owner),
        }
    }

    /// Those that a misspelt `owner` could stand for.
    pub async fn candidate_owners(&self, owner: &Owner) -> failure::Result<BTreeSet<Owner>> {
        match self.runtime.domain_of(owner.kind)?.all_owners().await {
            Some(owners) => owners,
            None => self.cluster.owners(None).await,
        }
    }

    /// The error for an owner that has no desired state at all.
    pub async fn not_found_error(&self, owner: &Owner) -> anyhow::Error {
        match self.candidate_owners(owner).await {
            Ok(all) if all.contains(owner) => {
                NoMatch(format!("neither controller looks after {owner}, so undrift does not either")).into()
            }
            Ok(all) => self.misspelling(owner, &all),
            Err(failure) => failure.into(),
        }
    }

    pub fn misspelling(&self, owner: &Owner, all: &BTreeSet<Owner>) -> anyhow::Error {
        let names = all.iter().map(Owner::to_string);
        let location = match owner.kind.object() {
            None => self.region.clone(),
            Some(_) => format!("the cluster {}", self.settings.cluster),
        };
        NoMatch(format!("there is no {owner} in {location}{}", suggestion(&owner.to_string(), names))).into()
    }

    /// Passes if the cluster cannot say.
    pub async fn check_spelling(&self, owner: &Owner) -> Result<()> {
        match tokio::time::timeout(SPELLING_CHECK, self.candidate_owners(owner)).await {
            Ok(Ok(all)) if !all.contains(owner) => Err(self.misspelling(owner, &all)),
            _ => Ok(()),
        }
    }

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

    pub async fn preview(&self, selection: &Selection) -> Result<Previews> {
        if let Some(text) = &selection.owner {
            return Ok(Previews { owners: vec![self.preview_one(&self.owner(text)?).await?], unowned: Vec::new() });
        }
        let (reading, clock) = (Reading::start(self.prefix(), "listing"), self.clock());
        let labelled = match &selection.selector {
            Some(labels) => Some(reading.during(self.cluster.owners(Some(labels))).await?),
            None => None,
        };
        let is_chosen = |owner: &Owner| {
            self.chosen_namespace(selection).is_none_or(|namespace| owner.namespace == namespace)
                && labelled.as_ref().is_none_or(|labelled| labelled.contains(owner))
        };
        let mut all = Previews::default();
        // An audit that is switched off has no owners, and none has a namespace.
        let is_whole = labelled.is_none() && self.chosen_namespace(selection).is_none();
        for domain in self.runtime.domains().filter(|domain| is_whole || domain.info().repairs()) {
            let count = reading.next_domain(domain.info().name);
            let found = reading.during(domain.preview_all(&is_chosen, &count, clock)).await?;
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

fn kind_named(text: &str) -> Result<OwnerKind> {
    let word = text.split('.').next().unwrap_or_default().to_lowercase();
    let names = Vec::from_iter(OwnerKind::all().map(|kind| kind.name().to_lowercase()));
    let is_named =
        |(kind, name): &(OwnerKind, &String)| **name == word || kind.object().is_some_and(|it| it.plural == word);
    match OwnerKind::all().zip(&names).find(is_named) {
        Some((kind, _)) => Ok(kind),
        None => bail!("{text:?} is not one of {}{}", names.join(", "), suggestion(&word, names.iter().cloned())),
    }
}

fn suggestion(wrong: &str, candidates: impl Iterator<Item = String>) -> String {
    let nearest = candidates.min_by_key(|candidate| strsim::damerau_levenshtein(wrong, candidate));
    nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default()
}
