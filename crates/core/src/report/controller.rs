//! A controller's release, as `audit` and `doctor` show it.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{Origin, Release};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ControllerRelease {
    #[serde(flatten)]
    pub(super) origin: Option<Origin>,
    name: &'static str,
    image: String,
    /// Null if the image's tag names none.
    release: Option<String>,
    /// Beside an untested release, undrift puts back only what it has seen agree with the spec.
    pub tested: bool,
    why_untested: Option<String>,
}

impl ControllerRelease {
    pub fn new(name: &'static str, Release { image, version, why_untested }: Release) -> Self {
        let release = version.map(|it| it.to_string());
        Self { origin: None, name, image, release, tested: why_untested.is_none(), why_untested }
    }

    pub fn release(&self) -> Option<&str> {
        self.release.as_deref()
    }
}

impl fmt::Display for ControllerRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.release.as_ref().unwrap_or(&self.image))?;
        match &self.why_untested {
            None => write!(f, " is tested"),
            Some(why) => write!(f, " is untested, so undrift puts back only what it has seen agree: {why}"),
        }
    }
}
