//! A parsed expression, and whether it holds for an item.

use std::cmp::Ordering;

use super::attribute::{Attribute, Item};

pub enum Condition {
    Compare(Operand, Comparator, Operand),
    Between { subject: Operand, low: Operand, high: Operand },
    BeginsWith(Operand, Operand),
    Exists(String),
    Not(Box<Condition>),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

pub enum Operand {
    Name(String),
    Value(Attribute),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Condition {
    pub fn holds(&self, item: &Item) -> bool {
        match self {
            Condition::Compare(left, comparator, right) => comparator.holds(left.value(item), right.value(item)),
            Condition::Between { subject, low, high } => {
                Comparator::AtLeast.holds(subject.value(item), low.value(item))
                    && Comparator::AtMost.holds(subject.value(item), high.value(item))
            }
            Condition::BeginsWith(subject, prefix) => matches!(
                (subject.value(item), prefix.value(item)),
                (Some(Attribute::S(subject)), Some(Attribute::S(prefix))) if subject.starts_with(prefix)
            ),
            Condition::Exists(name) => item.contains_key(name),
            Condition::Not(inner) => !inner.holds(item),
            Condition::And(left, right) => left.holds(item) && right.holds(item),
            Condition::Or(left, right) => left.holds(item) || right.holds(item),
        }
    }
}

impl Operand {
    fn value<'a>(&'a self, item: &'a Item) -> Option<&'a Attribute> {
        match self {
            Operand::Name(name) => item.get(name),
            Operand::Value(value) => Some(value),
        }
    }
}

impl Comparator {
    /// A missing attribute differs from everything, and has no order.
    fn holds(self, left: Option<&Attribute>, right: Option<&Attribute>) -> bool {
        let Some((left, right)) = left.zip(right) else {
            return self == Comparator::NotEqual;
        };
        match self {
            Comparator::Equal => left.equals(right),
            Comparator::NotEqual => !left.equals(right),
            Comparator::Less => left.order(right).is_some_and(Ordering::is_lt),
            Comparator::AtMost => left.order(right).is_some_and(Ordering::is_le),
            Comparator::Greater => left.order(right).is_some_and(Ordering::is_gt),
            Comparator::AtLeast => left.order(right).is_some_and(Ordering::is_ge),
        }
    }
}
