//! Which requests a rule applies to. It reads back as it was sent, with the case flags filled in.

use serde::{Deserialize, Serialize};

use crate::aws::ApiError;
use crate::aws::input::Input;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleMatch {
    http_match: HttpMatch,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HttpMatch {
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path_match: Option<PathMatch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    header_matches: Option<Vec<HeaderMatch>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PathMatch {
    r#match: PathTest,
    case_sensitive: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum PathTest {
    Exact(String),
    Prefix(String),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeaderMatch {
    name: String,
    r#match: HeaderTest,
    case_sensitive: Option<bool>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum HeaderTest {
    Exact(String),
    Prefix(String),
    Contains(String),
}

impl RuleMatch {
    pub fn read(input: Input) -> Result<Option<RuleMatch>, ApiError> {
        let Some(RuleMatch { http_match: mut http }) = input.optional("match")? else {
            return Ok(None);
        };
        http.method.take_if(|method| method.is_empty());
        if let Some(method) = &http.method {
            input.check_length("method", method.len(), 0..=16)?;
        }
        if let Some(PathMatch { r#match: PathTest::Exact(path) | PathTest::Prefix(path), case_sensitive }) =
            &mut http.path_match
        {
            input.check_length("pathMatch", path.len(), 1..=200)?;
            input.ensure(is_path(path), "pathMatch", "must be a URL path that starts with /")?;
            // Unknown: the model says true, and the CloudFormation schema says false.
            case_sensitive.get_or_insert(true);
        }
        if let Some(headers) = &mut http.header_matches {
            input.check_length("headerMatches", headers.len(), 1..=5)?;
            for header in headers {
                let (HeaderTest::Exact(value) | HeaderTest::Prefix(value) | HeaderTest::Contains(value)) =
                    &header.r#match;
                input.check_length("headerMatches.name", header.name.chars().count(), 1..=100)?;
                input.check_length("headerMatches.match", value.chars().count(), 1..=200)?;
                header.case_sensitive.get_or_insert(false);
            }
        }
        // Unknown: whether a match may be empty.
        let tests_something = http.method.is_some() || http.path_match.is_some() || http.header_matches.is_some();
        input.ensure(tests_something, "match", "must test the method, the path or a header")?;
        Ok(Some(RuleMatch { http_match: http }))
    }
}

pub fn is_path(text: &str) -> bool {
    text.starts_with('/') && text.chars().all(|it| it.is_ascii_alphanumeric() || "@:%_+.~#?&/=-".contains(it))
}
