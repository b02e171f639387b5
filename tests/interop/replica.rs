//! A private copy of AWS, in which logged writes are made again one at a time, to see what each one changed.

use undrift_sandbox::{
    aws::{Aws, AwsOptions, Call, Caller},
    console::{Console, NormalizedState},
    faults::Faults,
};

use crate::worlds::{Difference, differences};

pub struct Replica {
    aws: Aws,
    console: Console,
    /// Reading the copy neither finishes the original's transitions nor adds to its log.
    pub normalized_state: NormalizedState,
    /// How many calls of the original's log have been replayed.
    seen: usize,
}

/// A write that changed something.
pub struct Effect {
    /// Its index in the log.
    pub index: usize,
    pub call: Call,
    pub before: NormalizedState,
    pub after: NormalizedState,
}

impl Effect {
    pub fn differences(&self) -> Vec<Difference> {
        differences(&self.before, &self.after)
    }
}

impl std::fmt::Debug for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\n#{} {} by {}: {:?}", self.index, self.call.operation, self.call.caller, self.differences())
    }
}

impl Replica {
    /// No call may be served meanwhile, which holds on a test's single thread.
    pub fn of(original: &Aws) -> Self {
        let aws = Aws::new(AwsOptions::default(), Faults::default());
        aws.restore(original.snapshot()).unwrap();
        let console = Console::new(&aws, Caller::Operator);
        Self { normalized_state: console.normalized_state(), console, aws, seen: original.call_count() }
    }

    pub fn catch_up(&mut self, original: &Aws) -> Vec<Effect> {
        let (mut effects, mut state) = (Vec::new(), self.aws.snapshot());
        for call in original.calls_after(self.seen) {
            let index = self.seen;
            self.seen += 1;
            if !call.alters_a_resource() || !(200..300).contains(&call.status) {
                continue;
            }
            let caller = Caller::ALL.into_iter().find(|caller| caller.name() == call.caller).unwrap();
            // One that a transition let through can fail here, where all is settled. The check below covers that.
            let _ = self.aws.call(caller, &call.service, &call.operation, call.input.clone());
            // Most of the controller's writes change nothing, and a snapshot is much cheaper than the normalized state.
            if std::mem::replace(&mut state, self.aws.snapshot()) == state {
                continue;
            }
            let before = std::mem::replace(&mut self.normalized_state, self.console.normalized_state());
            if before != self.normalized_state {
                effects.push(Effect { index, call, before, after: self.normalized_state.clone() });
            }
        }
        assert_eq!(
            differences(&Self::of(original).normalized_state, &self.normalized_state),
            [],
            "the replica has gone astray"
        );
        effects
    }
}
