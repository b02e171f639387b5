//! A scheduled tick: it catches up from the event history, and reads only a share of the owners.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::{Caller, Quotas, VPC},
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    orders::{ORDERS, SERVICE},
    support::{
        Report, World, fixture, forward,
        operations::{ACCELERATOR, CROSS_ACCOUNT, LATTICE},
        rule_for,
    },
};

/// With their Gateway, that is two shares and eleven owners more.
const ROUTES: usize = 60;
const SHARE: usize = 25;

fn owner(route: usize) -> String {
    format!("httproute/generated-{}/route-{route}", route / 100)
}

fn service(route: usize) -> String {
    format!("route-{route}-generated-{}", route / 100)
}

impl World {
    /// Seen in sync, under the default policy.
    async fn estate(routes: usize) -> Self {
        let mut options = Self::options();
        options.aws.quotas = Quotas::raised();
        let world = Self::converged_with(options, manifests::generate(routes)).await;
        // Building it would otherwise look like a busy account.
        world.aws.expire_history();
        world
    }

    /// Runs a tick, and returns a route that the next one would not read.
    async fn route_read_last(&self) -> usize {
        let mark = self.mark();
        self.tick().await.assert_clean();
        self.routes_read_since(mark)[0]
    }

    /// In the order of their first read.
    pub fn routes_read_since(&self, mark: usize) -> Vec<usize> {
        let services = self.operator.list("ListServices", json!({}));
        let number = |id: &Value| {
            let name = services.iter().find(|it| it["id"] == *id).unwrap()["name"].as_str().unwrap();
            name.split('-').nth(1).unwrap().parse().unwrap()
        };
        let reads = self.calls_since(mark).into_iter().filter(|call| call.operation == "GetService");
        let mut seen = BTreeSet::new();
        reads.map(|call| number(&call.input["serviceIdentifier"])).filter(|route| seen.insert(*route)).collect()
    }

    fn misroute_nth(&self, route: usize) {
        let rule = self.operator.rule(&service(route), 80, 1);
        self.operator.edit("UpdateRule", &rule, json!({"match": rule_for("/elsewhere", 1)["match"]}));
    }

    /// As if CloudTrail had no record of the latest changes.
    async fn tick_with_no_record(&self) -> Report {
        self.events.take();
        self.tick_before_the_history_has_caught_up().await
    }

    fn journalled_changes(&self, owner: &str) -> usize {
        self.stored(&format!("journal#{owner}")).iter().filter(|entry| entry["entry"] == "change").count()
    }

    fn lookups_since(&self, mark: usize) -> usize {
        self.calls_since(mark).iter().filter(|call| call.operation == "LookupEvents").count()
    }
}

#[tokio::test]
async fn ticks_take_the_owners_in_turn_and_sweep_age_is_that_of_the_oldest_read() {
    let world = World::estate(ROUTES).await;
    let (mark, mut ages) = (world.mark(), Vec::new());
    for _ in 0..3 {
        world.pass_minutes(5);
        let report = world.tick().await;
        report.assert_clean();
        assert_eq!(report.checked, SHARE);
        ages.push((world.latest_metric("SweepAge").as_f64().unwrap() / 300.0) as u32);
    }
    assert_eq!((world.routes_read_since(mark).len(), ages), (ROUTES, vec![1, 2, 2]));
    assert_eq!(world.sweep().await.checked, ROUTES + 1);
}

#[tokio::test]
async fn a_change_whose_event_was_lost_is_repaired_first_and_with_its_actor() {
    let world = World::estate(ROUTES).await;
    let route = world.route_read_last().await;
    world.misroute_nth(route);
    let mark = world.mark();
    assert_eq!(world.tick().await.only(&owner(route), "repaired")["actor"], Caller::Operator.arn());
    let operations = Vec::from_iter(world.calls_since(mark).into_iter().map(|call| call.operation));
    let first = |operation| operations.iter().position(|it| it == operation).unwrap();
    assert!(first("UpdateRule") < first("Publish") && first("Publish") < first("GetResources"));

    let mark = world.mark();
    world.tick().await.assert_clean();
    assert!(!world.routes_read_since(mark).contains(&route), "the overlap brings the change again, to no effect");
    assert_eq!((world.journalled_changes(&owner(route)), world.aws.published().len()), (1, 1));
}

#[tokio::test]
async fn a_change_that_was_undone_or_is_late_in_the_history_is_still_recorded() {
    let world = World::orders().await;
    let rule = world.operator.rule(SERVICE, 80, 1);
    world.break_rule(1);
    world.operator.edit("UpdateRule", &rule, json!({"action": rule["action"]}));
    world.tick_with_no_record().await.assert_clean();
    assert_eq!(world.journalled_changes(ORDERS), 0);
    world.tick().await.assert_clean();
    assert_eq!(world.journalled_changes(ORDERS), 2);
}

#[tokio::test]
async fn a_change_whose_event_came_does_not_bring_back_a_released_hold() {
    let role = Caller::Operator.role_arn().unwrap();
    let world = World::orders_with(|it| _ = it.settings.insert("UNDRIFT_BREAK_GLASS_ROLE_ARNS".into(), role)).await;
    world.misroute_rule(1);
    world.deliver().await.only(ORDERS, "held");
    world.function.invoke(json!({"action": "release", "scope": ORDERS, "by": "on-call"})).await.unwrap();
    world.tick().await.only(ORDERS, "repaired");
    assert_eq!((world.stored("hold").len(), world.journalled_changes(ORDERS)), (0, 1));

    world.misroute_rule(2);
    assert_eq!(world.tick().await.only(ORDERS, "held")["rule"], "hold", "a lost event sets its hold too");
}

#[tokio::test]
async fn sweep_mode_audit_keeps_a_tick_from_repairing_what_it_catches_up_on() {
    let world = World::orders_with(|it| _ = it.settings.insert("UNDRIFT_SWEEP_MODE".into(), "audit".into())).await;
    world.misroute_rule(1);
    let mark = world.mark();
    assert_eq!(world.tick().await.only(ORDERS, "reported")["actor"], Caller::Operator.arn());
    assert_eq!(world.writes_since(mark), [""; 0]);
}

#[tokio::test]
async fn an_accelerators_change_is_caught_up_on_with_no_forwarder() {
    let world = World::converged(fixture("edge")).await;
    world.change_a_dial();
    let report = world.tick().await;
    assert_eq!(report.verdicts(), ["repaired default"]);
    assert_eq!(report.findings[0]["actor"], Caller::Operator.arn());
}

#[tokio::test]
async fn without_the_event_history_a_tick_reads_everything_and_catches_up_later() {
    let world = World::estate(ROUTES).await;
    let rule = world.operator.rule(&service(0), 80, 1);
    world.operator.edit("UpdateRule", &rule, json!({"action": rule["action"]}));
    world.faults.add(Fault::new(Effect::Error(403)).operation("LookupEvents"));
    assert_eq!(world.tick().await.checked, ROUTES + 1);
    world.faults.clear();
    assert!(world.tick().await.checked <= SHARE + 1);
    assert_eq!(world.journalled_changes(&owner(0)), 1);
}

#[tokio::test]
async fn a_history_with_too_many_writes_for_one_lookup_is_read_by_name() {
    let world = World::orders().await;
    world.pass_minutes(10);
    world.misroute_rule(1);
    let (controller, rule) = (world.console(Caller::Controller), world.operator.rule(SERVICE, 80, 2));
    for _ in 0..60 {
        controller.edit("UpdateRule", &rule, json!({"action": rule["action"]}));
    }
    let mark = world.mark();
    assert_eq!(world.tick().await.only(ORDERS, "repaired")["actor"], Caller::Operator.arn());
    // The first page of all writes, 38 operations, and a second page of one of those.
    assert_eq!(world.lookups_since(mark), 1 + 38 + 1);
}

#[tokio::test]
async fn what_an_event_left_unfinished_is_read_by_every_tick_so_that_its_alarm_stays_on() {
    let world = World::estate(ROUTES).await;
    let route = world.route_read_last().await;
    for outcome in ["repaired", "held"] {
        world.change_a_rule(route, 1, Caller::Operator);
        world.deliver().await.only(&owner(route), outcome);
        // A repeat counts as one only if CloudTrail's whole seconds tell it from the first change.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let emitted = world.metric_records("KeptMoves").len();
    for _ in 0..3 {
        world.tick_with_no_record().await.only(&owner(route), "held");
    }
    assert_eq!(world.metric_records("KeptMoves").len(), emitted + 3);
}

#[tokio::test]
async fn a_change_that_was_kept_is_held_from_the_next_tick_on() {
    let world = World::estate(ROUTES).await;
    let route = world.route_read_last().await;
    world.misroute_nth(route);
    let reverted = world.deliver().await;
    let id = &reverted.only(&owner(route), "repaired")["keep"];
    world
        .function
        .invoke(json!({"action": "keep", "change": id, "by": "on-call", "reason": "incident"}))
        .await
        .unwrap();
    world.tick_with_no_record().await.only(&owner(route), "held");
}

#[tokio::test]
async fn an_owner_that_cannot_be_read_is_tried_by_every_tick() {
    let world = World::estate(ROUTES).await;
    let id = world.operator.service(&service(0))["id"].take();
    world.faults.add(Fault::new(Effect::Error(403)).operation("GetService").containing(id.as_str().unwrap()));
    world.sweep().await.only(&owner(0), "unknown");
    for _ in 0..3 {
        assert!(!world.tick().await.complete);
        assert_eq!(world.latest_metric("UnknownOwners"), 1);
    }
    world.faults.clear();
    world.tick().await.assert_clean();
    assert_eq!(world.latest_metric("UnknownOwners"), 0);
}

#[tokio::test]
async fn a_new_route_an_edited_one_and_a_new_policy_do_not_wait_their_turn() {
    let world = World::estate(ROUTES).await;
    let edited = world.route_read_last().await;
    let patch = json!({"metadata": {"labels": {"tier": "critical"}}});
    world.cluster.patch("HTTPRoute", "generated-0", &format!("route-{edited}"), patch).await.unwrap();
    let mut objects = manifests::generate(ROUTES + 1);
    objects.retain(|it| it["metadata"]["name"].as_str().unwrap().starts_with(&format!("route-{ROUTES}")));
    world.load(objects).await.unwrap();

    let mark = world.mark();
    assert_eq!(world.tick().await.checked, SHARE + 2);
    let read = world.routes_read_since(mark);
    assert!(read.contains(&edited) && read.contains(&ROUTES));
    world.set_policy("{rules: [{classes: [tags], action: audit}]}").await;
    assert_eq!(world.tick().await.checked, ROUTES + 2);
}

#[tokio::test]
async fn unexplained_drift_is_repaired_once_a_sample_has_ruled_out_mass_drift() {
    let world = World::estate(130).await;
    let mark = world.mark();
    world.assert_sweep_is_clean().await;
    let first = world.routes_read_since(mark)[0];

    world.misroute_nth(first);
    let mark = world.mark();
    world.sweep().await.only(&owner(first), "repaired");
    let calls = world.calls_since(mark);
    let written = calls.iter().position(|call| call.operation == "UpdateRule").unwrap();
    let read_before = calls[..written].iter().filter(|call| call.operation == "GetService");
    assert!(BTreeSet::from_iter(read_before.map(|call| call.input.to_string())).len() >= 88);

    world.function.set("UNDRIFT_CALL_RATE", "400");
    world.pass_minutes(20);
    world.misroute_nth(first);
    let report = world.tick_with_no_record().await;
    report.only(&owner(first), "repaired");
    assert!((89..=130).contains(&report.checked), "{report:?}");
}

#[tokio::test]
async fn mass_drift_of_which_a_ticks_share_shows_little_still_stops_all_repairs() {
    let world = World::estate(ROUTES).await;
    let mark = world.mark();
    world.assert_sweep_is_clean().await;
    let in_turn = world.routes_read_since(mark);
    in_turn[..1].iter().chain(&in_turn[ROUTES - 9..]).for_each(|route| world.misroute_nth(*route));

    let mark = world.mark();
    for _ in 0..2 {
        assert_eq!(world.tick_with_no_record().await.verdicts(), ["deferred mass-drift"; 11]);
    }
    assert_eq!(world.writes_since(mark), [""; 0]);
}

#[tokio::test]
async fn a_sweep_repairs_explained_drift_and_says_so_before_it_has_read_the_rest() {
    let world = World::estate(ROUTES).await;
    world.function.set("UNDRIFT_CALL_RATE", "100");
    let mark = world.mark();
    world.assert_sweep_is_clean().await;
    let in_turn = world.routes_read_since(mark);
    world.misroute_nth(in_turn[0]);
    world.aws.catch_up_history();

    let last = world.operator.service(&service(in_turn[ROUTES - 1]))["id"].take();
    let pause = world.faults.add(Fault::new(Effect::Pause).operation("GetService").containing(last.as_str().unwrap()));
    let told = world.on("Publish", Effect::Delay(Duration::ZERO));
    let meanwhile = async {
        told.reached().await;
        pause.resume();
    };
    tokio::join!(world.sweep(), meanwhile).0.only(&owner(in_turn[0]), "repaired");
}

#[tokio::test]
async fn other_clusters_resources_cost_a_tick_no_call_each_and_an_orphan_is_still_found() {
    let world = World::orders().await;
    let cost = async || {
        let mark = world.mark();
        world.tick_with_no_record().await.assert_clean();
        world.calls_since(mark).len()
    };
    cost().await;
    let (before, other) = (cost().await, world.console(Caller::OtherController));
    for name in ["theirs-1", "theirs-2", "theirs-3"] {
        let service = other.change("CreateService", json!({"name": name}));
        let config = json!({"port": 80, "protocol": "HTTP", "vpcIdentifier": VPC});
        let group = other.change("CreateTargetGroup", json!({"name": name, "type": "IP", "config": config}));
        let listener = json!({"name": name, "protocol": "HTTP", "port": 80, "defaultAction": forward(&[(&group, 1)])});
        other.edit("CreateListener", &service, listener);
    }
    assert_eq!(cost().await, before);

    world.cluster.delete("HTTPRoute", "shop", "orders").await.unwrap();
    world.aws.settle();
    world.tick_with_no_record().await.only(ORDERS, "reported");
}

#[test]
fn the_operations_that_are_looked_up_by_name_are_those_that_are_watched() {
    let names = |verbs: &[&str], noun: &str| Vec::from_iter(verbs.iter().map(|verb| format!("{verb}{noun}")));
    let of_other_accounts = CROSS_ACCOUNT.iter().flat_map(|(verb, party)| {
        ["Service", "Vpc", "Resource"].map(|noun| format!("{verb}ServiceNetwork{noun}Association{party}"))
    });
    let lattice =
        Vec::from_iter(LATTICE.iter().flat_map(|(verbs, noun, _)| names(verbs, noun)).chain(of_other_accounts));
    let accelerator = Vec::from_iter(ACCELERATOR.iter().flat_map(|(verbs, noun)| names(verbs, noun)));

    let sources = undrift::DOMAINS.iter().flat_map(|domain| domain.info.event_sources);
    for (source, writes) in sources.zip([lattice, accelerator]) {
        let is_watched = |name: &&str| {
            let record =
                json!({"eventID": "1", "eventTime": "2026-01-15T09:30:00Z", "eventSource": "", "eventName": name});
            (source.parse)(&serde_json::from_value(record).unwrap()).is_some()
        };
        let watched = BTreeSet::from_iter(writes.iter().map(String::as_str).filter(is_watched));
        assert_eq!(BTreeSet::from_iter(source.operations.iter().copied()), watched);
    }
}

#[tokio::test]
async fn a_change_that_names_nothing_has_every_owner_read_even_if_its_own_sweep_fails() {
    let world = World::estate(ROUTES).await;
    let route = world.route_read_last().await;
    world.misroute_nth(route);
    let mut event = world.events.take().remove(0);
    event["detail"]["requestParameters"] = json!({"omitted": true});
    event["detail"]["responseElements"] = json!(null);
    world.faults.add(Fault::new(Effect::Error(403)).service("kubernetes").containing("httproutes"));
    world.deliver_these(vec![event]).await.only("cluster/sandbox", "unknown");
    world.faults.clear();
    world.tick_with_no_record().await.only(&owner(route), "repaired");
    assert_eq!(world.tick_with_no_record().await.checked, SHARE);
}

#[tokio::test]
async fn a_budget_goes_to_access_drift_first_among_the_changes_that_a_tick_catches_up_on() {
    let world = World::estate(2).await;
    world.set_policy("{budgets: [{owners: 1, per: 1h}]}").await;
    world.operator.edit("TagResource", &world.operator.service(&service(0)), json!({"tags": {"stray": "yes"}}));
    let association = world.operator.association(&service(1), "generated");
    world.operator.edit("DeleteServiceNetworkServiceAssociation", &association, json!({}));
    world.aws.settle();
    assert_eq!(world.tick().await.outcomes(), [(&*owner(0), "deferred"), (&*owner(1), "repaired")]);
}
