//! Hosts the real function as Lambda does: a process for each concurrent invocation, and two retries of an event.

use std::{cell::RefCell, collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use serde_json::Value;
use tokio::{sync::mpsc::unbounded_channel, time::sleep};
use undrift::reply_for;
use undrift_core::{model::json, report::Report};
use undrift_engine::Fleet;
use undrift_platform::clock::Clock;

use super::{
    history::Invocation,
    process,
    world::{Host, InjectedFault, World},
};

pub const TIMEOUT: Duration = Duration::from_mins(15);
const RETRY_DELAYS: [Duration; 2] = [Duration::from_mins(1), Duration::from_mins(2)];

pub struct Lambda {
    pub world: Arc<World>,
    variables: BTreeMap<String, String>,
    warm: RefCell<Vec<(Fleet, Host)>>,
}

impl Lambda {
    pub fn new(world: Arc<World>, variables: &BTreeMap<&str, &str>) -> Self {
        let mut all = world.sandbox.variables.clone();
        all.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        Self { variables: all, world, warm: RefCell::default() }
    }

    /// Says whether an attempt succeeded.
    pub async fn invoke_with_retries(&self, event: &Value) -> bool {
        for delay in [Duration::ZERO].into_iter().chain(RETRY_DELAYS) {
            sleep(delay).await;
            if self.invoke(event.clone(), TIMEOUT).await.is_some() {
                return true;
            }
        }
        false
    }

    /// The report, unless the invocation failed.
    pub async fn invoke(&self, payload: Value, timeout: Duration) -> Option<Value> {
        let world = &self.world;
        let number = world.state().referee.begin(&payload, world.now());
        let report = self.run(number, payload, timeout).await;
        world.state().referee.end(number, report.as_ref().map(json).as_ref(), world.now());
        world.note(format!("#{number} {}", if report.is_some() { "ends" } else { "is over, with no report" }));
        reply_for(report?).ok().map(json)
    }

    async fn run(&self, number: Invocation, payload: Value, timeout: Duration) -> Option<Report> {
        let (world, warm) = (&self.world, self.warm.borrow_mut().pop());
        let (function, host) = match warm {
            Some(process) => process,
            None => self.start_cold().await,
        };
        let (signal, mut signals) = unbounded_channel();
        *host.lock().unwrap() = Some((number, signal));
        world.state().count("invocations");
        world.note(format!(
            "#{number} starts on {}",
            payload["detail"].get("eventID").or(payload.get("detail-type")).unwrap_or(&payload)
        ));

        let result = {
            let (mut work, mut deadline) =
                (Box::pin(function.handle(payload, Clock::new(world.now(), timeout))), pin!(sleep(timeout)));
            loop {
                tokio::select! {
                    biased;
                    () = &mut deadline => return None,
                    Some(fault) = signals.recv() => match fault {
                        InjectedFault::Freeze => sleep(Duration::from_secs(70)).await,
                        _ => return None,
                    },
                    result = &mut work => break result,
                }
            }
        };
        self.warm.borrow_mut().push((function, host));
        let reports = result.inspect_err(|error| world.note(format!("#{number} fails: {}", error.message))).ok()?;
        let report = Report::of_clusters(reports);
        for finding in report.findings.iter().map(json) {
            world.note(format!(
                "#{number} finds {}",
                json(["owner", "resource", "outcome", "rule", "reason"].map(|key| &finding[key]))
            ));
            world.state().count(format!("finding: {}", finding["outcome"].as_str().unwrap()));
        }
        Some(report)
    }

    async fn start_cold(&self) -> (Fleet, Host) {
        let (world, host) = (self.world.clone(), Host::default());
        let own_host = host.clone();
        let carry = move |api, request| world.clone().carry(own_host.clone(), api, request).boxed();
        (process::start(&self.variables, Arc::new(carry)).await, host)
    }
}

pub fn scheduled_event() -> Value {
    serde_json::from_str(include_str!("../../events/schedule.json")).unwrap()
}
