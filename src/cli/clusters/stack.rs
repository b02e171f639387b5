//! `--all-clusters`. The sessions come from one installation, and so share its call-rate cap.

use anyhow::{Context, Result};

use super::{Run, Visit, side_by_side};
use crate::cli::{
    arguments::Connection,
    session::{Installation, Session, ShellVariables, StackSearch, Target},
};

impl Run<'_> {
    pub(super) async fn each_of_the_stack<T>(
        &self,
        work: &impl AsyncFn(&Session) -> Result<T>,
    ) -> Result<Vec<Visit<T>>> {
        let (connection, target) = (self.connection, Target::of(self.connection)?);
        let search = StackSearch::new(target.sign_in().await?);
        let cluster = match connection {
            // The stack says it all, whichever context is current.
            Connection { stack: Some(name), cluster: None, context: None, .. } => first_cluster(&search, name).await?,
            _ => target.cluster()?.to_owned(),
        };
        let variables = ShellVariables::for_cluster(&cluster)?.needing_all_clusters();
        let installation =
            Installation::open(&search, &cluster, connection.stack.as_deref(), variables, self.need).await?;
        target.check_account(&installation.account)?;
        installation.require(self.need)?;
        installation.require_all_clusters()?;
        let sessions =
            installation.settings.clusters.iter().map(|it| installation.session(&it.name, &target, connection));
        let sessions = sessions.collect::<Result<Vec<_>>>()?;
        Ok(side_by_side(sessions.into_iter().map(|session| self.visit(session, None, work))).await)
    }
}

async fn first_cluster(search: &StackSearch, name: &str) -> Result<String> {
    let stack = search.named(name).await?;
    let cluster = stack.and_then(|stack| stack.clusters().next().map(str::to_owned));
    cluster.with_context(|| format!("cannot use the stack {name} in {}; check --stack", search.region))
}
