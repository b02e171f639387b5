//! The billing of tables that CloudFormation has made. They hold no items.

use serde_json::{Value, json};

use super::API;
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply};
use crate::aws::world::World;

/// `BillingMode` and `ProvisionedThroughput`, as a request or a template gives them.
pub fn settings(given: &Value) -> Result<Value, ApiError> {
    let (mode, throughput) = (given["BillingMode"].as_str().unwrap_or("PROVISIONED"), &given["ProvisionedThroughput"]);
    let throughput = match (mode, throughput.is_null()) {
        ("PROVISIONED", false) => throughput.clone(),
        ("PAY_PER_REQUEST", true) => json!({"ReadCapacityUnits": 0, "WriteCapacityUnits": 0}),
        _ => {
            return Err(ApiError::new(
                400,
                API.errors.invalid,
                "ProvisionedThroughput goes with PROVISIONED, and only with that",
            ));
        }
    };
    Ok(json!({"BillingMode": mode, "ProvisionedThroughput": throughput}))
}

pub fn describe_or_update(world: &mut World, context: &Context) -> Reply {
    let name: &str = context.input.required("TableName")?;
    let missing = || ApiError::new(400, "ResourceNotFoundException", "Requested resource not found");
    let table = world.other_tables.get_mut(name).ok_or_else(missing)?;
    let is_update = context.operation == "UpdateTable";
    if is_update {
        let mut given = context.input.value.clone();
        given["BillingMode"] = given.get("BillingMode").unwrap_or(&table["BillingMode"]).clone();
        *table = settings(&given)?;
    }
    Ok(json!({if is_update { "TableDescription" } else { "Table" }: {
        "TableName": name,
        "TableStatus": "ACTIVE",
        "BillingModeSummary": {"BillingMode": table["BillingMode"]},
        "ProvisionedThroughput": table["ProvisionedThroughput"],
    }}))
}
