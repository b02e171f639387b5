//! Auth policies and certificates.

use serde_json::json;
use undrift_sandbox::aws::Caller;

use crate::estate::{Estate, column};

#[test]
fn an_auth_policy_comes_back_compact_and_is_active_only_under_iam() {
    let estate = Estate::new();
    let read = || estate.ok("GetAuthPolicy", json!({}));
    assert_eq!(read(), json!({}), "a missing policy is not a 404");

    estate.ok("PutAuthPolicy", json!({"policy": "{\n  \"Version\": \"a \\\" b\\\\\",\n\t\"Statement\": [ ]\n}\n"}));
    assert_eq!(read()["policy"], r#"{"Version":"a \" b\\","Statement":[]}"#);
    assert_eq!(read()["state"], "Inactive");
    estate.ok("UpdateService", json!({"authType": "AWS_IAM"}));
    assert_eq!(read()["state"], "Active");

    estate.ok("DeleteAuthPolicy", json!({}));
    assert_eq!(read(), json!({}));
    assert_eq!(estate.ok("GetService", json!({}))["authType"], "AWS_IAM");
}

#[test]
fn a_certificate_cannot_be_deleted_while_a_service_has_it() {
    let estate = Estate::new();
    let acm = |operation, input| estate.aws.call(Caller::Operator, "acm", operation, input);
    let issued = || {
        acm("ListCertificates", json!({"CertificateStatuses": ["ISSUED"]})).unwrap()["CertificateSummaryList"].clone()
    };
    let request = json!({"DomainName": "example.com", "SubjectAlternativeNames": ["*.example.com"]});
    let certificate = acm("RequestCertificate", request).unwrap();
    assert_eq!(column(&issued(), "SubjectAlternativeNameSummaries"), json!([["example.com", "*.example.com"]]));

    estate.ok("UpdateService", json!({"certificateArn": certificate["CertificateArn"]}));
    assert_eq!(acm("DeleteCertificate", certificate.clone()).unwrap_err().code, "ResourceInUseException");
    assert_eq!(estate.ok("UpdateService", json!({"certificateArn": ""})).get("certificateArn"), None);
    acm("DeleteCertificate", certificate).unwrap();
    assert_eq!(issued(), json!([]));
}
