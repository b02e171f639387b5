//! Delivers CloudTrail events to the function, as an EventBridge rule on all their records would.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures::Stream;
use futures::future::join_all;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Function, FunctionError};
use crate::lock::lock;

/// Lambda retries a failed asynchronous invocation twice, after one minute and after two more.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(200)];

/// An event, and the result of the last attempt to deliver it.
pub type Completed = (Value, Result<Value, FunctionError>);

/// Clones share the queue.
#[derive(Clone)]
pub struct Events(Arc<Shared>);

struct Shared {
    function: Function,
    /// How many deliveries are under way, those between two attempts included.
    running: watch::Sender<usize>,
    state: Mutex<State>,
}

struct State {
    /// Read only under the lock, so that an event is never between the channel and its delivery.
    source: UnboundedReceiver<Value>,
    router: Option<JoinHandle<()>>,
    enabled: bool,
    discarders: usize,
    held: Option<Vec<Value>>,
    completed: Vec<Completed>,
    watchers: Vec<UnboundedSender<Completed>>,
}

impl Events {
    pub(crate) fn start(source: UnboundedReceiver<Value>, function: Function, enabled: bool) -> Events {
        let state = State {
            source,
            router: None,
            enabled,
            discarders: 0,
            held: None,
            completed: Vec::new(),
            watchers: Vec::new(),
        };
        let events = Events(Arc::new(Shared { function, running: watch::Sender::new(0), state: Mutex::new(state) }));
        let router = tokio::spawn(events.clone().router());
        lock(&events.0.state).router = Some(router);
        events
    }

    /// Queues the events from now on instead of delivering them, even where delivery is off.
    pub fn hold(&self) {
        self.after_routing_pending(|state| {
            state.held.get_or_insert_default();
        });
    }

    /// Ends a hold, and delivers what it queued.
    pub fn resume(&self) {
        self.after_routing_pending(|state| {
            for event in state.held.take().unwrap_or_default() {
                self.spawn_delivery(event, &RETRY_DELAYS);
            }
        });
    }

    /// Removes the held events, which are lost unless given to [`Events::deliver`]. The hold goes on.
    pub fn take(&self) -> Vec<Value> {
        self.after_routing_pending(|state| state.held.as_mut().map(std::mem::take).unwrap_or_default())
    }

    /// Drops every event that is emitted while the guard lives.
    pub fn discard(&self) -> Discarding<'_> {
        self.after_routing_pending(|state| state.discarders += 1);
        Discarding(self)
    }

    /// Delivers the events concurrently, in one attempt each and whatever the hold. Results are in their order.
    pub async fn deliver(&self, events: Vec<Value>) -> Vec<Result<Value, FunctionError>> {
        let deliveries = events.into_iter().map(|event| self.spawn_delivery(event, &[]));
        let results = join_all(deliveries).await;
        results.into_iter().map(|result| result.unwrap_or_else(|_| Err(FunctionError::stopped()))).collect()
    }

    /// Waits until every event so far, and all that those lead to, has been delivered, held or dropped.
    pub async fn idle(&self) {
        let mut running = self.0.running.subscribe();
        while self.after_routing_pending(|_| *running.borrow_and_update()) > 0 {
            // The wait fails only once the sender is gone, and `self` holds it.
            let _ = running.changed().await;
        }
    }

    /// The deliveries that have ended, in that order.
    pub fn completed(&self) -> Vec<Completed> {
        lock(&self.0.state).completed.clone()
    }

    /// The deliveries that end from now on, until the sandbox stops.
    pub fn watch(&self) -> impl Stream<Item = Completed> + Unpin + use<> {
        let (sender, mut receiver) = unbounded_channel();
        lock(&self.0.state).watchers.push(sender);
        futures::stream::poll_fn(move |context| receiver.poll_recv(context))
    }

    /// An asynchronous invocation that does not come through the rule.
    pub(crate) fn invoke_later(&self, payload: Value) {
        self.after_routing_pending(|_| self.spawn_delivery(payload, &RETRY_DELAYS));
    }

    pub(crate) fn shut_down(&self) {
        let mut state = lock(&self.0.state);
        state.enabled = false;
        state.watchers.clear();
        if let Some(router) = state.router.take() {
            router.abort();
        }
    }

    async fn router(self) {
        poll_fn(|context| {
            let mut state = lock(&self.0.state);
            while let Some(event) = std::task::ready!(state.source.poll_recv(context)) {
                self.route(&mut state, event);
            }
            Poll::Ready(())
        })
        .await;
    }

    /// Routes the pending events first, so that `action` falls exactly between earlier and later events.
    fn after_routing_pending<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.0.state);
        while let Ok(event) = state.source.try_recv() {
            self.route(&mut state, event);
        }
        action(&mut state)
    }

    fn route(&self, state: &mut State, event: Value) {
        if state.discarders > 0 {
            return;
        }
        if let Some(held) = &mut state.held {
            held.push(event);
        } else if state.enabled {
            self.spawn_delivery(event, &RETRY_DELAYS);
        }
    }

    fn spawn_delivery(
        &self,
        event: Value,
        retry_delays: &'static [Duration],
    ) -> JoinHandle<Result<Value, FunctionError>> {
        let shared = self.0.clone();
        shared.running.send_modify(|running| *running += 1);
        tokio::spawn(async move {
            let mut result = shared.function.invoke(event.clone()).await;
            for &delay in retry_delays {
                if result.is_err() {
                    tokio::time::sleep(delay).await;
                    result = shared.function.invoke(event.clone()).await;
                }
            }
            let completed = (event, result.clone());
            let mut state = lock(&shared.state);
            state.watchers.retain(|watcher| watcher.send(completed.clone()).is_ok());
            state.completed.push(completed);
            // Under the lock, or `idle` could see this end without the events that it caused.
            shared.running.send_modify(|running| *running -= 1);
            result
        })
    }
}

#[must_use = "events are discarded only while this lives"]
pub struct Discarding<'a>(&'a Events);

impl Drop for Discarding<'_> {
    fn drop(&mut self) {
        self.0.after_routing_pending(|state| state.discarders -= 1);
    }
}
