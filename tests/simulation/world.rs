//! The sandbox on virtual time, and the network between it and the function, where faults are injected.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use aws_smithy_runtime_api::client::result::ConnectorError;
use bytes::Bytes;
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, mpsc::UnboundedSender},
    time::sleep,
};
use undrift_sandbox::{
    Console, InProcess, Mode,
    aws::{AwsOptions, Call, Caller},
    faults::{Effect, Fault},
};

use super::{estate, history::Invocation, referee::Referee, resources::text};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
const READ_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InjectedFault {
    /// The service answers with this status, and does nothing.
    Refusal(u16),
    LostReply,
    /// The request is lost, and the client gives up on it.
    Timeout,
    /// The call is made, and then the process dies.
    Kill,
    /// The call is made, and then the process stands still until its locks have expired.
    Freeze,
}

#[derive(Default)]
pub struct FaultPlan {
    /// Each fault hits one call in so many.
    pub odds: Vec<(InjectedFault, u32)>,
    /// A fault for the call with this number.
    pub scheduled: Option<(usize, InjectedFault)>,
    pub outages: Vec<(Fault, Timestamp)>,
    /// What a resource's tags are still read as, and until when.
    pub stale_tags: BTreeMap<String, (Value, Timestamp)>,
}

pub struct State {
    pub rng: Rng,
    pub fault_plan: FaultPlan,
    pub referee: Referee,
    pub calls: usize,
    /// The numbers of the calls that were reads.
    pub reads: Vec<usize>,
    pub log: Vec<String>,
    pub counts: BTreeMap<String, usize>,
    /// The ids of the target groups and the endpoints that fail their health checks.
    pub unhealthy_ids: Vec<String>,
    /// Maps the random id of each hand change's event to one that is the same in each run of a seed.
    pub event_ids: BTreeMap<String, String>,
}

impl State {
    pub fn count(&mut self, what: impl Into<String>) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    pub fn millis(&mut self, range: std::ops::Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }
}

pub struct World {
    pub sandbox: InProcess,
    pub operator: Console,
    /// Notified as soon as undrift has created a service.
    pub service_created: Notify,
    state: Mutex<State>,
}

/// The invocation that a process is running, and the way to kill or freeze it.
pub type Host = Arc<Mutex<Option<(Invocation, UnboundedSender<InjectedFault>)>>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Aws,
    Kubernetes,
}

impl World {
    pub async fn start(mode: Mode, options: AwsOptions, rng: Rng) -> Arc<Self> {
        let sandbox = InProcess::start(START, mode, options, estate::objects()).await.unwrap();
        let operator = Console::new(&sandbox.aws, Caller::Operator);
        let referee = Referee::new(mode, &operator, START);
        let (fault_plan, calls, reads, log, counts, unhealthy_ids, event_ids) = Default::default();
        Arc::new(Self {
            sandbox,
            operator,
            service_created: Notify::new(),
            state: Mutex::new(State { rng, fault_plan, referee, calls, reads, log, counts, unhealthy_ids, event_ids }),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn now(&self) -> Timestamp {
        self.sandbox.aws.now()
    }

    pub fn console(&self, caller: Caller) -> Console {
        Console::new(&self.sandbox.aws, caller)
    }

    pub fn note(&self, what: impl std::fmt::Display) {
        self.state().log.push(format!("{:9.3} {what}", self.now().duration_since(START).as_secs_f64()));
    }

    /// Sends a request over the simulated network. It arrives even if its sender is killed meanwhile.
    pub async fn carry(
        self: Arc<Self>,
        host: Host,
        api: Api,
        request: http::Request<Vec<u8>>,
    ) -> Result<http::Response<Bytes>, ConnectorError> {
        let (by, signals) = host.lock().unwrap().clone().expect("only an invocation makes calls");
        let trip = tokio::spawn(async move {
            let (number, request_delay, response_delay, injected) = self.draw_call_outcome();
            sleep(request_delay).await;
            if injected == Some(InjectedFault::Timeout) {
                self.note(format!("#{by} Timeout"));
                if request.headers().get("x-amz-target").is_some_and(|it| it.as_bytes().starts_with(b"DynamoDB")) {
                    self.state().referee.mark_disrupted(by);
                }
                sleep(READ_TIMEOUT).await;
                return Err(ConnectorError::timeout("no reply".into()));
            }
            let (response, was_a_read) = self.serve(by, api, request, injected).await;
            self.state().reads.extend(was_a_read.then_some(number));
            if let Some(injected @ (InjectedFault::Kill | InjectedFault::Freeze)) = injected {
                _ = signals.send(injected);
            }
            sleep(response_delay).await;
            Ok(response)
        });
        trip.await.unwrap()
    }

    fn draw_call_outcome(&self) -> (usize, Duration, Duration, Option<InjectedFault>) {
        let state = &mut *self.state();
        let scheduled = state.fault_plan.scheduled.filter(|(number, _)| *number == state.calls);
        let by_chance = state.fault_plan.odds.iter().find(|(_, odds)| state.rng.u32(..*odds) == 0);
        let injected = scheduled.map(|(_, injected)| injected).or(by_chance.map(|(injected, _)| *injected));
        state.calls += 1;
        injected.inspect(|injected| state.count(format!("fault: {injected:?}")));
        (state.calls - 1, state.millis(1..20), state.millis(1..20), injected)
    }

    async fn serve(
        &self,
        by: Invocation,
        api: Api,
        request: http::Request<Vec<u8>>,
        injected: Option<InjectedFault>,
    ) -> (http::Response<Bytes>, bool) {
        let (InProcess { aws, faults, .. }, now) = (&self.sandbox, self.now());
        faults.clear();
        for (fault, _) in self.state().fault_plan.outages.iter().filter(|(_, until)| now < *until) {
            faults.add(fault.clone());
        }
        if let Some(InjectedFault::Refusal(status)) = injected {
            faults.add(Fault::new(Effect::Error(status)));
        }

        let (mut response, call) = match api {
            Api::Aws => {
                let count = aws.call_count();
                (self.sandbox.ask_aws(request).await, aws.calls_after(count).remove(0))
            }
            Api::Kubernetes => {
                let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
                let (operation, input) =
                    (request.method().as_str().to_lowercase(), json!({"path": request.uri().path(), "body": body}));
                let response = self.sandbox.ask_kubernetes(request).await;
                let (write, status) = (operation != "get", response.status().as_u16());
                (
                    response,
                    Call { service: "kubernetes".to_owned(), operation, write, input, status, ..Call::default() },
                )
            }
        };
        let is_lost = injected == Some(InjectedFault::LostReply);
        let is_notification = call.operation == "post" && text(&call.input["path"]).ends_with("/events");
        if ["vpc-lattice", "globalaccelerator"].contains(&call.service.as_str())
            || (call.alters_a_resource() && !is_notification)
        {
            let needs_reply = call.write || ["ListTargets", "ListEndpointGroups"].contains(&call.operation.as_str());
            let reply =
                if needs_reply { serde_json::from_slice(response.body()).unwrap_or_default() } else { Value::Null };
            self.state().referee.record_call(by, &call, (&reply, call.status < 300 && !is_lost), &self.operator, now);
            if call.write {
                self.note(format!("#{by} {} {} {}", call.operation, call.status, call.input));
            }
            if call.operation == "CreateService" && call.status < 300 {
                self.service_created.notify_waiters();
            }
        }
        if ["Publish", "PutEvents"].contains(&call.operation.as_str()) && call.status < 300 {
            self.state().referee.unnotified.add_message(&call);
        }
        if call.operation == "LookupEvents" {
            let (state, mut body) = (&mut *self.state(), String::from_utf8_lossy(response.body()).into_owned());
            for (random, id) in &state.event_ids {
                if body.contains(random) {
                    body = body.replace(random, id);
                    state.referee.note_lookup(id, now);
                }
            }
            response.headers_mut().remove("content-length");
            *response.body_mut() = body.into();
        }
        let has_failed = call.status >= 403 || injected.is_some();
        if injected == Some(InjectedFault::Freeze) || (call.service == "dynamodb" && has_failed) {
            self.state().referee.mark_disrupted(by);
        }
        if let Some(injected) = injected {
            self.note(format!("#{by} {injected:?} at {} {}", call.service, call.operation));
        }

        let state = self.state();
        let stale = call.input["resourceArn"].as_str().and_then(|arn| state.fault_plan.stale_tags.get(arn));
        if let Some((tags, _)) =
            stale.filter(|(_, until)| call.operation == "ListTagsForResource" && call.status == 200 && now < *until)
        {
            response = http::Response::new(json!({"tags": tags}).to_string().into());
        }
        if is_lost {
            response = http::Response::builder().status(500).body(Bytes::new()).unwrap();
        }
        (response, !call.write)
    }
}
