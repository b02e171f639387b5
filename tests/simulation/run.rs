//! One run: its setting, the moves that a script can make, and the check that all is well at the end.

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
    estate::{Finder, MANAGED_BY, Owner},
    hand::HandChange,
    lambda::{Lambda, TIMEOUT},
    referee::{Failover, GRACE, TAG_LAG},
    world::{Weather, World},
};

const FAILOVER: Caller = Caller::Sso;
const FAILOVER_ROLE: &str = "arn:aws:iam::*:role/AWSReservedSSO_*";
/// Longer than a grace period, and than a budget's.
const BETWEEN_SWEEPS: Duration = Duration::from_mins(6);
const BREAKER_COOL_DOWN: Duration = Duration::from_mins(30);
const SWEEPS_TO_CONVERGE: usize = 5;

#[derive(Debug)]
pub struct Setting {
    pub mode: Mode,
    pub aws: AwsOptions,
    pub protection: Protection,
    pub has_budget: bool,
    pub has_stale_tags: bool,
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
    /// An operator's dial can pass for the failover's, and the other way round. `docs/policy.md` says when.
    is_dial_contested: Cell<bool>,
    /// Services that lost their `ManagedBy` before the table had them, so that nothing proves them ours.
    disowned: RefCell<Vec<Value>>,
    tasks: RefCell<Vec<JoinHandle<()>>>,
}

impl Run {
    /// Built, and seen in sync.
    pub async fn start(setting: Setting, dice: Rng) -> Rc<Self> {
        let world = World::start(setting.mode, setting.aws.clone(), dice).await;
        let mut variables = BTreeMap::from([("UNDRIFT_CALL_RATE", "20"), ("UNDRIFT_BREAK_GLASS_HOLD_MINUTES", "10")]);
        variables.extend(
            (setting.protection == Protection::BreakGlass).then_some(("UNDRIFT_BREAK_GLASS_ROLE_ARNS", FAILOVER_ROLE)),
        );
        let (lambda, trail) = (Lambda::new(world.clone(), &variables), world.sandbox.aws.subscribe().into());
        let (events, is_dial_contested, disowned, tasks) = Default::default();
        let run = Rc::new(Self { world, setting, lambda, trail, events, is_dial_contested, disowned, tasks });

        let exemption = json!({"classes": ["traffic"], "principals": [FAILOVER_ROLE], "action": "ignore"});
        let rules = Vec::from_iter((run.setting.protection == Protection::Exemption).then_some(exemption));
        let budgets = Vec::from_iter(run.setting.has_budget.then_some(json!({"owners": 1, "per": "2m"})));
        run.set_policy(json!({"rules": rules, "budgets": budgets})).await;
        let report = run.lambda.invoke(json!({"action": "sweep"}), TIMEOUT).await.unwrap();
        assert_eq!((&report["complete"], &report["findings"]), (&json!(true), &json!([])));
        sleep(BETWEEN_SWEEPS).await;
        run
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + 'static) {
        self.tasks.borrow_mut().push(spawn_local(work));
    }

    /// Returns its events.
    pub fn change_by_hand(&self, owner: Owner, change: HandChange) -> Vec<Value> {
        let world = &self.world;
        if !world.is_ours(owner) {
            return Vec::new();
        }
        if [HandChange::AddTag, HandChange::StripOwnership].contains(&change) {
            self.let_tags_lag(owner);
        }
        if change == HandChange::StripOwnership {
            self.disowned.borrow_mut().extend(self.service_id(owner).filter(|id| !self.is_on_record(owner, id)));
        }
        let reply = change.make(&Finder(&world.hand, owner));
        world.touch(
            owner,
            format!("{change:?} by hand{}", if reply.is_some() { "" } else { ", as far as it could be" }),
        );
        let referee = &mut world.state().referee;
        referee.history(owner).was_changed_by_hand = true;
        referee.strays.extend(reply.filter(|_| change.makes_a_stray()).map(|reply| reply.to_string()));
        match change {
            HandChange::TurnAuthOff | HandChange::DeleteAuthPolicy => referee.rebuilt.clear(),
            HandChange::TurnDial | HandChange::DeleteEndpointGroup | HandChange::WreckAccelerator => {
                referee.failover = None
            }
            _ => {}
        }
        self.is_dial_contested.set(self.is_dial_contested.get() || change == HandChange::TurnDial);
        self.take_events()
    }

    pub fn take_over(&self, owner: Owner) -> Vec<Value> {
        let (world, green) = (&self.world, self.world.console(Caller::OtherController));
        let find = Finder(&green, owner);
        if let Some(service) = find.service().filter(|_| world.is_ours(owner)) {
            self.let_tags_lag(owner);
            green.edit("TagResource", &service, json!({"tags": {MANAGED_BY: format!("{ACCOUNT}/green/{VPC}")}}));
            if let Some((rule, split)) = find.split_rule().zip(find.split(1)) {
                _ = green.try_edit("UpdateRule", &rule, split);
            }
            world.touch(owner, "another cluster takes it over");
            let mut state = world.state();
            let history = state.referee.history(owner);
            (history.taken_over_at, history.was_changed_by_hand) = (Some(world.now()), true);
        }
        self.take_events()
    }

    pub fn fail_over(&self) -> Vec<Value> {
        let world = &self.world;
        if Finder(&world.console(FAILOVER), Owner::Gamma).set_dial(0).is_some() {
            world.touch(Owner::Gamma, "failed over");
            let referee = &mut world.state().referee;
            referee.history(Owner::Gamma).was_changed_by_hand = true;
            if self.setting.protection != Protection::None && !self.is_dial_contested.replace(true) {
                referee.failover = Some(Failover { at: world.now(), was_heard: false });
            }
        }
        self.take_events()
    }

    pub fn deliver(self: &Rc<Self>, event: Value, after: Duration) {
        let (run, made_at) = (self.clone(), self.world.now());
        self.spawn(async move {
            sleep(after).await;
            let is_failover = event["detail"]["userIdentity"]["arn"] == FAILOVER.arn();
            let was_heard = run.lambda.invoke_with_retries(&event).await && is_failover;
            if let Some(failover) = &mut run.world.state().referee.failover {
                failover.was_heard |= was_heard && failover.at == made_at && run.world.now() < made_at + GRACE;
            }
        });
    }

    pub async fn hold(&self, scope: String) {
        let command = json!({"action": "hold", "scope": scope, "for": "1d", "by": "on-call", "reason": "incident"});
        if self.lambda.invoke(command, TIMEOUT).await.is_some() {
            self.world.state().referee.holds.entry(scope).or_insert(self.world.now());
        }
    }

    /// Returns the report, having checked that it calls nothing in sync that is not.
    pub async fn sweep(&self, timeout: Duration) -> Option<Value> {
        let (world, began) = (&self.world, self.world.now());
        let report = self.lambda.invoke(json!({"action": "sweep"}), timeout).await?;
        // A sweep that resumes another does not read every owner.
        for owner in Owner::ALL.into_iter().filter(|_| report["complete"] == true && report["checked"] == 4) {
            let was_quiet = world.state().referee.history(owner).touched_at + TAG_LAG < began;
            let is_exempt = owner == Owner::Gamma && self.setting.protection == Protection::Exemption;
            if was_quiet && !is_exempt && findings_on(&report, owner).next().is_none() {
                self.compare(owner, "2: a sweep called it in sync");
            }
        }
        Some(report)
    }

    /// Ends the faults and the holds, and checks that sweeps alone then bring every owner back.
    pub async fn converge(&self) {
        let world = &self.world;
        while let Some(task) = self.next_task() {
            task.await.unwrap();
        }
        world.note("the faults stop");
        world.state().weather = Weather::default();
        // The holds must stand up to a sweep with no faults, too.
        if !world.state().referee.holds.is_empty() || world.state().referee.failover.is_some() {
            sleep(BREAKER_COOL_DOWN).await;
            self.sweep(TIMEOUT).await.unwrap();
        }
        world.state().referee.holds.clear();
        world.state().referee.failover = None;
        let holds = self.lambda.invoke(json!({"action": "holds"}), TIMEOUT).await.unwrap();
        for hold in holds["holds"].as_array().unwrap() {
            self.lambda
                .invoke(json!({"action": "release", "scope": hold["scope"], "by": "on-call"}), TIMEOUT)
                .await
                .unwrap();
        }
        self.set_policy(json!({"rules": []})).await;
        sleep(BREAKER_COOL_DOWN).await;

        for _ in 0..SWEEPS_TO_CONVERGE {
            let report = self.sweep(TIMEOUT).await.unwrap();
            let findings = report["findings"].as_array().unwrap();
            // A repair may have to wait for drift that there is no evidence to repair.
            let waits_for_a_person = |finding: &Value| {
                let lacks_evidence = |it: &Value| it["outcome"] == "reported" && it["rule"] == "evidence";
                finding["outcome"] == "deferred"
                    && findings.iter().any(|it| it["owner"] == finding["owner"] && lacks_evidence(it))
            };
            let is_done = findings.iter().all(|it| it["outcome"] == "reported" || waits_for_a_person(it));
            if report["complete"] == true && report["checked"] == 4 && is_done {
                return self.check_the_end(&report);
            }
            sleep(BETWEEN_SWEEPS).await;
        }
        world.state().referee.violations.push(format!("9: {SWEEPS_TO_CONVERGE} sweeps did not finish the work"));
    }

    fn check_the_end(&self, report: &Value) {
        let world = &self.world;
        for owner in Owner::ALL {
            let lacks_evidence = findings_on(report, owner).any(|finding| finding["rule"] == "evidence");
            let was_edited = world.state().referee.history(owner).was_edited;
            let is_disowned = self.service_id(owner).is_some_and(|id| {
                self.disowned.borrow().contains(&id)
                    && findings_on(report, owner).any(|finding| finding["id"] == id && finding["rule"] == "safety")
            });
            let ending = match self.setting.mode {
                Mode::Audit => "left, in audit mode",
                Mode::Enforce if !world.is_ours(owner) => "left to the cluster that took it over",
                // With no event and no baseline, the drift could be the controller's backlog.
                Mode::Enforce if was_edited && lacks_evidence => "reported, since its new spec has no baseline",
                Mode::Enforce if is_disowned => "reported, since its new service lost its tag before a look saw it",
                Mode::Enforce => {
                    self.compare(owner, "9: it did not converge");
                    "as declared"
                }
            };
            world.state().count(format!("owner at the end: {ending}"));
        }
        let mut twins = world.hand.picture().into_keys().filter(|place| place.ends_with("(again)"));
        let twin = twins.next().map(|place| format!("9: there is a duplicate: {place}"));
        let outbox = json!({"TableName": TABLE, "KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": {"S": "outbox"}}});
        let letters = world.sandbox.aws.call(Caller::Operator, "dynamodb", "Query", outbox).unwrap();
        let unsent = (letters["Items"] != json!([])).then(|| "telling: a notification was never sent".to_owned());
        world.state().referee.violations.extend(twin.into_iter().chain(unsent));
    }

    fn compare(&self, owner: Owner, what: &str) {
        let world = &self.world;
        let declared = world.state().referee.spec(owner).picture(owner, &world.first_picture);
        let live = owner.part_of(world.hand.picture());
        if let Some(place) = declared.keys().chain(live.keys()).find(|place| declared.get(*place) != live.get(*place)) {
            let violation =
                format!("{what}: {place} is {}, not {}", json!(live.get(place)), json!(declared.get(place)));
            world.state().referee.violations.push(violation);
        }
    }

    fn service_id(&self, owner: Owner) -> Option<Value> {
        Finder(&self.world.hand, owner).service().map(|service| service["id"].clone())
    }

    fn is_on_record(&self, owner: Owner, id: &Value) -> bool {
        let key = json!({"pk": {"S": format!("owner#{}", owner.path())}, "sk": {"S": "record"}});
        let request = json!({"TableName": TABLE, "Key": key});
        let record = self.world.sandbox.aws.call(Caller::Operator, "dynamodb", "GetItem", request).unwrap();
        record["Item"]["body"]["S"].as_str().unwrap().contains(id.as_str().unwrap())
    }

    fn next_task(&self) -> Option<JoinHandle<()>> {
        self.tasks.borrow_mut().pop()
    }

    fn let_tags_lag(&self, owner: Owner) {
        let world = &self.world;
        if let Some(service) = Finder(&world.hand, owner).service().filter(|_| self.setting.has_stale_tags) {
            let stale = (world.hand.tags(&service), world.now() + TAG_LAG);
            world.state().weather.stale_tags.insert(service["arn"].as_str().unwrap().to_owned(), stale);
            world.state().count("fault: stale tags");
        }
    }

    /// Those that the rules let through, under ids that are the same in each run of a seed.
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

fn findings_on(report: &Value, owner: Owner) -> impl Iterator<Item = &Value> {
    report["findings"].as_array().unwrap().iter().filter(move |finding| finding["owner"] == owner.path())
}
