//! The Load Balancer Controller's command line, read as it reads it. Pure.

use undrift_platform::cluster::{ControllerDeployment, Unreadable};

use crate::model::Tags;

#[derive(Default)]
pub struct Flags(Vec<Flag>);

struct Flag {
    /// `None` for an argument of which not even that can be read.
    name: Option<String>,
    value: Result<String, Unreadable>,
}

impl Flags {
    /// A flag is given as `--name=value` or as `--name value`.
    pub fn of(deployment: &ControllerDeployment) -> Self {
        let container = deployment.container();
        let words = container.command.iter().chain(&container.args);
        let mut words = words.map(|written| (written, deployment.environment.expand(written))).peekable();
        let mut flags = Vec::new();
        while let Some((written, expanded)) = words.next() {
            let text = expanded.as_ref().unwrap_or(written);
            let (name, value) = text.split_once('=').map_or((text.as_str(), None), |(name, value)| (name, Some(value)));
            let (name, value) = match (name.strip_prefix("--"), &expanded, value) {
                (_, Err(why), _) if name.contains("$(") => (None, Err(why.clone())),
                (None, ..) => continue,
                (name, Err(why), _) => (name, Err(why.clone())),
                (name, Ok(_), Some(value)) => (name, Ok(value.to_owned())),
                (name, Ok(_), None) => {
                    let next =
                        words.next_if(|(written, expanded)| !expanded.as_ref().unwrap_or(written).starts_with("--"));
                    (name, next.map_or(Ok(String::new()), |(_, value)| value))
                }
            };
            flags.push(Flag { name: name.map(str::to_owned), value });
        }
        Self(flags)
    }

    /// The reason for each argument that cannot be read and may be this flag.
    pub fn unreadable(&self, name: &str) -> impl Iterator<Item = &Unreadable> {
        let flags = self.0.iter().filter(move |flag| flag.name.as_ref().is_none_or(|it| it == name));
        flags.filter_map(|flag| flag.value.as_ref().err())
    }

    /// `None` too if it cannot be read.
    pub fn last(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|flag| flag.name.as_deref() == Some(name))?.value.as_deref().ok()
    }

    pub fn list(&self, name: &str) -> impl Iterator<Item = String> {
        self.values(name).flat_map(csv_fields)
    }

    /// A value with a single equals sign is one pair, whatever commas it has.
    pub fn pairs(&self, name: &str) -> Tags {
        let items = self.values(name).flat_map(|list| match list.matches('=').count() {
            1 => vec![list.trim_matches('"').to_owned()],
            _ => csv_fields(list),
        });
        items.filter_map(|item| item.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()))).collect()
    }

    /// `None` if no argument that can be read sets it.
    pub fn gate(&self, gate: &str) -> Option<bool> {
        let gates = self.values("feature-gates").flat_map(|list| list.split(','));
        let (_, value) = gates.filter_map(|item| item.split_once('=')).rfind(|(name, _)| name.trim() == gate)?;
        Some(["1", "t", "true"].contains(&value.trim().to_lowercase().as_str()))
    }

    fn values(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        let flags = self.0.iter().filter(move |flag| flag.name.as_deref() == Some(name));
        flags.filter_map(|flag| flag.value.as_deref().ok())
    }
}

/// The controller reads its lists of tags as a line of CSV, and does not start if one is malformed.
fn csv_fields(line: &str) -> Vec<String> {
    let record = csv::ReaderBuilder::new().has_headers(false).from_reader(line.as_bytes()).into_records().next();
    record.and_then(Result::ok).iter().flatten().filter(|field| !field.is_empty()).map(str::to_owned).collect()
}
