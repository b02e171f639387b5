//! Attribute values: their wire form, size and order.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::invalid;
use crate::aws::ApiError;

pub type Item = BTreeMap<String, Attribute>;

/// Binary values stay in base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Attribute {
    S(String),
    N(String),
    B(String),
    Bool(bool),
    Null(bool),
    L(Vec<Attribute>),
    M(Item),
    Ss(Vec<String>),
    Ns(Vec<String>),
    Bs(Vec<String>),
}

pub fn item_size(item: &Item) -> usize {
    item.iter().map(|(name, value)| name.len() + value.size()).sum()
}

impl Attribute {
    pub fn validate(&self) -> Result<(), ApiError> {
        match self {
            Attribute::N(text) if !text.parse().is_ok_and(f64::is_finite) => {
                Err(invalid(format!("'{text}' is not a number")))
            }
            Attribute::Null(false) => Err(invalid("A NULL attribute must have the value true")),
            Attribute::L(values) => values.iter().try_for_each(Attribute::validate),
            Attribute::M(members) => members.values().try_for_each(Attribute::validate),
            Attribute::Ss(set) | Attribute::Ns(set) | Attribute::Bs(set)
                if set.is_empty() || BTreeSet::from_iter(set).len() < set.len() =>
            {
                Err(invalid("A set must not be empty or hold duplicates"))
            }
            _ => Ok(()),
        }
    }

    /// Only two strings or two numbers have an order.
    pub fn order(&self, other: &Attribute) -> Option<Ordering> {
        match (self, other) {
            (Attribute::S(left), Attribute::S(right)) => Some(left.cmp(right)),
            (Attribute::N(left), Attribute::N(right)) => {
                match (left.parse::<i128>(), right.parse::<i128>()) {
                    // Floats would round large integers, such as times in nanoseconds.
                    (Ok(left), Ok(right)) => Some(left.cmp(&right)),
                    _ => left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?),
                }
            }
            _ => None,
        }
    }

    pub fn equals(&self, other: &Attribute) -> bool {
        match (self, other) {
            (Attribute::Ss(left), Attribute::Ss(right))
            | (Attribute::Ns(left), Attribute::Ns(right))
            | (Attribute::Bs(left), Attribute::Bs(right)) => BTreeSet::from_iter(left) == BTreeSet::from_iter(right),
            _ => self.order(other).map_or_else(|| self == other, Ordering::is_eq),
        }
    }

    fn size(&self) -> usize {
        match self {
            Attribute::S(text) => text.len(),
            Attribute::N(digits) => digits.len().div_ceil(2) + 1,
            Attribute::B(encoded) => encoded.len() * 3 / 4,
            Attribute::Bool(_) | Attribute::Null(_) => 1,
            Attribute::L(values) => 3 + values.iter().map(|value| 1 + value.size()).sum::<usize>(),
            Attribute::M(members) => 3 + members.len() + item_size(members),
            Attribute::Ss(set) | Attribute::Ns(set) | Attribute::Bs(set) => set.iter().map(String::len).sum(),
        }
    }
}
