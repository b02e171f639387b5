//! Which requests a fault matches, and what it does to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;
use undrift_sandbox::faults::{self, Effect, Fault, Faults};

use crate::estate::{Estate, column, rule, targets};
use crate::http_client::{Request, serve};

fn require_iam(estate: &Estate) -> Request {
    Request::lattice("PATCH", format!("/services/{}", estate.service.id), json!({"authType": "AWS_IAM"}))
}

fn requires_iam(estate: &Estate) -> bool {
    estate.ok("GetService", json!({}))["authType"] == "AWS_IAM"
}

#[test]
fn a_fault_matches_only_the_requests_it_describes() {
    let request = faults::Request { service: "vpc-lattice", operation: "GetRule", caller: "undrift", text: "a b" };
    let any = || Fault::new(Effect::Hang);
    for (fault, pattern) in [
        (any().service("vpc-lattice").operation("GetRule").containing("a").containing("b"), "xxxxxx"),
        (any().caller("operator"), "......"),
        (any().service("eks"), "......"),
        (any().operation("ListRules"), "......"),
        (any().containing("a").containing("c"), "......"),
        (any().skip(2).times(3), "..xxx."),
        (any().skip(1).one_in(3), ".x..x."),
    ] {
        let faults = Faults::default();
        let handle = faults.add(fault.clone());
        let taken: String = (0..6).map(|_| if faults.intercept(&request).is_some() { 'x' } else { '.' }).collect();
        assert_eq!((&*taken, handle.hits()), (pattern, pattern.matches('x').count()), "{fault:?}");
    }
}

#[tokio::test]
async fn the_reply_need_not_say_whether_the_call_was_performed() {
    for (effect, status, performed) in [
        (Effect::Error(403), 403, false),
        (Effect::LoseReply, 500, true),
        (Effect::Ignore, 200, false),
        (Effect::Delay(Duration::from_millis(1)), 200, true),
    ] {
        let estate = Estate::new();
        estate.faults.add(Fault::new(effect));
        let response = require_iam(&estate).send(serve(&estate.aws).await).await;
        assert_eq!(estate.aws.calls().last().unwrap().operation, "UpdateService", "{effect:?}");
        assert_eq!((response.status, requires_iam(&estate)), (status, performed), "{effect:?}");
    }
}

#[tokio::test]
async fn a_held_request_is_performed_before_or_after_its_hold() {
    for (effect, performed_early, resumes) in [
        (Effect::Pause, false, true),
        (Effect::PauseAfter, true, true),
        (Effect::Hang, false, false),
        (Effect::KillAfter, true, false),
    ] {
        let estate = Estate::new();
        let killed = Arc::new(AtomicBool::new(false));
        let flag = killed.clone();
        estate.faults.on_kill(move || flag.store(true, Ordering::SeqCst));
        let handle = estate.faults.add(Fault::new(effect));
        let reply = tokio::spawn(require_iam(&estate).send(serve(&estate.aws).await));
        handle.reached().await;
        assert_eq!((requires_iam(&estate), reply.is_finished()), (performed_early, false), "{effect:?}");
        assert_eq!(killed.load(Ordering::SeqCst), effect == Effect::KillAfter);

        handle.resume();
        if resumes {
            assert_eq!((reply.await.unwrap().status, requires_iam(&estate)), (200, true), "{effect:?}");
        } else {
            assert!(timeout(Duration::from_millis(20), reply).await.is_err(), "{effect:?}");
        }
    }
}

#[tokio::test]
async fn each_service_throttles_in_its_own_way() {
    let estate = Estate::new();
    let address = serve(&estate.aws).await;
    estate.faults.add(Fault::new(Effect::Error(429)));
    let response = require_iam(&estate).send(address).await;
    assert_eq!((response.error(), response.header("retry-after")), ((429, "ThrottlingException"), Some("1")));
    let scan = Request { service: "dynamodb", target: "DynamoDB_20120810.Scan", ..Request::lattice("POST", "/", "{}") };
    assert_eq!(scan.send(address).await.error(), (400, "ThrottlingException"));

    estate.faults.clear();
    assert_eq!(require_iam(&estate).send(address).await.status, 200);
}

#[tokio::test]
async fn a_failed_item_leaves_the_rest_of_its_batch_done() {
    let estate = Estate::new();
    let address = serve(&estate.aws).await;
    estate.faults.add(Fault::new(Effect::FailItem));
    let path = format!("/targetgroups/{}/registertargets", estate.group.id);
    let reply = Request::lattice("POST", path, targets(&["10.0.0.1", "10.0.0.2"])).send(address).await.json();
    assert_eq!(column(&reply["unsuccessful"], "id"), json!(["10.0.0.1"]));
    assert_eq!(column(&estate.ok("ListTargets", json!({}))["items"], "id"), json!(["10.0.0.2"]));

    let [first, second] = [1, 2].map(|priority| estate.create("CreateRule", rule(priority)).id);
    let path = format!("/services/{}/listeners/{}/rules", estate.service.id, estate.listener.id);
    let moves = json!({"rules": [{"ruleIdentifier": first, "priority": 8}, {"ruleIdentifier": second, "priority": 9}]});
    let reply = Request::lattice("PATCH", path, moves).send(address).await.json();
    assert_eq!(column(&reply["unsuccessful"], "ruleIdentifier"), json!([first]));
    assert_eq!(column(&reply["successful"], "priority"), json!([9]));
}
