//! How many of a NodePool's nodes its budgets let Karpenter replace for drift. Pure.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use undrift_core::policy::{Allowance, Schedule};

use super::objects::{self, Pool};

/// Windows that overlap for this many in a row are taken to have no end.
const MOST_WINDOWS: usize = 1000;

pub struct Budget {
    description: String,
    nodes: Allowance,
    window: Option<(Schedule, Duration)>,
}

/// Those that apply to drift. One that is malformed, whatever it applies to, blocks everything.
pub struct Budgets(Vec<Budget>);

impl Budgets {
    pub fn of(pool: &Pool) -> Self {
        let default = [objects::Budget::default()];
        let applying = pool.spec.disruption.budgets.as_deref().unwrap_or(&default).iter().filter_map(|written| {
            let Some(budget) = read(written) else {
                let description = "a malformed budget".to_owned();
                return Some(Budget { description, nodes: Allowance::Count(0), window: None });
            };
            written.reasons.as_ref().is_none_or(|reasons| reasons.iter().any(|it| it == "Drifted")).then_some(budget)
        });
        Self(applying.collect())
    }

    /// The active one that allows the fewest of `nodes`, and how many that is.
    pub fn tightest(&self, nodes: usize, now: Timestamp) -> Option<(&Budget, usize)> {
        let is_open = |(schedule, lasting): &(Schedule, Duration)| schedule.fired_within(*lasting, now);
        let active = self.0.iter().filter(|it| it.window.as_ref().is_none_or(is_open));
        active.map(|budget| (budget, budget.nodes.of(nodes))).min_by_key(|(_, allowed)| *allowed)
    }

    /// When they next allow more than `busy` of `nodes`, if they ever do.
    pub fn opens_at(&self, nodes: usize, busy: usize, mut now: Timestamp) -> Option<Timestamp> {
        for _ in 0..MOST_WINDOWS {
            let Some((budget, _)) = self.tightest(nodes, now).filter(|(_, allowed)| *allowed <= busy) else {
                return Some(now);
            };
            let (schedule, lasting) = budget.window.as_ref()?;
            now = schedule.last_fired(now)? + *lasting;
        }
        None
    }
}

fn read(written: &objects::Budget) -> Option<Budget> {
    let nodes = written.nodes.as_deref().unwrap_or("10%");
    let (description, window) = match (&written.schedule, &written.duration) {
        (None, None) => (format!("the budget of {nodes}"), None),
        (Some(schedule), Some(lasting)) if is_plain_cron(schedule) => {
            let window =
                (Schedule::try_from(schedule.replace("@midnight", "@daily")).ok()?, objects::duration(lasting)?);
            (format!("the budget of {nodes} for {lasting} from \"{schedule}\""), Some(window))
        }
        _ => return None,
    };
    Some(Budget { description, nodes: Allowance::try_from(nodes.to_owned()).ok()?, window })
}

/// Karpenter's parser has no `L`, `W` or `#`, and no 7 for Sunday.
fn is_plain_cron(schedule: &str) -> bool {
    let is_name = |word: &str| word.len() == 3 && word.chars().all(char::is_alphabetic);
    let is_plain = |word: &str| is_name(word) || word.chars().all(|it| it.is_ascii_digit() || "*?".contains(it));
    let weekdays = schedule.split_whitespace().nth(4).unwrap_or_default();
    let has_a_seventh = weekdays.split(',').any(|part| part.split('/').take(1).any(|days| days.contains('7')));
    schedule.starts_with('@') || (schedule.split([' ', ',', '-', '/']).all(is_plain) && !has_a_seventh)
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Wednesday.
    const NOON: &str = "2026-01-07T12:00:00Z";

    fn budgets(yaml: &str) -> Budgets {
        Budgets::of(&serde_saphyr::from_str(&format!("spec: {{disruption: {{budgets: {yaml}}}}}")).unwrap())
    }

    #[test]
    fn the_tightest_active_budget_for_drift_wins() {
        for (yaml, nodes, allowed) in [
            ("null", 21, Some(3)),
            ("[]", 21, None),
            ("[{nodes: '20%'}]", 19, Some(4)),
            ("[{nodes: '1%'}]", 1, Some(1)),
            ("[{nodes: '0%'}]", 50, Some(0)),
            ("[{nodes: '20%'}, {nodes: '5'}]", 40, Some(5)),
            ("[{nodes: '0', reasons: [Empty, Underutilized]}, {nodes: '2', reasons: [Drifted]}]", 9, Some(2)),
            ("[{nodes: '0', schedule: '0 9 * * mon-fri', duration: 8h}, {nodes: '3'}]", 9, Some(0)),
            ("[{nodes: '0', schedule: '0 9 * * sat,sun', duration: 8h}, {nodes: '3'}]", 9, Some(3)),
            ("[{nodes: '0', schedule: '@daily', duration: 12h}]", 9, None),
            ("[{nodes: '0', schedule: '@midnight', duration: 12h1m0s}]", 9, Some(0)),
            ("[{nodes: '0', schedule: '0 12 * * *', duration: 1m}]", 9, Some(0)),
            ("[{nodes: '2', schedule: '0 0/6 * * *', duration: 1m}]", 9, Some(2)),
            ("[{nodes: '5', schedule: '0 9 * * 6-7', duration: 1h}]", 9, Some(0)),
            ("[{nodes: '5', schedule: '0 9 L * *', duration: 1h}]", 9, Some(0)),
            ("[{nodes: '5', schedule: '0 25 * * *', duration: 1h, reasons: [Empty]}]", 9, Some(0)),
        ] {
            assert_eq!(budgets(yaml).tightest(nodes, NOON.parse().unwrap()).map(|it| it.1), allowed, "{yaml}");
        }
    }

    #[test]
    fn it_opens_when_no_window_that_allows_nothing_is_left() {
        let office = "{nodes: '0', schedule: '0 9 * * *', duration: 8h}";
        for (yaml, opens) in [
            (format!("[{office}]"), Some("2026-01-07T17:00:00Z")),
            (
                format!("[{office}, {{nodes: '0', schedule: '0 16 * * wed', duration: 20h}}]"),
                Some("2026-01-08T17:00:00Z"),
            ),
            (format!("[{office}, {{nodes: '0'}}]"), None),
            ("[{nodes: '0', schedule: '@hourly', duration: 1h}]".to_owned(), None),
        ] {
            let found = budgets(&yaml).opens_at(9, 0, NOON.parse().unwrap());
            assert_eq!(found.map(|at| at.to_string()).as_deref(), opens, "{yaml}");
        }
    }
}
