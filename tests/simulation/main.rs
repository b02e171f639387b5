//! The fault simulation: the real engine against the sandbox, in process and on virtual time.
//! See `docs/internals/simulation.md`.

mod alarms;
mod content;
mod controller;
mod ending;
mod estate;
mod evidence;
mod hand_changes;
mod history;
mod lambda;
mod load_balancers;
mod messages;
mod process;
mod referee;
mod resources;
mod responder;
mod run;
mod script;
mod traffic;
mod unrecorded;
mod world;
mod writes;

use std::{collections::BTreeMap, panic::AssertUnwindSafe, rc::Rc, time::Duration};

use fastrand::Rng;
use tokio::task::LocalSet;
use undrift_sandbox::{Mode, aws::AwsOptions};

use self::{
    ending::Ending,
    estate::Owner,
    hand_changes::HandChange,
    run::{Protection, Run, Setting},
    world::InjectedFault,
};

/// The owners of one seed often end alike, so fewer say nothing about how common an ending is.
const FEWEST_SEEDS_TO_COUNT: u64 = 40;

/// What is left of a run.
struct Played {
    log: Vec<String>,
    violations: Vec<String>,
    counts: BTreeMap<String, usize>,
}

fn number_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().expect(variable))
}

fn on_virtual_time<T>(seed: u64, work: impl Future<Output = T>) -> T {
    // The SDK draws its tokens and the jitter of its retries from this.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, work)
}

fn play_out(how: &str, seed: u64, play: impl Future<Output = Rc<Run>>) -> Played {
    let run = std::panic::catch_unwind(AssertUnwindSafe(|| on_virtual_time(seed, play)));
    let run = run.unwrap_or_else(|_| panic!("the run panicked; {how}"));
    let mut state = run.world.state();
    let (log, violations) = (std::mem::take(&mut state.log), std::mem::take(&mut state.referee.violations));
    let totals = [("calls".to_owned(), state.calls), ("writes".to_owned(), state.referee.writes)];
    Played { log, violations, counts: std::mem::take(&mut state.counts).into_iter().chain(totals).collect() }
}

impl Played {
    /// If an invariant was broken: the log of the run, and `how` to play it again.
    fn failure(&self, how: &str) -> Option<String> {
        let describe = || format!("{}\n\nBROKEN {}\n{how}", self.log.join("\n"), self.violations.join("\nBROKEN "));
        (!self.violations.is_empty()).then(describe)
    }
}

fn how_to_play(seed: u64) -> String {
    format!("play it again with: FIRST_SEED={seed} SEEDS=1 cargo test --test simulation seeds_break")
}

fn play(seed: u64) -> Played {
    play_out(&how_to_play(seed), seed, script::play(seed))
}

/// The function needs the stack of a main thread, and a test's is smaller.
fn with_a_full_stack(test: fn()) {
    let thread = std::thread::Builder::new().stack_size(16 << 20).spawn(test).unwrap();
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

#[test]
fn seeds_break_no_invariant_and_converge() {
    with_a_full_stack(play_the_seeds);
}

fn play_the_seeds() {
    let (first, seeds) = (number_from("FIRST_SEED", 0), number_from("SEEDS", 64));
    let (mut totals, mut failures) = (BTreeMap::<String, usize>::new(), 0);
    for seed in first..first + seeds {
        let played = play(seed);
        if let Some(failure) = played.failure(&how_to_play(seed)) {
            println!("{failure}\n");
            failures += 1;
            assert!(failures < number_from("STOP_AFTER", 1), "an invariant was broken");
        } else if seeds == 1 {
            println!("{}\n{}", played.log.join("\n"), how_to_play(seed));
        }
        played.counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
    }
    totals.iter().for_each(|(what, count)| println!("count\t{what}\t{count}"));
    assert_eq!(failures, 0, "an invariant was broken");

    let count = |ending: Ending| totals.get(&ending.label()).copied().unwrap_or_default();
    let too_common = ending::too_common(seeds as usize * Owner::ALL.len(), count);
    assert!(seeds < FEWEST_SEEDS_TO_COUNT || too_common.is_empty(), "\nBROKEN {}", too_common.join("\nBROKEN "));
}

#[test]
fn a_seed_plays_the_same_way_each_time() {
    with_a_full_stack(|| assert_eq!(play(1).log, play(1).log));
}

/// Returns the run, the numbers of the calls that its one event led to, and those of the reads among them.
async fn repair(
    owner: Owner,
    change: HandChange,
    fault: Option<(usize, InjectedFault)>,
) -> (Rc<Run>, Vec<usize>, Vec<usize>) {
    let aws = AwsOptions { tag_search_lag: Duration::from_hours(1), ..AwsOptions::default() };
    let setting = Setting {
        mode: Mode::Enforce,
        aws,
        protection: Protection::None,
        has_budget: false,
        has_stale_tags: false,
        untested: None,
        older_drift: None,
    };
    let run = Run::start(setting, Rng::with_seed(0)).await;
    let first = run.world.state().calls;
    run.world.state().fault_plan.scheduled = fault;
    let last_event = run.change_by_hand(owner, change).pop().unwrap();
    run.deliver(last_event, Duration::from_secs(1));
    tokio::time::sleep(Duration::from_secs(50)).await;
    let calls = Vec::from_iter(first..run.world.state().calls);
    let reads = Vec::from_iter(run.world.state().reads.iter().copied().filter(|number| *number >= first));
    run.converge().await;
    (run, calls, reads)
}

fn fail_each_call_in_turn(owner: Owner, change: HandChange) {
    let (_, calls, reads) = on_virtual_time(0, repair(owner, change, None));
    let stride = number_from("STRIDE", 16) as usize;
    for (fault, numbers) in [(InjectedFault::Kill, &calls), (InjectedFault::Refusal(403), &reads)] {
        for &number in numbers.iter().step_by(stride) {
            let how = format!("{fault:?} at call {number}");
            let played = play_out(&how, 0, async { repair(owner, change, Some((number, fault))).await.0 });
            played.failure(&how).inspect(|failure| panic!("{failure}"));
            let count = |what: &str| played.counts.get(what).copied();
            assert_eq!(
                (count(&format!("fault: {fault:?}")), count(&Ending::AsDeclared.label())),
                (Some(1), Some(3)),
                "{how}"
            );
        }
        println!("count\t{change:?}, {fault:?} in turn\t{}", numbers.len().div_ceil(stride));
    }
}

#[test]
fn a_service_is_rebuilt_whichever_call_is_the_last_and_whichever_read_fails() {
    with_a_full_stack(|| fail_each_call_in_turn(Owner::Alpha, HandChange::TearDown));
}

#[test]
fn an_accelerator_is_repaired_whichever_call_is_the_last_and_whichever_read_fails() {
    with_a_full_stack(|| fail_each_call_in_turn(Owner::Gamma, HandChange::WreckAccelerator));
}
