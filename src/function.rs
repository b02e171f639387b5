//! The Lambda function.

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;
use tracing::Instrument;
use undrift_core::{
    model::{Finding, Outcome},
    report::{Report, metrics},
};
use undrift_engine::ClusterRuntime;
use undrift_platform::{
    aws,
    clock::Clock,
    cluster::Cluster,
    settings::{Settings, SettingsError, Variables},
};

use crate::domains::DOMAINS;

/// Serves invocations from the Lambda runtime API until the process is stopped.
///
/// # Errors
///
/// When the `UNDRIFT_*` variables are missing or invalid, or the runtime API cannot be reached.
pub async fn run_lambda() -> Result<(), lambda_runtime::Error> {
    let runtime = start().await.inspect_err(|error| tracing::error!(%error, "undrift is not set up correctly"));
    let runtime = runtime.as_ref();
    lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| async move {
        // A bad setting fails each invocation, which puts the remedy in front of whoever called.
        let runtime = runtime.map_err(|error| diagnostic("InvalidSettings", error))?;
        let span = tracing::info_span!("invocation", request_id = event.context.request_id);
        let clock = Clock::until(event.context.deadline());
        let report = Box::pin(runtime.handle(event.payload, clock)).instrument(span).await;
        let report = report.map_err(|error| diagnostic(error.error_type, &error.message))?;
        for record in metrics::records(&report, &runtime.settings.cluster, clock.now()) {
            println!("{record}");
        }
        reply_for(report)
    }))
    .await
}

async fn start() -> Result<ClusterRuntime, SettingsError> {
    let config = aws::https_loader().load().await;
    let variables = Variables(&|name| std::env::var(name).ok());
    let settings = Settings::read(&variables)?;
    let cluster = Cluster::new(&config, &settings.cluster);
    ClusterRuntime::new(DOMAINS, settings, &variables, &config, cluster)
}

/// An error makes Lambda deliver an event again.
pub fn reply_for(report: Report) -> Result<Report, Diagnostic> {
    let mut unknown = report.findings.iter().filter(|finding| finding.outcome == Outcome::Unknown);
    match unknown.next_back().filter(|_| report.is_worth_retrying) {
        Some(Finding { owner, reason, .. }) => Err(diagnostic("OwnerUnreadable", &format!("{owner}: {reason}"))),
        None => Ok(report.cut_to_fit_a_reply()),
    }
}

fn diagnostic(error_type: &str, error: &impl ToString) -> Diagnostic {
    Diagnostic { error_type: error_type.to_owned(), error_message: error.to_string() }
}
