//! One cluster's findings, as text, Markdown or JUnit cases.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus};
use undrift_core::{
    check::{Preview, Previews},
    model::{Difference, Finding, Outcome, Owner, Rule},
    report::ControllerRelease,
    text::{counted, plain},
};

pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
const PLAIN: Style = Style::new();

/// A line of one owner's report. Its sign is as in a diff from declared to live.
pub struct Line {
    sign: char,
    style: Style,
    text: String,
}

impl Line {
    fn new(sign: char, style: Style, text: &str) -> Self {
        Self { sign, style, text: plain(text) }
    }

    pub fn styled(&self) -> String {
        let Self { sign, style, text } = self;
        format!("{style}{sign} {text}{style:#}\n")
    }
}

#[derive(Default)]
struct OwnerReport<'a> {
    findings: Vec<&'a Finding>,
    preview: Option<&'a Preview>,
}

pub fn heading(text: &str) -> String {
    format!("{BOLD}{}{BOLD:#}\n", plain(text))
}

/// The declared and the live value of each field, where it has one.
pub fn value_lines(differences: &[Difference]) -> impl Iterator<Item = Line> {
    let lines = differences.iter().flat_map(Difference::signed_lines);
    lines.map(|(sign, line)| Line::new(sign, if sign == '-' { RED } else { GREEN }, &format!("  {line}")))
}

pub fn text(previews: &Previews) -> String {
    let mut text = String::new();
    for (owner, owner_report) in by_owner(previews).iter().filter(|(_, it)| !it.findings.is_empty()) {
        text += &heading(&owner.to_string());
        text.extend(owner_report.lines().iter().map(Line::styled));
        text += "\n";
    }
    text + &summary(previews) + "\n"
}

/// Untrusted text appears only inside a code block, and never at the start of a line.
pub fn markdown(previews: &Previews) -> String {
    let mut text = summary(previews) + "\n";
    for (owner, owner_report) in by_owner(previews).iter().filter(|(_, it)| !it.findings.is_empty()) {
        let name = code_span(&owner.to_string());
        text += &format!("\n### {name}\n\n```diff\n{}```\n", owner_report.plain_text());
    }
    text
}

pub fn code_span(text: &str) -> String {
    format!("`{}`", plain(text).replace('`', "'"))
}

pub fn controllers_text(controllers: &[ControllerRelease]) -> String {
    let line = |controller: &ControllerRelease| {
        let style = if controller.tested { FAINT } else { YELLOW };
        format!("{style}{}.{style:#}\n", plain(&controller.to_string()))
    };
    String::from_iter(controllers.iter().map(line)) + if controllers.is_empty() { "" } else { "\n" }
}

pub fn controllers_markdown(controllers: &[ControllerRelease]) -> String {
    let lines = String::from_iter(controllers.iter().map(|it| format!("{}.\n", plain(&it.to_string()))));
    if lines.is_empty() { lines } else { format!("\n### Controllers\n\n```text\n{lines}```\n") }
}

/// One for each owner. `package` goes before each class.
pub fn junit_cases(previews: &Previews, package: &str) -> Vec<TestCase> {
    let mut cases = Vec::new();
    for (owner, owner_report) in by_owner(previews) {
        let mut status = match owner_report.is_unknown() {
            _ if owner_report.findings.is_empty() => TestCaseStatus::success(),
            true => TestCaseStatus::non_success(NonSuccessKind::Error),
            false => TestCaseStatus::non_success(NonSuccessKind::Failure),
        };
        status.set_message(counted(owner_report.findings.len(), "finding")).set_description(owner_report.plain_text());
        let mut case = TestCase::new(plain(&owner.to_string()), status);
        case.set_classname(format!("{package}{}", owner.kind.name()));
        cases.push(case);
    }
    cases
}

/// How each finding ended, on a line or a few.
pub fn endings(findings: &[Finding]) -> String {
    findings.iter().map(ending).collect()
}

fn ending(finding: &Finding) -> String {
    let style = match finding.outcome {
        Outcome::Repaired | Outcome::Replaced => GREEN,
        Outcome::Failed | Outcome::Unknown => RED,
        Outcome::Requested | Outcome::Reported | Outcome::Held | Outcome::Deferred => YELLOW,
    };
    let resource = finding.resource.as_ref().map(|path| format!("  {path}")).unwrap_or_default();
    let mut lines = vec![format!("{}{resource}: {}", finding.owner, finding.reason)];
    for new in finding.replacement.iter() {
        lines.push(format!("{} is now {}", new.old_arn, new.new_arn));
        lines.extend(new.left_to_do.iter().map(|task| format!("to do: {task}")));
    }
    let lines = Vec::from_iter(lines.iter().map(|line| plain(line))).join("\n           ");
    format!("{style}{:9}{style:#}  {lines}\n", finding.outcome.to_string())
}

fn by_owner(previews: &Previews) -> BTreeMap<&Owner, OwnerReport<'_>> {
    let mut by_owner: BTreeMap<&Owner, OwnerReport> = (previews.owners.iter())
        .map(|it| (&it.owner, OwnerReport { findings: it.findings.iter().collect(), preview: Some(it) }))
        .collect();
    previews.unowned.iter().for_each(|finding| by_owner.entry(&finding.owner).or_default().findings.push(finding));
    by_owner
}

fn summary(previews: &Previews) -> String {
    let by_owner = by_owner(previews);
    let owned = || by_owner.values().filter(|owner_report| owner_report.preview.is_some());
    let (in_sync, unknown) =
        (owned().filter(|it| it.findings.is_empty()).count(), owned().filter(|it| it.is_unknown()).count());
    let unlisted = previews.unowned.iter().filter(|finding| finding.outcome == Outcome::Unknown).count();
    let is_edited = |it: &&Finding| it.rule == Rule::MANIFESTS;
    let is_set_aside = |it: &&Finding| it.resource.is_none() && it.outcome == Outcome::Reported;
    let without_drift =
        owned().filter(|it| !it.findings.is_empty() && it.findings.iter().all(|it| is_edited(it) || is_set_aside(it)));
    let (edited, set_aside): (Vec<_>, Vec<_>) = without_drift.partition(|it| it.findings.iter().all(is_edited));
    let (edited, set_aside) = (edited.len(), set_aside.len());
    let drifted = previews.owners.len() - in_sync - unknown - edited - set_aside;
    let orphans = previews.unowned.len() - unlisted;

    let mut parts = vec![format!("{in_sync} in sync")];
    parts.extend((edited > 0).then(|| format!("{edited} that the manifests would change (- manifests, + live)")));
    parts.extend((drifted > 0).then(|| format!("{drifted} with drift (- declared, + live)")));
    parts.extend((set_aside > 0).then(|| format!("{set_aside} whose spec cannot be built or enforced")));
    parts.extend((unknown > 0).then(|| format!("{unknown} unknown")));
    let orphans = if orphans > 0 { format!(" {}.", counted(orphans, "orphan")) } else { String::new() };
    let doubt = if unknown + unlisted > 0 { " Not everything could be read." } else { "" };
    format!("{} checked: {}.{orphans}{doubt}", counted(previews.owners.len(), "owner"), parts.join(", "))
}

impl OwnerReport<'_> {
    fn is_unknown(&self) -> bool {
        self.findings.iter().any(|finding| finding.outcome == Outcome::Unknown)
    }

    fn plain_text(&self) -> String {
        self.lines().iter().map(|line| format!("{} {}\n", line.sign, line.text)).collect()
    }

    fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        let remark = |style, text: String| Line::new(' ', style, &text);
        for finding @ Finding { resource, drift, class, blame, outcome, rule, reason, .. } in &self.findings {
            if let (Some(resource), Some(drift), Some(class)) = (resource, drift, class) {
                lines.push(remark(PLAIN, format!("{drift}: {resource} ({class})")));
            }
            lines.extend(value_lines(&finding.shown_differences()));
            if let (Some(operation), Some(at)) = (&blame.operation, blame.changed_at) {
                lines.push(remark(FAINT, format!("  by {}, with {operation} at {at:.0}", blame.actor)));
            }
            let indent = if resource.is_some() { "  " } else { "" };
            match (*reason == Preview::REPAIRABLE, rule.is_of_policy()) {
                (true, false) => {}
                (true, true) => lines.push(remark(FAINT, format!("{indent}the function goes by {rule}"))),
                (false, _) => lines.push(remark(YELLOW, format!("{indent}{outcome}: {reason}"))),
            }
        }
        if let Some(Preview { steps, has_later_rounds, .. }) = self.preview.filter(|it| !it.steps.is_empty()) {
            let is_held = self.findings.iter().all(|it| it.outcome == Outcome::Held);
            let heading = if is_held { "if you run `undrift repair`, it would:" } else { "a repair would:" };
            lines.push(remark(PLAIN, heading.to_owned()));
            let rest = has_later_rounds.then(|| "go on with what those steps make possible".to_owned());
            let numbered = steps.iter().chain(&rest).zip(1..);
            lines.extend(numbered.map(|(step, number)| remark(PLAIN, format!("  {number}. {step}"))));
        }
        lines
    }
}
