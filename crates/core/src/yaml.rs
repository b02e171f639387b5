//! YAML as kubectl reads it, within limits that keep a small file from taking all memory.

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, UserMessageFormatter};

/// Each counts what an alias repeats.
const MAX_NODES: usize = 2_000_000;
const MAX_TEXT_BYTES: usize = 64 << 20;

/// Those that are not empty. Of two equal keys the last counts, and `yes` and `no` are booleans.
pub fn documents(text: &str) -> Result<Vec<Value>, String> {
    let budget = serde_saphyr::budget! {
        max_nodes: MAX_NODES,
        max_events: 2 * MAX_NODES,
        max_documents: MAX_NODES,
        max_total_scalar_bytes: MAX_TEXT_BYTES,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
    };
    let documents = serde_saphyr::from_multiple_with_options(text.trim_start_matches('\u{feff}'), options);
    let documents: Vec<Value> = documents.map_err(|error| explained(&error))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// With its line, and without the text around it, which may be a secret.
pub fn explained(error: &Error) -> String {
    let text = error.without_snippet().render_with_formatter(&UserMessageFormatter);
    // By its text, since an alias wraps the error of what it repeats.
    match text.contains("limits breached") || text.contains("too large or too complex") {
        true => "it is too large or nested too deeply once its aliases are written out; split the file".to_owned(),
        false => text,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_means_what_it_means_to_kubectl() {
        let text =
            "\u{feff}---\r\n# nothing\r\n---\r\na: 1\r\na: 2\r\nb: &b {c: yes, d: 0644}\r\ne: {<<: *b, d: 'no'}\r\n";
        let expected = json!({"a": 2, "b": {"c": true, "d": 420}, "e": {"c": true, "d": "no"}});
        assert_eq!(documents(text).unwrap(), [expected]);
        assert_eq!(documents(&"---\na: 1\n".repeat(2000)).unwrap().len(), 2000);
    }

    #[test]
    fn aliases_that_would_fill_the_memory_are_refused() {
        let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(40_000));
        let nested: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        for text in [long_text, format!("a0: &a0 [x]\n{nested}"), "[".repeat(200) + &"]".repeat(200)] {
            let error = documents(&text).map(drop).unwrap_err();
            assert!(error.ends_with("split the file"), "{error}");
        }
    }
}
