//! How many owners may be repaired in a period.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Budget, Policy};
use crate::{
    model::{Class, Owner, Rule},
    time::elapsed,
};

/// When each owner last had a repair of each class. It is kept only while there are budgets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent(BTreeMap<Owner, BTreeMap<Class, Timestamp>>);

pub struct Shortfall {
    pub rule: Rule,
    pub reason: String,
    pub is_freeze: bool,
}

impl Spent {
    /// The tightest budget that has no room for this repair. `owners` is how many there are in all.
    pub fn shortfall(
        &self,
        policy: &Policy,
        owners: usize,
        (owner, class): (&Owner, Class),
        now: Timestamp,
    ) -> Option<Shortfall> {
        let exhausted = policy.budgets.iter().zip(1..).filter(|(budget, _)| {
            let (limit, charged) = (budget.owners.of(owners), self.charged_to(budget, now));
            budget.applies(class, now) && (limit == 0 || (charged.len() >= limit && !charged.contains(owner)))
        });
        let (budget, position) = exhausted.min_by_key(|(budget, _)| budget.owners.of(owners))?;
        let limit = budget.owners.of(owners);
        let reason = match limit {
            0 => "repairs are frozen; a sweep takes it up when the freeze ends".to_owned(),
            _ => format!("the budget of {limit} owners in {} is spent; a later sweep takes it up", budget.per),
        };
        Some(Shortfall { rule: Rule::of_budget(budget.name.as_deref(), position), reason, is_freeze: limit == 0 })
    }

    /// Describes the state of each budget that covers `class`.
    pub fn balances(&self, policy: &Policy, owners: usize, class: Class, now: Timestamp) -> Vec<String> {
        let covering = policy.budgets.iter().zip(1..).filter(|(budget, _)| budget.covers(class));
        let balance = |(budget, position): (&Budget, usize)| {
            let rule = Rule::of_budget(budget.name.as_deref(), position);
            match budget.owners.of(owners) {
                _ if !budget.applies(class, now) => format!("{rule} is outside its window"),
                0 => format!("{rule} freezes repairs"),
                limit => {
                    format!("{rule} has spent {} of {limit} in {}", self.charged_to(budget, now).len(), budget.per)
                }
            }
        };
        covering.map(balance).collect()
    }

    pub fn charge(&mut self, policy: &Policy, owner: &Owner, classes: &BTreeSet<Class>, now: Timestamp) {
        let longest = policy.budgets.iter().map(|budget| budget.per.0).max().unwrap_or_default();
        self.0.retain(|_, repairs| {
            repairs.retain(|_, at| elapsed(*at, now) < longest);
            !repairs.is_empty()
        });
        self.0.entry(owner.clone()).or_default().extend(classes.iter().map(|class| (*class, now)));
    }

    fn charged_to(&self, budget: &Budget, now: Timestamp) -> BTreeSet<&Owner> {
        let counts = |(class, at): (&Class, &Timestamp)| budget.covers(*class) && elapsed(*at, now) < budget.per.0;
        self.0.iter().filter(|(_, repairs)| repairs.iter().any(counts)).map(|(owner, _)| owner).collect()
    }
}

impl Budget {
    fn covers(&self, class: Class) -> bool {
        self.classes.admits(|listed| *listed == class)
    }

    fn applies(&self, class: Class, now: Timestamp) -> bool {
        self.covers(class) && self.window.as_ref().is_none_or(|it| it.schedule.fired_within(it.duration.0, now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(name: &str) -> Owner {
        format!("httproute/shop/{name}").parse().unwrap()
    }

    /// 2026-01-02 is a Friday.
    fn at(day_and_time: &str) -> Timestamp {
        format!("2026-01-{day_and_time}Z").parse().unwrap()
    }

    #[test]
    fn the_tightest_budget_that_applies_decides() {
        let policy = Policy::parse(
            "budgets:
             - {name: share, owners: 10%}
             - {name: tags, owners: 1, per: 2h, classes: [tags]}
             - {owners: 0, classes: [traffic], window: {schedule: 0 18 * * 5, duration: 60h}}",
        )
        .unwrap();
        let mut spent = Spent::default();
        spent.charge(&policy, &route("a"), &[Class::Tags].into(), at("02T12:00:00"));
        spent.charge(&policy, &route("b"), &[Class::Routing].into(), at("02T12:30:00"));
        for (owners, name, class, time, expected) in [
            (20, "c", Class::Routing, "02T12:59:59", Some("budget:share")),
            (21, "c", Class::Routing, "02T12:59:59", None),
            (20, "c", Class::Routing, "02T13:00:00", None),
            (20, "b", Class::Routing, "02T12:59:59", None),
            (20, "c", Class::Tags, "02T12:59:59", Some("budget:tags")),
            (20, "b", Class::Tags, "02T13:59:59", Some("budget:tags")),
            (0, "c", Class::Routing, "02T14:00:00", None),
            (20, "c", Class::Traffic, "02T17:59:59", None),
            (20, "c", Class::Traffic, "02T18:00:00", Some("budget:3")),
            (20, "b", Class::Traffic, "05T05:59:59", Some("budget:3")),
            (20, "c", Class::Traffic, "05T06:00:00", None),
        ] {
            let rule = spent.shortfall(&policy, owners, (&route(name), class), at(time)).map(|it| it.rule.to_string());
            assert_eq!(rule.as_deref(), expected, "{owners} {name} {class} {time}");
        }
    }
}
