//! Verifies Signature Version 4, independently of the library that undrift signs with.
//!
//! The age of a signature is not checked, because the emulation's clock may be a virtual one.

use http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};
use url::form_urlencoded;

use crate::aws::{ApiError, Caller};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Who signed a request, and for what.
pub struct Signer<'a> {
    pub caller: Caller,
    pub region: &'a str,
    pub service: &'a str,
}

pub fn verify<'a>(parts: &'a Parts, body: &[u8]) -> Result<Signer<'a>, ApiError> {
    let header = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok());
    let authorization = header("authorization")
        .ok_or_else(|| ApiError::new(403, "MissingAuthenticationTokenException", "The request is not signed"))?;
    let incomplete = || ApiError::new(400, "IncompleteSignatureException", "The request's signature is not SigV4");
    let claim = Authorization::parse(authorization).ok_or_else(incomplete)?;
    let signed_at = header("x-amz-date").ok_or_else(incomplete)?;
    let [date, region, service, "aws4_request"] = claim.scope.split('/').collect::<Vec<_>>()[..] else {
        return Err(incomplete());
    };
    if !signed_at.starts_with(date) || !claim.signed_headers.split(';').any(|name| name == "host") {
        return Err(incomplete());
    }
    let caller = Caller::from_access_key(claim.access_key).ok_or_else(|| {
        let message = format!("The access key is not one of the sandbox's, such as {}", Caller::Operator.access_key());
        ApiError::new(403, "UnrecognizedClientException", message)
    })?;

    let request_hash = hex(&Sha256::digest(canonical_request(parts, claim.signed_headers, body)));
    let string_to_sign = format!("{ALGORITHM}\n{signed_at}\n{}\n{request_hash}", claim.scope);
    let secret = format!("AWS4{}", caller.secret_key()).into_bytes();
    let chain = [date, region, service, "aws4_request", &string_to_sign];
    let signature = chain.iter().fold(secret, |key, message| hmac(&key, message.as_bytes()));
    if hex(&signature) != claim.signature {
        return Err(ApiError::new(403, "InvalidSignatureException", "The signature does not match the request"));
    }
    Ok(Signer { caller, region, service })
}

/// The service in a signature's scope, whether or not the signature is valid.
pub fn claimed_service(parts: &Parts) -> Option<&str> {
    Authorization::parse(parts.headers.get("authorization")?.to_str().ok()?)?.scope.split('/').nth(2)
}

struct Authorization<'a> {
    access_key: &'a str,
    scope: &'a str,
    signed_headers: &'a str,
    signature: &'a str,
}

impl<'a> Authorization<'a> {
    fn parse(header: &'a str) -> Option<Authorization<'a>> {
        let fields = header.strip_prefix(ALGORITHM)?;
        let field = |name: &str| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
        let (access_key, scope) = field("Credential=")?.split_once('/')?;
        Some(Authorization {
            access_key,
            scope,
            signed_headers: field("SignedHeaders=")?,
            signature: field("Signature=")?,
        })
    }
}

fn canonical_request(parts: &Parts, signed_headers: &str, body: &[u8]) -> String {
    // The path arrives encoded and is encoded once more, for every service but S3.
    let path: Vec<_> = parts.uri.path().split('/').map(uri_encode).collect();

    let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let mut pairs: Vec<_> = pairs.map(|(name, value)| (uri_encode(&name), uri_encode(&value))).collect();
    pairs.sort();
    let query: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect();

    let header_line = |name: &str| {
        let values = parts.headers.get_all(name).iter();
        let values: Vec<_> = values
            .map(|value| String::from_utf8_lossy(value.as_bytes()).split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        format!("{name}:{}\n", values.join(","))
    };
    let headers: String = signed_headers.split(';').map(header_line).collect();

    let body_hash = hex(&Sha256::digest(body));
    [parts.method.as_str(), &path.join("/"), &query.join("&"), &headers, signed_headers, &body_hash].join("\n")
}

/// Percent-encodes as the SDKs do for a path label.
pub fn uri_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// HMAC-SHA256 for a key of at most one block, which the sandbox's secret and every digest are.
fn hmac(key: &[u8], message: &[u8]) -> Vec<u8> {
    let padded = |pad: u8| {
        let mut block = [pad; 64];
        block.iter_mut().zip(key).for_each(|(byte, key)| *byte ^= key);
        block
    };
    let inner = Sha256::new().chain_update(padded(0x36)).chain_update(message).finalize();
    Sha256::new().chain_update(padded(0x5c)).chain_update(inner).finalize().to_vec()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
