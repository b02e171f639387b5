//! The list of emulated services, and the description of each: its name, protocol and error codes.

use std::collections::BTreeSet;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::clock::Time;
use super::deployment::{lambda, queues, trail};
use super::input::Input;
use super::world::World;
use super::{
    ApiError, AwsOptions, Caller, REGION, accelerator, acm, bus, cloudformation, dynamodb, ec2, eks, elb, lattice, ram,
    sns, sts, tagging,
};

const APIS: &[&Api] = &[
    &lattice::API,
    &dynamodb::API,
    &eks::API,
    &sts::API,
    &tagging::API,
    &acm::API,
    &ram::API,
    &accelerator::API,
    &elb::API,
    &ec2::API,
    &sns::API,
    &bus::API,
    &cloudformation::API,
    &trail::API,
    &queues::API,
    &lambda::API,
];

pub type Reply = Result<Value, ApiError>;

/// One call, as a service sees it.
pub struct Context<'a> {
    pub caller: Caller,
    pub region: &'a str,
    pub operation: &'a str,
    pub input: Input<'a>,
    pub now: Time,
    pub options: &'a AwsOptions,
    /// The IAM actions that the caller is allowed, if a policy limits it.
    pub granted: Option<&'a BTreeSet<String>>,
    /// The target groups and the endpoints that fail their health checks.
    pub unhealthy: &'a BTreeSet<String>,
    /// An injected fault makes the first item of a batch fail.
    pub fail_first_item: bool,
}

impl Context<'_> {
    /// When a transition that starts now will end.
    pub fn transition_end(&self) -> Time {
        self.now + self.options.transition
    }

    /// Like `transition_end`, for a kind of resource that may have a `duration` of its own.
    pub fn transition_end_after(&self, duration: Option<Duration>) -> Time {
        self.now + duration.unwrap_or(self.options.transition)
    }
}

pub struct Api {
    /// The name in a SigV4 scope.
    pub name: &'static str,
    pub protocol: Protocol,
    pub errors: ErrorCodes,
    pub perform: fn(&mut World, &Context) -> Reply,
}

pub enum Protocol {
    RestJson(&'static [Route]),
    Json {
        content_type: &'static str,
    },
    Query {
        namespace: &'static str,
    },
    /// The query protocol's requests, with replies of another form.
    Ec2 {
        namespace: &'static str,
    },
}

/// The service's names for the errors that all services have.
pub struct ErrorCodes {
    pub invalid: &'static str,
    pub throttled: &'static str,
    pub internal: &'static str,
}

impl Api {
    pub fn named(name: &str) -> Result<&'static Api, ApiError> {
        let api = APIS.iter().find(|api| api.name == name);
        api.copied().ok_or_else(|| ApiError::not_emulated(format!("the service {name}")))
    }

    /// Where the service answers and keeps its trail.
    pub fn region(&self) -> &'static str {
        if self.name == accelerator::API.name { "us-west-2" } else { REGION }
    }

    /// Some services are called in other Regions: a client may sign for any STS endpoint, an accelerator's load
    /// balancers can be anywhere, and its events are forwarded from us-west-2.
    pub fn check_region(&self, region: &str) -> Result<(), ApiError> {
        if region == self.region()
            || [sts::API, elb::API, bus::API, cloudformation::API, trail::API, queues::API]
                .iter()
                .any(|api| api.name == self.name)
        {
            return Ok(());
        }
        Err(ApiError::not_emulated(format!("{} in {region}, only in {}", self.name, self.region())))
    }

    pub fn route(&self, operation: &str) -> Option<&'static Route> {
        match self.protocol {
            Protocol::RestJson(routes) => routes.iter().find(|route| route.operation == operation),
            Protocol::Json { .. } | Protocol::Query { .. } | Protocol::Ec2 { .. } => None,
        }
    }

    pub fn success_status(&self, operation: &str) -> u16 {
        self.route(operation).map_or(200, |route| route.status)
    }

    pub fn not_emulated(&self, operation: &str) -> ApiError {
        ApiError::not_emulated(format!("{} {operation}", self.name))
    }

    /// The error that this service gives where a REST service would answer with `status`.
    pub fn injected_error(&self, status: u16) -> ApiError {
        let (code, message) = match status {
            400 => (self.errors.invalid, "The request is not valid"),
            402 => ("ServiceQuotaExceededException", "A quota would be exceeded"),
            403 => ("AccessDeniedException", "The caller is not authorized to perform this operation"),
            404 => ("ResourceNotFoundException", "The resource was not found"),
            409 => ("ConflictException", "The resource is busy"),
            429 => (self.errors.throttled, "Rate exceeded"),
            503 => ("ServiceUnavailableException", "The service is unavailable"),
            _ => (self.errors.internal, "An internal error occurred"),
        };
        if let Some((status, code)) = ec2::injected(status).filter(|_| self.name == ec2::API.name) {
            return ApiError::new(status, code, message);
        }
        let own_code = match self.name {
            name if name == accelerator::API.name => accelerator::injected_code(status),
            name if name == elb::API.name => elb::injected_code(status),
            name if name == sns::API.name && status == 403 => Some("AuthorizationError"),
            _ => None,
        };
        let code = own_code.unwrap_or(code);
        // The JSON protocols send every error of the client's as a 400, and the query protocol all but a denial.
        let flattened = match self.protocol {
            Protocol::RestJson(_) => false,
            Protocol::Json { .. } => status < 500,
            Protocol::Query { .. } | Protocol::Ec2 { .. } => status < 500 && status != 403,
        };
        let error = ApiError::new(if flattened { 400 } else { status }, code, message);
        if matches!(status, 402 | 429) {
            error.with("serviceCode", self.name).with("quotaCode", "injected")
        } else {
            error
        }
    }
}

/// Where a REST operation lives. A `{label}` in the path is a member of its input.
pub struct Route {
    pub operation: &'static str,
    pub method: &'static str,
    pub path: &'static str,
    pub status: u16,
}

impl Route {
    pub const fn new(operation: &'static str, method: &'static str, path: &'static str, status: u16) -> Route {
        Route { operation, method, path, status }
    }

    /// The labels of a request that is for this operation, still percent-encoded.
    pub fn capture<'a>(&self, method: &str, path: &'a str) -> Option<Vec<(&'static str, &'a str)>> {
        if method != self.method {
            return None;
        }
        let mut labels = Vec::new();
        let mut segments = path.split('/');
        for expected in self.path.split('/') {
            let segment = segments.next()?;
            match label(expected) {
                Some(name) => labels.push((name, segment)),
                None if segment == expected => {}
                None => return None,
            }
        }
        segments.next().is_none().then_some(labels)
    }

    pub fn decode_labels(&self, input: &mut Value) {
        self.rewrite_labels(input, |text| percent_decode_str(text).decode_utf8_lossy().into_owned());
    }

    pub fn rewrite_labels(&self, input: &mut Value, rewrite: impl Fn(&str) -> String) {
        for name in self.path.split('/').filter_map(label) {
            if let Some(Value::String(text)) = input.get_mut(name) {
                *text = rewrite(text);
            }
        }
    }
}

fn label(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

pub fn is_write(operation: &str) -> bool {
    let reads = ["Get", "BatchGet", "List", "Describe", "Detect", "Lookup", "Query", "Scan"];
    !reads.iter().any(|verb| operation.starts_with(verb))
}

/// AWS leaves out a member that has no value, so replies are built with nulls and then pruned.
pub fn without_nulls(mut reply: Value) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(members) => members.retain(|_, member| {
                prune(member);
                !member.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    prune(&mut reply);
    reply
}
