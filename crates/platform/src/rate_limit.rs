//! The call-rate cap. It applies only to sweeps: a repair on an event never waits for it.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use aws_config::{SdkConfig, stalled_stream_protection::StalledStreamProtectionConfig};
use aws_smithy_runtime_api::client::{
    http::{
        HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector,
    },
    orchestrator::{HttpRequest, HttpResponse},
    runtime_components::RuntimeComponents,
};
use jiff::Timestamp;
use leaky_bucket::RateLimiter;
use tokio::sync::Mutex;
use undrift_core::time::elapsed;

use crate::store::Store;

/// The tokens that a call takes at the full rate. A throttled call doubles the price, and any other takes one off.
const PRICE: usize = 64;
/// The sweep has to end however much AWS throttles.
const HIGHEST_PRICE: usize = 4 * PRICE;
/// A turn costs two calls to the table. A longer one would keep the other invocations waiting.
const MOST_CALLS_IN_A_TURN: u32 = 40;
const MOST_SECONDS_IN_A_TURN: u32 = 2;

#[derive(Clone, Debug)]
pub struct CallRateLimiter {
    calls_a_second: u32,
    limiter: Arc<RateLimiter>,
    price: Arc<AtomicUsize>,
    turns: Option<Arc<Turns>>,
}

/// Invocations that run at the same time take turns at the cap, which they reserve in the table.
struct Turns {
    store: Store,
    calls: u32,
    length: Duration,
    latest: Mutex<Turn>,
}

#[derive(Default)]
struct Turn {
    start: Timestamp,
    calls_left: u32,
}

impl Turns {
    async fn take_one_call(&self) {
        let mut turn = self.latest.lock().await;
        if turn.calls_left == 0 {
            let reserved = Box::pin(self.store.reserve_call_rate(self.length, Timestamp::now())).await;
            let start = reserved.unwrap_or_else(|failure| {
                tracing::warn!(error = failure.message, "capping only this invocation's calls");
                Timestamp::now()
            });
            // Before the wait, so that the turn is not lost if this call is abandoned.
            *turn = Turn { start, calls_left: self.calls };
        }
        let wait = elapsed(Timestamp::now(), turn.start);
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        turn.calls_left -= 1;
    }
}

impl std::fmt::Debug for Turns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "turns of {} calls", self.calls)
    }
}

impl CallRateLimiter {
    pub fn new(calls_a_second: NonZeroU32) -> Self {
        // Timers are too coarse for one token at a time at high rates.
        let batch = calls_a_second.get().div_ceil(100);
        let limiter = RateLimiter::builder()
            .interval(Duration::from_secs(1) * batch / calls_a_second.get())
            .refill(batch as usize * PRICE)
            .max(batch as usize * PRICE * 2)
            .build();
        let (limiter, price) = (Arc::new(limiter), Arc::new(PRICE.into()));
        Self { calls_a_second: calls_a_second.get(), limiter, price, turns: None }
    }

    /// One cap for all the invocations that use this table.
    pub fn shared_through(self, store: Store) -> Self {
        let calls = self.calls_a_second.saturating_mul(MOST_SECONDS_IN_A_TURN).min(MOST_CALLS_IN_A_TURN);
        let length = Duration::from_secs(calls.into()) / self.calls_a_second;
        Self { turns: Some(Arc::new(Turns { store, calls, length, latest: Mutex::default() })), ..self }
    }

    /// A configuration whose requests, retries included, count against the cap.
    pub fn applied_to(&self, config: &SdkConfig) -> SdkConfig {
        let inner = config.http_client().expect("config_loader sets a client");
        // The SDK would take a wait for the cap for a stalled upload. The read timeout still ends a real one.
        let protection = StalledStreamProtectionConfig::enabled().upload_enabled(false).build();
        let capped = config.to_builder().http_client(RateLimited { inner, cap: self.clone() });
        capped.stalled_stream_protection(protection).build()
    }
}

tokio::task_local! {
    static IS_CAPPED: bool;
}

/// Runs `work` under the cap, or free of it. The innermost choice holds, and outside any there is no cap.
pub fn capped<T>(is_capped: bool, work: impl Future<Output = T>) -> impl Future<Output = T> {
    IS_CAPPED.scope(is_capped, work)
}

pub fn is_capped() -> bool {
    IS_CAPPED.try_get().unwrap_or(false)
}

#[derive(Clone, Debug)]
struct RateLimited<T> {
    inner: T,
    cap: CallRateLimiter,
}

impl HttpClient for RateLimited<SharedHttpClient> {
    fn http_connector(&self, settings: &HttpConnectorSettings, components: &RuntimeComponents) -> SharedHttpConnector {
        let inner = self.inner.http_connector(settings, components);
        SharedHttpConnector::new(RateLimited { inner, cap: self.cap.clone() })
    }
}

impl HttpConnector for RateLimited<SharedHttpConnector> {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let Self { inner, cap } = self.clone();
        HttpConnectorFuture::new(async move {
            if is_capped() {
                if let Some(turns) = &cap.turns {
                    turns.take_one_call().await;
                }
                cap.limiter.acquire(cap.price.load(Ordering::Relaxed)).await;
            }
            let response = inner.call(request).await?;
            cap.price.update(Ordering::Relaxed, Ordering::Relaxed, |price| next_price(price, is_throttled(&response)));
            Ok(response)
        })
    }
}

/// The controller shares the quota, and needs it more than we do.
fn next_price(price: usize, was_throttled: bool) -> usize {
    if was_throttled { price * 2 } else { price - 1 }.clamp(PRICE, HIGHEST_PRICE)
}

fn is_throttled(response: &HttpResponse) -> bool {
    response.status().as_u16() == 429
        || response.headers().get("x-amzn-errortype").is_some_and(|code| code.starts_with("Throttl"))
}

#[cfg(test)]
mod tests {
    use aws_smithy_types::body::SdkBody;
    use tokio::time::Instant;

    use super::*;

    #[derive(Debug)]
    struct Answering(u16);

    impl HttpConnector for Answering {
        fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
            HttpConnectorFuture::ready(Ok(HttpResponse::new(self.0.try_into().unwrap(), SdkBody::empty())))
        }
    }

    async fn seconds_for_200_calls(cap: &CallRateLimiter, status: u16) -> u32 {
        let (limited, began) =
            (RateLimited { inner: SharedHttpConnector::new(Answering(status)), cap: cap.clone() }, Instant::now());
        for _ in 0..200 {
            limited.call(HttpRequest::empty()).await.unwrap();
        }
        began.elapsed().as_secs_f64().round() as u32
    }

    #[tokio::test(start_paused = true)]
    async fn the_rate_falls_to_a_quarter_under_throttling_and_comes_back() {
        let cap = CallRateLimiter::new(NonZeroU32::new(20).unwrap());
        let mut seconds = Vec::new();
        for status in [200, 429, 200, 200] {
            seconds.push(capped(true, seconds_for_200_calls(&cap, status)).await);
        }
        assert_eq!(seconds, [10, 40, 25, 10]);
        assert_eq!(seconds_for_200_calls(&cap, 429).await, 0, "outside a sweep");
        assert_eq!(capped(true, capped(false, seconds_for_200_calls(&cap, 200))).await, 0, "for an event within one");
    }
}
