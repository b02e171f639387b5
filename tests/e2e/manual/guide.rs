//! One test for each page of the user guide, which types its commands in order.

use std::{os::unix::fs::symlink, path::Path};

use regex::Regex;
use serde_json::{Value, json};
use undrift_sandbox::{
    Mode, Options,
    aws::{Caller, TABLE},
};

use super::{
    CART, DECLARED_WEIGHT, events_by_role, example, example_with,
    page::{Commands, blocks},
    read, recipes, reverted_shift, shift,
    stand_ins::{assert_ci_runs, assert_test_install_runs},
    terminal::Terminal,
    weight,
};
use crate::{
    support::{World, in_repository, shell::Shell},
    tools::eventually,
};

pub const TESTED_PAGES: [&str; 7] = [TRY, INSTALL, ENFORCE, INCIDENT, GIT, RECORD, FLEET];
const TRY: &str = "docs/try.md";
const INSTALL: &str = "docs/install.md";
const ENFORCE: &str = "docs/enforce.md";
const INCIDENT: &str = "docs/incident.md";
const GIT: &str = "docs/git.md";
const RECORD: &str = "docs/record.md";
const FLEET: &str = "docs/fleet.md";

fn in_audit_mode() -> Options {
    Options { mode: Mode::Audit, ..World::options() }
}

#[test]
fn readme() {
    let mut page = Commands::of_page("README.md");
    assert_ci_runs(&page.next("make demo"));
    assert_ci_runs(&page.next("make test"));
}

#[tokio::test]
async fn try_it() {
    // A checkout after `make demo`, with nothing of undrift on the PATH.
    let (mut shell, page) = (Shell::offline(), &mut Commands::of_page(TRY));
    shell.variables.insert("PATH".to_owned(), "/usr/bin:/bin".to_owned());
    let mut terminal = Terminal::new(shell);
    std::fs::create_dir(terminal.path("target")).unwrap();
    symlink(Path::new(env!("CARGO_BIN_EXE_undrift")).parent().unwrap(), terminal.path("target/debug")).unwrap();
    symlink(in_repository("examples"), terminal.path("examples")).unwrap();
    assert_ci_runs(&page.next("make demo"));

    terminal.next(page, "export PATH").await.exits(0);
    terminal.run("command -v undrift").await.exits(0).says("/target/debug/undrift");
    terminal.next(page, "mktemp").await.exits(0);
    terminal.next(page, "undrift-sandbox serve").await.exits(0);
    let messages = terminal.latest_output();
    terminal.next(page, ". ./sandbox.env").await.exits(0);
    terminal.run("echo $AWS_ENDPOINT_URL").await.says("http://127.0.0.1:");
    let audit = terminal.next(page, "audit").await.exits(0);
    page.shows(&[&audit]);

    for part in ["aga()", "list-accelerators", "list-listeners", "list-endpoint-groups", "update-endpoint-group"] {
        terminal.next(page, part).await.exits(0);
    }
    let has_arrived = async || Some(terminal.read(&messages)).filter(|text| text.contains("| undrift adopt"));
    let message = eventually("the revert's message is printed", has_arrived).await;
    page.shows_text(&message);
    let dial =
        r#"aga describe-endpoint-group --endpoint-group-arn "$group" --query EndpointGroup.TrafficDialPercentage"#;
    assert_eq!(terminal.run(dial).await.exits(0).out.trim().parse(), Ok(100.0));

    let change = message.split("undrift keep ").nth(1).unwrap().split(' ').next().unwrap();
    terminal.run(&format!("CHANGE={change}")).await.exits(0);
    terminal.next(page, "keep").await.exits(0);
    terminal.next(page, "holds").await.exits(0).says("globalaccelerator/shop/front");
    assert_eq!(terminal.run(dial).await.exits(0).out.trim().parse(), Ok(0.0));

    terminal.run("undrift audit -f manifests").await.exits(1);
    let adopt = terminal.next(page, "adopt").await.exits(0);
    let audit = terminal.next(page, "audit -f").await.exits(0);
    page.shows(&[&adopt, &audit]);

    terminal.next(page, "-o html").await.exits(0);
    terminal.run("cat record.html").await.says("trafficDialPercentage").says("operator/on-call");
    terminal.next(page, "kill").await.exits(0);
    terminal.run(r#"wait "$sandbox""#).await.exits(0);
}

#[tokio::test]
async fn install() {
    let (world, page) = (example_with(in_audit_mode()).await, &mut Commands::of_page(INSTALL));
    let (mut terminal, mark) = (Terminal::new(world.shell()), world.mark());
    assert_test_install_runs(&page.next("cargo install"));
    terminal.next(page, "audit").await.exits(0).says("4 in sync");
    terminal.next(page, "preflight").await.exits(0).says("ClusterName=sandbox");
    assert!(world.aws.calls_after(mark).iter().all(|call| !call.write));

    terminal.next(page, "doctor").await.exits(0).says("Every hop works");
    terminal.next(page, "status").await.exits(0).says("audit");
}

#[tokio::test]
async fn enforce() {
    let (world, page) = (example_with(in_audit_mode()).await, &mut Commands::of_page(ENFORCE));
    let mut terminal = Terminal::new(world.shell());
    shift(&world, Caller::Operator, 70);
    world.deliver().await.only(CART, "reported");
    shift(&world, Caller::Operator, 0);
    world.deliver_these(events_by_role(&world, "failover")).await.only(CART, "reported");

    terminal.next(page, "--summary").await.exits(0).says("assumed-role/failover").says("assumed-role/operator");
    terminal.next(page, "audit").await.exits(1).says("weight of shop/cart-v1: 0");
    terminal.save("policy.yaml", &recipes::policy("failover"));
    let forecast = terminal.next(page, "policy check").await.exits(0).says("policy:failover").says("policy:shop");
    page.shows(&[&forecast]);

    terminal.next(page, "kubectl").await.exits(0);
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn incident() {
    let (world, page) = (example().await, &mut Commands::of_page(INCIDENT));
    let mut terminal = Terminal::new(world.shell());

    terminal.run(&format!("CHANGE={}", reverted_shift(&world, 10).await)).await.exits(0);
    terminal.next(page, "keep").await.exits(0);
    world.sweep().await.only(CART, "held");
    assert_eq!(weight(&world), 10);
    terminal.next(page, "release").await.exits(0);
    world.sweep().await.only(CART, "repaired");
    // So that the breaker does not count those reverts.
    world.pass_minutes(20);

    terminal.next(page, "hold").await.exits(0);
    shift(&world, Caller::Operator, 70);
    world.deliver().await.only(CART, "held");

    terminal.next(page, "audit").await.exits(1).says("weight of shop/cart-v1: 70");
    terminal.next(page, "explain").await.exits(0).says("cart-v1 is failing");
    terminal.next(page, "release").await.exits(0);
    terminal.next(page, "repair").await.exits(0).says("repaired");
    assert_eq!(weight(&world), DECLARED_WEIGHT);
    world.assert_sweep_is_clean().await;

    terminal.next(page, "status").await.exits(0).says("enforce");
    terminal.next(page, "doctor").await.exits(0).says("Every hop works");

    terminal.next(page, "hold all").await.exits(0);
    terminal.next(page, "holds").await.exits(0).says("incident in progress");
    shift(&world, Caller::Operator, 20);
    world.deliver().await.only(CART, "held");
    terminal.next(page, "release all").await.exits(0);
    world.sweep().await.only(CART, "repaired");
}

#[tokio::test]
async fn git() {
    let (world, page) = (example().await, &mut Commands::of_page(GIT));
    let (mut terminal, deployed) = (Terminal::new(world.shell()), read("examples/shop.yaml"));
    let base = deployed.replace("  namespace: shop\n", "");
    terminal.save("base/shop.yaml", &base);
    terminal.save("base/kustomization.yaml", "resources: [shop.yaml]");
    terminal.save("overlays/prod/kustomization.yaml", "namespace: shop\nresources: [../../base]");
    terminal.save("chart/templates/shop.yaml", &base.replace("weight: 90", "weight: {{ .Values.weight }}"));
    terminal.save("chart/values.yaml", "weight: 50");
    terminal.save("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    terminal.save(".gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    terminal.run("git init --quiet && git add manifests base && git commit --quiet -m Start").await.exits(0);

    for (file, text) in [("manifests/shop.yaml", &deployed), ("base/shop.yaml", &base)] {
        terminal.save(file, &text.replace("weight: 90", "weight: 50"));
    }
    let files = terminal.next(page, "audit -f").await.exits(1);
    page.shows(&[&files]);
    for renderer in ["kustomize build", "helm template"] {
        assert_eq!(terminal.next(page, renderer).await.exits(1).out, files.out);
    }
    let gate = page.next("--fail-on");
    terminal.run(&gate).await.exits(0).says("deferred");
    terminal.save("manifests/shop.yaml", &deployed.replace("name: orders, port", "name: misspelt, port"));
    terminal.run(&gate).await.exits(1).says("respond 500");
    terminal
        .save("manifests/shop.yaml", &deployed.replace("PathPrefix, value: /orders", "RegularExpression, value: x"));
    terminal.run(&gate).await.exits(1).says("the controller rejects this spec");
    terminal.run("git checkout manifests base").await.exits(0);

    let reverted = reverted_shift(&world, 30).await;
    terminal.run(&format!("CHANGE={reverted}; undrift hold {CART} --for 1h --reason failover")).await.exits(0);
    shift(&world, Caller::Operator, 0);
    world.deliver().await.only(CART, "held");
    terminal.run(&gate).await.exits(1).says("held");
    let with_weights = |first: u16| {
        let second = format!("weight: {}}}", 100 - first);
        deployed.replace("weight: 10}", &second).replace("weight: 90}", &format!("weight: {first}}}"))
    };
    terminal.next(page, "--into").await.exits(0);
    terminal.next(page, "audit -f").await.exits(0).says("4 in sync");
    terminal.next(page, "git commit").await.exits(0).says("1 file changed, 2 insertions(+), 2 deletions(-)");
    assert_eq!(terminal.read("manifests/shop.yaml"), with_weights(0));
    terminal.next(page, "--change").await.exits(0);
    assert_eq!(terminal.read("manifests/shop.yaml"), with_weights(30));

    terminal.next(page, "-o kustomize").await.exits(0);
    terminal.next(page, "kustomize edit").await.exits(0);
    terminal.next(page, "kustomize build").await.exits(0).says("4 in sync");
    assert_eq!(terminal.read("base/shop.yaml"), base);

    terminal.run("kubectl -n shop annotate httproute cart meta.helm.sh/release-name=shop").await.exits(0);
    let advice = terminal.next(page, "adopt").await.exits(0);
    page.shows(&[&advice]);

    terminal.next(page, "-o kubectl").await.exits(0);
    let route = world.cluster.get("HTTPRoute", "shop", "cart").await.unwrap().unwrap();
    assert_eq!(route["spec"]["rules"][0]["backendRefs"][0]["weight"], 0);
}

/// Moves the journal's entries so far to another day, at the same times.
fn backdate_journal(world: &World, day: &str) {
    let call = |operation, input| world.aws.call(Caller::Operator, "dynamodb", operation, input).unwrap();
    let (date, table) = (Regex::new(r"\d{4}-\d\d-\d\dT").unwrap(), call("Scan", json!({"TableName": TABLE})));
    for item in table["Items"].as_array().unwrap() {
        if item["pk"]["S"].as_str().unwrap().starts_with("journal#") {
            let moved: Value = serde_json::from_str(&date.replace_all(&item.to_string(), format!("{day}T"))).unwrap();
            call("DeleteItem", json!({"TableName": TABLE, "Key": {"pk": item["pk"], "sk": item["sk"]}}));
            call("PutItem", json!({"TableName": TABLE, "Item": moved}));
        }
    }
}

#[tokio::test]
async fn record() {
    let (world, page) = (example().await, &mut Commands::of_page(RECORD));
    let mut terminal = Terminal::new(world.shell());
    reverted_shift(&world, 70).await;
    backdate_journal(&world, "2026-09-30");
    shift(&world, Caller::IamUser, 60);
    world.deliver().await.only(CART, "repaired");
    world.console(Caller::Sso).edit("UpdateService", &world.operator.service("cart-shop"), json!({"authType": "NONE"}));
    world.deliver().await.only(CART, "repaired");
    let actors = |text: &str| ["operator/on-call", "user/ci", "admin@example.com"].map(|it| text.contains(it));

    for file in ["q3.html", "q3.csv"] {
        terminal.next(page, file).await.exits(0);
        assert_eq!(actors(&terminal.read(file)), [true, false, false], "{}", terminal.read(file));
    }
    assert_eq!(actors(&terminal.next(page, "--since 1d").await.exits(0).out), [false, true, true]);
    assert_eq!(actors(&terminal.next(page, "--class").await.exits(0).says("authType").out), [false, false, true]);
    assert_eq!(actors(&terminal.next(page, "--actor").await.exits(0).says("COUNT").out), [false, false, true]);
}

#[tokio::test]
async fn fleet() {
    let (world, page) =
        (example_with(Options { clusters: 3, ..World::options() }).await, &mut Commands::of_page(FLEET));
    let mut terminal = Terminal::new(world.shell());
    reverted_shift(&world, 70).await;
    for part in ["status --all-clusters", "audit --all-clusters", "status --all-contexts"] {
        terminal.next(page, part).await.exits(0).says("sandbox-2").says("sandbox-3");
    }
    terminal.next(page, "history --all-contexts").await.exits(0);
    terminal.run("cat fleet.html").await.says("sandbox-3").says("operator/on-call");
}

#[tokio::test]
async fn the_references_report_is_part_of_a_real_one() {
    let world = example().await;
    world.operator.edit("UpdateRule", &world.operator.rule("cart-shop", 80, 1), json!({"priority": 50}));
    let report = world.deliver().await;
    let shown: Value = serde_json::from_str(&blocks("docs/reference.md", "json")[0]).unwrap();
    for (name, value) in shown["findings"][0].as_object().unwrap() {
        assert_eq!(&report.only(CART, "repaired")[name], value, "{name}");
    }
}
