//! A call as CloudTrail logs it for this service.

use super::API;
use crate::aws::api::{Context, Reply};
use crate::aws::trail::{Record, in_lower_camel_case};

pub fn record(context: &Context, reply: Reply) -> Record {
    let request = in_lower_camel_case(context.input.value);
    Record::api_call(&API, context.operation, request, reply.map(|reply| in_lower_camel_case(&reply)))
}
