//! What a draft policy would have done, as text or JSON.

use std::{collections::BTreeMap, iter};

use serde_json::{Value, json};
use undrift_core::{
    forecast::{Forecast, WouldBe},
    model::json,
    text::{counted, shortened},
};

use crate::cli::terminal;

const CELL_BYTES: usize = 48;

fn counts(forecasts: &[Forecast]) -> BTreeMap<WouldBe, usize> {
    let all = [WouldBe::Reverted, WouldBe::Kept, WouldBe::Ignored, WouldBe::Reported, WouldBe::Deferred];
    all.map(|kind| (kind, forecasts.iter().filter(|it| it.would_be == kind).count())).into()
}

pub fn text(forecasts: &[Forecast]) -> String {
    let heading = ["WHEN", "WOULD BE", "RULE", "OWNER", "WHAT", "ACTOR"].map(str::to_owned);
    let row = |Forecast { seen_at, would_be, finding }: &Forecast| {
        let fields = Vec::from_iter(finding.shown_differences().into_iter().map(|it| it.field)).join(", ");
        let what = match (finding.drift, &finding.resource) {
            (Some(state), Some(resource)) if state != undrift_core::model::State::Modified => {
                format!("{state}: {}", resource.last_segment())
            }
            _ => fields,
        };
        let at = format!("{:.0}", finding.blame.changed_at.unwrap_or(*seen_at));
        [
            at,
            would_be.to_string(),
            finding.rule.to_string(),
            finding.owner.to_string(),
            shortened(&what, CELL_BYTES),
            finding.blame.actor.clone(),
        ]
    };
    let table = if forecasts.is_empty() {
        String::new()
    } else {
        terminal::table(iter::once(heading).chain(forecasts.iter().map(row))) + "\n"
    };
    let counts = Vec::from_iter(counts(forecasts).iter().map(|(kind, count)| format!("{count} {kind}"))).join(", ");
    format!("\n{table}Enforce mode with this policy, on {}: {counts}.\n", counted(forecasts.len(), "difference"))
}

pub fn json_of(forecasts: &[Forecast]) -> Value {
    let item = |Forecast { seen_at, would_be, finding }: &Forecast| {
        let mut item = json(finding);
        (item["seen_at"], item["would_be"]) = (json(seen_at), json(would_be));
        item
    };
    json!({"version": 1, "counts": counts(forecasts), "forecasts": Value::from_iter(forecasts.iter().map(item))})
}
