//! The examples in `--help`, and the command at the top of the example policy.

use std::os::unix::fs::symlink;

use undrift_sandbox::aws::Caller;

use super::{CART, DECLARED_WEIGHT, example, page::Commands, read, reverted_shift, shift, terminal::Terminal, weight};
use crate::support::in_repository;

/// The lines under a heading of a help text.
fn section<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    help.lines().skip_while(|line| *line != heading).skip(1).take_while(|it| !it.is_empty()).map(str::trim).collect()
}

/// Those of every command, in the order of `undrift --help`.
async fn examples(terminal: &mut Terminal) -> Commands {
    let (reference, mut pending, mut all) = (read("docs/reference.md"), vec!["undrift".to_owned()], Vec::new());
    while let Some(command) = pending.pop() {
        let help = terminal.run(&format!("{command} --help")).await.exits(0).out;
        let own = section(&help, "Examples:");
        assert!(!own.is_empty(), "{command} has no example");
        all.extend(own.into_iter().map(str::to_owned));
        assert!(reference.contains(&command.replace("undrift ", "| `")), "docs/reference.md lacks {command}");
        let names = section(&help, "Commands:").into_iter().filter_map(|line| line.split(' ').next());
        pending.extend(names.filter(|name| *name != "help").rev().map(|name| format!("{command} {name}")));
    }
    Commands::new("--help", all)
}

#[tokio::test]
async fn each_example_does_what_its_command_is_for() {
    let world = example().await;
    let mut terminal = Terminal::new(world.shell());
    let help = &mut examples(&mut terminal).await;
    terminal.save("policy.yaml", "rules: [{classes: [traffic], action: ignore}]");
    let change = reverted_shift(&world, 70).await;
    terminal.run(&format!("CHANGE={change}")).await.exits(0);

    terminal.next(help, "audit").await.exits(0).says("4 in sync");
    terminal.next(help, "history").await.exits(0).says(&change);
    terminal.next(help, "status").await.exits(0).says("enforce");
    terminal.next(help, "status --all-clusters").await.exits(0).says("enforce");

    shift(&world, Caller::Operator, 60);
    terminal.next(help, "audit -n").await.exits(1).says("weight of shop/cart-v1: 60");
    terminal.next(help, "audit -f").await.exits(1).says("weight of shop/cart-v1: 60");
    terminal.next(help, "--dry-run").await.exits(1).says("weight of shop/cart-v1: 60");
    assert_eq!(weight(&world), 60);
    terminal.next(help, "adopt").await.exits(0).says("weight: 60");
    terminal.next(help, "--into").await.exits(0);
    assert!(terminal.read("manifests/shop.yaml").contains("{name: cart-v1, port: 80, weight: 60}"));
    world.deliver_one_at_a_time().await.only(CART, "repaired");

    terminal.next(help, "keep").await.exits(0);
    assert_eq!(weight(&world), 70);
    terminal.next(help, "hold").await.exits(0);
    terminal.run("undrift holds").await.exits(0).says("canary is failing");
    terminal.next(help, "release").await.exits(0);
    world.sweep().await.only(CART, "repaired");
    assert_eq!(weight(&world), DECLARED_WEIGHT);
    terminal.run("undrift hold httproute/shop/orders --for 1h --reason listed").await.exits(0);
    assert!(!terminal.next(help, "holds").await.exits(0).says("listed").out.contains(CART));

    terminal.next(help, "--summary").await.exits(0).says("operator/on-call");
    terminal.next(help, "-o html").await.exits(0);
    assert!(terminal.read("q3.html").contains("changes from 2026-07-01 to 2026-09-30"));
    let by_owner = terminal.next(help, "explain").await.exits(0).says("/checkout");
    assert_eq!(terminal.next(help, "explain cart-shop").await.exits(0).out, by_owner.out);
    shift(&world, Caller::Operator, 40);
    terminal.save("event.json", &world.events.take().pop().unwrap().to_string());
    terminal.next(help, "replay").await.exits(1).says("weight of shop/cart-v1: 40");
    assert_eq!(weight(&world), 40);
    terminal.next(help, "policy check").await.exits(0).says("is valid, with 1 rule");
    terminal.next(help, "--since").await.exits(0).says("0 reverted").says("ignored ");
    terminal.next(help, "preflight").await.exits(0).says("Mode=enforce");
    terminal.next(help, "doctor").await.exits(0).says("Every hop works");
    terminal.next(help, "completion").await.exits(0);
    terminal.run(". ./undrift.bash && complete -p undrift").await.exits(0).says("_undrift");
}

#[tokio::test]
async fn the_example_policy_is_put_in_force_by_the_command_at_its_top() {
    let world = example().await;
    let mut terminal = Terminal::new(world.shell());
    symlink(in_repository("infra"), terminal.path("infra")).unwrap();
    let text = read("infra/policy.example.yaml");
    let command = Vec::from_iter(text.lines().map_while(|it| it.strip_prefix('#')).filter(|it| it.starts_with("   ")));
    terminal.run(&command.join("\n")).await.exits(0).says("configmap/policy created");

    let tags = serde_json::json!({"tags": {"CostCenter": "42"}});
    world.operator.edit("TagResource", &world.operator.service("cart-shop"), tags);
    world.deliver().await.assert_clean();
    terminal.run("undrift history --outcome exempt").await.exits(0).says("CostCenter");
}
