//! Sweeps what the controller has built, and checks each finding against what the controller is seen to do.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::{Value, json};
use undrift_sandbox::{aws::Caller, console::NormalizedState};

use crate::{
    controller::subject,
    harness::{Harness, is_route},
    installed,
    replica::Replica,
    support::Report,
    worlds::{self, Verdict, items, owner_name, text},
};

/// How the controller showed that it cannot build a spec, and its message.
pub type Evidence = (&'static str, String);

#[derive(Default)]
pub struct SweepCheck {
    pub in_sync: usize,
    /// Each owner that has findings, with undrift's reason.
    pub others: Vec<(String, Verdict, String, Evidence)>,
}

impl SweepCheck {
    /// Fails if the sweep writes, or has a finding for an owner that the controller builds without trouble.
    /// Leaves the controller stopped.
    pub async fn run(harness: &mut Harness) -> Self {
        let evidence = observe_a_reconcile(harness).await;
        let mark = harness.mark();
        let report = harness.sweep().await;
        assert!(report.complete, "{report:?}");
        assert_eq!(harness.writes_since(mark), [""; 0], "{report:?}");
        Self::of(&report, evidence)
    }

    /// Fails unless the owners that have findings are the ones that there is evidence against.
    pub fn of(report: &Report, mut evidence: BTreeMap<String, Evidence>) -> Self {
        let verdicts = worlds::verdicts(report);
        let mut sweep_check = Self { in_sync: report.checked - verdicts.len(), others: Vec::new() };
        let mut disagreements = Vec::new();
        for (owner, verdict) in verdicts {
            let finding = report.findings.iter().find(|finding| finding["owner"] == owner).unwrap();
            match evidence.remove(&owner) {
                Some(seen) => sweep_check.others.push((owner, verdict, text(&finding["reason"]).to_owned(), seen)),
                None => disagreements.push(format!("the controller builds {owner}, but undrift finds {finding}")),
            }
        }
        let unnoticed = evidence.iter().map(|(owner, seen)| format!("undrift finds {owner} in sync, but {seen:?}"));
        disagreements.extend(unnoticed);
        assert!(disagreements.is_empty(), "{}\n{sweep_check}", disagreements.join("\n"));
        sweep_check
    }

    pub fn verdicts(&self) -> BTreeMap<String, Verdict> {
        self.others.iter().map(|(owner, verdict, ..)| (owner.clone(), *verdict)).collect()
    }

    pub fn absorb(&mut self, other: Self) {
        self.in_sync += other.in_sync;
        self.others.extend(other.others);
    }
}

impl fmt::Display for SweepCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = BTreeMap::<_, usize>::new();
        for (_, verdict, _, (how, _)) in &self.others {
            *counts.entry((verdict, how)).or_default() += 1;
        }
        write!(f, "{} owners in sync", self.in_sync)?;
        counts.iter().try_for_each(|((verdict, how), count)| write!(f, ", {count} {verdict:?} ({how})"))?;
        self.others.iter().try_for_each(|(owner, _, reason, (how, words))| {
            write!(f, "\n  {owner}\n    undrift: {reason}\n    controller: {how}: {words:.220}")
        })
    }
}

/// The owners on which a forced reconcile fails or flaps. Errors during the first build do not count.
async fn observe_a_reconcile(harness: &mut Harness) -> BTreeMap<String, Evidence> {
    let uid = |event: &Value| text(&event["metadata"]["uid"]).to_owned();
    let earlier: BTreeSet<String> = harness.cluster.list("Event").await.unwrap().iter().map(uid).collect();
    let mut evidence = flapping(harness).await;
    if !evidence.is_empty() {
        let again = flapping(harness).await;
        evidence.retain(|owner, _| again.contains_key(owner));
    }
    // Each retry sets a route's status back to accepted for a moment, so it is stopped between two.
    harness.controller().quiet().await;
    let reconciles = std::mem::take(&mut harness.controller().reconciles);
    harness.stop_controller();

    // Before v1.1.5 it takes every failure of a deployment for a reason to retry.
    let retry = (installed::version() < [1, 1, 5]).then_some("Retry-Reconcile");
    let failures = Vec::from_iter(["FailedBuildModel", "FailedDeployModel"].into_iter().chain(retry));
    for event in harness.cluster.list("Event").await.unwrap().iter().filter(|event| !earlier.contains(&uid(event))) {
        let object = &event["involvedObject"];
        if let Some(how) = failures.iter().copied().find(|it| event["reason"] == *it) {
            evidence.insert(owner_name(&object["kind"], object), (how, text(&event["message"]).to_owned()));
        }
    }
    for route in harness.cluster.objects().await.unwrap().iter().filter(|object| is_route(object)) {
        let owner = owner_name(&route["kind"], &route["metadata"]);
        if let Some(reason) = refusal(route) {
            evidence.insert(owner, ("Accepted=False", reason));
        } else if reconciles.get(&subject(route)).is_some_and(|reconciles| reconciles.panicked) {
            evidence.insert(owner, ("panic", "in its log".to_owned()));
        }
    }
    evidence
}

/// The reason, if no parent accepts the route. `ResolvedRefs=False` alone does not stop the controller.
fn refusal(route: &Value) -> Option<String> {
    let conditions = items(&route["status"]["parents"]).iter().flat_map(|parent| items(&parent["conditions"]));
    let accepted: Vec<&Value> = conditions.filter(|condition| condition["type"] == "Accepted").collect();
    let first = accepted.first().filter(|_| accepted.iter().all(|condition| condition["status"] == "False"))?;
    // Before v2.0.0 it builds a route all the same when no listener has the parentRef's port.
    let is_heeded = first["reason"] != "NoMatchingParent" || installed::version() >= [2, 0, 0];
    is_heeded.then(|| text(&first["reason"]).to_owned())
}

/// The owners for which a forced reconcile changes AWS, even if it then changes it back, or tries to and fails.
async fn flapping(harness: &mut Harness) -> BTreeMap<String, Evidence> {
    let (mut replica, mark) = (Replica::of(&harness.aws), harness.aws.call_count());
    harness.force_reconcile().await;
    let gateways = harness.cluster.list("Gateway").await.unwrap();
    let mut evidence = BTreeMap::new();
    // The controller sends this only while a priority is wrong, and does not look at the items that Lattice refuses.
    for call in harness.aws.calls_after(mark).iter().filter(|call| call.operation == "BatchUpdateRule") {
        let service =
            harness.operator.change("GetService", json!({"serviceIdentifier": call.input["serviceIdentifier"]}));
        let seen = ("priorities refused", "BatchUpdateRule on every pass".to_owned());
        evidence.extend(worlds::owner_tagged(&harness.operator.tags(&service)).map(|owner| (owner, seen)));
    }
    for effect in replica.catch_up(&harness.aws) {
        assert_eq!(effect.call.caller, Caller::Controller.name());
        for difference in effect.differences() {
            for owner in owners_of(&difference.place, &replica.normalized_state, &gateways) {
                evidence.insert(owner, ("flaps", format!("{} on {}", effect.call.operation, difference.place)));
            }
        }
    }
    evidence
}

fn owners_of(place: &str, normalized_state: &NormalizedState, gateways: &[Value]) -> Vec<String> {
    let is_about = |root: &str| place == root || place.starts_with(&format!("{root} "));
    let Some((_, root)) = normalized_state.iter().find(|(root, _)| is_about(root)) else { return Vec::new() };
    if !place.starts_with("network ") {
        return worlds::owner_tagged(&root["tags"]).into_iter().collect();
    }
    let sharing = gateways.iter().filter(|gateway| is_about(&format!("network {}", gateway["metadata"]["name"])));
    sharing.map(|gateway| owner_name(&gateway["kind"], &gateway["metadata"])).collect()
}
