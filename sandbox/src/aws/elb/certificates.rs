//! A listener's TLS settings and its list of certificates.

use serde_json::{Value, json};

use super::listeners::Placed;
use super::{Elb, choice, invalid, page, refusal};
use crate::aws::ApiError;
use crate::aws::acm::Acm;
use crate::aws::api::{Context, Reply, without_nulls};

/// Each follows `ELBSecurityPolicy-`. The first is the API's default.
const POLICIES: &str = "2016-08 2015-05 TLS-1-0-2015-04 TLS-1-1-2017-01 TLS-1-2-2017-01 TLS-1-2-Ext-2018-06 \
    FS-2018-06 FS-1-1-2019-08 FS-1-2-2019-08 FS-1-2-Res-2019-08 FS-1-2-Res-2020-10 \
    TLS13-1-0-2021-06 TLS13-1-1-2021-06 TLS13-1-2-2021-06 TLS13-1-2-Res-2021-06 TLS13-1-2-Ext1-2021-06 \
    TLS13-1-2-Ext2-2021-06 TLS13-1-3-2021-06 TLS13-1-2-FIPS-2023-04 TLS13-1-2-Res-FIPS-2023-04 TLS13-1-3-FIPS-2023-04 \
    TLS13-1-2-PQ-2025-09 TLS13-1-2-Res-PQ-2025-09 TLS13-1-3-PQ-2025-09";
const ALPN_POLICIES: [&str; 5] = ["HTTP1Only", "HTTP2Only", "HTTP2Optional", "HTTP2Preferred", "None"];
const MOST_CERTIFICATES: usize = 25;

pub fn configure_tls(placed: &mut Placed, context: &Context, acm: &Acm) -> Result<(), ApiError> {
    let (input, protocol, listener) = (context.input, placed.protocol.as_str(), &mut placed.listener);
    let is_given = |member| input.has(member) && input.value[member] != json!([]);
    let is_secure = matches!(protocol, "HTTPS" | "TLS");
    for (member, applies) in [
        ("Certificates", is_secure),
        ("SslPolicy", is_secure),
        ("AlpnPolicy", protocol == "TLS"),
        ("MutualAuthentication", protocol == "HTTPS"),
    ] {
        input.ensure(applies || !is_given(member), member, format_args!("cannot be set on a {protocol} listener"))?;
    }
    if !is_secure {
        listener.tls = Value::Null;
        listener.certificates.clear();
        return Ok(());
    }

    let tls = &mut listener.tls;
    if tls.is_null() {
        let mutual = (protocol == "HTTPS").then(|| json!({"Mode": "off"}));
        *tls = without_nulls(json!({"SslPolicy": "ELBSecurityPolicy-2016-08", "MutualAuthentication": mutual}));
    }
    if is_given("Certificates") {
        tls["Certificates"] = json!([{"CertificateArn": existing(context, acm, 1)?[0]}]);
    } else if tls.get("Certificates").is_none() {
        return Err(invalid(format!("A certificate must be specified for {protocol} listeners")));
    }
    if let Some(policy) = input.optional::<&str>("SslPolicy")? {
        if !POLICIES.split(' ').any(|known| policy.strip_prefix("ELBSecurityPolicy-") == Some(known)) {
            return Err(refusal("SSLPolicyNotFound", format!("SSL policy '{policy}' not found")));
        }
        tls["SslPolicy"] = policy.into();
    }
    if let Some(&[policy]) = input.list::<&str>("AlpnPolicy", 0..=1)?.as_deref() {
        if !ALPN_POLICIES.contains(&policy) {
            return Err(refusal("ALPNPolicyNotFound", format!("ALPN policy '{policy}' not found")));
        }
        tls["AlpnPolicy"] = json!([policy]);
    }
    if let Some(mutual) = input.nested("MutualAuthentication")? {
        if choice(mutual, "Mode", &["off", "passthrough", "verify"])? == "verify" {
            return Err(refusal("TrustStoreNotFound", "The sandbox has no trust stores"));
        }
        tls["MutualAuthentication"] = mutual.value.clone();
    }
    Ok(())
}

impl Elb {
    pub(super) fn describe_listener_certificates(&self, context: &Context) -> Reply {
        let listener = self.named_listener(context)?.listener;
        let default = listener.tls["Certificates"][0]["CertificateArn"].as_str().map(|arn| (arn, true));
        let all = default.into_iter().chain(listener.certificates.iter().map(|arn| (arn.as_str(), false)));
        let keyed = all.map(|(arn, is_default)| (format!("{} {arn}", !is_default), render(arn, is_default)));
        page(context, "Certificates", &keyed.collect())
    }

    pub(super) fn add_listener_certificates(&mut self, context: &Context, acm: &Acm) -> Reply {
        let mut placed = self.named_listener(context)?;
        if !matches!(placed.protocol.as_str(), "HTTPS" | "TLS") {
            return Err(invalid(format!("A certificate cannot be specified for {} listeners", placed.protocol)));
        }
        let arns = existing(context, acm, MOST_CERTIFICATES)?;
        placed.listener.certificates.extend(arns.iter().cloned());
        if placed.listener.certificates.len() > MOST_CERTIFICATES {
            return Err(refusal("TooManyCertificates", "The listener has as many certificates as it can have"));
        }
        self.put_listener(placed);
        Ok(json!({"Certificates": Vec::from_iter(arns.iter().map(|arn| render(arn, false)))}))
    }

    pub(super) fn remove_listener_certificates(&mut self, context: &Context) -> Reply {
        let mut placed = self.named_listener(context)?;
        for arn in named(context, MOST_CERTIFICATES)? {
            let listener = &mut placed.listener;
            if !listener.certificates.remove(&arn) && listener.tls["Certificates"][0]["CertificateArn"] == arn {
                return Err(refusal("OperationNotPermitted", "The default certificate cannot be removed"));
            }
        }
        self.put_listener(placed);
        Ok(json!({}))
    }

    pub fn balancers_with_certificate(&self, arn: &str) -> Vec<&str> {
        let using = self.all().filter(|balancer| {
            let mut listeners = balancer.listener_settings.values();
            listeners.any(|it| it.certificates.contains(arn) || it.tls["Certificates"][0]["CertificateArn"] == arn)
        });
        using.map(|balancer| balancer.arn()).collect()
    }
}

fn named(context: &Context, most: usize) -> Result<Vec<String>, ApiError> {
    context.input.items("Certificates", 1..=most)?.into_iter().map(|it| it.required("CertificateArn")).collect()
}

fn existing(context: &Context, acm: &Acm, most: usize) -> Result<Vec<String>, ApiError> {
    let arns = named(context, most)?;
    match arns.iter().find(|arn| !acm.has(arn) || arn.split(':').nth(3) != Some(context.region)) {
        Some(arn) => Err(refusal("CertificateNotFound", format!("Certificate '{arn}' not found"))),
        None => Ok(arns),
    }
}

fn render(arn: &str, is_default: bool) -> Value {
    json!({"CertificateArn": arn, "IsDefault": is_default})
}
