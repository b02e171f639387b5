//! The journal's differences, counted by actor, class and last outcome, and by day.

use std::{cmp::Reverse, collections::BTreeMap, iter};

use jiff::{civil::Date, tz::TimeZone};
use serde::Serialize;
use undrift_core::{
    model::json,
    text::{counted, for_csv_cell},
};

use super::history::csv_of;
use crate::cli::{journal::outcomes::LastOutcome, terminal};

const BAR_WIDTH: usize = 40;
/// Over a longer time, the chart leaves out the days with nothing.
const MAX_DAYS_IN_FULL: usize = 31;

#[derive(Serialize)]
pub struct Group<'a> {
    pub actor: &'a str,
    pub class: String,
    pub outcome: &'a str,
    pub count: usize,
}

impl Group<'_> {
    fn cells(&self) -> [String; 4] {
        [self.count.to_string(), self.outcome.to_owned(), self.class.clone(), self.actor.to_owned()]
    }
}

pub fn total(outcomes: &[LastOutcome]) -> String {
    let (differences, others): (Vec<_>, Vec<_>) = outcomes.iter().partition(|it| it.is_a_difference());
    let put_back = differences.iter().filter(|it| it.is_put_back()).count();
    let (all, rest) = (counted(differences.len(), "difference"), differences.len() - put_back);
    let others = (!others.is_empty()).then(|| format!(" {} left no new drift.", counted(others.len(), "other change")));
    format!("{all}, each counted by its last outcome: {put_back} put back, {rest} not.{}", others.unwrap_or_default())
}

/// The largest first.
pub fn groups<'a>(outcomes: &[LastOutcome<'a>]) -> Vec<Group<'a>> {
    let mut counts = BTreeMap::new();
    for outcome in outcomes {
        let class = outcome.class().map_or("none".to_owned(), |it| it.to_string());
        *counts.entry((outcome.actor, class, outcome.what())).or_insert(0) += 1;
    }
    let mut groups = Vec::from_iter(counts.into_iter().map(|((actor, class, outcome), count)| Group {
        actor,
        class,
        outcome,
        count,
    }));
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

/// In UTC.
fn by_day(outcomes: &[LastOutcome]) -> BTreeMap<Date, usize> {
    let mut days = BTreeMap::new();
    for outcome in outcomes {
        *days.entry(outcome.at.to_zoned_datetime(TimeZone::UTC).date()).or_insert(0) += 1;
    }
    if let (Some(first), Some(last)) = (days.keys().next().copied(), days.keys().next_back().copied()) {
        let all =
            Vec::from_iter(iter::successors(Some(first), |day| day.tomorrow().ok()).take_while(|day| *day <= last));
        all.iter().filter(|_| all.len() <= MAX_DAYS_IN_FULL).for_each(|day| _ = days.entry(*day).or_insert(0));
    }
    days
}

pub fn text(outcomes: &[LastOutcome]) -> String {
    let (groups, days) = (groups(outcomes), by_day(outcomes));
    let Some(&most) = days.values().max() else { return String::new() };
    let heading = ["COUNT", "OUTCOME", "CLASS", "ACTOR"].map(str::to_owned);
    let table = terminal::table(iter::once(heading).chain(groups.iter().map(Group::cells)));
    let bar = |(day, count): (&Date, &usize)| {
        [day.to_string(), count.to_string(), "#".repeat((count * BAR_WIDTH).div_ceil(most.max(BAR_WIDTH / 4)))]
    };
    let chart = terminal::table(iter::once(["DAY (UTC)", "COUNT", ""].map(str::to_owned)).chain(days.iter().map(bar)));
    format!("{table}\n{chart}\n{}\n", total(outcomes))
}

pub fn json_lines(outcomes: &[LastOutcome]) -> String {
    groups(outcomes).iter().map(|group| format!("{}\n", json(group))).collect()
}

pub fn csv(outcomes: &[LastOutcome]) -> String {
    let rows = groups(outcomes).into_iter().map(|group| group.cells().map(|cell| for_csv_cell(&cell)));
    csv_of(&Vec::from_iter(iter::once(["count", "outcome", "class", "actor"].map(str::to_owned)).chain(rows)))
}

#[cfg(test)]
mod tests {
    use undrift_core::model::Origin;

    use super::*;
    use crate::cli::journal::{events::Event, outcomes::last_outcomes};

    #[test]
    fn changes_are_counted_by_group_and_by_day_and_holds_are_not() {
        let origin = Origin { account: String::new(), region: String::new(), cluster: String::new() };
        let event = |day: u8, actor: &str, what: &str| Event {
            at: format!("2026-03-{day:02}T23:59:00Z").parse().unwrap(),
            actor: actor.to_owned(),
            what: what.to_owned(),
            change: (what != "hold").then(|| format!("{actor}{day}")),
            ..Event::default()
        };
        let events =
            [(1, "b", "repaired"), (1, "a", "held"), (3, "b", "repaired"), (3, "c", "change"), (9, "a", "hold")];
        let events = events.map(|(day, actor, what)| event(day, actor, what));
        let text = text(&last_outcomes(&Vec::from_iter(events.iter().map(|event| (&origin, event)))));
        let words =
            Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "))).join("|");
        let expected = "COUNT OUTCOME CLASS ACTOR|2 repaired none b|1 held none a|1 change none c||DAY (UTC) COUNT|\
                        2026-03-01 2 ########|2026-03-02 0|2026-03-03 2 ########||\
                        3 differences, each counted by its last outcome: 2 put back, 1 not. 1 other change left no new drift.";
        assert_eq!(words, expected);
    }
}
