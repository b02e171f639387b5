//! Reads what Lattice holds for one owner. For a known owner with nothing missing, nothing is listed account-wide.

mod groups;
mod network;
mod service;
mod tags;
mod takeover;
mod transitions;
mod written;

use std::collections::BTreeSet;

use futures::{future::try_join_all, join, try_join};
use undrift_core::{
    arn::account_of,
    domain::Subject,
    failure::{Result, retry_if_not_found},
};
use undrift_platform::cluster::Cluster;

use self::tags::TagsReadAhead;
pub use self::{transitions::are_all_unchanged, written::read_back};
use crate::{
    api::Api,
    desired::Desired,
    listings::Listings,
    live::{Access, Auth, Live},
    memory::Memory,
    step::Step,
};

pub struct Observer<'a> {
    api: &'a Api,
    cluster: &'a Cluster,
    listings: &'a Listings,
    subject: &'a Subject<'a, Desired, Memory, Step>,
    tags_read_ahead: TagsReadAhead,
}

impl<'a> Observer<'a> {
    pub fn new(
        api: &'a Api,
        cluster: &'a Cluster,
        listings: &'a Listings,
        subject: &'a Subject<'a, Desired, Memory, Step>,
    ) -> Self {
        Self { api, cluster, listings, subject, tags_read_ahead: TagsReadAhead::default() }
    }

    pub async fn observe(&self) -> Result<Live> {
        retry_if_not_found(async || {
            let attempt = Self { tags_read_ahead: TagsReadAhead::for_remembered_parts(self.subject), ..*self };
            join!(attempt.read_once(), attempt.read_tags_ahead()).0
        })
        .await
    }

    async fn read_once(&self) -> Result<Live> {
        let desired = self.subject.desired;
        let mut live = Live::default();
        if let Some(wanted) = &desired.network {
            self.network(wanted, &mut live).await?;
            return Ok(live);
        }
        let reading_service = async {
            match &desired.service {
                Some(wanted) => self.service(wanted, &mut live).await,
                None => Ok(()),
            }
        };
        (live.groups, ()) = try_join!(self.known_groups(), reading_service)?;
        self.other_groups(&mut live).await?;
        if let Some(wanted) = &desired.service {
            live.possible_new_manager = self.possible_new_manager(wanted, &live).await?;
        }
        Ok(live)
    }

    /// The ids with this prefix that we remember or were pointed to.
    fn resource_ids(&self, prefix: &str) -> BTreeSet<&String> {
        let Subject { memory, hints, .. } = self.subject;
        let known =
            memory.known.values().map(|known| &known.id).chain(memory.owned_root.iter().map(|root| &root.current.id));
        known.chain(&memory.created).chain(*hints).filter(|id| id.starts_with(prefix)).collect()
    }

    /// Listings also have what other accounts share with us, whose tags and policies we cannot read.
    fn is_in_our_account(&self, arn: &str) -> bool {
        account_of(arn) == Some(&self.subject.desired.identity.account)
    }

    /// All but the auth type, which comes with the service or the network itself.
    async fn access(&self, id: &str, arn: &str) -> Result<Access> {
        let logs = async {
            let mut logs = self.api.logs(id).await?;
            try_join_all(logs.iter_mut().map(|log| self.read_tags(&mut log.meta))).await?;
            Ok(logs)
        };
        let shares = async { Ok(self.api.shares(arn).await) };
        let (policy, logs, shares) = try_join!(self.api.auth_policy(id), logs, shares)?;
        Ok(Access { auth: Auth { iam: false, policy }, logs, shares })
    }
}

impl Access {
    fn complete(&mut self, mut rest: Self) {
        rest.auth.iam = self.auth.iam;
        *self = rest;
    }
}
