//! Sends a request to the Kubernetes API, and retries a read after a transient failure.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use http::{Method, Request, header::RETRY_AFTER};
use kube::{Client, Error, core::Status};
use tokio::time::Instant;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const RETRIES: usize = 3;
/// No retry starts later than this after the first try, so that a reader's lock cannot run out meanwhile.
const TIME_ALLOWED: Duration = Duration::from_secs(12);

struct FailedAttempt {
    error: Error,
    retry_after: Option<Duration>,
}

impl From<Error> for FailedAttempt {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}

pub async fn send(client: &Client, request: Request<Vec<u8>>) -> Result<Vec<u8>, Error> {
    let (is_read, give_up_at) = (request.method() == Method::GET, Instant::now() + TIME_ALLOWED);
    let backoff = ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_times(RETRIES).with_jitter();
    let sending = (|| send_once(client, request.clone())).retry(backoff);
    let sending = sending.when(|failed| is_read && is_transient(&failed.error)).adjust(|failed, delay| {
        let delay = delay?.max(failed.retry_after.unwrap_or_default());
        (delay < give_up_at.duration_since(Instant::now())).then_some(delay)
    });
    sending.await.map_err(|failed| failed.error)
}

/// `Client::request` would drop the `Retry-After` header of an error response.
async fn send_once(client: &Client, request: Request<Vec<u8>>) -> Result<Vec<u8>, FailedAttempt> {
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let body = body.collect_bytes().await?;
    if head.status.is_success() {
        return Ok(body.into());
    }
    let in_plain_text = |_| Status { message: String::from_utf8_lossy(&body).trim().to_owned(), ..Status::default() };
    let status = Status { code: head.status.as_u16(), ..serde_json::from_slice(&body).unwrap_or_else(in_plain_text) };
    let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Err(FailedAttempt { error: Error::Api(status.into()), retry_after: seconds.map(Duration::from_secs) })
}

fn is_transient(error: &Error) -> bool {
    match error {
        Error::Api(status) => status.code == 429 || status.code >= 500,
        Error::SerdeError(_) | Error::Auth(_) => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use http::Response;
    use kube::client::Body;

    use super::*;

    /// Each reply is a status and a `Retry-After`. Status 0 drops the connection.
    async fn outcome(method: Method, replies: &[(u16, &'static str)]) -> (bool, u64) {
        let replies = Mutex::new(Vec::from(replies).into_iter());
        let server = tower::service_fn(move |_: Request<Body>| {
            let (status, retry_after) = replies.lock().unwrap().next().unwrap_or((200, ""));
            let reply = Response::builder().status(status).header(RETRY_AFTER, retry_after);
            std::future::ready(reply.body(Body::from(b"{}".to_vec())))
        });
        let (request, began) = (Request::builder().method(method).uri("/api").body(Vec::new()), Instant::now());
        let reply = send(&Client::new(server, "default"), request.unwrap()).await;
        (reply.is_ok(), began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_is_tried_again_when_the_server_says_and_within_a_limit() {
        for (method, replies, expected) in [
            (Method::GET, &[(500, ""), (0, "")][..], (true, 0)),
            (Method::GET, &[(429, "7")], (true, 7)),
            (Method::GET, &[(429, "3600")], (false, 0)),
            (Method::GET, &[(429, "18446744073709551615")], (false, 0)),
            (Method::GET, &[(503, "1"); 4], (false, 3)),
            (Method::GET, &[(403, "")], (false, 0)),
            (Method::PATCH, &[(500, "")], (false, 0)),
        ] {
            assert_eq!(outcome(method.clone(), replies).await, expected, "{method} {replies:?}");
        }
    }
}
