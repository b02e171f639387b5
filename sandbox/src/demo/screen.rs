//! Puts the demo on a terminal. `anstream` drops the colours for a pipe and for `NO_COLOR`.

use std::collections::BTreeMap;
use std::time::Duration;

use anstream::println;
use anstyle::{AnsiColor, Style};
use serde_json::{Value, json};
use undrift_sandbox::Console;
use undrift_sandbox::console::backend_of;

use super::report::{Difference, Finding, Report};

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const LIVE: Style = AnsiColor::Red.on_default();
const DESIRED: Style = AnsiColor::Green.on_default();

pub struct Screen {
    /// Target groups' ids, and the backends that they stand for.
    names: BTreeMap<String, String>,
    steps: usize,
}

impl Screen {
    pub fn open() -> Screen {
        line(&[(BOLD, "undrift"), (PLAIN, ": the real Lambda binary, an emulated AWS, and examples/shop.yaml")]);
        line(&[(LIVE, "- what it found in AWS"), (PLAIN, "   "), (DESIRED, "+ what the cluster declares")]);
        Screen { names: BTreeMap::new(), steps: 0 }
    }

    pub fn learn_names(&mut self, aws: &Console) {
        for group in aws.list("ListTargetGroups", json!({})) {
            self.names.insert(group["id"].as_str().unwrap_or_default().to_owned(), backend_of(&group).to_owned());
        }
    }

    pub fn step(&mut self, title: &str) {
        self.steps += 1;
        println!();
        line(&[(BOLD, &format!("{}. {title}", self.steps))]);
    }

    pub fn report(&self, report: &Report, took: Duration) {
        // Of events that come at once, one does the work and the others defer to it.
        for finding in report.findings.iter().filter(|finding| finding.outcome != "deferred") {
            self.finding(finding, took);
        }
    }

    pub fn close(self, checked: usize, took: Duration) {
        let result = format!(" checked {checked} owners in {} ms, found nothing and wrote nothing.", took.as_millis());
        println!();
        line(&[(BOLD, "A last sweep"), (PLAIN, &result)]);
        line(&[(FAINT, "Times run from the event to the report. On AWS, CloudTrail's delivery time comes on top.")]);
        line(&[(FAINT, "To make changes of your own with the AWS CLI: make sandbox")]);
    }

    fn finding(&self, finding: &Finding, took: Duration) {
        let resource = finding.resource.as_deref().unwrap_or_default();
        detail(&[(PLAIN, &finding.owner), (FAINT, &format!("  {resource}"))]);
        if let Some(replacement) = &finding.replacement {
            let drift = finding.drift.as_deref().unwrap_or_default();
            detail(&[(LIVE, &format!("- {} {drift}", without_account(&replacement.old_arn)))]);
            detail(&[(DESIRED, &format!("+ {} {}", without_account(&replacement.new_arn), finding.reason))]);
        } else {
            for Difference { field, desired, live } in &finding.differences {
                for (style, sign, value) in [(LIVE, '-', live), (DESIRED, '+', desired)] {
                    detail(&[(style, &format!("{sign} {field}: {}", self.readable(value)))]);
                }
            }
        }
        let cause = format!("  {} by {}", finding.operation.as_deref().unwrap_or("changed"), actor(&finding.actor));
        let style = if finding.is_repaired() { DESIRED } else { LIVE };
        detail(&[(style.bold(), &format!("{} in {} ms", finding.outcome, took.as_millis())), (PLAIN, &cause)]);
        if !finding.is_repaired() {
            detail(&[(LIVE, &finding.reason)]);
        }
    }

    fn readable(&self, value: &Value) -> String {
        match value {
            Value::Null => "none".to_owned(),
            Value::String(text) => self.names.get(text).unwrap_or(text).clone(),
            Value::Array(items) => Vec::from_iter(items.iter().map(|item| self.readable(item))).join(", "),
            Value::Object(share) if share.contains_key("targetGroup") => {
                format!("{} (weight {})", self.readable(&value["targetGroup"]), value["weight"])
            }
            Value::Object(members) => {
                Vec::from_iter(members.iter().map(|(name, it)| format!("{name} {}", self.readable(it)))).join(", ")
            }
            Value::Bool(_) | Value::Number(_) => value.to_string(),
        }
    }
}

fn without_account(arn: &str) -> &str {
    arn.splitn(6, ':').nth(5).unwrap_or(arn)
}

/// Short enough for one line: a session is `role/name`, and an SSO role goes by its permission set.
fn actor(actor: &str) -> String {
    let principal = without_account(actor);
    let principal = principal.strip_prefix("assumed-role/").unwrap_or(principal);
    let sso = principal.strip_prefix("AWSReservedSSO_").and_then(|rest| {
        let (role, session) = rest.split_once('/')?;
        Some(format!("{session} (SSO, {})", role.rsplit_once('_')?.0))
    });
    sso.unwrap_or_else(|| principal.trim_end_matches(" through cloudformation.amazonaws.com").to_owned())
}

fn detail(parts: &[(Style, &str)]) {
    println!("   {}", styled(parts));
}

fn line(parts: &[(Style, &str)]) {
    println!("{}", styled(parts));
}

/// Whoever changes a resource chooses some of a report's text, so control characters must not reach the terminal.
fn styled(parts: &[(Style, &str)]) -> String {
    let harmless = |text: &str| -> String {
        let show =
            |it: char| if matches!(it, '\'' | '"' | '\\') { it.to_string() } else { it.escape_debug().collect() };
        text.chars().map(show).collect()
    };
    parts.iter().map(|(style, text)| format!("{style}{}{style:#}", harmless(text))).collect()
}
