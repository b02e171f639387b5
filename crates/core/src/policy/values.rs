//! The value types of a policy. Each parse error says what is expected.

use std::{fmt, str::FromStr, time::Duration};

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{Span, SpanRelativeTo, Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{kubernetes::is_name, model::OwnerKind};

/// As long as the table keeps an owner's record.
const LONGEST: Duration = Duration::from_hours(90 * 24);

/// Such as `90s`, `15m`, `1h30m` or `2d`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String", into = "String")]
pub struct Period(pub Duration);

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let signed = Span::from_str(&text).and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let duration = signed.ok().and_then(|signed| Duration::try_from(signed).ok()).filter(|it| *it <= LONGEST);
        duration.map(Self).ok_or(format!("{text:?} is not a duration of up to 90d; write it like 90s, 15m or 1h30m"))
    }
}

/// A number of owners, or a percentage of them such as `10%`, which rounds up.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Allowance {
    Count(usize),
    Percent(u8),
}

impl Allowance {
    pub fn of(self, owners: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (owners.max(1) * usize::from(percent)).div_ceil(100),
        }
    }
}

impl TryFrom<String> for Allowance {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let allowance = match text.strip_suffix('%') {
            Some(number) => number.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        };
        allowance.ok_or(format!("{text:?} is neither a whole number nor a percentage from 0% to 100%"))
    }
}

impl JsonSchema for Allowance {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Allowance".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string"], "minimum": 0, "pattern": "^([0-9]+|(100|[0-9]{1,2})%)$"})
    }
}

/// Five cron fields or a macro such as `@daily`, in UTC.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Schedule(Cron);

impl Schedule {
    pub fn fired_within(&self, duration: Duration, now: Timestamp) -> bool {
        let next = self.0.find_next_occurrence(&(now - duration).to_zoned_datetime(TimeZone::UTC), false);
        next.is_ok_and(|fired| fired.timestamp() <= now)
    }

    pub fn last_fired(&self, now: Timestamp) -> Option<Timestamp> {
        let now = Timestamp::from_second(now.as_second()).ok()?.to_zoned_datetime(TimeZone::UTC);
        Some(self.0.find_previous_occurrence(&now, true).ok()?.timestamp())
    }
}

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
        let advice = "write five fields, like \"0 9 * * 1-5\"";
        parser.parse(&text).map(Self).map_err(|error| format!("{text:?} is not a cron schedule ({error}); {advice}"))
    }
}

/// A namespace's name, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct NamespacePattern(WildMatch);

impl NamespacePattern {
    pub fn matches(&self, namespace: &str) -> bool {
        self.0.matches(namespace)
    }
}

impl fmt::Display for NamespacePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl TryFrom<String> for NamespacePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match is_name(&text.replace('*', "a")) && text == text.to_lowercase() {
            true => Ok(Self(WildMatch::new(&text))),
            false => Err(format!("no namespace can be called {text:?}; use lower-case letters, digits, - and *")),
        }
    }
}

/// A text in which `*` stands for any text, and `?` for one character. Case counts.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String")]
pub struct Pattern(WildMatch);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }

    pub fn includes(&self, other: &Self) -> bool {
        // A `?` would match the other's `*`, which stands for more than one character.
        let other = other.0.to_string();
        self.matches(&other) && !(other.contains('*') && self.0.to_string().contains('?'))
    }
}

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() {
            Err("the pattern is empty; write * to match any text")
        } else {
            Ok(Self(WildMatch::new(&text)))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct KindName(pub OwnerKind);

impl TryFrom<String> for KindName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let choices = Vec::from_iter(OwnerKind::all().map(OwnerKind::name)).join(", ");
        let kind = OwnerKind::named(&text).filter(|kind| *kind != OwnerKind::CLUSTER);
        kind.map(Self).ok_or(format!("unknown kind {text:?}, expected one of {choices}"))
    }
}

impl JsonSchema for KindName {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Kind".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"enum": Vec::from_iter(OwnerKind::all().map(OwnerKind::name))})
    }
}

/// One of these has to match. Left out, it matches everything.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(inline, extend("minItems" = 1))]
#[serde(try_from = "Vec<T>")]
pub struct AnyOf<T>(Vec<T>);

impl<T> AnyOf<T> {
    pub fn admits(&self, matches: impl FnMut(&T) -> bool) -> bool {
        self.is_everything() || self.0.iter().any(matches)
    }

    /// Whether this matches all that `other` does, given the test of that for two items.
    pub fn includes(&self, other: &Self, includes: impl Fn(&T, &T) -> bool) -> bool {
        let has = |item| self.admits(|own| includes(own, item));
        self.is_everything() || !other.is_everything() && other.0.iter().all(has)
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for AnyOf<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// An empty list could mean all or none, and either guess can be a wrong write.
impl<T> TryFrom<Vec<T>> for AnyOf<T> {
    type Error = &'static str;

    fn try_from(items: Vec<T>) -> Result<Self, Self::Error> {
        if items.is_empty() { Err("the list is empty; leave the key out to match everything") } else { Ok(Self(items)) }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", jiff::SignedDuration::try_from(self.0).map_err(|_| fmt::Error)?)
    }
}
