//! A sandbox that runs the real function, with the helpers and assertions that scenarios use.

use std::{collections::BTreeSet, fmt, ops::Deref, time::Duration};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use undrift_sandbox::{
    Console, Options, Sandbox,
    aws::{Call, Caller, TABLE},
    console::NormalizedState,
    faults::{Effect, Fault},
};

use super::access_log::Recorder;

#[derive(Default, Deserialize)]
pub struct Report {
    pub complete: bool,
    pub checked: usize,
    pub findings: Vec<Value>,
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "complete: {}, checked: {}", self.complete, self.checked)?;
        self.findings.iter().try_for_each(|finding| write!(f, "\n  {finding}"))
    }
}

impl Report {
    /// Each finding's owner and outcome.
    pub fn outcomes(&self) -> Vec<(&str, &str)> {
        self.findings
            .iter()
            .map(|finding| (finding["owner"].as_str().unwrap(), finding["outcome"].as_str().unwrap()))
            .collect()
    }

    #[track_caller]
    pub fn only(&self, owner: &str, outcome: &str) -> &Value {
        assert_eq!(self.outcomes(), [(owner, outcome)], "{self:?}");
        &self.findings[0]
    }

    /// Each finding's outcome, and the rule that decided it.
    pub fn verdicts(&self) -> Vec<String> {
        let text = |finding: &Value, key: &str| finding[key].as_str().unwrap().to_owned();
        self.findings.iter().map(|finding| format!("{} {}", text(finding, "outcome"), text(finding, "rule"))).collect()
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.complete && self.findings.is_empty(), "{self:?}");
    }

    fn joined(replies: impl IntoIterator<Item = Value>) -> Self {
        let mut all = Self { complete: true, ..Self::default() };
        for reply in replies {
            assert_eq!(reply["version"], 1);
            let report: Self = serde_json::from_value(reply).unwrap();
            all.complete &= report.complete;
            all.checked += report.checked;
            all.findings.extend(report.findings);
        }
        all
    }
}

/// Events are held until a test delivers or loses them.
pub struct World {
    pub sandbox: Sandbox,
    /// Makes hand changes as an operator.
    pub operator: Console,
    _recorder: Recorder,
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl World {
    pub fn options() -> Options {
        let mut options = Options::new(env!("CARGO_BIN_EXE_undrift-lambda"));
        // As on AWS, a change is not in the event history at once. `Aws::catch_up_history` stands in for the wait.
        options.aws.history_lag = Duration::from_hours(1);
        // No test may depend on whether AWS or the function is quicker. This is the way to find one that does.
        if let Ok(milliseconds) = std::env::var("TRANSITION_MS") {
            options.aws.transition = Duration::from_millis(milliseconds.parse().unwrap());
        }
        options
    }

    pub async fn start(options: Options) -> Self {
        let sandbox = Sandbox::start(options).await.unwrap();
        sandbox.events.hold();
        Self { operator: sandbox.console(Caller::Operator), _recorder: Recorder(sandbox.aws.clone()), sandbox }
    }

    /// The resources are built, and undrift has never read them.
    pub async fn unseen(objects: Vec<Value>) -> Self {
        let world = Self::start(Self::options()).await;
        world.load(objects).await.unwrap();
        world
    }

    /// Built, and seen in sync.
    pub async fn converged(objects: Vec<Value>) -> Self {
        Self::converged_with(Self::options(), objects).await
    }

    pub async fn converged_with(options: Options, objects: Vec<Value>) -> Self {
        let world = Self::start(options).await;
        world.load(objects).await.unwrap();
        world.assert_sweep_is_clean().await;
        world
    }

    pub async fn shop() -> Self {
        Self::converged(super::fixture("shop")).await
    }

    /// Loses the events so far, so that the sweep is on its own.
    pub async fn sweep(&self) -> Report {
        self.events.take();
        Report::joined([self.function.sweep().await.unwrap()])
    }

    /// Loses the events so far, and lets the event history have them.
    pub async fn tick(&self) -> Report {
        self.events.take();
        self.aws.catch_up_history();
        self.tick_before_the_history_has_caught_up().await
    }

    pub async fn tick_before_the_history_has_caught_up(&self) -> Report {
        let tick = serde_json::from_str(include_str!("../../events/schedule.json")).unwrap();
        Report::joined([self.function.invoke(tick).await.unwrap()])
    }

    /// Delivers the events so far, all at once.
    pub async fn deliver(&self) -> Report {
        self.deliver_these(self.events.take()).await
    }

    /// Delivers the events one at a time, so that none finds its owner's lock taken.
    pub async fn deliver_one_at_a_time(&self) -> Report {
        let mut replies = Vec::new();
        for event in self.events.take() {
            replies.push(self.function.invoke(event).await.unwrap());
        }
        Report::joined(replies)
    }

    pub async fn deliver_these(&self, events: Vec<Value>) -> Report {
        Report::joined(self.events.deliver(events).await.into_iter().map(Result::unwrap))
    }

    /// A sweep finds nothing and writes nothing.
    pub async fn assert_sweep_is_clean(&self) {
        let mark = self.mark();
        self.sweep().await.assert_clean();
        assert_eq!(self.writes_since(mark), [""; 0]);
    }

    #[track_caller]
    pub fn assert_state_is(&self, expected: &NormalizedState, context: &str) {
        let actual = self.operator.normalized_state();
        let places: BTreeSet<&String> = expected.keys().chain(actual.keys()).collect();
        let differing = places.into_iter().filter(|place| expected.get(*place) != actual.get(*place));
        let lines: Vec<String> = differing
            .map(|place| {
                format!("{place}\n  expected {}\n  actual   {}", json!(expected.get(place)), json!(actual.get(place)))
            })
            .collect();
        assert!(lines.is_empty(), "{context}:\n{}", lines.join("\n"));
    }

    /// The current index in the log of calls.
    pub fn mark(&self) -> usize {
        self.aws.call_count()
    }

    pub fn calls_since(&self, mark: usize) -> Vec<Call> {
        self.aws.calls_after(mark).into_iter().filter(|call| call.caller == Caller::Undrift.name()).collect()
    }

    /// The function's writes to resources in AWS, whether they succeeded or not.
    pub fn writes_since(&self, mark: usize) -> Vec<String> {
        let writes = self.calls_since(mark).into_iter().filter(Call::alters_a_resource);
        writes.map(|call| call.operation).collect()
    }

    pub fn refused_since(&self, mark: usize) -> Vec<Call> {
        self.calls_since(mark).into_iter().filter(|call| call.alters_a_resource() && call.status >= 300).collect()
    }

    /// The content of each item in a partition of the function's table.
    pub fn stored(&self, partition: &str) -> Vec<Value> {
        self.items(partition)
            .iter()
            .map(|item| serde_json::from_str(item["body"]["S"].as_str().unwrap()).unwrap())
            .collect()
    }

    /// Stands in for the wait until the locks of a killed invocation run out.
    pub fn expire_locks(&self) {
        self.rewrite("lock", |body| {
            let lease: Value = serde_json::from_str(body).unwrap();
            // The lock's conditions compare text, so the order of the members has to stay.
            body.replace(lease["expires"].as_str().unwrap(), "2020-01-01T00:00:00Z")
        });
    }

    /// Stands in for the passing of time, by moving what an owner's record says about it.
    pub fn edit_stored(&self, partition: &str, edit: impl Fn(&mut Value)) {
        self.rewrite(partition, |body| {
            let mut content: Value = serde_json::from_str(body).unwrap();
            edit(&mut content);
            content.to_string()
        });
    }

    /// Stands in for a wait, by moving every time in the table back. No invocation may be running.
    pub fn pass_minutes(&self, minutes: u64) {
        fn move_back(value: &mut Value, by: Duration) {
            match value {
                Value::String(text) => _ = text.parse().map(|time: Timestamp| *text = (time - by).to_string()),
                Value::Array(items) => items.iter_mut().for_each(|item| move_back(item, by)),
                Value::Object(members) => members.values_mut().for_each(|member| move_back(member, by)),
                _ => {}
            }
        }
        let table = self.aws.call(Caller::Operator, "dynamodb", "Scan", json!({"TableName": TABLE})).unwrap();
        let has_a_time = |item: &&Value| item["body"]["S"].as_str().unwrap().contains("Z\"");
        let partitions =
            table["Items"].as_array().unwrap().iter().filter(has_a_time).map(|item| item["pk"]["S"].as_str().unwrap());
        for partition in BTreeSet::from_iter(partitions.filter(|it| !it.starts_with("journal#"))) {
            self.edit_stored(partition, |content| move_back(content, Duration::from_mins(minutes)));
        }
    }

    pub async fn set_policy(&self, text: &str) {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "undrift"}});
        let metadata = json!({"namespace": "undrift", "name": "policy"});
        let policy =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"policy.yaml": text}});
        self.cluster.restore(vec![namespace, policy]).await.unwrap();
    }

    /// For a test that breaks the same thing again and again, or much at once, and wants it repaired each time.
    pub async fn without_repair_limits(self) -> Self {
        self.set_policy("{breaker: {within: 0s, coolDown: 0s}, massDrift: {percent: 100}}").await;
        // The history lags for longer than a test runs, so each sweep and audit would ask it again, at 2 requests a second.
        for caller in [Caller::Undrift, Caller::Operator] {
            self.faults.add(Fault::new(Effect::Error(403)).caller(caller.name()).operation("LookupEvents"));
        }
        self
    }

    fn rewrite(&self, partition: &str, rewrite: impl Fn(&str) -> String) {
        for mut item in self.items(partition) {
            item["body"]["S"] = rewrite(item["body"]["S"].as_str().unwrap()).into();
            self.aws.call(Caller::Operator, "dynamodb", "PutItem", json!({"TableName": TABLE, "Item": item})).unwrap();
        }
    }

    fn items(&self, partition: &str) -> Vec<Value> {
        let query = json!({
            "TableName": TABLE,
            "KeyConditionExpression": "pk = :pk",
            "ExpressionAttributeValues": {":pk": {"S": partition}},
        });
        serde_json::from_value(self.aws.call(Caller::Operator, "dynamodb", "Query", query).unwrap()["Items"].take())
            .unwrap()
    }
}
