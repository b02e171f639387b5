//! A Global Accelerator call, with readers for the members that many operations share.

use std::collections::BTreeMap;
use std::ops::Deref;

use super::arn::{Arn, Kind};
use super::attachments::Attachments;
use super::errors;
use crate::aws::ApiError;
use crate::aws::api::Context;
use crate::aws::elb::Elb;
use crate::aws::paging::Cursor;

const DEFAULT_PAGE: usize = 10;

pub struct Request<'a> {
    context: &'a Context<'a>,
    pub elb: &'a Elb,
    pub attachments: &'a Attachments,
}

impl<'a> Deref for Request<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.context
    }
}

impl<'a> Request<'a> {
    pub fn new(context: &'a Context<'a>, elb: &'a Elb, attachments: &'a Attachments) -> Request<'a> {
        Request { context, elb, attachments }
    }

    pub fn owns(&self, arn: &str) -> bool {
        arn.split(':').nth(4) == Some(self.caller.account())
    }

    /// Reads `AcceleratorArn`, `ListenerArn` or `EndpointGroupArn`.
    pub fn arn(&self, kind: Kind) -> Result<Arn<'a>, ApiError> {
        let member = format!("{}Arn", kind.name());
        let text = self.input.present(&member, self.input.text(&member, 1..=255)?)?;
        let arn = Arn::parse(text).filter(|arn| arn.kind == kind);
        arn.ok_or_else(|| self.input.invalid(&member, format_args!("'{text}' is not an ARN of the right kind")))
    }

    pub fn token(&self) -> Result<&'a str, ApiError> {
        self.input.present("IdempotencyToken", self.input.text("IdempotencyToken", 1..=255)?)
    }

    /// The one of `siblings` that an earlier call with this token made.
    ///
    /// Unknown: how long a token lasts, and what other parameters do to it. Here it ends with its
    /// resource, and until then gives that resource as it is now, whatever else the call says.
    pub fn made_before<'m, T>(
        &self,
        siblings: &'m BTreeMap<String, T>,
        token_of: impl Fn(&T) -> &str,
    ) -> Result<Option<(&'m String, &'m T)>, ApiError> {
        let token = self.token()?;
        Ok(siblings.iter().find(|(arn, sibling)| token_of(sibling) == token && self.owns(arn)))
    }

    pub fn cursor(&self) -> Result<Cursor, ApiError> {
        let size = self.input.number("MaxResults", 1..=100)?.map_or(DEFAULT_PAGE, usize::from);
        let cursor = Cursor::read(self, "NextToken", "MaxResults", 100);
        Ok(cursor.map_err(|error| errors::refusal("InvalidNextToken", error.message))?.with_size(size))
    }
}
