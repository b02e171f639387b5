//! From what a person types to an owner or a hold's scope.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail};
use undrift_audits::stacks::STACK;
use undrift_core::{
    arn::Arn,
    failure::{self, FailureKind, Tolerate},
    model::{Owner, OwnerKind},
    policy::Scope,
};

use super::{selection::NoMatch, session::Session, terminal};

/// A command that needs only the table must not wait long for a cluster that may be down.
const SPELLING_CHECK: Duration = Duration::from_secs(5);

impl Session {
    pub async fn owner(&self, text: &str) -> Result<Owner> {
        match Arn::parse(text) {
            Some(Arn { service: "cloudformation", resource, .. }) if let Some(name) = resource.split('/').nth(1) => {
                Ok(Owner::new(STACK, "", name))
            }
            None if text.contains('/') => self.owner_by_kind(text),
            _ => Box::pin(self.owner_in_aws(text)).await,
        }
    }

    pub async fn optional_owner(&self, text: Option<&str>) -> Result<Option<Owner>> {
        let Some(text) = text else { return Ok(None) };
        self.owner(text).await.map(Some)
    }

    /// Of the resource with this ARN, id or name.
    async fn owner_in_aws(&self, text: &str) -> Result<Owner> {
        let (mut owners, mut unread) = (BTreeSet::new(), None);
        for domain in self.runtime.domains() {
            match domain.owners_called(text, self.clock()).await.tolerate(FailureKind::NotFound) {
                Ok(found) => owners.extend(found.into_iter().flatten()),
                Err(failure) => unread = Some(failure),
            }
        }
        if let (Some(failure), true) = (unread, owners.is_empty()) {
            bail!("cannot tell whose {text} is ({failure}); give its owner, like httproute/shop/cart");
        }
        let (names, cluster) = (Vec::from_iter(owners.iter().map(Owner::to_string)).join(", "), &self.settings.cluster);
        match (owners.pop_first(), owners.is_empty()) {
            (Some(owner), true) => {
                terminal::note(&format!("{}{text} belongs to {owner}.", self.prefix()));
                Ok(owner)
            }
            (Some(_), false) => bail!("{text} belongs to several owners; give one of {names}"),
            (None, _) => bail!(NoMatch(format!(
                "{text:?} is the ARN, id or name of no AWS resource of the cluster {cluster}; \
                 write an owner like httproute/shop/cart"
            ))),
        }
    }

    /// Takes what kubectl would: a kind in any case, plural or short, with the namespace in the middle or in `-n`.
    fn owner_by_kind(&self, text: &str) -> Result<Owner> {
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

    pub async fn scope(&self, text: &str) -> Result<Scope> {
        let scope = match text.split_once('/') {
            None if text == "all" => text.to_owned(),
            Some(("namespace" | "namespaces" | "ns", name)) => format!("namespace/{name}"),
            _ => return self.owner(text).await.map(Scope::Owner),
        };
        if let Some(flag) = self.namespace.as_ref().filter(|flag| scope != format!("namespace/{flag}")) {
            bail!("-n does not narrow {text}; write namespace/{flag}, or leave -n out");
        }
        Scope::try_from(scope).map_err(anyhow::Error::msg)
    }

    /// Those that a misspelt `owner` could stand for.
    pub async fn candidate_owners(&self, owner: &Owner) -> failure::Result<BTreeSet<Owner>> {
        match self.runtime.domain_of(owner.kind)?.all_owners().await {
            Some(owners) => owners,
            None => self.runtime.control.objects(None).await,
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
}

fn kind_named(text: &str) -> Result<OwnerKind> {
    let word = text.split('.').next().unwrap_or_default().to_lowercase();
    let names = Vec::from_iter(OwnerKind::all().map(|kind| kind.name().to_lowercase()));
    let is_named = |(kind, name): &(OwnerKind, &String)| {
        **name == word || kind.object().is_some_and(|it| it.plural == word || it.short_name == Some(&word))
    };
    match OwnerKind::all().zip(&names).find(is_named) {
        Some((kind, _)) => Ok(kind),
        None => bail!("{text:?} is not one of {}{}", names.join(", "), suggestion(&word, names.iter().cloned())),
    }
}

fn suggestion(wrong: &str, candidates: impl Iterator<Item = String>) -> String {
    let nearest = candidates.min_by_key(|candidate| strsim::damerau_levenshtein(wrong, candidate));
    nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default()
}
