//! Drift detection.

use serde_json::{Value, json};

use super::resources::{Resource, identifier_key};
use super::{CloudFormation, invalid};
use crate::aws::api::{Context, Reply};
use crate::aws::world::World;

/// The path, the expected value and the actual one of each leaf that differs.
pub fn differences(path: &str, expected: &Value, actual: &Value) -> Vec<[String; 3]> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match expected.as_object().filter(|_| actual.is_object()) {
        Some(members) => {
            members.iter().flat_map(|(name, it)| differences(&format!("{path}/{name}"), it, &actual[name])).collect()
        }
        None => {
            Vec::from_iter((text(expected) != text(actual)).then(|| [path.to_owned(), text(expected), text(actual)]))
        }
    }
}

/// `Err` is why it could not be checked.
fn check(stack: &str, name: &str, resource: &Resource, world: &mut World, context: &Context) -> Result<Value, String> {
    if context.granted.is_some_and(|granted| !granted.contains(resource.read_action())) {
        return Err(format!(
            "Failed to detect drift on resource [{name}]: not authorized to perform {}",
            resource.read_action()
        ));
    }
    let actual = resource.actual(world, context);
    let found = actual.iter().flat_map(|actual| differences("", &resource.properties, actual));
    let listed = Vec::from_iter(found.map(|[path, expected, actual]| {
        json!({"PropertyPath": path, "ExpectedValue": expected, "ActualValue": actual, "DifferenceType": "NOT_EQUAL"})
    }));
    Ok(json!({
        "StackId": stack,
        "LogicalResourceId": name,
        "PhysicalResourceId": resource.physical_id,
        "ResourceType": resource.kind,
        "ExpectedProperties": resource.properties.to_string(),
        "StackResourceDriftStatus": if actual.is_none() { "DELETED" } else if listed.is_empty() { "IN_SYNC" } else { "MODIFIED" },
        "ActualProperties": actual.map(|it| it.to_string()),
        "PropertyDifferences": listed,
        "Timestamp": context.now.timestamp().to_string(),
    }))
}

impl CloudFormation {
    /// Unknown: what a resource that a run fails on is listed as. Here it keeps its earlier result.
    pub(super) fn detect(&mut self, world: &mut World, context: &Context) -> Reply {
        let position = self.position(context)?;
        let (stack, mut failure) = (&mut self.stacks[position], None);
        stack.check_not_in_progress(context.now)?;
        for (name, resource) in stack.resources.iter().filter(|(_, it)| identifier_key(&it.kind).is_some()) {
            match check(&stack.id, name, resource, world, context) {
                Ok(result) => _ = stack.drifts.insert(name.clone(), result),
                Err(reason) => failure = Some(reason),
            }
        }
        let has_drifted = stack.drifts.values().any(|it| it["StackResourceDriftStatus"] != "IN_SYNC");
        let id = self.mint.uuid();
        let status = json!({
            "StackId": stack.id,
            "StackDriftDetectionId": id,
            "StackDriftStatus": if has_drifted { "DRIFTED" } else { "IN_SYNC" },
            "DetectionStatus": if failure.is_some() { "DETECTION_FAILED" } else { "DETECTION_COMPLETE" },
            "DetectionStatusReason": failure,
            "Timestamp": context.now.timestamp().to_string(),
        });
        self.detections.insert(id.clone(), (status, context.transition_end()));
        Ok(json!({"StackDriftDetectionId": id}))
    }

    pub(super) fn detection(&self, context: &Context) -> Reply {
        let id: &str = context.input.required("StackDriftDetectionId")?;
        let (mut status, ends) = self.detections.get(id).cloned().ok_or_else(|| invalid("No such detection"))?;
        if context.now < ends {
            status["DetectionStatus"] = "DETECTION_IN_PROGRESS".into();
            (status["StackDriftStatus"], status["DetectionStatusReason"]) = (Value::Null, Value::Null);
        }
        Ok(status)
    }

    pub(super) fn detect_one(&mut self, world: &mut World, context: &Context) -> Reply {
        let (position, name): (_, &str) = (self.position(context)?, context.input.required("LogicalResourceId")?);
        let stack = &mut self.stacks[position];
        stack.check_not_in_progress(context.now)?;
        let resource = stack.resources.get(name).filter(|it| identifier_key(&it.kind).is_some());
        let resource = resource.ok_or_else(|| invalid(format!("Drift detection is not supported for {name}")))?;
        let result = check(&stack.id, name, resource, world, context).map_err(invalid)?;
        stack.drifts.insert(name.to_owned(), result.clone());
        Ok(json!({"StackResourceDrift": result}))
    }
}
