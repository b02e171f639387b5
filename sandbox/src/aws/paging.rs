//! Pages over ordered keys. A token names the last key given, so a list survives changes between pages.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::ApiError;
use super::api::Context;

pub struct Cursor {
    after: Option<String>,
    size: usize,
    /// Keeps one operation's token from working for another.
    prefix: String,
}

pub struct Page {
    pub items: Vec<Value>,
    pub next_token: Option<String>,
}

impl Cursor {
    pub fn read(context: &Context, token_member: &str, size_member: &str, largest: u16) -> Result<Cursor, ApiError> {
        let input = context.input;
        let prefix = format!("{} ", context.operation);
        let decode = |token: &str| {
            let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
            text.strip_prefix(&prefix).map(str::to_owned)
        };
        let after = input
            .optional::<&str>(token_member)?
            .filter(|token| !token.is_empty())
            .map(|token| decode(token).ok_or_else(|| input.invalid(token_member, "is not a token of this list")))
            .transpose()?;
        let size = input.number(size_member, 1..=largest)?.map_or(context.options.page_size.max(1), usize::from);
        Ok(Cursor { after, size, prefix })
    }

    /// For a service that documents a page size of its own.
    pub fn with_size(self, size: usize) -> Cursor {
        Cursor { size, ..self }
    }

    /// The entries that earlier pages have not covered.
    pub fn entries<'a, T>(&self, map: &'a BTreeMap<String, T>) -> impl Iterator<Item = (&'a String, &'a T)> {
        map.range::<str, _>(self.remainder())
    }

    pub fn keys<'a>(&self, set: &'a BTreeSet<String>) -> impl Iterator<Item = &'a String> {
        set.range::<str, _>(self.remainder())
    }

    /// Renders one page from the start of `entries`.
    pub fn page<'a, T>(
        &self,
        entries: impl Iterator<Item = (&'a String, T)>,
        render: impl Fn(&str, T) -> Value,
    ) -> Page {
        let mut entries = entries.peekable();
        let mut items = Vec::new();
        let mut last = "";
        for (key, entry) in entries.by_ref().take(self.size) {
            items.push(render(key, entry));
            last = key;
        }
        let next_token = entries.peek().map(|_| URL_SAFE_NO_PAD.encode(format!("{}{last}", self.prefix)));
        Page { items, next_token }
    }

    fn remainder(&self) -> (Bound<&str>, Bound<&str>) {
        (self.after.as_deref().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)
    }
}

impl Page {
    pub fn into_reply(self, items_member: &str, token_member: &str) -> Value {
        let mut reply = Value::Null;
        reply[items_member] = self.items.into();
        if let Some(token) = self.next_token {
            reply[token_member] = token.into();
        }
        reply
    }
}
