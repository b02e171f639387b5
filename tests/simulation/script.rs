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
    controller::UnexpectedExtra,
    estate::Owner,
    hand_changes::HandChange,
    lambda::TIMEOUT,
    run::{Protection, Run, Setting},
    world::InjectedFault,
};

/// Each fault hits one call in so many. A quarter of the seeds have no faults, and each fault is on in half of the
/// others, so that runs differ in kind.
const ODDS: [(InjectedFault, u32); 7] = [
    (InjectedFault::Refusal(429), 15),
    (InjectedFault::Refusal(500), 40),
    (InjectedFault::Refusal(403), 200),
    (InjectedFault::LostReply, 40),
    (InjectedFault::Timeout, 150),
    (InjectedFault::Kill, 150),
    (InjectedFault::Freeze, 200),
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
enum Action {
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
    Tick,
    Outage,
    SweepWithoutSlices,
}

/// Each action with its weight for a route, and for the accelerator.
const ACTIONS: [(Action, [usize; 2]); 15] = [
    (Action::HandChange, [42, 42]),
    (Action::Failover, [0, 16]),
    (Action::Respond, [3, 3]),
    (Action::Takeover, [3, 0]),
    (Action::UntagSuccessor, [2, 0]),
    (Action::ReplacePod, [8, 0]),
    (Action::DeclareRule, [3, 0]),
    (Action::EditShare, [7, 7]),
    (Action::UpgradeToTested, [3, 3]),
    (Action::UpgradeToUntested, [1, 1]),
    (Action::UpgradeToNovel, [2, 2]),
    (Action::Hold, [4, 4]),
    (Action::Sweep, [5, 5]),
    (Action::Tick, [8, 8]),
    (Action::Outage, [12, 12]),
];
/// Seeds take turns to start with these actions, which chance alone would pick too seldom for a short run.
const FIRST_ACTIONS: [(Action, &[Owner]); 10] = [
    (Action::UntagSuccessor, &[Owner::Alpha]),
    (Action::HandChange, &[Owner::Gamma]),
    (Action::DeclareRule, &[Owner::Alpha, Owner::Beta]),
    (Action::UpgradeToNovel, &Owner::ALL),
    (Action::TearDown, &[Owner::Alpha, Owner::Beta]),
    (Action::SweepWithoutSlices, &Owner::ALL),
    (Action::Failover, &[Owner::Gamma]),
    (Action::HandChange, &[Owner::Alpha, Owner::Beta]),
    (Action::Respond, &[Owner::Alpha]),
    (Action::Respond, &[Owner::Gamma]),
];

pub async fn play(seed: u64) -> Rc<Run> {
    let (mut rng, (first_action, owners)) = (Rng::with_seed(seed), FIRST_ACTIONS[seed as usize % FIRST_ACTIONS.len()]);
    // Actions interact most when they hit the same owner.
    let main_owner = pick(&mut rng, owners);
    let (mut setting, is_odd_turn) =
        (setting(first_action, main_owner, &mut rng), seed as usize / FIRST_ACTIONS.len() % 2 == 1);
    // Randomly chosen older drift is mostly a deletion, which leaves no value to store as last seen.
    if first_action == Action::HandChange && is_odd_turn {
        let change = if main_owner == Owner::Gamma { HandChange::WeighEndpoint } else { HandChange::MovePriority };
        setting.older_drift = Some((main_owner, change));
    }
    let run = Run::start(setting, rng.fork()).await;
    let has_no_faults = rng.u8(..4) == 0;
    let odds = Vec::from_iter(ODDS.into_iter().filter(|_| !has_no_faults && rng.bool()));
    // These two test their safeguard only if they run to their end, so half of them run with no faults.
    let is_undisturbed = [Action::UntagSuccessor, Action::SweepWithoutSlices].contains(&first_action) && is_odd_turn;
    run.world.state().fault_plan.odds = if is_undisturbed { Vec::new() } else { odds.clone() };
    run.world.note(format!("{:?}", run.setting));
    take_action(&run, first_action, main_owner, &mut rng);
    let pause = pick(&mut rng, &[200, 5_000, 60_000]);
    sleep(Duration::from_millis(if is_undisturbed { 60_000 } else { pause })).await;
    run.world.state().fault_plan.odds = odds;
    for _ in 0..rng.u8(3..9) {
        let owner = if rng.u8(..4) == 0 { pick(&mut rng, &Owner::ALL) } else { main_owner };
        let column = usize::from(owner == Owner::Gamma);
        let actions =
            Vec::from_iter(ACTIONS.iter().flat_map(|(it, weights)| std::iter::repeat_n(*it, weights[column])));
        take_action(&run, pick(&mut rng, &actions), owner, &mut rng);
        let longest = pick(&mut rng, &[50, 500, 500, 2_000, 10_000, 400_000]);
        sleep(Duration::from_millis(rng.u64(1..longest))).await;
    }
    run.converge().await;
    run
}

fn setting(first_action: Action, main_owner: Owner, rng: &mut Rng) -> Setting {
    let aws = AwsOptions {
        transition: Duration::from_millis(pick(rng, &[0, 150, 3_000])),
        draining: Duration::from_secs(pick(rng, &[1, 60])),
        registering_revives_draining: rng.bool(),
        tag_search_lag: Duration::from_hours(1),
        history_lag: Duration::from_secs(pick(rng, &[0, 20, 240, 720])),
        page_size: pick(rng, &[2, 50, 50]),
        ..AwsOptions::default()
    };
    let older = pick(rng, HandChange::possible_for(main_owner));
    Setting {
        mode: if rng.u8(..20) == 0 { Mode::Audit } else { Mode::Enforce },
        aws,
        // A responder matters most where nothing else protects the failover.
        protection: match first_action == Action::Respond && rng.bool() {
            true => Protection::None,
            false => pick(rng, &[Protection::None, Protection::BreakGlass, Protection::Exemption]),
        },
        has_budget: rng.u8(..8) == 0,
        has_stale_tags: rng.bool() && first_action != Action::UntagSuccessor,
        untested: (rng.u8(..8) == 0).then_some(main_owner),
        older_drift: (rng.u8(..6) == 0 && older.leaves_proof_of_ownership()).then_some((main_owner, older)),
    }
}

fn take_action(run: &Rc<Run>, chosen: Action, owner: Owner, rng: &mut Rng) {
    let world = run.world.clone();
    world.state().count(format!("move: {chosen:?}"));
    let mut events = Vec::new();
    match chosen {
        Action::HandChange => events = run.change_by_hand(owner, pick(rng, HandChange::possible_for(owner))),
        Action::Failover => events = run.fail_over(),
        Action::Respond => run.spawn(run.clone().respond(owner, rng.fork())),
        Action::Takeover => events = run.take_over(owner),
        Action::TearDown => events = run.change_by_hand(owner, HandChange::TearDown),
        Action::UntagSuccessor => events = untag_the_successor(run, owner, rng.fork()),
        Action::ReplacePod => run.spawn(world.replace_a_pod(owner)),
        Action::DeclareRule => run.spawn(world.declare_a_rule(owner)),
        Action::EditShare => run.spawn(world.edit_share(owner)),
        Action::UpgradeToTested => upgrade(run, owner, owner.tested_images(), None, rng),
        Action::UpgradeToUntested => upgrade(run, owner, owner.untested_images(), None, rng),
        Action::UpgradeToNovel => {
            let extra = pick(rng, &[UnexpectedExtra::Tag, UnexpectedExtra::HealthCheck]);
            upgrade(run, owner, owner.untested_images(), Some(extra), rng);
        }
        Action::Hold => {
            let (holder, scope) = (run.clone(), pick(rng, &["all", "namespace/shop", &owner.path()]).to_owned());
            run.spawn(async move { holder.hold(scope).await });
        }
        Action::Sweep => start_a_sweep(run, pick(rng, &[Duration::from_secs(6), TIMEOUT, TIMEOUT])),
        Action::Tick => {
            let (ticker, timeout) = (run.clone(), pick(rng, &[Duration::from_secs(6), TIMEOUT, TIMEOUT]));
            run.spawn(async move { _ = ticker.tick(timeout).await });
        }
        Action::Outage => begin_an_outage(run, any_outage(rng), pick(rng, &[1, 20, 100, 600])),
        Action::SweepWithoutSlices => {
            begin_an_outage(run, failing(rng).service("kubernetes").containing("endpointslices"), 20);
            start_a_sweep(run, TIMEOUT);
        }
    }
    events.into_iter().for_each(|event| send(run, event, rng));
}

fn start_a_sweep(run: &Rc<Run>, timeout: Duration) {
    let sweeper = run.clone();
    run.spawn(async move { _ = sweeper.sweep(timeout).await });
}

fn untag_the_successor(run: &Rc<Run>, owner: Owner, mut rng: Rng) -> Vec<Value> {
    let task_run = run.clone();
    run.spawn(async move {
        if timeout(Duration::from_mins(5), task_run.world.service_created.notified()).await.is_ok() {
            // A hand change finds only a service that is active.
            task_run.world.sandbox.aws.settle();
            let events = task_run.change_by_hand(owner, HandChange::StripOwnership);
            events.into_iter().for_each(|event| send(&task_run, event, &mut rng));
        }
    });
    run.change_by_hand(owner, HandChange::DeleteService)
}

fn upgrade(run: &Rc<Run>, owner: Owner, images: [String; 2], extra: Option<UnexpectedExtra>, rng: &mut Rng) {
    let (upgrader, image, is_swept) = (run.clone(), images[rng.usize(..images.len())].clone(), rng.u8(..4) > 0);
    run.spawn(async move {
        upgrader.world.upgrade(owner, &image).await;
        // A sweep can then find the owner in sync under the new image, before the controller reconciles it.
        if is_swept {
            start_a_sweep(&upgrader, TIMEOUT);
        }
        if let Some(extra) = extra {
            upgrader.world.build_differently(owner, extra).await;
        }
    });
}

fn failing(rng: &mut Rng) -> Fault {
    Fault::new(Effect::Error(pick(rng, &[403, 503])))
}

fn any_outage(rng: &mut Rng) -> Fault {
    let failing = failing(rng);
    match rng.u8(..6) {
        0..3 => failing.service("kubernetes").containing(pick(rng, &KUBERNETES_READS)),
        3 => failing.service("dynamodb"),
        4 => failing.operation(pick(rng, &AWS_READS)),
        _ => failing.service("sns"),
    }
}

fn begin_an_outage(run: &Run, fault: Fault, seconds: u64) {
    run.world.note(format!("for {seconds} s: {fault:?}"));
    run.world.state().fault_plan.outages.push((fault, run.world.now() + Duration::from_secs(seconds)));
}

pub fn send(run: &Rc<Run>, event: Value, rng: &mut Rng) {
    let (soon, late) = (rng.u64(5..1_500), rng.u64(10_000..420_000));
    let (delivery, delays) = match rng.u8(..10) {
        0 | 1 => ("lost", vec![]),
        2 => ("late", vec![late]),
        3 => ("repeated", vec![soon, late]),
        4 => ("repeated", vec![soon, rng.u64(5..1_500)]),
        _ => ("on time", vec![soon]),
    };
    run.world.state().count(format!("event: {delivery}"));
    delays.into_iter().for_each(|delay| run.deliver(event.clone(), Duration::from_millis(delay)));
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
