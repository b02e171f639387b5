//! The journal's events as text, JSON Lines or CSV.

use serde::Serialize;
use serde_json::Value;
use undrift_core::{
    model::{Difference, Origin, json},
    text::{bare, for_csv_cell, plain},
};

use super::review::{self, BOLD, FAINT};
use crate::cli::{clusters::label, journal::events::Event};

const COLUMNS: [&str; 20] = [
    "owner",
    "what",
    "actor",
    "operation",
    "change",
    "changed_at",
    "seen_at",
    "repaired_at",
    "resource",
    "class",
    "field",
    "before",
    "after",
    "rule",
    "reason",
    "previous",
    "account",
    "region",
    "cluster",
    "recorded_at",
];

#[derive(Serialize)]
struct Export<'a> {
    #[serde(flatten)]
    origin: &'a Origin,
    #[serde(flatten)]
    event: &'a Event,
}

pub fn text(events: &[(&Origin, &Event)], names_clusters: bool) -> String {
    let mut text = String::new();
    for &(origin, event) in events {
        let Event { owner, what, actor, reason, at, .. } = event;
        let cluster = if names_clusters { format!("{}  ", label(origin)) } else { String::new() };
        text += &format!("{BOLD}{at:.0}  {}  {what}{BOLD:#}\n", plain(&(cluster + owner)));
        let call = event.operation.as_ref().zip(event.change.as_ref());
        let call = call.map(|(operation, change)| format!(", with {operation} (change {change})")).unwrap_or_default();
        text += &format!("  by {}\n", plain(&format!("{actor}{call}")));
        text.extend(event.resource.iter().map(|resource| format!("  {}\n", plain(&resource.to_string()))));
        text.extend(review::value_lines(&event.shown.differences).map(|line| line.styled()));
        text.extend(event.values_before().map(|line| format!("    {}\n", plain(&line))));
        let times = [("changed", event.changed_at), ("seen", event.seen_at), ("repaired", event.repaired_at)];
        let times = Vec::from_iter(times.iter().filter_map(|(what, at)| Some(format!("{what} {:.0}", (*at)?))));
        text.extend(event.seen_at.map(|_| format!("  {FAINT}{}{FAINT:#}\n", times.join(", "))));
        text += &format!("  {}\n\n", plain(reason));
    }
    text
}

pub fn json_lines(events: &[(&Origin, &Event)]) -> String {
    events.iter().map(|&(origin, event)| format!("{}\n", json(Export { origin, event }))).collect()
}

/// A row for each value that differed, with the names and the whole seconds of the text.
pub fn csv(events: &[(&Origin, &Event)]) -> String {
    let mut rows = vec![COLUMNS.map(str::to_owned)];
    for &(origin, event) in events {
        let (mut row, mut differences) = (json(Export { origin, event }), event.shown.differences.clone());
        let times = [("changed_at", event.changed_at), ("seen_at", event.seen_at), ("repaired_at", event.repaired_at)];
        for (column, at) in times.into_iter().chain([("recorded_at", Some(event.at))]) {
            row[column] = at.map(|at| format!("{at:.0}")).into();
        }
        // Such as a fixed response that came before new weights.
        let has_no_row = |(field, _): &(&String, &Value)| differences.iter().all(|it| it.field != **field);
        let only_earlier =
            event.shown.previous.iter().filter(has_no_row).map(|(field, _)| Difference::new(field, (), ()));
        differences.extend(Vec::from_iter(only_earlier));
        differences.extend(differences.is_empty().then(|| Difference::new("", (), ())));
        for Difference { field, desired, live } in differences {
            row["previous"] = event.shown.previous.get(&field).cloned().unwrap_or_default();
            (row["field"], row["before"], row["after"]) = (field.into(), desired, live);
            rows.push(COLUMNS.map(|column| match &row[column] {
                Value::Null => String::new(),
                value => for_csv_cell(&bare(value)),
            }));
        }
    }
    csv_of(&rows)
}

/// The cells are already safe for a spreadsheet.
pub fn csv_of<const N: usize>(rows: &[[String; N]]) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row)).expect("it writes to memory");
    String::from_utf8_lossy(&writer.into_inner().expect("it writes to memory")).into_owned()
}
