//! Each kind of drift, made with boto3 and judged against a real API server.

use serde_json::Value;
use undrift_sandbox::aws::Caller;

use crate::{
    support::{Report, World},
    tools::{Estate, Script, on_a_real_cluster},
};

/// The changes of `hand.py` that are undone, each with the outcome of its main finding.
const UNDONE: [(&str, &str); 17] = [
    ("service_deleted", "replaced"),
    ("listener_deleted", "repaired"),
    ("listener_added", "repaired"),
    ("default_action_changed", "repaired"),
    ("match_changed", "repaired"),
    ("weights_changed", "repaired"),
    ("priority_changed", "repaired"),
    ("rule_deleted", "repaired"),
    ("rule_added", "repaired"),
    ("target_group_deleted", "repaired"),
    ("health_check_changed", "repaired"),
    ("target_deregistered", "repaired"),
    ("target_registered", "repaired"),
    ("association_deleted", "repaired"),
    ("tag_added", "repaired"),
    ("tag_changed", "repaired"),
    ("tag_removed", "repaired"),
];

#[derive(Clone, Copy)]
enum Cue {
    Events,
    Sweep,
}

impl Cue {
    async fn wake(self, world: &World) -> Report {
        match self {
            Cue::Events => world.deliver().await,
            Cue::Sweep => world.sweep().await,
        }
    }

    fn actor(self) -> String {
        match self {
            Cue::Events => Caller::Operator.arn(),
            Cue::Sweep => "unknown".to_owned(),
        }
    }
}

#[tokio::test]
async fn events_alone_undo_each_drift_and_leave_what_is_not_ours_to_remove() {
    go_through_every_change(Cue::Events).await;
}

#[tokio::test]
async fn a_sweep_alone_undoes_each_drift_and_leaves_what_is_not_ours_to_remove() {
    go_through_every_change(Cue::Sweep).await;
}

async fn go_through_every_change(cue: Cue) {
    let estate = Estate::of_examples();
    let world = World::converged_with(on_a_real_cluster(), estate.objects()).await.without_repair_limits().await;
    let mut boto3 = estate.boto3(world.env());
    let declared = world.operator.normalized_state();

    for (change, outcome) in UNDONE {
        boto3.ask(change).await;
        assert_ne!(world.operator.normalized_state(), declared, "{change} changed nothing");
        let report = cue.wake(&world).await;
        world.assert_state_is(&declared, &format!("{change}: {report:?}"));
        let is_expected =
            |it: &Value| it["owner"] == estate.owner && it["outcome"] == outcome && it["actor"] == cue.actor();
        assert!(report.findings.iter().any(is_expected), "{change}: {report:?}");
        assert!(report.outcomes().iter().all(|(_, it)| !["failed", "unknown"].contains(it)), "{change}: {report:?}");
        world.assert_sweep_is_clean().await;
    }

    leave_alone(&world, &mut boto3, "association_added", cue).await;
    world.assert_sweep_is_clean().await;

    for change in ["service_added", "target_group_added"] {
        let (id, report) = leave_alone(&world, &mut boto3, change, cue).await;
        let finding = report.findings.iter().find(|finding| finding["id"] == id);
        let finding = finding.unwrap_or_else(|| panic!("{change}: {report:?}"));
        assert_eq!([&finding["drift"], &finding["outcome"]], ["extra", "reported"], "{change}: {report:?}");
        assert_eq!(finding["actor"], cue.actor(), "{change}: {report:?}");
    }
}

/// Returns the id of what the change made, and the report.
async fn leave_alone(world: &World, boto3: &mut Script, change: &str, cue: Cue) -> (Value, Report) {
    let id = boto3.ask(change).await;
    let (changed, mark) = (world.operator.normalized_state(), world.mark());
    let report = cue.wake(world).await;
    assert_eq!(world.writes_since(mark), [""; 0], "{change}: {report:?}");
    world.assert_state_is(&changed, change);
    (id, report)
}
