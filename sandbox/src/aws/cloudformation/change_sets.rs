//! Change sets that update, import or revert drift.

use serde_json::{Value, json};

use super::drift::differences;
use super::resources::{Resource, identifier_key};
use super::stack::Stack;
use super::{API, CloudFormation, invalid};
use crate::aws::api::{Context, Reply};
use crate::aws::clock::Time;
use crate::aws::world::World;
use crate::aws::{ACCOUNT, ApiError, REGION};

#[derive(Clone)]
pub struct ChangeSet {
    id: String,
    name: String,
    next: Stack,
    /// Each is a `ResourceChange`.
    changes: Vec<Value>,
    is_empty: bool,
    ready_at: Time,
}

impl ChangeSet {
    pub fn describe(&self, context: &Context) -> Value {
        let (status, changes) = match (context.now < self.ready_at, self.is_empty) {
            (true, _) => ("CREATE_IN_PROGRESS", &[][..]),
            (false, true) => ("FAILED", &[][..]),
            (false, false) => ("CREATE_COMPLETE", &self.changes[..]),
        };
        json!({
            "ChangeSetId": self.id,
            "ChangeSetName": self.name,
            "StackId": self.next.id,
            "Status": status,
            "StatusReason": (status == "FAILED").then_some("The submitted information didn't contain changes"),
            "Changes": Vec::from_iter(changes.iter().map(|it| json!({"Type": "Resource", "ResourceChange": it}))),
        })
    }
}

fn change(action: &str, name: &str, resource: &Resource) -> Value {
    json!({"Action": action, "LogicalResourceId": name, "ResourceType": resource.kind})
}

fn modification(name: &str, before: &Resource, after: &Resource) -> Option<Value> {
    let found = differences("/Properties", &after.properties, &before.properties);
    let lost = differences("", &before.properties, &after.properties);
    let details = found.iter().map(|[path, after, before]| {
        json!({"Target": {"Attribute": "Properties", "Path": path, "BeforeValue": before, "AfterValue": after}})
    });
    let mut modification = change("Modify", name, after);
    modification["Replacement"] = if before.is_replaced_by(after) { "True" } else { "False" }.into();
    modification["Details"] = details.collect();
    (!found.is_empty() || !lost.is_empty() || before.policies != after.policies).then_some(modification)
}

impl CloudFormation {
    pub(super) fn change_set(&self, context: &Context) -> Result<usize, ApiError> {
        let (name, stack): (&str, _) = (context.input.required("ChangeSetName")?, self.named(context).ok());
        let is_it =
            |it: &ChangeSet| it.id == name || (it.name == name && stack.is_some_and(|stack| stack.id == it.next.id));
        let missing = || ApiError::new(404, "ChangeSetNotFound", format!("ChangeSet [{name}] does not exist"));
        self.change_sets.iter().position(is_it).ok_or_else(missing)
    }

    pub(super) fn propose(&mut self, world: &mut World, context: &Context) -> Reply {
        let (stack, input) = (self.named(context)?, context.input.value);
        stack.check_not_in_progress(context.now)?;
        let mut next = stack.revised_by(context)?;
        let is_import = input["ChangeSetType"] == "IMPORT";
        next.operation = if is_import { "IMPORT" } else { "UPDATE" };
        for import in input["ResourcesToImport"].as_array().into_iter().flatten() {
            self.import(&mut next, import, world, context)?;
        }
        next.evaluate()?;

        let mut changes = Vec::new();
        for (name, after) in &next.resources {
            let Some(mut before) = stack.resources.get(name).cloned() else {
                changes.push(change(if after.physical_id.is_empty() { "Add" } else { "Import" }, name, after));
                continue;
            };
            if input["DeploymentMode"] == "REVERT_DRIFT" && identifier_key(&before.kind).is_some() {
                // Unknown: whether a deleted resource is made again. Here it is left as it is.
                before.properties = before.actual(world, context).unwrap_or(before.properties);
            }
            changes.extend(modification(name, &before, after));
        }
        for (name, gone) in stack.resources.iter().filter(|(name, _)| !next.resources.contains_key(*name)) {
            let mut removal = change("Remove", name, gone);
            removal["PolicyAction"] = if gone.is_retained() { "Retain" } else { "Delete" }.into();
            changes.push(removal);
        }
        if is_import && (changes.iter().any(|it| it["Action"] != "Import") || next.outputs != stack.outputs) {
            return Err(invalid(
                "As part of the import operation, you cannot modify or add other resources or outputs",
            ));
        }

        let (name, is_empty): (String, _) =
            (context.input.required("ChangeSetName")?, changes.is_empty() && next.outputs == stack.outputs);
        let id = format!("arn:aws:cloudformation:{REGION}:{ACCOUNT}:changeSet/{name}/{}", self.mint.uuid());
        let reply = json!({"Id": id, "StackId": next.id});
        self.change_sets.push(ChangeSet { id, name, next, changes, is_empty, ready_at: context.transition_end() });
        Ok(reply)
    }

    fn import(&self, next: &mut Stack, import: &Value, world: &mut World, context: &Context) -> Result<(), ApiError> {
        let name = import["LogicalResourceId"].as_str().unwrap_or_default();
        let resource =
            next.resources.get_mut(name).filter(|it| it.kind == import["ResourceType"] && !it.policies[0].is_null());
        let resource =
            resource.ok_or_else(|| invalid(format!("{name} must be in the template, with a DeletionPolicy")))?;
        let identifier = &import["ResourceIdentifier"]["entry"][0];
        let key = identifier_key(&resource.kind).filter(|key| identifier["key"] == *key);
        let id = key.and(identifier["value"].as_str());
        resource.physical_id = id.ok_or_else(|| invalid(format!("Invalid resource identifier for {name}")))?.to_owned();
        if resource.actual(world, context).is_none() || self.owner_of(&resource.physical_id).is_some() {
            return Err(invalid(format!("{} does not exist, or is in a stack already", resource.physical_id)));
        }
        Ok(())
    }

    pub(super) fn execute(&mut self, world: &mut World, context: &Context) -> Reply {
        let ChangeSet { mut next, changes, is_empty, ready_at, .. } =
            self.change_sets[self.change_set(context)?].clone();
        if is_empty || context.now < ready_at {
            return Err(ApiError::new(400, "InvalidChangeSetStatus", "The change set cannot be executed"));
        }
        if changes.iter().any(|change| change["Replacement"] == "True") {
            return Err(API.not_emulated("the replacement of a resource"));
        }
        let stack =
            self.stacks.iter_mut().find(|stack| stack.id == next.id).ok_or_else(|| invalid("The stack is gone"))?;
        for change in &changes {
            let name = change["LogicalResourceId"].as_str().unwrap_or_default();
            match (change["Action"].as_str(), next.resources.get_mut(name)) {
                (Some("Add"), Some(new)) => new.create(world, context, &format!("{}-{name}", stack.name))?,
                (Some("Modify"), Some(after)) if change["Details"] != json!([]) => after.update(world, context)?,
                (Some("Remove"), _) if change["PolicyAction"] == "Delete" => {
                    stack.resources[name].delete(world, context)?
                }
                _ => {}
            }
        }
        next.evaluate()?;
        next.drifts = std::mem::take(&mut stack.drifts);
        next.drifts.retain(|name, _| next.resources.contains_key(name));
        self.change_sets.retain(|other| other.next.id != next.id);
        *stack = Stack { began: context.now, ends: context.transition_end(), ..next };
        Ok(json!({}))
    }
}
