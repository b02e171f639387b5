//! Every member of every item that version 1 stored is read, and written again under the same name.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use undrift_accelerator::Accelerators;
use undrift_core::{
    domain::DomainModel,
    model::{Change, Owner, json},
    policy::{Hold, Spent, Stop},
    record::OwnerRecord,
    report::Notification,
    sweep::{SweepCycle, SweepPosition},
};
use undrift_lattice::Lattice;
use undrift_platform::store::{Entry, Lease};

const VERSION_1: &str = include_str!("../fixtures/stored/version-1.jsonl");

fn rewritten<T: Serialize + DeserializeOwned>(body: &str) -> Value {
    json(serde_json::from_str::<T>(body).unwrap())
}

/// The places in `stored` that `again` lacks or has changed. It may have more.
fn lost(stored: &Value, again: &Value, place: &str) -> Vec<String> {
    let members: Vec<(String, &Value)> = match stored {
        Value::Object(members) if again.is_object() => members.iter().map(|(name, it)| (name.clone(), it)).collect(),
        Value::Array(items) if again.is_array() => {
            items.iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect()
        }
        _ => return Vec::from_iter((stored != again).then(|| place.to_owned())),
    };
    let lost_under = |(name, member): (String, &Value)| {
        let place = format!("{place}/{name}");
        match again.get(&name).or_else(|| again.get(name.parse::<usize>().ok()?)) {
            Some(again) => lost(member, again, &place),
            None => vec![place],
        }
    };
    members.into_iter().flat_map(lost_under).collect()
}

#[test]
fn no_member_of_a_table_of_version_1_is_lost() {
    let mut kinds = BTreeSet::new();
    for line in VERSION_1.lines() {
        let item = rewritten::<Value>(line)["item"].take();
        let [Some(pk), Some(sk), Some(body)] = ["pk", "sk", "body"].map(|name| item[name]["S"].as_str()) else {
            continue;
        };
        let (kind, again) = match (pk.split_once('#').unwrap_or((pk, "")), sk.split('#').next().unwrap()) {
            (("owner", owner), "record") if owner.starts_with("globalaccelerator/") => {
                ("accelerator", rewritten::<OwnerRecord<<Accelerators as DomainModel>::Memory>>(body))
            }
            (("owner", owner), "record") if owner.starts_with("cluster/") => {
                ("sweeper", rewritten::<OwnerRecord<()>>(body))
            }
            (("owner", _), "record") => ("lattice", rewritten::<OwnerRecord<<Lattice as DomainModel>::Memory>>(body)),
            (("owner", _), "open") => ("change", rewritten::<Change>(body)),
            (("journal", _), _) => ("journal", rewritten::<Entry>(body)),
            (("id", _), "foreign") => ("foreign", rewritten::<Timestamp>(body)),
            (("id", _), _) => ("binding", rewritten::<Owner>(body)),
            (("lock", _), _) => ("lock", rewritten::<Lease>(body)),
            (("sweep", _), _) => ("sweep", rewritten::<SweepPosition>(body)),
            (("hold", _), _) => ("hold", rewritten::<Hold>(body)),
            (("outbox", _), _) => ("outbox", rewritten::<Notification>(body)),
            (("control", _), "cycle") => ("cycle", rewritten::<SweepCycle>(body)),
            (("control", _), "spent") => ("spent", rewritten::<Spent>(body)),
            (("control", _), "stop") => ("stop", rewritten::<Stop>(body)),
            (("control", _), "policy") => continue,
            _ => panic!("{pk} / {sk} is of no known kind"),
        };
        assert_eq!(lost(&rewritten::<Value>(body), &again, ""), [""; 0], "{pk} / {sk}");
        kinds.insert(kind);
    }
    assert_eq!(kinds.len(), 14, "{kinds:?}");
}
