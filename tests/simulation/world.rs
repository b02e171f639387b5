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
pub enum Mishap {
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
pub struct Weather {
    /// Each fault hits one call in so many.
    pub odds: Vec<(Mishap, u32)>,
    /// A fault for the call with this number.
    pub appointed: Option<(usize, Mishap)>,
    pub outages: Vec<(Fault, Timestamp)>,
    /// What a resource's tags are still read as, and until when.
    pub stale_tags: BTreeMap<String, (Value, Timestamp)>,
}

pub struct State {
    pub dice: Rng,
    pub weather: Weather,
    pub referee: Referee,
    pub calls: usize,
    /// The numbers of the calls that were reads.
    pub reads: Vec<usize>,
    pub diary: Vec<String>,
    pub counts: BTreeMap<String, usize>,
    /// The ids of the target groups and the endpoints that fail their health checks.
    pub dead_sides: Vec<String>,
    /// Maps the random id of each hand change's event to one that is the same in each run of a seed.
    pub event_ids: BTreeMap<String, String>,
}

impl State {
    pub fn count(&mut self, what: impl Into<String>) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    pub fn millis(&mut self, range: std::ops::Range<u64>) -> Duration {
        Duration::from_millis(self.dice.u64(range))
    }
}

pub struct World {
    pub sandbox: InProcess,
    pub hand: Console,
    /// Notified as soon as undrift has created a service.
    pub service_created: Notify,
    state: Mutex<State>,
}

/// The invocation that a process is running, and the way to kill or freeze it.
pub type Host = Arc<Mutex<Option<(Invocation, UnboundedSender<Mishap>)>>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Aws,
    Kubernetes,
}

impl World {
    pub async fn start(mode: Mode, options: AwsOptions, dice: Rng) -> Arc<Self> {
        let sandbox = InProcess::start(START, mode, options, estate::objects()).await.unwrap();
        let hand = Console::new(&sandbox.aws, Caller::Operator);
        let referee = Referee::new(mode, &hand, START);
        let (weather, calls, reads, diary, counts, dead_sides, event_ids) = Default::default();
        Arc::new(Self {
            sandbox,
            hand,
            service_created: Notify::new(),
            state: Mutex::new(State { dice, weather, referee, calls, reads, diary, counts, dead_sides, event_ids }),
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
        self.state().diary.push(format!("{:9.3} {what}", self.now().duration_since(START).as_secs_f64()));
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
            let (number, there, back, mishap) = self.roll();
            sleep(there).await;
            if mishap == Some(Mishap::Timeout) {
                self.note(format!("#{by} Timeout"));
                if request.headers().get("x-amz-target").is_some_and(|it| it.as_bytes().starts_with(b"DynamoDB")) {
                    self.state().referee.trouble(by);
                }
                sleep(READ_TIMEOUT).await;
                return Err(ConnectorError::timeout("no reply".into()));
            }
            let (response, was_a_read) = self.arrive(by, api, request, mishap).await;
            self.state().reads.extend(was_a_read.then_some(number));
            if let Some(mishap @ (Mishap::Kill | Mishap::Freeze)) = mishap {
                _ = signals.send(mishap);
            }
            sleep(back).await;
            Ok(response)
        });
        trip.await.unwrap()
    }

    fn roll(&self) -> (usize, Duration, Duration, Option<Mishap>) {
        let state = &mut *self.state();
        let appointed = state.weather.appointed.filter(|(number, _)| *number == state.calls);
        let by_chance = state.weather.odds.iter().find(|(_, odds)| state.dice.u32(..*odds) == 0);
        let mishap = appointed.map(|(_, mishap)| mishap).or(by_chance.map(|(mishap, _)| *mishap));
        state.calls += 1;
        mishap.inspect(|mishap| state.count(format!("fault: {mishap:?}")));
        (state.calls - 1, state.millis(1..20), state.millis(1..20), mishap)
    }

    async fn arrive(
        &self,
        by: Invocation,
        api: Api,
        request: http::Request<Vec<u8>>,
        mishap: Option<Mishap>,
    ) -> (http::Response<Bytes>, bool) {
        let (InProcess { aws, faults, .. }, now) = (&self.sandbox, self.now());
        faults.clear();
        for (fault, _) in self.state().weather.outages.iter().filter(|(_, until)| now < *until) {
            faults.add(fault.clone());
        }
        if let Some(Mishap::Refusal(status)) = mishap {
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
        let is_lost = mishap == Some(Mishap::LostReply);
        let is_notification = call.operation == "post" && text(&call.input["path"]).ends_with("/events");
        if ["vpc-lattice", "globalaccelerator"].contains(&call.service.as_str())
            || (call.alters_a_resource() && !is_notification)
        {
            let is_of_use = call.write || ["ListTargets", "ListEndpointGroups"].contains(&call.operation.as_str());
            let reply =
                if is_of_use { serde_json::from_slice(response.body()).unwrap_or_default() } else { Value::Null };
            self.state().referee.see(by, &call, (&reply, call.status < 300 && !is_lost), &self.hand, now);
            if call.write {
                self.note(format!("#{by} {} {} {}", call.operation, call.status, call.input));
            }
            if call.operation == "CreateService" && call.status < 300 {
                self.service_created.notify_waiters();
            }
        }
        if ["Publish", "PutEvents"].contains(&call.operation.as_str()) && call.status < 300 {
            self.state().referee.untold.add_message(&call);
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
        let has_failed = call.status >= 403 || mishap.is_some();
        if mishap == Some(Mishap::Freeze) || (call.service == "dynamodb" && has_failed) {
            self.state().referee.trouble(by);
        }
        if let Some(mishap) = mishap {
            self.note(format!("#{by} {mishap:?} at {} {}", call.service, call.operation));
        }

        let state = self.state();
        let stale = call.input["resourceArn"].as_str().and_then(|arn| state.weather.stale_tags.get(arn));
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
