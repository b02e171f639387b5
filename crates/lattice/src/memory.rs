//! What we keep about an owner's resources between looks: their ids, and what a rebuild would need. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::{
    domain::DomainMemory,
    model::{Change, Path},
    time::elapsed,
};

use crate::{
    auth_policy, ids,
    live::{Access, Association, Auth, PrivateDns, Status, Tagged, Timeouts},
    model::{Tags, is_system_tag, key},
    paths::{rule_path, service_path},
    step::Step,
    unseen_auth::{self, AuthSource, UnseenAuthChange},
};

/// After this long, a deleted resource's shares and manual associations are too old to hand to its successor.
const OWED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// How many deleted predecessors of one service or network are remembered.
pub const MAX_PREDECESSORS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// What we last saw in each place that the owner wants filled.
    pub known: BTreeMap<Path, Known>,
    #[serde(rename = "anchor")]
    pub owned_root: Option<OwnedRoot>,
    /// The discovered certificate that we last saw on the service.
    pub certificate: Option<String>,
    /// What undrift has created and no look has placed yet. These are ours even if their tags are gone by then.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub created: BTreeSet<String>,
    /// The ids that the service or the network had before it was rebuilt, oldest first. A policy may still name one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_ids: Vec<String>,
    /// That of the cluster's VPC association, unless it is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_dns: Option<SeenPrivateDns>,
    /// That of the service or the network at the last look, unless an IAMAuthPolicy declared it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undeclared_auth: Option<SeenAuth>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenAuth {
    pub id: String,
    pub auth: Auth,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenPrivateDns {
    pub association: String,
    pub settings: PrivateDns,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub id: String,
    /// It has borne our `ManagedBy`. The controller also accepts hand-made resources without one.
    pub tagged: bool,
}

impl Memory {
    /// Listeners and log subscriptions are ours through their parent, and need no such note.
    pub fn note_created(&mut self, step: &Step, id: &str) {
        // Only its id tells a rule whose match is edited from a stranger.
        if let Step::CreateRule { on, matcher, tags, .. } = step
            && let Some((listener, _)) = self.known.iter().find(|(_, known)| known.id == on.listener)
        {
            let rule = Known { id: id.to_owned(), tagged: tags.contains_key(key::MANAGED_BY) };
            self.known.insert(rule_path(listener, matcher), rule);
        }
        if let Step::CreateService { tags, .. }
        | Step::CreateNetwork { tags, .. }
        | Step::CreateGroup { tags, .. }
        | Step::Associate { tags, .. }
        | Step::AssociateVpc { tags, .. } = step
            && tags.contains_key(key::MANAGED_BY)
        {
            self.created.insert(id.to_owned());
        }
    }

    /// The ids with this prefix that we last saw under the resource `parent`.
    pub fn parts_of(&self, parent: &str, prefix: &str) -> impl Iterator<Item = &str> {
        let place = self.known.iter().find(|(_, known)| known.id == parent).map(|(path, _)| path);
        let under = self.known.iter().filter(move |(path, _)| place.is_some_and(|place| place.contains(path)));
        under.map(|(_, known)| known.id.as_str()).filter(move |id| id.starts_with(prefix))
    }
}

impl DomainMemory for Memory {
    fn ids_by_path(&self) -> BTreeMap<Path, String> {
        let service = self.owned_root.iter().filter(|owned_root| owned_root.it.id.starts_with(ids::SERVICE));
        let service = service.map(|owned_root| (service_path(&owned_root.name), owned_root.it.id.clone()));
        service.chain(self.known.iter().map(|(path, known)| (path.clone(), known.id.clone()))).collect()
    }

    fn ids(&self) -> BTreeSet<String> {
        // A change to a listener or a rule always names its service too.
        let known = self
            .known
            .values()
            .map(|known| &known.id)
            .filter(|id| !id.starts_with(ids::LISTENER) && !id.starts_with(ids::RULE));
        let anchored = self
            .owned_root
            .iter()
            .flat_map(|owned_root| owned_root.visitors.values().map(|visitor| &visitor.id).chain([&owned_root.it.id]));
        known.chain(anchored).chain(&self.created).cloned().collect()
    }

    fn has_missed(&self, change: &Change) -> bool {
        self.owned_root
            .iter()
            .flat_map(|owned_root| &owned_root.auth_sources)
            .any(|source| source.is_concerned_by(change))
    }

    fn needs_a_full_read(change: &Change) -> bool {
        unseen_auth::OPERATIONS.contains(&change.operation.as_str())
    }
}

/// An owner's service or network, with what no spec says about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnedRoot {
    pub name: String,
    pub it: Incarnation,
    pub auth: Auth,
    /// A successor does not have `auth` yet.
    pub auth_is_owed: bool,
    /// Auth that may be looser than `auth` or has lost its policy, and since when we have seen it.
    weaker_auth: Option<(Auth, Timestamp)>,
    /// When we saw IAM auth being turned on. A policy that follows soon is the second half of that.
    tightened_at: Option<Timestamp>,
    /// The latest look at the auth that was stored. One that finds nothing new is not.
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeouts_are_owed: bool,
    /// A network's `sharingConfig`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_shareable: Option<bool>,
    /// RAM shares by ARN. `None` until they could be read.
    pub shares: Option<BTreeMap<String, Standing>>,
    /// Associations that the controller did not make, by the id of their network.
    pub visitors: BTreeMap<String, Visitor>,
    /// Set from a deletion until the successor is whole.
    pub loss: Option<Loss>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incarnation {
    pub id: String,
    pub arn: String,
    pub dns_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub of: Incarnation,
    at: Timestamp,
    pub left_to_do: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Visitor {
    pub id: String,
    pub network_name: String,
    pub tags: Tags,
    /// Who has to make it again, if we may not.
    keeper: Option<String>,
    pub standing: Standing,
}

/// Whether a share or a manual association would come back with a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// Too new: whoever added it may be the one who deletes.
    New(Timestamp),
    Settled,
    /// Removed so lately that this may be the teardown before a delete.
    Gone(Timestamp),
    Owed,
}

#[derive(Clone, Copy)]
pub struct Moment {
    pub now: Timestamp,
    pub settling_time: Duration,
}

impl Moment {
    fn has_settled(self, since: Timestamp) -> bool {
        elapsed(since, self.now) >= self.settling_time
    }
}

impl Standing {
    fn after(earlier: Option<Self>, status: Option<Status>, moment: Moment) -> Option<Self> {
        let is_there = matches!(status, Some(Status::Active | Status::Creating));
        let standing = match (earlier.map(|earlier| earlier.aged(moment)), is_there) {
            (Some(Self::Owed), _) if status != Some(Status::Active) => Self::Owed,
            (None | Some(Self::New(_)), false) => return None,
            (None, true) => Self::New(moment.now),
            (Some(Self::Settled), false) => Self::Gone(moment.now),
            (Some(waiting @ Self::New(_)), true) | (Some(waiting @ (Self::Gone(_) | Self::Owed)), false) => waiting,
            (Some(Self::Settled | Self::Gone(_) | Self::Owed), true) => Self::Settled,
        };
        match standing.aged(moment) {
            Self::Gone(since) if moment.has_settled(since) => None,
            standing => Some(standing),
        }
    }

    fn aged(self, moment: Moment) -> Self {
        match self {
            Self::New(since) if moment.has_settled(since) => Self::Settled,
            _ => self,
        }
    }

    /// Turns into a debt, and says whether it did.
    fn owe(&mut self, moment: Moment, left_to_do: &mut Vec<String>, what: &str) -> bool {
        match std::mem::replace(self, Self::Owed).aged(moment) {
            Self::New(_) => {
                left_to_do.push(format!("{what} was too new to trust, and was not restored"));
                false
            }
            Self::Gone(since) => !moment.has_settled(since),
            Self::Settled | Self::Owed => true,
        }
    }
}

/// A service or a network that exists, as one look saw it.
pub struct Sighting<'a> {
    pub head: &'a Tagged,
    pub dns_name: Option<&'a String>,
    pub access: &'a Access,
    pub visitors: Vec<&'a Association>,
    pub timeouts: Timeouts,
    pub is_shareable: Option<bool>,
    /// An IAMAuthPolicy says what its auth is to be.
    pub is_auth_declared: bool,
    pub changes: &'a [Change],
}

impl OwnedRoot {
    pub fn after(earlier: Option<Self>, seen: &Sighting, moment: Moment) -> Self {
        let it = Incarnation { id: seen.head.id.clone(), arn: seen.head.arn.clone(), dns_name: seen.dns_name.cloned() };
        // What was there before us has stood for all we know.
        let visitors_moment =
            if earlier.is_none() { Moment { settling_time: Duration::ZERO, ..moment } } else { moment };
        let mut owned_root = match earlier {
            Some(earlier) if earlier.it.id == it.id => Self { it, ..earlier },
            Some(earlier) => earlier.lost(moment).succeeded_by(it, seen),
            None => Self {
                name: seen.head.name.clone(),
                it,
                auth: seen.access.auth.clone(),
                auth_is_owed: false,
                weaker_auth: None,
                tightened_at: None,
                auth_seen_at: Some(moment.now),
                auth_sources: Vec::new(),
                unseen_auth_change: None,
                timeouts: seen.timeouts,
                timeouts_are_owed: false,
                is_shareable: seen.is_shareable,
                shares: None,
                visitors: BTreeMap::new(),
                loss: None,
            },
        };
        match &mut owned_root.loss {
            // A resource that is back under the same id was never lost.
            Some(loss) if loss.of.id == owned_root.it.id => {
                (owned_root.loss, owned_root.auth_is_owed, owned_root.timeouts_are_owed) = (None, false, false);
                owned_root.auth_sources.pop();
                owned_root.drop_owed_access();
            }
            Some(loss) if elapsed(loss.at, moment.now) > OWED_FOR => {
                let lapsed =
                    "shares and manual associations lapse 7 days after a deletion; make them again if it had any"
                        .to_owned();
                if !loss.left_to_do.contains(&lapsed) {
                    loss.left_to_do.push(lapsed);
                }
                owned_root.drop_owed_access();
            }
            _ => {}
        }
        if seen.is_auth_declared {
            owned_root.unseen_auth_change = None;
        } else {
            owned_root.deny_all_after_unseen_change(seen.changes, Some(&seen.access.auth));
        }
        owned_root.follow_auth(&seen.access.auth, seen.changes, moment);
        owned_root.follow_timeouts(seen.timeouts);
        owned_root.is_shareable = seen.is_shareable;
        owned_root.follow_visitors(&seen.visitors, visitors_moment);
        if let Ok(shares) = &seen.access.shares {
            owned_root.follow_shares(shares, moment);
        }
        owned_root
    }

    /// The resource is gone: fixes what its successor is owed.
    pub fn lost(mut self, moment: Moment) -> Self {
        if self.loss.as_ref().is_some_and(|loss| loss.of.id == self.it.id) {
            return self;
        }
        let mut left_to_do = Vec::new();
        (self.auth_is_owed, self.timeouts_are_owed) = (true, true);
        self.auth_sources.push(AuthSource { id: self.it.id.clone(), seen_at: self.auth_seen_at });
        self.auth_sources.drain(..self.auth_sources.len().saturating_sub(MAX_PREDECESSORS));
        let unsettled = self.weaker_auth.take();
        if let Some((_, at)) = unsettled.as_ref().filter(|(latest, _)| latest.may_keep_out_some_of(&self.auth)) {
            // Each of the two policies may let in someone whom the other keeps out.
            let (resource, actor) = (self.it.id.clone(), "someone".to_owned());
            self.unseen_auth_change = Some(UnseenAuthChange { resource, actor, at: *at, outdated_policy: None });
            self.auth = Auth { iam: true, policy: None };
        } else if unsettled.is_some() {
            left_to_do.push(
                "its auth had just been changed and may have been loosened, so the auth from before that was restored"
                    .to_owned(),
            );
        }
        match &mut self.shares {
            Some(shares) => {
                shares.retain(|arn, standing| standing.owe(moment, &mut left_to_do, &format!("the RAM share {arn}")))
            }
            None => left_to_do.push("its RAM shares could never be read; share it again if it had any".to_owned()),
        }
        self.visitors.retain(|_, Visitor { network_name, keeper, standing, .. }| {
            let what = format!("the association with the service network {network_name}");
            let is_owed = standing.owe(moment, &mut left_to_do, &what);
            left_to_do.extend(
                keeper.as_ref().filter(|_| is_owed).map(|keeper| format!("{what} is for {keeper} to make again")),
            );
            is_owed && keeper.is_none()
        });
        self.loss = Some(Loss { of: self.it.clone(), at: moment.now, left_to_do });
        self
    }

    fn succeeded_by(mut self, it: Incarnation, seen: &Sighting) -> Self {
        // A Deny that names the deleted resource would deny nothing. A declared policy is not ours to edit.
        if let Some(policy) = self.auth.policy.as_mut().filter(|_| !seen.is_auth_declared) {
            for (old, new) in self.it.dns_name.iter().zip(&it.dns_name).chain([(&self.it.id, &it.id)]) {
                *policy = policy.replace(old, new);
            }
        }
        if let (Some(loss), Some(was)) = (&mut self.loss, self.is_shareable)
            && was != seen.is_shareable.unwrap_or(true)
        {
            loss.left_to_do.push(format!(
                "its sharingConfig was enabled={was}, which can be set only at creation; \
                 create the service network again if that matters"
            ));
        }
        Self { it, ..self }
    }

    /// `successor` is the live auth of the successor, if there is one yet.
    pub fn deny_all_after_unseen_change(&mut self, changes: &[Change], successor: Option<&Auth>) {
        let tightens = |change: &Change| {
            let mut sources = self.auth_sources.iter();
            let source = sources.find(|source| source.may_have_been_tightened(change, &self.auth, &self.it.id))?;
            Some((source.id.clone(), change.actor.clone(), change.at))
        };
        let Some((resource, actor, at)) = changes.iter().find_map(tightens) else { return };
        let remembered = std::mem::replace(&mut self.auth, Auth { iam: true, policy: None });
        let outdated_policy = remembered.policy.filter(|policy| successor.is_some_and(|live| live.has_policy(policy)));
        self.unseen_auth_change = Some(UnseenAuthChange { resource, actor, at, outdated_policy });
        (self.auth_is_owed, self.weaker_auth) = (true, None);
    }

    /// Whether `live` still has a policy that it was given before an unseen change became known.
    pub fn has_outdated_policy(&self, live: &Auth) -> bool {
        let outdated = self.unseen_auth_change.as_ref().and_then(|change| change.outdated_policy.as_ref());
        outdated.is_some_and(|policy| live.has_policy(policy))
    }

    pub fn is_owed_anything(&self) -> bool {
        let mut standings = self
            .shares
            .iter()
            .flat_map(BTreeMap::values)
            .chain(self.visitors.values().map(|visitor| &visitor.standing));
        self.auth_is_owed || self.timeouts_are_owed || standings.any(|standing| *standing == Standing::Owed)
    }

    fn drop_owed_access(&mut self) {
        self.shares.iter_mut().for_each(|shares| shares.retain(|_, standing| *standing != Standing::Owed));
        self.visitors.retain(|_, visitor| visitor.standing != Standing::Owed);
    }

    /// A timeout that someone has chosen for a successor is not overwritten.
    fn follow_timeouts(&mut self, live: Timeouts) {
        self.timeouts = if self.timeouts_are_owed { live.with_defaults_from(self.timeouts) } else { live };
        self.timeouts_are_owed = self.timeouts != live;
    }

    fn follow_auth(&mut self, live: &Auth, changes: &[Change], moment: Moment) {
        let remembered = &self.auth;
        let is_lacking = match (live.iam, remembered.iam) {
            (true, false) => false,
            (false, true) => true,
            _ => live.policy.is_none() && remembered.policy.is_some(),
        };
        // A successor is given what it lacks. A policy that someone has chosen for it is not overwritten.
        self.auth_is_owed &= is_lacking || self.has_outdated_policy(live);
        if self.auth_is_owed {
            return;
        }
        if !live.is_same(remembered) {
            // Someone has chosen its auth, so that of its predecessors no longer matters.
            (self.auth_sources, self.unseen_auth_change) = (Vec::new(), None);
        }
        let last_seen = self.weaker_auth.as_ref().map_or(remembered, |(weaker, _)| weaker);
        if live != last_seen || changes.iter().any(|change| Some(change.at) > self.auth_seen_at) {
            self.auth_seen_at = Some(moment.now);
        }
        let may_be_looser = live.iam
            && remembered.iam
            && match (&live.policy, &remembered.policy) {
                (Some(new), Some(old)) => !auth_policy::is_as_tight(new, old),
                (Some(_), None) => self.tightened_at.is_none_or(|at| moment.has_settled(at)),
                (None, _) => false,
            };
        let since = self.weaker_auth.take().filter(|(weaker, _)| weaker == live).map_or(moment.now, |(_, since)| since);
        if (is_lacking || may_be_looser) && !moment.has_settled(since) {
            self.weaker_auth = Some((live.clone(), since));
            return;
        }
        if live.iam && !remembered.iam {
            self.tightened_at = Some(moment.now);
        }
        self.auth = live.clone();
    }

    fn follow_shares(&mut self, live: &BTreeMap<String, Status>, moment: Moment) {
        let moment = if self.shares.is_none() { Moment { settling_time: Duration::ZERO, ..moment } } else { moment };
        let earlier = self.shares.take().unwrap_or_default();
        let follow = |arn: &String| {
            Some((arn.clone(), Standing::after(earlier.get(arn).copied(), live.get(arn).copied(), moment)?))
        };
        self.shares = Some(earlier.keys().chain(live.keys()).filter_map(follow).collect());
    }

    fn follow_visitors(&mut self, live: &[&Association], moment: Moment) {
        let mut earlier = std::mem::take(&mut self.visitors);
        for Association { head, status, network_id, made_by, .. } in live {
            let standing = earlier.remove(network_id).map(|visitor| visitor.standing);
            let Some(standing) = Standing::after(standing, Some(*status), moment) else { continue };
            let stack = head.stack().map(|stack| format!("the CloudFormation stack {stack}"));
            let mut tags = head.tags.clone();
            tags.retain(|key, _| !is_system_tag(key));
            let keeper = made_by.as_ref().map(|account| format!("account {account}")).or(stack);
            self.visitors.insert(
                network_id.clone(),
                Visitor { id: head.id.clone(), network_name: head.name.clone(), tags, keeper, standing },
            );
        }
        for (network_id, visitor) in earlier {
            let standing = Standing::after(Some(visitor.standing), None, moment);
            self.visitors.extend(standing.map(|standing| (network_id, Visitor { standing, ..visitor })));
        }
    }
}
