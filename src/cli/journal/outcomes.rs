//! What became of each difference in the end. The journal has an event for every step on the way.

use std::collections::BTreeMap;

use jiff::Timestamp;
use undrift_core::{
    model::{Class, Origin, Outcome, Rule},
    time::CLOCK_SKEW,
};

use super::events::Event;

pub struct LastOutcome<'a> {
    /// Of its first event.
    pub at: Timestamp,
    pub actor: &'a str,
    /// Of all its events.
    pub people: Vec<&'a str>,
    change: Option<&'a String>,
    latest: &'a Event,
}

/// `events` are in order of time.
pub fn last_outcomes<'a>(events: &[(&Origin, &'a Event)]) -> Vec<LastOutcome<'a>> {
    let mut by_resource = BTreeMap::<_, Vec<LastOutcome>>::new();
    for &(origin, event) in events.iter().filter(|(_, event)| event.is_a_change()) {
        let earlier = by_resource.entry((origin, &event.owner, &event.resource, event.class)).or_default();
        match earlier.iter_mut().rfind(|it| it.goes_on_with(event)) {
            Some(earlier) => earlier.add(event),
            None => earlier.push(LastOutcome::new(event)),
        }
    }
    by_resource.into_values().flatten().collect()
}

impl<'a> LastOutcome<'a> {
    fn new(event: &'a Event) -> Self {
        let Event { at, actor, change, .. } = event;
        Self { at: *at, actor, people: event.people().collect(), change: change.as_ref(), latest: event }
    }

    pub fn what(&self) -> &'a str {
        &self.latest.what
    }

    pub fn class(&self) -> Option<Class> {
        self.latest.class
    }

    /// As opposed to a change that left no drift.
    pub fn is_a_difference(&self) -> bool {
        self.what() != "change"
    }

    pub fn is_put_back(&self) -> bool {
        [Outcome::Repaired, Outcome::Replaced].iter().any(|it| it.to_string() == self.what())
    }

    fn goes_on_with(&self, event: &Event) -> bool {
        let latest = self.latest;
        let shares_a_value = latest.differences.is_empty()
            || event.differences.is_empty()
            || event
                .differences
                .iter()
                .any(|it| latest.differences.iter().any(|own| (&own.field, &own.live) == (&it.field, &it.live)));
        // A later call that set the same value again has taken the first one's place in the findings.
        let follows_a_hold = event.was_held || has_rule(event, &Rule::EXPIRED_HOLD);
        if shares_a_value && follows_a_hold && self.what() == Outcome::Held.to_string() {
            return true;
        }
        if let Some(own) = self.change {
            return shares_a_value && event.change.as_ref() == Some(own);
        }
        // A finding that stands is recorded once, so the same one again is about drift that had gone and come back.
        let is_repeated = (&latest.what, &latest.rule) == (&event.what, &event.rule) && event.change.is_none();
        let is_a_later_change = event.changed_at.is_some_and(|at| at > self.at + CLOCK_SKEW);
        let is_about_the_revert = has_rule(event, &Rule::KEPT_BY_REQUEST) || has_rule(event, &Rule::LATE_EVENT);
        shares_a_value && !is_repeated && !is_a_later_change && (is_about_the_revert || !self.is_put_back())
    }

    fn add(&mut self, event: &'a Event) {
        if self.change.is_none() && event.change.is_some() {
            self.actor = &event.actor;
        }
        self.people.extend(event.people());
        self.change = event.change.as_ref().or(self.change);
        let is_a_failed_keep = has_rule(event, &Rule::KEPT_BY_REQUEST) && event.what == Outcome::Failed.to_string();
        // After either of these, the revert still stands.
        if !has_rule(event, &Rule::LATE_EVENT) && !is_a_failed_keep {
            self.latest = event;
        }
    }
}

fn has_rule(event: &Event, rule: &Rule) -> bool {
    event.rule.as_ref() == Some(rule)
}

#[cfg(test)]
mod tests {
    use undrift_core::model::{Difference, Path, parsed};

    use super::*;

    /// Each event is `WHAT RULE CHANGE DIAL`. A change's id is its actor too, and `?` is none. `late` is made an hour later.
    fn outcomes(events: &[&str]) -> Vec<String> {
        let origin = Origin { account: String::new(), region: String::new(), cluster: String::new() };
        let event = |text: &&str| {
            let [what, rule, change, dial] = Vec::from_iter(text.split(' ')).try_into().unwrap();
            Event {
                what: what.to_owned(),
                rule: parsed(&rule.into()),
                actor: change.to_owned(),
                change: (change != "?").then(|| change.to_owned()),
                changed_at: (change == "late").then(|| Timestamp::from_second(3600).unwrap()),
                resource: Some(Path::root("group")),
                differences: vec![Difference::new("dial", "100", dial)],
                ..Event::default()
            }
        };
        let events = Vec::from_iter(events.iter().map(event));
        let outcomes = last_outcomes(&Vec::from_iter(events.iter().map(|event| (&origin, event))));
        outcomes.iter().map(|it| format!("{} {}", it.what(), it.actor)).collect()
    }

    #[test]
    fn the_steps_of_one_difference_count_once() {
        assert_eq!(outcomes(&["repaired default a 0", "held keep a 0"]), ["held a"]);
        assert_eq!(outcomes(&["repaired default ? 0", "held keep ? 0", "repaired default ? 0"]), ["repaired ?"]);
        assert_eq!(outcomes(&["repaired default ? 0", "reported late-event a 0"]), ["repaired a"]);
        assert_eq!(outcomes(&["reported mode ? 0", "reported mode a 0", "repaired person:b a 0"]), ["repaired a"]);
        assert_eq!(outcomes(&["held hold a 0", "held expired-hold b 0", "repaired default b 0"]), ["repaired a"]);
        assert_eq!(outcomes(&["repaired default a 0", "failed keep a 0"]), ["repaired a"]);
    }

    #[test]
    fn a_change_that_is_made_again_counts_again() {
        assert_eq!(outcomes(&["repaired default a 0", "held kept-move b 0"]), ["repaired a", "held b"]);
        assert_eq!(outcomes(&["repaired default ? 0", "held kept-move ? 0"]), ["repaired ?", "held ?"]);
        assert_eq!(outcomes(&["reported mode ? 0", "reported mode ? 0"]), ["reported ?"; 2]);
        assert_eq!(outcomes(&["reported mode a 0", "reported mode ? 0"]), ["reported a", "reported ?"]);
        assert_eq!(outcomes(&["reported mode ? 0", "reported mode late 0"]), ["reported ?", "reported late"]);
        assert_eq!(outcomes(&["reported mode ? 0", "held hold ? 50"]), ["reported ?", "held ?"]);
    }
}
