//! One hand change in each test, with the drifts and the steps that it leads to.

use insta::assert_snapshot;

use crate::{
    fixture::{Scenario, check, weights},
    live::{Auth, Health},
    memory::Memory,
    model::{Action, Target, key},
    step::Step,
};

#[test]
fn a_service_in_sync_has_no_drift_whatever_the_order_of_its_backends() {
    assert_eq!(check(|_| {}), "");
    let reversed = Action::Forward(weights(90, 10).shares().iter().rev().cloned().collect());
    assert_eq!(check(|it| it.rules()[0].action = reversed), "");
}

#[test]
fn changed_weights_are_a_traffic_move_and_get_the_declared_ones_back() {
    let mut scenario = Scenario::after(|it| it.rules()[0].action = weights(50, 50));
    assert_snapshot!(scenario.report(), @"
    modified traffic: service cart-shop > listener HTTP:80 > rule prefix /api > action [traffic move]
    1. set the action of rule-1
    ");
    let drifts = scenario.diff();
    let [Step::UpdateRule { matcher, action, .. }] = &scenario.plan(&drifts, |_| true)[..] else {
        panic!("{drifts:?}")
    };
    assert_eq!((matcher, action), (&None, &Some(weights(90, 10))));
}

#[test]
fn weights_moved_off_an_unhealthy_group_are_a_dead_end() {
    let report = check(|it| {
        it.rules()[0].action = weights(0, 100);
        it.live.groups[0].health = Some(Health::Unhealthy);
    });
    assert_eq!(
        report,
        "modified traffic: service cart-shop > listener HTTP:80 > rule prefix /api > action [dead end: every target of tg-blue is unhealthy]"
    );
}

#[test]
fn a_missing_rule_is_created_at_its_priority() {
    let report = check(|it| _ = it.rules().remove(0));
    assert_snapshot!(report, @"
    missing routing: service cart-shop > listener HTTP:80 > rule prefix /api [traffic move]
    1. create the rule for prefix /api on listener-80 at priority 1
    ");
}

#[test]
fn a_missing_listener_is_one_drift_and_its_rules_wait_for_it() {
    let report = check(|it| it.service().listeners.clear());
    assert_snapshot!(report, @"
    missing routing: service cart-shop > listener HTTP:80
    1. create the listener cart-shop-80-http on svc-1
    ");
}

#[test]
fn an_extra_rule_is_a_traffic_move_and_is_deleted() {
    let report = check(|it| it.add_extra_rule(5));
    assert_snapshot!(report, @"
    extra routing: service cart-shop > listener HTTP:80 > extra rule rule-extra [traffic move]
    1. delete rule-extra
    ");
}

#[test]
fn a_rule_with_an_edited_match_is_edited_back_and_not_replaced() {
    let report = check(|it| it.rules()[0].matcher.method = Some("GET".to_owned()));
    assert_snapshot!(report, @"
    modified routing: service cart-shop > listener HTTP:80 > rule prefix /api > match
    1. set the match of rule-1
    ");
}

#[test]
fn swapped_priorities_go_back_through_a_spare_one() {
    let report = check(|it| {
        it.rules()[0].priority = 2;
        it.rules()[1].priority = 1;
    });
    assert_snapshot!(report, @"
    modified routing: service cart-shop > listener HTTP:80 > rule prefix /api > priority
    modified routing: service cart-shop > listener HTTP:80 > rule prefix / > priority
    1. move rule-1 to priority 3
    2. move rule-2 to priority 2
    3. move rule-1 to priority 1
    ");
}

#[test]
fn targets_are_registered_before_others_are_deregistered() {
    let report =
        check(|it| it.live.groups[0].targets = [Target::new("10.0.1.2", 80), Target::new("10.9.9.9", 80)].into());
    assert_snapshot!(report, @"
    missing targets: target group shop/blue > target 10.0.1.1:80
    extra targets: target group shop/blue > target 10.9.9.9:80
    1. register 10.0.1.1:80 with tg-blue
    2. deregister 10.9.9.9:80 from tg-blue
    ");
}

#[test]
fn the_only_target_of_a_group_stays_until_a_declared_one_is_registered() {
    let report = check(|it| it.live.groups[1].targets = [Target::new("10.9.9.9", 80)].into());
    assert_snapshot!(report, @"
    missing targets: target group shop/green > target 10.0.2.1:80
    extra targets: target group shop/green > target 10.9.9.9:80 [Needs]
    1. register 10.0.2.1:80 with tg-green
    ");
}

#[test]
fn auth_that_was_turned_off_gets_its_policy_before_its_type() {
    let report = check(|it| it.service().access.auth = Auth::default());
    assert_snapshot!(report, @"
    modified access: service cart-shop > authPolicy
    modified access: service cart-shop > authType
    1. put the auth policy of svc-1
    2. set the auth type of svc-1 to AWS_IAM
    ");
}

#[test]
fn auth_that_no_policy_declares_is_reported_and_not_written() {
    let report = check(|it| {
        it.desired.service.as_mut().unwrap().policies.auth = None;
        assert_eq!(it.report(), "");
        it.service().access.auth.iam = false;
    });
    assert_eq!(report, "modified access: service cart-shop > authType [Notice]");
}

#[test]
fn a_deleted_service_is_recreated_only_if_it_was_seen() {
    let report = check(|it| it.live.service = None);
    assert_snapshot!(report, @"
    missing routing: service cart-shop
    1. create the service cart-shop
    ");
    let report = check(|it| (it.live.service, it.memory) = (None, Memory::default()));
    assert_eq!(report, "missing routing: service cart-shop [Blocked]");
}

#[test]
fn a_service_that_another_cluster_manages_is_not_compared_or_written() {
    let report = check(|it| {
        it.service().meta.tags.insert(key::MANAGED_BY.to_owned(), "1/other/vpc-1".to_owned());
        it.rules().clear();
    });
    assert_eq!(report, "modified tags: service cart-shop [Blocked]");
}

#[test]
fn stripped_ownership_tags_are_restored_only_on_a_service_that_was_seen() {
    let report = check(|it| _ = it.service().meta.tags.remove(key::MANAGED_BY));
    assert_snapshot!(report, @"
    modified tags: service cart-shop > tag application-networking.k8s.aws/ManagedBy
    1. set the tags application-networking.k8s.aws/ManagedBy on arn:svc-1
    ");
    let report = check(|it| {
        it.service().meta.tags.remove(key::MANAGED_BY);
        it.memory = Memory::default();
    });
    assert_eq!(report, "modified tags: service cart-shop [Blocked]");
}

#[test]
fn declared_tags_are_set_and_others_removed_except_those_of_aws() {
    let report = check(|it| {
        it.service().meta.tags.extend(["team", "debug", "aws:createdBy"].map(|key| (key.to_owned(), "x".to_owned())))
    });
    assert_snapshot!(report, @"
    modified tags: service cart-shop > tag team
    modified tags: service cart-shop > tag debug
    1. remove the tags debug from arn:svc-1
    2. set the tags team on arn:svc-1
    ");
}

#[test]
fn what_a_cloudformation_stack_made_is_not_deleted() {
    let report = check(|it| {
        it.add_extra_rule(5);
        it.rules()[2].meta.tags.insert("aws:cloudformation:stack-name".to_owned(), "extras".to_owned());
    });
    assert_eq!(
        report,
        "extra routing: service cart-shop > listener HTTP:80 > extra rule rule-extra [traffic move] [Report]"
    );
}
