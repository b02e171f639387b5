//! A cluster whose function ticks on virtual time, and the reports that it makes.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{sync::mpsc::UnboundedReceiver, time::sleep};
use undrift_core::{report::Report, time::elapsed};
use undrift_engine::Fleet;
use undrift_platform::clock::Clock;
use undrift_sandbox::{
    Console, InProcess, Mode,
    aws::{AwsOptions, Caller},
    faults::{Effect, Fault},
    manifests,
};

use crate::{
    lambda::{TIMEOUT, scheduled_event},
    process,
    world::Api,
};

pub const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
const ROUTE: &str = "httproute/generated-0/route-0";

pub struct Estate {
    pub sandbox: Arc<InProcess>,
    /// Each with the time at which its invocation ended.
    pub reports: Vec<(Report, Timestamp)>,
    /// In minutes, as all times here.
    pub interval: u64,
    next_tick: u64,
    function: Fleet,
    events: UnboundedReceiver<Value>,
}

impl Estate {
    pub async fn start(routes: usize, interval: u64) -> Self {
        // So a change is explained only if its event is delivered.
        let options = AwsOptions { history_lag: Duration::from_hours(1000), ..AwsOptions::default() };
        let sandbox =
            Arc::new(InProcess::start(START, Mode::Enforce, options, manifests::generate(routes)).await.unwrap());
        let mut variables = sandbox.variables.clone();
        variables.insert("UNDRIFT_SWEEP_INTERVAL_MINUTES".to_owned(), interval.to_string());
        let server = sandbox.clone();
        let carry = move |api, request| {
            let server = server.clone();
            let trip = async move {
                sleep(Duration::from_millis(10)).await;
                Ok(match api {
                    Api::Aws => server.ask_aws(request).await,
                    Api::Kubernetes => server.ask_kubernetes(request).await,
                })
            };
            trip.boxed()
        };
        let (function, events) = (process::start(&variables, Arc::new(carry)).await, sandbox.aws.subscribe());
        Self { sandbox, reports: Vec::new(), interval, next_tick: 0, function, events }
    }

    /// Runs the ticks that are due before this minute, and waits for it.
    pub async fn tick_until(&mut self, minute: u64) {
        while self.next_tick < minute {
            self.wait_until(self.next_tick).await;
            self.invoke(scheduled_event()).await;
            self.next_tick += self.interval;
        }
        self.wait_until(minute).await;
    }

    pub fn skip_ticks(&mut self, count: u64) {
        self.next_tick += count * self.interval;
    }

    pub fn deny(&self, narrow: impl Fn(Fault) -> Fault) {
        self.sandbox.faults.add(narrow(Fault::new(Effect::Error(403))));
    }

    pub async fn invoke(&mut self, payload: Value) {
        let reports = Box::pin(self.function.handle(payload, Clock::new(self.sandbox.aws.now(), TIMEOUT))).await;
        let now = self.sandbox.aws.now();
        self.reports.extend(reports.unwrap().into_iter().map(|report| (report, now)));
    }

    /// Changes a rule's match, which is no traffic move. Its event is lost.
    pub fn misroute_unheard(&mut self, route: usize) {
        self.edit_rule(route, json!({"match": {"httpMatch": {"pathMatch": {"match": {"prefix": "/elsewhere"}}}}}));
    }

    pub async fn misroute(&mut self) {
        self.misroute_unheard(0);
        self.deliver().await;
    }

    pub async fn move_traffic(&mut self) {
        self.edit_rule(0, json!({"action": {"fixedResponse": {"statusCode": 500}}}));
        self.deliver().await;
    }

    pub async fn hold(&mut self, minutes: u64) {
        let hold = json!({"action": "hold", "scope": ROUTE, "for": format!("{minutes}m"), "by": "me", "reason": "a"});
        self.invoke(hold).await;
    }

    pub async fn release(&mut self) {
        self.invoke(json!({"action": "release", "scope": ROUTE, "by": "me"})).await;
    }

    pub async fn set_policy(&self, text: &str) {
        let metadata = json!({"namespace": "undrift", "name": "policy"});
        let policy = json!({"kind": "ConfigMap", "metadata": metadata, "data": {"policy.yaml": text}});
        self.sandbox.cluster.apply(policy).await.unwrap();
    }

    fn edit_rule(&mut self, route: usize, input: Value) {
        while self.events.try_recv().is_ok() {}
        let operator = Console::new(&self.sandbox.aws, Caller::Operator);
        operator.edit("UpdateRule", &operator.rule(&format!("route-{route}-generated-0"), 80, 1), input);
    }

    async fn deliver(&mut self) {
        let event = self.events.try_recv().unwrap();
        self.invoke(event).await;
        sleep(Duration::from_secs(3)).await;
    }

    async fn wait_until(&self, minute: u64) {
        sleep(elapsed(self.sandbox.aws.now(), START + Duration::from_mins(minute))).await;
    }
}
