use std::sync::Arc;

use super::*;
use crate::{
    evidence::Comparison,
    model::{Path, Remedy, Resource, State},
    policy::{BadPolicy, Scope, Stop},
};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const HOUR: Duration = Duration::from_hours(1);

fn controls(policy: &str) -> Controls {
    let policy = Policy::parse(policy).map(Arc::new).map_err(BadPolicy::Invalid);
    Controls { policy, owners: 10, ..Controls::unread() }
}

fn explained(class: Class) -> Case<'static> {
    let evidence = Evidence { explained: true, ..Evidence::default() };
    Case { classes: vec![class], evidence, change: Some((NOW - 3 * HOUR, "someone")), ..Case::default() }
}

fn unexplained(class: Class, stood_for: Duration) -> Case<'static> {
    let evidence = Evidence { comparison: Comparison::AwsMoved, seen_for: Some(Duration::ZERO), ..Evidence::default() };
    Case { classes: vec![class], evidence, unaccounted_for: Some(stood_for), ..Case::default() }
}

fn hold(scope: &str, until: Timestamp, warned_at: Option<Timestamp>) -> Hold {
    let (scope, since) = (Scope::try_from(scope.to_owned()).unwrap(), NOW - 5 * HOUR);
    Hold { warned_at, ..Hold::new(scope, "me", "why", since, until) }
}

/// The verdict and its rule, for `httproute/shop/cart` with the label `tier: gold`.
fn decided_in(authority: Authority, controls: &Controls, case: &Case) -> String {
    let (owner, labels) = ("httproute/shop/cart".parse().unwrap(), [("tier".to_owned(), "gold".to_owned())].into());
    let inputs = Inputs {
        owner: &owner,
        sharers: &[],
        labels: &labels,
        report_only: None,
        controls,
        authority,
        mode_for_events: Mode::Enforce,
        has_break_glass_roles: false,
        now: NOW,
    };
    let drift = Drift::whole(
        &Resource::new(&Path::root("rule"), "id"),
        State::Modified,
        Class::Other,
        vec![],
        Remedy::Step(()),
    );
    match decide(&drift, case, &inputs) {
        Decision { verdict: Verdict::Leave(outcome, _), rule, .. } => format!("{outcome} {rule}"),
        Decision { verdict, rule, .. } => format!("{verdict:?} {rule}"),
    }
}

fn decided(controls: &Controls, case: &Case) -> String {
    decided_in(Authority::Stack(Mode::Enforce), controls, case)
}

#[test]
fn the_first_rule_whose_every_key_matches_decides_and_the_mode_is_the_ceiling() {
    let role = Principal(vec!["arn:aws:iam::1:role/failover".to_owned()]);
    let case = Case { authors: vec![&role], ..explained(Class::Traffic) };
    for (matching, other) in [
        ("namespaces: [a, sh*]", "namespaces: [sho]"),
        ("names: [orders, ca*]", "names: [car]"),
        ("labels: {tier: gold}", "labels: {tier: gold, team: a}"),
        ("kinds: [httproute]", "kinds: [GRPCRoute]"),
        ("classes: [tags, traffic]", "classes: [routing]"),
        ("principals: ['arn:aws:iam::*:role/fail*']", "principals: [unknown]"),
    ] {
        let rules = format!("rules: [{{{other}, action: ignore}}, {{{matching}, action: audit}}, {{action: ignore}}]");
        assert_eq!(decided(&controls(&rules), &case), "reported policy:2", "{rules}");
    }
    let enforcing = controls("rules: [{name: all, action: enforce}]");
    assert_eq!(decided(&enforcing, &case), "Repair policy:all");
    assert_eq!(decided_in(Authority::Stack(Mode::Audit), &enforcing, &case), "reported mode");
    assert_eq!(decided(&controls("rules: []"), &case), "Repair default");
    assert_eq!(decided(&controls("rulez: []"), &case), "reported bad-policy");
}

#[test]
fn a_rule_with_tag_keys_matches_only_those_tags() {
    let controls = controls("rules: [{tagKeys: ['cost:*', team], action: ignore}]");
    let tag = |key| decided(&controls, &Case { tag_key: Some(key), ..explained(Class::Tags) });
    assert_eq!(["cost:centre", "team", "Team"].map(tag), ["Ignore policy:1", "Ignore policy:1", "Repair default"]);
    assert_eq!(decided(&controls, &explained(Class::Access)), "Repair default");
}

#[test]
fn no_rule_stands_in_for_evidence_or_hides_an_unknown() {
    let groundless =
        Case { evidence: Evidence { seen_for: Some(HOUR), ..Evidence::default() }, ..explained(Class::Tags) };
    assert_eq!(decided(&controls("rules: [{action: enforce}]"), &groundless), "reported evidence");
    let unread = Case { unwritable: Some((Outcome::Unknown, "")), ..explained(Class::Targets) };
    assert_eq!(decided(&controls("rules: [{action: ignore}]"), &unread), "unknown safety");
}

#[test]
fn a_repair_that_would_rewrite_an_ignored_field_is_only_reported() {
    let both = Case { classes: vec![Class::Routing, Class::Traffic], ..explained(Class::Routing) };
    assert_eq!(decided(&controls("rules: [{classes: [traffic], action: ignore}]"), &both), "reported policy:1");
    assert_eq!(decided(&controls("rules: [{classes: [routing], action: ignore}]"), &both), "Ignore policy:1");
}

#[test]
fn a_hold_ends_only_after_its_warning_and_then_keeps_traffic() {
    let (routing, traffic) = (explained(Class::Routing), explained(Class::Traffic));
    let later = Case { change: Some((NOW, "someone")), ..traffic.clone() };
    let expired = hold("all", NOW - HOUR, Some(NOW - 2 * HOUR));
    for (hold, case, expected) in [
        (hold("httproute/shop/cart", NOW + HOUR, None), &routing, "held hold"),
        (hold("namespace/shop", NOW + HOUR, Some(NOW)), &routing, "held hold"),
        (hold("namespace/edge", NOW + HOUR, None), &routing, "Repair default"),
        (hold("grpcroute/shop/cart", NOW + HOUR, None), &routing, "Repair default"),
        (hold("all", NOW - HOUR, None), &routing, "held hold"),
        (hold("all", NOW - HOUR, Some(NOW - HOUR / 5)), &routing, "held hold"),
        (expired.clone(), &routing, "Repair default"),
        (expired.clone(), &traffic, "held expired-hold"),
        (expired.clone(), &unexplained(Class::Traffic, HOUR), "held expired-hold"),
        (expired.clone(), &later, "Repair default"),
        (expired.clone(), &Case { was_held: true, ..later.clone() }, "held expired-hold"),
    ] {
        assert_eq!(decided(&Controls { holds: vec![hold.clone()], ..controls("{}") }, case), expected, "{hold:?}");
    }
}

#[test]
fn unexplained_drift_waits_for_its_event_only_where_the_actor_matters() {
    let by_principal = controls("rules: [{principals: ['*/failover'], action: ignore}]");
    assert_eq!(decided(&by_principal, &unexplained(Class::Traffic, HOUR / 13)), "deferred grace");
    assert_eq!(decided(&by_principal, &unexplained(Class::Traffic, HOUR / 12)), "Repair default");
    assert_eq!(decided(&by_principal, &explained(Class::Traffic)), "Repair default");
    assert_eq!(decided(&controls("{}"), &unexplained(Class::Traffic, Duration::ZERO)), "Repair default");
}

#[test]
fn a_stop_does_not_cover_targets_or_explained_drift() {
    let stop = Stop { since: NOW, cause: String::new(), owners: [].into(), cleared_by: None };
    let stopped = Controls { stop: Some(stop), ..controls("{}") };
    assert_eq!(decided(&stopped, &unexplained(Class::Access, HOUR)), "deferred mass-drift");
    let mut case = unexplained(Class::Targets, HOUR);
    assert_eq!(decided(&stopped, &case), "deferred mass-drift", "a target group or a health check");
    (case.evidence.churns, case.evidence.seen_for) = (true, Some(HOUR));
    assert_eq!(decided(&stopped, &case), "Repair default");
    assert_eq!(decided(&stopped, &explained(Class::Routing)), "Repair default");
}

#[test]
fn tightening_passes_a_breaker_but_no_freeze() {
    let tripped =
        Case { trip: Some(OpenBreaker { until: NOW, rival: None, futile: false }), ..explained(Class::Access) };
    let mut tightening = Case { tightens_access: true, ..tripped.clone() };
    assert_eq!(decided(&controls("{}"), &tripped), "deferred breaker");
    assert_eq!(decided(&controls("{}"), &tightening), "Repair default");
    tightening.evidence.under_way = true;
    assert_eq!(decided(&controls("budgets: [{owners: 0%}]"), &tightening), "deferred budget:1");
}

#[test]
fn a_person_needs_no_evidence_or_budget_but_holds_freezes_and_ignore_rules_apply() {
    let evidence = Evidence { seen_for: Some(Duration::ZERO), ..Evidence::default() };
    let case = Case { evidence, ..unexplained(Class::Traffic, Duration::ZERO) };
    let held = Controls { holds: vec![hold("all", NOW + HOUR, None)], ..controls("rules: []") };
    let mut spent = controls("budgets: [{owners: 1}]");
    let policy = spent.policy.clone().unwrap();
    spent.spent.charge(&policy, &"httproute/shop/other".parse().unwrap(), &[Class::Traffic].into(), NOW);
    for (controls, expected) in [
        (controls("rules: []"), "Repair default"),
        (controls("rules: [{action: audit}]"), "Repair policy:1"),
        (spent, "Repair default"),
        (held, "held hold"),
        (controls("rules: [{action: ignore}]"), "Ignore policy:1"),
        (controls("rules: [{principals: ['arn:aws:iam::*:role/a'], action: ignore}]"), "deferred grace"),
        (controls("budgets: [{owners: 0}]"), "deferred budget:1"),
        (controls("rulez: []"), "reported bad-policy"),
    ] {
        assert_eq!(decided_in(Authority::Person, &controls, &case), expected);
    }
}

fn moved(class: Class, traffic: TrafficCase<'static>) -> Case<'static> {
    Case { traffic: Some(traffic), ..explained(class) }
}

#[test]
fn a_traffic_move_is_kept_if_it_is_repeated_or_old_or_going_back_leads_nowhere() {
    let (dead, released) = (Some("it is gone"), |was_dead_end| Precedent::Protected { was_dead_end });
    for (precedent, stood_for, dead_end, expected) in [
        (Precedent::None, HOUR / 3, None, "Repair default"),
        (Precedent::None, HOUR / 2, None, "held kept-move"),
        (Precedent::None, Duration::ZERO, dead, "held kept-dead-end"),
        (Precedent::Reverted, Duration::ZERO, None, "held kept-move"),
        (Precedent::MaybeReverted, Duration::ZERO, None, "deferred grace"),
        (Precedent::MaybeReverted, HOUR, None, "held kept-move"),
        (released(false), HOUR, None, "Repair default"),
        (released(false), HOUR, dead, "held kept-dead-end"),
        (released(true), HOUR, dead, "Repair default"),
    ] {
        let case = moved(Class::Routing, TrafficCase { precedent, stood_for, dead_end });
        assert_eq!(decided(&controls("{}"), &case), expected, "{precedent:?} for {stood_for:?}, {dead_end:?}");
        assert_eq!(decided_in(Authority::Person, &controls("{}"), &case), "Repair default");
    }
    let trip = Some(OpenBreaker { until: NOW, rival: None, futile: false });
    assert_eq!(
        decided(&controls("{}"), &Case { trip, ..moved(Class::Traffic, TrafficCase::default()) }),
        "held kept-move"
    );
}

#[test]
fn a_hold_covers_its_classes_and_only_a_persons_shields_loosened_access() {
    let persons = hold("all", NOW + HOUR, None);
    let for_traffic = Hold { classes: [Class::Traffic].into(), ..persons.clone() };
    let (automatic, from_keep) =
        (Hold { automatic: true, ..persons.clone() }, Hold { kept_change: Some("id".to_owned()), ..persons.clone() });
    let auth_off = Case { tightens_access: true, ..explained(Class::Access) };
    let wider_policy = Case { may_loosen_access: true, ..explained(Class::Access) };
    let removed_endpoint = moved(Class::Targets, TrafficCase::default());
    for (hold, case, is_held) in [
        (&for_traffic, &explained(Class::Traffic), true),
        (&for_traffic, &removed_endpoint, true),
        (&for_traffic, &explained(Class::Routing), false),
        (&persons, &auth_off, true),
        (&automatic, &auth_off, false),
        (&from_keep, &wider_policy, false),
        (&automatic, &explained(Class::Access), true),
        (&self::hold("all", NOW - HOUR, Some(NOW - 2 * HOUR)), &removed_endpoint, true),
    ] {
        let verdict = decided(&Controls { holds: vec![hold.clone()], ..controls("{}") }, case);
        assert_eq!(verdict.starts_with("held"), is_held, "{hold:?} and {:?}", case.classes);
    }
}

#[test]
fn a_sweep_that_only_audits_finishes_what_an_event_asked_for() {
    let requested = Case { is_requested_by_event: true, ..explained(Class::Routing) };
    assert_eq!(decided_in(Authority::Stack(Mode::Audit), &controls("{}"), &requested), "Repair default");
}
