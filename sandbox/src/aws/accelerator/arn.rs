//! ARNs, which have no Region and nest: `accelerator/<uuid>/listener/<id>/endpoint-group/<id>`.

use super::errors;
use crate::aws::ApiError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Accelerator,
    Listener,
    EndpointGroup,
}

impl Kind {
    /// As it is spelt in the names of members and errors.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Accelerator => "Accelerator",
            Kind::Listener => "Listener",
            Kind::EndpointGroup => "EndpointGroup",
        }
    }
}

/// An ARN and those of its parents.
#[derive(Clone, Copy)]
pub struct Arn<'a> {
    pub kind: Kind,
    pub whole: &'a str,
    pub accelerator: &'a str,
    /// For an accelerator, this is its own ARN.
    pub listener: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(whole: &'a str) -> Option<Arn<'a>> {
        let (account, path) = whole.strip_prefix("arn:aws:globalaccelerator::")?.split_once(':')?;
        let segments: Vec<&str> = path.split('/').collect();
        let kind = match segments[..] {
            ["accelerator", _] => Kind::Accelerator,
            ["accelerator", _, "listener", _] => Kind::Listener,
            ["accelerator", _, "listener", _, "endpoint-group", _] => Kind::EndpointGroup,
            _ => return None,
        };
        let well_formed =
            account.len() == 12 && account.bytes().all(|it| it.is_ascii_digit()) && !segments.contains(&"");
        let before = |label| whole.split_once(label).map_or(whole, |(parent, _)| parent);
        well_formed.then(|| Arn {
            kind,
            whole,
            accelerator: before("/listener/"),
            listener: before("/endpoint-group/"),
        })
    }

    pub fn not_found(self) -> ApiError {
        errors::refusal(&format!("{}NotFound", self.kind.name()), format!("{} does not exist", self.whole))
    }
}

pub fn of_accelerator(account: &str, uuid: &str) -> String {
    format!("arn:aws:globalaccelerator::{account}:accelerator/{uuid}")
}
