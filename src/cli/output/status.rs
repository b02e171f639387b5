//! The status screen: for each stack, a row for each cluster, and then the names behind the numbers.

use anstyle::Style;
use jiff::Timestamp;
use undrift_core::{
    model::Origin,
    policy::Hold,
    text::{counted, plain},
};

use super::review::{RED, YELLOW, heading};
use crate::cli::{
    status::{ClusterStatus, Controller, Owners},
    terminal,
};

const COLUMNS: [&str; 10] =
    ["CLUSTER", "MODE", "FULL SWEEP", "OWNERS", "DRIFT", "HOLDS", "KEPT MOVES", "BREAKERS", "STOP", "CONTROLLERS"];
const UNKNOWN: &str = "?";
/// More would not leave room for the other clusters.
const NAMES_SHOWN: usize = 3;

pub fn text(clusters: &[(Origin, ClusterStatus)]) -> String {
    let mut clusters = Vec::from_iter(clusters);
    clusters.sort_by_key(|it| stack_of(it));
    Vec::from_iter(clusters.chunk_by(|a, b| stack_of(a) == stack_of(b)).map(stack_text)).join("\n")
}

fn stack_of((origin, status): &(Origin, ClusterStatus)) -> [&str; 3] {
    [&origin.account, &origin.region, &status.stack]
}

fn stack_text(clusters: &[&(Origin, ClusterStatus)]) -> String {
    let [account, region, stack] = stack_of(clusters[0]);
    let dead_letters = match clusters[0].1.dead_letters {
        Some(0) => "no dead letters".to_owned(),
        Some(count) => format!("{}; `undrift doctor` says how to replay", counted(count as usize, "dead letter")),
        None => "dead letters unknown".to_owned(),
    };
    let rows = clusters.iter().map(|(origin, status)| row(&origin.cluster, status));
    let mut text = heading(&format!("Stack {stack} ({account}, {region}): {dead_letters}"));
    text += &terminal::table([COLUMNS.map(str::to_owned)].into_iter().chain(rows));
    let mut details = String::new();
    for (origin, status) in clusters {
        let line =
            |style: Style, text: String| format!("{style}{}:{style:#} {}\n", plain(&origin.cluster), plain(&text));
        details.extend(remarks(status).into_iter().map(|remark| line(YELLOW, remark)));
        details.extend(status.unknown.iter().map(|what| line(RED, format!("unknown: {what}"))));
    }
    if details.is_empty() { text } else { format!("{text}\n{details}") }
}

fn row(cluster: &str, status: &ClusterStatus) -> [String; 10] {
    let mode = match status.mode.zip(status.sweep_mode) {
        Some((mode, sweep_mode)) if mode != sweep_mode => Some(format!("{mode} on events")),
        _ => status.mode.map(str::to_owned),
    };
    let was_table_read = status.holds.is_some();
    let cells = [
        Some(cluster.to_owned()),
        mode,
        status.sweep_age_seconds.map(age).or(was_table_read.then(|| "never".to_owned())),
        status.owners.map(|count| count.to_string()),
        count(&status.open_drift),
        status.holds.as_ref().map(|holds| holds.len().to_string()),
        status.kept_moves.as_ref().map(|kept| kept.iter().map(|it| it.kept_moves.len()).sum::<usize>().to_string()),
        count(&status.open_breakers),
        status.mass_drift_stops.as_ref().map(|stops| if stops.is_empty() { "no" } else { "YES" }.to_owned()),
        status.controllers.as_deref().map(releases),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| UNKNOWN.to_owned()))
}

fn count(Owners { count, owners }: &Owners) -> Option<String> {
    count.map(|count| count.to_string()).or((!owners.is_empty()).then(|| format!("{}+", owners.len())))
}

fn age(seconds: u64) -> String {
    match seconds / 60 {
        0 => "<1m ago".to_owned(),
        minutes @ ..120 => format!("{minutes}m ago"),
        minutes @ ..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

fn releases(controllers: &[Controller]) -> String {
    let short = |Controller { domain, release }: &Controller| {
        format!("{domain} {}{}", release.release().unwrap_or(UNKNOWN), if release.tested { "" } else { " (untested)" })
    };
    if controllers.is_empty() { "none".to_owned() } else { Vec::from_iter(controllers.iter().map(short)).join(", ") }
}

fn remarks(status: &ClusterStatus) -> Vec<String> {
    let held = |hold: &Hold| match hold.has_expired(Timestamp::now()) {
        true => format!("{} (expired)", hold.scope),
        false if hold.kept_change.is_some() => format!("{} until {:.0}, by `undrift keep`", hold.scope, hold.until),
        false if hold.classes.is_empty() => format!("{} until {:.0}", hold.scope, hold.until),
        false => format!("{} ({}) until {:.0}", hold.scope, hold.class_list(), hold.until),
    };
    let lists = [
        some_of("drift", status.open_drift.owners.iter().map(ToString::to_string)),
        some_of("held", status.holds.iter().flatten().map(held)),
        some_of("kept moves", status.kept_moves.iter().flatten().map(|hold| hold.scope.to_string())),
        some_of("open breakers", status.open_breakers.owners.iter().map(ToString::to_string)),
    ];
    let stops = status.mass_drift_stops.iter().flatten().map(|stop| format!("mass-drift stop: {}", stop.reason()));
    let overdue =
        (status.is_sweep_overdue == Some(true)).then(|| "the sweep is overdue; run `undrift doctor`".to_owned());
    lists.into_iter().flatten().chain(stops).chain(overdue).chain(status.obstacles.iter().cloned()).collect()
}

fn some_of(what: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let mut names = Vec::from_iter(names);
    let more = names.len().saturating_sub(NAMES_SHOWN);
    names.truncate(NAMES_SHOWN);
    names.extend((more > 0).then(|| format!("and {more} more")));
    (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")))
}
