//! The three ways to find what is shared.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::Ram;
use super::share::{LinkType, Share, TagFilter};
use crate::aws::api::{Context, Reply};
use crate::aws::lattice::Lattice;
use crate::aws::paging::Cursor;

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING-KEBAB-CASE")]
enum ResourceOwner {
    #[serde(rename = "SELF")]
    Caller,
    OtherAccounts,
}

impl ResourceOwner {
    fn covers(&self, share: &Share, context: &Context) -> bool {
        let account = context.caller.account();
        match self {
            ResourceOwner::Caller => share.owner == account,
            ResourceOwner::OtherAccounts => share.owner != account && share.reaches(account, context.now),
        }
    }
}

impl Ram {
    pub(super) fn list(&self, context: &Context) -> Reply {
        let input = context.input;
        let owner: ResourceOwner = input.required("resourceOwner")?;
        let arns: Vec<String> = input.or_default("resourceShareArns")?;
        let name: Option<&str> = input.optional("name")?;
        let status: Option<&str> = input.optional("resourceShareStatus")?;
        let filters: Vec<TagFilter> = input.or_default("tagFilters")?;

        let cursor = Cursor::read(context, "nextToken", "maxResults", 500)?;
        let listed = cursor.entries(&self.shares).filter(|(arn, share)| {
            owner.covers(share, context)
                && (arns.is_empty() || arns.contains(arn))
                && name.is_none_or(|name| name == share.name)
                && status.is_none_or(|status| status == share.status())
                && filters.iter().all(|filter| share.has_tag(filter))
        });
        Ok(cursor.page(listed, |arn, share| share.render(arn)).into_reply("resourceShares", "nextToken"))
    }

    pub(super) fn list_links(&self, context: &Context, lattice: &Lattice) -> Reply {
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
            for (entity, link) in share.links(kind) {
                // Unknown: whether RAM goes on listing a resource that was deleted.
                let gone = kind == LinkType::Resource && lattice.shareable_owner(entity).is_none();
                let status = if gone { "DISASSOCIATED" } else { link.status(context.now) };
                found.insert(format!("{arn} {entity}"), (share, arn, entity, status));
            }
        }
        let cursor = Cursor::read(context, "nextToken", "maxResults", 500)?;
        let mut page = cursor.page(cursor.entries(&found), |_, (share, arn, entity, status)| {
            share.render_link(arn, kind, entity, status)
        });
        // Filtering last gives what RAM warns of: an empty page that still has a token.
        page.items.retain(|link| {
            wanted_entity.is_none_or(|entity| link["associatedEntity"] == entity)
                && wanted_status.is_none_or(|status| link["status"] == status)
        });
        Ok(page.into_reply("resourceShareAssociations", "nextToken"))
    }

    pub(super) fn list_resources(&self, context: &Context, lattice: &Lattice) -> Reply {
        let input = context.input;
        let owner: ResourceOwner = input.required("resourceOwner")?;
        let share_arns: Vec<String> = input.or_default("resourceShareArns")?;
        let resource_arns: Vec<String> = input.or_default("resourceArns")?;
        let wanted_type: Option<&str> = input.optional("resourceType")?;
        let principal: Option<&str> = input.optional("principal")?;

        let shares = self.shares.iter().filter(|(arn, share)| {
            owner.covers(share, context)
                && (share_arns.is_empty() || share_arns.contains(arn))
                && principal.is_none_or(|principal| share.reaches(principal, context.now))
        });
        let mut found = BTreeMap::new();
        for (share_arn, share) in shares {
            for (arn, link) in &share.resources {
                let kind = if arn.contains(":service/") { "vpc-lattice:Service" } else { "vpc-lattice:ServiceNetwork" };
                let listed = link.is_in_force(context.now)
                    && lattice.shareable_owner(arn).is_some()
                    && (resource_arns.is_empty() || resource_arns.contains(arn))
                    && wanted_type.is_none_or(|wanted| wanted.eq_ignore_ascii_case(kind));
                if listed {
                    let resource =
                        json!({"arn": arn, "type": kind, "resourceShareArn": share_arn, "status": "AVAILABLE"});
                    found.insert(format!("{share_arn} {arn}"), resource);
                }
            }
        }
        let cursor = Cursor::read(context, "nextToken", "maxResults", 500)?;
        Ok(cursor.page(cursor.entries(&found), |_, resource| resource.clone()).into_reply("resources", "nextToken"))
    }
}
