//! The controller's writes move the expected state, and nobody else's do.

use super::*;
use crate::support::load_balancer_outcomes::AFTER_A_PASS;

/// As it would for an annotation on a backend, which undrift does not read.
fn have_the_controller_write_unprompted(world: &World) {
    let aws = world.console(Caller::Controller);
    aws.elb_on("ModifyTargetGroup", &aws.elb_target_group(WEB, "web-api:80"), json!({"HealthyThresholdCount": 7}));
}

#[tokio::test]
async fn an_edit_is_no_drift_and_its_value_is_what_a_later_change_is_compared_with() {
    let world = estate().await;
    annotate(&world, "healthcheck-path", "/ready").await;
    world.tick_before_the_history_has_caught_up().await.assert_clean();
    pass(&world).await;
    world.sweep().await.assert_clean();

    world.pass_minutes(3);
    world.operator.elb_on(
        "ModifyTargetGroup",
        &world.operator.elb_target_group(WEB, "web-api:80"),
        json!({"HealthCheckPath": "/"}),
    );
    let differences = json!([{"field": "healthCheckPath", "desired": "/ready", "live": "/"}]);
    assert_eq!(world.deliver().await.only(OWNER, "requested")["differences"], differences);
}

#[tokio::test]
async fn a_write_that_no_edit_prompted_waits_for_the_history_and_keeps_the_controller_asleep_meanwhile() {
    let world = estate().await;
    have_the_controller_write_unprompted(&world);
    let sent = world.aws.published().len();
    world.sweep().await.only(OWNER, "deferred");
    named("tls_policy_weakened")(&world.operator);
    assert_eq!(world.deliver().await.outcomes(), [(OWNER, "deferred"); 2]);
    assert_eq!((was_woken(&world).await, world.aws.published().len()), (false, sent));
    assert_eq!(world.tick().await.only(OWNER, "requested")["differences"][0]["field"], "sslPolicy");
}

#[tokio::test]
async fn what_cloudtrail_never_tells_of_is_reported_and_a_person_can_repair_it() {
    let world = estate().await;
    named("tls_policy_weakened")(&world.operator);
    world.sweep().await.only(OWNER, "deferred");
    world.pass_minutes(15);
    assert!(reason(world.sweep().await.only(OWNER, "reported")).contains("may be the controller's work"));
    assert!(!was_woken(&world).await);
    world.shell().run(&format!("undrift repair {OWNER} --yes")).await.says("requested");
    assert_eq!(pass(&world).await, [WEB]);
    world.sweep().await.only(OWNER, "repaired");
}

#[tokio::test]
async fn a_change_that_was_taken_for_the_controllers_counts_once_its_event_comes() {
    let world = estate().await;
    let built = world.operator.elb_listener(WEB, 443);
    annotate(&world, "healthcheck-path", "/ready").await;
    pass(&world).await;
    named("tls_policy_weakened")(&world.operator);
    let late = world.events.take();
    world.sweep().await.assert_clean();
    tokio::time::sleep(AFTER_A_PASS).await;
    assert_eq!(
        world.deliver_these(late).await.only(OWNER, "requested")["differences"][0]["desired"],
        built["SslPolicy"]
    );
    pass(&world).await;
    world.sweep().await.only(OWNER, "repaired");
}

#[tokio::test]
async fn a_lost_event_is_found_by_the_next_tick_and_a_change_before_the_first_sweep_counts_too() {
    let (seen, new) = tokio::join!(estate(), unseen());
    [&seen, &new].iter().for_each(|world| named("ingress_opened")(&world.operator));
    for (world, report) in [(&seen, seen.tick().await), (&new, new.deliver().await)] {
        assert_eq!(report.only(OWNER, "requested")["operation"], "AuthorizeSecurityGroupIngress");
        pass(world).await;
        world.sweep().await.only(OWNER, "repaired");
    }
}

#[tokio::test]
async fn a_value_that_the_controller_left_stays_reported_until_the_spec_declares_it() {
    let world = estate().await;
    named("other_attribute_changed")(&world.operator);
    world.deliver().await.only(OWNER, "requested");
    let declared = "idle_timeout.timeout_seconds=120, routing.http.desync_mitigation_mode=monitor";
    for (key, value, findings) in [("healthcheck-path", "/ready", 1), ("load-balancer-attributes", declared, 0)] {
        annotate(&world, key, value).await;
        pass(&world).await;
        tokio::time::sleep(AFTER_A_PASS).await;
        assert_eq!(world.sweep().await.outcomes(), vec![(OWNER, "reported"); findings], "{key}");
    }
}

#[tokio::test]
async fn a_listener_that_was_added_and_then_edited_stands_until_it_is_gone() {
    let (world, answer) = (estate().await, json!({"StatusCode": "200", "ContentType": "text/plain"}));
    let aws = &world.operator;
    named("listener_added")(aws);
    world.deliver().await.only(OWNER, "requested");
    let edit = json!({"DefaultActions": [{"Type": "fixed-response", "FixedResponseConfig": answer}]});
    aws.elb_on("ModifyListener", &aws.elb_listener(WEB, 8080), edit);
    world.deliver().await.only(OWNER, "requested");
    world.sweep().await.only(OWNER, "requested");
    pass(&world).await;
    assert_eq!(world.sweep().await.only(OWNER, "repaired")["operation"], "CreateListener");
}

#[tokio::test]
async fn a_change_that_names_a_rule_by_its_id_does_not_explain_the_controllers_later_rules() {
    let world = estate().await;
    let (aws, group) = (&world.operator, world.operator.managed_security_group(WEB)["groupId"].take());
    let all = aws.ec2("DescribeSecurityGroupRules", json!({"Filter": [{"Name": "group-id", "Value": [group]}]}));
    let egress = all["securityGroupRuleSet"].as_array().unwrap().iter().find(|it| it["isEgress"] == true).unwrap();
    let narrower = json!({"IpProtocol": "-1", "CidrIpv4": "10.0.0.0/8"});
    let edit = json!({"SecurityGroupRuleId": egress["securityGroupRuleId"], "SecurityGroupRule": narrower});
    aws.ec2("ModifySecurityGroupRules", json!({"GroupId": group, "SecurityGroupRule": [edit]}));
    assert_eq!(world.deliver().await.outcomes(), [(OWNER, "reported"); 2]);

    annotate(&world, "listen-ports", r#"[{"HTTP": 80}, {"HTTP": 8080}, {"HTTPS": 443}]"#).await;
    pass(&world).await;
    assert_eq!(world.sweep().await.outcomes(), [(OWNER, "reported"); 2]);
}

#[tokio::test]
async fn a_range_with_host_bits_has_its_actor() {
    let world = estate().await;
    let group = world.operator.managed_security_group(WEB);
    world.operator.edit_security_group("AuthorizeSecurityGroupIngress", &group, Some(22), "10.1.2.3/8");
    assert_eq!(
        world.deliver().await.only(OWNER, "requested")["differences"][0]["field"],
        "ingress tcp 22 from 10.0.0.0/8"
    );
}

#[tokio::test]
async fn changes_to_what_is_not_the_controllers_are_dropped() {
    let world = estate().await;
    let default = json!({"groupId": undrift_sandbox::aws::DEFAULT_SECURITY_GROUP});
    world.operator.edit_security_group("AuthorizeSecurityGroupIngress", &default, Some(22), "0.0.0.0/0");
    register_targets(&world.operator);
    let report = world.deliver().await;
    assert_eq!((report.checked, report.findings.len()), (0, 0));
}
