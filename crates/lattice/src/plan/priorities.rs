//! Gets rules to their priorities without ever asking for one that is taken.
//!
//! `BatchUpdateRule` is not known to be atomic, so each batch moves rules only to priorities that are already free.

use std::collections::{BTreeMap, BTreeSet};

use undrift_core::{domain::Planned, model::Path};

use crate::{
    live::Live,
    step::{ListenerId, Step},
};

const RULES_PER_BATCH: usize = 5;
/// The controller panics when it creates a rule beside one above this.
const MAX_SPARE: i32 = 100;

struct Move {
    rule: String,
    to: i32,
    scopes: Vec<Path>,
}

/// One listener's priorities, as they will be when the steps so far have been taken.
#[derive(Default)]
struct Slots {
    taken: BTreeMap<i32, String>,
    wanted: BTreeSet<i32>,
    moves: Vec<Move>,
}

pub fn without_collisions(steps: Vec<Planned<Step>>, live: &Live) -> Vec<Planned<Step>> {
    let mut listeners: BTreeMap<ListenerId, Slots> = BTreeMap::new();
    if let Some(service) = &live.service {
        for listener in &service.listeners {
            let taken = listener.rules.iter().map(|rule| (rule.priority, rule.meta.id.clone())).collect();
            listeners.insert(ListenerId::of(service, listener), Slots { taken, ..Slots::default() });
        }
    }
    for Planned { step, scopes } in &steps {
        match step {
            Step::CreateRule { on, priority, .. } => {
                listeners.entry(on.clone()).or_default().wanted.extend([*priority])
            }
            Step::MoveRules { on, moves } => {
                let slots = listeners.entry(on.clone()).or_default();
                for (rule, to) in moves {
                    slots.wanted.insert(*to);
                    slots.moves.push(Move { rule: rule.clone(), to: *to, scopes: scopes.clone() });
                }
            }
            _ => {}
        }
    }

    let mut plan = Vec::new();
    for mut planned in steps {
        match &mut planned.step {
            Step::CreateRule { on, priority, name, .. } => {
                let slots = listeners.entry(on.clone()).or_default();
                let Some(free) = slots.free_near(*priority) else { continue };
                *priority = free;
                slots.taken.insert(free, name.clone());
            }
            Step::DeleteRule { on, rule } => {
                listeners.entry(on.clone()).or_default().taken.retain(|_, holder| holder != rule)
            }
            Step::MoveRules { on, .. } => {
                plan.extend(listeners.entry(on.clone()).or_default().batches(on));
                continue;
            }
            _ => {}
        }
        plan.push(planned);
    }
    plan
}

impl Slots {
    /// `priority` itself, or a spare: by preference after it, where the rule shadows no other.
    fn free_near(&self, priority: i32) -> Option<i32> {
        let nearby = (priority + 1..=MAX_SPARE).chain((1..=priority.min(MAX_SPARE)).rev());
        let spares = nearby.filter(|spare| !self.wanted.contains(spare));
        [priority].into_iter().chain(spares).find(|candidate| !self.taken.contains_key(candidate))
    }

    fn batches(&mut self, on: &ListenerId) -> Vec<Planned<Step>> {
        let mut moves = std::mem::take(&mut self.moves);
        // A rule cannot move to the priority of a rule that stays, and so it may block others in turn.
        while let Some(stuck) = moves.iter().position(|it| {
            self.taken.get(&it.to).is_some_and(|holder| !moves.iter().any(|other| other.rule == *holder))
        }) {
            moves.remove(stuck);
        }

        let mut batches = Vec::new();
        while let Some(first) = moves.first() {
            let temporary_move =
                self.free_near(first.to).map(|to| Move { rule: first.rule.clone(), to, scopes: first.scopes.clone() });
            let mut batch: Vec<Move> =
                moves.extract_if(.., |it| !self.taken.contains_key(&it.to)).take(RULES_PER_BATCH).collect();
            if batch.is_empty() {
                // Only cycles are left, so one rule has to move to a spare priority first.
                let Some(temporary_move) = temporary_move else { break };
                batch.push(temporary_move);
            }
            for it in &batch {
                self.taken.retain(|_, holder| *holder != it.rule);
                self.taken.insert(it.to, it.rule.clone());
            }
            let scopes = batch.iter().flat_map(|it| it.scopes.clone()).collect();
            let moves = batch.into_iter().map(|it| (it.rule, it.to)).collect();
            batches.push(Planned { step: Step::MoveRules { on: on.clone(), moves }, scopes });
        }
        batches
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::subsequence, test_runner::RngSeed};

    use super::*;

    fn placement(rules: usize) -> impl Strategy<Value = Vec<i32>> {
        subsequence((1..=14).chain([99, 100, 1500]).collect::<Vec<_>>(), rules).prop_shuffle()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_order_is_reached_through_free_places_only(
            (from, to) in (1..=12usize).prop_flat_map(|rules| (placement(rules), placement(rules)))
        ) {
            let by_rule = |priorities: &[i32]| (0..).map(|rule: u8| rule.to_string()).zip(priorities.to_vec()).collect();
            let (mut priorities, goal): (BTreeMap<String, i32>, BTreeMap<String, i32>) = (by_rule(&from), by_rule(&to));
            let moves = goal.iter().filter(|(rule, to)| priorities[*rule] != **to);
            let mut slots = Slots {
                taken: priorities.iter().map(|(rule, at)| (*at, rule.clone())).collect(),
                wanted: to.iter().copied().collect(),
                moves: moves.map(|(rule, to)| Move { rule: rule.clone(), to: *to, scopes: Vec::new() }).collect(),
            };

            for planned in slots.batches(&ListenerId { service: String::new(), listener: String::new() }) {
                let Step::MoveRules { moves, .. } = planned.step else { unreachable!() };
                prop_assert!(moves.len() <= 5);
                for (rule, to) in &moves {
                    prop_assert!(!priorities.values().any(|taken| taken == to) && (*to <= 100 || goal[rule] == *to));
                }
                priorities.extend(moves);
            }
            prop_assert_eq!(priorities, goal);
        }
    }
}
