//! EKS: the clusters, their access entries, and the roles of their controllers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::api::{Api, Context, ErrorCodes, Protocol, Reply, Route};
use super::clock::Time;
use super::world::World;
use super::{ACCOUNT, ApiError, CLUSTER, Caller, REGION, VPC};

pub const API: Api = Api {
    name: "eks",
    protocol: Protocol::RestJson(&[
        Route::new("DescribeCluster", "GET", "/clusters/{name}", 200),
        Route::new("CreateAccessEntry", "POST", "/clusters/{clusterName}/access-entries", 200),
        Route::new("DescribeAccessEntry", "GET", ACCESS_ENTRY, 200),
        Route::new("UpdateAccessEntry", "POST", ACCESS_ENTRY, 200),
        Route::new("DeleteAccessEntry", "DELETE", ACCESS_ENTRY, 200),
        Route::new("ListPodIdentityAssociations", "GET", "/clusters/{clusterName}/pod-identity-associations", 200),
        Route::new(
            "DescribePodIdentityAssociation",
            "GET",
            "/clusters/{clusterName}/pod-identity-associations/{associationId}",
            200,
        ),
    ]),
    errors: ErrorCodes {
        invalid: "InvalidParameterException",
        throttled: "ThrottlingException",
        internal: "ServerException",
    },
    perform,
};

const ACCESS_ENTRY: &str = "/clusters/{clusterName}/access-entries/{principalArn}";
/// The service accounts that have the role of [`Caller::Controller`].
const POD_IDENTITIES: [[&str; 3]; 2] = [
    ["a-lattice", "aws-application-networking-system", "gateway-api-controller"],
    ["a-balancer", "kube-system", "aws-load-balancer-controller"],
];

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
    let name: &str =
        context.input.required(if context.operation == "DescribeCluster" { "name" } else { "clusterName" })?;
    if (name != CLUSTER && !world.clusters.contains_key(name)) || context.caller.account() != ACCOUNT {
        return Err(absent(format!("No cluster is named {name}")));
    }
    match context.operation {
        "DescribeCluster" => describe(world, name, context),
        "ListPodIdentityAssociations" | "DescribePodIdentityAssociation" => pod_identities(context),
        operation if operation.ends_with("AccessEntry") => access_entry(world, name, context),
        other => Err(API.not_emulated(other)),
    }
}

fn absent(message: String) -> ApiError {
    ApiError::new(404, "ResourceNotFoundException", message)
}

fn access_entry(world: &mut World, cluster: &str, Context { input, operation, options, .. }: &Context) -> Reply {
    if !options.takes_access_entries {
        let message = "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP]";
        return Err(ApiError::new(400, "InvalidRequestException", message));
    }
    let entries = world.deployment.access_entries.entry(cluster.to_owned()).or_default();
    let principal: String = input.required("principalArn")?;
    match (*operation, entries.contains_key(&principal)) {
        ("CreateAccessEntry", true) => return Err(ApiError::new(409, "ResourceInUseException", "The entry exists")),
        ("CreateAccessEntry", false) | ("UpdateAccessEntry", true) => {
            entries.insert(principal.clone(), input.or_default::<Vec<&str>>("kubernetesGroups")?.into());
        }
        (_, false) => return Err(absent(format!("No access entry is for {principal}"))),
        ("DeleteAccessEntry", true) => {
            entries.remove(&principal);
            return Ok(json!({}));
        }
        (_, true) => {}
    }
    Ok(
        json!({"accessEntry": {"clusterName": cluster, "principalArn": principal, "kubernetesGroups": entries[&principal]}}),
    )
}

fn pod_identities(Context { input, operation, .. }: &Context) -> Reply {
    let members = ["associationId", "namespace", "serviceAccount"];
    let is_asked_for =
        |values: &[&str; 3]| members.iter().zip(values).all(|(it, value)| !input.has(it) || input.value[it] == *value);
    let mut found =
        POD_IDENTITIES.into_iter().filter(is_asked_for).map(|values| Value::from_iter(members.into_iter().zip(values)));
    if *operation == "ListPodIdentityAssociations" {
        return Ok(json!({"associations": Vec::from_iter(found)}));
    }
    let mut association = found.next().ok_or_else(|| absent("No association has that id".to_owned()))?;
    association["roleArn"] = Caller::Controller.role_arn().into();
    Ok(json!({"association": association}))
}

fn describe(world: &World, name: &str, context: &Context) -> Reply {
    let mut cluster = json!({
        "name": name,
        "arn": format!("arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{name}"),
        "createdAt": Time::LONG_AGO.epoch_seconds(),
        "status": "CREATING",
        "resourcesVpcConfig": {"vpcId": VPC, "endpointPublicAccess": true, "endpointPrivateAccess": false},
        "accessConfig": {"authenticationMode": if context.options.takes_access_entries { "API" } else { "CONFIG_MAP" }},
    });
    if let Some(endpoint) = world.clusters.get(name) {
        cluster["status"] = "ACTIVE".into();
        cluster["endpoint"] = endpoint.url.as_str().into();
        cluster["certificateAuthority"] = json!({"data": endpoint.certificate_data});
    }
    Ok(json!({"cluster": cluster}))
}
