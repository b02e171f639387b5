//! Puts the demo on a terminal. `anstream` drops the colours for a pipe and for `NO_COLOR`.

use std::time::Duration;

use anstream::println;
use anstyle::{AnsiColor, Style};
use undrift_core::model::Difference;
use undrift_core::text::plain;

use super::report::{Finding, Report};

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();

pub struct Screen {
    steps: usize,
}

impl Screen {
    pub fn open() -> Screen {
        line(&[(BOLD, "undrift"), (PLAIN, ": the real Lambda binary, an emulated AWS, and examples/shop.yaml")]);
        line(&[(RED, "- what the cluster declares"), (PLAIN, "   "), (GREEN, "+ what it found in AWS")]);
        Screen { steps: 0 }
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
        line(&[(FAINT, "To make changes of your own with the AWS CLI, see docs/try.md")]);
    }

    fn finding(&self, finding: &Finding, took: Duration) {
        let resource = finding.resource.as_deref().unwrap_or_default();
        detail(&[(PLAIN, &finding.owner), (FAINT, &format!("  {resource}"))]);
        if let Some(replacement) = &finding.replacement {
            let [old, new] = [&replacement.old_arn, &replacement.new_arn].map(|arn| without_account(arn));
            detail(&[(PLAIN, &format!("  {old} is now {new}"))]);
        } else {
            let readable = Some(&finding.readable_differences).filter(|it| !it.is_empty());
            for (sign, line) in readable.unwrap_or(&finding.differences).iter().flat_map(Difference::signed_lines) {
                detail(&[(if sign == '-' { RED } else { GREEN }, &format!("{sign} {line}"))]);
            }
        }
        let cause = format!("  {} by {}", finding.operation.as_deref().unwrap_or("changed"), actor(&finding.actor));
        let style = if finding.is_repaired() || finding.outcome == "requested" { GREEN } else { RED };
        detail(&[(style.bold(), &format!("{} in {} ms", finding.outcome, took.as_millis())), (PLAIN, &cause)]);
        if !finding.is_repaired() {
            detail(&[(style, &finding.reason)]);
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
    parts.iter().map(|(style, text)| format!("{style}{}{style:#}", plain(text))).collect()
}
