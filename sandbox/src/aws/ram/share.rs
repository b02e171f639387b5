//! One resource share, and the resources and principals in it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::unknown_resource;
use crate::aws::ApiError;
use crate::aws::api::Context;
use crate::aws::clock::{Time, Timestamps};
use crate::aws::lattice::Lattice;

#[derive(Clone, Serialize, Deserialize)]
pub struct Share {
    pub name: String,
    pub owner: String,
    allow_external_principals: bool,
    /// A deleted share stays listed.
    pub deleted: bool,
    tags: Vec<Tag>,
    pub resources: BTreeMap<String, Link>,
    principals: BTreeMap<String, Link>,
    #[serde(skip)]
    stamps: Timestamps,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TagFilter {
    tag_key: String,
    #[serde(default)]
    tag_values: Vec<String>,
}

/// The association of one resource or principal with a share.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Link {
    wanted: bool,
    #[serde(skip)]
    settles: Time,
}

impl Link {
    pub fn status(self, now: Time) -> &'static str {
        match (self.wanted, self.settles <= now) {
            (true, false) => "ASSOCIATING",
            (true, true) => "ASSOCIATED",
            (false, false) => "DISASSOCIATING",
            (false, true) => "DISASSOCIATED",
        }
    }

    pub fn is_in_force(self, now: Time) -> bool {
        self.wanted && self.settles <= now
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum LinkType {
    Resource,
    Principal,
}

impl Share {
    pub fn create(context: &Context, lattice: &Lattice) -> Result<Share, ApiError> {
        let mut share = Share {
            name: context.input.required("name")?,
            owner: context.caller.account().to_owned(),
            allow_external_principals: context.input.optional("allowExternalPrincipals")?.unwrap_or(true),
            deleted: false,
            tags: context.input.or_default("tags")?,
            resources: BTreeMap::new(),
            principals: BTreeMap::new(),
            stamps: Timestamps::new(context.now),
        };
        share.relink(context, lattice, true)?;
        Ok(share)
    }

    pub fn delete(&mut self) {
        self.deleted = true;
        self.links_mut().for_each(|link| *link = Link { wanted: false, settles: Time::LONG_AGO });
    }

    pub fn settle(&mut self) {
        self.links_mut().for_each(|link| link.settles = Time::LONG_AGO);
    }

    /// Adds or removes the resources and principals that the call names, all or none.
    pub fn relink<'a>(
        &mut self,
        context: &Context<'a>,
        lattice: &Lattice,
        wanted: bool,
    ) -> Result<Vec<(LinkType, &'a str)>, ApiError> {
        let resources: Vec<&str> = context.input.or_default("resourceArns")?;
        let principals: Vec<&str> = context.input.or_default("principals")?;
        let resources = resources.into_iter().map(|arn| (LinkType::Resource, arn));
        let named: Vec<_> = resources.chain(principals.into_iter().map(|it| (LinkType::Principal, it))).collect();

        for &(kind, entity) in &named {
            match kind {
                LinkType::Resource if !entity.starts_with("arn:") => {
                    return Err(ApiError::new(400, "MalformedArnException", format!("{entity} is not an ARN")));
                }
                _ if !wanted => {
                    self.links(kind).get(entity).ok_or_else(|| unknown_resource(entity))?;
                }
                LinkType::Resource => {
                    if lattice.shareable_owner(entity).ok_or_else(|| unknown_resource(entity))? != self.owner {
                        let message = format!("Only its owner can share {entity}");
                        return Err(ApiError::new(400, "OperationNotPermittedException", message));
                    }
                    // Unknown: the error.
                    if lattice.is_sharing_disabled(entity) {
                        let message = format!("Sharing is not enabled for {entity}");
                        return Err(ApiError::new(400, "OperationNotPermittedException", message));
                    }
                }
                LinkType::Principal => {
                    let is_account = entity.len() == 12 && entity.bytes().all(|byte| byte.is_ascii_digit());
                    context.input.ensure(
                        is_account || entity.starts_with("arn:"),
                        "principals",
                        "must be account ids or ARNs",
                    )?;
                }
            }
        }
        for &(kind, entity) in &named {
            let links = match kind {
                LinkType::Resource => &mut self.resources,
                LinkType::Principal => &mut self.principals,
            };
            if links.get(entity).is_none_or(|link| link.wanted != wanted) {
                links.insert(entity.to_owned(), Link { wanted, settles: context.transition_end() });
            }
        }
        self.stamps.updated = context.now;
        Ok(named)
    }

    pub fn links(&self, kind: LinkType) -> &BTreeMap<String, Link> {
        match kind {
            LinkType::Resource => &self.resources,
            LinkType::Principal => &self.principals,
        }
    }

    fn links_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.resources.values_mut().chain(self.principals.values_mut())
    }

    pub fn reaches(&self, account: &str, now: Time) -> bool {
        self.principals.iter().any(|(principal, link)| {
            link.is_in_force(now) && (principal.contains(account) || principal.contains(":organizations:"))
        })
    }

    pub fn has_tag(&self, filter: &TagFilter) -> bool {
        let admits = |value| filter.tag_values.is_empty() || filter.tag_values.contains(value);
        self.tags.iter().any(|tag| tag.key == filter.tag_key && admits(&tag.value))
    }

    pub fn status(&self) -> &'static str {
        if self.deleted { "DELETED" } else { "ACTIVE" }
    }

    pub fn render(&self, arn: &str) -> Value {
        json!({
            "resourceShareArn": arn,
            "name": self.name,
            "owningAccountId": self.owner,
            "allowExternalPrincipals": self.allow_external_principals,
            "status": self.status(),
            "tags": self.tags,
            "featureSet": "STANDARD",
            "creationTime": self.stamps.created.epoch_seconds(),
            "lastUpdatedTime": self.stamps.updated.epoch_seconds(),
        })
    }

    pub fn render_link(&self, arn: &str, kind: LinkType, entity: &str, status: &str) -> Value {
        json!({
            "resourceShareArn": arn,
            "resourceShareName": self.name,
            "associatedEntity": entity,
            "associationType": kind,
            "status": status,
            "external": false,
            "creationTime": self.stamps.created.epoch_seconds(),
            "lastUpdatedTime": self.stamps.updated.epoch_seconds(),
        })
    }
}
