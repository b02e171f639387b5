//! Escapes text from events, tags and manifests, so that no terminal, chat or spreadsheet interprets it.

/// One line, with nothing in it that a terminal or a mail client would act on.
pub fn plain(text: &str) -> String {
    escaping(text, |character| character.escape_debug().to_string())
}

/// The same for JSON, whose meaning and lines stay as they are.
pub fn plain_json(json: &str) -> String {
    escaping(json, |character| match character {
        '\n' => "\n".to_owned(),
        _ => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    })
}

/// Escapes control characters, and those that are invisible or change the text's direction.
fn escaping(text: &str, escape: impl Fn(char) -> String) -> String {
    // After a letter, since an accent is escaped only at the start of a text.
    let is_printable = |it: char| (' '..='~').contains(&it) || format!("a{it}").escape_debug().count() == 2;
    let mut escaped = String::new();
    for character in text.chars() {
        if is_printable(character) { escaped.push(character) } else { escaped += &escape(character) }
    }
    escaped
}

/// For a code block in a chat: it cannot close the block, mention anyone or make a link.
pub fn for_code_block(lines: &str) -> String {
    lines.replace('`', "ˋ").replace('<', "‹").replace('@', "＠")
}

/// A spreadsheet takes a cell that starts in one of these ways for a formula, unless an apostrophe comes first. Where
/// it splits lines at semicolons, a cell can start after each of those, whatever quotes are around it.
pub fn for_csv_cell(text: &str) -> String {
    let guarded = |part: &str| {
        let start = part.trim_start_matches(|it: char| it.is_whitespace() || it == '"');
        if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            format!("'{part}")
        } else {
            part.to_owned()
        }
    };
    plain(text).split_inclusive(';').map(guarded).collect()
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
    fn accents_stay_and_json_keeps_its_meaning() {
        assert_eq!(plain("ที่ e\u{301}"), "ที่ e\u{301}");
        let json = format!("{:#}", serde_json::json!(["é\u{202e}\u{9b}\u{e0041}"]));
        assert_eq!(plain_json(&json), "[\n  \"é\\u202e\\u009b\\udb40\\udc41\"\n]");
    }

    #[test]
    fn what_a_terminal_would_act_on_is_spelt_out_and_the_rest_is_kept() {
        assert_eq!(plain("a\nb\u{1b}[2J\u{9b}\u{202e}\u{2028}"), r"a\nb\u{1b}[2J\u{9b}\u{202e}\u{2028}");
        assert_eq!(plain(r#"Zoë's "店" \ 1"#), r#"Zoë's "店" \ 1"#);
    }

    #[test]
    fn no_formula_starts_a_cell_whichever_separator_the_spreadsheet_uses() {
        let cells = ["=1", "x;=3+3", r#"x; "@a;-1"#, "a; b=c", "x\t=1"].map(for_csv_cell);
        assert_eq!(cells, ["'=1", "x;'=3+3", r#"x;' "@a;'-1"#, "a; b=c", r"x\t=1"]);
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shortened("ééééé", 8), "éé...");
        assert_eq!(shortened("éééé", 8), "éééé");
    }
}
