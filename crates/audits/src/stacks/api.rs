//! The reads of CloudFormation, drift detection among them.

use std::{collections::BTreeMap, time::Duration};

use aws_config::SdkConfig;
use aws_sdk_cloudformation::{error::ProvideErrorMetadata, types as sdk};
use serde_json::Value;
use undrift_core::{
    failure::{Failure, Result},
    model::Difference,
};
use undrift_platform::aws::{During, Lazy, lazy, required, text};

const FIRST_POLL: Duration = Duration::from_millis(200);
const LAST_POLL: Duration = Duration::from_secs(5);
const TIME_TO_DETECT: Duration = Duration::from_mins(5);

pub struct Api(pub(super) Lazy<aws_sdk_cloudformation::Client>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stack {
    pub name: String,
    pub id: String,
    pub status: String,
    /// Empty if it has never been updated.
    pub updated_at: String,
    pub is_nested: bool,
    pub tags: BTreeMap<String, String>,
    pub parameters: BTreeMap<String, String>,
    pub outputs: BTreeMap<String, String>,
    pub capabilities: Vec<String>,
}

pub struct Detection {
    pub resources: Vec<CheckedResource>,
    pub failure: Option<String>,
}

pub struct CheckedResource {
    pub logical_id: String,
    pub physical_id: String,
    pub kind: String,
    pub verdict: Verdict,
}

pub struct DriftedResource {
    pub resource: CheckedResource,
    /// Its live properties.
    pub actual: Value,
    /// The sets of keys, each comma-separated, by which an import can name it. Empty if its type cannot be imported.
    pub identifier_keys: Vec<String>,
    pub context: BTreeMap<String, String>,
}

pub enum Verdict {
    InSync,
    /// Each field is a JSON pointer into the resource's properties.
    Modified(Vec<Difference>),
    Deleted,
    NotChecked(String),
}

/// The service has no code for a stack that is not there.
fn unless_absent<T, E: ProvideErrorMetadata>(reply: Result<T, E>) -> Result<Option<T>, E> {
    match reply {
        Err(error) if error.message().is_some_and(|it| it.contains("does not exist")) => Ok(None),
        reply => reply.map(Some),
    }
}

/// Asks less and less often, until there is an answer.
pub(super) async fn poll<T>(timeout: Duration, what: &str, ask: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
    let mut waited = Duration::ZERO;
    while waited < timeout {
        if let Some(answer) = ask().await? {
            return Ok(answer);
        }
        let pause = (waited / 2).clamp(FIRST_POLL, LAST_POLL);
        tokio::time::sleep(pause).await;
        waited += pause;
    }
    let minutes = timeout.as_secs() / 60;
    Err(Failure::new(format!("{what} has not ended after {minutes} minutes; see the CloudFormation console")))
}

impl Api {
    pub fn new(config: &SdkConfig) -> Self {
        Self(lazy(config, aws_sdk_cloudformation::Client::new))
    }

    pub async fn stack(&self, name: &str) -> Result<Option<Stack>> {
        let reply = unless_absent(self.0.describe_stacks().stack_name(name).send().await);
        let found = reply.during("cloudformation:DescribeStacks")?.and_then(|reply| reply.stacks?.pop());
        found.map(stack).transpose()
    }

    pub async fn stacks(&self) -> Result<Vec<Stack>> {
        let items = self.0.describe_stacks().into_paginator().items().send().try_collect().await;
        items.during("cloudformation:DescribeStacks")?.into_iter().map(stack).collect()
    }

    /// The name of the stack that has this resource.
    pub async fn stack_with(&self, physical_id: &str) -> Result<Option<String>> {
        let reply = unless_absent(self.0.describe_stack_resources().physical_resource_id(physical_id).send().await);
        let reply = reply.during("cloudformation:DescribeStackResources")?;
        Ok(reply.and_then(|reply| reply.stack_resources?.pop()?.stack_name))
    }

    pub async fn detect(&self, stack: &str) -> Result<Detection> {
        let started = self.0.detect_stack_drift().stack_name(stack).send().await;
        let id =
            required(started.during("cloudformation:DetectStackDrift")?.stack_drift_detection_id, "a detection's id")?;
        let run = poll(TIME_TO_DETECT, "drift detection", async || {
            let reply = self.0.describe_stack_drift_detection_status().stack_drift_detection_id(&id).send().await;
            let run = reply.during("cloudformation:DescribeStackDriftDetectionStatus")?;
            Ok((run.detection_status != Some(sdk::StackDriftDetectionStatus::DetectionInProgress)).then_some(run))
        })
        .await?;

        let resources = self.0.list_stack_resources().stack_name(stack).into_paginator().items().send().try_collect();
        let pages = self.0.describe_stack_resource_drifts().stack_name(stack).into_paginator().send().try_collect();
        let (resources, pages) = futures::join!(resources, pages);
        let pages = pages.during("cloudformation:DescribeStackResourceDrifts")?;
        // A resource that this run could not check still has the result of an earlier one.
        let began = required(run.timestamp, "a detection's time")?;
        let results = pages.into_iter().flat_map(|page| page.stack_resource_drifts.unwrap_or_default());
        let fresh = results.filter(|it| it.timestamp.is_some_and(|at| at >= began));
        let mut verdicts: BTreeMap<_, _> = fresh.map(|it| (it.logical_resource_id.clone(), verdict(&it))).collect();

        let checked = |it: sdk::StackResourceSummary| {
            let verdict = verdicts.remove(&it.logical_resource_id);
            Ok(CheckedResource {
                verdict: verdict.unwrap_or_else(|| Verdict::NotChecked("NOT_CHECKED".to_owned())),
                logical_id: required(it.logical_resource_id, "a logical id")?,
                physical_id: it.physical_resource_id.unwrap_or_default(),
                kind: required(it.resource_type, "a resource type")?,
            })
        };
        let has_failed = run.detection_status != Some(sdk::StackDriftDetectionStatus::DetectionComplete);
        let resources = resources.during("cloudformation:ListStackResources")?;
        Ok(Detection {
            resources: resources.into_iter().map(checked).collect::<Result<_>>()?,
            failure: has_failed.then(|| run.detection_status_reason.unwrap_or_default()),
        })
    }

    /// As it was submitted.
    pub async fn template(&self, stack: &str) -> Result<String> {
        let reply = self.0.get_template().stack_name(stack).template_stage(sdk::TemplateStage::Original).send().await;
        required(reply.during("cloudformation:GetTemplate")?.template_body, "a template")
    }

    pub async fn detect_one(&self, stack: &str, logical_id: &str) -> Result<DriftedResource> {
        let detecting = self.0.detect_stack_resource_drift().stack_name(stack).logical_resource_id(logical_id).send();
        let (detected, summary) = futures::join!(detecting, self.0.get_template_summary().stack_name(stack).send());
        let it =
            required(detected.during("cloudformation:DetectStackResourceDrift")?.stack_resource_drift, "a result")?;
        let summary = summary.during("cloudformation:GetTemplateSummary")?;
        let identifiers =
            summary.resource_identifier_summaries().iter().find(|of| of.resource_type == it.resource_type);
        let context = it.physical_resource_id_context().iter();
        Ok(DriftedResource {
            identifier_keys: identifiers.map(|of| of.resource_identifiers().to_vec()).unwrap_or_default(),
            context: context.filter_map(|pair| pair.key.clone().zip(pair.value.clone())).collect(),
            actual: serde_json::from_str(it.actual_properties().unwrap_or_default()).unwrap_or_default(),
            resource: CheckedResource {
                verdict: verdict(&it),
                logical_id: logical_id.to_owned(),
                physical_id: required(it.physical_resource_id, "a physical id")?,
                kind: required(it.resource_type, "a resource type")?,
            },
        })
    }
}

fn stack(it: sdk::Stack) -> Result<Stack> {
    let pair = |key: Option<&str>, value: Option<&str>| Some((key?.to_owned(), value.unwrap_or_default().to_owned()));
    Ok(Stack {
        tags: it.tags().iter().filter_map(|tag| pair(tag.key(), tag.value())).collect(),
        parameters: it.parameters().iter().filter_map(|it| pair(it.parameter_key(), it.parameter_value())).collect(),
        outputs: it.outputs().iter().filter_map(|it| pair(it.output_key(), it.output_value())).collect(),
        capabilities: it.capabilities().iter().map(ToString::to_string).collect(),
        updated_at: it.last_updated_time.map(|at| at.to_string()).unwrap_or_default(),
        is_nested: it.parent_id.is_some(),
        status: required(text(&it.stack_status), "a stack's status")?,
        name: required(it.stack_name, "a stack's name")?,
        id: required(it.stack_id, "a stack's id")?,
    })
}

fn verdict(it: &sdk::StackResourceDrift) -> Verdict {
    let difference = |it: &sdk::PropertyDifference| {
        let unless = |absence, value: Option<&str>| Value::from(value.filter(|_| it.difference_type != Some(absence)));
        Difference::new(
            it.property_path().unwrap_or_default(),
            unless(sdk::DifferenceType::Add, it.expected_value()),
            unless(sdk::DifferenceType::Remove, it.actual_value()),
        )
    };
    match &it.stack_resource_drift_status {
        Some(sdk::StackResourceDriftStatus::InSync) => Verdict::InSync,
        Some(sdk::StackResourceDriftStatus::Deleted) => Verdict::Deleted,
        Some(sdk::StackResourceDriftStatus::Modified) if !it.property_differences().is_empty() => {
            Verdict::Modified(it.property_differences().iter().map(difference).collect())
        }
        status => Verdict::NotChecked(it.drift_status_reason.clone().or(text(status)).unwrap_or_default()),
    }
}
