//! Rules.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::action::{Action, Placement};
use super::identifier::{Kind, child_arn};
use super::listeners::{Listener, ListenerPath, ListenerProtocol};
use super::request::{Request, listing, read_id};
use super::rule_match::RuleMatch;
use super::{Lattice, TIMES, errors, except, find, find_mut, tags};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::clock::Timestamps;
use crate::aws::input::Input;

/// Unknown: the name and priority that the default rule is listed with.
const DEFAULT_RULE: (&str, u32) = ("default", 99_999);

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    name: String,
    pub priority: u16,
    r#match: RuleMatch,
    pub action: Action,
    #[serde(skip)]
    stamps: Timestamps,
}

/// The members of a rule that a call sets. Those it omits are kept.
pub struct RuleUpdate {
    pub priority: Option<u16>,
    r#match: Option<RuleMatch>,
    action: Option<Action>,
}

impl RuleUpdate {
    pub fn read(input: Input) -> Result<RuleUpdate, ApiError> {
        Ok(RuleUpdate {
            priority: input.number("priority", 1..=2000)?,
            r#match: RuleMatch::read(input)?,
            action: Action::read(input, "action")?,
        })
    }
}

impl Lattice {
    pub(super) fn create_rule(&mut self, request: &Request) -> Reply {
        let input = request.input;
        let members = RuleUpdate::read(input)?;
        let rule = Rule {
            name: request.name(Kind::Rule, 63)?.to_owned(),
            priority: input.present("priority", members.priority)?,
            r#match: input.present("match", members.r#match)?,
            action: input.present("action", members.action)?,
            stamps: Timestamps::new(request.now),
        };
        let tags = tags::read(request)?;

        let path = ListenerPath::read(request, self.writable_service(request)?)?;
        let listener = self.listener(path)?;
        let protocol = listener.protocol;
        input.ensure(
            protocol != ListenerProtocol::TlsPassthrough,
            "listenerIdentifier",
            "TLS passthrough allows only the default rule",
        )?;
        if let Some((rival, _)) = listener.rules.iter().find(|(_, other)| other.name == rule.name) {
            return Err(errors::conflict(rival, format!("already has the name {}", rule.name)));
        }
        check_priority(listener, rule.priority, None)?;
        let quota = request.options.quotas.rules_per_listener;
        errors::check_quota(listener.rules.len() + 1, quota, Kind::Rule, "rules per listener")?;
        self.check_action(request, &rule.action, Placement { service: path.service, protocol, replaces: None })?;

        let id = Kind::Rule.mint(&mut self.mint, request.account);
        self.tags.set(&child_arn(&path.arn(), &id), tags, request.now);
        self.listener_mut(path)?.rules.insert(id.clone(), rule);
        self.reindex_forwarding(path.service);
        Ok(except(self.render_rule(path, &id)?, &["createdAt", "lastUpdatedAt", "isDefault"]))
    }

    pub(super) fn get_rule(&self, request: &Request) -> Reply {
        let path = ListenerPath::read(request, self.visible_service(request)?)?;
        let mut rule = self.render_rule(path, read_rule_id(request.input, path)?)?;
        // A write refuses this empty list.
        if let Some(Value::Object(matcher)) = rule["match"].get_mut("httpMatch") {
            matcher.entry("headerMatches").or_insert(json!([]));
        }
        Ok(rule)
    }

    pub(super) fn list_rules(&self, request: &Request) -> Reply {
        let path = ListenerPath::read(request, self.visible_service(request)?)?;
        let listener = self.listener(path)?;
        let ids: BTreeSet<_> = listener.rules.keys().chain([&listener.default_rule]).cloned().collect();
        let cursor = request.cursor()?;
        let rules = cursor.keys(&ids).map(|id| (id, listener.rules.get(id)));
        Ok(listing(cursor.page(rules, |id, rule| summary(path, listener, id, rule))))
    }

    pub(super) fn update_rule(&mut self, request: &Request) -> Reply {
        let update = RuleUpdate::read(request.input)?;
        let path = ListenerPath::read(request, self.writable_service(request)?)?;
        let id = read_rule_id(request.input, path)?;
        let listener = self.listener(path)?;
        require_editable(request, listener, id)?;
        if let Some(priority) = update.priority {
            check_priority(listener, priority, Some(id))?;
        }
        self.apply_rule_update(request, path, id, &update)?;
        Ok(except(self.render_rule(path, id)?, TIMES))
    }

    pub(super) fn delete_rule(&mut self, request: &Request) -> Reply {
        let path = ListenerPath::read(request, self.writable_service(request)?)?;
        let id = read_rule_id(request.input, path)?;
        let listener = self.listener_mut(path)?;
        request.input.ensure(id != listener.default_rule, "ruleIdentifier", "the default rule cannot be deleted")?;
        listener.rules.remove(id).ok_or_else(|| errors::not_found(id))?;
        self.tags.forget(&child_arn(&path.arn(), id), request.now);
        self.reindex_forwarding(path.service);
        Ok(json!({}))
    }

    /// Checks everything but the priority, which depends on what else the call changes.
    pub(super) fn apply_rule_update(
        &mut self,
        request: &Request,
        path: ListenerPath,
        id: &str,
        update: &RuleUpdate,
    ) -> Result<(), ApiError> {
        let listener = self.listener(path)?;
        require_editable(request, listener, id)?;
        if let Some(action) = &update.action {
            let placement = Placement { service: path.service, protocol: listener.protocol, replaces: Some(id) };
            self.check_action(request, action, placement)?;
        }

        let rule = find_mut(&mut self.listener_mut(path)?.rules, id)?;
        rule.stamps.updated = request.now;
        rule.priority = update.priority.unwrap_or(rule.priority);
        if let Some(r#match) = &update.r#match {
            rule.r#match = r#match.clone();
        }
        if let Some(action) = &update.action {
            rule.action = action.clone();
            self.reindex_forwarding(path.service);
        }
        Ok(())
    }

    pub(super) fn render_rule(&self, path: ListenerPath, id: &str) -> Reply {
        let listener = self.listener(path)?;
        let rule = (id != listener.default_rule).then(|| find(&listener.rules, id)).transpose()?;
        let mut rendered = summary(path, listener, id, rule);
        rendered["match"] = json!(rule.map(|rule| &rule.r#match));
        rendered["action"] = json!(rule.map_or(&listener.default_action, |rule| &rule.action));
        Ok(rendered)
    }
}

fn require_editable(request: &Request, listener: &Listener, id: &str) -> Result<(), ApiError> {
    request.input.ensure(
        id != listener.default_rule,
        "ruleIdentifier",
        "the default rule changes through UpdateListener",
    )?;
    find(&listener.rules, id).map(drop)
}

pub fn read_rule_id<'a>(input: Input<'a>, path: ListenerPath) -> Result<&'a str, ApiError> {
    read_id(input, "ruleIdentifier", &[Kind::Rule], |id| child_arn(&path.arn(), id))
}

/// Unknown: which error a duplicate priority gets.
pub fn check_priority(listener: &Listener, priority: u16, for_rule: Option<&str>) -> Result<(), ApiError> {
    match listener.rules.iter().find(|(id, rule)| rule.priority == priority && Some(id.as_str()) != for_rule) {
        Some((rival, _)) => Err(errors::conflict(rival, format!("already has the priority {priority}"))),
        None => Ok(()),
    }
}

/// `rule` is `None` for the default rule.
fn summary(path: ListenerPath, listener: &Listener, id: &str, rule: Option<&Rule>) -> Value {
    let (name, priority) = rule.map_or(DEFAULT_RULE, |rule| (&rule.name, rule.priority.into()));
    let stamps = rule.map_or(listener.stamps, |rule| rule.stamps);
    json!({
        "id": id,
        "arn": child_arn(&path.arn(), id),
        "name": name,
        "priority": priority,
        "isDefault": rule.is_none(),
        "createdAt": stamps.created.iso(),
        "lastUpdatedAt": stamps.updated.iso(),
    })
}
