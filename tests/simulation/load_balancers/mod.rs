//! Seeded hours of edits, hand changes and holds on load balancers, with late and lost events and failing calls.

mod referee;
#[path = "../../support/mod.rs"]
#[allow(unused_imports, reason = "it uses a part")]
mod support;

use std::{
    cell::Cell,
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    task::spawn_local,
    time::{sleep, timeout},
};
use undrift_core::report::Report;
use undrift_platform::clock::Clock;
use undrift_sandbox::{
    Console, InProcess, Mode,
    aws::{AwsOptions, Caller},
};

use self::{
    referee::Referee,
    support::{
        fixture,
        load_balancer_changes::{SHARED, STACKS, TCP, WEB, named, register_targets},
        load_balancer_outcomes::owner_of,
    },
};
use crate::{
    lambda::{TIMEOUT, scheduled_event},
    number_from, on_virtual_time, process, with_a_full_stack,
    world::Api,
};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
const STEPS: usize = 14;
const TICK: Duration = Duration::from_mins(5);
/// Each can be made beside any other, and the controller puts each back.
const CHANGES: [(&str, &str); 10] = [
    (WEB, "attribute_in_the_spec_changed"),
    (WEB, "tls_policy_weakened"),
    (WEB, "weights_changed"),
    (WEB, "health_check_changed"),
    (WEB, "rule_added"),
    (WEB, "listener_added"),
    (WEB, "ingress_opened"),
    (SHARED, "group_rule_added"),
    (TCP, "nlb_health_check_changed"),
    (TCP, "nlb_ingress_opened"),
];

struct Run {
    sandbox: InProcess,
    state: Mutex<(Rng, Referee)>,
    /// One call in so many fails, or none if it is zero.
    odds: Mutex<u32>,
    /// An object has changed.
    controller: Notify,
}

impl Run {
    fn number(&self, below: u64) -> u64 {
        self.state.lock().unwrap().0.u64(..below)
    }

    fn referee<T>(&self, tell: impl FnOnce(&mut Referee, Timestamp) -> T) -> T {
        tell(&mut self.state.lock().unwrap().1, self.sandbox.aws.now())
    }

    async fn carry(self: Arc<Self>, api: Api, request: http::Request<Vec<u8>>) -> http::Response<bytes::Bytes> {
        sleep(Duration::from_millis(1 + self.number(20))).await;
        let odds = *self.odds.lock().unwrap();
        let failure = || http::Response::builder().status(500).body(bytes::Bytes::new()).unwrap();
        if odds > 0 && self.number(odds.into()) == 0 {
            return failure();
        }
        if api == Api::Aws {
            return self.sandbox.ask_aws(request).await;
        }
        if request.method() == http::Method::PATCH {
            self.referee(|it, now| {
                it.patched(request.uri().path(), &serde_json::from_slice(request.body()).unwrap(), now)
            });
            self.controller.notify_one();
        }
        self.sandbox.ask_kubernetes(request).await
    }

    /// Each attempt is a new process, and one in ten is killed part-way while calls fail.
    async fn invoke(self: Arc<Self>, payload: Value) -> bool {
        for delay in [0, 1, 2].map(Duration::from_mins) {
            sleep(delay).await;
            let run = self.clone();
            let carry = move |api, request| run.clone().carry(api, request).map(Ok).boxed();
            let function = process::start(&self.sandbox.variables, Arc::new(carry)).await;
            let is_killed = *self.odds.lock().unwrap() > 0 && self.number(10) == 0;
            let life = if is_killed { Duration::from_millis(self.number(600)) } else { TIMEOUT };
            let work = Box::pin(function.handle(payload.clone(), Clock::new(self.sandbox.aws.now(), TIMEOUT)));
            if let Ok(Ok(reports)) = timeout(life, work).await {
                let report = Report::of_clusters(reports);
                self.referee(|it, now| it.reported(&report.findings, now));
                if !report.is_worth_retrying {
                    return true;
                }
            }
        }
        false
    }

    async fn run_the_controller(self: Arc<Self>) {
        loop {
            self.controller.notified().await;
            sleep(Duration::from_millis(100 + self.number(5000))).await;
            for stack in self.sandbox.load_balancer_controller.pass().await.unwrap() {
                self.referee(|it, now| it.passed(&stack, now));
            }
        }
    }

    fn change_by_hand(self: &Arc<Self>) {
        let (stack, name) = CHANGES[self.number(CHANGES.len() as u64) as usize];
        if !self.referee(|it, now| it.changed(stack, name, now)) {
            return;
        }
        let mut events = self.sandbox.aws.subscribe();
        named(name)(&Console::new(&self.sandbox.aws, Caller::Operator));
        let event = events.try_recv().unwrap();
        // Lost, late, twice, or as usual.
        let delays = [&[][..], &[400], &[2, 40]].get(self.number(7) as usize).copied().unwrap_or(&[2]);
        for delay in delays {
            let (run, event, delay) = (self.clone(), event.clone(), Duration::from_secs(*delay));
            spawn_local(async move { sleep(delay).then(|()| run.invoke(event)).await });
        }
    }

    /// Of settings that the hand changes touch too.
    async fn edit(&self, step: usize) {
        let share = |name, weight| json!({"serviceName": name, "servicePort": 80, "weight": weight});
        let shares = json!({"targetGroups": [share("web-v1", 80 - step), share("web-v2", 20 + step)]});
        let (key, value) = match self.number(4) {
            0 => ("actions.split", json!({"type": "forward", "forwardConfig": shares}).to_string()),
            1 => ("healthcheck-path", format!("/healthz-{step}")),
            2 => ("load-balancer-attributes", format!("idle_timeout.timeout_seconds={}", 200 + step)),
            _ => ("listen-ports", format!(r#"[{{"HTTP": {}}}, {{"HTTPS": 443}}]"#, 9000 + step)),
        };
        self.referee(|it, now| it.note(now, format!("edit of {key}")));
        let patch = json!({"metadata": {"annotations": {format!("alb.ingress.kubernetes.io/{key}"): value}}});
        self.sandbox.cluster.patch("Ingress", "shop", "web", patch).await.unwrap();
        self.controller.notify_one();
    }

    async fn set_hold(self: &Arc<Self>, stack: &'static str, is_held: bool) {
        let scope = owner_of(stack);
        if !is_held {
            self.referee(|it, now| it.set_hold(stack, false, now));
            self.clone().invoke(json!({"action": "release", "scope": scope, "by": "me"})).await;
        } else if self
            .clone()
            .invoke(json!({"action": "hold", "scope": scope, "for": "24h", "by": "me", "reason": "a"}))
            .await
        {
            self.referee(|it, now| it.set_hold(stack, true, now));
        }
    }
}

async fn play(seed: u64) -> Referee {
    let mut rng = Rng::with_seed(seed);
    let parameters = [("WatchLoadBalancers", "true"), ("ControllerWaitSeconds", "600"), ("SweepIntervalMinutes", "5")];
    let parameters = BTreeMap::from(parameters.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let options = AwsOptions { history_lag: Duration::from_secs(rng.u64(30..600)), ..AwsOptions::default() };
    let sandbox =
        InProcess::with_parameters(START, Mode::Enforce, &parameters, options, fixture("load-balancers")).await;
    let (sandbox, state) = (sandbox.unwrap(), Mutex::new((rng, Referee::default())));
    register_targets(&Console::new(&sandbox.aws, Caller::Controller));
    let run = Arc::new(Run { sandbox, state, odds: Mutex::default(), controller: Notify::new() });
    run.clone().invoke(json!({"action": "sweep"})).await;
    sleep(Duration::from_secs(2)).await;

    spawn_local(run.clone().run_the_controller());
    let (ticker, is_over) = (run.clone(), Rc::new(Cell::new(false)));
    let stop = is_over.clone();
    spawn_local(async move {
        while !stop.get() {
            spawn_local(ticker.clone().invoke(scheduled_event()));
            sleep(TICK).await;
        }
    });
    *run.odds.lock().unwrap() = [0, 200, 40][seed as usize % 3];
    for step in 0..STEPS {
        match run.number(10) {
            0..5 => run.change_by_hand(),
            5..8 => run.edit(step).await,
            choice => run.set_hold(WEB, choice == 8).await,
        }
        sleep(Duration::from_secs([1, 20, 200, 500][run.number(4) as usize])).await;
    }

    *run.odds.lock().unwrap() = 0;
    // A move may be kept only once the history has told of it, and a breaker takes half an hour to close.
    for _ in 0..2 {
        for (stack, _) in STACKS {
            run.set_hold(stack, false).await;
        }
        sleep(4 * TICK).await;
    }
    is_over.set(true);
    let writes =
        run.sandbox.aws.calls().into_iter().filter(|it| it.caller == Caller::Undrift.name() && it.alters_a_resource());
    run.referee(|it, now| {
        it.ended(writes.count(), now);
        std::mem::take(it)
    })
}

#[test]
fn seeds_with_load_balancers_break_no_invariant_and_converge() {
    with_a_full_stack(|| {
        let (first, mut wakes, mut changes) = (number_from("FIRST_SEED", 0), 0, 0);
        for seed in first..first + number_from("SEEDS", 12) {
            let referee = on_virtual_time(seed, play(seed));
            assert!(
                referee.violations.is_empty(),
                "{}\nBROKEN {:#?}\nFIRST_SEED={seed} SEEDS=1",
                referee.log.join("\n"),
                referee.violations
            );
            (wakes, changes) = (wakes + referee.wakes, changes + referee.changes);
        }
        println!("count\tload balancers: hand changes\t{changes}\ncount\tload balancers: wakes\t{wakes}");
    });
}
