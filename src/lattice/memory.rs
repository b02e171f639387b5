//! What we keep about an owner's resources between looks: their ids, and what a rebuild would need. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    auth_policy, ids,
    live::{Access, Association, Auth, Status, Tagged},
    model::{Tags, is_system_tag, key},
    step::Step,
};
use crate::{clock::elapsed, drift::Path, engine::Remembered};

/// After this long, a deleted resource's shares and manual associations are too old to hand to its successor.
const OWED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// What we last saw in each place that the owner wants filled.
    pub known: BTreeMap<Path, Known>,
    pub anchor: Option<Anchor>,
    /// The discovered certificate that we last saw on the service.
    pub certificate: Option<String>,
    /// What undrift has created and no look has placed yet. These are ours even if their tags are gone by then.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub created: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub id: String,
    /// It has borne our `ManagedBy`. The controller also accepts hand-made resources without one.
    pub tagged: bool,
}

impl Memory {
    /// Listeners, rules and log subscriptions are ours through their parent, and need no such note.
    pub fn note_created(&mut self, step: &Step, id: &str) {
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

impl Remembered for Memory {
    fn ids(&self) -> BTreeSet<String> {
        // A change to a listener or a rule always names its service too.
        let known = self
            .known
            .values()
            .map(|known| &known.id)
            .filter(|id| !id.starts_with(ids::LISTENER) && !id.starts_with(ids::RULE));
        let anchored = self
            .anchor
            .iter()
            .flat_map(|anchor| anchor.visitors.values().map(|visitor| &visitor.id).chain([&anchor.it.id]));
        known.chain(anchored).chain(&self.created).cloned().collect()
    }
}

/// An owner's service or network, with what no spec says about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    pub name: String,
    pub it: Incarnation,
    pub auth: Auth,
    /// A successor does not have `auth` yet.
    pub auth_is_owed: bool,
    /// Auth that may be looser than `auth` or has lost its policy, and since when we have seen it.
    weaker_auth: Option<(Auth, Timestamp)>,
    /// When we saw IAM auth being turned on. A policy that follows soon is the second half of that.
    tightened_at: Option<Timestamp>,
    /// RAM shares by ARN. `None` until they could be read.
    pub shares: Option<BTreeMap<String, Standing>>,
    /// Associations that the controller did not make, by the id of their network.
    pub visitors: BTreeMap<String, Visitor>,
    /// Set from a deletion until the successor is whole.
    pub loss: Option<Loss>,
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
}

impl Anchor {
    pub fn after(earlier: Option<Self>, seen: &Sighting, moment: Moment) -> Self {
        let it = Incarnation { id: seen.head.id.clone(), arn: seen.head.arn.clone(), dns_name: seen.dns_name.cloned() };
        // What was there before us has stood for all we know.
        let visitors_moment =
            if earlier.is_none() { Moment { settling_time: Duration::ZERO, ..moment } } else { moment };
        let mut anchor = match earlier {
            Some(earlier) if earlier.it.id == it.id => Self { it, ..earlier },
            Some(earlier) => Self { it, ..earlier.lost(moment) },
            None => Self {
                name: seen.head.name.clone(),
                it,
                auth: seen.access.auth.clone(),
                auth_is_owed: false,
                weaker_auth: None,
                tightened_at: None,
                shares: None,
                visitors: BTreeMap::new(),
                loss: None,
            },
        };
        match &mut anchor.loss {
            // A resource that is back under the same id was never lost.
            Some(loss) if loss.of.id == anchor.it.id => {
                (anchor.loss, anchor.auth_is_owed) = (None, false);
                anchor.drop_owed_access();
            }
            Some(loss) if elapsed(loss.at, moment.now) > OWED_FOR => {
                let lapsed =
                    "shares and manual associations lapse 7 days after a deletion; make them again if it had any"
                        .to_owned();
                if !loss.left_to_do.contains(&lapsed) {
                    loss.left_to_do.push(lapsed);
                }
                anchor.drop_owed_access();
            }
            _ => {}
        }
        anchor.follow_auth(&seen.access.auth, moment);
        anchor.follow_visitors(&seen.visitors, visitors_moment);
        if let Ok(shares) = &seen.access.shares {
            anchor.follow_shares(shares, moment);
        }
        anchor
    }

    /// The resource is gone: fixes what its successor is owed.
    pub fn lost(mut self, moment: Moment) -> Self {
        if self.loss.as_ref().is_some_and(|loss| loss.of.id == self.it.id) {
            return self;
        }
        let mut left_to_do = Vec::new();
        self.auth_is_owed = true;
        if self.weaker_auth.take().is_some() {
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

    pub fn is_owed_anything(&self) -> bool {
        let mut standings = self
            .shares
            .iter()
            .flat_map(BTreeMap::values)
            .chain(self.visitors.values().map(|visitor| &visitor.standing));
        self.auth_is_owed || standings.any(|standing| *standing == Standing::Owed)
    }

    fn drop_owed_access(&mut self) {
        self.shares.iter_mut().for_each(|shares| shares.retain(|_, standing| *standing != Standing::Owed));
        self.visitors.retain(|_, visitor| visitor.standing != Standing::Owed);
    }

    fn follow_auth(&mut self, live: &Auth, moment: Moment) {
        let remembered = &self.auth;
        let is_lacking = match (live.iam, remembered.iam) {
            (true, false) => false,
            (false, true) => true,
            _ => live.policy.is_none() && remembered.policy.is_some(),
        };
        // A successor is given what it lacks. A policy that someone has chosen for it is not overwritten.
        self.auth_is_owed &= is_lacking;
        if self.auth_is_owed {
            return;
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
        for Association { head, status, network_id, made_by } in live {
            let standing = earlier.remove(network_id).map(|visitor| visitor.standing);
            let Some(standing) = Standing::after(standing, Some(*status), moment) else { continue };
            let stack =
                head.tags.get("aws:cloudformation:stack-name").map(|stack| format!("the CloudFormation stack {stack}"));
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
