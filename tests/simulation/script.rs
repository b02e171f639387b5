//! What a seed decides: the configuration, the faults, a few actions, and how their events are delivered.

use std::{rc::Rc, time::Duration};

use fastrand::Rng;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use undrift_sandbox::{
    Mode,
    aws::AwsOptions,
    faults::{Effect, Fault},
};

use super::{
    controller::Novelty,
    estate::Owner,
    hand::HandChange,
    lambda::TIMEOUT,
    run::{Protection, Run, Setting},
    world::Mishap,
};

/// Each fault hits one call in so many. A quarter of the seeds have no faults, and each fault is on in half of the
/// others, so that runs differ in kind.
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
const AWS_READS: [&str; 9] = [
    "LookupEvents",
    "ListServices",
    "ListTargetGroups",
    "ListTargets",
    "ListRules",
    "ListTagsForResource",
    "GetAuthPolicy",
    "ListEndpointGroups",
    "DescribeLoadBalancers",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Move {
    HandChange,
    Failover,
    /// A failover that is made again each time that it is reverted.
    Respond,
    Takeover,
    TearDown,
    /// A service is deleted, and the rebuilt one loses `ManagedBy` before undrift has read it.
    UntagSuccessor,
    ReplacePod,
    DeclareRule,
    EditShare,
    UpgradeToTested,
    UpgradeToUntested,
    /// Like `UpgradeToUntested`, and some time later that release builds something differently.
    UpgradeToNovel,
    Hold,
    Sweep,
    Outage,
    SweepWithoutSlices,
}

/// Each action with its weight for a route, and for the accelerator.
const MOVES: [(Move, [usize; 2]); 14] = [
    (Move::HandChange, [42, 42]),
    (Move::Failover, [0, 16]),
    (Move::Respond, [3, 3]),
    (Move::Takeover, [3, 0]),
    (Move::UntagSuccessor, [2, 0]),
    (Move::ReplacePod, [8, 0]),
    (Move::DeclareRule, [3, 0]),
    (Move::EditShare, [7, 7]),
    (Move::UpgradeToTested, [3, 3]),
    (Move::UpgradeToUntested, [1, 1]),
    (Move::UpgradeToNovel, [2, 2]),
    (Move::Hold, [4, 4]),
    (Move::Sweep, [13, 13]),
    (Move::Outage, [12, 12]),
];
/// Seeds take turns to start with these actions, which chance alone would pick too seldom for a short run.
const OPENINGS: [(Move, &[Owner]); 10] = [
    (Move::UntagSuccessor, &[Owner::Alpha]),
    (Move::HandChange, &[Owner::Gamma]),
    (Move::DeclareRule, &[Owner::Alpha, Owner::Beta]),
    (Move::UpgradeToNovel, &Owner::ALL),
    (Move::TearDown, &[Owner::Alpha, Owner::Beta]),
    (Move::SweepWithoutSlices, &Owner::ALL),
    (Move::Failover, &[Owner::Gamma]),
    (Move::HandChange, &[Owner::Alpha, Owner::Beta]),
    (Move::Respond, &[Owner::Alpha]),
    (Move::Respond, &[Owner::Gamma]),
];

pub async fn play(seed: u64) -> Rc<Run> {
    let (mut dice, (opening, owners)) = (Rng::with_seed(seed), OPENINGS[seed as usize % OPENINGS.len()]);
    // Actions interact most when they hit the same owner.
    let favourite = pick(&mut dice, owners);
    let (mut setting, is_odd_turn) = (setting(opening, favourite, &mut dice), seed as usize / OPENINGS.len() % 2 == 1);
    // Randomly chosen older drift is mostly a deletion, which leaves no value to store as last seen.
    if opening == Move::HandChange && is_odd_turn {
        let change = if favourite == Owner::Gamma { HandChange::WeighEndpoint } else { HandChange::MovePriority };
        setting.older_drift = Some((favourite, change));
    }
    let run = Run::start(setting, dice.fork()).await;
    let is_calm = dice.u8(..4) == 0;
    let odds = Vec::from_iter(ODDS.into_iter().filter(|_| !is_calm && dice.bool()));
    // These two test their safeguard only if they run to their end, so half of them run with no faults.
    let is_undisturbed = [Move::UntagSuccessor, Move::SweepWithoutSlices].contains(&opening) && is_odd_turn;
    run.world.state().weather.odds = if is_undisturbed { Vec::new() } else { odds.clone() };
    run.world.note(format!("{:?}", run.setting));
    make_a_move(&run, opening, favourite, &mut dice);
    let pause = pick(&mut dice, &[200, 5_000, 60_000]);
    sleep(Duration::from_millis(if is_undisturbed { 60_000 } else { pause })).await;
    run.world.state().weather.odds = odds;
    for _ in 0..dice.u8(3..9) {
        let owner = if dice.u8(..4) == 0 { pick(&mut dice, &Owner::ALL) } else { favourite };
        let column = usize::from(owner == Owner::Gamma);
        let moves = Vec::from_iter(MOVES.iter().flat_map(|(it, weights)| std::iter::repeat_n(*it, weights[column])));
        make_a_move(&run, pick(&mut dice, &moves), owner, &mut dice);
        let longest = pick(&mut dice, &[50, 500, 500, 2_000, 10_000, 400_000]);
        sleep(Duration::from_millis(dice.u64(1..longest))).await;
    }
    run.converge().await;
    run
}

fn setting(opening: Move, favourite: Owner, dice: &mut Rng) -> Setting {
    let aws = AwsOptions {
        transition: Duration::from_millis(pick(dice, &[0, 150, 3_000])),
        draining: Duration::from_secs(pick(dice, &[1, 60])),
        registering_revives_draining: dice.bool(),
        tag_search_lag: Duration::from_hours(1),
        history_lag: Duration::from_secs(pick(dice, &[0, 20, 240, 720])),
        page_size: pick(dice, &[2, 50, 50]),
        ..AwsOptions::default()
    };
    let older = pick(dice, HandChange::possible_for(favourite));
    Setting {
        mode: if dice.u8(..20) == 0 { Mode::Audit } else { Mode::Enforce },
        aws,
        // A responder matters most where nothing else protects the failover.
        protection: match opening == Move::Respond && dice.bool() {
            true => Protection::None,
            false => pick(dice, &[Protection::None, Protection::BreakGlass, Protection::Exemption]),
        },
        has_budget: dice.u8(..8) == 0,
        has_stale_tags: dice.bool() && opening != Move::UntagSuccessor,
        untested: (dice.u8(..8) == 0).then_some(favourite),
        older_drift: (dice.u8(..6) == 0 && older.leaves_proof_of_ownership()).then_some((favourite, older)),
    }
}

fn make_a_move(run: &Rc<Run>, chosen: Move, owner: Owner, dice: &mut Rng) {
    let world = run.world.clone();
    world.state().count(format!("move: {chosen:?}"));
    let mut events = Vec::new();
    match chosen {
        Move::HandChange => events = run.change_by_hand(owner, pick(dice, HandChange::possible_for(owner))),
        Move::Failover => events = run.fail_over(),
        Move::Respond => run.spawn(run.clone().respond(owner, dice.fork())),
        Move::Takeover => events = run.take_over(owner),
        Move::TearDown => events = run.change_by_hand(owner, HandChange::TearDown),
        Move::UntagSuccessor => events = untag_the_successor(run, owner, dice.fork()),
        Move::ReplacePod => run.spawn(world.replace_a_pod(owner)),
        Move::DeclareRule => run.spawn(world.declare_a_rule(owner)),
        Move::EditShare => run.spawn(world.edit_share(owner)),
        Move::UpgradeToTested => upgrade(run, owner, owner.tested_images(), None, dice),
        Move::UpgradeToUntested => upgrade(run, owner, owner.untested_images(), None, dice),
        Move::UpgradeToNovel => {
            let novelty = pick(dice, &[Novelty::Tag, Novelty::HealthCheck]);
            upgrade(run, owner, owner.untested_images(), Some(novelty), dice);
        }
        Move::Hold => {
            let (holder, scope) = (run.clone(), pick(dice, &["all", "namespace/shop", &owner.path()]).to_owned());
            run.spawn(async move { holder.hold(scope).await });
        }
        Move::Sweep => start_a_sweep(run, pick(dice, &[Duration::from_secs(6), TIMEOUT, TIMEOUT])),
        Move::Outage => begin_an_outage(run, any_outage(dice), pick(dice, &[1, 20, 100, 600])),
        Move::SweepWithoutSlices => {
            begin_an_outage(run, failing(dice).service("kubernetes").containing("endpointslices"), 20);
            start_a_sweep(run, TIMEOUT);
        }
    }
    events.into_iter().for_each(|event| send(run, event, dice));
}

fn start_a_sweep(run: &Rc<Run>, timeout: Duration) {
    let sweeper = run.clone();
    run.spawn(async move { _ = sweeper.sweep(timeout).await });
}

fn untag_the_successor(run: &Rc<Run>, owner: Owner, mut dice: Rng) -> Vec<Value> {
    let hand = run.clone();
    run.spawn(async move {
        if timeout(Duration::from_mins(5), hand.world.service_created.notified()).await.is_ok() {
            // A hand change finds only a service that is active.
            hand.world.sandbox.aws.settle();
            let events = hand.change_by_hand(owner, HandChange::StripOwnership);
            events.into_iter().for_each(|event| send(&hand, event, &mut dice));
        }
    });
    run.change_by_hand(owner, HandChange::DeleteService)
}

fn upgrade(run: &Rc<Run>, owner: Owner, images: [String; 2], novelty: Option<Novelty>, dice: &mut Rng) {
    let (upgrader, image, is_swept) = (run.clone(), images[dice.usize(..images.len())].clone(), dice.u8(..4) > 0);
    run.spawn(async move {
        upgrader.world.upgrade(owner, &image).await;
        // A sweep can then find the owner in sync under the new image, before the controller reconciles it.
        if is_swept {
            start_a_sweep(&upgrader, TIMEOUT);
        }
        if let Some(novelty) = novelty {
            upgrader.world.build_differently(owner, novelty).await;
        }
    });
}

fn failing(dice: &mut Rng) -> Fault {
    Fault::new(Effect::Error(pick(dice, &[403, 503])))
}

fn any_outage(dice: &mut Rng) -> Fault {
    let failing = failing(dice);
    match dice.u8(..6) {
        0..3 => failing.service("kubernetes").containing(pick(dice, &KUBERNETES_READS)),
        3 => failing.service("dynamodb"),
        4 => failing.operation(pick(dice, &AWS_READS)),
        _ => failing.service("sns"),
    }
}

fn begin_an_outage(run: &Run, fault: Fault, seconds: u64) {
    run.world.note(format!("for {seconds} s: {fault:?}"));
    run.world.state().weather.outages.push((fault, run.world.now() + Duration::from_secs(seconds)));
}

pub fn send(run: &Rc<Run>, event: Value, dice: &mut Rng) {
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

pub fn pick<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}
