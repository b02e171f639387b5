//! A stack, and the resources and outputs that its template evaluates to.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::resources::{self, Resource};
use super::{CloudFormation, invalid, pairs};
use crate::aws::api::{Context, Reply};
use crate::aws::clock::Time;
use crate::aws::world::World;
use crate::aws::{ACCOUNT, ApiError, REGION};
use crate::template;

#[derive(Clone)]
pub struct Stack {
    pub id: String,
    pub name: String,
    pub template: String,
    pub parameters: BTreeMap<String, String>,
    pub resources: BTreeMap<String, Resource>,
    pub outputs: BTreeMap<String, String>,
    /// The latest result for each resource that has ever been checked.
    pub drifts: BTreeMap<String, Value>,
    /// `CREATE`, `UPDATE` or `IMPORT`.
    pub operation: &'static str,
    pub began: Time,
    pub ends: Time,
}

impl Stack {
    pub fn status(&self, now: Time) -> String {
        format!("{}_{}", self.operation, if now < self.ends { "IN_PROGRESS" } else { "COMPLETE" })
    }

    pub fn check_not_in_progress(&self, now: Time) -> Result<(), ApiError> {
        if now < self.ends {
            Err(invalid(format!("Stack {} is in {} state", self.name, self.status(now))))
        } else {
            Ok(())
        }
    }

    pub fn describe(&self, now: Time) -> Value {
        json!({
            "StackId": self.id,
            "StackName": self.name,
            "StackStatus": self.status(now),
            "CreationTime": Time::LONG_AGO.iso(),
            "LastUpdatedTime": (self.operation != "CREATE").then(|| self.began.timestamp().to_string()),
            "Parameters": pairs("Parameter", &self.parameters),
            "Outputs": pairs("Output", &self.outputs),
        })
    }

    pub fn listing(&self) -> Value {
        let listed = |(name, resource): (&String, &Resource)| {
            let drift = self.drifts.get(name).map_or(json!("NOT_CHECKED"), |it| it["StackResourceDriftStatus"].clone());
            json!({
                "StackName": self.name,
                "StackId": self.id,
                "LogicalResourceId": name,
                "PhysicalResourceId": resource.physical_id,
                "ResourceType": resource.kind,
                "ResourceStatus": "CREATE_COMPLETE",
                "Timestamp": self.began.iso(),
                "LastUpdatedTimestamp": self.began.iso(),
                "DriftInformation": {"StackResourceDriftStatus": drift},
            })
        };
        self.resources.iter().map(listed).collect()
    }

    pub fn summary(&self) -> Value {
        let importable = self.resources.iter().filter_map(|(name, Resource { kind, .. })| {
            let keys = [resources::identifier_key(kind)?];
            Some(json!({"ResourceType": kind, "LogicalResourceIds": [name], "ResourceIdentifiers": keys}))
        });
        json!({"ResourceIdentifierSummaries": Vec::from_iter(importable)})
    }

    /// Takes the request's template and parameters.
    pub fn revised_by(&self, context: &Context) -> Result<Stack, ApiError> {
        let mut revised = Stack { parameters: BTreeMap::new(), ..self.clone() };
        if context.input.value["UsePreviousTemplate"] != "true" {
            revised.template =
                context.input.present("TemplateBody", context.input.text("TemplateBody", 1..=51_200)?)?.to_owned();
        }
        for parameter in context.input.or_default::<Vec<Value>>("Parameters")? {
            let key = parameter["ParameterKey"].as_str().unwrap_or_default();
            let before = self.parameters.get(key).filter(|_| parameter["UsePreviousValue"] == "true");
            let value = parameter["ParameterValue"].as_str().or(before.map(String::as_str));
            revised
                .parameters
                .insert(key.to_owned(), value.ok_or_else(|| invalid(format!("{key} has no value")))?.to_owned());
        }
        revised.evaluate()?;
        Ok(revised)
    }

    /// Brings the resources and the outputs in line with the template. A new resource has no physical id yet.
    pub fn evaluate(&mut self) -> Result<(), ApiError> {
        let pseudo = [("AccountId", ACCOUNT), ("Partition", "aws"), ("Region", REGION), ("StackName", &self.name)];
        let mut values = self.parameters.clone();
        values.extend(pseudo.map(|(name, value)| (format!("AWS::{name}"), value.to_owned())));
        values.extend(self.resources.iter().flat_map(|(name, resource)| resource.attributes(name)));
        let evaluated = template::evaluate(&self.template, &values).map_err(|error| invalid(format!("{error:#}")))?;

        let resource = |(name, properties): (&String, &Value)| {
            let entry = &evaluated.template["Resources"][name];
            let resource = Resource {
                kind: entry["Type"].as_str().unwrap_or_default().to_owned(),
                physical_id: self.resources.get(name).map(|it| it.physical_id.clone()).unwrap_or_default(),
                properties: properties.clone(),
                policies: ["DeletionPolicy", "UpdateReplacePolicy"].map(|it| entry[it].clone()),
            };
            (name.clone(), resource)
        };
        self.resources = evaluated.resources.as_object().into_iter().flatten().map(resource).collect();
        (self.parameters, self.outputs) = (evaluated.parameters, evaluated.outputs);
        if self.resources.is_empty() { Err(invalid("At least one Resources member must be defined")) } else { Ok(()) }
    }
}

impl CloudFormation {
    pub(super) fn create(&mut self, world: &mut World, context: &Context) -> Reply {
        let name: String = context.input.required("StackName")?;
        if self.named(context).is_ok() {
            return Err(ApiError::new(400, "AlreadyExistsException", format!("Stack [{name}] already exists")));
        }
        let id = format!("arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{name}/{}", self.mint.uuid());
        let (template, parameters, resources, outputs, drifts) = Default::default();
        let (began, ends) = (context.now, context.transition_end());
        let empty =
            Stack { id, name, template, parameters, resources, outputs, drifts, operation: "CREATE", began, ends };
        let mut stack = empty.revised_by(context)?;
        for (name, resource) in &mut stack.resources {
            resource.create(world, context, &format!("{}-{name}", stack.name))?;
        }
        stack.evaluate()?;
        let reply = json!({"StackId": stack.id});
        self.stacks.push(stack);
        Ok(reply)
    }
}
