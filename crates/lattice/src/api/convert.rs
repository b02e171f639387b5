//! Between the SDK's types and ours. What we cannot represent is a failure, never a default.

use std::collections::HashMap;

use aws_sdk_vpclattice::types as sdk;
use undrift_core::failure::Result;
use undrift_platform::aws::{required, text};

use crate::{
    ids::ids_in,
    live::{PrivateDns, Status},
    model::{Action, HeaderMatch, HealthCheck, Match, Pattern, Tags, Target, Text, Weighted},
};

pub fn status(status: &Option<impl AsRef<str>>) -> Result<Status> {
    let known = status.as_ref().and_then(|status| match status.as_ref() {
        "ACTIVE" => Some(Status::Active),
        "CREATE_IN_PROGRESS" => Some(Status::Creating),
        "UPDATE_IN_PROGRESS" => Some(Status::Updating),
        "DELETE_IN_PROGRESS" => Some(Status::Deleting),
        "CREATE_FAILED" => Some(Status::CreateFailed),
        "UPDATE_FAILED" => Some(Status::UpdateFailed),
        "DELETE_FAILED" => Some(Status::DeleteFailed),
        _ => None,
    });
    required(known, "a status")
}

pub fn action(action: Option<sdk::RuleAction>) -> Result<Action> {
    let share = |share: sdk::WeightedTargetGroup| Weighted {
        target_group: ids_in(&share.target_group_identifier).pop().unwrap_or(share.target_group_identifier),
        weight: share.weight.unwrap_or(100),
    };
    let known = match action {
        Some(sdk::RuleAction::FixedResponse(response)) => Some(Action::FixedResponse(response.status_code)),
        Some(sdk::RuleAction::Forward(forward)) => {
            Some(Action::Forward(forward.target_groups.into_iter().map(share).collect()))
        }
        _ => None,
    };
    required(known, "an action")
}

pub fn matcher(matcher: Option<sdk::RuleMatch>) -> Result<Match> {
    let http = required(matcher.and_then(|matcher| matcher.as_http_match().ok().cloned()), "a match")?;
    let path = |path: sdk::PathMatch| {
        let text = match path.r#match {
            Some(sdk::PathMatchType::Exact(text)) => Some(Text::Exact(text)),
            Some(sdk::PathMatchType::Prefix(text)) => Some(Text::Prefix(text)),
            _ => None,
        };
        Ok(Pattern { text: required(text, "a path match")?, case_sensitive: path.case_sensitive.unwrap_or(true) })
    };
    let header = |header: sdk::HeaderMatch| {
        let text = match header.r#match {
            Some(sdk::HeaderMatchType::Exact(text)) => Some(Text::Exact(text)),
            Some(sdk::HeaderMatchType::Prefix(text)) => Some(Text::Prefix(text)),
            Some(sdk::HeaderMatchType::Contains(text)) => Some(Text::Contains(text)),
            _ => None,
        };
        let pattern =
            Pattern { text: required(text, "a header match")?, case_sensitive: header.case_sensitive.unwrap_or(false) };
        Ok(HeaderMatch { name: header.name, pattern })
    };
    Ok(Match {
        method: http.method.filter(|method| !method.is_empty()),
        path: http.path_match.map(path).transpose()?,
        headers: http.header_matches.into_iter().flatten().map(header).collect::<Result<_>>()?,
    })
}

pub fn health_check(check: sdk::HealthCheckConfig) -> HealthCheck {
    HealthCheck {
        enabled: check.enabled,
        protocol: text(&check.protocol),
        protocol_version: text(&check.protocol_version),
        port: check.port.filter(|port| *port != 0),
        path: check.path,
        status_match: check.matcher.and_then(|matcher| matcher.as_http_code().ok().cloned()),
        interval_seconds: check.health_check_interval_seconds,
        timeout_seconds: check.health_check_timeout_seconds,
        healthy_threshold_count: check.healthy_threshold_count,
        unhealthy_threshold_count: check.unhealthy_threshold_count,
    }
}

pub fn private_dns(enabled: Option<bool>, options: Option<sdk::DnsOptions>) -> PrivateDns {
    let options = options.unwrap_or_else(|| sdk::DnsOptions::builder().build());
    PrivateDns {
        enabled: enabled.unwrap_or_default(),
        preference: text(&options.private_dns_preference),
        domains: options.private_dns_specified_domains.into_iter().flatten().collect(),
    }
}

/// Lattice supports them only where private DNS is on.
pub fn dns_options(dns: &PrivateDns) -> Option<sdk::DnsOptions> {
    (dns.enabled && (dns.preference.is_some() || !dns.domains.is_empty())).then(|| {
        sdk::DnsOptions::builder()
            .set_private_dns_preference(dns.preference.as_deref().map(Into::into))
            .set_private_dns_specified_domains(unless_empty(dns.domains.iter().cloned()))
            .build()
    })
}

const COMPLETE: &str = "every required member is set";

impl From<&Action> for sdk::RuleAction {
    fn from(action: &Action) -> Self {
        let share = |share: &Weighted<String>| {
            let builder = sdk::WeightedTargetGroup::builder().target_group_identifier(&share.target_group);
            builder.weight(share.weight).build().expect(COMPLETE)
        };
        match action {
            Action::FixedResponse(status) => {
                Self::FixedResponse(sdk::FixedResponseAction::builder().status_code(*status).build().expect(COMPLETE))
            }
            Action::Forward(shares) => {
                let builder = sdk::ForwardAction::builder().set_target_groups(Some(shares.iter().map(share).collect()));
                Self::Forward(builder.build().expect(COMPLETE))
            }
        }
    }
}

impl From<&Match> for sdk::RuleMatch {
    fn from(matcher: &Match) -> Self {
        let path = matcher.path.as_ref().map(|path| {
            let text = match &path.text {
                Text::Exact(text) => sdk::PathMatchType::Exact(text.clone()),
                Text::Prefix(text) | Text::Contains(text) => sdk::PathMatchType::Prefix(text.clone()),
            };
            sdk::PathMatch::builder().r#match(text).case_sensitive(path.case_sensitive).build()
        });
        let header = |HeaderMatch { name, pattern }: &HeaderMatch| {
            let text = match &pattern.text {
                Text::Exact(text) => sdk::HeaderMatchType::Exact(text.clone()),
                Text::Prefix(text) => sdk::HeaderMatchType::Prefix(text.clone()),
                Text::Contains(text) => sdk::HeaderMatchType::Contains(text.clone()),
            };
            let builder = sdk::HeaderMatch::builder().name(name).r#match(text);
            builder.case_sensitive(pattern.case_sensitive).build().expect(COMPLETE)
        };
        let builder = sdk::HttpMatch::builder().set_method(matcher.method.clone()).set_path_match(path);
        Self::HttpMatch(builder.set_header_matches(unless_empty(matcher.headers.iter().map(header))).build())
    }
}

impl From<&HealthCheck> for sdk::HealthCheckConfig {
    fn from(check: &HealthCheck) -> Self {
        Self::builder()
            .set_enabled(check.enabled)
            .set_protocol(check.protocol.as_deref().map(Into::into))
            .set_protocol_version(check.protocol_version.as_deref().map(Into::into))
            .set_port(check.port)
            .set_path(check.path.clone())
            .set_matcher(check.status_match.clone().map(sdk::Matcher::HttpCode))
            .set_health_check_interval_seconds(check.interval_seconds)
            .set_health_check_timeout_seconds(check.timeout_seconds)
            .set_healthy_threshold_count(check.healthy_threshold_count)
            .set_unhealthy_threshold_count(check.unhealthy_threshold_count)
            .build()
    }
}

pub fn targets(targets: &[Target]) -> Option<Vec<sdk::Target>> {
    let target = |it: &Target| sdk::Target::builder().id(&it.address).port(it.port).build().expect(COMPLETE);
    unless_empty(targets.iter().map(target))
}

pub fn moves(moves: &[(String, i32)]) -> Option<Vec<sdk::RuleUpdate>> {
    let builders = moves.iter().map(|(rule, to)| sdk::RuleUpdate::builder().rule_identifier(rule).priority(*to));
    unless_empty(builders.map(|builder| builder.build().expect(COMPLETE)))
}

pub fn tags(tags: &Tags) -> Option<HashMap<String, String>> {
    (!tags.is_empty()).then(|| tags.clone().into_iter().collect())
}

/// Lattice refuses an empty list where it accepts none.
pub fn unless_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}
