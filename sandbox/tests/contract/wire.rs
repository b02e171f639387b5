//! Signatures, protocols and the call log, over HTTP.

use serde_json::json;
use undrift_sandbox::aws::{Caller, VPC};

use crate::estate::Estate;
use crate::http_client::{Request, serve};

#[tokio::test]
async fn a_request_that_is_not_rightly_signed_is_not_performed() {
    let estate = Estate::new();
    let address = serve(&estate.aws).await;
    let before = estate.aws.snapshot();
    let good = || Request::lattice("POST", "/services", json!({"name": "other"}));
    for (request, error) in [
        (Request { keys: None, ..good() }, (403, "MissingAuthenticationTokenException")),
        (Request { keys: Some(("UNKNOWN", "secret")), ..good() }, (403, "UnrecognizedClientException")),
        (Request { keys: Some((Caller::Root.access_key(), "wrong")), ..good() }, (403, "InvalidSignatureException")),
        (Request { region: "eu-west-1", ..good() }, (400, "UnknownOperationException")),
        (Request { service: "s3", ..good() }, (400, "UnknownOperationException")),
    ] {
        assert_eq!(request.send(address).await.error(), error);
    }
    assert_eq!(estate.aws.snapshot(), before);
    assert_eq!(good().send(address).await.status, 201);
}

#[tokio::test]
async fn arns_and_lists_are_decoded_from_the_url_and_the_call_is_logged() {
    let estate = Estate::new();
    let address = serve(&estate.aws).await;
    estate.ok("TagResource", json!({"tags": {"a/b c": "", "z": "", "kept": ""}}));
    let path = format!("/tags/{}", estate.service.arn.replace(':', "%3A").replace('/', "%2F"));
    Request::lattice("DELETE", format!("{path}?tagKeys=z&tagKeys=a%2Fb%20c"), "").send(address).await;
    assert_eq!(Request::lattice("GET", path, "").send(address).await.json(), json!({"tags": {"kept": ""}}));

    let log = Request { keys: None, ..Request::lattice("GET", "/_sandbox/calls", "") }.send(address).await.json();
    assert!(
        log.as_array().unwrap().ends_with(&[
            json!({"service": "vpc-lattice", "operation": "UntagResource", "caller": "undrift", "write": true}),
            json!({"service": "vpc-lattice", "operation": "ListTagsForResource", "caller": "undrift", "write": false}),
        ]),
        "{log}"
    );
}

#[tokio::test]
async fn errors_have_the_members_of_the_model() {
    let estate = Estate::new();
    let address = serve(&estate.aws).await;
    let create = |body| Request::lattice("POST", "/services", body);
    for (request, error, member, value) in [
        (create(json!({"name": "cart"})), (409, "ConflictException"), "resourceId", &*estate.service.id),
        (create(json!({})), (400, "ValidationException"), "reason", "fieldValidationFailed"),
        (
            Request::lattice("GET", "/services/svc-00000000000000000", ""),
            (404, "ResourceNotFoundException"),
            "resourceType",
            "SERVICE",
        ),
        (create(json!([])), (400, "SerializationException"), "__type", "SerializationException"),
    ] {
        let response = request.send(address).await;
        assert_eq!((response.error(), response.json()[member].as_str()), (error, Some(value)));
    }
}

#[tokio::test]
async fn sts_answers_in_xml_even_when_it_refuses() {
    let address = serve(&Estate::new().aws).await;
    let request = Request { service: "sts", ..Request::lattice("POST", "/", "Action=GetCallerIdentity") };
    let body = request.clone().send(address).await.body;
    assert!(body.contains(&format!("<Arn>{}</Arn>", Caller::Undrift.arn())), "{body}");
    let body = Request { keys: Some(("UNKNOWN", "secret")), ..request }.send(address).await.body;
    assert!(body.starts_with("<ErrorResponse"), "{body}");
}

#[tokio::test]
async fn eks_describes_the_cluster_once_it_has_an_endpoint() {
    let aws = Estate::new().aws;
    let address = serve(&aws).await;
    let describe =
        |name| Request { service: "eks", ..Request::lattice("GET", format!("/clusters/{name}"), "") }.send(address);
    assert_eq!(describe("other").await.error(), (404, "ResourceNotFoundException"));
    assert_eq!(describe("sandbox").await.json()["cluster"]["status"], "CREATING");
    aws.set_cluster_endpoint("sandbox", "https://127.0.0.1:6443", "PEM");
    let cluster = &describe("sandbox").await.json()["cluster"];
    assert_eq!(
        json!([cluster["endpoint"], cluster["certificateAuthority"]["data"], cluster["resourcesVpcConfig"]["vpcId"]]),
        json!(["https://127.0.0.1:6443", "UEVN", VPC]),
    );
}
