//! The Lambda function: one payload in, one report out.

use aws_config::SdkConfig;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;
use tracing::Instrument;

use crate::{
    accelerator::Accelerators,
    aws::{self, Pace},
    clock::Clock,
    cluster::Cluster,
    engine::Engine,
    lattice::Lattice,
    report::Report,
    settings::{Settings, SettingsError},
    state::Store,
    trigger::{self, Service, Trigger},
};

/// Serves invocations from the Lambda runtime API until the process is stopped.
///
/// # Errors
///
/// When the `UNDRIFT_*` variables are missing or invalid, or the runtime API cannot be reached.
pub async fn run_lambda() -> Result<(), lambda_runtime::Error> {
    let function = start().await.inspect_err(|error| tracing::error!(%error, "undrift is not set up correctly"));
    let function = function.as_ref();
    lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| async move {
        // A bad setting fails each invocation, which puts the remedy in front of whoever called.
        let function = function.map_err(|error| diagnostic("InvalidSettings", error))?;
        let span = tracing::info_span!("invocation", request_id = event.context.request_id);
        function.handle(event.payload, Clock::until(event.context.deadline())).instrument(span).await
    }))
    .await
}

async fn start() -> Result<Function, SettingsError> {
    let settings = Settings::from_env()?;
    let config = aws::load_config().await;
    let cluster = Cluster::new(&config, &settings.cluster);
    Ok(Function::new(&settings, &config, cluster))
}

/// What one process keeps between invocations.
pub struct Function {
    lattice: Engine<Lattice>,
    accelerators: Engine<Accelerators>,
}

impl Function {
    pub fn new(settings: &Settings, config: &SdkConfig, cluster: Cluster) -> Self {
        let (pace, store) = (Pace::new(settings.call_rate), Store::new(config, &settings.table));
        let paced = pace.applied_to(config);
        let (lattice, accelerators) =
            (Lattice::new(&paced, cluster.clone(), settings), Accelerators::new(&paced, cluster, settings));
        Self {
            lattice: Engine { domain: lattice, store: store.clone(), pace: pace.clone(), settings: settings.clone() },
            accelerators: Engine { domain: accelerators, store, pace, settings: settings.clone() },
        }
    }

    pub async fn handle(&self, payload: Value, clock: Clock) -> Result<Report, Diagnostic> {
        let Self { lattice, accelerators } = self;
        let trigger = trigger::parse(payload, &lattice.settings.trusted_roles)
            .map_err(|error| diagnostic("UnknownPayload", &error))?;
        let report = match trigger {
            Trigger::Ignored(why) => {
                tracing::debug!(why, "event ignored");
                return Ok(Report::default());
            }
            Trigger::Change(Service::Lattice, change) => Box::pin(lattice.on_change(change, clock)).await,
            Trigger::Change(Service::Accelerator, change) => Box::pin(accelerators.on_change(change, clock)).await,
            Trigger::Sweep(start) => {
                // Accelerators are few, so they go first. They get only part of the time, in case their API is out of
                // reach.
                let first = Box::pin(accelerators.sweep(start, clock.halved())).await;
                let second = Box::pin(lattice.sweep(start, clock)).await;
                first.and_then(|first| Ok(first.and(second?)))
            }
        };
        // An error makes Lambda deliver the event again, so a change that was not journalled is not lost.
        let report = report.map_err(|failure| diagnostic("StateUnavailable", &failure))?;
        report.log();
        Ok(report)
    }
}

fn diagnostic(error_type: &str, error: &impl ToString) -> Diagnostic {
    Diagnostic { error_type: error_type.to_owned(), error_message: error.to_string() }
}
