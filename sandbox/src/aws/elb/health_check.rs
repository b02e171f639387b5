//! A target group's health check, kept as the members that describe it.

use serde_json::{Value, json};

use super::{choice, invalid, refusal};
use crate::aws::api::{Reply, without_nulls};
use crate::aws::input::Input;

pub fn default_for(is_application: bool) -> Value {
    json!({
        "HealthCheckEnabled": true,
        "HealthCheckProtocol": if is_application { "HTTP" } else { "TCP" },
        "HealthCheckPort": "traffic-port",
        "HealthCheckIntervalSeconds": 30,
        "HealthCheckTimeoutSeconds": if is_application { 5 } else { 10 },
        "HealthyThresholdCount": 5,
        "UnhealthyThresholdCount": 2,
    })
}

/// `check` with what the call gives. `version` is the group's protocol version, which only HTTP and HTTPS groups have.
pub fn changed(mut check: Value, input: Input, version: Option<&str>) -> Reply {
    let (is_application, is_grpc) = (version.is_some(), version == Some("GRPC"));
    input.ensure(input.optional("HealthCheckEnabled")? != Some(false), "HealthCheckEnabled", "must be true")?;
    for (member, range) in [
        ("HealthCheckIntervalSeconds", 5..=300),
        ("HealthCheckTimeoutSeconds", 2..=120),
        ("HealthyThresholdCount", 2..=10),
        ("UnhealthyThresholdCount", 2..=10),
    ] {
        if let Some(number) = input.number(member, range)? {
            check[member] = number.into();
        }
    }
    let (timeout, interval) =
        (check["HealthCheckTimeoutSeconds"].as_u64(), check["HealthCheckIntervalSeconds"].as_u64());
    if timeout > interval || (timeout == interval && is_application) {
        return Err(invalid("Health check timeout must be smaller than the interval"));
    }
    if let Some(port) = input.optional::<&str>("HealthCheckPort")? {
        let is_port = port == "traffic-port" || port.parse::<u16>().is_ok_and(|port| port > 0);
        input.ensure(is_port, "HealthCheckPort", "must be a port or traffic-port")?;
        check["HealthCheckPort"] = port.into();
    }
    if input.has("HealthCheckProtocol") {
        let allowed: &[&str] = if is_application { &["HTTP", "HTTPS"] } else { &["TCP", "HTTP", "HTTPS"] };
        check["HealthCheckProtocol"] = choice(input, "HealthCheckProtocol", allowed)?.into();
    }

    let (path, matcher) = (input.text("HealthCheckPath", 1..=1024)?, input.nested("Matcher")?);
    if check["HealthCheckProtocol"] == "TCP" {
        if path.is_some() || matcher.is_some() {
            return Err(refusal("InvalidConfigurationRequest", "A TCP health check has no path and no matcher"));
        }
        (check["HealthCheckPath"], check["Matcher"]) = (Value::Null, Value::Null);
        return Ok(without_nulls(check));
    }
    if check["Matcher"].is_null() {
        check["HealthCheckPath"] = if is_grpc { "/AWS.ALB/healthcheck" } else { "/" }.into();
        let codes = if is_application { "200" } else { "200-399" };
        check["Matcher"] = if is_grpc { json!({"GrpcCode": "12"}) } else { json!({"HttpCode": codes}) };
    }
    if let Some(path) = path {
        input.ensure(path.starts_with('/'), "HealthCheckPath", "must begin with a '/'")?;
        check["HealthCheckPath"] = path.into();
    }
    if let Some(matcher) = matcher {
        let highest = if is_application { 499 } else { 599 };
        let (member, range) = if is_grpc { ("GrpcCode", 0..=99) } else { ("HttpCode", 200..=highest) };
        let codes: &str = matcher.required(member)?;
        let fits = codes.split([',', '-']).all(|code| code.parse::<u16>().is_ok_and(|code| range.contains(&code)));
        matcher.ensure(fits, member, format_args!("must be from {} to {}", range.start(), range.end()))?;
        check["Matcher"] = json!({member: codes});
    }
    Ok(check)
}
