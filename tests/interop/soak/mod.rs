//! Rounds of spec edits, pod churn and hand changes, with the controller and undrift both at work.

mod hand_changes;
mod referee;
mod rng;
mod spec;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use undrift_sandbox::{
    aws::{Call, Caller},
    console::backend_of,
    faults::{Effect, Fault},
};

use self::{
    referee::Referee,
    rng::Rng,
    spec::{Facts, NAMESPACE, Spec, facts_in},
};
use crate::{harness::Harness, repairs::assert_controller_agrees, replica::Replica, worlds::text};

const ROUTES: usize = 3;
/// A pause between two actions is about as long as a reconcile by either side, so that the two overlap.
const LONGEST_PAUSE_MS: usize = 150;
/// In half the rounds, undrift's first call of each of these takes long enough for the controller to overtake it.
const WRITES: [&str; 12] = [
    "CreateService",
    "CreateServiceNetworkServiceAssociation",
    "CreateListener",
    "CreateRule",
    "UpdateRule",
    "BatchUpdateRule",
    "DeleteRule",
    "CreateTargetGroup",
    "UpdateTargetGroup",
    "RegisterTargets",
    "DeregisterTargets",
    "TagResource",
];
const SLOW_WRITE: Duration = Duration::from_millis(250);
const MOST_TRIGGERED_RECONCILES: usize = 8;
/// The collector runs every 30 seconds, and needs two runs for a group that has targets.
const COLLECTION: Duration = Duration::from_secs(100);

fn number_in(variable: &str, default: u64) -> u64 {
    std::env::var(variable)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

fn routes_of<'a>(findings: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    findings.into_iter().map(|finding| text(&finding["owner"]).rsplit('/').next().unwrap().to_owned()).collect()
}

struct Soak {
    harness: Harness,
    seed: u64,
    specs: Vec<Spec>,
    replica: Replica,
    /// Where in the log of calls the round began.
    began: usize,
    /// What has happened in the round, printed if it fails.
    timeline: Vec<String>,
    counts: BTreeMap<&'static str, usize>,
}

impl Drop for Soak {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.harness.function.logs();
            let log = log[log.len().saturating_sub(8)..].join("\n");
            eprintln!(
                "failed with SOAK_SEED={}:\n{}\nundrift's log ends with:\n{log}",
                self.seed,
                self.timeline.join("\n")
            );
        }
    }
}

impl Soak {
    async fn start(seed: u64) -> Self {
        let mut harness = Harness::start().await;
        let specs: Vec<Spec> = (0..ROUTES).map(Spec::new).collect();
        harness.build(specs.iter().flat_map(Spec::objects).chain([spec::gateway()]).collect()).await;
        harness.assert_sweep_is_clean().await;
        harness.events.resume();
        Self {
            replica: Replica::of(&harness.aws),
            harness,
            seed,
            specs,
            began: 0,
            timeline: Vec::new(),
            counts: BTreeMap::new(),
        }
    }

    fn count(&mut self, what: &'static str, more: usize) {
        *self.counts.entry(what).or_default() += more;
    }

    fn declared(&self) -> Facts {
        self.specs.iter().flat_map(Spec::facts).collect()
    }

    async fn round(&mut self, round: usize, rng: &mut Rng) {
        (self.replica, self.began) = (Replica::of(&self.harness.aws), self.harness.aws.call_count());
        self.timeline = vec![format!("round {round}")];
        let mut referee = Referee::new(self.declared(), self.began);
        self.harness.faults.clear();
        if rng.one_in(2) {
            for operation in WRITES {
                self.harness.faults.add(Fault::new(Effect::Delay(SLOW_WRITE)).operation(operation).times(1));
            }
        }
        self.act(round, rng, &mut referee).await;
        self.converge(&mut referee).await;
        self.count("writes by undrift", referee.judged);
        self.count("facts that an overtaken write made wrong for a moment", referee.overtaken_count());
    }

    /// Two to four actions, most of them on one route.
    async fn act(&mut self, round: usize, rng: &mut Rng, referee: &mut Referee) {
        let focus = rng.below(ROUTES);
        let mut changed_by_hand = BTreeSet::new();
        for step in 0..2 + rng.below(3) {
            let (route, serial) = (if rng.one_in(3) { rng.below(ROUTES) } else { focus }, round * 4 + step);
            let spec = &mut self.specs[route];
            let (kind, what, object) = match rng.below(5) {
                0 | 1 if changed_by_hand.insert(route) => {
                    let is_lost = rng.one_in(10);
                    let _losing = is_lost.then(|| self.harness.events.discard());
                    let what = hand_changes::change(&self.harness.operator, spec, rng, is_lost);
                    (if is_lost { "hand changes whose events were lost" } else { "hand changes" }, what, None)
                }
                2 | 3 => {
                    let (what, object) = spec.edit(rng, serial);
                    ("spec edits", what, Some(object))
                }
                _ => ("pod changes", "churn", Some(spec.churn(rng, serial))),
            };
            let sent = self.harness.aws.call_count();
            self.timeline.push(format!("#{sent} {kind}: {what} on r{route}"));
            self.count(kind, 1);
            if let Some(object) = object {
                self.harness.cluster.apply(object).await.unwrap();
                referee.declare(self.declared(), sent, self.harness.aws.call_count());
            }
            tokio::time::sleep(Duration::from_millis(rng.below(LONGEST_PAUSE_MS) as u64)).await;
        }
    }

    /// Ends with AWS at the latest specs and a sweep that agrees. Counts each extra sweep or reconcile that this takes.
    async fn converge(&mut self, referee: &mut Referee) {
        for _ in 0..MOST_TRIGGERED_RECONCILES {
            let gaps = self.wait_and_judge(referee).await;
            let errors = self.harness.controller().errors();
            let waiting =
                Vec::from_iter(errors.keys().filter_map(|it| it.strip_prefix("route/soak/")).map(str::to_owned));
            if !waiting.is_empty() {
                self.trigger_reconcile(waiting, "requeues of the controller that were cut short").await;
                continue;
            }

            assert_eq!(referee.undone(&gaps), [""; 0], "undrift undid a change of the spec");
            let mark = self.harness.aws.call_count();
            let findings = self.sweep().await;
            self.timeline.push(format!("#{mark} swept with the gaps {gaps:?}: {}", json!(findings)));
            if findings.is_empty() {
                // A requeue that was cut short still fires later, and may fix the differences while the sweep is
                // reading.
                let gaps = if gaps.is_empty() { gaps } else { self.wait_and_judge(referee).await };
                assert_eq!(gaps, Facts::new(), "a sweep is blind to these");
                let is_repair = |it: &Call| it.alters_a_resource() && it.caller == Caller::Undrift.name();
                return assert_eq!(self.harness.aws.calls_after(mark).into_iter().find(is_repair), None);
            }
            assert!(!gaps.is_empty(), "a sweep finds drift where there is none");
            let (repaired, others): (Vec<&Value>, Vec<&Value>) =
                findings.iter().partition(|it| it["outcome"] == "repaired" || it["outcome"] == "replaced");
            self.count("routes repaired by a sweep", routes_of(repaired).len());
            let lack_evidence =
                routes_of(others.iter().copied().filter(|it| text(&it["reason"]).contains("never seen")));
            // A repair that depends on a resource that is only reported is deferred.
            assert!(others.iter().all(|it| it["outcome"] == "reported" || it["outcome"] == "deferred"));
            assert_eq!(routes_of(others), lack_evidence, "a route is left as it is for another reason");
            self.trigger_reconcile(lack_evidence, "routes only reported, then settled by a forced pass").await;
        }
        panic!("the round does not converge");
    }

    async fn trigger_reconcile(&mut self, routes: impl IntoIterator<Item = String>, why: &'static str) {
        for route in routes {
            let errors = format!("{:?}", self.harness.controller().errors());
            self.timeline.push(format!("#{} {why}: {route} {errors}", self.harness.aws.call_count()));
            self.count(why, 1);
            self.harness.trigger_reconcile("HTTPRoute", NAMESPACE, &route).await;
        }
    }

    /// Waits for both sides, and judges what they did. Returns the facts on which AWS and the specs differ.
    async fn wait_and_judge(&mut self, referee: &mut Referee) -> Facts {
        loop {
            self.harness.events.idle().await;
            let mark = self.harness.aws.call_count();
            self.harness.controller().quiet().await;
            if self.harness.aws.call_count() == mark {
                break;
            }
        }
        let calls = self.harness.aws.calls_after(self.began);
        for effect in self.replica.catch_up(&self.harness.aws) {
            let (before, after) = (facts_in(&effect.before), facts_in(&effect.after));
            let (gone, new) = (Vec::from_iter(before.difference(&after)), Vec::from_iter(after.difference(&before)));
            self.timeline.push(format!(
                "#{} {} {}: -{gone:?} +{new:?}",
                effect.index, effect.call.caller, effect.call.operation
            ));
            referee.judge(&effect, &calls).unwrap_or_else(|why| panic!("{why}"));
        }
        self.assert_no_duplicate_of_ours();
        let (actual, declared) = (facts_in(&self.replica.normalized_state), self.declared());
        let is_collectable = |fact: &&String| self.specs.iter().any(|spec| spec.has_dropped(fact));
        let gaps: Facts =
            actual.symmetric_difference(&declared).filter(|fact| !is_collectable(fact)).cloned().collect();
        gaps
    }

    /// The findings, except those for groups that await garbage collection and services that the controller has
    /// rebuilt.
    async fn sweep(&self) -> Vec<Value> {
        let report = self.harness.sweep().await;
        assert!(report.complete, "{report:?}");
        let needed: Vec<String> = self.specs.iter().flat_map(Spec::groups).collect();
        let is_collectable = |finding: &Value| {
            let name = text(&finding["resource"]).strip_prefix("target group ").filter(|_| finding["drift"] == "extra");
            // A wanted group is named after its Service, and what is extra in it is a target.
            let name = name.filter(|name| name.starts_with("k8s-"));
            name.is_some_and(|name| !needed.iter().any(|it| it == backend_of(&json!({"name": name}))))
        };
        let is_replacement_notice = |finding: &Value| finding["outcome"] == "replaced" && finding["drift"].is_null();
        report
            .findings
            .into_iter()
            .filter(|finding| !is_collectable(finding) && !is_replacement_notice(finding))
            .collect()
    }

    fn assert_no_duplicate_of_ours(&self) {
        let calls = self.harness.aws.calls_after(self.began);
        let creates =
            calls.iter().filter(|it| it.operation == "CreateTargetGroup" && it.caller == Caller::Undrift.name());
        for create in creates {
            let twins = self.harness.operator.groups(backend_of(&create.input));
            assert!(twins.len() <= 1, "undrift's {} has a twin: {}", create.input["name"], json!(twins));
        }
    }

    /// With the collector's work done, nothing at all is left over.
    async fn finish(&mut self) {
        self.timeline = vec!["after the last round".to_owned()];
        let began = Instant::now();
        while facts_in(&Replica::of(&self.harness.aws).normalized_state) != self.declared() {
            assert!(began.elapsed() < COLLECTION, "the collector leaves groups that no route uses");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.harness.assert_sweep_is_clean().await;
        assert_controller_agrees(&mut self.harness, "after the last round").await;
        let failed = self.harness.events.completed().into_iter().filter_map(|(_, result)| result.err());
        assert_eq!(Vec::from_iter(failed), []);
    }
}

#[tokio::test]
async fn every_round_converges_and_nothing_is_undone() {
    // Its referee knows what the newest release builds, and no other.
    if !crate::installed::can_run("the soak", crate::installed::NEWEST) {
        return;
    }
    let (seed, rounds) = (number_in("SOAK_SEED", 1), number_in("SOAK_ROUNDS", 200) as usize);
    let (mut soak, mut rng, began) = (Soak::start(seed).await, Rng(seed), Instant::now());
    for round in 0..rounds {
        soak.round(round, &mut rng).await;
    }
    println!("seed {seed}: {rounds} rounds in {:.0?}: {:#?}", began.elapsed(), soak.counts);
    soak.finish().await;
}
