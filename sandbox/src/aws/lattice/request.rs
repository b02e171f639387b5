//! A Lattice call, with readers for the members that many operations share.

use std::ops::Deref;

use serde_json::Value;

use super::errors;
use super::identifier::{self, Kind};
use crate::aws::ApiError;
use crate::aws::api::Context;
use crate::aws::input::Input;
use crate::aws::paging::{Cursor, Page};
use crate::aws::ram::Ram;

pub struct Request<'a> {
    context: &'a Context<'a>,
    ram: &'a Ram,
    pub account: &'static str,
}

impl<'a> Deref for Request<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.context
    }
}

impl<'a> Request<'a> {
    pub fn new(context: &'a Context<'a>, ram: &'a Ram) -> Request<'a> {
        Request { context, ram, account: context.caller.account() }
    }

    pub fn owns(&self, id: &str) -> bool {
        identifier::owner(id) == self.account
    }

    pub fn can_see(&self, id: &str) -> bool {
        self.owns(id) || self.ram.is_shared(&identifier::arn(id), self.account, self.now)
    }

    /// Reads `name`: lower-case letters, digits and single inner hyphens.
    pub fn name(&self, kind: Kind, longest: usize) -> Result<&'a str, ApiError> {
        let name = self.input.present("name", self.input.text("name", 3..=longest)?)?;
        let well_formed = name.split('-').all(identifier::is_lower_alphanumeric);
        self.input.ensure(well_formed, "name", "must be lower-case letters, digits and single inner hyphens")?;
        let like_an_id = kind != Kind::Network && name.split_once('-').is_some_and(|(first, _)| first == kind.prefix());
        self.input.ensure(!like_an_id, "name", format_args!("must not start with {}-", kind.prefix()))?;
        Ok(name)
    }

    pub fn cursor(&self) -> Result<Cursor, ApiError> {
        self.input.text("nextToken", 1..=2048)?;
        Cursor::read(self, "nextToken", "maxResults", 100)
    }
}

pub fn listing(page: Page) -> Value {
    page.into_reply("items", "nextToken")
}

/// Reads a member that holds an id or an ARN, and gives the id. `arn_of` gives an id's true ARN.
pub fn read_id<'a>(
    input: Input<'a>,
    member: &str,
    kinds: &[Kind],
    arn_of: impl Fn(&str) -> String,
) -> Result<&'a str, ApiError> {
    let text: &str = input.required(member)?;
    let id = identifier::ids_in_arn(text).and_then(|mut ids| ids.pop()).unwrap_or(text);
    let right_kind = Kind::of(id).is_some_and(|kind| kinds.contains(&kind));
    input.ensure(right_kind, member, format_args!("'{text}' is not an id or ARN of the right kind"))?;
    // An ARN with another Region, account or parent names some other resource.
    if id != text && arn_of(id) != text {
        return Err(errors::not_found(id));
    }
    Ok(id)
}

pub fn read_vpc<'a>(input: Input<'a>) -> Result<Option<&'a str>, ApiError> {
    let vpc: Option<&str> = input.optional("vpcIdentifier")?;
    input.ensure(vpc.is_none_or(|vpc| identifier::is_ec2_id(vpc, "vpc-")), "vpcIdentifier", "must be a VPC id")?;
    Ok(vpc)
}
