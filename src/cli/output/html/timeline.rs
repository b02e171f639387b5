//! The period at a glance: a row each for changes, holds and gaps in the sweeps.

use jiff::Timestamp;
use maud::{Markup, html};
use undrift_core::text::plain;

use crate::cli::journal::events::Event;

const WIDTH: f64 = 1000.0;
const LABELS: f64 = 70.0;
const TICKS: u32 = 4;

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
        (LABELS + share.clamp(0.0, 1.0) * (WIDTH - LABELS - 10.0)).round()
    };
    html! {
        svg viewBox={"0 0 " (WIDTH) " 112"} role="img" aria-label="Timeline of changes, holds and gaps" {
            @for (row, name) in [(20, "Changes"), (46, "Holds"), (72, "Gaps")] {
                text x="0" y=(row + 4) { (name) }
                line x1=(LABELS) x2=(WIDTH - 10.0) y1=(row) y2=(row) {}
            }
            @for tick in 0..=TICKS {
                @let at = from + length.unsigned_abs() * tick / TICKS;
                @let anchor = match tick { 0 => "start", TICKS => "end", _ => "middle" };
                text x=(x(at)) y="102" text-anchor=(anchor) { (at.strftime("%F %H:%M")) }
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
