//! The Lambda function.

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;
use tokio::sync::OnceCell;
use tracing::Instrument;
use undrift_core::{
    model::{Finding, Outcome},
    report::{Report, metrics},
};
use undrift_engine::{Fleet, InvocationError};
use undrift_platform::{
    aws::{self, SdkConfig},
    clock::Clock,
    cluster::Cluster,
    settings::{Settings, SettingsError, Variables},
    shared::Shared,
};

use crate::domains::DOMAINS;

const VARIABLES: Variables = Variables(&|name| std::env::var(name).ok());

/// Serves invocations from the Lambda runtime API until the process is stopped.
///
/// # Errors
///
/// When the `UNDRIFT_*` variables are missing or invalid, or the runtime API cannot be reached.
pub async fn run_lambda() -> Result<(), lambda_runtime::Error> {
    let (config, fleet) = (&aws::https_loader().load().await, &OnceCell::new());
    lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| {
        let span = tracing::info_span!("invocation", request_id = event.context.request_id);
        let clock = Clock::until(event.context.deadline());
        let handling = async move {
            let is_ignored = |settings| Fleet::would_ignore(DOMAINS, &settings, &event.payload);
            if !fleet.initialized() && Settings::read(&VARIABLES).is_ok_and(is_ignored) {
                return Ok(Report::default());
            }
            // A bad setting fails each invocation, which puts the remedy in front of whoever called.
            let fleet = fleet.get_or_try_init(|| Box::pin(start(config))).await.map_err(failed)?;
            let reports = Box::pin(fleet.handle(event.payload, clock)).await.map_err(failed)?;
            let settings = &fleet.first().settings;
            let stack = settings.stack.as_deref().filter(|_| settings.has_several_clusters());
            for record in reports.iter().flat_map(|report| metrics::records(report, stack, clock.now())) {
                println!("{record}");
            }
            reply_for(Report::of_clusters(reports))
        };
        handling.instrument(span)
    }))
    .await
}

async fn start(config: &SdkConfig) -> Result<Fleet, InvocationError> {
    let invalid = |error: SettingsError| {
        tracing::error!(%error, "undrift is not set up correctly");
        InvocationError { error_type: "InvalidSettings", message: error.to_string() }
    };
    let settings = Settings::read(&VARIABLES).map_err(invalid)?;
    let shared = Shared::for_function(config, &settings).await?;
    Fleet::new(DOMAINS, &settings, &VARIABLES, &shared, |name| Cluster::new(config, name)).map_err(invalid)
}

/// An error makes Lambda deliver an event again.
pub fn reply_for(report: Report) -> Result<Report, Diagnostic> {
    let mut unknown = report.findings.iter().filter(|finding| finding.outcome == Outcome::Unknown);
    match unknown.next_back().filter(|_| report.is_worth_retrying) {
        Some(Finding { owner, reason, origin, .. }) => {
            let cluster =
                origin.as_ref().filter(|_| report.clusters.is_some()).map(|it| format!("in {}, ", it.cluster));
            let message = format!("{}{owner}: {reason}", cluster.unwrap_or_default());
            Err(failed(InvocationError { error_type: "OwnerUnreadable", message }))
        }
        None => Ok(report.cut_to_fit_a_reply()),
    }
}

fn failed(InvocationError { error_type, message }: InvocationError) -> Diagnostic {
    Diagnostic { error_type: error_type.to_owned(), error_message: message }
}
