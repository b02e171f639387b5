//! What holds for the pages as a whole.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

use super::{
    guide::TESTED_PAGES,
    page::{blocks, labelled_blocks},
    read,
};
use crate::support::in_repository;

fn pages_in(folder: &str) -> Vec<String> {
    let names = fs::read_dir(in_repository(folder)).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).map(|name| format!("{folder}/{name}")).collect()
}

fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn the_guide_has_9_pages_and_7000_words_at_most() {
    let pages = pages_in("docs");
    let words: usize = pages.iter().map(|page| read(page).split_whitespace().count()).sum();
    assert!(pages.len() <= 9 && words <= 7000, "{words} words in {pages:?}; move details to docs/internals");
}

#[test]
fn no_block_of_the_guide_is_where_no_test_looks() {
    for page in pages_in("docs") {
        let allowed: &[&str] = match page.as_str() {
            "docs/enforce.md" => &["sh", "text", "yaml policy"],
            "docs/reference.md" => &["json"],
            page if TESTED_PAGES.contains(&page) => &["sh", "text"],
            _ => &[],
        };
        for (label, content) in labelled_blocks(&page) {
            assert!(allowed.contains(&label.as_str()), "no test reads this {label:?} block of {page}:\n{content}");
        }
    }
    assert_eq!(blocks("docs/reference.md", "json").len(), 1);
}

#[test]
fn links_lead_to_files_and_headings_and_each_page_has_one() {
    let link = Regex::new(r"\]\(([^)#]*)#?([^)]*)\)").unwrap();
    let docs = [pages_in("docs"), pages_in("docs/internals")].concat();
    let (mut broken, mut linked) = (Vec::new(), BTreeSet::new());
    for page in docs.iter().map(String::as_str).chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]) {
        let (own, text) = (in_repository(page), prose(&in_repository(page)));
        for (whole, [file, anchor]) in link.captures_iter(&text).map(|it| it.extract()) {
            let target = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
            if target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                linked.extend((!file.is_empty()).then(|| target.canonicalize().unwrap()));
            } else if !file.contains("://") {
                broken.push(format!("{page}: {whole}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    for page in docs {
        assert!(linked.contains(&in_repository(&page).canonicalize().unwrap()), "nothing links to {page}");
    }
}

#[test]
fn the_reference_has_each_parameter_and_each_rule() {
    let reference = read("docs/reference.md");
    let template = read("infra/template.yaml");
    let parameters = template.split("\nParameters:\n").nth(1).unwrap().lines();
    let parameters = parameters.take_while(|line| line.is_empty() || line.starts_with([' ', '#']));
    let parameters = parameters.filter_map(|line| line.strip_prefix("  ")?.strip_suffix(':'));
    let parameters = Vec::from_iter(parameters.filter(|name| name.chars().all(char::is_alphanumeric)));
    let source = read("crates/core/src/model/rule.rs");
    let rules = Vec::from_iter(source.split("Self::named(\"").skip(1).map(|rest| rest.split('"').next().unwrap()));
    assert!(parameters.contains(&"HistoryDays") && rules.contains(&"breaker"));
    for name in [parameters, rules].concat() {
        assert!(reference.contains(&format!("`{name}`")), "docs/reference.md lacks {name}");
    }
}
