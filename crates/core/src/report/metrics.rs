//! A report as CloudWatch's Embedded Metric Format. No dimension names a resource, so the cost has a bound.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Report;
use crate::{
    model::{Origin, Rule},
    time::elapsed,
};

const NAMESPACE: &str = "undrift";
/// The format's limit.
const VALUES_PER_RECORD: usize = 100;

#[derive(Clone, Copy, Debug)]
pub enum Measure {
    Count(&'static str, usize),
    Time(&'static str, Duration),
}

/// Each has an alarm.
const ALERTS: [(&[Rule], &str); 6] = [
    (&[Rule::BREAKER], "OpenBreakers"),
    (&[Rule::MASS_DRIFT], "MassDriftStop"),
    (&[Rule::BAD_POLICY], "BadPolicy"),
    (&[Rule::EXPIRING_HOLD], "ExpiringHolds"),
    (&[Rule::EXPIRED_HOLD], "ExpiredHolds"),
    (&[Rule::KEPT_MOVE, Rule::KEPT_DEAD_END], "KeptMoves"),
];

/// Each is to be written on a line of its own. The alarms of a `stack` with several clusters watch them all at once.
pub fn records(report: &Report, stack: Option<&str>, now: Timestamp) -> Vec<Value> {
    let Some(Origin { account, region, cluster }) = &report.origin else { return Vec::new() };
    let record = |name: &str, unit: &str, value: Value, beside_cluster: &[&[&str]]| {
        let of_stack = stack.map(|_| [&["Stack"], beside_cluster[0]].concat());
        let dimensions = beside_cluster.iter().map(|others| [&["Cluster"], *others].concat()).chain(of_stack);
        let metrics = json!([{"Name": name, "Unit": unit}]);
        let directive = json!({"Namespace": NAMESPACE, "Dimensions": Vec::from_iter(dimensions), "Metrics": metrics});
        let header = json!({"Timestamp": now.as_millisecond(), "CloudWatchMetrics": [directive]});
        let mut record = json!({"_aws": header, "Account": account, "Region": region, "Cluster": cluster, name: value});
        stack.into_iter().for_each(|stack| record["Stack"] = stack.into());
        record
    };
    let by_cluster = |name, unit, value| record(name, unit, value, &[&[]]);

    let mut records = Vec::from_iter(report.measures.iter().map(|measure| match *measure {
        Measure::Count(name, count) => by_cluster(name, "Count", count.into()),
        Measure::Time(name, time) => by_cluster(name, "Seconds", time.as_secs_f64().into()),
    }));

    for (rules, name) in ALERTS {
        let count = report.findings.iter().filter(|finding| rules.contains(&finding.rule)).count();
        records.extend((count > 0).then(|| by_cluster(name, "Count", count.into())));
    }

    let mut counts = BTreeMap::new();
    for finding in &report.findings {
        let class = finding.class.map_or("none".to_owned(), |class| class.to_string());
        *counts.entry((class, finding.outcome)).or_insert(0) += 1;
    }
    for ((class, outcome), count) in counts {
        let mut counted = record("Findings", "Count", count.into(), &[&["Outcome"], &["Class", "Outcome"]]);
        (counted["Class"], counted["Outcome"]) = (class.into(), outcome.to_string().into());
        records.push(counted);
    }

    let repairs = report.findings.iter().filter_map(|finding| finding.blame.changed_at.zip(finding.repaired_at));
    let times = Vec::from_iter(repairs.map(|(changed, repaired)| elapsed(changed, repaired).as_secs_f64()));
    records.extend(times.chunks(VALUES_PER_RECORD).map(|times| by_cluster("TimeToRepair", "Seconds", times.into())));
    records
}
