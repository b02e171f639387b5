//! The period at a glance: a row each for changes, holds and gaps in the sweeps.

use jiff::{Timestamp, tz::TimeZone};
use maud::{Markup, html};
use undrift_core::text::plain;

use crate::cli::journal::events::Event;

const WIDTH: f64 = 1000.0;
/// Room for the rows' names on the left, and for half of a tick's label on the right.
const MARGIN: f64 = 70.0;
const MAX_TICKS: usize = 8;
/// From a minute to a day.
const SECONDS_BETWEEN_TICKS: [i64; 8] = [60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86_400];

/// A mark for a change links to its row in the table, whose id is its position.
pub fn draw(
    changes: &[&Event],
    holds: &[(Timestamp, Timestamp)],
    gaps: &[(Timestamp, Timestamp)],
    unrecorded: &[(Timestamp, Timestamp)],
    (from, to): (Timestamp, Timestamp),
) -> Markup {
    let length = to.duration_since(from);
    let x = |at: Timestamp| {
        let share = at.duration_since(from).as_secs_f64() / length.as_secs_f64().max(1.0);
        (MARGIN + share.clamp(0.0, 1.0) * (WIDTH - 2.0 * MARGIN)).round()
    };
    html! {
        svg viewBox={"0 0 " (WIDTH) " 112"} role="img" aria-label="Timeline of changes, holds and gaps" {
            @for (row, name) in [(20, "Changes"), (46, "Holds"), (72, "Gaps")] {
                text x="0" y=(row + 4) { (name) }
                line x1=(MARGIN) x2=(WIDTH - MARGIN) y1=(row) y2=(row) {}
            }
            @for (at, label) in ticks(from, to) {
                line x1=(x(at)) x2=(x(at)) y1="6" y2="88" {}
                text x=(x(at)) y="102" text-anchor="middle" { (label) }
            }
            @for (row, class, spans) in [(40, "hold", holds), (66, "unrecorded", unrecorded), (66, "gap", gaps)] {
                @for (start, end) in spans {
                    rect class=(class) x=(x(*start)) y=(row) width=((x(*end) - x(*start)).max(2.0)) height="12" {
                        title { (format!("{start:.0} to {end:.0}")) }
                    }
                }
            }
            @for (position, event) in changes.iter().enumerate() {
                // A repair must not cover a change that was left in place.
                @let height = if event.repaired_at.is_some() { 14 } else { 26 };
                a href={"#change-" (position)} {
                    circle class=(event.what) cx=(x(event.at)) cy=(height) r="5" {
                        title { (plain(&format!("{:.0} {}: {}", event.at, event.owner, event.what))) }
                    }
                }
            }
        }
    }
}

/// At round times of UTC. A period that is too short to have one gets its start.
fn ticks(from: Timestamp, to: Timestamp) -> Vec<(Timestamp, String)> {
    let every = |seconds: i64| {
        let multiples =
            (from.as_second().div_euclid(seconds)..).map_while(move |it| Timestamp::from_second(it * seconds).ok());
        multiples.skip_while(move |at| *at < from).take_while(move |at| *at <= to)
    };
    let on_days = |days: &[i8], months_apart: i8| {
        let date = |at: &Timestamp| at.to_zoned_datetime(TimeZone::UTC).date();
        Vec::from_iter(
            every(86_400).filter(|at| days.contains(&date(at).day()) && (date(at).month() - 1) % months_apart == 0),
        )
    };
    let by_the_clock = SECONDS_BETWEEN_TICKS.map(|seconds| Vec::from_iter(every(seconds).take(MAX_TICKS + 1)));
    let by_the_calendar = [(&[1, 8, 15, 22][..], 1), (&[1, 15], 1), (&[1], 1), (&[1], 3), (&[1], 12)];
    let mut choices =
        by_the_clock.into_iter().chain(by_the_calendar.into_iter().map(|(days, months)| on_days(days, months)));
    let ticks = choices.find(|it| it.len() <= MAX_TICKS).filter(|it| !it.is_empty()).unwrap_or(vec![from]);
    let format = if ticks.iter().all(|at| at.as_second() % 86_400 == 0) { "%F" } else { "%F %H:%M" };
    ticks.into_iter().map(|at| (at, at.strftime(format).to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_at_round_times() {
        let labels = |from: &str, to: &str| {
            let [from, to] = [from, to].map(|it| format!("{it}Z").parse().unwrap());
            Vec::from_iter(ticks(from, to).into_iter().map(|(_, label)| label)).join(", ")
        };
        assert_eq!(labels("2026-07-01T10:03:07", "2026-07-01T10:13:00"), "2026-07-01 10:05, 2026-07-01 10:10");
        assert_eq!(labels("2026-07-01T10:03:07", "2026-07-01T10:03:09"), "2026-07-01 10:03");
        assert_eq!(labels("2026-07-01T10:03:07", "2026-07-04T10:03:07"), "2026-07-02, 2026-07-03, 2026-07-04");
        let quarter = "2026-07-01, 2026-07-15, 2026-08-01, 2026-08-15, 2026-09-01, 2026-09-15";
        assert_eq!(labels("2026-07-01T00:00:00", "2026-09-30T23:59:59"), quarter);
        assert_eq!(
            labels("2025-08-26T10:00:00", "2026-09-30T10:00:00"),
            "2025-10-01, 2026-01-01, 2026-04-01, 2026-07-01"
        );
    }
}
