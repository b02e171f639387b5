//! One process of the function, with a Lambda Runtime API of its own.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use uuid::Uuid;

use super::FunctionError;
use crate::aws::{FUNCTION_NAME, function_arn};
use crate::process::Process;
use crate::server::Server;

const LARGEST_RESPONSE: usize = 6 * 1024 * 1024;

/// The function's own reply or error. The process can take another invocation afterwards.
type Answer = Result<Value, FunctionError>;

struct Invocation {
    payload: Value,
    deadline: SystemTime,
}

pub struct Worker {
    pub process: Arc<Process>,
    invocations: UnboundedSender<Invocation>,
    answers: UnboundedReceiver<Answer>,
    _server: Server,
}

impl Worker {
    pub fn start(binary: &Path, variables: &BTreeMap<String, String>, log: &Path) -> anyhow::Result<Worker> {
        let (invocations, queue) = unbounded_channel();
        let (answer_sender, answers) = unbounded_channel();
        let server = Server::http(runtime_api(RuntimeApi { queue: Mutex::new(queue), answers: answer_sender }))?;

        let mut command = Command::new(binary);
        command
            .env_clear()
            .env("AWS_LAMBDA_FUNCTION_NAME", FUNCTION_NAME)
            .env("AWS_LAMBDA_FUNCTION_VERSION", "$LATEST")
            .env("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256")
            .env("AWS_LAMBDA_LOG_GROUP_NAME", format!("/aws/lambda/{FUNCTION_NAME}"))
            .env("AWS_LAMBDA_LOG_STREAM_NAME", Uuid::new_v4().simple().to_string())
            .envs(variables)
            .env("AWS_LAMBDA_RUNTIME_API", server.address.to_string());
        let process = Arc::new(Process::spawn(&mut command, log)?);
        Ok(Worker { process, invocations, answers, _server: server })
    }

    /// An outer error means that the process is of no further use. Dropping the worker ends it.
    pub async fn invoke(&mut self, payload: Value, timeout: Duration) -> Result<Answer, FunctionError> {
        let invocation = Invocation { payload, deadline: SystemTime::now() + timeout };
        self.invocations.send(invocation).map_err(|_| FunctionError::stopped())?;
        tokio::select! {
            biased;
            Some(answer) = self.answers.recv() => Ok(answer),
            status = self.process.exited() => {
                let cause = status.map_or_else(|error| error.to_string(), |status| status.to_string());
                Err(FunctionError::new("Runtime.ExitError", format!("Runtime exited with error: {cause}")))
            }
            () = tokio::time::sleep(timeout) => {
                let message = format!("Task timed out after {:.2} seconds", timeout.as_secs_f64());
                Err(FunctionError::new("Sandbox.Timedout", message))
            }
        }
    }
}

struct RuntimeApi {
    queue: Mutex<UnboundedReceiver<Invocation>>,
    answers: UnboundedSender<Answer>,
}

impl RuntimeApi {
    fn answer(&self, answer: Answer) -> StatusCode {
        self.answers.send(answer).map_or(StatusCode::GONE, |()| StatusCode::ACCEPTED)
    }
}

fn runtime_api(api: RuntimeApi) -> Router {
    Router::new()
        .route("/2018-06-01/runtime/invocation/next", get(next))
        .route("/2018-06-01/runtime/invocation/{id}/response", post(response))
        .route("/2018-06-01/runtime/invocation/{id}/error", post(error))
        .route("/2018-06-01/runtime/init/error", post(error))
        .layer(DefaultBodyLimit::disable())
        .with_state(Arc::new(api))
}

async fn next(State(api): State<Arc<RuntimeApi>>) -> Response {
    let Some(Invocation { payload, deadline }) = api.queue.lock().await.recv().await else {
        return StatusCode::GONE.into_response();
    };
    let headers = [
        ("lambda-runtime-aws-request-id", Uuid::new_v4().to_string()),
        ("lambda-runtime-deadline-ms", deadline.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().to_string()),
        ("lambda-runtime-invoked-function-arn", function_arn()),
    ];
    (headers, Json(payload)).into_response()
}

async fn response(State(api): State<Arc<RuntimeApi>>, body: Bytes) -> StatusCode {
    if body.len() > LARGEST_RESPONSE {
        let message = format!("The response has {} bytes, and Lambda allows {LARGEST_RESPONSE}", body.len());
        return api.answer(Err(FunctionError::new("Function.ResponseSizeTooLarge", message)));
    }
    api.answer(serde_json::from_slice(&body).map_err(|_| unreadable(&body)))
}

async fn error(State(api): State<Arc<RuntimeApi>>, body: Bytes) -> StatusCode {
    api.answer(Err(serde_json::from_slice(&body).unwrap_or_else(|_| unreadable(&body))))
}

fn unreadable(body: &[u8]) -> FunctionError {
    FunctionError::new("Runtime.Unknown", String::from_utf8_lossy(body))
}
