//! The policy, as the ConfigMap holds it. The comments on these types are the descriptions in its JSON Schema.

use std::{collections::BTreeMap, num::NonZeroUsize, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Allowance, AnyOf, KindName, NamespacePattern, Pattern, Period, Schedule};
use crate::{
    model::{Class, Owner, Principal, PrincipalPattern, Rule},
    text::counted,
    yaml,
};

const MAX_BYTES: usize = 256 * 1024;
const MAX_RULES: usize = 1000;
const MAX_BUDGETS: usize = 50;

/// What undrift repairs, and how much of it.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    /// The first that matches a drift decides. With none, it is enforced.
    #[schemars(length(max = MAX_RULES))]
    rules: Vec<PolicyRule>,
    /// A repair has to fit all that apply to it.
    #[schemars(length(max = MAX_BUDGETS))]
    pub(crate) budgets: Vec<Budget>,
    pub breaker: BreakerLimits,
    pub mass_drift: MassDriftLimits,
    /// How long unexplained drift waits for its event, if there are break-glass roles or rules by principal.
    pub(crate) grace: Period,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PolicyRule {
    /// Findings cite it. Without one they give the rule's position.
    name: Option<String>,
    #[serde(default)]
    namespaces: AnyOf<NamespacePattern>,
    /// The owner's own name.
    #[serde(default)]
    names: AnyOf<Pattern>,
    /// The owner must have all of these.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    kinds: AnyOf<KindName>,
    #[serde(default)]
    classes: AnyOf<Class>,
    /// With this, the rule matches only drift of these tags.
    #[serde(default)]
    tag_keys: AnyOf<Pattern>,
    #[serde(default)]
    principals: AnyOf<PrincipalPattern>,
    action: Action,
}

/// From the strictest to the most lenient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Enforce,
    Audit,
    Ignore,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// Findings cite it. Without one they give the budget's position.
    pub name: Option<String>,
    /// How many owners may be repaired in a period. 0 is a freeze.
    pub owners: Allowance,
    /// An hour, unless given.
    #[serde(default = "an_hour")]
    pub per: Period,
    #[serde(default)]
    pub classes: AnyOf<Class>,
    /// Without one, the budget always applies.
    pub window: Option<Window>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub schedule: Schedule,
    pub duration: Period,
}

/// After this many repairs of one thing within this time, undrift leaves it alone for the cool-down.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BreakerLimits {
    pub repairs: NonZeroUsize,
    pub within: Period,
    pub cool_down: Period,
}

/// Repairs of unexplained drift stop when more owners show it than both of these.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MassDriftLimits {
    /// Of the owners read so far. 100 turns the stop off.
    #[serde(deserialize_with = "percentage")]
    #[schemars(range(max = 100))]
    pub percent: u8,
    pub owners: usize,
}

impl PolicyRule {
    fn is_a_catch_all(&self) -> bool {
        let Self { namespaces, names, labels, kinds, classes, tag_keys, principals, .. } = self;
        namespaces.is_everything()
            && names.is_everything()
            && tag_keys.is_everything()
            && labels.is_empty()
            && kinds.is_everything()
            && classes.is_everything()
            && principals.is_everything()
    }

    fn has_useless_tag_keys(&self) -> bool {
        !self.tag_keys.is_everything() && !self.classes.admits(|class| *class == Class::Tags)
    }

    fn matches_all_of(&self, other: &Self) -> bool {
        self.labels.iter().all(|(key, value)| other.labels.get(key) == Some(value))
            && (self.namespaces.admits(|own| own.matches("*"))
                || self.namespaces.includes(&other.namespaces, |own, other| own.matches(&other.to_string())))
            && (self.names.admits(|own| own.matches("*")) || self.names.includes(&other.names, Pattern::includes))
            && self.tag_keys.includes(&other.tag_keys, Pattern::includes)
            && self.kinds.includes(&other.kinds, PartialEq::eq)
            && (self.classes.includes(&other.classes, PartialEq::eq)
                || !other.tag_keys.is_everything() && self.classes.admits(|own| *own == Class::Tags))
            && self.principals.includes(&other.principals, PartialEq::eq)
    }
}

fn percentage<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    match u64::deserialize(deserializer)? {
        percent @ 0..=100 => Ok(percent as u8),
        _ => Err(serde::de::Error::custom("percent is over 100; write a number from 0 to 100")),
    }
}

fn an_hour() -> Period {
    Period(Duration::from_hours(1))
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            budgets: Vec::new(),
            breaker: BreakerLimits::default(),
            mass_drift: MassDriftLimits::default(),
            grace: Period(Duration::from_mins(5)),
        }
    }
}

impl Default for BreakerLimits {
    fn default() -> Self {
        let minutes = |count| Period(Duration::from_mins(count));
        Self { repairs: const { NonZeroUsize::new(3).unwrap() }, within: minutes(15), cool_down: minutes(30) }
    }
}

impl Default for MassDriftLimits {
    fn default() -> Self {
        Self { percent: 10, owners: 5 }
    }
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it has {} bytes, and the limit is {MAX_BYTES}", text.len()));
        }
        let mut documents: Vec<Self> = serde_saphyr::from_multiple(text).map_err(|error| yaml::explained(&error))?;
        match documents.pop() {
            // A template that rendered to nothing must not lift every exemption.
            None => Err("it is empty; to have no rules, write `rules: []`".to_owned()),
            Some(_) if !documents.is_empty() => Err("it has several YAML documents; join them into one".to_owned()),
            Some(policy) if policy.rules.len() > MAX_RULES || policy.budgets.len() > MAX_BUDGETS => {
                Err(format!("it may have {MAX_RULES} rules and {MAX_BUDGETS} budgets at most"))
            }
            Some(policy) if let Some(position) = policy.rules.iter().position(PolicyRule::has_useless_tag_keys) => {
                Err(format!("rule {} has tagKeys, and its classes leave out tags; remove one of the two", position + 1))
            }
            Some(policy) => policy.unreachable_rule().map_or(Ok(policy), Err),
        }
    }

    /// What is wrong, if a rule can never apply because an earlier one matches all of its drift.
    fn unreachable_rule(&self) -> Option<String> {
        let named = |(rule, position): (&PolicyRule, usize)| match &rule.name {
            Some(name) => format!("rule {position} ({name})"),
            None => format!("rule {position}"),
        };
        self.rules.iter().zip(1..).find_map(|(rule, position)| {
            let shadows = |(earlier, _): &(&PolicyRule, usize)| {
                (earlier.action != rule.action || earlier.is_a_catch_all()) && earlier.matches_all_of(rule)
            };
            let earlier = self.rules.iter().zip(1..position).find(shadows)?;
            Some(format!(
                "{} can never apply, since {} comes first and matches all that it does; move it above that rule",
                named((rule, position)),
                named(earlier)
            ))
        })
    }

    pub fn has_budgets(&self) -> bool {
        !self.budgets.is_empty()
    }

    pub(crate) fn has_principal_rules(&self) -> bool {
        self.rules.iter().any(|rule| !rule.principals.is_everything())
    }

    pub(crate) fn rule_for(
        &self,
        owner: &Owner,
        labels: &BTreeMap<String, String>,
        class: Class,
        tag_key: Option<&str>,
        principal: &Principal,
    ) -> (Action, Rule) {
        let mut rules = self.rules_on(owner, labels, class);
        let first = rules.find(|(rule, _)| {
            rule.principals.admits(|pattern| pattern.matches(principal))
                && rule.tag_keys.admits(|pattern| tag_key.is_some_and(|key| pattern.matches(key)))
        });
        first.map_or((Action::Enforce, Rule::DEFAULT), |(rule, name)| (rule.action, name))
    }

    /// The rules that can decide, in order. All but the last apply only to some principals or tag keys.
    pub fn rules_for(&self, owner: &Owner, labels: &BTreeMap<String, String>, class: Class) -> Vec<(Action, Rule)> {
        let mut rules = Vec::new();
        for (rule, name) in self.rules_on(owner, labels, class) {
            rules.push((rule.action, name));
            if rule.principals.is_everything() && rule.tag_keys.is_everything() {
                return rules;
            }
        }
        rules.push((Action::Enforce, Rule::DEFAULT));
        rules
    }

    pub fn summary(&self) -> String {
        format!("{} and {}", counted(self.rules.len(), "rule"), counted(self.budgets.len(), "budget"))
    }

    fn rules_on(
        &self,
        owner: &Owner,
        labels: &BTreeMap<String, String>,
        class: Class,
    ) -> impl Iterator<Item = (&PolicyRule, Rule)> {
        let matching = self.rules.iter().zip(1..).filter(move |(rule, _)| {
            rule.namespaces.admits(|pattern| pattern.matches(&owner.namespace))
                && rule.names.admits(|pattern| pattern.matches(&owner.name))
                && (class == Class::Tags || rule.tag_keys.is_everything())
                && rule.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
                && rule.kinds.admits(|kind| kind.0 == owner.kind)
                && rule.classes.admits(|listed| *listed == class)
        });
        matching.map(|(rule, position)| (rule, Rule::of_policy(rule.name.as_deref(), position)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../infra/policy.example.yaml");

    #[test]
    fn a_mistake_is_named_with_its_line_and_the_choices() {
        let rule = |line: &str| format!("rules:\n  - name: x\n    {line}\n    action: audit\n");
        let budget = |line: &str| format!("budgets:\n  - name: x\n    {line}\n    owners: 1\n");
        for (text, expected) in [
            ("grace: 1m\n\nrule: []".to_owned(), "rules, budgets, breaker, massDrift, grace"),
            ("rules:\n  - name: x\n    action: enforced".to_owned(), "enforce, audit, ignore"),
            ("budgets:\n  - name: x\n    owners: 110%".to_owned(), "percentage from 0% to 100%"),
            ("grace: 1m\n\ngrace: 2m".to_owned(), "duplicate"),
            ("grace: 1m\nmassDrift:\n  percent: 200".to_owned(), "from 0 to 100"),
            (rule("principals: ['arn:aws:iam:111122223333:role/x']"), "two colons after iam"),
            (rule("namespace: [shop]"), "name, namespaces, names, labels, kinds, classes, tagKeys, principals, action"),
            (rule("classes: [trafic]"), "access, routing, traffic, targets, logging, tags"),
            (rule("kinds: [Route]"), "HTTPRoute, GRPCRoute"),
            (rule("classes: []"), "leave the key out"),
            (rule("classes:"), "expected sequence"),
            (rule("namespaces: [Shop]"), "lower-case"),
            (rule("principals: [failover]"), "arn:aws:iam::*:role/NAME"),
            (rule("principals: ['arn:aws:sts::1:assumed-role/a/b']"), "name its role"),
            (budget("per: 10"), "like 90s, 15m"),
            (budget("per: -1h"), "like 90s, 15m"),
            (budget("window: {schedule: 0 9 * *, duration: 1h}"), "five fields"),
            (budget("window: {schedule: '@daily'}"), "duration"),
        ] {
            let error = Policy::parse(&text).unwrap_err();
            assert!(error.replace('`', "").contains(expected) && error.contains("line 3"), "{text}\n{error}");
        }
    }

    #[test]
    fn a_rule_that_an_earlier_one_keeps_from_ever_applying_is_refused() {
        for (first, second, is_refused) in [
            ("name: rest", "classes: [traffic]", true),
            ("namespaces: ['*']", "classes: [traffic]", true),
            ("namespaces: [team-*]", "namespaces: [team-a], labels: {a: b}", true),
            ("classes: [traffic, tags]", "classes: [traffic], principals: [unknown]", true),
            ("namespaces: [team-a]", "namespaces: [team-*]", false),
            ("classes: [traffic]", "classes: [traffic, tags]", false),
            ("labels: {a: b}", "name: rest", false),
            ("classes: [tags]", "tagKeys: [team]", true),
            ("tagKeys: ['cost:*']", "tagKeys: ['cost:centre'], names: [cart]", true),
            ("tagKeys: ['*']", "classes: [tags]", false),
            ("names: [cart]", "names: [cart*]", false),
        ] {
            let parsed = Policy::parse(&format!("rules: [{{{first}, action: enforce}}, {{{second}, action: ignore}}]"));
            assert_eq!(
                parsed.is_err_and(|error| error.contains("rule 2 can never apply")),
                is_refused,
                "{first}; {second}"
            );
        }
    }

    #[test]
    fn what_is_empty_or_too_large_is_refused() {
        let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        for (text, expected) in [
            ("# nothing\n---\n".to_owned(), "it is empty"),
            ("rules: []\n---\ngrace: 1m".to_owned(), "several"),
            ("#".repeat(MAX_BYTES + 1), "the limit is 262144"),
            (format!("rules:\n{}", "- action: audit\n".repeat(MAX_RULES + 1)), "1000 rules"),
            (format!("a0: &a0 [x]\n{laughs}"), "unknown field"),
        ] {
            let error = Policy::parse(&text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn the_example_reads_the_same_however_it_was_saved() {
        let read = |text: &str| Policy::parse(text).unwrap();
        assert!(Policy::parse(EXAMPLE).unwrap().has_budgets());
        assert_eq!(read(&format!("\u{feff}---\r\n{}\r\n---\r\n", EXAMPLE.replace('\n', "\r\n"))), read(EXAMPLE));
        assert_eq!(
            read("rules:\n- &a {labels: {v: 1.10, on: yes}, action: audit}\n- {<<: *a, name: again}"),
            read(&format!(
                "rules: [{{{0}, action: audit}}, {{{0}, action: audit, name: again}}]",
                "labels: {v: '1.10', 'on': 'yes'}"
            ))
        );
    }
}
