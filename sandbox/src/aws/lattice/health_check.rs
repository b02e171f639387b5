//! A target group's health check, with the defaults that Lattice fills in.

use serde::{Deserialize, Serialize};

use super::rule_match::is_path;
use super::target_groups::{GroupConfig, GroupProtocol, ProtocolVersion};
use crate::aws::ApiError;
use crate::aws::input::Input;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    pub enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<GroupProtocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol_version: Option<ProtocolVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    health_check_interval_seconds: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    health_check_timeout_seconds: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    healthy_threshold_count: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unhealthy_threshold_count: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matcher: Option<Matcher>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Matcher {
    http_code: String,
}

impl HealthCheck {
    pub fn read(input: Input) -> Result<Option<HealthCheck>, ApiError> {
        let Some(check) = input.optional::<HealthCheck>("healthCheck")? else {
            return Ok(None);
        };
        for (member, value, least, most) in [
            ("healthCheckIntervalSeconds", check.health_check_interval_seconds, 5, 300),
            ("healthCheckTimeoutSeconds", check.health_check_timeout_seconds, 1, 120),
            ("healthyThresholdCount", check.healthy_threshold_count, 2, 10),
            ("unhealthyThresholdCount", check.unhealthy_threshold_count, 2, 10),
        ] {
            let allowed = value.is_none_or(|value| value == 0 || (least..=most).contains(&value));
            input.ensure(allowed, member, format_args!("must be 0, or from {least} to {most}"))?;
        }
        input.ensure(check.protocol != Some(GroupProtocol::Tcp), "healthCheck.protocol", "must be HTTP or HTTPS")?;
        let is_grpc = check.protocol_version == Some(ProtocolVersion::Grpc);
        input.ensure(!is_grpc, "healthCheck.protocolVersion", "must be HTTP1 or HTTP2")?;
        let path = check.path.as_deref().unwrap_or_default();
        input.ensure(
            path.is_empty() || (is_path(path) && path.len() <= 2048),
            "healthCheck.path",
            "must be a URL path that starts with /",
        )?;
        let codes = check.matcher.as_ref().map_or("", |matcher| &matcher.http_code);
        let are_codes = codes.len() <= 2000 && codes.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b','));
        input.ensure(are_codes, "healthCheck.matcher", "must be status codes, lists or ranges")?;
        Ok(Some(check))
    }

    /// The check that `group` has once this one has been sent.
    pub fn applied_to(self, group: &GroupConfig) -> HealthCheck {
        // Unknown: whether an update keeps the members it omits. Here it does, so that getting
        // back to the traffic port takes an explicit 0.
        let old = group.health_check.clone().unwrap_or_default();
        let enabled = self.enabled.or(old.enabled).unwrap_or(group.protocol_version == Some(ProtocolVersion::Http1));
        // Unknown: what a disabled check reads as. A TCP group's has only what was last sent.
        if !enabled && group.protocol == Some(GroupProtocol::Tcp) {
            return HealthCheck { enabled: Some(false), port: self.port.filter(|&port| port != 0), ..self };
        }

        // Unknown: whether the protocol follows the group's. One recorded reply suggests so.
        let protocol = group.protocol.filter(|&it| it == GroupProtocol::Https).unwrap_or(GroupProtocol::Http);
        let version =
            group.protocol_version.filter(|&it| it == ProtocolVersion::Http2).unwrap_or(ProtocolVersion::Http1);
        // Zero and the empty string ask for the default.
        let number = |sent: Option<u16>, old: Option<u16>| sent.or(old).filter(|&number| number != 0);
        let matcher = self.matcher.or(old.matcher).filter(|matcher| !matcher.http_code.is_empty());
        HealthCheck {
            enabled: Some(enabled),
            protocol: self.protocol.or(old.protocol).or(Some(protocol)),
            protocol_version: self.protocol_version.or(old.protocol_version).or(Some(version)),
            port: number(self.port, old.port),
            path: self.path.or(old.path).filter(|path| !path.is_empty()).or_else(|| Some("/".to_owned())),
            health_check_interval_seconds: number(
                self.health_check_interval_seconds,
                old.health_check_interval_seconds,
            )
            .or(Some(30)),
            health_check_timeout_seconds: number(self.health_check_timeout_seconds, old.health_check_timeout_seconds)
                .or(Some(5)),
            healthy_threshold_count: number(self.healthy_threshold_count, old.healthy_threshold_count).or(Some(5)),
            unhealthy_threshold_count: number(self.unhealthy_threshold_count, old.unhealthy_threshold_count)
                .or(Some(2)),
            matcher: matcher.or_else(|| Some(Matcher { http_code: "200".to_owned() })),
        }
    }
}
