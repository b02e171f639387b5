//! CloudTrail records, in the envelope that EventBridge delivers them in.

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::api::{Api, Reply};
use super::clock::Time;
use super::{ACCOUNT, Caller, REGION, wire};

#[derive(Clone)]
pub struct Record {
    service: &'static str,
    region: String,
    version: Option<&'static str>,
    name: String,
    body: Body,
    /// The AWS service that made the call on a caller's behalf. It is logged instead of that caller.
    pub by: Option<Caller>,
}

#[derive(Clone)]
enum Body {
    ApiCall {
        request: Value,
        reply: Reply,
    },
    /// What a service writes to our trail when another account acts on a resource of ours.
    ServiceEvent {
        resource_type: &'static str,
        resource_arn: String,
    },
}

impl Record {
    pub fn api_call(api: &Api, operation: &str, mut request: Value, reply: Reply) -> Record {
        // Unknown for Lattice, but other REST services log path labels as they were sent.
        if let Some(route) = api.route(operation) {
            route.rewrite_labels(&mut request, wire::uri_encode);
        }
        Record {
            service: api.name,
            region: api.region().to_owned(),
            version: None,
            name: operation.to_owned(),
            body: Body::ApiCall { request, reply },
            by: None,
        }
    }

    pub fn service_event(api: &Api, name: String, resource_type: &'static str, resource_arn: String) -> Record {
        Record {
            service: api.name,
            region: api.region().to_owned(),
            version: None,
            name,
            body: Body::ServiceEvent { resource_type, resource_arn },
            by: None,
        }
    }

    pub fn in_region(self, region: &str) -> Record {
        Record { region: region.to_owned(), ..self }
    }

    /// For a service that logs the version of its API.
    pub fn of_version(self, version: &'static str) -> Record {
        Record { version: Some(version), ..self }
    }

    pub fn into_event(self, caller: Caller, now: Time) -> Value {
        let (caller, time) = (self.by.unwrap_or(caller), now.whole_seconds().iso());
        let source = format!("{}.amazonaws.com", self.service);
        let (detail_type, mut detail) = match self.body {
            Body::ApiCall { request, reply } => ("AWS API Call via CloudTrail", api_call(caller, request, reply)),
            Body::ServiceEvent { resource_type, resource_arn } => {
                let detail = json!({
                    "eventType": "AwsServiceEvent",
                    "userIdentity": {"type": "Unknown"},
                    "sourceIPAddress": source,
                    "userAgent": source,
                    "requestParameters": null,
                    "responseElements": null,
                    "additionalEventData": {"callerAccountId": caller.account()},
                    "resources": [{
                        "accountId": resource_arn.split(':').nth(4),
                        "type": resource_type,
                        "ARN": resource_arn,
                    }],
                });
                ("AWS Service Event via CloudTrail", detail)
            }
        };
        detail["eventVersion"] = "1.08".into();
        detail["eventTime"] = time.as_str().into();
        detail["eventSource"] = source.into();
        detail["eventName"] = self.name.into();
        detail["awsRegion"] = self.region.as_str().into();
        if let Some(version) = self.version {
            detail["apiVersion"] = version.into();
        }
        detail["requestID"] = Uuid::new_v4().to_string().into();
        detail["eventID"] = Uuid::new_v4().to_string().into();
        detail["readOnly"] = false.into();
        detail["managementEvent"] = true.into();
        detail["recipientAccountId"] = ACCOUNT.into();
        detail["eventCategory"] = "Management".into();
        json!({
            "version": "0",
            "id": Uuid::new_v4().to_string(),
            "detail-type": detail_type,
            "source": format!("aws.{}", self.service),
            "account": ACCOUNT,
            "time": time,
            "region": self.region,
            "resources": [],
            "detail": detail,
        })
    }
}

/// A request or a reply as most services log it: members start in lower case, and dates are US-style text.
pub fn in_lower_camel_case(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(in_lower_camel_case).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| logged_member(name, member)).collect(),
        scalar => scalar.clone(),
    }
}

fn logged_member(name: &str, value: &Value) -> (String, Value) {
    let mut lowered = name.to_owned();
    if let Some(first) = lowered.get_mut(..1) {
        first.make_ascii_lowercase();
    }
    let in_seconds = value.as_f64().and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
    match in_seconds.or_else(|| value.as_str()?.parse().ok()).filter(|_| name.ends_with("Time")) {
        Some(time) => (lowered, time.strftime("%b %-d, %Y %-I:%M:%S %p").to_string().into()),
        None if name == "ClientSecret" => (lowered, "HIDDEN_DUE_TO_SECURITY_REASONS".into()),
        None => (lowered, in_lower_camel_case(value)),
    }
}

const CLOUDFORMATION: &str = "cloudformation.amazonaws.com";

fn api_call(caller: Caller, request: Value, reply: Reply) -> Value {
    let (address, agent) = match caller {
        Caller::CloudFormation => (CLOUDFORMATION, CLOUDFORMATION),
        Caller::Undrift => ("192.0.2.20", "aws-sdk-rust"),
        Caller::Controller | Caller::OtherController => ("192.0.2.30", "aws-sdk-go-v2"),
        _ => ("192.0.2.10", "aws-cli"),
    };
    let mut detail = json!({
        "eventType": "AwsApiCall",
        "userIdentity": user_identity(caller),
        "sourceIPAddress": address,
        "userAgent": agent,
        "requestParameters": request,
        "responseElements": null,
    });
    match reply {
        Ok(reply) if reply == json!({}) => {}
        Ok(reply) => detail["responseElements"] = reply,
        Err(error) => {
            detail["errorCode"] = error.code.into();
            detail["errorMessage"] = error.message.into();
        }
    }
    detail
}

fn user_identity(caller: Caller) -> Value {
    let account = caller.account();
    if caller == Caller::IdentityCenter {
        return json!({
            "type": "IdentityCenterUser",
            "accountId": account,
            "onBehalfOf": {
                "userId": caller.principal_id(),
                "identityStoreArn": format!("arn:aws:identitystore::{account}:identitystore/d-9067642ac7"),
            },
        });
    }

    let mut identity = json!({
        "principalId": caller.principal_id(),
        "arn": caller.arn(),
        "accountId": account,
        "accessKeyId": caller.access_key(),
    });
    if let Some(session) = caller.session() {
        identity["type"] = "AssumedRole".into();
        identity["sessionContext"] = json!({
            "sessionIssuer": {
                "type": "Role",
                "principalId": caller.role_id(),
                "arn": caller.role_arn(),
                "accountId": account,
                "userName": session.role,
            },
            "webIdFederationData": {},
            "attributes": {"creationDate": Time::LONG_AGO.iso(), "mfaAuthenticated": "false"},
        });
    }
    match caller {
        Caller::Root => identity["type"] = "Root".into(),
        Caller::IamUser => {
            identity["type"] = "IAMUser".into();
            identity["userName"] = Caller::IAM_USER_NAME.into();
        }
        Caller::CloudFormation => identity["invokedBy"] = CLOUDFORMATION.into(),
        Caller::Controller => {
            let provider = format!("arn:aws:iam::{account}:oidc-provider/oidc.eks.{REGION}.amazonaws.com/id/SANDBOX");
            identity["sessionContext"]["webIdFederationData"] =
                json!({"federatedProvider": provider, "attributes": {}});
        }
        _ => {}
    }
    identity
}
