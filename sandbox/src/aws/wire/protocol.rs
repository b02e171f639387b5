//! Turns a request into an operation and its input, and a reply into a response.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use serde_json::{Map, Value, json};
use url::form_urlencoded;

use crate::aws::api::{Api, Protocol, Reply, Route};
use crate::aws::{ApiError, accelerator};

pub fn decode(api: &Api, parts: &Parts, body: &[u8]) -> Result<(String, Value), ApiError> {
    match api.protocol {
        Protocol::RestJson(routes) => decode_rest(api, routes, parts, body),
        Protocol::Json { .. } => {
            let target = parts.headers.get("x-amz-target").and_then(|target| target.to_str().ok());
            let (_, operation) = target
                .and_then(|target| target.rsplit_once('.'))
                .ok_or_else(|| api.not_emulated("over any protocol but JSON with an X-Amz-Target header"))?;
            Ok((operation.to_owned(), json_body(body)?.into()))
        }
        Protocol::Query { .. } | Protocol::Ec2 { .. } => {
            let query = parts.uri.query().unwrap_or_default().as_bytes();
            let fields = form_urlencoded::parse(query).chain(form_urlencoded::parse(body));
            let input: Value = fields.map(|(name, text)| (name.into_owned(), text.into_owned())).collect();
            let operation = input["Action"].as_str().ok_or_else(|| api.not_emulated("calls without an Action"))?;
            Ok((operation.to_owned(), input))
        }
    }
}

fn decode_rest(api: &Api, routes: &[Route], parts: &Parts, body: &[u8]) -> Result<(String, Value), ApiError> {
    let (method, path) = (parts.method.as_str(), parts.uri.path());
    let (route, labels) = routes
        .iter()
        .find_map(|route| Some((route, route.capture(method, path)?)))
        .ok_or_else(|| api.not_emulated(&format!("{method} {path}")))?;

    let mut input = json_body(body)?;
    for (name, text) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
        // A query string has no types, and these are its only members that are not text.
        match &*name {
            "maxResults" => {
                input.insert(name.into_owned(), text.parse::<i64>().map_or_else(|_| json!(text), Value::from));
            }
            "tagKeys" => {
                if let Value::Array(keys) = input.entry(name).or_insert_with(|| json!([])) {
                    keys.push(text.into());
                }
            }
            _ => {
                input.insert(name.into_owned(), text.into());
            }
        }
    }
    input.extend(labels.into_iter().map(|(name, text)| (name.to_owned(), text.into())));
    let mut input = Value::Object(input);
    route.decode_labels(&mut input);
    Ok((route.operation.to_owned(), input))
}

fn json_body(body: &[u8]) -> Result<Map<String, Value>, ApiError> {
    if body.is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_slice(body).map_err(|error| {
        ApiError::new(400, "SerializationException", format!("The body is not a JSON object: {error}"))
    })
}

pub fn encode(api: &Api, operation: &str, reply: Reply) -> Response {
    match (&api.protocol, reply) {
        (Protocol::RestJson(_), Ok(reply)) => match status_code(api.success_status(operation)) {
            StatusCode::NO_CONTENT => StatusCode::NO_CONTENT.into_response(),
            status => (status, Json(reply)).into_response(),
        },
        (Protocol::RestJson(_), Err(error)) if matches!(error.status, 429 | 500) => {
            ([(RETRY_AFTER, "1")], error).into_response()
        }
        (Protocol::RestJson(_), Err(error)) => error.into_response(),
        // Its errors have one member, which it spells with a capital.
        (Protocol::Json { content_type }, Err(error)) if api.name == accelerator::API.name => {
            let body = Json(json!({"__type": error.code, "Message": error.message}));
            (status_code(error.status), [(CONTENT_TYPE, *content_type)], body).into_response()
        }
        (Protocol::Json { content_type }, reply) => ([(CONTENT_TYPE, *content_type)], reply.map(Json)).into_response(),
        (Protocol::Query { namespace }, Ok(reply)) => {
            let result = json!({format!("{operation}Result"): reply});
            xml_document(StatusCode::OK, &format!("{operation}Response"), namespace, xml(&result, "member"))
        }
        (Protocol::Query { namespace }, Err(error)) => {
            let fault = if error.status < 500 { "Sender" } else { "Receiver" };
            let content = json!({"Error": {"Type": fault, "Code": error.code, "Message": error.message}});
            xml_document(status_code(error.status), "ErrorResponse", namespace, xml(&content, "member"))
        }
        (Protocol::Ec2 { namespace }, Ok(reply)) => {
            xml_document(StatusCode::OK, &format!("{operation}Response"), namespace, xml(&reply, "item"))
        }
        (Protocol::Ec2 { .. }, Err(error)) => {
            let errors = json!({"Errors": {"Error": {"Code": error.code, "Message": error.message}}});
            let content = json!({"Response": errors});
            (status_code(error.status), [(CONTENT_TYPE, "text/xml")], xml(&content, "item")).into_response()
        }
    }
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn xml_document(status: StatusCode, root: &str, namespace: &str, content: String) -> Response {
    let document = format!(r#"<{root} xmlns="{namespace}">{content}</{root}>"#);
    (status, [(CONTENT_TYPE, "text/xml")], document).into_response()
}

/// `item_name` is the element that holds each item of a list.
fn xml(value: &Value, item_name: &str) -> String {
    let element = |name: &str, content| format!("<{name}>{}</{name}>", xml(content, item_name));
    match value {
        Value::Object(members) => members.iter().map(|(name, member)| element(name, member)).collect(),
        Value::Array(items) => items.iter().map(|item| element(item_name, item)).collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        scalar => scalar.to_string(),
    }
}
