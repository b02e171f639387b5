//! CloudTrail's own API, for the account's one trail.

use serde_json::{Value, json};

use crate::aws::api::{Api, Context, ErrorCodes, Protocol, Reply};
use crate::aws::world::World;
use crate::aws::{ACCOUNT, ApiError, REGION};

pub const API: Api = Api {
    name: "cloudtrail",
    protocol: Protocol::Json { content_type: "application/x-amz-json-1.1" },
    errors: ErrorCodes {
        invalid: "InvalidParameterException",
        throttled: "ThrottlingException",
        internal: "InternalFailure",
    },
    perform,
};

const NAME: &str = "management";

#[derive(Clone)]
pub struct Trail {
    is_logging: bool,
    is_multi_region: bool,
    selectors: Vec<Value>,
}

impl Default for Trail {
    fn default() -> Trail {
        let selector = json!({"ReadWriteType": "All", "IncludeManagementEvents": true});
        Trail { is_logging: true, is_multi_region: true, selectors: vec![selector] }
    }
}

impl Trail {
    pub fn logs_writes_in(&self, region: &str) -> bool {
        let takes_writes = |it: &Value| it["ReadWriteType"] != "ReadOnly" && it["IncludeManagementEvents"] != false;
        self.is_logging && self.covers(region) && self.selectors.iter().any(takes_writes)
    }

    fn covers(&self, region: &str) -> bool {
        self.is_multi_region || region == REGION
    }
}

fn perform(world: &mut World, context: &Context) -> Reply {
    if context.operation == "LookupEvents" {
        return world.event_history.look_up(context);
    }
    let (trail, input, operation) = (&mut world.deployment.trail, context.input, context.operation);
    let arn = format!("arn:aws:cloudtrail:{REGION}:{ACCOUNT}:trail/{NAME}");
    let described = |trail: &Trail| json!({"Name": NAME, "TrailARN": arn, "HomeRegion": REGION, "IsMultiRegionTrail": trail.is_multi_region});
    if operation == "DescribeTrails" {
        return Ok(json!({"trailList": Vec::from_iter(trail.covers(context.region).then(|| described(trail)))}));
    }
    let name: &str = input.required(if operation.ends_with("EventSelectors") { "TrailName" } else { "Name" })?;
    if !trail.covers(context.region) || (name != arn && (name != NAME || context.region != REGION)) {
        return Err(ApiError::new(400, "TrailNotFoundException", format!("Unknown trail: {name}")));
    }
    if context.region != REGION && !operation.starts_with("Get") {
        return Err(ApiError::new(400, "InvalidHomeRegionException", format!("The trail's home Region is {REGION}")));
    }
    Ok(match operation {
        "GetTrailStatus" => json!({"IsLogging": trail.is_logging}),
        "GetEventSelectors" => json!({"TrailARN": arn, "EventSelectors": trail.selectors}),
        "PutEventSelectors" => {
            trail.selectors = input.present("EventSelectors", input.list("EventSelectors", 1..=5)?)?;
            json!({"TrailARN": arn, "EventSelectors": trail.selectors})
        }
        "StartLogging" | "StopLogging" => {
            trail.is_logging = operation == "StartLogging";
            json!({})
        }
        "UpdateTrail" => {
            trail.is_multi_region = input.optional("IsMultiRegionTrail")?.unwrap_or(trail.is_multi_region);
            described(trail)
        }
        _ => return Err(API.not_emulated(operation)),
    })
}
