//! `BatchUpdateRule`.
//!
//! Unknown: whether a batch is atomic. Here items fail one by one, and priorities are judged by
//! where the whole batch leaves them, so that it can swap them.

use serde_json::json;

use super::listeners::ListenerPath;
use super::request::Request;
use super::rules::{RuleUpdate, check_priority, read_rule_id};
use super::{API, Lattice, TIMES, except};
use crate::aws::ApiError;
use crate::aws::api::Reply;

/// Unknown: the model admits 10, and the API reference 5.
const LARGEST_BATCH: usize = 5;

struct Item<'a> {
    /// The id or ARN, as it was sent.
    identifier: &'a str,
    id: &'a str,
    update: RuleUpdate,
    failure: Option<ApiError>,
}

impl Lattice {
    pub(super) fn batch_update_rule(&mut self, request: &Request) -> Reply {
        let path = ListenerPath::read(request, self.writable_service(request)?)?;
        let before = self.listener(path)?.clone();
        let mut items = Vec::new();
        for input in request.input.items("rules", 1..=LARGEST_BATCH)? {
            items.push(Item {
                identifier: input.required("ruleIdentifier")?,
                id: read_rule_id(input, path)?,
                update: RuleUpdate::read(input)?,
                failure: (request.fail_first_item && items.is_empty()).then(|| API.injected_error(500)),
            });
        }

        // A rule whose update fails keeps its priority, which can fail another in turn.
        loop {
            let mut pending: Vec<_> = items.iter_mut().filter(|item| item.failure.is_none()).collect();
            let refused = pending.iter().enumerate().find_map(|(position, item)| {
                Some((position, self.apply_rule_update(request, path, item.id, &item.update).err()?))
            });
            let after = self.listener(path)?;
            let clashing = || {
                pending.iter().enumerate().rev().find_map(|(position, item)| {
                    let held = before.rules.get(item.id)?.priority;
                    let wanted = item.update.priority.filter(|&wanted| wanted != held)?;
                    Some((position, check_priority(after, wanted, Some(item.id)).err()?))
                })
            };
            let Some((position, error)) = refused.or_else(clashing) else { break };
            pending[position].failure = Some(error);
            *self.listener_mut(path)? = before.clone();
            self.reindex_forwarding(path.service);
        }

        let (mut successful, mut unsuccessful) = (Vec::new(), Vec::new());
        for item in items {
            match item.failure {
                None => successful.push(except(self.render_rule(path, item.id)?, TIMES)),
                Some(error) => unsuccessful.push(json!({
                    "ruleIdentifier": item.identifier,
                    "failureCode": error.code,
                    "failureMessage": error.message,
                })),
            }
        }
        Ok(json!({"successful": successful, "unsuccessful": unsuccessful}))
    }
}
