//! STS: tells a caller who it is.

use serde_json::json;

use super::api::{Api, Context, ErrorCodes, Protocol, Reply};
use super::world::World;

pub const API: Api = Api {
    name: "sts",
    protocol: Protocol::Query { namespace: "https://sts.amazonaws.com/doc/2011-06-15/" },
    errors: ErrorCodes { invalid: "ValidationError", throttled: "Throttling", internal: "InternalFailure" },
    perform,
};

fn perform(_: &mut World, context: &Context) -> Reply {
    let caller = context.caller;
    match context.operation {
        "GetCallerIdentity" => {
            Ok(json!({"Account": caller.account(), "Arn": caller.arn(), "UserId": caller.principal_id()}))
        }
        other => Err(API.not_emulated(other)),
    }
}
