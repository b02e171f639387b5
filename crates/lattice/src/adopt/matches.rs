//! A rule's match, as far as the CRDs accept it and the controller builds it.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};
use undrift_core::model::{Draft, OwnerKind};

use crate::{
    kinds,
    model::{HeaderMatch, Match, Pattern, Text},
};

const METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];

static HTTP_PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"^/([[:alnum:]/._~!$&'()*+,;=:@-]|%[[:xdigit:]]{2})*$"));
static AMBIGUOUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"//|/\.\.?(/|$)|%2[fF]"));
static GRPC_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let word = "[[:alpha:]_][[:word:]]*";
    pattern(&format!(r"^/(?<service>\.?{word}(\.{word})*)/(?<method>{word})?$"))
});
static HEADER_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[[:alnum:]!#$%&'*+.^_`|~-]+$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Edits only the parts in which `new` differs from `old`.
pub fn declare(draft: &mut Draft, rule: &str, kind: OwnerKind, old: Option<&Match>, new: &Match) -> Result<(), String> {
    let (list, wanted) = (format!("{rule}/matches"), written(kind, new)?);
    let had = old.and_then(|old| written(kind, old).ok()).filter(|_| !draft.get(&format!("{list}/0")).is_null());
    match (had, wanted) {
        (_, Value::Null) => draft.set(&list, Value::Null),
        (None, wanted) => draft.set(&list, json!([wanted])),
        (Some(had), wanted) => {
            for part in ["path", "method", "headers"].into_iter().filter(|part| had[part] != wanted[part]) {
                draft.set(&format!("{list}/0/{part}"), wanted[part].clone());
            }
        }
    }
    Ok(())
}

/// `null` stands for a GRPCRoute's rule with no match.
fn written(kind: OwnerKind, matcher: &Match) -> Result<Value, &'static str> {
    let Some(Pattern { text: path, case_sensitive: true }) = &matcher.path else {
        return Err("the controller's rules always match on a path, and by case");
    };
    let mut written = match kind {
        kinds::GRPC_ROUTE if matcher.method.as_deref() != Some("POST") => {
            return Err("a GRPCRoute matches only POST");
        }
        kinds::GRPC_ROUTE if *path == Text::Prefix("/".to_owned()) && matcher.headers.is_empty() => {
            return Ok(Value::Null);
        }
        kinds::GRPC_ROUTE => {
            json!({"method": grpc_method(path).ok_or("its path is not /SERVICE/ or /SERVICE/METHOD")?})
        }
        _ => json!({"path": http_path(path).ok_or("the HTTPRoute CRD does not accept its path")?}),
    };
    if let Some(method) = matcher.method.as_deref().filter(|_| kind != kinds::GRPC_ROUTE) {
        written["method"] =
            METHODS.contains(&method).then_some(method).ok_or("the CRD does not have its method")?.into();
    }
    if BTreeSet::from_iter(matcher.headers.iter().map(|header| &header.name)).len() < matcher.headers.len() {
        return Err("a route matches on each header once");
    }
    if !matcher.headers.is_empty() {
        let headers: Option<Value> = matcher.headers.iter().map(header).collect();
        written["headers"] =
            headers.ok_or("the controller matches a header only by its whole value, and not by case")?;
    }
    Ok(written)
}

fn http_path(path: &Text) -> Option<Value> {
    let (kind, value) = match path {
        Text::Exact(value) => ("Exact", value),
        Text::Prefix(value) => ("PathPrefix", value),
        Text::Contains(_) => return None,
    };
    (HTTP_PATH.is_match(value) && !AMBIGUOUS.is_match(value)).then(|| json!({"type": kind, "value": value}))
}

fn grpc_method(path: &Text) -> Option<Value> {
    let (Text::Exact(text) | Text::Prefix(text) | Text::Contains(text)) = path;
    let parts = GRPC_PATH.captures(text)?;
    match (path, &parts["service"], parts.name("method")) {
        (Text::Exact(_), service, Some(method)) => Some(json!({"service": service, "method": method.as_str()})),
        (Text::Prefix(_), service, None) => Some(json!({"service": service})),
        _ => None,
    }
}

fn header(HeaderMatch { name, pattern }: &HeaderMatch) -> Option<Value> {
    let Pattern { text: Text::Exact(value), case_sensitive: false } = pattern else { return None };
    (HEADER_NAME.is_match(name) && !value.is_empty()).then(|| json!({"name": name, "value": value}))
}
