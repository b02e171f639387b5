//! When the controller is not woken, since its pass puts back everything.

use super::*;
use crate::support::{
    load_balancer_changes::{SHARED, delete_a_target_group},
    load_balancer_outcomes::AFTER_A_PASS,
};

#[tokio::test]
async fn not_while_anything_there_is_held_and_at_once_when_it_is_released() {
    let world = estate().await;
    let shell = world.shell();
    shell.run(&format!("undrift hold {OWNER} --class traffic --for 1h --reason failover")).await.exits(0);
    named("weights_changed")(&world.operator);
    world.deliver().await.only(OWNER, "held");
    named("ingress_opened")(&world.operator);
    let report = world.deliver().await;
    let open = report.findings.iter().find(|it| it["class"] == "access").unwrap();
    assert!(open["outcome"] == "reported" && reason(open).contains("actions, which is held"), "{report:?}");
    assert!(!was_woken(&world).await);

    shell.run(&format!("undrift release {OWNER}")).await.exits(0);
    world.sweep().await;
    assert_eq!(pass(&world).await, [WEB]);
    assert_eq!(world.sweep().await.outcomes(), [(OWNER, "repaired"); 2]);
}

#[tokio::test]
async fn not_while_a_held_change_is_on_a_group_that_has_been_detached() {
    let world = estate().await;
    let (aws, shell) = (&world.operator, world.shell());
    shell.run(&format!("undrift hold {OWNER} --class targets --for 1h --reason probes")).await.exits(0);
    aws.elb_on("ModifyTargetGroup", &aws.elb_target_group(WEB, "web-v1:80"), json!({"HealthCheckPath": "/held"}));
    world.deliver().await.only(OWNER, "held");
    for port in [80, 443] {
        aws.elb_on("DeleteRule", &aws.elb_rule(WEB, port, "/cart"), json!({}));
    }
    for report in [world.deliver().await, world.sweep().await] {
        assert!(report.findings.iter().any(|it| reason(it).contains("healthCheckPath, which is held")), "{report:?}");
    }
    assert!(!was_woken(&world).await);
}

#[tokio::test]
async fn not_for_a_service_that_is_also_the_backend_of_an_ingress() {
    let world = estate().await;
    let bind = async |name: &str, label: &str| {
        let metadata = json!({"namespace": "shop", "name": name, "labels": {label: "any"}});
        let spec = json!({"serviceRef": {"name": "tcp", "port": 80}});
        world.cluster.apply(json!({"kind": "TargetGroupBinding", "metadata": metadata, "spec": spec})).await.unwrap();
    };
    bind("own", "service.k8s.aws/stack-name").await;
    named("nlb_listener_added")(&world.operator);
    world.deliver().await.only("service/shop/tcp", "requested");
    pass(&world).await;
    world.sweep().await.only("service/shop/tcp", "repaired");

    bind("theirs", "ingress.k8s.aws/stack").await;
    named("nlb_health_check_changed")(&world.operator);
    assert!(reason(world.deliver().await.only("service/shop/tcp", "reported")).contains("TargetGroupBinding theirs"));
    assert_eq!(pass(&world).await, [""; 0]);
}

#[tokio::test]
async fn not_if_a_group_is_gone_that_would_get_no_traffic() {
    let world = unseen().await;
    let ingress = world.cluster.get("Ingress", "shop", "web").await.unwrap().unwrap();
    let split = ingress["metadata"]["annotations"]["alb.ingress.kubernetes.io/actions.split"].as_str().unwrap();
    annotate(&world, "actions.split", &split.replace("10}", "0}")).await;
    pass(&world).await;
    world.assert_sweep_is_clean().await;
    world.pass_minutes(3);
    let aws = &world.operator;
    let [blue, green] = ["web-v1:80", "web-v2:80"].map(|it| aws.elb_target_group(WEB, it));
    let actions = json!({"Actions": [{"Type": "forward", "TargetGroupArn": blue["TargetGroupArn"]}]});
    for port in [80, 443] {
        aws.elb_on("ModifyRule", &aws.elb_rule(WEB, port, "/cart"), actions.clone());
    }
    aws.elb_on("DeleteTargetGroup", &green, json!({}));
    world.deliver().await;
    let report = world.sweep().await;
    assert_eq!(report.outcomes(), [(OWNER, "reported"); 2]);
    assert!(reason(&report.findings[0]).contains("deleted target group"));
    assert!(!was_woken(&world).await);
}

#[tokio::test]
async fn not_while_anything_there_is_exempt_or_a_member_of_the_group_is_held() {
    let world = estate().await;
    world.set_policy("rules: [{classes: [targets], action: ignore}]").await;
    named("health_check_changed")(&world.operator);
    world.deliver().await.assert_clean();
    named("listener_added")(&world.operator);
    assert!(reason(world.deliver().await.only(OWNER, "reported")).contains("the policy exempts"));

    world.shell().run("undrift hold ns/help --for 1h --reason incident").await.exits(0);
    named("group_rule_added")(&world.operator);
    world.deliver().await.only("ingressgroup/shared", "held");
    assert_eq!(pass(&world).await, [""; 0]);
}

#[tokio::test]
async fn a_repeated_traffic_move_is_kept_until_the_spec_declares_it() {
    let world = estate().await;
    named("weights_changed")(&world.operator);
    world.deliver().await.only(OWNER, "requested");
    pass(&world).await;
    // No sweep has seen it put back.
    named("weights_changed")(&world.operator);
    assert_eq!(world.deliver().await.verdicts(), ["held kept-move"]);
    assert_eq!(pass(&world).await, [""; 0]);

    let ingress = world.cluster.get("Ingress", "shop", "web").await.unwrap().unwrap();
    let split = ingress["metadata"]["annotations"]["alb.ingress.kubernetes.io/actions.split"].as_str().unwrap();
    annotate(&world, "actions.split", &split.replace("10}", "100}").replace("90}", "0}")).await;
    pass(&world).await;
    tokio::time::sleep(AFTER_A_PASS).await;
    assert!(world.sweep().await.findings.iter().all(|it| it["resource"].is_null() || it["outcome"] == "repaired"));
    world.assert_sweep_is_clean().await;
}

#[tokio::test]
async fn not_if_traffic_would_go_back_to_a_group_that_is_empty_or_gone() {
    let world = estate().await;
    let (aws, targets) = (world.console(Caller::Controller), json!({"Targets": [{"Id": "10.0.1.10", "Port": 8080}]}));
    aws.elb_on("DeregisterTargets", &aws.elb_target_group(WEB, "web-v1:80"), targets);
    named("weights_changed")(&world.operator);
    assert_eq!(world.deliver().await.verdicts(), ["held kept-dead-end"]);

    delete_a_target_group(&world.operator);
    let report = world.deliver_one_at_a_time().await;
    assert!(reason(report.only(&format!("ingressgroup/{SHARED}"), "reported")).contains("TargetGroupBinding k8s-"));
    assert_eq!(pass(&world).await, [""; 0]);
}

#[tokio::test]
async fn not_while_the_controller_fails_on_the_spec() {
    let world = estate().await;
    annotate(&world, "ssl-policy", "none").await;
    pass(&world).await;
    named("ingress_opened")(&world.operator);
    assert!(reason(world.deliver().await.only(OWNER, "reported")).contains("failing on the spec"));
    assert!(!was_woken(&world).await);
}

#[tokio::test]
async fn a_controller_that_does_not_answer_is_a_failure_and_is_woken_only_once() {
    let world = estate().await;
    named("listener_added")(&world.operator);
    world.deliver().await.only(OWNER, "requested");
    let woken = world.cluster.get("Ingress", "shop", "web").await.unwrap();
    world.pass_minutes(10);
    assert!(reason(world.sweep().await.only(OWNER, "failed")).contains("check that it is running"));
    assert_eq!(world.cluster.get("Ingress", "shop", "web").await.unwrap(), woken);
    pass(&world).await;
    world.sweep().await.only(OWNER, "repaired");
}

#[tokio::test]
async fn a_writer_that_keeps_coming_back_opens_the_breaker() {
    let (world, mut verdicts) = (estate().await, Vec::new());
    for _ in 0..4 {
        named("tls_policy_weakened")(&world.operator);
        verdicts.extend(world.deliver().await.verdicts());
        pass(&world).await;
        world.sweep().await;
    }
    assert_eq!(verdicts, ["requested safety", "requested safety", "requested safety", "deferred breaker"]);
}

#[tokio::test]
async fn in_audit_mode_it_only_reports() {
    let options = undrift_sandbox::Options { mode: undrift_sandbox::Mode::Audit, ..World::options() };
    let world = World::converged_with(watching_load_balancers(options), fixture("load-balancers")).await;
    named("ingress_opened")(&world.operator);
    assert_eq!(world.deliver().await.verdicts(), ["reported mode"]);
    assert!(!was_woken(&world).await);
}
