//! How a finding is published: logs, metrics, SNS, EventBridge and Kubernetes Events.

use jiff::Timestamp;
use serde_json::{Value, json};
use undrift_sandbox::{
    Mode,
    aws::Caller,
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    orders::{ORDERS, SERVICE},
    support::shell::redact_variable_text,
    support::{World, hand_changes::tear_down_orders, in_repository},
};

impl World {
    /// Each SNS message, as the subscribers of `protocol` get it.
    pub fn messages(&self, protocol: &str) -> Vec<String> {
        let text =
            |message: &str| serde_json::from_str::<Value>(message).unwrap()[protocol].as_str().unwrap().to_owned();
        self.aws.published().iter().map(|published| text(&published.message)).collect()
    }

    /// The records that hold a value of this metric, the oldest first.
    pub fn metric_records(&self, name: &str) -> Vec<Value> {
        let names = |record: &Value| record["_aws"]["CloudWatchMetrics"][0]["Metrics"][0]["Name"] == name;
        self.records().into_iter().filter(names).collect()
    }

    #[track_caller]
    pub fn latest_metric(&self, name: &str) -> Value {
        self.metric_records(name).pop().expect(name)[name].take()
    }

    fn records(&self) -> Vec<Value> {
        self.function.logs().iter().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// How many SNS messages, EventBridge events and Kubernetes Events there have been.
    async fn notification_counts(&self) -> [usize; 3] {
        [self.aws.published().len(), self.aws.custom_events().len(), self.cluster.list("Event").await.unwrap().len()]
    }
}

async fn audited() -> World {
    World::orders_with(|options| options.mode = Mode::Audit).await
}

#[tokio::test]
async fn a_repair_is_notified_on_every_channel_with_its_actor_diff_and_outcome() {
    let world = World::orders().await;
    world.operator.edit("UpdateRule", &world.operator.rule(SERVICE, 80, 1), json!({"priority": 50}));
    let report = world.deliver().await;
    let finding = report.only(ORDERS, "repaired");
    assert_eq!(world.notification_counts().await, [1, 1, 1]);

    let published = &world.aws.published()[0];
    assert_eq!(
        json!(published.subject),
        "undrift reverted your change: priority 50 -> 1 (httproute/shop/orders in sandbox)"
    );
    let email = world.messages("email").remove(0);
    let (_, account) = email.split_once("\n\n").unwrap();
    insta::assert_snapshot!(redact_variable_text(account), @r#"
    httproute/shop/orders
      service orders-shop > listener HTTP:80 > rule prefix /new was modified
      by:       arn:aws:sts::111122223333:assumed-role/operator/on-call, with UpdateRule at 2026-01-02T03:04:05Z
      - priority: 1
      + priority: 50
      outcome:  repaired: read back and found as declared
      rule:     default

    Lines with - are what Kubernetes declares, and lines with + what undrift found in AWS.

    What to do next:
    - Nothing, unless the change was meant to stay. Then keep it, and make it in the Kubernetes manifest.

    To keep such a change for now:
    undrift keep UUID --cluster sandbox --region us-east-1

    To keep it for good, make the manifest edit that this prints:
    undrift adopt httproute/shop/orders --change UUID --cluster sandbox --region us-east-1
    "#);

    let chat: Value = serde_json::from_str(&world.messages("default")[0]).unwrap();
    assert_eq!((&chat["version"], &chat["source"]), (&json!("1.0"), &json!("custom")));
    let diff = account.split_once("\n\nWhat").unwrap().0;
    let description = chat["content"]["description"].as_str().unwrap();
    assert!(description.starts_with(&format!("```\n{diff}\n```")), "{description}");
    for command in account.lines().filter(|line| line.starts_with("undrift ")) {
        assert!(description.contains(&format!(":\n```\n{command}\n```")), "{description}");
    }
    assert!(description.ends_with(&format!("```\n{}\n```", account.lines().last().unwrap())), "{description}");
    assert_eq!(chat["content"]["nextSteps"].as_array().unwrap().len(), 1);

    let event = &world.aws.custom_events()[0];
    assert_eq!((&event["source"], &event["detail-type"]), (&json!("undrift"), &json!("Drift Finding")));
    assert_eq!((&event["detail"]["cluster"], &event["detail"]["finding"]), (&json!("sandbox"), finding));

    let route = world.cluster.get("HTTPRoute", "shop", "orders").await.unwrap().unwrap();
    let event = world.cluster.list("Event").await.unwrap().remove(0);
    assert_eq!(
        (&event["involvedObject"]["uid"], &event["reason"]),
        (&route["metadata"]["uid"], &json!("DriftRepaired"))
    );
    assert!(event["message"].as_str().unwrap().contains(&format!("(priority), by {}", Caller::Operator.arn())));

    let logged: Vec<Value> = world.records().into_iter().filter(|record| record["message"] == "finding").collect();
    assert_eq!(Vec::from_iter(logged.iter().map(|record| &record["change"])), [&finding["change"]]);
    assert_eq!(world.stored("outbox").len(), 0);
}

#[tokio::test]
async fn the_documented_filter_takes_a_failed_repair_and_not_one_that_worked() {
    let page = std::fs::read_to_string(in_repository("docs/internals/notifications.md")).unwrap();
    let filter = page.lines().find(|line| line.starts_with(r#"{"metadata""#)).unwrap().replace("prod", "sandbox");
    let mut matcher = quamina::Quamina::new();
    matcher.add_pattern("filter", &filter).unwrap();

    let world = World::orders().await;
    world.misroute_rule(1);
    world.deliver().await.only(ORDERS, "repaired");
    world.faults.add(Fault::new(Effect::Error(403)).operation("UpdateRule"));
    world.misroute_rule(2);
    world.deliver().await.only(ORDERS, "failed");
    let is_taken = |body: &String| !matcher.matches_for_event(body.as_bytes()).unwrap().is_empty();
    assert_eq!(Vec::from_iter(world.messages("default").iter().map(is_taken)), [false, true]);
    assert!(world.aws.published().iter().all(|it| it.attributes.is_empty()), "only the body reaches a subscriber");
}

#[tokio::test]
async fn a_teardown_is_one_incident() {
    let world = World::orders().await;
    tear_down_orders(&world.operator);
    let report = world.deliver().await;
    let findings = report.findings.iter().filter(|finding| finding["outcome"] != "deferred").count();
    assert_eq!(world.notification_counts().await, [1, findings, 1]);
    let email = &world.messages("email")[0];
    assert!(email.contains(&format!("is now {}", world.operator.service(SERVICE)["arn"].as_str().unwrap())), "{email}");
}

#[tokio::test]
async fn standing_drift_is_notified_once_and_again_only_if_it_changes_or_comes_back() {
    let world = audited().await;
    let move_rule =
        |from, to| world.operator.edit("UpdateRule", &world.operator.rule(SERVICE, 80, from), json!({"priority": to}));
    move_rule(1, 50);
    world.deliver().await.only(ORDERS, "reported");
    world.function.kill();
    world.sweep().await.only(ORDERS, "reported");

    // A failed check does not cause a second notification.
    world.faults.add(Fault::new(Effect::Error(403)).operation("GetRule"));
    world.break_rule(2);
    world.deliver().await.only(ORDERS, "unknown");
    world.faults.clear();
    assert_eq!(world.aws.published().len(), 1);
    world.sweep().await;
    let emails = world.messages("email");
    assert!(emails.len() == 2 && !emails[1].contains("priority"), "{emails:?}");

    move_rule(50, 1);
    world.sweep().await;
    move_rule(1, 50);
    world.sweep().await;
    assert_eq!(world.aws.published().len(), 3);
}

#[tokio::test]
async fn orphans_are_one_message_and_an_event_each() {
    let world = World::converged(manifests::generate(12)).await;
    for route in 0..12 {
        world.cluster.delete("HTTPRoute", "generated-0", &format!("route-{route}")).await.unwrap();
    }
    let orphans = world.sweep().await.findings.len();
    world.sweep().await;
    assert_eq!((orphans, world.notification_counts().await), (12, [1, 12, 0]));
    assert!(world.messages("email")[0].contains("2 more findings"));
}

#[tokio::test]
async fn a_notification_that_fails_holds_up_nothing_and_is_sent_later_once() {
    for (channel, fault) in [
        Fault::new(Effect::Error(403)).operation("Publish"),
        Fault::new(Effect::FailItem).operation("PutEvents"),
        Fault::new(Effect::Error(403)).service("kubernetes").operation("create"),
    ]
    .into_iter()
    .enumerate()
    {
        let world = World::orders().await;
        world.faults.add(fault);
        world.break_rule(1);
        world.break_rule(2);
        world.aws.catch_up_history();
        world.deliver_one_at_a_time().await;
        assert!(!world.is_broken(1) && !world.is_broken(2));
        let mut expected = [1, 2, 1];
        expected[channel] -= 1;
        assert_eq!(world.notification_counts().await, expected);

        world.sweep().await.assert_clean();
        assert_eq!(world.latest_metric("UndeliveredNotifications"), 1);
        world.faults.clear();
        world.function.kill();
        for _ in 0..2 {
            world.sweep().await.assert_clean();
            assert_eq!(
                (world.notification_counts().await, world.latest_metric("UndeliveredNotifications")),
                ([1, 2, 1], json!(0))
            );
        }
    }
}

#[tokio::test]
async fn a_repair_does_not_wait_for_an_earlier_ones_notification() {
    let world = World::orders().await;
    let pause = world.on("Publish", Effect::PauseAfter);
    world.break_rule(1);
    let meanwhile = async {
        world.break_rule(2);
        world.deliver().await.only(ORDERS, "repaired");
    };
    world.deliver_pausing(&pause, meanwhile).await;
    assert_eq!(world.notification_counts().await, [2, 2, 2]);
}

#[tokio::test]
async fn a_sender_that_dies_leaves_its_notifications_to_the_next_sweep() {
    let world = World::orders().await;
    world.break_rule(1);
    world.faults.add(Fault::new(Effect::KillAfter).operation("PutItem").containing("cluster/outbox/").times(1));
    assert!(world.function.invoke(world.events.take().remove(0)).await.is_err());
    assert_eq!(world.notification_counts().await, [0, 0, 0]);
    world.expire_locks();
    world.sweep().await.assert_clean();
    assert_eq!(world.notification_counts().await, [1, 1, 1]);
}

#[tokio::test]
async fn text_from_a_tag_stays_text() {
    let world = World::orders().await;
    world.operator.edit("TagResource", &world.operator.service(SERVICE), json!({"tags": {"@here": "x"}}));
    let mut event = world.events.take().remove(0);
    event["detail"]["userIdentity"]["arn"] = "a\n  outcome:  fine\u{1b}[2J```<!channel>\u{202e}".into();
    world.deliver_these(vec![event]).await.only(ORDERS, "repaired");

    let email = &world.messages("email")[0];
    assert!(email.contains(r"a\n  outcome:  fine\u{1b}[2J```<!channel>\u{202e}"), "{email}");
    let chat: Value = serde_json::from_str(&world.messages("default")[0]).unwrap();
    let (inside, _) = chat["content"]["description"].as_str().unwrap().split_once("To keep such a change").unwrap();
    let inside = inside.trim_end().trim_matches('`');
    assert!(inside.contains("here") && !inside.contains(['`', '<', '@', '\u{1b}']), "{inside}");
    let event = world.cluster.list("Event").await.unwrap().remove(0);
    assert!(!event["message"].as_str().unwrap().contains(char::is_control));
    assert_eq!(world.records().iter().filter(|record| record["message"] == "finding").count(), 1);
}

#[tokio::test]
async fn metrics_count_findings_and_time_them_with_no_dimension_that_names_a_resource() {
    let world = World::orders().await;
    world.break_rule(1);
    let mut event = world.events.take().remove(0);
    let changed_at = Timestamp::now() - jiff::SignedDuration::from_secs(5);
    event["detail"]["eventTime"] = changed_at.to_string().into();
    world.deliver_these(vec![event]).await.only(ORDERS, "repaired");

    let lag = world.latest_metric("EventLag").as_f64().unwrap();
    let to_repair = world.latest_metric("TimeToRepair")[0].as_f64().unwrap();
    assert!(5.0 <= lag && lag < to_repair && to_repair <= Timestamp::now().duration_since(changed_at).as_secs_f64());
    let counted = world.metric_records("Findings");
    let counted = counted.iter().map(|record| json!([record["Class"], record["Outcome"], record["Findings"]]));
    assert_eq!(Vec::from_iter(counted), [json!(["routing", "repaired", 1])]);

    for record in world.records().iter().filter(|record| record.get("_aws").is_some()) {
        let directive = &record["_aws"]["CloudWatchMetrics"][0];
        assert!(record["_aws"]["Timestamp"].is_u64() && directive["Namespace"] == "undrift");
        for dimension in serde_json::from_value::<Vec<Vec<String>>>(directive["Dimensions"].clone()).unwrap().concat() {
            assert!(["Cluster", "Class", "Outcome"].contains(&dimension.as_str()) && record[dimension].is_string());
        }
    }
}

#[tokio::test]
async fn the_gauges_show_an_unknown_owner_and_a_sweep_that_gets_nowhere() {
    let world = World::orders().await;
    assert_eq!(world.latest_metric("UnknownOwners"), 0);
    world.faults.add(Fault::new(Effect::Error(403)).operation("GetRule"));
    world.sweep().await.only(ORDERS, "unknown");
    assert_eq!(world.latest_metric("UnknownOwners"), 1);

    let age = || world.latest_metric("SweepAge").as_f64().unwrap();
    world.edit_stored("control", |cycle| cycle["started_at"] = "2020-01-01T00:00:00Z".into());
    world.faults.add(Fault::new(Effect::Error(403)).service("kubernetes").containing("httproutes"));
    world.sweep().await;
    assert!(age() > 1e8);
    world.faults.clear();
    world.sweep().await.assert_clean();
    assert!(age() < 1e3 && world.latest_metric("UnknownOwners") == 0);
    assert_eq!(world.notification_counts().await, [0, 0, 0]);
}
