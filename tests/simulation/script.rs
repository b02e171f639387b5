//! What a seed decides: the setting, the weather, and a few moves with the fate of their events.

use std::{rc::Rc, time::Duration};

use fastrand::Rng;
use serde_json::Value;
use tokio::time::sleep;
use undrift_sandbox::{
    Mode,
    aws::AwsOptions,
    faults::{Effect, Fault},
};

use super::{
    estate::Owner,
    hand::HandChange,
    lambda::TIMEOUT,
    run::{Protection, Run, Setting},
    world::Mishap,
};

/// Each is on in half of the seeds, so that runs differ in kind and not only in detail.
const ODDS: [(Mishap, u32); 7] = [
    (Mishap::Refusal(429), 15),
    (Mishap::Refusal(500), 40),
    (Mishap::Refusal(403), 200),
    (Mishap::LostReply, 40),
    (Mishap::Timeout, 150),
    (Mishap::Kill, 150),
    (Mishap::Freeze, 200),
];
const KUBERNETES_READS: [&str; 7] =
    ["", "endpointslices", "endpointslices", "httproutes", "iamauthpolicies", "services", "configmaps"];
const AWS_READS: [&str; 8] = [
    "ListServices",
    "ListTargetGroups",
    "ListTargets",
    "ListRules",
    "ListTagsForResource",
    "GetAuthPolicy",
    "ListEndpointGroups",
    "DescribeLoadBalancers",
];

pub async fn play(seed: u64) -> Rc<Run> {
    let mut dice = Rng::with_seed(seed);
    let run = Run::start(setting(&mut dice), dice.fork()).await;
    run.world.state().weather.odds = ODDS.into_iter().filter(|_| dice.bool()).collect();
    run.world.note(format!("{:?}", run.setting));
    // Moves matter most when they meet on one owner.
    let favourite = pick(&mut dice, &Owner::ALL);
    for _ in 0..dice.u8(4..10) {
        let owner = if dice.u8(..4) == 0 { pick(&mut dice, &Owner::ALL) } else { favourite };
        for event in make_a_move(&run, owner, &mut dice) {
            send(&run, event, &mut dice);
        }
        let longest = pick(&mut dice, &[50, 500, 500, 2_000, 10_000, 400_000]);
        sleep(Duration::from_millis(dice.u64(1..longest))).await;
    }
    run.converge().await;
    run
}

fn setting(dice: &mut Rng) -> Setting {
    let aws = AwsOptions {
        transition: Duration::from_millis(pick(dice, &[0, 150, 3_000])),
        draining: Duration::from_secs(pick(dice, &[1, 60])),
        registering_revives_draining: dice.bool(),
        tag_search_lag: Duration::from_hours(1),
        page_size: pick(dice, &[2, 50, 50]),
        ..AwsOptions::default()
    };
    Setting {
        mode: if dice.u8(..20) == 0 { Mode::Audit } else { Mode::Enforce },
        aws,
        protection: pick(dice, &[Protection::None, Protection::BreakGlass, Protection::Exemption]),
        has_budget: dice.u8(..8) == 0,
        has_stale_tags: dice.bool(),
    }
}

fn make_a_move(run: &Rc<Run>, owner: Owner, dice: &mut Rng) -> Vec<Value> {
    let (world, is_route) = (&run.world, owner != Owner::Gamma);
    let (name, events) = match dice.u8(..100) {
        0..45 => ("hand change", run.change_by_hand(owner, pick(dice, HandChange::possible_for(owner)))),
        45..59 if !is_route => ("failover", run.fail_over()),
        45..49 => ("takeover", run.take_over(owner)),
        49..59 => ("pod replaced", in_background(run, world.clone().replace_a_pod(owner))),
        59..67 => ("spec edit", in_background(run, world.clone().edit_share(owner))),
        67..73 => {
            let (holder, scope) = (run.clone(), pick(dice, &["all", "namespace/shop", &owner.path()]).to_owned());
            ("hold", in_background(run, async move { holder.hold(scope).await }))
        }
        73..87 => {
            let (sweeper, timeout) = (run.clone(), pick(dice, &[Duration::from_secs(6), TIMEOUT, TIMEOUT]));
            ("sweep", in_background(run, async move { _ = sweeper.sweep(timeout).await }))
        }
        _ => (begin_an_outage(run, dice), Vec::new()),
    };
    world.state().count(format!("move: {name}"));
    events
}

fn in_background(run: &Run, work: impl Future<Output = ()> + 'static) -> Vec<Value> {
    run.spawn(work);
    Vec::new()
}

fn begin_an_outage(run: &Run, dice: &mut Rng) -> &'static str {
    let failing = Fault::new(Effect::Error(pick(dice, &[403, 503])));
    let (name, fault) = match dice.u8(..6) {
        0..3 => ("Kubernetes outage", failing.service("kubernetes").containing(pick(dice, &KUBERNETES_READS))),
        3 => ("DynamoDB outage", failing.service("dynamodb")),
        4 => ("outage of one AWS read", failing.operation(pick(dice, &AWS_READS))),
        _ => ("SNS outage", failing.service("sns")),
    };
    let seconds = pick(dice, &[1, 20, 100, 600]);
    run.world.note(format!("for {seconds} s: {fault:?}"));
    run.world.state().weather.outages.push((fault, run.world.now() + Duration::from_secs(seconds)));
    name
}

fn send(run: &Rc<Run>, event: Value, dice: &mut Rng) {
    let (soon, late) = (dice.u64(5..1_500), dice.u64(10_000..420_000));
    let (fate, delays) = match dice.u8(..10) {
        0 | 1 => ("lost", vec![]),
        2 => ("late", vec![late]),
        3 => ("repeated", vec![soon, late]),
        4 => ("repeated", vec![soon, dice.u64(5..1_500)]),
        _ => ("on time", vec![soon]),
    };
    run.world.state().count(format!("event: {fate}"));
    delays.into_iter().for_each(|delay| run.deliver(event.clone(), Duration::from_millis(delay)));
}

fn pick<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}
