//! CloudTrail events, and errors and faults over HTTP.

use serde_json::{Value, json};
use undrift_sandbox::faults::{Effect, Fault};

use super::{Edge, endpoint};
use crate::http_client::{Request, serve};

#[test]
fn mutations_are_recorded_in_lower_camel_case() {
    let edge = Edge::new();
    let mut events = edge.aws.subscribe();
    edge.status();
    edge.ok("AddEndpoints", endpoint("net/api", json!({"ClientIPPreservationEnabled": true})));
    edge.ok("UpdateAccelerator", json!({}));
    edge.call("DeleteListener", json!({})).unwrap_err();
    edge.ok("DeleteEndpointGroup", json!({}));

    let us_style = regex::Regex::new(r"^[A-Z][a-z]{2} [1-9]\d?, \d{4} [1-9]\d?:\d\d:\d\d [AP]M$").unwrap();
    for (name, pointer, expected) in [
        ("AddEndpoints", "/requestParameters/endpointConfigurations/0/clientIPPreservationEnabled", json!(true)),
        ("UpdateAccelerator", "/responseElements/accelerator/acceleratorArn", json!(edge.accelerator)),
        ("DeleteListener", "/errorCode", json!("AssociatedEndpointGroupFoundException")),
        ("DeleteEndpointGroup", "/responseElements", Value::Null),
    ] {
        let event = events.try_recv().unwrap();
        let detail = &event["detail"];
        assert_eq!(
            json!([event["source"], event["region"], detail["eventSource"], detail["eventName"]]),
            json!(["aws.globalaccelerator", "us-west-2", "globalaccelerator.amazonaws.com", name]),
        );
        assert_eq!(detail.pointer(pointer), Some(&expected));
        if let Some(time) = detail.pointer("/responseElements/accelerator/createdTime") {
            assert!(us_style.is_match(time.as_str().unwrap()), "{time}");
        }
    }
    assert!(events.is_empty());
}

#[tokio::test]
async fn it_answers_in_one_region_and_has_its_own_error_codes() {
    let edge = Edge::new();
    let address = serve(&edge.aws).await;
    let rename = Request {
        service: "globalaccelerator",
        region: "us-west-2",
        target: "GlobalAccelerator_V20180706.UpdateAccelerator",
        ..Request::lattice("POST", "/", json!({"AcceleratorArn": edge.accelerator, "Name": "other"}))
    };
    let before = edge.aws.snapshot();
    assert_eq!(Request { region: undrift_sandbox::aws::REGION, ..rename.clone() }.send(address).await.status, 400);
    for (injected, status, code) in [
        (402, 400, "LimitExceededException"),
        (409, 400, "TransactionInProgressException"),
        (429, 400, "ThrottlingException"),
        (500, 500, "InternalServiceErrorException"),
    ] {
        edge.faults.add(Fault::new(Effect::Error(injected)).service("globalaccelerator").times(1));
        let response = rename.clone().send(address).await;
        assert_eq!((response.status, response.json()["__type"].as_str()), (status, Some(code)));
        assert!(response.json()["Message"].is_string());
    }
    edge.faults.add(Fault::new(Effect::Ignore).times(1));
    assert_eq!(rename.send(address).await.json()["Accelerator"]["Name"], "other");
    assert_eq!(edge.aws.snapshot(), before);
    let call = edge.aws.calls().pop().unwrap();
    assert_eq!((&*call.service, &*call.operation, call.write), ("globalaccelerator", "UpdateAccelerator", true));
}
