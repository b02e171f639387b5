//! Edits YAML text and keeps its comments, order and style. Each result is read again before it counts.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use json_patch::{PatchOperation, jsonptr::PointerBuf};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{DoubleQuoted, FlowSeq, SingleQuoted};
use undrift_core::{model::Draft, yaml};
use yaml_edit::{Document, ScalarValue, YamlFile, YamlNode};

const SHARED: &str = "the value is behind an alias, an anchor shares it with another place, or its key is repeated";
/// As people write manifests. Other keys follow in the order of the alphabet.
const FIRST_KEYS: [&str; 13] = [
    "apiVersion",
    "group",
    "kind",
    "metadata",
    "spec",
    "type",
    "name",
    "namespace",
    "targetRef",
    "matches",
    "protocol",
    "portRanges",
    "region",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Yaml,
    Json,
}

pub fn value_of(operation: &PatchOperation) -> Option<&Value> {
    match operation {
        PatchOperation::Add(add) => Some(&add.value),
        PatchOperation::Replace(replace) => Some(&replace.value),
        _ => None,
    }
}

/// `draft` is of the object at `pointer`, in the document with this index among those that are maps.
pub fn edited(text: &str, syntax: Syntax, document: usize, pointer: &str, draft: &Draft) -> Result<String> {
    let file = YamlFile::from_str(text)?;
    let root = file.documents().filter_map(|it| it.as_mapping()).nth(document).context("its documents are unusual")?;
    for operation in draft.patch.iter() {
        let path = PointerBuf::parse(format!("{pointer}{}", operation.path()))?;
        let (parents, last) = path.split_back().context("an edit has no field")?;
        let mut parent = YamlNode::Mapping(root.clone());
        for token in parents.tokens() {
            parent = child(&parent, &token.decoded()).context(SHARED)?;
        }
        edit_child(&parent, &last.decoded(), value_of(operation), syntax)?;
    }

    let mut expected = documents(text)?;
    let own = expected.iter_mut().filter(|it| it.is_object()).nth(document).and_then(|it| it.pointer_mut(pointer));
    *own.context("its documents are unusual")? = draft.after.clone();
    let text = file.to_string();
    let is_json_still = syntax == Syntax::Yaml || serde_json::from_str::<Value>(&text).is_ok();
    ensure!(
        is_json_still && documents(&text).is_ok_and(|found| found == expected),
        "{SHARED}, or its layout is unusual"
    );
    Ok(text)
}

pub fn with_document(text: &str, object: &Value) -> Result<String> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let separator = match text.lines().last() {
        Some("---") => "",
        _ => "---\n",
    };
    let added = format!("{}{separator}{}", if text.ends_with('\n') { "" } else { "\n" }, block_yaml(object)?);
    let longer = format!("{text}{}", added.replace('\n', line_end));
    ensure!(
        documents(&longer)? == [documents(text)?, vec![object.clone()]].concat(),
        "its last document has an unusual end"
    );
    Ok(longer)
}

pub fn block_yaml(value: &Value) -> Result<String> {
    yaml_of(&InOrder(value))
}

fn documents(text: &str) -> Result<Vec<Value>> {
    yaml::documents(text).map_err(|error| anyhow!(error))
}

fn child(parent: &YamlNode, token: &str) -> Option<YamlNode> {
    match parent {
        YamlNode::Mapping(map) => map.get(token),
        YamlNode::Sequence(list) => list.get(token.parse().ok()?),
        _ => None,
    }
}

fn is_flow(node: &YamlNode) -> bool {
    node.as_mapping().is_some_and(|it| it.is_flow_style()) || node.as_sequence().is_some_and(|it| it.is_flow_style())
}

/// `None` removes it.
fn edit_child(parent: &YamlNode, token: &str, value: Option<&Value>, syntax: Syntax) -> Result<()> {
    let old = child(parent, token);
    // What is new takes the style of what it replaces, or else of the item before it.
    let model = old.clone().or_else(|| parent.as_sequence()?.last());
    let is_in_block = syntax == Syntax::Yaml && !is_flow(parent) && !model.as_ref().is_some_and(is_flow);
    let written = |value: &Value| match value {
        _ if syntax == Syntax::Json => node_of(&format!("[{value}]")),
        Value::Object(_) | Value::Array(_) if is_in_block => node_of(&yaml_of(&[InOrder(value)])?),
        Value::String(text) => match model.as_ref().and_then(|it| it.to_string().chars().next()) {
            Some('\'') if !text.contains(char::is_control) => node_of(&yaml_of(&FlowSeq([SingleQuoted(text)]))?),
            Some('"') => node_of(&yaml_of(&FlowSeq([DoubleQuoted(text)]))?),
            _ => node_of(&yaml_of(&FlowSeq([text]))?),
        },
        _ => node_of(&yaml_of(&FlowSeq([InOrder(value)]))?),
    };
    match (parent, value) {
        (YamlNode::Mapping(map), None) => _ = map.remove(token),
        (YamlNode::Mapping(map), Some(Value::String(text)))
            if is_in_block && text.contains('\n') && !text.starts_with(' ') =>
        {
            map.set(token, ScalarValue::literal(text));
        }
        (YamlNode::Mapping(map), Some(value)) if old.is_some() => map.set(token, written(value)?),
        (YamlNode::Mapping(map), Some(value)) => map.set(written(&token.into())?, written(value)?),
        (YamlNode::Sequence(list), None) => _ = list.remove(token.parse()?),
        (YamlNode::Sequence(list), Some(value)) if old.is_some() => _ = list.set(token.parse()?, written(value)?),
        (YamlNode::Sequence(list), Some(value)) => list.push(written(value)?),
        _ => bail!(SHARED),
    }
    Ok(())
}

/// The only item of a list.
fn node_of(list: &str) -> Result<YamlNode> {
    Document::from_str(list)?.as_sequence().and_then(|list| list.first()).context("a value cannot be written as YAML")
}

fn yaml_of(value: &impl Serialize) -> Result<String> {
    // Folding would make a long value depend on its indentation.
    let options = serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX, compact_list_indent: false };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}

struct InOrder<'a>(&'a Value);

impl Serialize for InOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(InOrder)),
            Value::Object(members) => {
                let mut members = Vec::from_iter(members);
                members.sort_by_key(|(key, _)| FIRST_KEYS.iter().position(|it| it == key).unwrap_or(usize::MAX));
                serializer.collect_map(members.into_iter().map(|(key, value)| (key, InOrder(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::minimal::draft_for_file, *};

    fn after(text: &str, pointer: &str, value: Value) -> Result<String> {
        let object = documents(text)?.remove(0);
        let mut draft = Draft::of(&object);
        draft.set(pointer, value);
        let syntax = if serde_json::from_str::<Value>(text).is_ok() { Syntax::Json } else { Syntax::Yaml };
        edited(text, syntax, 0, "", &draft_for_file(&object, &draft))
    }

    #[test]
    fn only_the_value_moves_and_what_is_new_takes_the_style_around_it() {
        for (before, pointer, value, expected) in [
            ("a: 'x' # why\nb: 1\n", "/a", json!("y z"), "a: 'y z' # why\nb: 1\n"),
            ("a: \"x\"\n", "/a", json!("z"), "a: \"z\"\n"),
            ("a: x\n", "/a", json!("yes"), "a: \"yes\"\n"),
            ("a: {b: x}\n", "/a/on", json!("1,2"), "a: {b: x, \"on\": \"1,2\"}\n"),
            ("a:\n- {name: x}\n", "/a/1", json!({"b": 1, "name": "z"}), "a:\n- {name: x}\n- {name: z, b: 1}\n"),
            ("a:\n  - name: x\n", "/a/1", json!({"b": 1, "name": "z"}), "a:\n  - name: x\n  - name: z\n    b: 1\n"),
            ("a: [c, b] # ids\n", "/a", json!(["b", "d"]), "a: [d, b] # ids\n"),
            ("a:\nb: 1\n", "/a/c", json!(2), "a:\n  c: 2\nb: 1\n"),
            ("a:\n  b: 1\nc: 2\n", "/a/b", json!(null), "a: {}\nc: 2\n"),
            (r#"{"a": {"b": 1}}"#, "/a/c", json!("x"), r#"{"a": {"b": 1, "c": "x"}}"#),
            (
                "a: |\n  {\"z\": 1,\n   \"b\": [\"x\"]}\nc: 2\n",
                "/a",
                json!("{\"b\": [\"y\"], \"z\": 1}"),
                "a: |\n  {\"z\": 1,\n   \"b\": [\"y\"]}\nc: 2\n",
            ),
        ] {
            assert_eq!(after(before, pointer, value.clone()).expect(before), expected);
            let windows = |text: &str| text.replace('\n', "\r\n");
            assert_eq!(after(&windows(before), pointer, value).expect(before), windows(expected));
        }
    }

    #[test]
    fn a_value_that_another_place_shares_is_not_edited() {
        for pointer in ["/a/x", "/b/x", "/c/x"] {
            let error = after("a: &a {x: 1}\nb: *a\nd: {<<: *a}\nc: *a\n", pointer, json!(2)).unwrap_err();
            assert!(error.to_string().contains("alias"), "{error}");
        }
    }
}
