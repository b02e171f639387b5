//! The result of one check of `doctor` or `preflight`, and how it is printed.

use anyhow::Result;
use serde::Serialize;
use undrift_core::text::plain;

use super::{
    Exit,
    output::review::{GREEN, RED, YELLOW},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CheckResult {
    pub status: Status,
    pub text: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It works, and someone should know.
    Note,
    Broken,
    /// It could not be checked.
    Unknown,
}

impl CheckResult {
    pub fn ok(text: impl ToString) -> Self {
        Self { status: Status::Ok, text: text.to_string(), fix: None }
    }

    pub fn note(text: impl ToString) -> Self {
        Self { status: Status::Note, ..Self::ok(text) }
    }

    pub fn broken(cause: impl ToString, fix: impl ToString) -> Self {
        Self { status: Status::Broken, text: cause.to_string(), fix: Some(fix.to_string()) }
    }

    pub fn unknown(cause: impl ToString) -> Self {
        Self { status: Status::Unknown, ..Self::ok(cause) }
    }

    /// For a failure that need not stop anything.
    pub fn into_note(self) -> Self {
        if self.status == Status::Ok { self } else { Self { status: Status::Note, ..self } }
    }

    pub fn lines(&self, label: &str) -> String {
        let (style, word) = match self.status {
            Status::Ok => (GREEN, "ok"),
            Status::Note => (YELLOW, "note"),
            Status::Broken => (RED, "FAIL"),
            Status::Unknown => (RED, "????"),
        };
        let fix = self.fix.as_ref().map(|fix| format!("{:28}fix: {}\n", "", plain(fix))).unwrap_or_default();
        format!("{style}{word:4}{style:#}  {label:20}  {}\n{fix}", plain(&self.text))
    }
}

pub fn broken(cause: impl ToString, fix: impl ToString) -> Result<CheckResult> {
    Ok(CheckResult::broken(cause, fix))
}

#[derive(Clone, Copy, Default)]
pub struct Failures {
    pub broken: usize,
    pub unknown: usize,
}

impl Failures {
    pub fn with(self, result: &CheckResult) -> Self {
        let one_if = |status| usize::from(result.status == status);
        Self { broken: self.broken + one_if(Status::Broken), unknown: self.unknown + one_if(Status::Unknown) }
    }

    pub fn exit(self) -> Exit {
        if self.broken == 0 && self.unknown > 0 { Exit::Error } else { Exit::found_if(self.broken > 0) }
    }
}
