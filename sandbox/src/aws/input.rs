//! Reads the members of a request, failing with the service's own validation error.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::{Value, json};

use super::ApiError;

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub value: &'a Value,
    error_code: &'static str,
}

impl<'a> Input<'a> {
    pub fn new(value: &'a Value, error_code: &'static str) -> Input<'a> {
        Input { value, error_code }
    }

    pub fn has(self, member: &str) -> bool {
        !self.value[member].is_null()
    }

    pub fn optional<T: Deserialize<'a>>(self, member: &str) -> Result<Option<T>, ApiError> {
        Option::deserialize(&self.value[member]).map_err(|error| self.invalid(member, error))
    }

    pub fn required<T: Deserialize<'a>>(self, member: &str) -> Result<T, ApiError> {
        self.present(member, self.optional(member)?)
    }

    pub fn or_default<T: Deserialize<'a> + Default>(self, member: &str) -> Result<T, ApiError> {
        Ok(self.optional(member)?.unwrap_or_default())
    }

    /// Makes a member required after another reader has checked it.
    pub fn present<T>(self, member: &str, value: Option<T>) -> Result<T, ApiError> {
        value.ok_or_else(|| self.invalid(member, "must not be null"))
    }

    pub fn number(self, member: &str, range: RangeInclusive<u16>) -> Result<Option<u16>, ApiError> {
        match self.optional(member)? {
            Some(number) if !range.contains(&number) => {
                Err(self.invalid(member, format!("must be from {} to {}", range.start(), range.end())))
            }
            number => Ok(number),
        }
    }

    pub fn text(self, member: &str, length: RangeInclusive<usize>) -> Result<Option<&'a str>, ApiError> {
        let text: Option<&str> = self.optional(member)?;
        text.map(|text| self.check_length(member, text.chars().count(), length)).transpose()?;
        Ok(text)
    }

    pub fn list<T: Deserialize<'a>>(
        self,
        member: &str,
        length: RangeInclusive<usize>,
    ) -> Result<Option<Vec<T>>, ApiError> {
        let list: Option<Vec<T>> = self.optional(member)?;
        list.as_ref().map(|list| self.check_length(member, list.len(), length)).transpose()?;
        Ok(list)
    }

    /// A member that is a structure.
    pub fn nested(self, member: &str) -> Result<Option<Input<'a>>, ApiError> {
        match &self.value[member] {
            Value::Null => Ok(None),
            value @ Value::Object(_) => Ok(Some(Input { value, ..self })),
            _ => Err(self.invalid(member, "must be a structure")),
        }
    }

    /// A required member that is a list of structures.
    pub fn items(self, member: &str, length: RangeInclusive<usize>) -> Result<Vec<Input<'a>>, ApiError> {
        let items = self.value[member].as_array().ok_or_else(|| self.invalid(member, "must be a list"))?;
        self.check_length(member, items.len(), length)?;
        Ok(items.iter().map(|value| Input { value, ..self }).collect())
    }

    pub fn check_length(self, member: &str, actual: usize, length: RangeInclusive<usize>) -> Result<(), ApiError> {
        let (least, most) = (length.start(), length.end());
        self.ensure(length.contains(&actual), member, format_args!("must have a length from {least} to {most}"))
    }

    pub fn ensure(self, holds: bool, member: &str, constraint: impl Display) -> Result<(), ApiError> {
        if holds { Ok(()) } else { Err(self.invalid(member, constraint)) }
    }

    pub fn invalid(self, member: &str, problem: impl Display) -> ApiError {
        ApiError::new(400, self.error_code, format!("Invalid value at '{member}': {problem}"))
            .with("reason", "fieldValidationFailed")
            .with("fieldList", json!([{"name": member, "message": problem.to_string()}]))
    }
}
