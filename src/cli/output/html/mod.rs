//! The journal as one page for an auditor or a post-mortem. It has no script, and loads nothing.

mod timeline;

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use undrift_core::{
    model::{Difference, Origin},
    policy::Period,
    text::plain,
};

use super::summary;
use crate::cli::{
    arguments::History,
    clusters::{Results, label, left_out_label},
    journal::{Record, events::Event, outcomes::LastOutcome},
};

type Events<'a> = [(&'a Origin, &'a Event)];

pub fn page(
    results: &Results<Record>,
    events: &Events,
    outcomes: &[LastOutcome],
    arguments: &History,
    namespace: Option<&str>,
    now: Timestamp,
) -> String {
    let of_all = |part: fn(&Record) -> &Vec<Event>| {
        Vec::from_iter(results.done.iter().flat_map(|(origin, record)| part(record).iter().map(move |it| (origin, it))))
    };
    let (holds, gaps) = (of_all(|record| &record.holds), of_all(|record| &record.gaps));
    let is_listed_apart = |event: &Event| event.hold.is_some() || event.what == "gap";
    let (changes, others): (Vec<_>, Vec<_>) =
        events.iter().copied().filter(|(_, it)| !is_listed_apart(it)).partition(|(_, it)| it.is_a_change());
    let first = [events, &holds, &gaps].concat().iter().map(|(_, event)| event.at).min();
    let to = arguments.period.until.map_or(now, |until| until.min(now));
    let from = arguments.period.since.or(first).unwrap_or(to).min(to);

    let spans = |events: &Events| Vec::from_iter(events.iter().filter_map(|it| Some((it.1.at, end_of(it, events)?))));
    // An empty page must not read as a clean record.
    let unrecorded = Vec::from_iter(results.done.iter().filter_map(|(origin, record)| {
        let end = record.kept.recorded_since.map_or(to, |start| start.max(record.kept.since).min(to));
        (from < end).then_some((origin, end))
    }));
    let unrecorded_spans = Vec::from_iter(unrecorded.iter().map(|(_, end)| (from, *end)));
    let marks = Vec::from_iter(changes.iter().map(|(_, event)| *event));
    let place = |origin: &Origin| html! { @if results.is_several { small { (plain(&label(origin))) } } };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "undrift: changes from " (from.strftime("%F")) " to " (to.strftime("%F")) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Changes made outside Kubernetes" }
                p { "These are the differences that undrift found between AWS and what Kubernetes declared, and what became of each." }
                dl {
                    dt { "Clusters" }
                    dd { (plain(&Vec::from_iter(results.done.iter().map(|(origin, _)| label(origin))).join(", "))) }
                    dt { "Period" } dd { (time(from)) " to " (time(to)) }
                    dt { "Filters" } dd { (plain(&filters(arguments, namespace))) }
                    dt { "Written" } dd { (time(now)) " by undrift " (env!("CARGO_PKG_VERSION")) }
                }
                @for warning in warnings(results, arguments) { p.warning { (plain(&warning)) } }
                @for (origin, end) in &unrecorded { p.warning { (not_on_record(origin, from, *end)) } }

                h2 { "Timeline" }
                (timeline::draw(&marks, &spans(&holds), &spans(&gaps), &unrecorded_spans, (from, to)))
                p.legend {
                    @for what in BTreeSet::from_iter(marks.iter().map(|it| &it.what)) { span class=(what) { "● " (what) } " " }
                    @for (class, name) in [("hold", "hold"), ("gap", "gap"), ("unrecorded", "no record")] {
                        span class=(class) { "▬ " (name) } " "
                    }
                }

                h2 { "Summary" }
                p { (summary::total(outcomes)) " " (repair_times(&marks)) }
                (table("summary", &["Count", "Outcome", "Class", "Actor"], summary::groups(outcomes).iter().map(|group| html! {
                    tr { td { (group.count) } td { (word(group.outcome)) } td { (group.class) } td { (plain(group.actor)) } }
                })))

                h2 { "Changes" }
                p {
                    "A difference has a row for each outcome, such as a revert and then a decision to keep it. "
                    "Lines with - are what Kubernetes declared, and lines with + what undrift found in AWS."
                }
                (table("changes", &["When", "Resource and values", "Actor", "Outcome", "Time to repair"],
                    changes.iter().enumerate().map(|(position, (origin, event))| change(position, event, place(origin)))))

                h2 { "Holds" }
                p { "Under a hold, undrift leaves a change in place and reports it as held. It keeps a traffic move that looks deliberate in the same way, with no set end." }
                (table("holds", &["When", "What", "Scope", "By", "Until", "Reason"], holds.iter().map(|(origin, event)| hold(event, place(origin)))))

                h2 { "Gaps in sweep coverage" }
                p { "A sweep reads every resource. In a gap, undrift may have missed a change whose event did not reach it." }
                @for (origin, end) in &unrecorded { p.warning { (not_on_record(origin, from, *end)) } }
                @if unrecorded.is_empty() || !gaps.is_empty() {
                    (table("gaps", &["From", "Cause"], gaps.iter().map(|(origin, gap)| html! {
                        tr { td { (time(gap.at)) (place(origin)) } td { (plain(&gap.reason)) } }
                    })))
                }

                h2 { "Other findings" }
                p { "These are about no single resource, as when undrift could not read an owner." }
                (table("others", &["When", "Owner", "Outcome", "Reason"], others.iter().map(|(origin, event)| html! {
                    tr {
                        td { (time(event.at)) } td { (plain(&event.owner)) (place(origin)) }
                        td { (word(&event.what)) } td { (plain(&event.reason)) }
                    }
                })))
            }
        }
    };
    page.into_string() + "\n"
}

/// A hold ends early if it is released.
fn end_of((origin, event): &(&Origin, &Event), all: &Events) -> Option<Timestamp> {
    let scope = |event: &Event| event.hold.as_ref().map(|hold| hold.scope.clone());
    let releases = all
        .iter()
        .filter(|(own, it)| own == origin && it.what == "release" && it.at >= event.at && scope(it) == scope(event));
    releases.map(|(_, release)| release.at).chain([event.until?]).min()
}

fn filters(History { owner, actor, outcomes, classes, .. }: &History, namespace: Option<&str>) -> String {
    let classes = Vec::from_iter(classes.iter().map(ToString::to_string)).join(", ");
    let all = [("owner", owner.as_deref()), ("namespace", namespace), ("actor", actor.as_deref())];
    let all = all.map(|(name, value)| (name, value.unwrap_or_default().to_owned()));
    let given =
        all.into_iter().chain([("outcome", outcomes.join(", ")), ("class", classes)]).filter(|(_, it)| !it.is_empty());
    let text = Vec::from_iter(given.map(|(name, value)| format!("{name} {value}"))).join("; ");
    if text.is_empty() { "none".to_owned() } else { text }
}

/// The page is read without the terminal that these also go to.
fn warnings(results: &Results<Record>, arguments: &History) -> Vec<String> {
    let mut warnings = Vec::from_iter(
        results.left_out().map(|(word, it)| format!("{} is missing ({word}): {}", left_out_label(it), it.reason)),
    );
    for (origin, Record { kept, .. }) in &results.done {
        warnings.extend(kept.warning(&arguments.period).map(|it| format!("In {}, {it}.", origin.cluster)));
    }
    warnings
}

fn not_on_record(origin: &Origin, from: Timestamp, to: Timestamp) -> Markup {
    html! {
        "In " (plain(&origin.cluster)) ", no sweep is on record from " (time(from)) " to " (time(to)) ". "
        "undrift may not have been running then, so changes from that time may be missing."
    }
}

fn repair_times(changes: &[&Event]) -> String {
    let mut times =
        Vec::from_iter(changes.iter().filter(|event| !event.was_held).filter_map(|event| event.time_to_repair()));
    times.sort_unstable();
    let Some(longest) = times.last() else { return String::new() };
    let (median, longest) = (seconds(times[times.len() / 2]), seconds(*longest));
    format!("For reverts that no hold delayed, the median time to repair was {median}, and the longest {longest}.")
}

/// CloudTrail gives no fractions.
fn seconds(time: Duration) -> String {
    Period(Duration::from_secs(time.as_secs_f64().ceil() as u64)).to_string()
}

fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%F %T")) " UTC" } }
}

fn actor(arn: &str) -> Markup {
    let name = arn.split_once('/').map_or(arn, |(_, name)| name);
    html! { (plain(name)) @if name != arn { small { (plain(arn)) } } }
}

fn word(what: &str) -> Markup {
    html! { span class={"word " (what)} { (what) } }
}

fn table(id: &str, headings: &[&str], rows: impl ExactSizeIterator<Item = Markup>) -> Markup {
    if rows.len() == 0 {
        return html! { p id=(id) { "None on record." } };
    }
    html! { table id=(id) { thead { tr { @for heading in headings { th { (heading) } } } } tbody { @for row in rows { (row) } } } }
}

fn change(position: usize, event: &Event, place: Markup) -> Markup {
    html! {
        tr id={"change-" (position)} {
            td { (time(event.at)) @if let (Some(at), Some(_)) = (event.changed_at, event.seen_at) { small { "changed " (time(at)) } } }
            td {
                strong { (plain(&event.owner)) } (place)
                @if let Some(resource) = &event.resource { small { (plain(&resource.to_string())) } }
                @for (sign, line) in event.shown.differences.iter().flat_map(Difference::signed_lines) {
                    code class=(if sign == '-' { "declared" } else { "live" }) { (sign) " " (plain(&line)) }
                }
                @for line in event.values_before() { code { (plain(&line)) } }
            }
            td {
                (actor(&event.actor))
                @if let (Some(operation), Some(id)) = (&event.operation, &event.change) { small { (plain(&format!("{operation}, event {id}"))) } }
            }
            td { (word(&event.what)) @if let Some(class) = event.class { " (" (class) ")" } small { (plain(&event.reason)) } }
            td { @if let Some(time) = event.time_to_repair() { (seconds(time)) @if event.was_held { small { "including the time held" } } } }
        }
    }
}

fn hold(event: &Event, place: Markup) -> Markup {
    html! {
        @if let Some(hold) = &event.hold {
            tr {
                td { (time(event.at)) }
                td { (word(&event.what)) }
                td { (plain(&hold.scope.to_string())) (place) small { (hold.class_list()) } }
                td { (actor(&event.actor)) }
                td { @if let Some(until) = event.until { (time(until)) } }
                td { @if event.what == "release" { "It had been set for this reason: " } (plain(&hold.reason)) }
            }
        }
    }
}
