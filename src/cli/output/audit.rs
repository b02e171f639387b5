//! The audits of one cluster or of several, as one text, Markdown or JUnit document.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use undrift_core::{
    check::Previews,
    model::Origin,
    report::{ControllerRelease, LeftOut},
    text::plain,
};

use super::review;
use crate::cli::clusters::{Results, label, left_out_label};

const TITLE: &str = "undrift audit";

pub struct Audited {
    pub previews: Previews,
    pub controllers: Vec<ControllerRelease>,
}

pub fn text(results: &Results<Audited>) -> String {
    let sections = results.done.iter().map(|(origin, Audited { previews, controllers })| {
        let heading = results.is_several.then(|| review::heading(&format!("=== {} ===", label(origin))));
        heading.unwrap_or_default() + &review::controllers_text(controllers) + &review::text(previews)
    });
    Vec::from_iter(sections).join("\n")
}

/// Untrusted text appears only as code, and never at the start of a line.
pub fn markdown(results: &Results<Audited>) -> String {
    let sections = results.done.iter().map(|(origin, Audited { previews, controllers })| {
        let (name, body) = (review::code_span(&label(origin)), review::markdown(previews));
        format!("## {TITLE}\n\nCluster {name}: {body}{}", review::controllers_markdown(controllers))
    });
    let line = |(word, it): (&str, &LeftOut)| {
        format!("{word}: {}\n", plain(&format!("{}: {}", left_out_label(it), it.reason)))
    };
    let lines = String::from_iter(results.left_out().map(line));
    let left_out = (!lines.is_empty()).then(|| format!("## Not audited\n\n```text\n{lines}```\n"));
    Vec::from_iter(sections.chain(left_out)).join("\n")
}

/// A suite for each cluster.
pub fn junit(results: &Results<Audited>) -> String {
    let mut report = quick_junit::Report::new("undrift");
    for (origin @ Origin { account, region, cluster }, audited) in &results.done {
        let name = if results.is_several { format!("{TITLE} of {}", label(origin)) } else { TITLE.to_owned() };
        // Many CI servers tell cases apart only by class and name.
        let package = if results.is_several { format!("{account}.{region}.{cluster}.") } else { String::new() };
        let mut suite = suite(&name, [Some(account), Some(region), Some(cluster)]);
        suite.add_test_cases(review::junit_cases(&audited.previews, &package));
        report.add_test_suite(suite);
    }
    let skipped = results.skipped.iter().map(|it| (it, TestCaseStatus::skipped()));
    let unreachable = results.unreachable.iter().map(|it| (it, TestCaseStatus::non_success(NonSuccessKind::Error)));
    for (left_out @ LeftOut { account, region, cluster, reason, .. }, mut status) in skipped.chain(unreachable) {
        let name = left_out_label(left_out);
        status.set_message(plain(reason));
        let mut case = TestCase::new(plain(&name), status);
        case.set_classname("cluster");
        let mut suite = suite(&format!("{TITLE} of {name}"), [account, region, cluster].map(Option::as_ref));
        suite.add_test_case(case);
        report.add_test_suite(suite);
    }
    report.to_string().expect("it writes to memory")
}

fn suite(name: &str, origin: [Option<&String>; 3]) -> TestSuite {
    let properties = ["account", "region", "cluster"].into_iter().zip(origin);
    let mut suite = TestSuite::new(plain(name));
    suite.add_properties(properties.filter_map(|(key, value)| Some((key.to_owned(), plain(value?)))));
    suite
}
