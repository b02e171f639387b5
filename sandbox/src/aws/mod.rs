//! The AWS services that undrift and the controllers call, emulated on one endpoint.
//!
//! The emulation is synchronous, over plain data, with the time passed in. A transition is a deadline that the next
//! call checks, so nothing runs in the background. `wire` serves it over HTTP. A comment that starts with "Unknown:"
//! marks a choice made where AWS's behaviour is not known.

mod accelerator;
mod acm;
mod api;
mod bus;
mod caller;
mod clock;
mod cloudformation;
mod deployment;
mod dynamodb;
mod ec2;
mod eks;
mod elb;
mod error;
mod event_history;
mod iam;
mod ids;
mod input;
mod lattice;
mod options;
mod paging;
mod query;
mod ram;
mod read_lag;
mod sns;
mod sts;
mod tagging;
mod trail;
mod wire;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context as _;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub(crate) use self::api::without_nulls;
pub use self::caller::Caller;
pub(crate) use self::deployment::Deployed;
pub(crate) use self::deployment::lambda::{FUNCTION_NAME, check_function_name, function_arn};
pub(crate) use self::deployment::queues::Message;
pub use self::dynamodb::TableUnits;
pub use self::ec2::{CLUSTER_SECURITY_GROUP, DEFAULT_SECURITY_GROUP, SUBNETS, Subnet};
pub use self::elb::LoadBalancer;
pub use self::error::ApiError;
pub use self::iam::Access;
pub use self::options::{AwsOptions, Quotas};
pub use self::sns::Published;

use self::api::{Api, Context, Reply};
use self::clock::Clock;
use self::input::Input;
use self::world::World;
use crate::faults::{Faults, Handling};

pub const ACCOUNT: &str = "111122223333";
pub const OTHER_ACCOUNT: &str = "444455556666";
/// Not the Region of Global Accelerator's API, so that a call to the wrong one fails.
pub const REGION: &str = "us-east-1";
pub const CLUSTER: &str = "sandbox";
pub const VPC: &str = "vpc-0a1b2c3d4e5f60718";
pub const TABLE: &str = "undrift";
pub const TOPIC: &str = "arn:aws:sns:us-east-1:111122223333:undrift";

const STATE_AND_NOTIFICATIONS: [&str; 4] =
    [dynamodb::API.name, sns::API.name, bus::API.name, deployment::queues::API.name];

/// `sandbox`, `sandbox-2` and so on.
pub fn cluster_name(index: usize) -> String {
    if index == 0 { CLUSTER.to_owned() } else { format!("{CLUSTER}-{}", index + 1) }
}

/// One entry of `/_sandbox/calls`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub service: String,
    pub operation: String,
    pub caller: String,
    pub write: bool,
    #[serde(skip)]
    pub region: String,
    #[serde(skip)]
    pub input: Value,
    /// The status that the service gave, or 0 for a call that a fault left hanging.
    #[serde(skip)]
    pub status: u16,
}

/// Two accounts in one Region, with load balancers in any. Clones share them.
#[derive(Clone)]
pub struct Aws(Arc<Shared>);

struct Shared {
    options: AwsOptions,
    faults: Faults,
    clock: Clock,
    state: Mutex<State>,
}

/// Behind one lock, so that calls and events are listed in the order in which they took effect.
#[derive(Default)]
struct State {
    world: World,
    calls: Vec<Call>,
    subscribers: Vec<UnboundedSender<Value>>,
    /// What takes each message out of a queue, by the queue's URL.
    consumers: BTreeMap<String, Box<dyn Fn(Message) + Send>>,
    /// The IAM actions that each caller is allowed, once a stack has given it a policy.
    granted: BTreeMap<Caller, BTreeSet<String>>,
    earlier_states: read_lag::EarlierStates,
    describe_buckets: elb::DescribeBuckets,
    unhealthy: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// It is neither throttled nor given a lagging read.
    InProcess,
    Http(Handling),
}

impl Aws {
    pub fn new(options: AwsOptions, faults: Faults) -> Aws {
        Aws::starting_at(Timestamp::now(), options, faults)
    }

    pub fn starting_at(time: Timestamp, options: AwsOptions, faults: Faults) -> Aws {
        Aws(Arc::new(Shared { options, faults, clock: Clock::start(time), state: Mutex::default() }))
    }

    pub fn now(&self) -> Timestamp {
        self.0.clock.now().timestamp()
    }

    /// Serves `GET /_sandbox/calls`, and every AWS API as the fallback.
    pub fn router(&self) -> axum::Router {
        wire::router(self.clone())
    }

    /// Checks the SigV4 signature in a request's `Authorization` header.
    pub fn authenticate(&self, parts: &http::request::Parts, body: &[u8]) -> Result<Caller, ApiError> {
        wire::verify(parts, body).map(|signer| signer.caller)
    }

    /// Adds a call that was answered elsewhere to the log.
    pub fn log_call(&self, call: Call) {
        self.state().calls.push(call);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state().calls.clone()
    }

    /// What all calls to the table have used so far.
    pub fn table_units(&self) -> TableUnits {
        self.state().world.table.units
    }

    pub fn published(&self) -> Vec<Published> {
        self.published_after(0)
    }

    pub fn published_after(&self, count: usize) -> Vec<Published> {
        self.state().world.published.iter().skip(count).cloned().collect()
    }

    pub fn custom_events(&self) -> Vec<Value> {
        self.state().world.custom_events.clone()
    }

    /// Denies every other IAM action to [`Caller::Undrift`].
    pub fn grant(&self, actions: BTreeSet<String>) {
        self.grant_to(Caller::Undrift, actions);
    }

    pub fn grant_to(&self, caller: Caller, actions: BTreeSet<String>) {
        self.state().granted.insert(caller, actions);
    }

    /// From now on an event reaches subscribers only by way of these stacks' rules.
    pub(crate) fn deploy(&self, stacks: [Deployed; 2], variables: BTreeMap<String, String>) {
        let deployment = &mut self.state().world.deployment;
        stacks.into_iter().for_each(|stack| deployment.add(stack));
        deployment.variables = variables;
    }

    /// Of the function's stack, defaults included.
    pub fn stack_parameters(&self) -> BTreeMap<String, String> {
        self.state().world.deployment.parameters()
    }

    /// `None` for a caller whom EKS does not let in.
    pub(crate) fn kubernetes_groups(&self, caller: Caller, cluster: &str) -> Option<Value> {
        self.state().world.deployment.groups_of(caller, cluster).filter(|_| self.0.options.takes_access_entries)
    }

    /// Creates the queue. `consumer` gets each message before its sender has a reply, and must not call AWS.
    pub(crate) fn consume(&self, url: &str, consumer: impl Fn(Message) + Send + 'static) {
        let mut state = self.state();
        state.world.deployment.queues.insert(url.to_owned(), Vec::new());
        state.consumers.insert(url.to_owned(), Box::new(consumer));
    }

    /// As SQS moves a message to a dead-letter queue: no call is logged.
    pub(crate) fn put_message(&self, url: &str, message: Message) {
        self.state().world.deployment.queues.entry(url.to_owned()).or_default().push(message);
    }

    pub fn call_count(&self) -> usize {
        self.state().calls.len()
    }

    /// The calls after the first `count`.
    pub fn calls_after(&self, count: usize) -> Vec<Call> {
        self.state().calls[count..].to_vec()
    }

    /// Makes a call in process, without faults or latency. It is logged and recorded like any other.
    ///
    /// Path and query labels are members of `input`, under their names in the API's model.
    pub fn call(&self, caller: Caller, service: &str, operation: &str, input: Value) -> Result<Value, ApiError> {
        self.call_in(Api::named(service)?.region(), caller, service, operation, input)
    }

    /// As [`Aws::call`], in a Region of the caller's choice.
    pub fn call_in(
        &self,
        region: &str,
        caller: Caller,
        service: &str,
        operation: &str,
        mut input: Value,
    ) -> Result<Value, ApiError> {
        let api = Api::named(service)?;
        api.check_region(region)?;
        if let Some(route) = api.route(operation) {
            route.decode_labels(&mut input);
        }
        self.perform(region, caller, api, operation, input, Origin::InProcess)
    }

    pub fn lattice(&self, caller: Caller, operation: &str, input: Value) -> Result<Value, ApiError> {
        self.call(caller, lattice::API.name, operation, input)
    }

    /// Puts in a load balancer, or replaces the one with its ARN. No call is logged.
    pub fn put_load_balancer(&self, balancer: LoadBalancer) {
        self.state().world.elb.put(balancer);
    }

    /// The load balancers of all Regions and accounts. They can be edited and passed to `put_load_balancer`.
    pub fn load_balancers(&self) -> Vec<LoadBalancer> {
        self.state().world.elb.all().cloned().collect()
    }

    /// Puts in an issued certificate with this ARN, unless there is one. No call is logged.
    pub fn put_certificate(&self, arn: &str) {
        self.state().world.acm.put(arn);
    }

    /// Fills Elastic Load Balancing's buckets for Describe calls, as four seconds without a call would.
    pub fn refill_describe_buckets(&self) {
        self.state().describe_buckets = Default::default();
    }

    /// Finishes every pending transition and drain, and brings reads and tag search up to date.
    pub fn settle(&self) {
        let mut state = self.state();
        state.world.settle();
        state.earlier_states = Default::default();
    }

    /// Makes every call so far visible to `LookupEvents`, however far the event history lags.
    pub fn catch_up_history(&self) {
        self.state().world.event_history.catch_up();
    }

    /// Empties the event history, as if every call so far had been made over 90 days ago.
    pub fn expire_history(&self) {
        self.state().world.event_history = Default::default();
    }

    /// Makes every target of a Lattice group, or an accelerator's endpoint, fail or pass its health checks.
    pub fn set_unhealthy(&self, id: &str, is_unhealthy: bool) {
        let unhealthy = &mut self.state().unhealthy;
        _ = if is_unhealthy { unhealthy.insert(id.to_owned()) } else { unhealthy.remove(id) };
    }

    /// Puts a service, target group or association in the `_FAILED` state of its transition, or in
    /// `CREATE_FAILED` if it is active. Snapshots do not keep it.
    pub fn fail(&self, id: &str) -> Result<(), ApiError> {
        let lattice = &mut self.state().world.lattice;
        lattice.advance(self.0.clock.now());
        lattice.fail(id)
    }

    /// One EventBridge envelope for each mutation that reaches our trail from now on, failed ones included.
    /// Once stacks are deployed, only for the sources that their rules name.
    pub fn subscribe(&self) -> UnboundedReceiver<Value> {
        let (sender, receiver) = unbounded_channel();
        self.state().subscribers.push(sender);
        receiver
    }

    /// Sets what EKS `DescribeCluster` returns. Until then [`CLUSTER`] is `CREATING`, and any other does not exist.
    pub fn set_cluster_endpoint(&self, cluster: &str, url: &str, ca_pem: &str) {
        self.state().world.clusters.insert(cluster.to_owned(), eks::Endpoint::new(url, ca_pem));
    }

    /// All but the table, the stacks and the cluster, as it will be once settled. Equal histories give equal values,
    /// apart from the time at which a certificate was issued.
    pub fn snapshot(&self) -> Value {
        let mut world = self.state().world.clone();
        world.settle();
        serde_json::json!(world)
    }

    /// Replaces all but the table, the stacks and the cluster with a snapshot's.
    pub fn restore(&self, snapshot: Value) -> anyhow::Result<()> {
        let saved = serde_json::from_value(snapshot).context("not a snapshot of the sandbox's AWS state")?;
        self.state().world.restore(saved)
    }

    fn perform(&self, region: &str, caller: Caller, api: &Api, operation: &str, input: Value, origin: Origin) -> Reply {
        let mut state = self.state();
        let State { world, calls, subscribers, consumers, granted, earlier_states, describe_buckets, unhealthy } =
            &mut *state;
        let mut call = Call::new(region, caller, api, operation, input, 0);
        let granted = granted.get(&caller);
        let is_needed = |action: &String| {
            let destination = call.input["destinationArn"].as_str().unwrap_or_default();
            action != "logs:PutResourcePolicy" || !world.lattice.is_open_to_log_delivery(destination)
        };
        if let Some(action) =
            granted.and_then(|granted| call.actions().into_iter().filter(is_needed).find(|it| !granted.contains(it)))
        {
            let message = format!("User: {} is not authorized to perform: {action}", caller.arn());
            let denial = ApiError { message, ..api.injected_error(403) };
            calls.push(Call { status: denial.status, ..call });
            return Err(denial);
        }
        let (now, is_remote_read) = (self.0.clock.now(), origin != Origin::InProcess && !call.write);
        if is_remote_read && api.name == elb::API.name && !describe_buckets.take(caller.account(), region, now) {
            let throttled = api.injected_error(429);
            calls.push(Call { status: throttled.status, ..call });
            return Err(throttled);
        }
        let context = Context {
            caller,
            region,
            operation,
            input: Input::new(&call.input, api.errors.invalid),
            now,
            options: &self.0.options,
            granted,
            unhealthy,
            fail_first_item: origin == Origin::Http(Handling::FailFirstItem),
        };
        world.lattice.advance(context.now);

        let mut scratch = (origin == Origin::Http(Handling::DryRun)).then(|| world.clone());
        if api.name == lattice::API.name && call.write {
            earlier_states.keep(&world.lattice, now, self.0.options.read_lag);
        } else if api.name == lattice::API.name
            && is_remote_read
            && let Some(lattice) = earlier_states.visible_at(now)
        {
            scratch = Some(World { lattice, ram: world.ram.clone(), ..World::default() });
        }
        let world = scratch.as_mut().unwrap_or(world);
        let reply = (api.perform)(world, &context);

        for record in world.trail.drain(..) {
            let event = record.into_event(caller, context.now);
            world.event_history.add(event["detail"].clone(), now + self.0.options.history_lag);
            if world.deployment.delivers(&event) {
                subscribers.retain(|subscriber| subscriber.send(event.clone()).is_ok());
            }
        }
        for (url, consumer) in consumers.iter().filter(|_| origin != Origin::Http(Handling::DryRun)) {
            world.deployment.queues.get_mut(url).map(std::mem::take).into_iter().flatten().for_each(consumer);
        }
        call.status = reply.as_ref().map_or_else(|error| error.status, |_| api.success_status(operation));
        calls.push(call);
        reply
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Call {
    /// Whether it changes a resource, as opposed to reading, storing undrift's own state or sending a notification.
    pub fn alters_a_resource(&self) -> bool {
        self.write && !STATE_AND_NOTIFICATIONS.contains(&self.service.as_str())
    }

    fn new(region: &str, caller: Caller, api: &Api, operation: &str, input: Value, status: u16) -> Call {
        Call {
            service: api.name.to_owned(),
            operation: operation.to_owned(),
            caller: caller.name().to_owned(),
            write: api::is_write(operation),
            region: region.to_owned(),
            input,
            status,
        }
    }
}
