//! Sweeps the accelerators that the controller has built, and holds each finding against what it is seen to do.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_sandbox::aws::{CLUSTER, Call, REGION};

use super::{controller::owner, harness::Harness};
use crate::{
    sweep_check::{Evidence, SweepCheck},
    worlds::{self, Verdict, text},
};

const FAILURES: [&str; 3] = ["EndpointLoadFailed", "ModelBuildFailed", "DeploymentFailed"];
/// A flap hangs on the order of a Go map, which is the same in most passes.
const PASSES_TO_SEE_A_FLAP: usize = 200;

/// Fails if the sweep writes, or its findings are not for exactly the owners on which the controller fails or flaps.
/// Leaves the controller stopped.
pub async fn take(harness: &mut Harness) -> SweepCheck {
    let calls = harness.force_reconcile().await;
    let (errors, objects) = (harness.controller().errors(), harness.objects().await);
    let mut evidence = BTreeMap::new();
    for object in &objects {
        let owner = owner(&object["metadata"]);
        let seen = match errors.get(&owner) {
            Some(error) => Some((failure(object).expect("a failed pass says so in the status"), error.clone())),
            None => flap(object, &calls),
        };
        evidence.extend(seen.map(|seen| (owner, seen)));
    }

    harness.stop_controller();
    let mark = harness.mark();
    let report = harness.sweep().await;
    assert!(report.complete && report.checked == objects.len(), "{report:?}");
    assert_eq!(harness.writes_since(mark), [""; 0], "{report:?}");

    let verdicts = worlds::verdicts(&report);
    for object in &objects {
        let owner = owner(&object["metadata"]);
        if verdicts.get(&owner) == Some(&Verdict::Unstable) && !evidence.contains_key(&owner) {
            evidence.extend(provoke_flap(harness, object).await.map(|seen| (owner, seen)));
        }
    }
    assert_refuses_the_same_specs(harness, &objects).await;
    SweepCheck::of(&report, evidence)
}

fn failure(object: &Value) -> Option<&'static str> {
    FAILURES.into_iter().find(|reason| object["status"]["conditions"][0]["reason"] == *reason)
}

/// Unlike the Gateway API Controller, this one writes only where it sees a difference.
fn flap(object: &Value, calls: &[Call]) -> Option<Evidence> {
    let arn = object["status"]["acceleratorARN"].as_str().expect("a pass that succeeds records the ARN");
    let mut own = calls.iter().filter(|call| call.input.to_string().contains(arn)).peekable();
    assert!(own.peek().is_some(), "the controller did not look at {}", owner(&object["metadata"]));
    own.find(|call| call.write).map(|call| ("flaps", call.operation.clone()))
}

async fn provoke_flap(harness: &mut Harness, object: &Value) -> Option<Evidence> {
    let mut seen = flap(object, &harness.force_reconcile().await);
    for _ in 0..PASSES_TO_SEE_A_FLAP {
        if seen.is_some() {
            break;
        }
        seen = flap(object, &harness.trigger_reconcile(object).await);
    }
    harness.controller().quiet().await;
    harness.stop_controller();
    seen
}

/// A sweep takes the status's word for a failure. Here undrift has to tell from the spec alone.
async fn assert_refuses_the_same_specs(harness: &Harness, objects: &[Value]) {
    let balancers = harness.aws.load_balancers().into_iter().filter(|it| it.region() == REGION).map(|it| {
        let listeners = it.listeners.iter().map(|(port, protocol)| json!({"port": port, "protocol": protocol}));
        json!({"arn": it.arn(), "dns_name": it.dns_name, "listeners": Vec::from_iter(listeners)})
    });
    let documents = harness.cluster.objects().await.unwrap();
    let described = undrift_sandbox::describe_accelerators(&documents, &balancers.collect(), CLUSTER, REGION).unwrap();
    for object in objects.iter().filter(|object| failure(object) == Some("ModelBuildFailed")) {
        let description = described.iter().find(|it| owner(it) == owner(&object["metadata"])).unwrap();
        let why = text(&object["metadata"]["name"]);
        assert!(description.get("desired").is_none(), "the controller has no model for {why}, but {description}");
    }
}
