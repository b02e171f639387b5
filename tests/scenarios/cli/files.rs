//! `replay` and `policy check`, with files as people save them.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::support::shell::Shell;

pub fn as_people_save(text: &str) -> Vec<Vec<u8>> {
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), format!("# saved by hand\n---\n{text}\n---\n")];
    texts.map(String::into_bytes).into_iter().chain([utf16]).collect()
}

#[tokio::test]
async fn a_replay_is_a_dry_run_of_the_same_event_in_any_wrapping() {
    let world = World::shop().await;
    shift_weights(&world, 20, 80);
    let (event, shell, mark) = (world.events.take().remove(0), world.shell(), world.mark());
    shell.save("event.json", format!("{event:#}"));
    let expected = shell.run("undrift replay event.json").await.exits(1);

    let (record, failure) = (&event["detail"], json!({"requestContext": {}, "requestPayload": event}));
    let log = json!({"Records": [{"eventSource": "s3.amazonaws.com"}, record]});
    let letters = [&event, &failure].map(|body| json!({"Messages": [{"Body": body.to_string()}]}));
    let wrappings = [record, &log, &failure, &letters[0], &letters[1]].map(|it| it.to_string().into_bytes());
    for content in wrappings.into_iter().chain(as_people_save(&format!("{event:#}"))) {
        shell.save("other.json", content);
        assert_eq!(shell.run("undrift replay - <other.json").await.exits(1).out, expected.out);
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(log.to_string().as_bytes()).unwrap();
    shell.save("log.json.gz", packed.finish().unwrap());
    assert_eq!(shell.run("undrift replay log.json.gz").await.exits(1).out, expected.out);
    assert_eq!(all_writes_since(&world, mark), [""; 0]);

    shell.save("cut.json", &event.to_string()[..50]);
    shell.save("empty.json", "");
    shell.save("command.json", r#"{"action": "release", "scope": "all", "by": "me"}"#);
    let lines = ["event.json", "event.json --apply", "cut.json", "empty.json", "command.json --apply", "absent.json"];
    let lines = lines.map(|rest| format!("undrift replay {rest}"));
    insta::assert_snapshot!(shell.transcript(&lines.each_ref().map(String::as_str)).await);
    assert_eq!(world.writes_since(mark), ["UpdateRule"]);
}

#[tokio::test]
async fn a_large_log_is_read_and_a_file_of_aliases_refused_in_little_memory() {
    let world = World::shop().await;
    shift_weights(&world, 20, 80);
    let (mut event, shell) = (world.events.take().remove(0), world.shell());
    let mut other = event["detail"].clone();
    other["eventSource"] = "s3.amazonaws.com".into();
    let other = format!("{other},");
    shell.save(
        "log.json",
        format!(r#"{{"Records": [{}{}]}}"#, other.repeat(60_000_000 / other.len()), event["detail"].take()),
    );
    shell.save("aliases.yaml", format!("a: &a {}\nb: [{}]", "x".repeat(120_000), "*a,".repeat(40_000)));
    // In KiB, of what the process allocates.
    let replay = |file| format!("ulimit -d 300000; undrift replay {file}");
    shell.run(&replay("log.json")).await.exits(1).says("weight of shop/orders: 20");
    shell.run(&replay("aliases.yaml")).await.exits(2).says("split the file");
}

#[tokio::test]
async fn a_policy_is_checked_offline() {
    let shell = Shell::offline();
    let policy = "rules:\n  - &dials {classes: [traffic], action: ignore}\n  - {<<: *dials, classes: [tags]}\n";
    shell.save("policy.yaml", policy);
    let expected = shell.run("undrift policy check policy.yaml").await.exits(0);
    for content in as_people_save(policy) {
        shell.save("policy.yaml", content);
        assert_eq!(shell.run("undrift policy check policy.yaml").await.exits(0).out, expected.out);
    }

    shell.save("example.yaml", std::fs::read(in_repository("infra/policy.example.yaml")).unwrap());
    shell.save("typo.yaml", "rules:\n  - classes: [trafic]\n    action: ignore\n");
    shell.save("map.yaml", "kind: ConfigMap\ndata:\n  policy.yaml: |\n    rule: []\n");
    shell.save("name.yaml", "kind: ConfigMap\nmetadata: {name: undrift-policy}\ndata: {policy.yaml: ''}\n");
    shell.save("twice.yaml", "grace: 1m\ngrace: 2m\n");
    let lines = ["policy", "example", "typo", "map", "name", "twice", "absent"]
        .map(|name| format!("undrift policy check {name}.yaml"));
    insta::assert_snapshot!(shell.transcript(&lines.each_ref().map(String::as_str)).await);
}
