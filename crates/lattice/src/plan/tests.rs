//! Which steps are planned, and in what order, when there are several drifts.

use undrift_core::{
    domain::Attempt,
    failure::{Failure, FailureKind},
    model::{Class, State},
};

use crate::{
    fixture::{Scenario, meta, weights},
    live::Auth,
    model::key,
    step::Step,
};

const NO_STEPS: [&str; 0] = [];

#[test]
fn a_drift_that_is_not_permitted_gets_no_step() {
    let mut scenario = Scenario::after(|it| {
        it.rules()[0].action = weights(50, 50);
        it.service().access.auth.iam = false;
    });
    let (auth, action) = ("set the auth type of svc-1 to AWS_IAM", "set the action of rule-1");
    assert_eq!(scenario.steps(|_| true), [auth, action]);
    assert_eq!(scenario.steps(|drift| drift.class != Class::Traffic), [auth]);
    assert_eq!(scenario.steps(|_| false), NO_STEPS);
}

#[test]
fn a_rebuilt_service_gets_its_auth_before_any_association() {
    let mut scenario = Scenario::after(|_| {});
    let mut service = scenario.live.service.take().unwrap();
    let drifts = scenario.diff();
    let steps = scenario.plan(&drifts, |_| true);
    assert!(matches!(steps[..], [Step::CreateService { iam: true, .. }]), "{steps:?}");

    let declared_auth = std::mem::replace(&mut service.access.auth, Auth { iam: true, policy: None });
    service.meta = meta("svc-2", "cart-shop", service.meta.tags);
    service.listeners.clear();
    service.associations.clear();
    scenario.live.service = Some(service);
    let listener = "create the listener cart-shop-80-http on svc-2";
    let annotation = "set application-networking.k8s.aws/lattice-service-arn on httproutes/shop/cart";
    assert_eq!(scenario.steps(|_| true), ["put the auth policy of svc-2", listener, annotation]);

    scenario.service().access.auth = declared_auth;
    assert_eq!(scenario.steps(|_| true), [listener, "associate svc-2 with sn-mesh", annotation]);
}

#[test]
fn nothing_else_is_written_to_a_service_until_its_ownership_tags_are_back() {
    let mut scenario = Scenario::after(|it| {
        it.service().meta.tags.remove(key::MANAGED_BY);
        it.rules()[0].action = weights(50, 50);
    });
    assert_eq!(scenario.steps(|_| true), [format!("set the tags {} on arn:svc-1", key::MANAGED_BY)]);
    assert_eq!(scenario.steps(|drift| drift.class != Class::Tags), NO_STEPS);
}

#[test]
fn an_extra_rule_is_deleted_after_the_missing_one_is_back_unless_a_quota_forbids_that() {
    let mut scenario = Scenario::after(|it| {
        it.rules().remove(0);
        it.add_extra_rule(5);
    });
    let (create, delete) = ("create the rule for prefix /api on listener-80 at priority 1", "delete rule-extra");
    assert_eq!(scenario.steps(|_| true), [create, delete]);
    assert_eq!(scenario.steps(|drift| drift.state == State::Extra), NO_STEPS);

    let step = scenario.diff()[0].step().unwrap().clone();
    scenario
        .attempts
        .push(Attempt { step, result: Err(Failure { kind: FailureKind::OverQuota, message: String::new() }) });
    assert_eq!(scenario.steps(|_| true), [delete, create]);
}

#[test]
fn a_missing_rule_whose_priority_is_taken_is_created_at_a_spare_one() {
    let mut scenario = Scenario::after(|it| {
        it.rules().remove(0);
        it.add_extra_rule(1);
    });
    assert_eq!(
        scenario.steps(|_| true),
        ["create the rule for prefix /api on listener-80 at priority 3", "delete rule-extra"]
    );
}

#[test]
fn an_empty_group_gets_its_targets_in_one_call_before_it_gets_traffic() {
    let mut scenario = Scenario::after(|it| {
        it.live.groups[0].targets.clear();
        it.rules()[0].action = weights(0, 100);
    });
    assert_eq!(scenario.steps(|_| true), ["register 10.0.1.1:80, 10.0.1.2:80 with tg-blue"]);
}
