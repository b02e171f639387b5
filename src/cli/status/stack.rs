//! What a status has of the whole stack. It is read once, however many clusters the stack has.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use anyhow::Result;
use tokio::sync::OnceCell;
use undrift_platform::aws::required;

use crate::cli::{
    deployment::{Stack, count_messages},
    session::Session,
};

pub struct StackFacts {
    pub dead_letters: Result<u64>,
    pub max_sweep_age: Option<Duration>,
}

/// By account, Region and name.
#[derive(Default)]
pub struct Stacks(RefCell<BTreeMap<[String; 3], Rc<ReadOnce>>>);

type ReadOnce = OnceCell<Rc<StackFacts>>;

impl Stacks {
    pub async fn of(&self, session: &Session) -> Rc<StackFacts> {
        let key = [&session.runtime.origin.account, &session.region, &session.stack_name].map(String::clone);
        let cell = self.0.borrow_mut().entry(key).or_default().clone();
        cell.get_or_init(async || read(session).await.into()).await.clone()
    }
}

async fn read(session: &Session) -> StackFacts {
    let stack = match session.stack().await {
        Ok(stack) => stack,
        Err(error) => return StackFacts { dead_letters: Err(error), max_sweep_age: None },
    };
    let seconds = stack.0.parameters.get("MaxSweepAgeSeconds").and_then(|seconds| seconds.parse().ok());
    let dead_letters = count_dead_letters(session, &stack).await;
    StackFacts { dead_letters, max_sweep_age: seconds.map(Duration::from_secs) }
}

async fn count_dead_letters(session: &Session, stack: &Stack) -> Result<u64> {
    let count = count_messages(&session.config, stack.output("DeadLetterQueueUrl")?).await?;
    Ok(required(count, "the number of messages")?)
}
