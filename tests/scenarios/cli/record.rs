//! What an auditor gets: for how long the journal keeps it, its filters, and the gaps in the sweeps.

use jiff::Timestamp;
use serde_json::Value;
use undrift_sandbox::aws::TABLE;

use super::*;

async fn kinds(shell: &Shell, flags: &str) -> Vec<String> {
    let ran = shell.run(&format!("undrift history -o jsonl {flags}")).await.exits(0);
    ran.out.lines().map(|line| line.parse::<Value>().unwrap()["what"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn every_entry_of_the_journal_is_kept_for_history_days() {
    for (parameter, days) in [(None, 400), (Some("30"), 30)] {
        let parameters = parameter.iter().map(|days| ("HistoryDays".to_owned(), (*days).to_owned())).collect();
        let world = World::converged_with(Options { parameters, ..World::options() }, fixture("shop")).await;
        let shell = world.shell();
        shift_weights(&world, 20, 80);
        world.deliver().await.only(ORDERS, "repaired");
        shell.run("undrift hold all --for 1h --reason x").await.exits(0);
        let table = world.aws.call(Caller::Operator, "dynamodb", "Scan", json!({"TableName": TABLE})).unwrap();
        let journal = table["Items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["pk"]["S"].as_str().unwrap().starts_with("journal#"));
        let days_left = |item: &Value| {
            let expires_at: i64 = item["expires_at"]["N"].as_str().unwrap().parse().unwrap();
            (expires_at - Timestamp::now().as_second() + 3600) / 86_400
        };
        assert_eq!(Vec::from_iter(journal.map(days_left)), [days; 4]);
        let notes = shell.run(&format!("undrift history --since {days}d")).await.exits(0).err;
        assert!(notes.lines().count() == 1 && notes.starts_with("No sweep is on record before "), "{notes}");
        shell.run("undrift history --since 401d").await.exits(0).says(&format!("HistoryDays is {days}"));
    }
}

#[tokio::test]
async fn the_filters_narrow_the_list_and_the_summary() {
    let world = shop_and_edge().await;
    let shell = world.shell();
    shift_weights(&world, 20, 80);
    world.deliver().await;
    shell.run("undrift hold ns/edge --for 1h --reason x").await.exits(0);
    turn_dial(&world, 0);
    world.deliver().await;
    world.operator.edit("TagResource", &world.operator.service("cart-shop"), json!({"tags": {"a": "b"}}));
    world.deliver().await;

    assert_eq!(kinds(&shell, "").await, ["repaired", "hold", "held", "repaired"]);
    assert_eq!(kinds(&shell, "--outcome held,hold").await, ["hold", "held"]);
    assert_eq!(kinds(&shell, "--class traffic --since 1h --until 0s").await, ["repaired", "held"]);
    assert_eq!(kinds(&shell, "--until 1h").await, [""; 0]);
    let lines = ["--summary -o csv", "--summary --class tags -o jsonl", "--outcome reverted", "--since 1h --until 2h"];
    let lines = lines.map(|rest| format!("undrift history {rest}"));
    insta::assert_snapshot!(shell.transcript(&lines.each_ref().map(String::as_str)).await);
}

#[tokio::test]
async fn an_outage_of_the_function_or_of_the_cluster_is_a_gap_while_it_lasts_and_afterwards() {
    let world = World::shop().await;
    let shell = world.shell();
    let minutes_of_gaps = async || {
        let lines = shell.run("undrift history --outcome gap -o jsonl").await.exits(0).out;
        let time = |gap: &Value, key: &str| gap[key].as_str().unwrap().parse::<Timestamp>().unwrap();
        let gaps = lines.lines().map(|line| line.parse::<Value>().unwrap());
        Vec::from_iter(gaps.map(|gap| time(&gap, "until").duration_since(time(&gap, "changed_at")).as_mins()))
    };
    world.pass_minutes(60);
    world.assert_sweep_is_clean().await;
    assert_eq!(minutes_of_gaps().await, [0; 0]);

    world.cluster.refuse();
    assert!(!world.sweep().await.complete);
    world.cluster.recover();
    assert_eq!(minutes_of_gaps().await, [5]);

    // The first hour is within FullSweepMinutes, and the gap above runs on for five minutes.
    world.pass_minutes(180);
    assert!(matches!(minutes_of_gaps().await[..], [123..=125]));
    world.assert_sweep_is_clean().await;
    assert!(matches!(minutes_of_gaps().await[..], [123..=125]));
}

#[tokio::test]
async fn a_break_glass_hold_is_on_record_once() {
    let parameters = [("BreakGlassRoleArns".to_owned(), Caller::Sso.role_arn().unwrap())].into();
    let world = World::converged_with(Options { parameters, ..World::options() }, fixture("shop")).await;
    world.console(Caller::Sso).edit("TagResource", &world.operator.service("orders-shop"), json!({"tags": {"a": "b"}}));
    let events = world.events.take();
    for _ in 0..2 {
        world.deliver_these(events.clone()).await.only(ORDERS, "held");
    }
    assert_eq!(kinds(&world.shell(), "").await, ["hold", "held"]);
}

#[tokio::test]
async fn every_export_says_so_if_its_period_began_before_the_first_sweep() {
    let world = World::orders().await;
    world.pass_minutes(30);
    for format in ["text", "csv", "jsonl", "html"] {
        let since =
            async |ago: &str| world.shell().run(&format!("undrift history --since {ago} -o {format}")).await.err;
        assert_eq!(
            [since("1h").await, since("20m").await].map(|it| it.contains("No sweep is on record")),
            [true, false]
        );
    }
}

#[tokio::test]
async fn backends_go_by_name_in_earlier_values_and_in_a_change_that_was_undone() {
    let world = World::orders_with(|options| options.mode = Mode::Audit).await;
    let (shell, rule) = (world.shell(), world.operator.rule("orders-shop", 80, 1));
    shift_weights(&world, 5, 5);
    world.operator.edit("UpdateRule", &rule, json!({"action": rule["action"]}));
    world.deliver_one_at_a_time().await.assert_clean();
    for (first, second) in [(20, 80), (0, 100)] {
        shift_weights(&world, first, second);
        world.deliver().await.only(ORDERS, "reported");
    }

    let csv = shell.run("undrift history -o csv").await.exits(0).out;
    let values = csv::Reader::from_reader(csv.as_bytes()).into_deserialize().map(|row| {
        let row: std::collections::BTreeMap<String, String> = row.unwrap();
        assert!(row["changed_at"].len() == 20 && [0, 20].contains(&row["seen_at"].len()), "{row:?}");
        ["what", "field", "before", "previous", "after"].map(|column| row[column].as_str()).join(",")
    });
    let mut values = Vec::from_iter(values);
    values.sort();
    insta::assert_snapshot!(values.join("\n"));
    let [text, page] = [shell.run("undrift history").await.out, shell.run("undrift history -o html").await.out];
    for output in [text, page, world.messages("email").pop().unwrap()] {
        assert!(output.contains("before") && !output.contains("tg-") && !output.contains("forward\""), "{output}");
    }
}

#[tokio::test]
async fn a_fail_back_and_a_value_that_is_set_again_are_recorded_as_what_they_are() {
    let world = shop_and_edge().await;
    let shell = world.shell();
    let latest_subject = || world.aws.published().pop().unwrap().subject.unwrap();
    for _ in 0..2 {
        turn_dial(&world, 0);
        shift_weights(&world, 0, 1);
        world.deliver().await;
    }
    world.pass_minutes(1);
    turn_dial(&world, 0);
    world.deliver().await;

    shell.run("undrift audit").await.exits(1).says("if you run `undrift repair`, it would:");
    world.shell_of(Caller::Sso).run("undrift repair httproute/shop/orders --yes").await.exits(0);
    world.deliver().await;
    world.sweep().await;
    assert!(latest_subject().contains("reverted on request"), "{}", latest_subject());
    insta::assert_snapshot!(
        shell
            .transcript(&["undrift history --outcome change", "undrift history --outcome held --summary -o csv"])
            .await
    );
    shell.run("undrift release globalaccelerator/edge/web").await.exits(0);
    assert_eq!(world.sweep().await.findings[0]["was_held"], true);
    assert!(latest_subject().contains("no longer held: dial 0 -> 100"), "{}", latest_subject());

    let page = shell.run("undrift history -o html").await.exits(0).says("4 put back, 0 not. For reverts").out;
    assert!(page.contains("example.com ran `undrift repair` (CloudTrail event "), "{page}");
    assert_eq!(kinds(&shell, "--actor admin@example.com").await, ["repaired"]);
    let counts = ["including the time held", ">kept</span>"].map(|part| page.matches(part).count());
    assert_eq!(counts, [2, 2], "{page}");
}
