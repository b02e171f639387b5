//! What a rebuild of an owner's service or network would need, and how each observation updates it. Pure.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::{model::Change, time::elapsed};

use crate::{
    auth_policy,
    live::{Access, Association, Auth, ResourceMeta, Status, Timeouts},
    model::{Tags, is_system_tag},
    unseen_auth::{AuthSource, UnseenAuthChange},
};

/// After this long, a deleted resource's shares and manual associations are too old to hand to its successor.
const RESTORE_PERIOD: Duration = Duration::from_secs(7 * 24 * 3600);
/// How many deleted predecessors of one service or network are remembered.
pub const MAX_PREDECESSORS: usize = 10;

/// An owner's service or network, with the settings that no spec declares.
/// Its *successor* is the one that is created under the same name after it is deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnedRoot {
    pub name: String,
    #[serde(rename = "it")]
    pub current: RootIds,
    pub auth: Auth,
    /// A successor does not have `auth` yet.
    #[serde(rename = "auth_is_owed")]
    pub must_restore_auth: bool,
    /// Auth that may be looser than `auth` or has lost its policy, and since when we have seen it.
    weaker_auth: Option<(Auth, Timestamp)>,
    /// When we saw IAM auth being turned on. A policy that follows soon is the second half of that.
    tightened_at: Option<Timestamp>,
    /// When the auth was last observed. An observation that finds nothing new is not stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    auth_seen_at: Option<Timestamp>,
    /// Where `auth` comes from, oldest first, until someone changes that of the successor.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub auth_sources: Vec<AuthSource>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unseen_auth_change: Option<UnseenAuthChange>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeouts: Timeouts,
    /// A successor does not have `timeouts` yet.
    #[serde(rename = "timeouts_are_owed", default, skip_serializing_if = "is_default")]
    pub must_restore_timeouts: bool,
    /// A network's `sharingConfig`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_shareable: Option<bool>,
    /// RAM shares by ARN. `None` until they could be read.
    pub shares: Option<BTreeMap<String, RestoreState>>,
    /// Associations that the controller did not make, by the id of their network.
    #[serde(rename = "visitors")]
    pub unmanaged_associations: BTreeMap<String, UnmanagedAssociation>,
    /// Set from a deletion until the successor is fully restored.
    #[serde(rename = "loss")]
    pub deletion: Option<Deletion>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RootIds {
    pub id: String,
    pub arn: String,
    pub dns_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    #[serde(rename = "of")]
    pub deleted: RootIds,
    at: Timestamp,
    pub left_to_do: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnmanagedAssociation {
    pub id: String,
    pub network_name: String,
    pub tags: Tags,
    /// The account or stack that made it and has to recreate it, since we may not.
    #[serde(rename = "keeper")]
    other_creator: Option<String>,
    #[serde(rename = "standing")]
    pub restore_state: RestoreState,
}

/// Whether a share or a manual association would come back with a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RestoreState {
    /// Too new: whoever added it may be the one who deletes.
    New(Timestamp),
    Settled,
    /// Removed so lately that this may be the teardown before a delete.
    Gone(Timestamp),
    /// The resource was deleted, and its successor does not have this yet.
    #[serde(rename = "owed")]
    ToRestore,
}

#[derive(Clone, Copy)]
pub struct SettlingClock {
    pub now: Timestamp,
    pub settling_time: Duration,
}

impl SettlingClock {
    fn has_settled(self, since: Timestamp) -> bool {
        elapsed(since, self.now) >= self.settling_time
    }
}

impl RestoreState {
    fn after(earlier: Option<Self>, status: Option<Status>, clock: SettlingClock) -> Option<Self> {
        let is_there = matches!(status, Some(Status::Active | Status::Creating));
        let state = match (earlier.map(|earlier| earlier.aged(clock)), is_there) {
            (Some(Self::ToRestore), _) if status != Some(Status::Active) => Self::ToRestore,
            (None | Some(Self::New(_)), false) => return None,
            (None, true) => Self::New(clock.now),
            (Some(Self::Settled), false) => Self::Gone(clock.now),
            (Some(waiting @ Self::New(_)), true) | (Some(waiting @ (Self::Gone(_) | Self::ToRestore)), false) => {
                waiting
            }
            (Some(Self::Settled | Self::Gone(_) | Self::ToRestore), true) => Self::Settled,
        };
        match state.aged(clock) {
            Self::Gone(since) if clock.has_settled(since) => None,
            state => Some(state),
        }
    }

    fn aged(self, clock: SettlingClock) -> Self {
        match self {
            Self::New(since) if clock.has_settled(since) => Self::Settled,
            _ => self,
        }
    }

    /// Becomes `ToRestore`, and says whether the successor is to get it.
    fn mark_to_restore(&mut self, clock: SettlingClock, left_to_do: &mut Vec<String>, what: &str) -> bool {
        match std::mem::replace(self, Self::ToRestore).aged(clock) {
            Self::New(_) => {
                left_to_do.push(format!("{what} was too new to trust, and was not restored"));
                false
            }
            Self::Gone(since) => !clock.has_settled(since),
            Self::Settled | Self::ToRestore => true,
        }
    }
}

/// An existing service or network, as one observation saw it.
pub struct ObservedRoot<'a> {
    pub meta: &'a ResourceMeta,
    pub dns_name: Option<&'a String>,
    pub access: &'a Access,
    pub unmanaged_associations: Vec<&'a Association>,
    pub timeouts: Timeouts,
    pub is_shareable: Option<bool>,
    /// An IAMAuthPolicy says what its auth is to be.
    pub is_auth_declared: bool,
    pub changes: &'a [Change],
}

impl OwnedRoot {
    pub fn after(earlier: Option<Self>, seen: &ObservedRoot, clock: SettlingClock) -> Self {
        let current =
            RootIds { id: seen.meta.id.clone(), arn: seen.meta.arn.clone(), dns_name: seen.dns_name.cloned() };
        // Associations found at the first observation count as settled, since their age is unknown.
        let associations_clock =
            if earlier.is_none() { SettlingClock { settling_time: Duration::ZERO, ..clock } } else { clock };
        let mut root = match earlier {
            Some(earlier) if earlier.current.id == current.id => Self { current, ..earlier },
            Some(earlier) => earlier.after_deletion(clock).replaced_by(current, seen),
            None => Self {
                name: seen.meta.name.clone(),
                current,
                auth: seen.access.auth.clone(),
                must_restore_auth: false,
                weaker_auth: None,
                tightened_at: None,
                auth_seen_at: Some(clock.now),
                auth_sources: Vec::new(),
                unseen_auth_change: None,
                timeouts: seen.timeouts,
                must_restore_timeouts: false,
                is_shareable: seen.is_shareable,
                shares: None,
                unmanaged_associations: BTreeMap::new(),
                deletion: None,
            },
        };
        match &mut root.deletion {
            // A resource that is back under the same id was never deleted.
            Some(deletion) if deletion.deleted.id == root.current.id => {
                (root.deletion, root.must_restore_auth, root.must_restore_timeouts) = (None, false, false);
                root.auth_sources.pop();
                root.drop_access_to_restore();
            }
            Some(deletion) if elapsed(deletion.at, clock.now) > RESTORE_PERIOD => {
                let lapsed =
                    "shares and manual associations lapse 7 days after a deletion; make them again if it had any";
                if !deletion.left_to_do.iter().any(|note| note == lapsed) {
                    deletion.left_to_do.push(lapsed.to_owned());
                }
                root.drop_access_to_restore();
            }
            _ => {}
        }
        if seen.is_auth_declared {
            root.unseen_auth_change = None;
        } else {
            root.deny_all_after_unseen_change(seen.changes, Some(&seen.access.auth));
        }
        root.update_auth(&seen.access.auth, seen.changes, clock);
        root.update_timeouts(seen.timeouts);
        root.is_shareable = seen.is_shareable;
        root.update_unmanaged_associations(&seen.unmanaged_associations, associations_clock);
        if let Ok(shares) = &seen.access.shares {
            root.update_shares(shares, clock);
        }
        root
    }

    /// Records that the resource is gone, and decides what its successor is to get.
    pub fn after_deletion(mut self, clock: SettlingClock) -> Self {
        if self.deletion.as_ref().is_some_and(|deletion| deletion.deleted.id == self.current.id) {
            return self;
        }
        let mut left_to_do = Vec::new();
        (self.must_restore_auth, self.must_restore_timeouts) = (true, true);
        self.auth_sources.push(AuthSource { id: self.current.id.clone(), seen_at: self.auth_seen_at });
        self.auth_sources.drain(..self.auth_sources.len().saturating_sub(MAX_PREDECESSORS));
        let unsettled = self.weaker_auth.take();
        if let Some((_, at)) = unsettled.as_ref().filter(|(latest, _)| latest.may_keep_out_some_of(&self.auth)) {
            // Each of the two policies may let in someone whom the other keeps out.
            let (resource, actor) = (self.current.id.clone(), "someone".to_owned());
            self.unseen_auth_change = Some(UnseenAuthChange { resource, actor, at: *at, outdated_policy: None });
            self.auth = Auth { iam: true, policy: None };
        } else if unsettled.is_some() {
            left_to_do.push(
                "its auth had just been changed and may have been loosened, so the auth from before that was restored"
                    .to_owned(),
            );
        }
        match &mut self.shares {
            Some(shares) => shares
                .retain(|arn, state| state.mark_to_restore(clock, &mut left_to_do, &format!("the RAM share {arn}"))),
            None => left_to_do.push("its RAM shares could never be read; share it again if it had any".to_owned()),
        }
        self.unmanaged_associations.retain(|_, association| {
            let UnmanagedAssociation { network_name, other_creator, restore_state, .. } = association;
            let what = format!("the association with the service network {network_name}");
            let must_restore = restore_state.mark_to_restore(clock, &mut left_to_do, &what);
            let creator = other_creator.as_ref().filter(|_| must_restore);
            left_to_do.extend(creator.map(|creator| format!("{what} is for {creator} to make again")));
            must_restore && other_creator.is_none()
        });
        self.deletion = Some(Deletion { deleted: self.current.clone(), at: clock.now, left_to_do });
        self
    }

    fn replaced_by(mut self, current: RootIds, seen: &ObservedRoot) -> Self {
        // A Deny that names the deleted resource would deny nothing. A declared policy is not ours to edit.
        if let Some(policy) = self.auth.policy.as_mut().filter(|_| !seen.is_auth_declared) {
            let dns_names = self.current.dns_name.iter().zip(&current.dns_name);
            for (old, new) in dns_names.chain([(&self.current.id, &current.id)]) {
                *policy = policy.replace(old, new);
            }
        }
        if let (Some(deletion), Some(was)) = (&mut self.deletion, self.is_shareable)
            && was != seen.is_shareable.unwrap_or(true)
        {
            deletion.left_to_do.push(format!(
                "its sharingConfig was enabled={was}, which can be set only at creation; \
                 create the service network again if that matters"
            ));
        }
        Self { current, ..self }
    }

    /// `successor` is the live auth of the successor, if there is one yet.
    pub fn deny_all_after_unseen_change(&mut self, changes: &[Change], successor: Option<&Auth>) {
        let tightens = |change: &Change| {
            let mut sources = self.auth_sources.iter();
            let source = sources.find(|source| source.may_have_been_tightened(change, &self.auth, &self.current.id))?;
            Some((source.id.clone(), change.actor.clone(), change.at))
        };
        let Some((resource, actor, at)) = changes.iter().find_map(tightens) else { return };
        let remembered = std::mem::replace(&mut self.auth, Auth { iam: true, policy: None });
        let outdated_policy = remembered.policy.filter(|policy| successor.is_some_and(|live| live.has_policy(policy)));
        self.unseen_auth_change = Some(UnseenAuthChange { resource, actor, at, outdated_policy });
        (self.must_restore_auth, self.weaker_auth) = (true, None);
    }

    /// Whether `live` still has a policy that it was given before an unseen change became known.
    pub fn has_outdated_policy(&self, live: &Auth) -> bool {
        let outdated = self.unseen_auth_change.as_ref().and_then(|change| change.outdated_policy.as_ref());
        outdated.is_some_and(|policy| live.has_policy(policy))
    }

    pub fn has_anything_to_restore(&self) -> bool {
        let of_associations = self.unmanaged_associations.values().map(|unmanaged| &unmanaged.restore_state);
        let mut states = self.shares.iter().flat_map(BTreeMap::values).chain(of_associations);
        self.must_restore_auth || self.must_restore_timeouts || states.any(|state| *state == RestoreState::ToRestore)
    }

    fn drop_access_to_restore(&mut self) {
        self.shares.iter_mut().for_each(|shares| shares.retain(|_, state| *state != RestoreState::ToRestore));
        self.unmanaged_associations.retain(|_, unmanaged| unmanaged.restore_state != RestoreState::ToRestore);
    }

    /// A timeout that someone has chosen for a successor is not overwritten.
    fn update_timeouts(&mut self, live: Timeouts) {
        self.timeouts = if self.must_restore_timeouts { live.with_defaults_from(self.timeouts) } else { live };
        self.must_restore_timeouts = self.timeouts != live;
    }

    fn update_auth(&mut self, live: &Auth, changes: &[Change], clock: SettlingClock) {
        let remembered = &self.auth;
        let is_lacking = match (live.iam, remembered.iam) {
            (true, false) => false,
            (false, true) => true,
            _ => live.policy.is_none() && remembered.policy.is_some(),
        };
        // A successor is given what it lacks. A policy that someone has chosen for it is not overwritten.
        self.must_restore_auth &= is_lacking || self.has_outdated_policy(live);
        if self.must_restore_auth {
            return;
        }
        if !live.is_same(remembered) {
            // Someone has chosen its auth, so that of its predecessors no longer matters.
            (self.auth_sources, self.unseen_auth_change) = (Vec::new(), None);
        }
        let last_seen = self.weaker_auth.as_ref().map_or(remembered, |(weaker, _)| weaker);
        if live != last_seen || changes.iter().any(|change| Some(change.at) > self.auth_seen_at) {
            self.auth_seen_at = Some(clock.now);
        }
        let may_be_looser = live.iam
            && remembered.iam
            && match (&live.policy, &remembered.policy) {
                (Some(new), Some(old)) => !auth_policy::is_as_tight(new, old),
                (Some(_), None) => self.tightened_at.is_none_or(|at| clock.has_settled(at)),
                (None, _) => false,
            };
        let since = self.weaker_auth.take().filter(|(weaker, _)| weaker == live).map_or(clock.now, |(_, since)| since);
        if (is_lacking || may_be_looser) && !clock.has_settled(since) {
            self.weaker_auth = Some((live.clone(), since));
            return;
        }
        if live.iam && !remembered.iam {
            self.tightened_at = Some(clock.now);
        }
        self.auth = live.clone();
    }

    fn update_shares(&mut self, live: &BTreeMap<String, Status>, clock: SettlingClock) {
        let clock =
            if self.shares.is_none() { SettlingClock { settling_time: Duration::ZERO, ..clock } } else { clock };
        let earlier = self.shares.take().unwrap_or_default();
        let follow = |arn: &String| {
            Some((arn.clone(), RestoreState::after(earlier.get(arn).copied(), live.get(arn).copied(), clock)?))
        };
        self.shares = Some(earlier.keys().chain(live.keys()).filter_map(follow).collect());
    }

    fn update_unmanaged_associations(&mut self, live: &[&Association], clock: SettlingClock) {
        let mut earlier = std::mem::take(&mut self.unmanaged_associations);
        for Association { meta, status, network_id, made_by, .. } in live {
            let state = earlier.remove(network_id).map(|unmanaged| unmanaged.restore_state);
            let Some(restore_state) = RestoreState::after(state, Some(*status), clock) else { continue };
            let stack = meta.stack().map(|stack| format!("the CloudFormation stack {stack}"));
            let mut tags = meta.tags.clone();
            tags.retain(|key, _| !is_system_tag(key));
            let other_creator = made_by.as_ref().map(|account| format!("account {account}")).or(stack);
            let (id, network_name) = (meta.id.clone(), meta.name.clone());
            let unmanaged = UnmanagedAssociation { id, network_name, tags, other_creator, restore_state };
            self.unmanaged_associations.insert(network_id.clone(), unmanaged);
        }
        for (network_id, unmanaged) in earlier {
            let state = RestoreState::after(Some(unmanaged.restore_state), None, clock);
            self.unmanaged_associations
                .extend(state.map(|state| (network_id, UnmanagedAssociation { restore_state: state, ..unmanaged })));
        }
    }
}
