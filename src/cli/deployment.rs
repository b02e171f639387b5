//! The deployed stack and its function.

use std::{collections::BTreeMap, time::Duration};

use aws_config::{SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use serde::Deserialize;
use serde_json::Value;
use undrift_core::{
    failure::{Failure, FailureKind, Result, Tolerate},
    model::Finding,
    report::Plan,
    text::bare,
};
use undrift_platform::aws::{During, required};

/// A little over the most that Lambda allows.
const INVOCATION: Duration = Duration::from_secs(910);

pub struct Function {
    pub arn: String,
    pub variables: BTreeMap<String, String>,
    client: aws_sdk_lambda::Client,
}

#[derive(Deserialize)]
pub struct Reply {
    pub findings: Vec<Finding>,
    pub message: Option<String>,
    #[serde(default)]
    pub plans: Vec<Plan>,
}

/// undrift's own stack.
pub struct Stack(pub undrift_audits::stacks::Stack);

impl Stack {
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
        Ok(Function { arn, variables: variables.into_iter().collect(), client })
    }
}

impl Function {
    pub async fn invoke(&self, payload: &Value) -> Result<Reply> {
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
