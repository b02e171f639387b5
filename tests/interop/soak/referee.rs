//! Judges each of undrift's writes in a round against the specs that were current around it.

use std::collections::BTreeMap;

use undrift_sandbox::aws::{Call, Caller};

use super::spec::{Facts, facts_in};
use crate::{replica::Effect, worlds::text};

/// What all routes declared during one period. Times are indexes in the log of calls.
struct Generation {
    facts: Facts,
    /// When its write was sent.
    from: usize,
    /// When the next one's write had been answered.
    until: usize,
}

pub struct Referee {
    began: usize,
    generations: Vec<Generation>,
    /// Who last made each fact true or false.
    last_writers: BTreeMap<String, String>,
    /// The facts that undrift wrote against the newest spec, which had come while the write was on its way.
    overtaken: Facts,
    pub judged: usize,
}

impl Referee {
    pub fn new(facts: Facts, began: usize) -> Self {
        let generations = vec![Generation { facts, from: began, until: usize::MAX }];
        Self { began, generations, last_writers: BTreeMap::new(), overtaken: Facts::new(), judged: 0 }
    }

    pub fn declare(&mut self, facts: Facts, sent: usize, answered: usize) {
        self.generations.last_mut().unwrap().until = answered;
        self.generations.push(Generation { facts, from: sent, until: usize::MAX });
    }

    /// A write must agree with a spec that was current at some time since undrift last read the resource.
    /// Nothing stricter can hold, as Lattice has no conditional writes. `calls` are those of the round.
    pub fn judge(&mut self, effect: &Effect, calls: &[Call]) -> Result<(), String> {
        let (before, after) = (facts_in(&effect.before), facts_in(&effect.after));
        let is_ours = effect.call.caller == Caller::Undrift.name();
        self.judged += usize::from(is_ours);
        let looked = self.began + last_read(&effect.call, &calls[..effect.index - self.began]);
        let current: Vec<&Generation> =
            self.generations.iter().filter(|it| it.from <= effect.index && looked < it.until).collect();
        for fact in before.symmetric_difference(&after) {
            self.last_writers.insert(fact.clone(), effect.call.caller.clone());
            let holds = after.contains(fact);
            let agrees = |generation: &&Generation| generation.facts.contains(fact) == holds;
            // A rule may wait at a free priority until its own is vacated.
            if !is_ours || (holds && fact.contains(" has priority ")) {
                continue;
            }
            if !current.iter().any(agrees) {
                return Err(format!(
                    "undrift made {fact:?} {holds}, against every spec since its last look: {effect:?}"
                ));
            }
            if !current.last().is_some_and(agrees) {
                self.overtaken.insert(fact.clone());
            }
        }
        Ok(())
    }

    pub fn overtaken_count(&self) -> usize {
        self.overtaken.len()
    }

    /// Those of `gaps`, the facts that are still wrong once all is at rest, that such a write left behind.
    pub fn undone<'a>(&self, gaps: &'a Facts) -> Vec<&'a String> {
        let is_ours = |fact: &&String| self.last_writers[*fact] == Caller::Undrift.name();
        gaps.iter().filter(|fact| self.overtaken.contains(*fact)).filter(is_ours).collect()
    }
}

/// Where in `earlier` undrift last read the service or group that `write` is for; else the start of the round.
fn last_read(write: &Call, earlier: &[Call]) -> usize {
    let input = write.input.to_string();
    let is_read = |call: &Call| {
        let subject = match call.operation.as_str() {
            "ListListeners" => text(&call.input["serviceIdentifier"]),
            "ListTargets" if write.input.get("serviceIdentifier").is_none() => {
                text(&call.input["targetGroupIdentifier"])
            }
            _ => return false,
        };
        call.caller == write.caller && input.contains(subject)
    };
    earlier.iter().rposition(is_read).unwrap_or_default()
}

mod tests {
    use serde_json::json;
    use undrift_sandbox::{
        Console,
        aws::{Aws, AwsOptions},
        faults::Faults,
    };

    use super::*;
    use crate::replica::Replica;

    const NEW: &str = "r0: service has tag team=new";

    /// The spec moves from `old` to `new`, the controller follows, and undrift writes `old`.
    fn stale_write(reads_again: bool) -> (Referee, Result<(), String>) {
        let aws = Aws::new(AwsOptions::default(), Faults::default());
        let (controller, undrift) = (Console::new(&aws, Caller::Controller), Console::new(&aws, Caller::Undrift));
        let service = controller.change("CreateService", json!({"name": "r0-soak", "tags": {"team": "old"}}));
        let (mut replica, began) = (Replica::of(&aws), aws.call_count());
        let mut referee = Referee::new(facts_in(&replica.normalized_state), began);

        undrift.list_under("ListListeners", &service);
        referee.declare(["r0: service exists", NEW].map(str::to_owned).into(), aws.call_count(), aws.call_count());
        controller.edit("TagResource", &service, json!({"tags": {"team": "new"}}));
        if reads_again {
            undrift.list_under("ListListeners", &service);
        }
        undrift.edit("TagResource", &service, json!({"tags": {"team": "old"}}));
        let calls = aws.calls_after(began);
        let verdict = replica.catch_up(&aws).iter().try_for_each(|effect| referee.judge(effect, &calls));
        (referee, verdict)
    }

    #[test]
    fn a_write_from_a_spec_older_than_its_last_read_fails() {
        assert!(stale_write(true).1.unwrap_err().contains("against every spec"));
    }

    #[test]
    fn an_overtaken_write_fails_if_it_is_left_standing() {
        let (referee, verdict) = stale_write(false);
        assert_eq!(verdict, Ok(()));
        assert_eq!(referee.undone(&Facts::from([NEW.to_owned()])), [NEW]);
        assert!(referee.undone(&Facts::new()).is_empty());
    }
}
