//! RAM: shares Lattice services and service networks between the two accounts.
//!
//! There are no invitations, as within one organization.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Api, Context, ErrorCodes, Protocol, Reply, Route, without_nulls};
use super::clock::{Stamps, Time};
use super::ids::Mint;
use super::lattice::Lattice;
use super::paging::Cursor;
use super::world::World;
use super::{ApiError, REGION};

pub const API: Api = Api {
    name: "ram",
    protocol: Protocol::RestJson(&[
        Route::new("CreateResourceShare", "POST", "/createresourceshare", 200),
        Route::new("DeleteResourceShare", "DELETE", "/deleteresourceshare", 200),
        Route::new("GetResourceShares", "POST", "/getresourceshares", 200),
        Route::new("AssociateResourceShare", "POST", "/associateresourceshare", 200),
        Route::new("DisassociateResourceShare", "POST", "/disassociateresourceshare", 200),
        Route::new("GetResourceShareAssociations", "POST", "/getresourceshareassociations", 200),
    ]),
    errors: ErrorCodes {
        invalid: "InvalidParameterException",
        throttled: "ThrottlingException",
        internal: "ServerInternalException",
    },
    perform,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ram {
    mint: Mint,
    shares: BTreeMap<String, Share>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Share {
    name: String,
    owner: String,
    allow_external_principals: bool,
    /// A deleted share stays listed.
    deleted: bool,
    tags: Vec<Tag>,
    resources: BTreeMap<String, Link>,
    principals: BTreeMap<String, Link>,
    #[serde(skip)]
    stamps: Stamps,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TagFilter {
    tag_key: String,
    #[serde(default)]
    tag_values: Vec<String>,
}

/// The place of one resource or principal in a share.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(transparent)]
struct Link {
    wanted: bool,
    #[serde(skip)]
    settles: Time,
}

impl Link {
    fn status(self, now: Time) -> &'static str {
        match (self.wanted, self.settles <= now) {
            (true, false) => "ASSOCIATING",
            (true, true) => "ASSOCIATED",
            (false, false) => "DISASSOCIATING",
            (false, true) => "DISASSOCIATED",
        }
    }

    fn is_in_force(self, now: Time) -> bool {
        self.wanted && self.settles <= now
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum LinkType {
    Resource,
    Principal,
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING-KEBAB-CASE")]
enum ResourceOwner {
    #[serde(rename = "SELF")]
    Caller,
    OtherAccounts,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let World { ram, lattice, .. } = world;
    let reply = match context.operation {
        "CreateResourceShare" => ram.create(context, lattice),
        "DeleteResourceShare" => ram.delete(context),
        "GetResourceShares" => ram.list(context),
        "AssociateResourceShare" => ram.relink(context, lattice, true),
        "DisassociateResourceShare" => ram.relink(context, lattice, false),
        "GetResourceShareAssociations" => ram.list_links(context, lattice),
        other => Err(API.not_emulated(other)),
    };
    reply.map(without_nulls)
}

impl Ram {
    pub fn is_shared(&self, resource_arn: &str, account: &str, now: Time) -> bool {
        self.shares.values().any(|share| {
            share.resources.get(resource_arn).is_some_and(|link| link.is_in_force(now)) && share.reaches(account, now)
        })
    }

    pub fn settle(&mut self) {
        for link in self.shares.values_mut().flat_map(Share::links_mut) {
            link.settles = Time::LONG_AGO;
        }
    }

    fn create(&mut self, context: &Context, lattice: &Lattice) -> Reply {
        let owner = context.caller.account();
        let mut share = Share {
            name: context.input.required("name")?,
            owner: owner.to_owned(),
            allow_external_principals: context.input.optional("allowExternalPrincipals")?.unwrap_or(true),
            deleted: false,
            tags: context.input.or_default("tags")?,
            resources: BTreeMap::new(),
            principals: BTreeMap::new(),
            stamps: Stamps::new(context.now),
        };
        share.relink(context, lattice, true)?;
        let arn = format!("arn:aws:ram:{REGION}:{owner}:resource-share/{}", self.mint.uuid());
        let reply = json!({"resourceShare": share.render(&arn), "clientToken": context.input.value["clientToken"]});
        self.shares.insert(arn, share);
        Ok(reply)
    }

    fn delete(&mut self, context: &Context) -> Reply {
        let (_, share) = self.owned(context)?;
        share.deleted = true;
        for link in share.links_mut() {
            *link = Link { wanted: false, settles: context.now };
        }
        Ok(json!({"returnValue": true}))
    }

    fn relink(&mut self, context: &Context, lattice: &Lattice, wanted: bool) -> Reply {
        let (arn, share) = self.owned(context)?;
        let status = if wanted { "ASSOCIATING" } else { "DISASSOCIATING" };
        let changed = share.relink(context, lattice, wanted)?;
        let links: Vec<_> =
            changed.into_iter().map(|(kind, entity)| share.render_link(arn, kind, entity, status)).collect();
        Ok(json!({"resourceShareAssociations": links, "clientToken": context.input.value["clientToken"]}))
    }

    fn list(&self, context: &Context) -> Reply {
        let (input, account) = (context.input, context.caller.account());
        let owner: ResourceOwner = input.required("resourceOwner")?;
        let arns: Vec<String> = input.or_default("resourceShareArns")?;
        let name: Option<&str> = input.optional("name")?;
        let status: Option<&str> = input.optional("resourceShareStatus")?;
        let filters: Vec<TagFilter> = input.or_default("tagFilters")?;

        let cursor = Cursor::read(context, "nextToken", "maxResults", 500)?;
        let listed = cursor.entries(&self.shares).filter(|(arn, share)| {
            let in_view = match owner {
                ResourceOwner::Caller => share.owner == account,
                ResourceOwner::OtherAccounts => share.owner != account && share.reaches(account, context.now),
            };
            in_view
                && (arns.is_empty() || arns.contains(arn))
                && name.is_none_or(|name| name == share.name)
                && status.is_none_or(|status| status == share.status())
                && filters.iter().all(|filter| share.has_tag(filter))
        });
        Ok(cursor.page(listed, |arn, share| share.render(arn)).into_reply("resourceShares", "nextToken"))
    }

    fn list_links(&self, context: &Context, lattice: &Lattice) -> Reply {
        let input = context.input;
        let kind: LinkType = input.required("associationType")?;
        let arns: Vec<String> = input.or_default("resourceShareArns")?;
        let wanted_status: Option<&str> = input.optional("associationStatus")?;
        let (member, other_member) = match kind {
            LinkType::Resource => ("resourceArn", "principal"),
            LinkType::Principal => ("principal", "resourceArn"),
        };
        input.ensure(!input.has(other_member), other_member, "does not go with this association type")?;
        let wanted_entity: Option<&str> = input.optional(member)?;

        let mut found = BTreeMap::new();
        for (arn, share) in &self.shares {
            if share.owner != context.caller.account() || !(arns.is_empty() || arns.contains(arn)) {
                continue;
            }
            let links = share.links(kind).iter();
            for (entity, link) in links.filter(|(entity, _)| wanted_entity.is_none_or(|wanted| wanted == *entity)) {
                // Unknown: whether RAM goes on listing a resource that was deleted.
                let gone = kind == LinkType::Resource && lattice.shareable_owner(entity).is_none();
                let status = if gone { "DISASSOCIATED" } else { link.status(context.now) };
                if wanted_status.is_none_or(|wanted| wanted == status) {
                    found.insert(format!("{arn} {entity}"), (share, arn, entity, status));
                }
            }
        }
        let cursor = Cursor::read(context, "nextToken", "maxResults", 500)?;
        let page = cursor.page(cursor.entries(&found), |_, (share, arn, entity, status)| {
            share.render_link(arn, kind, entity, status)
        });
        Ok(page.into_reply("resourceShareAssociations", "nextToken"))
    }

    fn owned<'a>(&mut self, context: &Context<'a>) -> Result<(&'a str, &mut Share), ApiError> {
        let arn: &str = context.input.required("resourceShareArn")?;
        match self.shares.get_mut(arn).filter(|share| share.owner == context.caller.account()) {
            None => Err(unknown_resource(arn)),
            Some(share) if share.deleted => {
                Err(ApiError::new(400, "InvalidStateTransitionException", format!("{arn} has been deleted")))
            }
            Some(share) => Ok((arn, share)),
        }
    }
}

impl Share {
    /// Adds or removes the resources and principals that the call names, all or none.
    fn relink<'a>(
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
                _ if !wanted => {
                    self.links(kind).get(entity).ok_or_else(|| unknown_resource(entity))?;
                }
                LinkType::Resource => {
                    if lattice.shareable_owner(entity).ok_or_else(|| unknown_resource(entity))? != self.owner {
                        let message = format!("Only its owner can share {entity}");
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

    fn links(&self, kind: LinkType) -> &BTreeMap<String, Link> {
        match kind {
            LinkType::Resource => &self.resources,
            LinkType::Principal => &self.principals,
        }
    }

    fn links_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.resources.values_mut().chain(self.principals.values_mut())
    }

    fn reaches(&self, account: &str, now: Time) -> bool {
        self.principals.iter().any(|(principal, link)| {
            link.is_in_force(now) && (principal.contains(account) || principal.contains(":organizations:"))
        })
    }

    fn has_tag(&self, filter: &TagFilter) -> bool {
        let admits = |value| filter.tag_values.is_empty() || filter.tag_values.contains(value);
        self.tags.iter().any(|tag| tag.key == filter.tag_key && admits(&tag.value))
    }

    fn status(&self) -> &'static str {
        if self.deleted { "DELETED" } else { "ACTIVE" }
    }

    fn render(&self, arn: &str) -> Value {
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

    fn render_link(&self, arn: &str, kind: LinkType, entity: &str, status: &str) -> Value {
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

fn unknown_resource(arn: &str) -> ApiError {
    ApiError::new(400, "UnknownResourceException", format!("{arn} was not found"))
}
