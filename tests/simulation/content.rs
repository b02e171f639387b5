//! Checks that a write sets only declared values, and that undrift had the evidence to make it. Pure.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    evidence::{Event, LastSeen, Reading, Verdict, verdict},
    history::{Actor, History, Observation},
    resources::{EXISTS, Key},
    writes::{Verb, Write},
};

/// What an invocation knew when it wrote.
pub struct KnownAtWrite<'a> {
    pub observation: &'a Observation,
    /// Its last read of AWS. It has to read the cluster after that.
    pub last_read: Timestamp,
}

pub fn violation(write: &Write, history: &History, known: &KnownAtWrite) -> Option<String> {
    let mut fields = write.fields.clone();
    if write.verb == Verb::Create {
        let is_set_apart = |key: &Key| key.is_target() || ["authPolicy", "idleTimeoutSeconds"].contains(&&*key.field);
        for key in history.now().declared.keys_at(&write.path).into_iter().filter(|key| !is_set_apart(key)) {
            fields.entry(key.field).or_default();
        }
    }
    // AWS takes an endpoint's two settings only together, so the write may repeat the other one as it was read.
    if let Some(written) = fields.get_mut("endpoints").filter(|_| write.verb == Verb::Update) {
        let key = Key::new(&write.path, "endpoints");
        let (declared, read) =
            (history.now().declared.value(&key), history.during(known.observation.from, known.last_read));
        let is_half = |live: &Value| {
            *written != *live && (0..3).all(|it| written[0][it] == declared[0][it] || written[0][it] == live[0][it])
        };
        if read.iter().any(|it| is_half(it.live.value(&key))) && !written[0].is_null() {
            *written = declared.clone();
        }
    }
    let mut fields = Vec::from_iter(fields.iter().map(|(field, value)| (Key::new(&write.path, field), value)));
    // A listener's ports cannot always be set without their protocol.
    fields.retain(|(key, value)| {
        write.verb != Verb::Update || key.field != "Protocol" || history.now().live.value(key) != *value
    });
    if fields.is_empty() {
        return Some(format!("8: wrote nothing new to {}", write.path));
    }
    fields.iter().find_map(|(key, value)| {
        Some(format!("{} at {key}", violation_in_field(write.verb, key, value, history, known)?))
    })
}

fn violation_in_field(verb: Verb, key: &Key, value: &Value, history: &History, known: &KnownAtWrite) -> Option<String> {
    let cluster = history.since(known.last_read);
    if verb == Verb::Create && key.is_absent_member(value) {
        let was_left_out = |seen: &LastSeen| key.is_absent_member(&seen.value);
        let is_as_last_seen = history.last_seen(key).iter().flatten().any(was_left_out);
        return (!is_as_last_seen).then(|| "1: left out an endpoint that it had seen".to_owned());
    }
    if !cluster.iter().any(|snapshot| snapshot.declared.value(key) == value) {
        return Some(format!("1: wrote {value}, which no current spec declares,"));
    }
    if verb == Verb::Create && value.is_null() {
        return None;
    }
    if key.field == EXISTS && history.snapshots.iter().all(|snapshot| snapshot.live.id(&key.path).is_none()) {
        return Some("4: created what never existed".to_owned());
    }
    let mut readings = history.readings(key, known.observation, cluster);
    readings.retain(|reading| reading.declared == *value && reading.live != *value);
    if readings.is_empty() {
        return Some("8: wrote what had not drifted".to_owned());
    }
    readings.retain(|it| it.origin != Actor::UntestedRelease || it.controller.is_tested || it.event != Event::None);
    if readings.is_empty() {
        return Some("1: undid what an untested release built".to_owned());
    }
    let possible = history.last_seen(key);
    let verdicts_on =
        |reading: &Reading| Vec::from_iter(possible.iter().map(|seen| verdict(key, seen.as_ref(), reading)));
    let verdicts = Vec::from_iter(readings.iter().flat_map(verdicts_on));
    let is_forbidden = verdicts.iter().all(|verdict| matches!(verdict, Verdict::Leave(_)));
    is_forbidden.then(|| format!("evidence: wrote against {:?}", verdicts[0]))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::history::tests::{at, observation, resources, seen_in_sync};

    #[test]
    fn a_write_has_to_say_what_is_declared_about_what_drifted() {
        let declared = json!({"service": {"authType": "AWS_IAM", "tag team": "shop"}, "rule": {"priority": 1}});
        let mut history = seen_in_sync(&declared);
        history.record(at(100), Actor::HandChange, |it| {
            it.live = Arc::new(resources(&json!({"service": {"tag team": "shop"}})))
        });
        history.record(at(100), Actor::Cluster, |it| {
            Arc::make_mut(&mut it.declared).0.extend(resources(&json!({"new rule": {}})).0);
        });
        let known = KnownAtWrite { observation: &observation(200), last_read: at(200) };
        for (verb, path, fields, expected) in [
            (Verb::Update, "service", json!({"authType": "AWS_IAM"}), ""),
            (Verb::Update, "service", json!({"authType": "NONE"}), "no current spec declares"),
            (Verb::Update, "service", json!({"tag ours": "yes"}), "no current spec declares"),
            (Verb::Update, "service", json!({"tag team": "shop"}), "had not drifted"),
            (Verb::Update, "service", json!({}), "nothing new"),
            (Verb::Delete, "service", json!({EXISTS: null}), "no current spec declares"),
            (Verb::Create, "rule", json!({EXISTS: true, "priority": 1}), ""),
            (Verb::Create, "rule", json!({EXISTS: true}), "no current spec declares"),
            (Verb::Create, "new rule", json!({EXISTS: true}), "never existed"),
        ] {
            let write = Write { verb, path: path.to_owned(), fields: serde_json::from_value(fields).unwrap() };
            let violation = violation(&write, &history, &known).unwrap_or_default();
            assert!(
                violation.contains(expected) && violation.is_empty() == expected.is_empty(),
                "{write:?}: {violation}"
            );
        }
    }
}
