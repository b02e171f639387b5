//! Keeps text from events, tags and manifests from being taken for anything but text.

/// One line, with nothing in it that a terminal or a mail client would act on.
pub fn plain(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => line.push(character),
            // Control characters, and those that are invisible or turn the text around.
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}

/// For a code block in a chat: it cannot close the block, mention anyone or make a link.
pub fn fenced(lines: &str) -> String {
    lines.replace('`', "ˋ").replace('<', "‹").replace('@', "＠")
}

/// A spreadsheet takes a cell that starts in one of these ways for a formula, unless an apostrophe comes first.
pub fn for_a_cell(text: &str) -> String {
    let text = plain(text);
    if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        format!("'{text}")
    } else {
        text
    }
}

/// A text as it is, and any other value as JSON.
pub fn bare(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// For a noun whose plural takes an s.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At most `bytes` long.
pub fn shortened(text: &str, bytes: usize) -> String {
    const MARK: &str = "...";
    match text.len() <= bytes {
        true => text.to_owned(),
        false => format!("{}{MARK}", &text[..text.floor_char_boundary(bytes.saturating_sub(MARK.len()))]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_act_on_is_spelt_out_and_the_rest_is_kept() {
        assert_eq!(plain("a\nb\u{1b}[2J\u{9b}\u{202e}\u{2028}"), r"a\nb\u{1b}[2J\u{9b}\u{202e}\u{2028}");
        assert_eq!(plain(r#"Zoë's "店" \ 1"#), r#"Zoë's "店" \ 1"#);
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shortened("ééééé", 8), "éé...");
        assert_eq!(shortened("éééé", 8), "éééé");
    }
}
