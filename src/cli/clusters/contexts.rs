//! `--all-contexts`. Each context may be in another account and Region, or lead to no EKS cluster at all.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use anyhow::{Result, anyhow, bail, ensure};
use tokio::sync::OnceCell;
use undrift_core::{failure::Failure, model::Origin, report::LeftOut};
use undrift_platform::{
    cluster::{Context, Contexts},
    event_history::LookupLimiters,
    rate_limit::CallRateLimiter,
};

use super::{Run, SHORT_WAIT, Visit, side_by_side, within};
use crate::cli::{
    arguments::Connection,
    preflight::eks,
    session::{Installation, Need, Session, ShellVariables, StackSearch, Target},
};

/// What the contexts of one command share.
#[derive(Default)]
struct Common {
    /// By profile and Region.
    sign_ins: BTreeMap<(Option<String>, Option<String>), SignIn>,
    /// By account, Region and stack, since two profiles may lead to one stack.
    caps: RefCell<BTreeMap<[String; 3], (CallRateLimiter, LookupLimiters)>>,
    visited: RefCell<BTreeSet<Origin>>,
}

#[derive(Default)]
struct SignIn {
    clusters: Vec<String>,
    search: OnceCell<Result<StackSearch>>,
}

enum Opened {
    Session(Box<Session>),
    Skipped(String),
}

impl Run<'_> {
    pub(super) async fn each_context<T>(&self, work: &impl AsyncFn(&Session) -> Result<T>) -> Result<Vec<Visit<T>>> {
        let Connection { cluster, context, stack, kubeconfig, .. } = self.connection;
        let is_unnamed = cluster.is_none() && context.is_none() && stack.is_none();
        ensure!(
            is_unnamed,
            "--all-contexts finds each context's cluster and stack; leave out --cluster, --context and --stack"
        );
        let contexts = Contexts::read(kubeconfig.as_deref(), None)?;
        let (clusters, mut common) = (by_cluster(&contexts), Common::default());
        ensure!(!clusters.is_empty(), "the kubeconfig has no contexts; pass --kubeconfig, or use --all-clusters");
        for context in contexts.all() {
            let Target { cluster, profile, region, .. } = Target::of_context(&contexts, &context, self.connection);
            common.sign_ins.entry((profile, region)).or_default().clusters.extend(cluster);
        }
        Ok(side_by_side(clusters.iter().map(|alike| self.visit_through(alike, &contexts, &common, work))).await)
    }

    /// Uses the first of one cluster's contexts that works.
    async fn visit_through<T>(
        &self,
        alike: &[Context<'_>],
        contexts: &Contexts,
        common: &Common,
        work: &impl AsyncFn(&Session) -> Result<T>,
    ) -> Visit<T> {
        let mut first = None;
        for context in alike {
            let target = Target::of_context(contexts, context, self.connection);
            let opening = Box::pin(self.open(context, &target, common));
            let visit = match within(self.clusters.timeout_or(SHORT_WAIT), opening).await {
                Ok(Opened::Session(session)) => {
                    let is_new = common.visited.borrow_mut().insert(session.runtime.origin.clone());
                    return if is_new { self.visit(*session, Some(context.name), work).await } else { Visit::Repeated };
                }
                Ok(Opened::Skipped(reason)) => Visit::Skipped(left_out(context, reason)),
                Err(error) => Visit::Unreachable(left_out(context, format!("{error:#}"))),
            };
            first.get_or_insert(visit);
        }
        first.expect("a cluster has at least one context")
    }

    async fn open(&self, context: &Context<'_>, target: &Target, common: &Common) -> Result<Opened> {
        let (cluster, names_eks) = (target.cluster()?, context.location().names_eks);
        let unsure = |cause: String| Ok(Opened::Skipped(format!("nothing in it names EKS, and {cause}")));
        let search = match common.search_for(target).await {
            Err(error) if !names_eks => return unsure(format!("{error:#}")),
            search => search?,
        };
        // Only an ARN says whose cluster it is. Any other name may also be that of a cluster in our account.
        if target.account.is_none() {
            match (leads_to_eks(search, cluster, &target.contexts).await, names_eks) {
                (Ok(true), _) => {}
                (Ok(false), false) => return Ok(Opened::Skipped("it is not known as an EKS cluster".to_owned())),
                (Ok(false), true) => bail!(
                    "it leads to no cluster {cluster} of these credentials' account in {}; give it a profile of its \
                     own account, or delete it if the cluster is gone",
                    search.region
                ),
                (Err(failure), false) if failure.is_transient() => return Err(failure.into()),
                (Err(failure), false) => return unsure(failure.message),
                (Err(failure), true) => bail!(
                    "cannot tell whether it leads to these credentials' cluster {cluster} ({failure}); \
                     run the command again with --cluster {cluster} and that account's profile"
                ),
            }
        }
        // The shell's variables do not say which account and Region they are for.
        let mut installation = Installation::open(search, cluster, None, ShellVariables::default(), self.need).await?;
        target.check_account(&installation.account)?;
        if self.need == Need::Table && installation.stack.is_none() {
            return Ok(Opened::Skipped(format!("no stack in {} watches {cluster}", search.region)));
        }
        common.share_caps(&mut installation);
        Ok(Opened::Session(installation.session(cluster, target, self.connection)?.into()))
    }
}

impl Common {
    async fn search_for(&self, target: &Target) -> Result<&StackSearch> {
        let SignIn { clusters, search } = &self.sign_ins[&(target.profile.clone(), target.region.clone())];
        let signing_in = async || {
            let mut search = StackSearch::new(target.sign_in().await?);
            search.neighbours.clone_from(clusters);
            Ok(search)
        };
        let profile = target.profile.as_ref().map(|name| format!("with the profile {name}, ")).unwrap_or_default();
        search.get_or_init(signing_in).await.as_ref().map_err(|error| anyhow!("{profile}{error:#}"))
    }

    fn share_caps(&self, Installation { account, region, stack, settings, shared, .. }: &mut Installation) {
        let key = [account.clone(), region.clone(), stack.as_ref().map(|it| it.0.name.clone()).unwrap_or_default()];
        let new = || (CallRateLimiter::new(settings.call_rate), LookupLimiters::default());
        let (calls, lookups) = self.caps.borrow_mut().entry(key).or_insert_with(new).clone();
        (shared.capped_config, shared.lookup_limiters) = (calls.applied_to(&shared.config), lookups);
    }
}

/// Each cluster's contexts. Those that name EKS come first, and among them the current one.
fn by_cluster(contexts: &Contexts) -> Vec<Vec<Context<'_>>> {
    let mut clusters: Vec<Vec<Context>> = Vec::new();
    for context in contexts.all() {
        match clusters.iter_mut().find(|alike| alike[0].has_same_cluster_as(&context)) {
            Some(alike) => alike.push(context),
            None => clusters.push(vec![context]),
        }
    }
    let current = contexts.current().map(|context| context.name);
    for alike in &mut clusters {
        alike.sort_by_key(|context| (!context.location().names_eks, Some(context.name) != current));
    }
    clusters
}

/// Whether the chosen context leads to the cluster of this name.
async fn leads_to_eks(search: &StackSearch, name: &str, contexts: &Contexts) -> Result<bool, Failure> {
    if !name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)) {
        return Ok(false);
    }
    // One that is being created has neither.
    let cluster =
        eks::describe(&search.config, name).await?.filter(|it| !it.endpoint.is_empty() && !it.authority.is_empty());
    Ok(cluster.is_some_and(|it| contexts.for_endpoint(&it.endpoint, &it.authority).is_ok()))
}

fn left_out(context: &Context, reason: String) -> LeftOut {
    let unknown = LeftOut { context: Some(context.name.to_owned()), reason, ..LeftOut::default() };
    match context.location() {
        it if it.names_eks => LeftOut { account: it.account, region: it.region, cluster: Some(it.cluster), ..unknown },
        _ => unknown,
    }
}
