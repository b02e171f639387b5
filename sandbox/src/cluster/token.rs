//! Checks an EKS bearer token as aws-iam-authenticator does, except that STS is never called.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::aws::{Aws, Caller, REGION};

const PREFIX: &str = "k8s-aws-v1.";
const LONGEST_TOKEN: usize = 4096;
const CLUSTER_HEADER: &str = "x-k8s-aws-id";
/// Counted from `X-Amz-Date`, whatever `X-Amz-Expires` says.
const LIFETIME: SignedDuration = SignedDuration::from_mins(15);
const QUERY_KEYS: [&str; 9] = [
    "Action",
    "Version",
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-Security-Token",
    "X-Amz-Signature",
    "X-Amz-SignedHeaders",
];

/// Returns the caller, and the groups of its access entry.
pub fn check(aws: &Aws, cluster: &str, token: &str) -> anyhow::Result<(Caller, Value)> {
    let url = decode(token)?;
    let mut query = BTreeMap::new();
    for (key, value) in url.query_pairs() {
        ensure!(QUERY_KEYS.contains(&&*key), "the query key {key} is not allowed");
        ensure!(query.insert(key.to_string(), value.into_owned()).is_none(), "the query key {key} is repeated");
    }
    let field = |key: &str| query.get(key).map(String::as_str).with_context(|| format!("{key} is missing"));

    let host = url.host_str().unwrap_or_default();
    let region = match host.strip_prefix("sts.").and_then(|rest| rest.strip_suffix("amazonaws.com")) {
        Some("") => "us-east-1",
        Some(region) if region.strip_suffix('.') == Some(REGION) => REGION,
        _ => bail!("{host} is not STS, globally or in {REGION}"),
    };
    ensure!(url.scheme() == "https" && url.port().is_none() && url.path() == "/", "the URL is not https://{host}/");
    ensure!(field("Action")? == "GetCallerIdentity", "the action is not GetCallerIdentity");
    let (credential, signed_headers) = (field("X-Amz-Credential")?, field("X-Amz-SignedHeaders")?);
    ensure!(credential.ends_with(&format!("/{region}/sts/aws4_request")), "it is not signed for STS in {region}");
    for header in ["host", CLUSTER_HEADER] {
        ensure!(signed_headers.split(';').any(|it| it == header), "the header {header} is not signed");
    }
    let expires = field("X-Amz-Expires")?.parse::<i64>();
    ensure!(expires.is_ok_and(|it| (0..=LIFETIME.as_secs()).contains(&it)), "X-Amz-Expires is not 0 to 900");
    let signed_at = Offset::UTC.to_timestamp(DateTime::strptime("%Y%m%dT%H%M%SZ", field("X-Amz-Date")?)?)?;
    ensure!(Timestamp::now().duration_since(signed_at).abs() <= LIFETIME, "it was not signed in the last 15 minutes");

    // A presigned URL has the signature that this request would have, so one verifier serves both forms.
    let signed_query = query.iter().filter(|(key, _)| *key != "X-Amz-Signature");
    let signed_query = form_urlencoded::Serializer::new(String::new()).extend_pairs(signed_query).finish();
    let (algorithm, signature) = (field("X-Amz-Algorithm")?, field("X-Amz-Signature")?);
    let authorization =
        format!("{algorithm} Credential={credential}, SignedHeaders={signed_headers}, Signature={signature}");
    let request = http::Request::get(format!("/?{signed_query}"))
        .header("host", host)
        .header(CLUSTER_HEADER, cluster)
        .header("x-amz-date", field("X-Amz-Date")?)
        .header("authorization", authorization)
        .body(())?;
    let caller = aws.authenticate(&request.into_parts().0, &[])?;
    Ok((
        caller,
        aws.kubernetes_groups(caller, cluster).with_context(|| format!("{} has no access entry", caller.arn()))?,
    ))
}

fn decode(token: &str) -> anyhow::Result<Url> {
    ensure!(token.len() <= LONGEST_TOKEN, "the token is over {LONGEST_TOKEN} bytes");
    let encoded = token.strip_prefix(PREFIX).with_context(|| format!("the token does not start with {PREFIX}"))?;
    let url = URL_SAFE_NO_PAD.decode(encoded).ok().context("the token is not unpadded base64url")?;
    Url::parse(&String::from_utf8_lossy(&url)).context("the token holds no URL")
}
