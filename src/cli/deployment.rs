//! The deployed stack and its function.

use std::{collections::BTreeMap, time::Duration};

use aws_config::{SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_sqs::types::QueueAttributeName;
use serde::Deserialize;
use serde_json::Value;
use undrift_core::{
    failure::{Failure, FailureKind, Result, Tolerate},
    model::Finding,
    policy::Hold,
    report::Plan,
    text::bare,
};
use undrift_platform::aws::{During, required};

/// A little over the most that Lambda allows.
const INVOCATION: Duration = Duration::from_secs(910);

pub struct Function {
    pub arn: String,
    pub variables: BTreeMap<String, String>,
    /// The one that each payload names.
    cluster: Option<String>,
    client: aws_sdk_lambda::Client,
}

#[derive(Deserialize)]
pub struct Reply {
    pub findings: Vec<Finding>,
    pub message: Option<String>,
    #[serde(default)]
    pub plans: Vec<Plan>,
    #[serde(default)]
    pub holds: Vec<Hold>,
}

/// undrift's own stack.
#[derive(Clone)]
pub struct Stack(pub undrift_audits::stacks::Stack);

/// The clusters in a value of `AdditionalClusters`.
pub fn names_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter_map(|item| item.split(':').next()).map(str::trim).filter(|name| !name.is_empty())
}

/// `None` if SQS does not say.
pub async fn count_messages(config: &SdkConfig, queue_url: &str) -> Result<Option<u64>> {
    let (client, name) = (aws_sdk_sqs::Client::new(config), QueueAttributeName::ApproximateNumberOfMessages);
    let reply = client.get_queue_attributes().queue_url(queue_url).attribute_names(name.clone()).send().await;
    let attributes = reply.during("sqs:GetQueueAttributes")?.attributes.unwrap_or_default();
    Ok(attributes.get(&name).and_then(|count| count.parse().ok()))
}

impl Stack {
    /// Many stacks have a parameter `ClusterName`, our nested ones among them.
    pub fn is_undrifts(&self) -> bool {
        self.0.parameters.contains_key("ControllerRoleArns") && self.0.outputs.contains_key("TableName")
    }

    /// `ClusterName` comes first.
    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        ["ClusterName", "AdditionalClusters"]
            .into_iter()
            .filter_map(|it| self.0.parameters.get(it))
            .flat_map(|it| names_in(it))
    }

    pub fn watches(&self, cluster: &str) -> bool {
        self.clusters().any(|name| name == cluster)
    }

    pub fn output(&self, name: &str) -> Result<&str> {
        let absent = || Failure::new(format!("the stack has no output {name}; finish or repeat `make deploy`"));
        self.0.outputs.get(name).map(String::as_str).ok_or_else(absent)
    }

    pub async fn function(&self, config: &SdkConfig) -> Result<Function> {
        let client = aws_sdk_lambda::Client::new(config);
        let request = client.get_function_configuration().function_name(self.output("FunctionName")?);
        let found = request.send().await.during("lambda:GetFunctionConfiguration")?;
        // Lambda leaves them out for a caller who may not decrypt them.
        let variables = required(found.environment.and_then(|it| it.variables), "the function's variables")?;
        let arn = required(found.function_arn, "the function's ARN")?;
        Ok(Function { arn, variables: variables.into_iter().collect(), cluster: None, client })
    }
}

impl Function {
    /// A function's only cluster is not named, since an older release refuses the member.
    pub fn for_cluster(self, name: &str) -> Self {
        let lists = ["UNDRIFT_CLUSTER", "UNDRIFT_ADDITIONAL_CLUSTERS"].map(|variable| self.variables.get(variable));
        let is_the_only_one = lists.into_iter().flatten().flat_map(|list| names_in(list)).eq([name]);
        Self { cluster: (!is_the_only_one).then(|| name.to_owned()), ..self }
    }

    pub fn for_all_clusters(self) -> Self {
        Self { cluster: None, ..self }
    }

    pub async fn invoke(&self, payload: &Value) -> Result<Reply> {
        let mut payload = payload.clone();
        if let (Some(members), Some(cluster)) = (payload.as_object_mut(), &self.cluster) {
            members.insert("cluster".to_owned(), cluster.as_str().into());
        }
        let long_timeout = aws_sdk_lambda::Config::builder()
            .timeout_config(TimeoutConfig::builder().read_timeout(INVOCATION).build())
            .retry_config(RetryConfig::disabled());
        let request = self.client.invoke().function_name(&self.arn).payload(payload.to_string().into_bytes().into());
        let reply = request.customize().config_override(long_timeout).send().await.during("lambda:InvokeFunction")?;
        let body: Value = serde_json::from_slice(reply.payload().map_or(&[], AsRef::as_ref)).unwrap_or_default();
        if reply.function_error().is_some() {
            let prefix = if body["errorType"] == "Refused" { "" } else { "the function failed: " };
            return Err(Failure::new(format!("{prefix}{}", bare(&body["errorMessage"]))));
        }
        let unreadable =
            |error| Failure::new(format!("cannot read the function's reply ({error}); use the same release of both"));
        Reply::deserialize(body).map_err(unreadable)
    }

    /// The ARNs of the rules that its resource policy lets invoke it.
    pub async fn invokers(&self) -> Result<Vec<String>> {
        let reply = self.client.get_policy().function_name(&self.arn).send().await.during("lambda:GetPolicy");
        let policy = reply.tolerate(FailureKind::NotFound)?.and_then(|reply| reply.policy).unwrap_or_default();
        let policy: Value = serde_json::from_str(&policy).unwrap_or_default();
        let statements = policy["Statement"].as_array().into_iter().flatten().filter(|it| it["Effect"] == "Allow");
        Ok(statements.filter_map(|it| Some(it["Condition"]["ArnLike"]["AWS:SourceArn"].as_str()?.to_owned())).collect())
    }
}
