//! Edits a template as text, so that its comments, its order and its spelling stay as they are. Pure.
//!
//! JSON is YAML, and a new value is written as JSON, so one editor serves both.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use serde_saphyr::granit_parser::{Event, Parser, Span, StructureStyle, Tag};

#[derive(Clone)]
pub struct Document {
    pub text: String,
    root: Node,
}

#[derive(Clone)]
struct Node {
    /// Each scalar is a string, as it is to CloudFormation, and each function has its long form.
    value: Value,
    range: Range<usize>,
    is_flow: bool,
    /// A list's have no key. An alias and a function's short form have none at all.
    members: Vec<(Option<Node>, Node)>,
}

impl Document {
    pub fn parse(text: String) -> Result<Self> {
        let events: Vec<_> =
            Parser::new_from_str(&text).collect::<Result<_, _>>().context("the template is neither JSON nor YAML")?;
        let mut events = events.into_iter().filter(|(event, _)| event.is_node() || is_end(event));
        let root =
            Reader { text: &text, events: &mut events, anchors: Vec::new() }.node().context("the template is empty")?;
        Ok(Self { text, root })
    }

    /// Null if there is nothing there.
    pub fn get(&self, path: &[&str]) -> &Value {
        path.iter().fold(&self.root.value, |value, step| match step.parse::<usize>() {
            Ok(index) if value.is_array() => &value[index],
            _ => &value[step],
        })
    }

    /// Null removes the member. The edit is made only if the result reads back as meant.
    pub fn set(&mut self, path: &[&str], value: &Value) -> Result<()> {
        let (key, parents) = path.split_last().context("a template cannot be replaced as a whole")?;
        if self.get(parents).is_null() && !value.is_null() {
            return self.set(parents, &json!({*key: value}));
        }
        if *self.get(path) == as_text(value) {
            return Ok(());
        }
        let mut meant = self.root.value.clone();
        let location = path.join(".");
        let cannot = || format!("{location} is written in a way that undrift cannot edit, such as with a YAML anchor");
        let pointer: String =
            parents.iter().map(|it| format!("/{}", it.replace('~', "~0").replace('/', "~1"))).collect();
        match meant.pointer_mut(&pointer) {
            Some(Value::Object(members)) if value.is_null() => _ = members.remove(*key),
            Some(Value::Object(members)) => _ = members.insert((*key).to_owned(), as_text(value)),
            _ => bail!(cannot()),
        }

        let parent = parents.iter().try_fold(&self.root, |node, step| Some(&node.members[node.position(step)?].1));
        let (range, replacement) =
            parent.and_then(|parent| parent.edit(&self.text, key, value)).with_context(cannot)?;
        let mut text = self.text.clone();
        text.replace_range(range, &replacement);
        let edited = Self::parse(text).ok().filter(|edited| edited.root.value == meant).with_context(cannot)?;
        ensure!(edited.root.is_flow == self.root.is_flow, cannot());
        *self = edited;
        Ok(())
    }

    pub fn is_json(&self) -> bool {
        serde_json::from_str::<serde::de::IgnoredAny>(&self.text).is_ok()
    }
}

pub fn as_text(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(as_text).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), as_text(member))).collect(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        Value::Null | Value::String(_) => value.clone(),
    }
}

impl Node {
    fn position(&self, step: &str) -> Option<usize> {
        let is_it = |(index, (key, _)): (usize, &(Option<Node>, Node))| match key {
            Some(key) => key.value == step,
            None => index.to_string() == step,
        };
        self.members.iter().enumerate().position(is_it)
    }

    /// The text that has to be replaced to set a member of this map, and its replacement.
    fn edit(&self, text: &str, name: &str, value: &Value) -> Option<(Range<usize>, String)> {
        let key_at = |index: usize| Some(self.members.get(index)?.0.as_ref()?.range.clone());
        let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let spelt = |value: &Value| match value.as_str() {
            Some(word) if !self.is_flow && is_plain_word(word) => word.to_owned(),
            _ => value.to_string(),
        };
        let Some(index) = self.position(name) else {
            let Some(first) = key_at(0) else { return Some((self.range.clone(), json!({name: value}).to_string())) };
            // After the first member, which for a resource is its type by custom.
            let (end, before) = (self.members[0].1.range.end, &text[line_start(first.start)..first.start]);
            let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
            let entry = format!("{}: {}", spelt(&name.into()), spelt(value));
            return Some(match (self.is_flow, before.trim().is_empty()) {
                (true, true) => (end..end, format!(",{newline}{before}{entry}")),
                (true, false) => (end..end, format!(", {entry}")),
                (false, _) => {
                    let end = text[end..].find(['\r', '\n']).map_or(text.len(), |offset| end + offset);
                    (end..end, format!("{newline}{}{entry}", " ".repeat(before.len())))
                }
            });
        };
        let (key, end) = (key_at(index)?, self.members[index].1.range.end);
        let starts_its_line = text[line_start(key.start)..key.start].trim().is_empty();
        let next_line = text[end..].find('\n').map_or(text.len(), |offset| end + offset + 1);
        Some(match (key_at(index + 1), index.checked_sub(1)) {
            _ if !value.is_null() => (key.end..end, format!(": {}", spelt(value))),
            (None, None) => (self.range.clone(), "{}".to_owned()),
            _ if !self.is_flow && starts_its_line => (line_start(key.start)..next_line, String::new()),
            (Some(next), _) => (key.start..next.start, String::new()),
            (None, Some(previous)) => (self.members[previous].1.range.end..end, String::new()),
        })
    }
}

/// YAML 1.1, which CloudFormation reads, takes these for text without quotes.
fn is_plain_word(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphabetic())
        && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_' || it == '-')
        && !["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&word.to_lowercase().as_str())
}

fn is_end(event: &Event) -> bool {
    matches!(event, Event::MappingEnd | Event::SequenceEnd)
}

struct Reader<'a, 'text> {
    text: &'text str,
    events: &'a mut dyn Iterator<Item = (Event<'text>, Span)>,
    anchors: Vec<(usize, Value)>,
}

impl Reader<'_, '_> {
    fn node(&mut self) -> Option<Node> {
        let (event, span) = self.events.next()?;
        self.node_from(event, span)
    }

    fn node_from(&mut self, event: Event, span: Span) -> Option<Node> {
        let mut node = Node { value: Value::Null, range: span.byte_range()?, is_flow: false, members: Vec::new() };
        match &event {
            Event::Scalar(text, ..) => node.value = text.as_ref().into(),
            Event::Alias(id) => node.value = self.anchors.iter().rfind(|(anchor, _)| anchor == id)?.1.clone(),
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => {
                node.is_flow = *style == StructureStyle::Flow;
                self.read_members(&mut node, matches!(event, Event::MappingStart(..)))?;
            }
            _ => return None,
        }
        // A block scalar takes in the line breaks after it.
        node.range.end = self.text[..node.range.end].trim_end().len();
        if let Some(function) = event.tag().and_then(function_of) {
            (node.value, node.members) = (json!({function: node.value}), Vec::new());
        }
        self.anchors.extend(event.anchor_id().map(|id| (id, node.value.clone())));
        Some(node)
    }

    fn read_members(&mut self, node: &mut Node, is_map: bool) -> Option<()> {
        let end = loop {
            match self.events.next()? {
                (event, span) if is_end(&event) => break span.byte_range()?.end,
                (event, span) => {
                    let first = self.node_from(event, span)?;
                    node.members.push(if is_map { (Some(first), self.node()?) } else { (None, first) });
                }
            }
        };
        node.range.end = if node.is_flow { end } else { node.members.last()?.1.range.end };
        let entry = |(key, member): &(Option<Node>, Node)| {
            Some((key.as_ref()?.value.as_str()?.to_owned(), member.value.clone()))
        };
        node.value = match is_map {
            true => node.members.iter().map(entry).collect::<Option<_>>()?,
            false => node.members.iter().map(|(_, item)| item.value.clone()).collect(),
        };
        Some(())
    }
}

fn function_of(tag: &Tag) -> Option<String> {
    let written = tag.original();
    match written.strip_prefix('!').filter(|_| !tag.is_yaml_core_schema())? {
        name @ ("Ref" | "Condition") => Some(name.to_owned()),
        name => Some(format!("Fn::{name}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, path: &str, value: Value) -> String {
        let mut document = Document::parse(text.to_owned()).unwrap();
        document
            .set(&Vec::from_iter(path.split('.')), &value)
            .map_or_else(|error| error.to_string(), |()| document.text)
    }

    #[test]
    fn an_edit_leaves_the_rest_of_the_text_alone() {
        let yaml = "a: # é\n  b: !Ref X # c\n  d:\n  - k: 1\n    l: 2\n  e: |\n    text\n\n# f\ng: {h: 1, i: [2]}\n";
        for (path, value, before, after) in [
            ("a.b", json!("no"), "!Ref X", "\"no\""),
            ("a.b", json!(null), "  b: !Ref X # c\n", ""),
            ("a.d", json!([1]), ":\n  - k: 1\n    l: 2", ": [1]"),
            ("a.d.0.k", json!(null), "k: 1\n    ", ""),
            ("a.d.0.m", json!("x"), "k: 1", "k: 1\n    m: x"),
            ("a.e", json!("x"), "|\n    text", "x"),
            ("a.e", json!(null), "  e: |\n    text\n", ""),
            ("a.new.deep", json!(1), "# c", "# c\n  new: {\"deep\":1}"),
            ("g.h", json!(null), "h: 1, ", ""),
            ("g.i", json!(null), ", i: [2]", ""),
            ("g.j", json!(true), "h: 1", "h: 1, \"j\": true"),
        ] {
            assert_eq!(edited(yaml, path, value.clone()), yaml.replace(before, after), "{path}");
            let windows = |text: &str| text.replace('\n', "\r\n");
            assert_eq!(edited(&windows(yaml), path, value), windows(&yaml.replace(before, after)), "{path}");
        }
    }

    #[test]
    fn json_stays_json() {
        let json = "{\n\t\"a\": {\"b\": 1},\n\t\"c\": 2\n}";
        assert_eq!(edited(json, "d", json!("x")), "{\n\t\"a\": {\"b\": 1},\n\t\"d\": \"x\",\n\t\"c\": 2\n}");
        assert_eq!(edited(json, "c", json!(null)), "{\n\t\"a\": {\"b\": 1}\n}");
        assert_eq!(edited(json, "a.b", json!(null)), "{\n\t\"a\": {},\n\t\"c\": 2\n}");
    }

    #[test]
    fn an_edit_that_an_anchor_would_carry_elsewhere_is_refused() {
        let text = "a: &shared {b: 1, d: 1}\nc: *shared\n";
        for path in ["a.b", "c.b"] {
            assert!(edited(text, path, json!(2)).contains("YAML anchor"), "{path}");
        }
    }
}
