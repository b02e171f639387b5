//! RAM: shares Lattice services and service networks between the two accounts.
//!
//! There are no invitations, as within one organization.

mod lists;
mod share;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::share::Share;
use super::api::{Api, Context, ErrorCodes, Protocol, Reply, Route, without_nulls};
use super::clock::Time;
use super::ids::IdGenerator;
use super::lattice::Lattice;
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
        Route::new("ListResources", "POST", "/listresources", 200),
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
    mint: IdGenerator,
    shares: BTreeMap<String, Share>,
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
        "ListResources" => ram.list_resources(context, lattice),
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
        self.shares.values_mut().for_each(Share::settle);
    }

    fn create(&mut self, context: &Context, lattice: &Lattice) -> Reply {
        let share = Share::create(context, lattice)?;
        let arn = format!("arn:aws:ram:{REGION}:{}:resource-share/{}", share.owner, self.mint.uuid());
        let reply = json!({"resourceShare": share.render(&arn), "clientToken": context.input.value["clientToken"]});
        self.shares.insert(arn, share);
        Ok(reply)
    }

    fn delete(&mut self, context: &Context) -> Reply {
        let (_, share) = self.owned(context)?;
        share.delete();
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

fn unknown_resource(arn: &str) -> ApiError {
    ApiError::new(400, "UnknownResourceException", format!("{arn} was not found"))
}
