//! Failures that a test sets up ahead of time, shared by the AWS and Kubernetes servers.

use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

/// What happens to a request that a fault matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The service's own error for this status. The call is not performed.
    Error(u16),
    /// The call is performed late.
    Delay(Duration),
    /// The call is neither performed nor answered.
    Hang,
    /// The call is performed, then answered with a 500.
    LoseReply,
    /// The call is performed, then the kill hook runs. There is no reply.
    KillAfter,
    /// The call waits for [`FaultHandle::resume`] before it is performed.
    Pause,
    /// The call is performed, and its reply waits for [`FaultHandle::resume`].
    PauseAfter,
    /// The first item of a batch call comes back under `unsuccessful`.
    FailItem,
    /// The call is answered as a success and changes nothing.
    Ignore,
}

/// A request, as far as faults can tell requests apart.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub service: &'a str,
    pub operation: &'a str,
    pub caller: &'a str,
    /// The decoded path, query and body.
    pub text: &'a str,
}

/// An effect and the requests it applies to: by default, every request from undrift.
#[derive(Clone, Debug)]
pub struct Fault {
    effect: Effect,
    caller: String,
    service: Option<String>,
    operation: Option<String>,
    fragments: Vec<String>,
    ending: String,
    skip: usize,
    times: usize,
    one_in: usize,
}

impl Fault {
    pub fn new(effect: Effect) -> Fault {
        Fault {
            effect,
            caller: "undrift".to_owned(),
            service: None,
            operation: None,
            fragments: Vec::new(),
            ending: String::new(),
            skip: 0,
            times: usize::MAX,
            one_in: 1,
        }
    }

    pub fn caller(mut self, caller: impl Into<String>) -> Fault {
        self.caller = caller.into();
        self
    }

    pub fn service(mut self, service: impl Into<String>) -> Fault {
        self.service = Some(service.into());
        self
    }

    pub fn operation(mut self, operation: impl Into<String>) -> Fault {
        self.operation = Some(operation.into());
        self
    }

    /// Only requests whose text holds `fragment`. When repeated, all must be present.
    pub fn containing(mut self, fragment: impl Into<String>) -> Fault {
        self.fragments.push(fragment.into());
        self
    }

    /// Only requests whose text ends with `ending`.
    pub fn ending_with(mut self, ending: impl Into<String>) -> Fault {
        self.ending = ending.into();
        self
    }

    /// Lets the first `count` matching requests through.
    pub fn skip(mut self, count: usize) -> Fault {
        self.skip = count;
        self
    }

    /// Stops after `count` hits. An SDK's retries are requests too.
    pub fn times(mut self, count: usize) -> Fault {
        self.times = count;
        self
    }

    /// Hits the first of every `period` matching requests, so that a run can be repeated.
    pub fn one_in(mut self, period: usize) -> Fault {
        self.one_in = period.max(1);
        self
    }

    fn matches(&self, request: &Request<'_>) -> bool {
        let allows = |wanted: &Option<String>, actual| wanted.as_deref().is_none_or(|it| it == actual);
        self.caller == request.caller
            && allows(&self.service, request.service)
            && allows(&self.operation, request.operation)
            && self.fragments.iter().all(|it| request.text.contains(it))
            && request.text.ends_with(&self.ending)
    }
}

/// The test's handle on a fault that it added.
#[derive(Clone, Debug)]
pub struct FaultHandle(Arc<watch::Sender<Progress>>);

#[derive(Debug, Default)]
struct Progress {
    hits: usize,
    reached: bool,
    resumed: bool,
}

impl FaultHandle {
    /// Waits for the first hit. If the effect follows the call, the call has been performed by then.
    pub async fn reached(&self) {
        self.wait_for(|progress| progress.reached).await;
    }

    /// Releases the paused requests, and lets later ones straight through.
    pub fn resume(&self) {
        self.0.send_modify(|progress| progress.resumed = true);
    }

    pub fn hits(&self) -> usize {
        self.0.borrow().hits
    }

    fn mark_reached(&self) {
        self.0.send_modify(|progress| progress.reached = true);
    }

    async fn wait_for(&self, condition: impl FnMut(&Progress) -> bool) {
        // The wait fails only once the sender is gone, and `self` holds it.
        let _ = self.0.subscribe().wait_for(condition).await;
    }
}

type KillHook = Arc<dyn Fn() + Send + Sync>;

/// The faults in force. Clones share them.
#[derive(Clone, Default)]
pub struct Faults(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    entries: Vec<Entry>,
    kill: Option<KillHook>,
}

struct Entry {
    fault: Fault,
    matched: usize,
    handle: FaultHandle,
}

impl Entry {
    /// Counts the request, and returns whether the fault applies to it.
    fn is_due(&mut self, request: &Request<'_>) -> bool {
        if !self.fault.matches(request) || self.handle.hits() >= self.fault.times {
            return false;
        }
        let position = self.matched.checked_sub(self.fault.skip);
        self.matched += 1;
        position.is_some_and(|position| position.is_multiple_of(self.fault.one_in))
    }
}

impl Faults {
    pub fn add(&self, fault: Fault) -> FaultHandle {
        let handle = FaultHandle(Arc::new(watch::Sender::new(Progress::default())));
        self.registry().entries.push(Entry { fault, matched: 0, handle: handle.clone() });
        handle
    }

    /// Removes every fault and releases paused requests. The kill hook stays.
    pub fn clear(&self) {
        for entry in self.registry().entries.drain(..) {
            entry.handle.resume();
        }
    }

    /// Sets what [`Effect::KillAfter`] runs.
    pub fn on_kill(&self, hook: impl Fn() + Send + Sync + 'static) {
        self.registry().kill = Some(Arc::new(hook));
    }

    /// The oldest fault that is due for this request. Newer ones do not count a request that it takes.
    pub fn intercept(&self, request: &Request<'_>) -> Option<Triggered> {
        let mut registry = self.registry();
        let kill = registry.kill.clone();
        let entry = registry.entries.iter_mut().find_map(|entry| entry.is_due(request).then_some(entry))?;
        entry.handle.0.send_modify(|progress| progress.hits += 1);
        Some(Triggered { effect: entry.fault.effect, handle: entry.handle.clone(), kill })
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A fault that has matched a request, to be passed to [`run`].
pub struct Triggered {
    pub effect: Effect,
    handle: FaultHandle,
    kill: Option<KillHook>,
}

/// How a handler is to perform its call: the effects that only the server can bring about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Normal,
    FailFirstItem,
    /// Reply as usual, but keep no change.
    DryRun,
}

/// Runs `handler` under the fault, if any. `Err` is the HTTP status of the error that the server must return.
pub async fn run<T, F: Future<Output = T>>(
    triggered: Option<Triggered>,
    handler: impl FnOnce(Handling) -> F,
) -> Result<T, u16> {
    let Some(Triggered { effect, handle, kill }) = triggered else {
        return Ok(handler(Handling::Normal).await);
    };
    let handling = match effect {
        Effect::Error(status) => {
            handle.mark_reached();
            return Err(status);
        }
        Effect::Hang => {
            handle.mark_reached();
            pending().await
        }
        Effect::Delay(delay) => {
            handle.mark_reached();
            tokio::time::sleep(delay).await;
            Handling::Normal
        }
        Effect::Pause => {
            handle.mark_reached();
            handle.wait_for(|progress| progress.resumed).await;
            Handling::Normal
        }
        Effect::FailItem => Handling::FailFirstItem,
        Effect::Ignore => Handling::DryRun,
        Effect::LoseReply | Effect::KillAfter | Effect::PauseAfter => Handling::Normal,
    };

    let reply = handler(handling).await;
    if let (Effect::KillAfter, Some(kill)) = (effect, kill) {
        kill();
    }
    handle.mark_reached();
    match effect {
        Effect::LoseReply => Err(500),
        Effect::KillAfter => pending().await,
        Effect::PauseAfter => {
            handle.wait_for(|progress| progress.resumed).await;
            Ok(reply)
        }
        _ => Ok(reply),
    }
}
