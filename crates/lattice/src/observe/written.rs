//! Reads back the rules that a repair wrote, and nothing else.

use futures::future::try_join_all;
use undrift_core::domain::Attempt;

use crate::{
    api::Api,
    live::{Live, Rule},
    step::{ListenerId, Step},
};

/// `None` if anything else was written, or a read fails.
pub async fn read_back(api: &Api, live: &mut Live, attempts: &[Attempt<Step>]) -> Option<()> {
    let mut written: Vec<(&ListenerId, &String)> = Vec::new();
    for Attempt { step, result } in attempts {
        match (step, result) {
            (Step::UpdateRule { on, rule, .. }, _) | (Step::CreateRule { on, .. }, Ok(Some(rule))) => {
                written.push((on, rule));
            }
            (Step::MoveRules { on, moves }, _) => written.extend(moves.iter().map(|(rule, _)| (on, rule))),
            _ => return None,
        }
    }
    written.sort();
    written.dedup();

    let reads = written.iter().map(|(on, id)| api.rule(&on.service, &on.listener, id));
    for (mut rule, (on, _)) in try_join_all(reads).await.ok()?.into_iter().zip(written) {
        let rules = &mut live.service.as_mut()?.listeners.iter_mut().find(|it| it.meta.id == on.listener)?.rules;
        match rules.iter_mut().find(|before| before.meta.id == rule.meta.id) {
            Some(before) => *before = Rule { meta: before.meta.clone(), ..rule },
            None => {
                rule.meta.tags = api.tags(&rule.meta.arn).await.ok()?;
                rules.push(rule);
            }
        }
    }
    Some(())
}
