//! When a difference in one field may be repaired, and what an observation stores as last seen. Pure.
//!
//! It is written from the design, and shares no code with the product.

use serde_json::Value;

use super::{
    history::Actor,
    resources::{EXISTS, Key},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Controller {
    pub image: String,
    pub is_tested: bool,
    /// How often the owner's spec has been edited.
    pub generation: usize,
    pub has_observed_generation: bool,
    /// The time of the last reconcile in the owner's status, in seconds.
    pub last_reconcile: i64,
}

impl Controller {
    /// A tested release, which has long built the first spec.
    pub fn at_rest(image: &str) -> Self {
        Self {
            image: image.to_owned(),
            is_tested: true,
            generation: 0,
            has_observed_generation: true,
            last_reconcile: 0,
        }
    }
}

/// Whether undrift has an event for a change that could have made the difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    None,
    /// One was delivered, but perhaps too late, or to an invocation that failed, or for an earlier change.
    Possible,
    Certain,
}

/// One field, as an invocation may have read it.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub live: Value,
    /// The resource's id, unless it is gone.
    pub id: Option<String>,
    pub declared: Value,
    pub controller: Controller,
    pub event: Event,
    /// Who gave it this value.
    pub origin: Actor,
    /// The controller's last reconcile may not have ended when the observation began.
    pub is_during_reconcile: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LastSeen {
    pub value: Value,
    id: Option<String>,
    controller: Controller,
    /// Why it was not repaired, if it differed.
    left: Option<LeaveReason>,
    /// It was as declared, and no observation since has found another controller image.
    agreed: bool,
    /// What was declared, if it had agreed and this value could be an untested release's own.
    doubted_against: Option<Value>,
    /// A later observation has read another value, which undrift could repair.
    has_moved: bool,
}

impl LastSeen {
    pub fn is_a_value_that_was_left(&self) -> bool {
        self.left.is_some() && !self.value.is_null()
    }
}

/// Why a difference is not to be repaired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeaveReason {
    NeverSeen,
    OnlyTheSpecMoved,
    NoAgreementUnderThisImage,
    CouldBeTheControllers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Repair,
    /// It depends on what the referee cannot know.
    Either(LeaveReason),
    Leave(LeaveReason),
}

impl Verdict {
    pub fn reason_to_leave(self) -> Option<LeaveReason> {
        match self {
            Self::Repair => None,
            Self::Either(why) | Self::Leave(why) => Some(why),
        }
    }
}

/// For a reading whose live value is not the declared one.
pub fn verdict(key: &Key, seen: Option<&LastSeen>, reading: &Reading) -> Verdict {
    let Reading { live, id, declared, controller, event, .. } = reading;
    let only_with_an_event = |why| match event {
        Event::None => Verdict::Leave(why),
        Event::Possible => Verdict::Either(why),
        Event::Certain => Verdict::Repair,
    };
    let is_new_target =
        |seen: &LastSeen| key.is_target() && seen.value.is_null() && seen.left.is_none() && live.is_null();
    match seen {
        // It is both a field of a group that is gone and a child that was never seen.
        Some(seen) if is_new_target(seen) && seen.id != *id && controller.is_tested => {
            Verdict::Either(LeaveReason::NeverSeen)
        }
        Some(seen) if !is_new_target(seen) => {
            let has_reconciled_since = (seen.controller.generation, seen.controller.last_reconcile)
                != (controller.generation, controller.last_reconcile);
            // Deleting a group explains the absence of those members only that were seen in it.
            let is_still_absent =
                id.is_some() && seen.left.is_some() && key.is_absent_member(&seen.value) && key.is_absent_member(live);
            let is_same_doubt =
                seen.doubted_against.as_ref() == Some(declared) && seen.controller.image == controller.image;
            if (&seen.value, &seen.id) == (live, id) && is_same_doubt {
                only_with_an_event(LeaveReason::CouldBeTheControllers)
            } else if (&seen.value, &seen.id) == (live, id) || is_still_absent {
                let why = seen.left.unwrap_or(LeaveReason::OnlyTheSpecMoved);
                // AWS has moved if undrift itself put the value back, just as a newer spec overtook it.
                let is_own = matches!(reading.origin, Actor::Undrift(_)) && seen.has_moved && controller.is_tested;
                if is_own { Verdict::Either(why) } else { Verdict::Leave(why) }
            } else if controller.is_tested {
                Verdict::Repair
            } else if !(seen.agreed && seen.value == *declared && seen.controller.image == controller.image) {
                Verdict::Leave(LeaveReason::NoAgreementUnderThisImage)
            } else if declared.is_null() || has_reconciled_since {
                only_with_an_event(LeaveReason::CouldBeTheControllers)
            } else {
                Verdict::Repair
            }
        }
        _ if controller.is_tested => only_with_an_event(LeaveReason::NeverSeen),
        _ => Verdict::Leave(LeaveReason::NeverSeen),
    }
}

/// The possible last seen values once an observation has recorded this reading.
pub fn after(key: &Key, seen: Option<&LastSeen>, reading: &Reading) -> Vec<Option<LastSeen>> {
    let Reading { live, id, declared, controller, .. } = reading;
    let has_agreed = seen.is_some_and(|it| {
        it.controller.image == controller.image && (it.agreed || it.doubted_against.as_ref() == Some(declared))
    });
    let recorded = |left: Option<LeaveReason>| {
        Some(LastSeen {
            value: live.clone(),
            id: id.clone(),
            controller: controller.clone(),
            left,
            agreed: left.is_none(),
            doubted_against: (left == Some(LeaveReason::CouldBeTheControllers) && has_agreed).then(|| declared.clone()),
            has_moved: false,
        })
    };
    let kept = seen.cloned().map(|it| match it.controller.image == controller.image {
        true => it,
        false => LastSeen { agreed: false, doubted_against: None, ..it },
    });
    // What was seen stays so while it is missing, for as long as the spec wants it.
    let was_there = seen.is_some_and(|seen| seen.id.is_some());
    if id.is_none() && (key.field != EXISTS || (was_there && live != declared)) {
        return vec![kept];
    }
    if live == declared {
        // What the running reconcile has yet to write must not count as a change in AWS.
        let before_reconcile =
            recorded(None).map(|it| LastSeen { controller: Controller { last_reconcile: -1, ..it.controller }, ..it });
        return if reading.is_during_reconcile { vec![recorded(None), before_reconcile] } else { vec![recorded(None)] };
    }
    let moved = kept.clone().map(|it| LastSeen { has_moved: true, ..it });
    match verdict(key, seen, reading) {
        Verdict::Repair => vec![moved],
        Verdict::Either(why) => vec![moved, recorded(Some(why))],
        Verdict::Leave(why) => vec![recorded(Some(why))],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{LeaveReason::*, Verdict::*, *};

    /// An image counts as tested if its name starts with `tested`.
    fn reading(image: &str, declared: impl Into<Value>, live: impl Into<Value>) -> Reading {
        Reading {
            live: live.into(),
            id: Some("first".to_owned()),
            declared: declared.into(),
            controller: Controller { is_tested: image.starts_with("tested"), ..Controller::at_rest(image) },
            event: Event::None,
            origin: Actor::HandChange,
            is_during_reconcile: false,
        }
    }

    #[test]
    fn the_verdict_follows_from_declared_last_seen_and_live() {
        let tested = |declared: u8, live: u8| reading("tested", declared, live);
        let unknown = |declared: u8, live: u8| reading("unknown", declared, live);
        let named = |reading| Reading { event: Event::Certain, ..reading };
        let replaced = |reading| Reading { id: Some("second".to_owned()), ..reading };
        let after_reconcile =
            |it: Reading| Reading { controller: Controller { last_reconcile: 1, ..it.controller }, ..it };
        let (absent, added) = (reading("unknown", (), ()), reading("unknown", (), "yes"));
        let (no_pod, new_pod) = (reading("tested", (), ()), reading("tested", 80, ()));
        for (field, observations, now, expected) in [
            ("dial", vec![tested(9, 9)], tested(9, 1), Repair),
            ("dial", vec![unknown(9, 9)], unknown(9, 1), Repair),
            ("dial", vec![tested(9, 9), tested(9, 1)], tested(9, 1), Repair),
            ("dial", vec![tested(9, 9)], named(tested(5, 9)), Leave(OnlyTheSpecMoved)),
            ("dial", vec![tested(9, 9)], replaced(tested(5, 9)), Repair),
            ("dial", vec![tested(9, 9)], tested(5, 1), Repair),
            ("dial", vec![unknown(9, 9)], named(unknown(5, 1)), Leave(NoAgreementUnderThisImage)),
            ("dial", vec![tested(9, 9)], named(unknown(9, 1)), Leave(NoAgreementUnderThisImage)),
            ("dial", vec![unknown(9, 9), tested(9, 1)], unknown(9, 1), Leave(NoAgreementUnderThisImage)),
            ("dial", vec![], tested(9, 1), Leave(NeverSeen)),
            ("dial", vec![], named(tested(9, 1)), Repair),
            ("dial", vec![], named(unknown(9, 1)), Leave(NeverSeen)),
            ("dial", vec![tested(9, 1)], named(tested(9, 1)), Leave(NeverSeen)),
            ("dial", vec![unknown(9, 9)], after_reconcile(unknown(9, 1)), Leave(CouldBeTheControllers)),
            ("dial", vec![unknown(9, 9)], named(after_reconcile(unknown(9, 1))), Repair),
            ("tag new", vec![absent.clone()], added.clone(), Leave(CouldBeTheControllers)),
            ("tag new", vec![absent.clone(), added.clone()], named(added.clone()), Repair),
            ("tag new", vec![absent], named(added), Repair),
            ("target a", vec![no_pod.clone()], new_pod.clone(), Leave(NeverSeen)),
            ("target a", vec![no_pod.clone()], named(new_pod.clone()), Repair),
            ("target a", vec![new_pod.clone()], named(replaced(new_pod.clone())), Leave(NeverSeen)),
            ("target a", vec![tested(80, 80)], replaced(new_pod.clone()), Repair),
            ("target a", vec![tested(80, 80)], reading("tested", (), 80), Leave(OnlyTheSpecMoved)),
            (EXISTS, vec![no_pod], named(Reading { declared: json!(true), ..new_pod }), Leave(OnlyTheSpecMoved)),
        ] {
            let key = Key::new("place", field);
            let seen =
                observations.iter().fold(None, |seen, observation| after(&key, seen.as_ref(), observation).remove(0));
            assert_eq!(verdict(&key, seen.as_ref(), &now), expected, "{field} after {observations:?}: {now:?}");
        }
    }
}
