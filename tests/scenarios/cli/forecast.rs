//! What audit mode and `policy check --since` say that enforce mode would do, beside what it does.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::Value;
use undrift_sandbox::Console;

use super::*;
use crate::support::{policy_for, rule_for};

const POLICY: &str = "
rules:
  - {tagKeys: ['billing:*'], action: ignore}
  - {names: [solo], action: audit}
  - {classes: [targets], principals: ['arn:aws:iam::*:role/AWSReservedSSO_*'], action: ignore}
budgets:
  - {owners: 1, classes: [routing]}
  - {owners: 0, classes: [logging]}
";

type HandChange = (Caller, Box<dyn Fn(&Console)>);

fn by_operator(change: impl Fn(&Console) + 'static) -> HandChange {
    (Caller::Operator, Box::new(change))
}

fn dial(to: u8) -> HandChange {
    by_operator(move |aws| {
        let group = accelerator_changes::group(aws, 80);
        accelerator_changes::edit(aws, "UpdateEndpointGroup", &group, json!({"TrafficDialPercentage": to}));
    })
}

fn weights(first: u16) -> HandChange {
    by_operator(move |aws| {
        let action = forward(&[(&aws.group("shop-orders"), first), (&aws.group("shop-orders-next"), 100 - first)]);
        aws.edit("UpdateRule", &aws.rule("orders-shop", 80, 1), json!({"action": action}));
    })
}

fn tag(service: &'static str, key: &'static str, value: u8) -> HandChange {
    by_operator(move |aws| {
        _ = aws.edit("TagResource", &aws.service(service), json!({"tags": {key: value.to_string()}}))
    })
}

fn health_check(caller: Caller, group: &'static str, path: u8) -> HandChange {
    let check = json!({"healthCheck": {"enabled": true, "path": format!("/{path}")}});
    (caller, Box::new(move |aws| _ = aws.edit("UpdateTargetGroup", &aws.group(group), check.clone())))
}

fn open_auth_policy() -> HandChange {
    by_operator(|aws| _ = aws.edit("PutAuthPolicy", &aws.service("cart-shop"), json!({"policy": policy_for("*")})))
}

async fn audited() -> World {
    let options = Options { mode: Mode::Audit, ..World::options() };
    World::converged_with(options, [fixture("shop"), fixture("edge")].concat()).await
}

/// Makes each change and delivers its event. Returns its id, and the findings that cite it.
async fn make(world: &World, changes: &[HandChange]) -> Vec<(Value, Vec<Value>)> {
    world.shell().run("undrift hold grpcroute/shop/stock --for 1h --reason test").await.exits(0);
    let mut results = Vec::new();
    for (caller, change) in changes {
        // CloudTrail's times have no fractions, so of two changes in one second either may be named.
        let rest = 1000 - u64::try_from(world.aws.now().subsec_millisecond()).unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(rest)).await;
        change(&world.console(*caller));
        world.aws.settle();
        let events = world.events.take();
        let id = events[0]["detail"]["eventID"].clone();
        let mut findings = world.deliver_these(events).await.findings;
        findings.retain(|finding| finding["change"] == id);
        results.push((id, findings));
        world.events.take();
    }
    results
}

/// For each change: what the forecast from an audit-mode journal says. It asserts that enforce mode does just that.
async fn forecast_beside_enforce_mode(changes: &[HandChange]) -> Vec<String> {
    let (audit, enforce) = futures::join!(audited(), shop_and_edge());
    enforce.set_policy(POLICY).await;
    let (recorded, enforced) = futures::join!(make(&audit, changes), make(&enforce, changes));
    let forecast_of = async |world: &World, made: &[(Value, Vec<Value>)]| {
        let shell = world.shell();
        shell.save("draft.yaml", POLICY);
        let all = shell.run("undrift policy check draft.yaml --since 14d -o json").await.exits(0).json();
        let of_change = |(id, _): &(Value, _)| {
            let own = all["forecasts"].as_array().unwrap().iter().filter(|it| it["change"] == *id);
            BTreeSet::from_iter(
                own.map(|it| format!("{} by {}", it["would_be"].as_str().unwrap(), it["rule"].as_str().unwrap())),
            )
        };
        Vec::from_iter(made.iter().map(of_change))
    };
    let forecast = forecast_of(&audit, &recorded).await;
    assert_eq!(forecast_of(&enforce, &enforced).await, forecast, "from the journal of enforce mode");

    let exempt = enforce.shell().run("undrift history --outcome exempt -o jsonl").await.exits(0).out;
    let exempt = Vec::from_iter(exempt.lines().map(|line| line.parse::<Value>().unwrap()));
    for (position, ((id, findings), forecast)) in enforced.iter().zip(&forecast).enumerate() {
        let done = findings.iter().chain(exempt.iter().filter(|it| it["change"] == *id)).map(|it| {
            let word = match it["outcome"].as_str() {
                Some("repaired" | "replaced") => "reverted",
                Some("held") => "kept",
                other => other.unwrap_or("ignored"),
            };
            format!("{word} by {}", it["rule"].as_str().unwrap())
        });
        assert_eq!(*forecast, done.collect(), "change {position}");
    }
    forecast.into_iter().map(|own| Vec::from_iter(own).join(", ")).collect()
}

#[tokio::test]
async fn the_forecast_follows_rules_holds_budgets_breakers_and_repeated_moves() {
    let add_rule = |service: &'static str| {
        by_operator(move |aws| _ = aws.edit("CreateRule", &aws.listener(service, 80), rule_for("/admin", 50)))
    };
    let redirect_logs = by_operator(|aws| {
        let log = aws.list_under("ListAccessLogSubscriptions", &aws.service("cart-shop")).remove(0);
        aws.edit(
            "UpdateAccessLogSubscription",
            &log,
            json!({"destinationArn": "arn:aws:logs:us-east-1:111122223333:log-group:elsewhere"}),
        );
    });
    let (changes, expected): (Vec<_>, Vec<_>) = [
        (dial(0), "reverted by default"),
        (dial(0), "kept by kept-move"),
        (dial(10), "kept by kept-move"),
        (dial(100), ""),
        (dial(40), "reverted by default"),
        (weights(20), "reverted by default"),
        (tag("orders-shop", "billing:team", 1), "ignored by policy:1"),
        (tag("solo-shop", "stray", 1), "reported by policy:2"),
        (tag("stock-shop", "stray", 1), "kept by hold"),
        (tag("orders-shop", "stray", 1), "reverted by default"),
        (tag("orders-shop", "stray", 1), "reverted by default"),
        (tag("orders-shop", "stray", 2), "reverted by default"),
        (tag("orders-shop", "stray", 3), "deferred by breaker"),
        (health_check(Caller::Sso, "shop-orders", 1), "ignored by policy:3"),
        (health_check(Caller::IamUser, "shop-orders-next", 1), "reverted by default"),
        (add_rule("orders-shop"), "reverted by default"),
        (add_rule("cart-shop"), "deferred by budget:1"),
        (redirect_logs, "deferred by budget:2"),
        (open_auth_policy(), "reverted by default"),
    ]
    .into_iter()
    .unzip();
    assert_eq!(forecast_beside_enforce_mode(&changes).await, expected);
}

#[tokio::test]
async fn the_forecast_holds_for_any_order_of_changes() {
    let seed = std::env::var("SEED").map_or(3, |seed| seed.parse().unwrap());
    let mut rng = Rng::with_seed(seed);
    let change = |number: u8| match rng.u8(..7) {
        0 | 1 => dial(rng.choice([0, 0, 30, 100]).unwrap()),
        2 => weights(rng.choice([0, 20]).unwrap()),
        3 | 4 => tag(
            rng.choice(["orders-shop", "orders-shop", "solo-shop", "stock-shop"]).unwrap(),
            rng.choice(["stray", "billing:a"]).unwrap(),
            number,
        ),
        5 => health_check(rng.choice([Caller::Sso, Caller::IamUser]).unwrap(), "shop-orders", number),
        _ => open_auth_policy(),
    };
    let forecast = forecast_beside_enforce_mode(&Vec::from_iter((0..30).map(change))).await;
    assert!(BTreeSet::from_iter(&forecast).len() >= 5, "SEED={seed} reaches too few decisions: {forecast:?}");
}

#[tokio::test]
async fn drift_that_a_sweep_found_before_its_event_came_is_forecast_once() {
    let world = audited().await;
    let shell = world.shell();
    shift_weights(&world, 20, 80);
    let late = world.events.take();
    world.sweep().await.only(ORDERS, "reported");
    world.sweep().await.only(ORDERS, "reported");
    shell.save("draft.yaml", "rules: [{principals: [unknown], action: audit}]");
    let before = shell.transcript(&["undrift policy check draft.yaml --since 1h"]).await;
    world.deliver_these(late).await;
    insta::assert_snapshot!(before + &shell.transcript(&["undrift policy check draft.yaml --since 1h"]).await);
}

#[tokio::test]
async fn audit_mode_does_not_promise_a_repair_during_a_freeze() {
    let world = audited().await;
    world.set_policy("budgets: [{owners: 0, classes: [traffic]}]").await;
    for (change, forecast) in
        [(dial(0), "would not repair it now: repairs are frozen"), (open_auth_policy(), "would repair it")]
    {
        change.1(&world.operator);
        let finding = world.deliver().await.findings.remove(0);
        assert!(
            finding["reason"].as_str().unwrap().starts_with(&format!("audit mode: enforce mode {forecast}")),
            "{finding}"
        );
    }
}

#[tokio::test]
async fn an_audit_says_that_a_breaker_is_open_and_until_when_and_a_person_can_still_repair() {
    let world = World::shop().await;
    let mut last = Value::Null;
    for value in 0..4 {
        tag("orders-shop", "stray", value).1(&world.operator);
        last = world.deliver().await.findings.remove(0);
    }
    assert_eq!(last["rule"], "breaker");
    let shell = world.shell();
    let audit = shell.run("undrift audit").await.exits(1).out;
    let until = audit.split_once("the breaker is open until ").expect(&audit).1.lines().next().unwrap();
    assert!(
        (25..=30).contains(&until.parse::<jiff::Timestamp>().unwrap().duration_since(jiff::Timestamp::now()).as_mins())
    );
    shell.run(&format!("undrift explain {ORDERS}")).await.exits(0).says(until);
    shell.run(&format!("undrift repair {ORDERS} --yes")).await.exits(0).says("repaired");
}
