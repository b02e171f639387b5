//! The label and field selectors of a list request.

use serde_json::{Value, json};

use crate::cluster::api::Status;

pub struct Selector {
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

const FIELDS: [&str; 4] = ["involvedObject.uid", "metadata.name", "metadata.namespace", "spec.nodeName"];

struct Requirement {
    key: String,
    /// `None` asks only whether the key exists.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn parse(labels: &str, fields: &str) -> Result<Selector, Status> {
        let label = |term| {
            Requirement::parse(term).ok_or_else(|| Status::new(400, format!("unable to parse requirement {term:?}")))
        };
        let field = |term| {
            let requirement = label(term)?;
            match requirement.key.as_str() {
                key if FIELDS.contains(&key) => Ok(requirement),
                _ => Err(Status::new(400, format!("field label not supported: {}", requirement.key))),
            }
        };
        Ok(Selector {
            labels: terms(labels).map(label).collect::<Result<_, _>>()?,
            fields: terms(fields).map(field).collect::<Result<_, _>>()?,
        })
    }

    pub fn matches(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let field = |name: &str| name.split('.').fold(object, |value, step| &value[step]).clone();
        self.labels.iter().all(|it| it.is_met(&metadata["labels"]))
            && self.fields.iter().all(|it| it.is_met(&json!({&it.key: field(&it.key)})))
    }
}

/// Splits at the commas that are outside parentheses.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut in_set = false;
    let is_separator = move |character| {
        in_set = character == '(' || (in_set && character != ')');
        character == ',' && !in_set
    };
    selector.split(is_separator).map(str::trim).filter(|term| !term.is_empty())
}

impl Requirement {
    fn parse(term: &str) -> Option<Requirement> {
        let (key, values, negated) = if let Some((head, set)) = term.split_once('(') {
            let values = Some(set.strip_suffix(')')?.split(',').collect());
            match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, "in"] => (key, values, false),
                [key, "notin"] => (key, values, true),
                _ => return None,
            }
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Some(vec![value]), true)
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            (key, Some(vec![value]), false)
        } else {
            (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!'))
        };
        let key = key.trim().to_owned();
        let values = values.map(|values| values.iter().map(|value| value.trim().to_owned()).collect::<Vec<_>>());
        let is_word = |word: &String| word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
        let is_valid = !key.is_empty() && is_word(&key) && values.iter().flatten().all(is_word);
        is_valid.then_some(Requirement { key, values, negated })
    }

    fn is_met(&self, map: &Value) -> bool {
        let is_listed = |value: &str| self.values.as_ref().is_none_or(|values| values.iter().any(|it| it == value));
        map[&self.key].as_str().is_some_and(is_listed) != self.negated
    }
}
