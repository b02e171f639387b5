//! The conditions of a rule: checked, and filled in as AWS describes them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{invalid, items};
use crate::aws::ApiError;
use crate::aws::input::Input;

const MOST_VALUES: usize = 5;

pub fn read(input: Input) -> Result<Vec<Value>, ApiError> {
    let (mut conditions, mut fields, mut count) = (Vec::new(), BTreeSet::new(), 0);
    for condition in input.items("Conditions", 1..=MOST_VALUES)? {
        let field: &str = condition.required("Field")?;
        let member = match field {
            "host-header" => "HostHeaderConfig",
            "path-pattern" => "PathPatternConfig",
            "http-header" => "HttpHeaderConfig",
            "http-request-method" => "HttpRequestMethodConfig",
            "query-string" => "QueryStringConfig",
            "source-ip" => "SourceIpConfig",
            _ => return Err(invalid(format!("Condition field '{field}' is not valid"))),
        };
        if !fields.insert(field) && !matches!(field, "http-header" | "query-string") {
            return Err(invalid(format!("A rule can only have one '{field}' condition")));
        }
        // These two have an older form. A description has both forms, and a write takes only one.
        let has_short_form = matches!(field, "host-header" | "path-pattern");
        let short: Vec<&str> = condition.or_default("Values")?;
        let config = match (condition.nested(member)?, short.is_empty()) {
            (Some(config), true) => config.value.clone(),
            (None, false) if has_short_form => json!({"Values": short}),
            _ => return Err(invalid(format!("A '{field}' condition takes {member}, and then no Values"))),
        };
        let values = Vec::from_iter(items(&config["Values"]).iter().chain(items(&config["RegexValues"])));
        let fits = |value: &&Value| value.as_str().is_none_or(|text| (1..=128).contains(&text.len()));
        condition.ensure(
            !values.is_empty() && values.iter().all(fits),
            member,
            "needs values of 1 to 128 characters",
        )?;
        condition.ensure(field != "http-header" || config["HttpHeaderName"].is_string(), member, "needs a name")?;
        count += values.len();
        let short = if has_short_form { items(&config["Values"]) } else { &[] };
        conditions.push(json!({"Field": field, "Values": short, member: config}));
    }
    if count > MOST_VALUES {
        return Err(invalid(format!("A rule can only have '{MOST_VALUES}' condition values")));
    }
    Ok(conditions)
}
