//! Parses condition expressions over top-level attributes, and accounts for their placeholders.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;

use super::attribute::{Attribute, Item};
use super::condition::{Comparator, Condition, Operand};
use super::invalid;
use crate::aws::ApiError;
use crate::aws::input::Input;

const NAMES: &str = "ExpressionAttributeNames";
const VALUES: &str = "ExpressionAttributeValues";
const DEEPEST_NESTING: usize = 100;

/// DynamoDB reserves about 570 words. These are the ones most likely to be used as attribute names.
const RESERVED: &str = "action and at between by class count counter cursor data date depth duration end format \
    group hash hold in index item items key keys level limit lock locks mode name not number operation or \
    order owner path position range resource role sequence session size source start state status time timestamp \
    token ttl type until user uuid value values";

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[#:]?[A-Za-z0-9_]+|<>|<=|>=|[^ \t\r\n]").expect("the pattern is valid"));

/// The `#names` and `:values` of one request, each of which some expression must use.
pub struct Placeholders<'a> {
    input: Input<'a>,
    names: BTreeMap<String, String>,
    values: Item,
    used: BTreeSet<&'a str>,
}

impl<'a> Placeholders<'a> {
    pub fn read(input: Input<'a>) -> Result<Placeholders<'a>, ApiError> {
        let names: BTreeMap<String, String> = input.or_default(NAMES)?;
        let values: Item = input.or_default(VALUES)?;
        input.ensure(!input.has(NAMES) || !names.is_empty(), NAMES, "must not be empty")?;
        input.ensure(!input.has(VALUES) || !values.is_empty(), VALUES, "must not be empty")?;
        values.values().try_for_each(Attribute::validate)?;
        Ok(Placeholders { input, names, values, used: BTreeSet::new() })
    }

    pub fn parse(&mut self, member: &str) -> Result<Option<Condition>, ApiError> {
        let Some(expression) = self.input.text(member, 1..=4096)? else {
            return Ok(None);
        };
        let tokens: Vec<_> = TOKEN.find_iter(expression).map(|token| token.as_str()).collect();
        let parser = Parser { tokens: tokens.into_iter().peekable(), placeholders: self, depth: 0 };
        parser.whole().map(Some).map_err(|problem| invalid(format!("Invalid {member}: {problem}")))
    }

    pub fn finish(self) -> Result<(), ApiError> {
        let names = self.names.keys().map(|key| (NAMES, key));
        let mut all = names.chain(self.values.keys().map(|key| (VALUES, key)));
        match all.find(|(_, key)| !self.used.contains(key.as_str())) {
            Some((member, key)) => Err(invalid(format!("Value provided in {member} unused in expressions: {key}"))),
            None => Ok(()),
        }
    }
}

type Parsed<T> = Result<T, String>;

/// Recursive descent, from the loosest operator to the tightest: OR, AND, NOT.
struct Parser<'a, 'p> {
    tokens: Peekable<std::vec::IntoIter<&'a str>>,
    placeholders: &'p mut Placeholders<'a>,
    depth: usize,
}

impl<'a> Parser<'a, '_> {
    fn whole(mut self) -> Parsed<Condition> {
        let condition = self.disjunction()?;
        self.tokens.next().map_or(Ok(condition), |token| Err(unexpected(token)))
    }

    fn disjunction(&mut self) -> Parsed<Condition> {
        let mut condition = self.conjunction()?;
        while self.accept("OR") {
            condition = Condition::Or(Box::new(condition), Box::new(self.conjunction()?));
        }
        Ok(condition)
    }

    fn conjunction(&mut self) -> Parsed<Condition> {
        let mut condition = self.negation()?;
        while self.accept("AND") {
            condition = Condition::And(Box::new(condition), Box::new(self.negation()?));
        }
        Ok(condition)
    }

    fn negation(&mut self) -> Parsed<Condition> {
        self.depth += 1;
        if self.depth > DEEPEST_NESTING {
            return Err("the expression is nested too deeply".to_owned());
        }
        let condition = if self.accept("NOT") { Condition::Not(Box::new(self.negation()?)) } else { self.primary()? };
        self.depth -= 1;
        Ok(condition)
    }

    fn primary(&mut self) -> Parsed<Condition> {
        let token = self.advance()?;
        let enclosed = match token {
            "(" => self.disjunction()?,
            function if self.accept("(") => self.function(function)?,
            operand => return self.comparison(operand),
        };
        self.expect(")")?;
        Ok(enclosed)
    }

    fn function(&mut self, function: &str) -> Parsed<Condition> {
        match (function, self.next_operand()?) {
            ("attribute_exists", Operand::Name(name)) => Ok(Condition::Exists(name)),
            ("attribute_not_exists", Operand::Name(name)) => Ok(Condition::Not(Box::new(Condition::Exists(name)))),
            ("begins_with", subject) => {
                self.expect(",")?;
                Ok(Condition::BeginsWith(subject, self.next_operand()?))
            }
            _ => Err(format!("the sandbox does not emulate this use of {function}()")),
        }
    }

    fn comparison(&mut self, first: &'a str) -> Parsed<Condition> {
        let subject = self.operand(first)?;
        if self.accept("BETWEEN") {
            let low = self.next_operand()?;
            self.expect("AND")?;
            let high = self.next_operand()?;
            if let (Operand::Value(low), Operand::Value(high)) = (&low, &high)
                && low.order(high) == Some(Ordering::Greater)
            {
                return Err("the bounds of BETWEEN are in the wrong order".to_owned());
            }
            return Ok(Condition::Between { subject, low, high });
        }
        let comparator = match self.advance()? {
            "=" => Comparator::Equal,
            "<>" => Comparator::NotEqual,
            "<" => Comparator::Less,
            "<=" => Comparator::AtMost,
            ">" => Comparator::Greater,
            ">=" => Comparator::AtLeast,
            other => return Err(unexpected(other)),
        };
        Ok(Condition::Compare(subject, comparator, self.next_operand()?))
    }

    fn next_operand(&mut self) -> Parsed<Operand> {
        let token = self.advance()?;
        self.operand(token)
    }

    fn operand(&mut self, token: &'a str) -> Parsed<Operand> {
        let Placeholders { names, values, used, .. } = &mut *self.placeholders;
        used.insert(token);
        let undefined = || format!("the placeholder {token} is not defined");
        match token.chars().next() {
            Some('#') => names.get(token).cloned().map(Operand::Name).ok_or_else(undefined),
            Some(':') => values.get(token).cloned().map(Operand::Value).ok_or_else(undefined),
            _ if RESERVED.split(' ').any(|word| word.eq_ignore_ascii_case(token)) => {
                Err(format!("the attribute name {token} is a reserved keyword"))
            }
            Some(first) if first.is_ascii_alphabetic() => Ok(Operand::Name(token.to_owned())),
            _ => Err(unexpected(token)),
        }
    }

    fn advance(&mut self) -> Parsed<&'a str> {
        self.tokens.next().ok_or_else(|| "the expression ends too soon".to_owned())
    }

    fn accept(&mut self, wanted: &str) -> bool {
        self.tokens.next_if(|token| token.eq_ignore_ascii_case(wanted)).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Parsed<()> {
        if self.accept(wanted) { Ok(()) } else { Err(unexpected(self.advance()?)) }
    }
}

fn unexpected(token: &str) -> String {
    format!("syntax error, or syntax that the sandbox does not emulate, at '{token}'")
}
