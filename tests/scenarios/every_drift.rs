//! Each kind of drift is undone by its events alone and by a sweep alone, and audit mode only reports it.

use std::collections::BTreeSet;

use serde_json::Value;
use undrift_sandbox::aws::Caller;

use crate::support::{
    Report, World, accelerator_changes, fixture,
    hand_changes::{self, HandChange},
};

fn is_repaired(finding: &Value) -> bool {
    finding["outcome"] == "repaired" || finding["outcome"] == "replaced"
}

async fn undone_by_events(estate: &str, changes: &[HandChange]) {
    let world = World::converged(fixture(estate)).await.without_repair_limits().await;
    let declared = world.operator.normalized_state();
    for HandChange { name, make } in changes {
        make(&world.operator);
        let events = world.events.take();
        // Of several that come at once, the one that names the actor may come after the repair.
        let has_several = events.len() > 1;
        let report = world.deliver_these(events).await;
        world.assert_state_is(&declared, &format!("{name}: {report:?}"));
        let blamed =
            |finding: &Value| is_repaired(finding) && (has_several || finding["actor"] == Caller::Operator.arn());
        assert!(report.findings.iter().any(blamed), "{name}: {report:?}");
        assert!(report.findings.iter().all(|finding| finding["outcome"] != "failed"), "{name}: {report:?}");
        world.assert_sweep_is_clean().await;
    }
}

async fn undone_by_a_sweep(estate: &str, changes: &[HandChange]) {
    let world = World::converged(fixture(estate)).await.without_repair_limits().await;
    let declared = world.operator.normalized_state();
    for HandChange { name, make } in changes {
        make(&world.operator);
        let report = world.sweep().await;
        world.assert_state_is(&declared, &format!("{name}: {report:?}"));
        let is_anonymous_repair = |finding: &Value| is_repaired(finding) && finding["actor"] == "unknown";
        assert!(report.complete && !report.findings.is_empty(), "{name}");
        assert!(report.findings.iter().all(is_anonymous_repair), "{name}: {report:?}");
        world.assert_sweep_is_clean().await;
    }
}

/// What has drifted, as far as the first observation shows.
fn drifted(report: &Report) -> BTreeSet<String> {
    let about_resources = report.findings.iter().filter(|finding| !finding["resource"].is_null());
    about_resources
        .map(|finding| ["resource", "drift", "class"].map(|key| finding[key].to_string()).join(" "))
        .collect()
}

async fn only_reported_in_audit_mode(estate: &str, changes: &[HandChange]) {
    let world = World::converged(fixture(estate)).await.without_repair_limits().await;
    for HandChange { name, make } in changes {
        world.function.set("UNDRIFT_MODE", "audit");
        make(&world.operator);
        let (changed, mark, requests) =
            (world.operator.normalized_state(), world.mark(), world.cluster.requests().len());
        let (on_events, on_sweep) = (world.deliver().await, world.sweep().await);
        assert_eq!(world.writes_since(mark), [""; 0], "{name}");
        assert!(world.cluster.requests()[requests..].iter().all(|request| request.verb != "patch"));
        world.assert_state_is(&changed, name);
        assert!(on_sweep.outcomes().iter().all(|(_, outcome)| *outcome == "reported"), "{name}: {on_sweep:?}");
        assert!(
            on_sweep.findings.iter().any(|finding| finding["actor"] == Caller::Operator.arn()),
            "{name}: {on_sweep:?}"
        );
        assert_eq!(drifted(&on_events), drifted(&on_sweep), "{name}");

        world.function.set("UNDRIFT_MODE", "enforce");
        let enforced = drifted(&world.sweep().await);
        assert!(
            drifted(&on_sweep).is_subset(&enforced),
            "{name}: audit told of {on_sweep:?}, enforce of {enforced:#?}"
        );
    }
}

macro_rules! for_each_family {
    ($($family:ident: $estate:literal $changes:expr,)*) => {$(
        mod $family {
            use super::*;

            #[tokio::test]
            async fn by_events() {
                undone_by_events($estate, $changes).await;
            }

            #[tokio::test]
            async fn by_a_sweep() {
                undone_by_a_sweep($estate, $changes).await;
            }

            #[tokio::test]
            async fn in_audit_mode() {
                only_reported_in_audit_mode($estate, $changes).await;
            }
        }
    )*};
}

for_each_family! {
    routing: "shop" hand_changes::ROUTING,
    targets: "shop" hand_changes::TARGETS,
    tags: "shop" hand_changes::TAGS,
    access: "shop" hand_changes::ACCESS,
    deletions: "shop" hand_changes::DELETIONS,
    accelerators: "edge" accelerator_changes::ACCELERATORS,
    accelerator_listeners: "edge" accelerator_changes::LISTENERS,
    endpoint_groups: "edge" accelerator_changes::GROUPS,
}
