//! One run: its configuration, the actions that a script can take, and the final convergence check.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    task::{JoinHandle, spawn_local},
    time::sleep,
};
use undrift_sandbox::{
    Mode,
    aws::{ACCOUNT, AwsOptions, Caller, TABLE, VPC},
};

use super::{
    ending::Ending,
    estate::{Finder, MANAGED_BY, Owner},
    hand_changes::HandChange,
    history::{Actor, TAG_LAG},
    lambda::{Lambda, TIMEOUT, scheduled_event},
    referee::{Failover, GRACE},
    resources::text,
    traffic::Traffic,
    world::{FaultPlan, World},
};

const FAILOVER: Caller = Caller::Sso;
const FAILOVER_ROLE: &str = "arn:aws:iam::*:role/AWSReservedSSO_*";
/// Longer than a grace period, and than a budget's window.
const BETWEEN_SWEEPS: Duration = Duration::from_mins(6);
const BREAKER_COOL_DOWN: Duration = Duration::from_mins(30);
const SWEEPS_TO_CONVERGE: usize = 6;

#[derive(Debug)]
pub struct Setting {
    pub mode: Mode,
    pub aws: AwsOptions,
    pub protection: Protection,
    pub has_budget: bool,
    pub has_stale_tags: bool,
    /// This owner's controller is an untested release from the start.
    pub untested: Option<Owner>,
    /// A change made before undrift's first sweep. Its event is never delivered.
    pub older_drift: Option<(Owner, HandChange)>,
}

/// What keeps a failover in place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    None,
    BreakGlass,
    Exemption,
}

pub struct Run {
    pub world: Arc<World>,
    pub setting: Setting,
    lambda: Lambda,
    trail: RefCell<UnboundedReceiver<Value>>,
    events: Cell<usize>,
    tasks: RefCell<Vec<JoinHandle<()>>>,
}

impl Run {
    /// Builds the resources, and sweeps once.
    pub async fn start(setting: Setting, rng: Rng) -> Rc<Self> {
        let world = World::start(setting.mode, setting.aws.clone(), rng).await;
        let mut variables = BTreeMap::from([("UNDRIFT_CALL_RATE", "20"), ("UNDRIFT_BREAK_GLASS_HOLD_MINUTES", "10")]);
        variables.extend(
            (setting.protection == Protection::BreakGlass).then_some(("UNDRIFT_BREAK_GLASS_ROLE_ARNS", FAILOVER_ROLE)),
        );
        let (lambda, trail) = (Lambda::new(world.clone(), &variables), world.sandbox.aws.subscribe().into());
        let (events, tasks) = Default::default();
        let run = Rc::new(Self { world, setting, lambda, trail, events, tasks });

        let exemption = json!({"classes": ["traffic"], "principals": [FAILOVER_ROLE], "action": "ignore"});
        let rules = Vec::from_iter((run.setting.protection == Protection::Exemption).then_some(exemption));
        let budgets = Vec::from_iter(run.setting.has_budget.then_some(json!({"owners": 1, "per": "2m"})));
        run.set_policy(json!({"rules": rules, "budgets": budgets})).await;
        if let Some(owner) = run.setting.untested {
            run.world.upgrade(owner, &owner.untested_images()[0]).await;
        }
        if let Some((owner, change)) = run.setting.older_drift {
            run.change_by_hand(owner, change);
        }
        sleep(BETWEEN_SWEEPS).await;
        assert_eq!(run.sweep(TIMEOUT).await.unwrap()["complete"], true);
        sleep(BETWEEN_SWEEPS).await;
        run
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + 'static) {
        self.tasks.borrow_mut().push(spawn_local(work));
    }

    /// Returns its events.
    pub fn change_by_hand(&self, owner: Owner, change: HandChange) -> Vec<Value> {
        let world = &self.world;
        // undrift could not tell such a rule from someone else's, and the referee follows a rule by its id.
        let is_unstored = |rule: Value| world.state().referee.unstored.contains(text(&rule["id"]));
        let find = Finder(&world.operator, owner);
        if !world.is_ours(owner) || (change == HandChange::ChangeMatch && find.split_rule().is_some_and(is_unstored)) {
            return Vec::new();
        }
        if [HandChange::AddTag, HandChange::StripOwnership].contains(&change) {
            self.let_tags_lag(owner);
        }
        let events = self.by_hand(owner, format!("{change:?} by hand"), || _ = change.make(&find));
        let referee = &mut world.state().referee;
        match change {
            HandChange::TurnAuthOff | HandChange::DeleteAuthPolicy => referee.rebuilt.clear(),
            HandChange::TurnDial | HandChange::DeleteEndpointGroup | HandChange::WreckAccelerator => {
                referee.failover = None
            }
            _ => {}
        }
        events
    }

    pub fn take_over(&self, owner: Owner) -> Vec<Value> {
        let (world, green) = (&self.world, self.world.console(Caller::OtherController));
        let find = Finder(&green, owner);
        let Some(service) = find.service().filter(|_| world.is_ours(owner)) else { return Vec::new() };
        self.let_tags_lag(owner);
        self.by_hand(owner, "another cluster takes it over", || {
            green.edit("TagResource", &service, json!({"tags": {MANAGED_BY: format!("{ACCOUNT}/green/{VPC}")}}));
            if let Some((rule, split)) = find.split_rule().zip(find.split(1)) {
                _ = green.try_edit("UpdateRule", &rule, split);
            }
        })
    }

    pub fn fail_over(&self) -> Vec<Value> {
        let world = &self.world;
        let console = world.console(FAILOVER);
        let is_new =
            Finder(&console, Owner::Gamma).endpoint_group().is_some_and(|it| it["TrafficDialPercentage"] != 0.0);
        world.state().referee.traffic[Owner::Gamma as usize].has_had_cause_to_keep |=
            self.setting.protection == Protection::BreakGlass;
        let events = self.by_hand(Owner::Gamma, "failed over", || _ = Finder(&console, Owner::Gamma).set_dial(0));
        if !events.is_empty() && self.setting.protection != Protection::None && is_new {
            world.state().referee.failover = Some(Failover { at: world.now(), was_handled: false });
        }
        events
    }

    pub fn deliver(self: &Rc<Self>, event: Value, after: Duration) {
        let (run, made_at) = (self.clone(), self.world.now());
        self.spawn(async move {
            sleep(after).await;
            let is_failover = event["detail"]["userIdentity"]["arn"] == FAILOVER.arn();
            let was_handled = run.lambda.invoke_with_retries(&event).await && is_failover;
            if let Some(failover) = &mut run.world.state().referee.failover {
                failover.was_handled |= was_handled && failover.at == made_at && run.world.now() < made_at + GRACE;
            }
        });
    }

    pub async fn hold(&self, scope: String) {
        for owner in Owner::ALL.into_iter().filter(|it| ["all", "namespace/shop", &it.path()].contains(&scope.as_str()))
        {
            self.world.state().referee.traffic[owner as usize].has_had_cause_to_keep = true;
        }
        let command = json!({"action": "hold", "scope": scope, "for": "1d", "by": "on-call", "reason": "incident"});
        if self.lambda.invoke(command, TIMEOUT).await.is_some() {
            self.world.state().referee.holds.entry(scope).or_insert(self.world.now());
        }
    }

    pub async fn sweep(&self, timeout: Duration) -> Option<Value> {
        self.lambda.invoke(json!({"action": "sweep"}), timeout).await
    }

    pub async fn tick(&self, timeout: Duration) -> Option<Value> {
        self.lambda.invoke(scheduled_event(), timeout).await
    }

    /// Ends the faults and the holds, and checks that sweeps alone then bring every owner to an ending.
    pub async fn converge(&self) {
        let world = &self.world;
        while let Some(task) = self.next_task() {
            task.await.unwrap();
        }
        world.note("the faults stop");
        world.state().fault_plan = FaultPlan::default();
        // The holds must stand up to a tick with no faults, too.
        let is_any_protected = !world.state().referee.holds.is_empty() || world.state().referee.failover.is_some();
        sleep(if is_any_protected { BREAKER_COOL_DOWN } else { Duration::from_mins(1) }).await;
        self.tick(TIMEOUT).await.unwrap();
        self.restore_health();
        world.state().referee.holds.clear();
        world.state().referee.failover = None;
        self.release_all().await;
        self.set_policy(json!({"rules": []})).await;
        sleep(BREAKER_COOL_DOWN).await;

        match self.sweep_to_the_end().await {
            Ok(endings) => endings.into_iter().for_each(|ending| world.state().count(ending.label())),
            Err(violation) => world.state().referee.violations.push(violation),
        }
        let outbox = json!({"TableName": TABLE, "KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": {"S": "outbox"}}});
        let queued = world.sandbox.aws.call(Caller::Operator, "dynamodb", "Query", outbox).unwrap();
        let unsent = (queued["Items"] != json!([])).then(|| "12: a notification was never sent".to_owned());
        let unnotified = world.state().referee.unnotified.violation();
        world.state().referee.violations.extend(unsent.or(unnotified));
    }

    /// A person ends each hold, and fails back each traffic move that undrift keeps.
    async fn release_all(&self) {
        let holds = self.lambda.invoke(json!({"action": "holds"}), TIMEOUT).await.unwrap();
        for hold in holds["holds"].as_array().unwrap() {
            self.lambda
                .invoke(json!({"action": "release", "scope": hold["scope"], "by": "on-call"}), TIMEOUT)
                .await
                .unwrap();
            self.world.state().referee.traffic.iter_mut().for_each(Traffic::release);
            self.world.state().count(if hold["by"] == "undrift" {
                "released: a kept move"
            } else {
                "released: a hold"
            });
        }
    }

    async fn sweep_to_the_end(&self) -> Result<Vec<Ending>, String> {
        let mut sweeps = 0;
        loop {
            let report = self.sweep(TIMEOUT).await.unwrap();
            let endings = self.world.state().referee.endings(&report, self.world.now());
            sweeps += 1;
            if endings.is_ok() || sweeps == SWEEPS_TO_CONVERGE {
                return endings;
            }
            self.release_all().await;
            sleep(BETWEEN_SWEEPS).await;
        }
    }

    /// Runs `work`, which writes to AWS, and records its writes with the referee. Returns their events.
    pub fn by_hand(&self, owner: Owner, how: impl std::fmt::Display, work: impl FnOnce()) -> Vec<Value> {
        let (world, before) = (&self.world, self.world.sandbox.aws.call_count());
        work();
        let mut calls = world.sandbox.aws.calls_after(before);
        calls.retain(|call| call.write && call.status < 300);
        if !calls.is_empty() {
            world.observe(owner, Actor::HandChange, how);
        }
        let events = self.take_events();
        assert_eq!(events.len(), calls.len(), "each write has one event");
        for (event, call) in events.iter().zip(&calls) {
            world.state().referee.expect_event(text(&event["detail"]["eventID"]), owner, call, world.now());
        }
        events
    }

    fn next_task(&self) -> Option<JoinHandle<()>> {
        self.tasks.borrow_mut().pop()
    }

    fn let_tags_lag(&self, owner: Owner) {
        let world = &self.world;
        if let Some(service) = Finder(&world.operator, owner).service().filter(|_| self.setting.has_stale_tags) {
            let stale = (world.operator.tags(&service), world.now() + TAG_LAG);
            world.state().fault_plan.stale_tags.insert(service["arn"].as_str().unwrap().to_owned(), stale);
            world.state().count("fault: stale tags");
        }
    }

    /// The events that the EventBridge rules let through, with ids that are the same in each run of a seed.
    fn take_events(&self) -> Vec<Value> {
        let ours = [Caller::Undrift, Caller::Controller].map(Caller::arn);
        let all = std::iter::from_fn(|| self.trail.borrow_mut().try_recv().ok());
        let passed = all.filter(|event| {
            event["detail"]["errorCode"].is_null()
                && !ours.iter().any(|arn| event["detail"]["userIdentity"]["arn"] == **arn)
        });
        let numbered = passed.map(|mut event| {
            let id = format!(
                "{}-{}",
                event["detail"]["eventName"].as_str().unwrap(),
                self.events.replace(self.events.get() + 1)
            );
            self.world.state().event_ids.insert(text(&event["detail"]["eventID"]).to_owned(), id.clone());
            event["detail"]["eventID"] = id.into();
            event
        });
        numbered.collect()
    }

    async fn set_policy(&self, policy: Value) {
        let metadata = json!({"namespace": "undrift", "name": "policy"});
        let config_map =
            json!({"kind": "ConfigMap", "metadata": metadata, "data": {"policy.yaml": policy.to_string()}});
        self.world.sandbox.cluster.apply(config_map).await.unwrap();
    }
}
