use serde_json::{Value, json};

use super::{Comparison::*, *};
use crate::{
    evidence::Evidence,
    model::{Class, Difference, Remedy, Resource, Values},
};

/// Each side maps a name under `service` to its fields. `id` defaults to the name; a field named `pod*` churns.
struct Observation {
    fields: Fields,
    drifts: Vec<Drift<()>>,
    revision: Option<&'static str>,
}

fn path_of(segment: &str) -> Path {
    if segment == "service" { Path::root(segment) } else { Path::root("service").child(segment) }
}

fn values(fields: &Value) -> Values {
    let named = fields.as_object().unwrap().iter().filter(|(name, _)| *name != "id");
    named.fold(Values::default(), |values, (name, value)| match name.starts_with("pod") {
        true => values.with_churning([name.clone()]),
        false => values.with(name, value),
    })
}

fn observe(mut declared: Value, mut live: Value) -> Observation {
    (declared["service"], live["service"]) = (json!({}), json!({}));
    let (mut fields, mut drifts) = (Fields::default(), Vec::new());
    let whole =
        |resource: &Resource, state| Drift::whole(resource, state, Class::Routing, Vec::new(), Remedy::Step(()));
    for (segment, wanted) in declared.as_object().unwrap() {
        fields.declare(path_of(segment), values(wanted));
        if live[segment].is_null() {
            drifts.push(whole(&Resource { path: path_of(segment), id: None }, State::Missing));
        }
    }
    for (segment, found) in live.as_object().unwrap() {
        let (id, wanted) = (found["id"].as_str().unwrap_or(segment), &declared[segment]);
        let resource = Resource::new(&path_of(segment), id);
        let ids_by_path = wanted.as_object().map(|_| (path_of(segment), id.to_owned()));
        fields.observe(&ids_by_path.into_iter().collect(), id, values(found));
        let Some(wanted_fields) = wanted.as_object() else {
            drifts.push(whole(&resource, State::Extra));
            continue;
        };
        let names = wanted_fields.keys().chain(found.as_object().unwrap().keys().filter(|it| wanted[*it].is_null()));
        for name in names.filter(|name| *name != "id" && wanted[*name] != found[*name]) {
            let difference = Difference::new(name, wanted[name].clone(), found[name].clone());
            let drift = Drift::field(&resource, Class::Routing, difference, Remedy::Step(()));
            drifts.push(Drift { churns: name.starts_with("pod"), ..drift });
        }
    }
    Observation { fields, drifts, revision: None }
}

fn in_sync(both: Value) -> Observation {
    observe(both.clone(), both)
}

impl Observation {
    fn untested_at(self, revision: &'static str) -> Self {
        Self { revision: Some(revision), ..self }
    }

    fn compared_with(&self, seen: &LastSeen) -> Vec<Comparison> {
        let observed = ObservedFields { fields: &self.fields, revision: self.revision };
        self.drifts.iter().map(|drift| seen.compare(drift, &observed)).collect()
    }

    /// With no change to explain any drift, and no repair.
    fn recorded_in(&self, seen: &LastSeen) -> LastSeen {
        let has_evidence = |comparison| Evidence { comparison, doubt: self.revision, ..Evidence::default() }.suffices();
        let judged = self.drifts.iter().zip(self.compared_with(seen).into_iter().map(has_evidence));
        seen.after(judged, &ObservedFields { fields: &self.fields, revision: self.revision })
    }
}

fn after(observations: &[Observation]) -> LastSeen {
    observations.iter().fold(LastSeen::default(), |seen, observe| observe.recorded_in(&seen))
}

fn rule(weight: u32) -> Value {
    json!({"rule": {"weight": weight}})
}

#[test]
fn each_field_is_judged_by_its_three_values() {
    // The declared and the live weight at the last observation, and now.
    for (then, now, expected) in [
        ((90, 90), (90, 1), AwsMoved),
        ((90, 90), (80, 90), AsLastSeen),
        ((90, 90), (80, 1), BothMoved),
        ((90, 50), (90, 50), AsLastSeen),
        ((90, 50), (80, 50), AsLastSeen),
        ((90, 50), (90, 1), BothMoved),
    ] {
        let seen = after(&[observe(rule(then.0), rule(then.1))]);
        assert_eq!(observe(rule(now.0), rule(now.1)).compared_with(&seen), [expected], "{then:?} {now:?}");
    }
    assert_eq!(observe(rule(90), rule(1)).compared_with(&LastSeen::default()), [NeverSeen]);
}

#[test]
fn one_fields_doubt_is_not_anothers() {
    let seen = after(&[observe(rule(90), json!({"rule": {"weight": 90, "tag": "old"}}))]);
    let live = json!({"rule": {"weight": 1, "tag": "old", "tag2": "new"}});
    assert_eq!(observe(rule(90), live).compared_with(&seen), [AwsMoved, AsLastSeen, AwsMoved]);
}

#[test]
fn a_whole_resource_is_judged_by_whether_it_was_there() {
    let (none, other) = (json!({}), json!({"rule": {"id": "other", "weight": 90}}));
    for (name, then, now, expected) in [
        ("deleted", in_sync(rule(90)), observe(rule(90), none.clone()), AwsMoved),
        ("deleted after an edit", in_sync(rule(90)), observe(rule(80), none.clone()), BothMoved),
        ("deleted, having differed", observe(rule(90), rule(1)), observe(rule(90), none.clone()), BothMoved),
        ("newly declared", in_sync(none.clone()), observe(rule(90), none.clone()), NeverExisted),
        ("never built", observe(rule(90), none.clone()), observe(rule(90), none.clone()), NeverExisted),
        ("added", in_sync(none.clone()), observe(none.clone(), rule(90)), AwsMoved),
        ("no longer declared", in_sync(rule(90)), observe(none.clone(), rule(90)), AsLastSeen),
        ("there before us", observe(none.clone(), rule(90)), observe(none.clone(), rule(1)), AsLastSeen),
        ("replaced by one like the old spec's", in_sync(rule(90)), observe(rule(80), other), BothMoved),
        ("built since, and changed", in_sync(none.clone()), observe(rule(90), rule(1)), NeverSeen),
    ] {
        assert_eq!(now.compared_with(&after(&[then])), [expected], "{name}");
    }
}

#[test]
fn drift_that_could_be_repaired_stays_repairable_however_long_it_stands() {
    let drifted = || observe(json!({"a": {"x": 1}, "b": {"x": 1}}), json!({"a": {"x": 2, "tag": 1}, "c": {}}));
    let seen = after(&[in_sync(json!({"a": {"x": 1}, "b": {"x": 1}})), drifted(), drifted()]);
    assert_eq!(drifted().compared_with(&seen), [AwsMoved; 4]);
}

#[test]
fn a_resource_that_the_spec_drops_is_forgotten() {
    let seen = after(&[in_sync(rule(90)), in_sync(json!({}))]);
    assert_eq!(observe(rule(90), json!({})).compared_with(&seen), [NeverExisted]);
}

#[test]
fn a_pod_is_a_resource_of_its_own() {
    let pods = |names: &[&str]| json!({"group": Value::from_iter(names.iter().map(|name| (*name, true)))});
    let seen = after(&[in_sync(pods(&["pod-1"]))]);
    for (declared, live, expected) in [
        (pods(&["pod-1", "pod-2"]), pods(&["pod-2"]), AwsMoved),
        (pods(&["pod-1"]), pods(&["pod-1", "pod-9"]), AwsMoved),
        (pods(&["pod-1", "pod-2"]), pods(&["pod-1"]), NeverSeen),
        (pods(&[]), pods(&["pod-1"]), AsLastSeen),
        (pods(&["pod-2"]), json!({}), AwsMoved),
    ] {
        assert_eq!(observe(declared.clone(), live.clone()).compared_with(&seen), [expected], "{declared} {live}");
    }
}

#[test]
fn under_a_new_image_what_agreed_has_to_agree_again() {
    let mut seen = after(&[in_sync(json!({"a": {"x": 1}, "b": {}}))]);
    let drifted = observe(json!({"a": {"x": 1}, "b": {}}), json!({"a": {"x": 2, "tag": 1}, "c": {}}));
    assert!(!seen.follow_image(""));
    assert_eq!(drifted.compared_with(&seen), [AwsMoved; 4]);
    assert!(seen.follow_image("controller:v9"));
    assert_eq!(drifted.compared_with(&seen), [BothMoved; 4]);
    let again = in_sync(json!({"a": {"x": 1}, "b": {}})).recorded_in(&seen);
    assert_eq!(drifted.compared_with(&again), [AwsMoved; 4]);
}

#[test]
fn an_untested_controller_may_have_made_an_addition_or_any_change_since_it_last_ran() {
    let seen = after(&[in_sync(rule(90)).untested_at("first")]);
    let tagged = json!({"rule": {"weight": 90, "tag": "its own"}});
    for (live, revision, expected) in [
        (rule(1), "first", AwsMoved),
        (json!({}), "first", AwsMoved),
        (tagged, "first", ControllerMayHaveMovedIt),
        (json!({"rule": {"weight": 90}, "other": {}}), "first", ControllerMayHaveMovedIt),
        (rule(1), "second", ControllerMayHaveMovedIt),
        (json!({}), "second", ControllerMayHaveMovedIt),
    ] {
        let now = observe(rule(90), live.clone()).untested_at(revision);
        assert_eq!(now.compared_with(&seen), [expected], "{live} {revision}");
    }
}

#[test]
fn what_an_untested_controller_may_have_set_stays_in_doubt_and_no_other_value_has_agreed() {
    let by_controller = observe(rule(90), rule(50)).untested_at("second");
    let seen = by_controller.recorded_in(&after(&[in_sync(rule(90)).untested_at("first")]));
    for (live, expected) in [(rule(50), StillInDoubt), (rule(1), BothMoved), (json!({}), BothMoved)] {
        assert_eq!(observe(rule(90), live).untested_at("second").compared_with(&seen), [expected]);
    }
}

#[test]
fn our_own_write_does_not_pass_for_the_controllers_backlog() {
    let mut seen = after(&[in_sync(rule(90))]);
    seen.note_write(&observe(rule(90), rule(1)).drifts[0]);
    assert_eq!(observe(rule(80), rule(90)).compared_with(&seen), [BothMoved]);
}

#[test]
fn a_change_that_is_undone_by_hand_leaves_the_value_as_last_seen() {
    for (declared_then, at_rest, declared_now) in [(90, 50, 90), (50, 50, 90)] {
        let seen = after(&[observe(rule(declared_then), rule(at_rest)), observe(rule(declared_now), rule(0))]);
        assert_eq!(observe(rule(declared_now), rule(0)).compared_with(&seen), [BothMoved]);
        assert_eq!(observe(rule(declared_now), rule(at_rest)).compared_with(&seen), [AsLastSeen]);
    }
}

#[test]
fn a_write_that_was_begun_on_a_value_in_doubt_can_be_made_again() {
    for live in [json!({"rule": {"weight": 90, "tag": "stray"}}), json!({"rule": {"weight": 90}, "other": {}})] {
        let drifted = observe(rule(90), live).untested_at("first");
        let mut seen = drifted.recorded_in(&after(&[in_sync(rule(90)).untested_at("first")]));
        assert_eq!(drifted.compared_with(&seen), [StillInDoubt]);
        seen.note_write(&drifted.drifts[0]);
        assert_eq!(drifted.compared_with(&seen), [ControllerMayHaveMovedIt]);
    }
}

#[test]
fn a_partial_observation_leaves_the_rest_as_it_was() {
    let mut partial = in_sync(json!({"rule": {"auth": 1}}));
    partial.fields.is_partial = true;
    let seen = partial.recorded_in(&after(&[in_sync(json!({"rule": {"weight": 90}, "other": {}}))]));
    let declared = json!({"rule": {"auth": 1, "weight": 90}, "other": {}});
    assert_eq!(
        observe(declared.clone(), json!({"rule": {"auth": 0, "weight": 1}})).compared_with(&seen),
        [AwsMoved; 3]
    );

    let only = partial.recorded_in(&LastSeen::default());
    let live = json!({"rule": {"auth": 0, "weight": 1}, "other": {}, "third": {}});
    assert_eq!(observe(declared, live).compared_with(&only), [AwsMoved, NeverSeen, NeverSeen]);
}

#[test]
fn a_baseline_vouches_for_every_field_and_mere_ids_only_for_existence() {
    let drifted = observe(json!({"a": {"pod-1": true, "x": 1}, "b": {"x": 1}}), json!({"a": {"x": 2}, "c": {}}));
    let ids_by_path = BTreeMap::from(["service", "a", "b"].map(|segment| (path_of(segment), segment.to_owned())));
    for (was_in_sync, expected) in
        [(true, [AwsMoved, BothMoved, AwsMoved, AwsMoved]), (false, [BothMoved, NeverSeen, NeverSeen, NeverSeen])]
    {
        let seen = LastSeen::from_baseline("", ids_by_path.clone(), was_in_sync, &drifted.fields);
        assert_eq!(drifted.compared_with(&seen), expected);
    }
}

#[test]
fn a_huge_group_loses_its_fields_and_the_record_stays_small() {
    let pods = Value::from_iter((0..20_000).map(|number| (format!("pod-{number}"), true)));
    let seen = after(&[in_sync(json!({"group": pods, "rule": {"weight": 90}}))]);
    assert!(json!(seen).to_string().len() < 1000);
    let now = observe(json!({"group": {}, "rule": {"weight": 90}}), json!({"group": {"pod-1": true}, "rule": {}}));
    assert_eq!(now.compared_with(&seen), [NeverSeen, AwsMoved]);
}

#[test]
fn a_resource_that_had_a_value_which_is_not_declared_has_not_agreed() {
    let seen = after(&[observe(rule(90), json!({"rule": {"weight": 90, "domain": "its own"}}))]);
    assert_eq!(observe(rule(90), json!({})).compared_with(&seen), [BothMoved]);
}

#[test]
fn a_misread_value_is_as_last_seen_on_a_successor_too() {
    let seen = after(&[observe(rule(90), rule(50))]);
    let successor =
        |weight: u32| observe(rule(90), json!({"rule": {"id": "new", "weight": weight}})).compared_with(&seen);
    assert_eq!([successor(50), successor(1)], [[AsLastSeen], [BothMoved]]);
}

#[test]
fn agreement_beside_a_controller_that_may_be_at_work_needs_an_event() {
    let seen = after(&[in_sync(rule(90)).untested_at(UNKNOWN_REVISION)]);
    for revision in [UNKNOWN_REVISION, "first"] {
        assert_eq!(observe(rule(90), rule(1)).untested_at(revision).compared_with(&seen), [ControllerMayHaveMovedIt]);
    }
}
