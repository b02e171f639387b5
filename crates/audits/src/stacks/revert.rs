//! A drift-aware change set. Only the command line makes one.

use std::time::Duration;

use aws_sdk_cloudformation::types as sdk;
use undrift_core::failure::{Failure, Result};
use undrift_platform::aws::{During, required, text};

use super::api::{Api, Stack, poll};

const TIME_TO_PLAN: Duration = Duration::from_mins(15);
const TIME_TO_UPDATE: Duration = Duration::from_hours(2);

pub struct ChangeSet {
    pub id: String,
}

impl Api {
    pub async fn propose_revert(&self, stack: &Stack) -> Result<ChangeSet> {
        let as_before = |name| sdk::Parameter::builder().parameter_key(name).use_previous_value(true).build();
        let request = (self.0.create_change_set().stack_name(&stack.id))
            .change_set_name(format!("undrift-{}", uuid::Uuid::new_v4()))
            .deployment_mode(sdk::DeploymentMode::RevertDrift)
            .use_previous_template(true)
            .set_parameters(Some(stack.parameters.keys().map(as_before).collect()))
            .set_capabilities(Some(stack.capabilities.iter().map(|it| it.as_str().into()).collect()));
        let created = request.send().await.during("cloudformation:CreateChangeSet")?;
        Ok(ChangeSet { id: required(created.id, "a change set's id")? })
    }

    /// All that it would touch, once CloudFormation has worked that out.
    pub async fn steps_of(&self, ChangeSet { id }: &ChangeSet) -> Result<Vec<String>> {
        let request = self.0.describe_change_set().change_set_name(id).include_property_values(true);
        poll(TIME_TO_PLAN, "the creation of the change set", async || {
            let described = request.clone().send().await.during("cloudformation:DescribeChangeSet")?;
            match described.status {
                Some(sdk::ChangeSetStatus::CreatePending | sdk::ChangeSetStatus::CreateInProgress) => Ok(None),
                Some(sdk::ChangeSetStatus::CreateComplete) => Ok(Some(())),
                _ => Err(Failure::new(format!(
                    "CloudFormation cannot revert this drift ({}); put the resource right by hand",
                    described.status_reason.unwrap_or_default()
                ))),
            }
        })
        .await?;
        let changes = request.into_paginator().items().send().try_collect().await;
        let changes = changes.during("cloudformation:DescribeChangeSet")?;
        changes.into_iter().map(|change| Ok(step(&required(change.resource_change, "a resource's change")?))).collect()
    }

    pub async fn execute(&self, ChangeSet { id }: &ChangeSet) -> Result<()> {
        self.0.execute_change_set().change_set_name(id).send().await.during("cloudformation:ExecuteChangeSet").map(drop)
    }

    pub async fn withdraw(&self, ChangeSet { id }: &ChangeSet) -> Result<()> {
        self.0.delete_change_set().change_set_name(id).send().await.during("cloudformation:DeleteChangeSet").map(drop)
    }

    /// The status in which the first update after `before` ends.
    pub async fn next_update(&self, before: &Stack) -> Result<String> {
        poll(TIME_TO_UPDATE, "the stack's update", async || {
            let stack = required(self.stack(&before.id).await?, "the stack")?;
            Ok(Some(stack.status).filter(|it| stack.updated_at != before.updated_at && !it.ends_with("_IN_PROGRESS")))
        })
        .await
    }
}

fn step(change: &sdk::ResourceChange) -> String {
    let detail = |target: &sdk::ResourceTargetDefinition| {
        let location = target.path.clone().or(target.name.clone()).or(text(&target.attribute)).unwrap_or_default();
        let [before, after] = [target.before_value(), target.after_value()].map(|it| it.unwrap_or("(none)"));
        format!("; {location} from {before} to {after}")
    };
    let details: String = change.details().iter().filter_map(sdk::ResourceChangeDetail::target).map(detail).collect();
    let warning = match change.replacement {
        Some(sdk::Replacement::True) => ", which REPLACES it",
        Some(sdk::Replacement::Conditional) => ", which MAY REPLACE it",
        _ => "",
    };
    let [name, kind] = [change.logical_resource_id(), change.resource_type()].map(Option::unwrap_or_default);
    format!("{} {name} ({kind}){warning}{details}", text(&change.action).unwrap_or_default())
}
