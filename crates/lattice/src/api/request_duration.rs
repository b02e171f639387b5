//! A service's `maxRequestDurationSeconds`, which Lattice has and this release of the SDK does not.

use std::sync::{Arc, OnceLock};

use aws_sdk_vpclattice::{
    config::{
        ConfigBag, Intercept, RuntimeComponents,
        interceptors::{AfterDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextMut},
    },
    error::BoxError,
};
use serde_json::{Map, Value};

const MEMBER: &str = "maxRequestDurationSeconds";

/// Adds the member to a request.
#[derive(Debug)]
pub struct SendDuration(pub Option<i32>);

impl Intercept for SendDuration {
    fn name(&self) -> &'static str {
        "SendDuration"
    }

    fn modify_before_retry_loop(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let (Some(seconds), request) = (self.0, context.request_mut()) else { return Ok(()) };
        let mut members: Map<String, Value> = serde_json::from_slice(request.body().bytes().unwrap_or_default())?;
        members.insert(MEMBER.to_owned(), seconds.into());
        let body = serde_json::to_vec(&members)?;
        request.headers_mut().insert("content-length", body.len().to_string());
        *request.body_mut() = body.into();
        Ok(())
    }
}

/// Takes the member from a reply. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct ReadDuration(Arc<OnceLock<i32>>);

impl ReadDuration {
    pub fn seconds(&self) -> Option<i32> {
        self.0.get().copied()
    }
}

impl Intercept for ReadDuration {
    fn name(&self) -> &'static str {
        "ReadDuration"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        // A body that is not JSON is the SDK's to report.
        let body = context.response().body().bytes().and_then(|bytes| serde_json::from_slice::<Value>(bytes).ok());
        if let Some(seconds) = body.and_then(|body| i32::try_from(body[MEMBER].as_i64()?).ok()) {
            self.0.get_or_init(|| seconds);
        }
        Ok(())
    }
}
