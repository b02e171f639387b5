//! EKS: describes the one cluster.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::api::{Api, Context, ErrorCodes, Protocol, Reply, Route};
use super::clock::Time;
use super::world::World;
use super::{ACCOUNT, ApiError, CLUSTER, REGION, VPC};

pub const API: Api = Api {
    name: "eks",
    protocol: Protocol::RestJson(&[Route::new("DescribeCluster", "GET", "/clusters/{name}", 200)]),
    errors: ErrorCodes {
        invalid: "InvalidParameterException",
        throttled: "ThrottlingException",
        internal: "ServerException",
    },
    perform,
};

#[derive(Clone)]
pub struct Endpoint {
    url: String,
    certificate_data: String,
}

impl Endpoint {
    pub fn new(url: &str, ca_pem: &str) -> Endpoint {
        Endpoint { url: url.to_owned(), certificate_data: STANDARD.encode(ca_pem) }
    }
}

fn perform(world: &mut World, context: &Context) -> Reply {
    if context.operation != "DescribeCluster" {
        return Err(API.not_emulated(context.operation));
    }
    let name: &str = context.input.required("name")?;
    if name != CLUSTER || context.caller.account() != ACCOUNT {
        return Err(ApiError::new(404, "ResourceNotFoundException", format!("No cluster is named {name}")));
    }
    let mut cluster = json!({
        "name": CLUSTER,
        "arn": format!("arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{CLUSTER}"),
        "createdAt": Time::LONG_AGO.epoch_seconds(),
        "status": "CREATING",
        "resourcesVpcConfig": {"vpcId": VPC, "endpointPublicAccess": true, "endpointPrivateAccess": false},
        "accessConfig": {"authenticationMode": "API"},
    });
    if let Some(endpoint) = &world.cluster {
        cluster["status"] = "ACTIVE".into();
        cluster["endpoint"] = endpoint.url.as_str().into();
        cluster["certificateAuthority"] = json!({"data": endpoint.certificate_data});
    }
    Ok(json!({"cluster": cluster}))
}
