//! Lambda's event source mapping on the stack's queue of ticks, and that queue's redrive policy.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use uuid::Uuid;

use super::{Completed, Function};
use crate::aws::{ACCOUNT, Aws, Message, REGION};
use crate::lock::lock;
use crate::stack::{self, Stack};

/// In place of the queue's visibility timeout, which is over 15 minutes.
const RETRY_DELAY: Duration = Duration::from_millis(200);

/// With one cluster the stack has no such queue, and this is always idle.
pub struct TickQueue(Arc<Shared>);

struct Shared {
    aws: Aws,
    function: Function,
    /// The messages that are neither deleted nor dead.
    waiting: watch::Sender<usize>,
    completed: Mutex<Vec<Completed>>,
}

struct Mapping {
    places: Semaphore,
    most_receives: u64,
}

impl TickQueue {
    pub(crate) fn start(aws: &Aws, function: &Function, stack: &Stack) -> anyhow::Result<TickQueue> {
        let (waiting, completed) = Default::default();
        let shared = Arc::new(Shared { aws: aws.clone(), function: function.clone(), waiting, completed });
        if let Some(properties) = stack.resources.get("TickMapping") {
            let mapping = Arc::new(Mapping {
                places: Semaphore::new(number(&properties["ScalingConfig"]["MaximumConcurrency"])? as usize),
                most_receives: number(&stack.resources["Ticks"]["RedrivePolicy"]["maxReceiveCount"])?,
            });
            // Weak, or AWS would keep itself alive through its own consumer.
            let (shared, runtime) = (Arc::downgrade(&shared), Handle::current());
            aws.consume(&stack::queue_url(REGION, "Ticks"), move |message| {
                if let Some(shared) = Weak::upgrade(&shared) {
                    shared.waiting.send_modify(|waiting| *waiting += 1);
                    runtime.spawn(shared.deliver(mapping.clone(), message));
                }
            });
        }
        Ok(TickQueue(shared))
    }

    /// Waits until each message so far has been handled, or has gone to the dead-letter queue.
    pub async fn idle(&self) {
        // The wait fails only once the sender is gone, and `self` holds it.
        _ = self.0.waiting.subscribe().wait_for(|waiting| *waiting == 0).await;
    }

    /// Removes the invocations that have ended, and returns them in that order. Each attempt is one.
    pub fn take_completed(&self) -> Vec<Completed> {
        std::mem::take(&mut lock(&self.0.completed))
    }
}

impl Shared {
    async fn deliver(self: Arc<Self>, mapping: Arc<Mapping>, message: Message) {
        tokio::time::sleep(message.delay).await;
        if !self.is_handled(&mapping, &message).await {
            self.aws.put_message(&stack::queue_url(REGION, "DeadLetters"), message);
        }
        self.waiting.send_modify(|waiting| *waiting -= 1);
    }

    async fn is_handled(&self, mapping: &Mapping, message: &Message) -> bool {
        let id = Uuid::new_v4();
        for receives in 1..=mapping.most_receives {
            let (place, event) = (mapping.places.acquire().await, event(id, receives, &message.body));
            let result = self.function.invoke(event.clone()).await;
            let is_handled = result.is_ok();
            lock(&self.completed).push((event, result));
            drop(place);
            if is_handled {
                return true;
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
        false
    }
}

fn event(id: Uuid, receives: u64, body: &str) -> Value {
    let record = json!({
        "messageId": id.to_string(),
        "receiptHandle": Uuid::new_v4().to_string(),
        "body": body,
        "attributes": {"ApproximateReceiveCount": receives.to_string()},
        "messageAttributes": {},
        "eventSource": "aws:sqs",
        "eventSourceARN": format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{}-Ticks", stack::NAME),
        "awsRegion": REGION,
    });
    json!({"Records": [record]})
}

/// A parameter that was given is text, whatever its type.
fn number(value: &Value) -> anyhow::Result<u64> {
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok()).filter(|number| (1..=1000).contains(number));
    number.with_context(|| format!("{value} is not a whole number from 1 to 1000; check ConcurrentTicks"))
}
