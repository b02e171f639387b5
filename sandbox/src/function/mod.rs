//! Hosts the unmodified Lambda binary as Lambda does: a process for each concurrent invocation, kept warm.

mod events;
mod invoke_api;
mod tick_queue;
mod worker;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub use self::events::{Completed, Discarding, Events};
pub(crate) use self::invoke_api::invoke_api;
pub use self::tick_queue::TickQueue;

use self::worker::Worker;
use crate::lock::lock;
use crate::process::Process;

const MOST_PROCESSES: u32 = 20;

/// A failed invocation: the function's own error, or one of Lambda's, such as `Sandbox.Timedout` or
/// `Runtime.ExitError`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{error_type}: {message}")]
pub struct FunctionError {
    #[serde(rename = "errorType")]
    pub error_type: String,
    #[serde(rename = "errorMessage")]
    pub message: String,
}

impl FunctionError {
    fn new(error_type: &str, message: impl Into<String>) -> FunctionError {
        FunctionError { error_type: error_type.to_owned(), message: message.into() }
    }

    fn stopped() -> FunctionError {
        FunctionError::new("Sandbox.Stopped", "The sandbox has stopped")
    }
}

/// Clones share the processes.
#[derive(Clone)]
pub struct Function(Arc<Shared>);

struct Shared {
    binary: PathBuf,
    log: PathBuf,
    slots: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    variables: BTreeMap<String, String>,
    timeout: Duration,
    warm: Vec<Worker>,
    /// All the processes, idle or busy.
    processes: Vec<Weak<Process>>,
    /// A process from an earlier epoch takes no further invocation.
    epoch: u64,
    stopped: bool,
}

impl State {
    fn retire_workers(&mut self) {
        self.epoch += 1;
        self.warm.clear();
    }
}

impl Function {
    pub(crate) fn new(binary: PathBuf, timeout: Duration, log: PathBuf) -> Function {
        let state = Mutex::new(State { timeout, ..State::default() });
        Function(Arc::new(Shared { binary, log, slots: Semaphore::new(MOST_PROCESSES as usize), state }))
    }

    /// As on Lambda, the invocation goes on if the caller stops waiting for it.
    pub async fn invoke(&self, payload: Value) -> Result<Value, FunctionError> {
        tokio::spawn(self.clone().run(payload)).await.unwrap_or_else(|_| Err(FunctionError::stopped()))
    }

    pub async fn sweep(&self) -> Result<Value, FunctionError> {
        self.invoke(json!({"action": "sweep"})).await
    }

    /// Kills every process, which fails the invocations in flight. The next one starts cold.
    pub fn kill(&self) {
        let mut state = lock(&self.0.state);
        state.processes.iter().filter_map(Weak::upgrade).for_each(|process| process.kill());
        state.retire_workers();
    }

    /// Sets an environment variable. Invocations in flight finish with the old value, and the next starts cold.
    pub fn set(&self, name: impl Into<String>, value: impl Into<String>) {
        let mut state = lock(&self.0.state);
        state.variables.insert(name.into(), value.into());
        state.retire_workers();
    }

    pub fn set_timeout(&self, timeout: Duration) {
        lock(&self.0.state).timeout = timeout;
    }

    pub fn variables(&self) -> BTreeMap<String, String> {
        lock(&self.0.state).variables.clone()
    }

    /// Every line that its processes have written to stdout or stderr.
    pub fn logs(&self) -> Vec<String> {
        let log = std::fs::read(&self.0.log).unwrap_or_default();
        String::from_utf8_lossy(&log).lines().map(str::to_owned).collect()
    }

    pub fn log_file(&self) -> &Path {
        &self.0.log
    }

    pub fn process_ids(&self) -> Vec<u32> {
        lock(&self.0.state).processes.iter().filter_map(|process| process.upgrade()?.id()).collect()
    }

    pub(crate) fn shut_down(&self) {
        lock(&self.0.state).stopped = true;
        self.kill();
    }

    /// Waits for the invocations that are running or queued.
    pub(crate) async fn drained(&self) {
        drop(self.0.slots.acquire_many(MOST_PROCESSES).await);
    }

    async fn run(self, payload: Value) -> Result<Value, FunctionError> {
        let _slot = self.0.slots.acquire().await;
        let (mut worker, epoch, timeout) = self.claim_worker()?;
        let answer = worker.invoke(payload, timeout).await?;
        let mut state = lock(&self.0.state);
        if state.epoch == epoch {
            state.warm.push(worker);
        }
        answer
    }

    fn claim_worker(&self) -> Result<(Worker, u64, Duration), FunctionError> {
        let mut state = lock(&self.0.state);
        if state.stopped {
            return Err(FunctionError::stopped());
        }
        state.warm.retain(|worker| worker.process.is_running());
        if let Some(worker) = state.warm.pop() {
            return Ok((worker, state.epoch, state.timeout));
        }
        let worker = Worker::start(&self.0.binary, &state.variables, &self.0.log)
            .map_err(|error| FunctionError::new("Runtime.InvalidEntrypoint", format!("{error:#}")))?;
        state.processes.retain(|process| process.strong_count() > 0);
        state.processes.push(Arc::downgrade(&worker.process));
        Ok((worker, state.epoch, state.timeout))
    }
}
