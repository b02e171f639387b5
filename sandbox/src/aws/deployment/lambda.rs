//! Lambda: the function's variables, and who may invoke it. `Invoke` is served beside the function itself.

use serde_json::{Value, json};

use crate::aws::api::{Api, Context, ErrorCodes, Protocol, Reply, Route};
use crate::aws::world::World;
use crate::aws::{ACCOUNT, ApiError, REGION};

pub const FUNCTION_NAME: &str = "undrift";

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

pub fn check_function_name(name: &str) -> Result<(), ApiError> {
    let unqualified = name.strip_suffix(":$LATEST").unwrap_or(name);
    if [FUNCTION_NAME, &format!("{ACCOUNT}:function:{FUNCTION_NAME}"), &function_arn()].contains(&unqualified) {
        return Ok(());
    }
    let message = format!("Function not found: {name}. The sandbox's function is named {FUNCTION_NAME}");
    Err(ApiError::new(404, "ResourceNotFoundException", message))
}

pub fn function_arn() -> String {
    format!("arn:aws:lambda:{REGION}:{ACCOUNT}:function:{FUNCTION_NAME}")
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let (deployment, input) = (&mut world.deployment, context.input);
    let absent = || ApiError::new(404, "ResourceNotFoundException", "The resource you requested does not exist.");
    check_function_name(input.required("FunctionName")?)?;
    match context.operation {
        "GetFunctionConfiguration" => Ok(json!({
            "FunctionName": FUNCTION_NAME,
            "FunctionArn": function_arn(),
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
        "Resource": function_arn(),
        "Condition": {"ArnLike": {"AWS:SourceArn": rule}},
    })
}
