//! The Lambda function: one payload in, one report out.

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;
use tracing::Instrument;

use crate::{
    aws::{self, Pace},
    clock::Clock,
    cluster::Cluster,
    engine::Engine,
    lattice::Lattice,
    report::Report,
    settings::Settings,
    state::Store,
    trigger::{self, Trigger},
};

/// Serves invocations from the Lambda runtime API until the process is stopped.
///
/// # Errors
///
/// When the `UNDRIFT_*` variables are missing or invalid, or the runtime API cannot be reached.
pub async fn run_lambda() -> Result<(), lambda_runtime::Error> {
    let engine = match start().await {
        Ok(engine) => Ok(engine),
        Err(message) => {
            tracing::error!(error = message, "undrift is not set up correctly");
            Err(message)
        }
    };
    lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| async {
        // A bad setting fails each invocation, which puts the remedy in front of whoever called.
        let engine = engine.as_ref().map_err(|message| diagnostic("InvalidSettings", message))?;
        let span = tracing::info_span!("invocation", request_id = event.context.request_id);
        handle(engine, event).instrument(span).await
    }))
    .await
}

async fn start() -> Result<Engine<Lattice>, String> {
    let settings = Settings::from_env().map_err(|error| error.to_string())?;
    let config = aws::load_config().await;
    let pace = Pace::new(settings.call_rate);
    let cluster = Cluster::new(&config, &settings.cluster);
    Ok(Engine {
        domain: Lattice::new(&pace.applied_to(&config), cluster, &settings),
        store: Store::new(&config, &settings.table),
        pace,
        settings,
    })
}

async fn handle(engine: &Engine<Lattice>, event: LambdaEvent<Value>) -> Result<Report, Diagnostic> {
    let clock = Clock::until(event.context.deadline());
    let trigger = trigger::parse(event.payload, &engine.settings.trusted_roles)
        .map_err(|error| diagnostic("UnknownPayload", &error))?;
    let report = match trigger {
        Trigger::Ignored(why) => {
            tracing::debug!(why, "event ignored");
            return Ok(Report::default());
        }
        Trigger::Change(change) => Box::pin(engine.on_change(change, clock)).await,
        Trigger::Sweep(start) => Box::pin(engine.sweep(start, clock)).await,
    };
    // An error makes Lambda deliver the event again, so a change that was not journalled is not lost.
    let report = report.map_err(|failure| diagnostic("StateUnavailable", &failure))?;
    report.log();
    Ok(report)
}

fn diagnostic(error_type: &str, error: &impl ToString) -> Diagnostic {
    Diagnostic { error_type: error_type.to_owned(), error_message: error.to_string() }
}
