//! Lambda: the function's variables, and who may invoke it. `Invoke` is served beside the function itself.

use serde_json::{Value, json};

use crate::aws::ApiError;
use crate::aws::api::{Api, Context, ErrorCodes, Protocol, Reply, Route};
use crate::aws::world::World;
use crate::function;

pub const API: Api = Api {
    name: "lambda",
    protocol: Protocol::RestJson(&[
        Route::new("GetFunctionConfiguration", "GET", "/2015-03-31/functions/{FunctionName}/configuration", 200),
        Route::new("GetPolicy", "GET", "/2015-03-31/functions/{FunctionName}/policy", 200),
        Route::new("AddPermission", "POST", "/2015-03-31/functions/{FunctionName}/policy", 201),
        Route::new("RemovePermission", "DELETE", "/2015-03-31/functions/{FunctionName}/policy/{StatementId}", 204),
    ]),
    errors: ErrorCodes {
        invalid: "InvalidParameterValueException",
        throttled: "TooManyRequestsException",
        internal: "ServiceException",
    },
    perform,
};

fn perform(world: &mut World, context: &Context) -> Reply {
    let (deployment, input) = (&mut world.deployment, context.input);
    let absent = || ApiError::new(404, "ResourceNotFoundException", "The resource you requested does not exist.");
    function::check_name(input.required("FunctionName")?)?;
    match context.operation {
        "GetFunctionConfiguration" => Ok(json!({
            "FunctionName": function::NAME,
            "FunctionArn": function::arn(),
            "Environment": {"Variables": deployment.variables},
        })),
        "GetPolicy" if deployment.invokers.is_empty() => Err(absent()),
        "GetPolicy" => {
            let statements = Vec::from_iter(deployment.invokers.iter().map(|(id, rule)| statement(id, rule)));
            Ok(
                json!({"Policy": json!({"Version": "2012-10-17", "Id": "default", "Statement": statements}).to_string()}),
            )
        }
        "AddPermission" => {
            let (id, rule): (&str, &str) = (input.required("StatementId")?, input.required("SourceArn")?);
            if deployment.invokers.contains_key(id) {
                return Err(ApiError::new(
                    409,
                    "ResourceConflictException",
                    format!("The statement id ({id}) already exists"),
                ));
            }
            deployment.invokers.insert(id.to_owned(), rule.to_owned());
            Ok(json!({"Statement": statement(id, rule).to_string()}))
        }
        "RemovePermission" => {
            deployment.invokers.remove(input.required::<&str>("StatementId")?).map(|_| json!({})).ok_or_else(absent)
        }
        other => Err(API.not_emulated(other)),
    }
}

fn statement(id: &str, rule: &str) -> Value {
    json!({
        "Sid": id,
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "lambda:InvokeFunction",
        "Resource": function::arn(),
        "Condition": {"ArnLike": {"AWS:SourceArn": rule}},
    })
}
