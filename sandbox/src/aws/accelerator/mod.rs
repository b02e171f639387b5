//! Global Accelerator, without custom routing. Each kind of resource has a file; this one has the state and dispatch.

mod accelerators;
mod addresses;
pub(super) mod arn;
mod attachments;
mod endpoints;
mod errors;
mod groups;
mod listeners;
mod ports;
mod request;
mod tags;
mod trail;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::errors::injected_code;

use self::accelerators::Accelerator;
use self::arn::Arn;
use self::attachments::Attachments;
use self::request::Request;
use super::api::{Api, Context, ErrorCodes, Protocol, Reply, is_write, without_nulls};
use super::ids::IdGenerator;
use super::world::World;
use super::{ACCOUNT, ApiError};

pub const API: Api = Api {
    name: "globalaccelerator",
    protocol: Protocol::Json { content_type: "application/x-amz-json-1.1" },
    errors: ErrorCodes {
        invalid: "InvalidArgumentException",
        throttled: "ThrottlingException",
        internal: "InternalServiceErrorException",
    },
    perform,
};

/// Every map is keyed by ARN. Listeners live inside their accelerator, and groups inside their listener.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GlobalAccelerator {
    mint: IdGenerator,
    /// How many accelerators there have been.
    created: u32,
    accelerators: BTreeMap<String, Accelerator>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attachments: Attachments,
}

fn perform(world: &mut World, context: &Context) -> Reply {
    let World { global_accelerator, elb, trail, .. } = world;
    let attachments = global_accelerator.attachments.clone();
    let reply = global_accelerator.dispatch(&Request::new(context, elb, &attachments)).map(without_nulls);
    // The other account's calls go to a trail of its own.
    if is_write(context.operation) && context.caller.account() == ACCOUNT {
        trail.push(trail::record(context, reply.clone()));
    }
    reply
}

impl GlobalAccelerator {
    /// An emptied service is not unused: it must not hand out the ARN or addresses of a deleted accelerator again.
    pub fn is_unused(&self) -> bool {
        self.created == 0 && self.accelerators.is_empty() && self.attachments.is_empty()
    }

    pub fn settle(&mut self) {
        self.accelerators.values_mut().for_each(Accelerator::settle);
    }

    fn dispatch(&mut self, request: &Request) -> Reply {
        match request.operation {
            "CreateAccelerator" => self.create_accelerator(request),
            "DescribeAccelerator" => self.describe_accelerator(request),
            "ListAccelerators" => self.list_accelerators(request),
            "UpdateAccelerator" => self.update_accelerator(request),
            "DeleteAccelerator" => self.delete_accelerator(request),
            "DescribeAcceleratorAttributes" => self.describe_attributes(request),
            "UpdateAcceleratorAttributes" => self.update_attributes(request),
            "CreateListener" => self.create_listener(request),
            "DescribeListener" => self.describe_listener(request),
            "ListListeners" => self.list_listeners(request),
            "UpdateListener" => self.update_listener(request),
            "DeleteListener" => self.delete_listener(request),
            "CreateEndpointGroup" => self.create_group(request),
            "DescribeEndpointGroup" => self.describe_group(request),
            "ListEndpointGroups" => self.list_groups(request),
            "UpdateEndpointGroup" => self.update_group(request),
            "DeleteEndpointGroup" => self.delete_group(request),
            "AddEndpoints" => self.add_endpoints(request),
            "RemoveEndpoints" => self.remove_endpoints(request),
            "CreateCrossAccountAttachment" => self.create_attachment(request),
            "ListCrossAccountResources" => attachments::list_resources(request),
            "TagResource" => self.tag_resource(request),
            "UntagResource" => self.untag_resource(request),
            "ListTagsForResource" => self.list_tags(request),
            other => Err(API.not_emulated(other)),
        }
    }

    /// The accelerator that `arn` is or lies under. Whichever part is missing, the error is that of the whole ARN.
    fn find(&self, request: &Request, arn: Arn) -> Result<&Accelerator, ApiError> {
        self.accelerators.get(arn.accelerator).filter(|_| request.owns(arn.whole)).ok_or_else(|| arn.not_found())
    }

    /// Edits a copy, which is kept and starts to deploy only if the edit succeeds and leaves the ports in order.
    fn change(
        &mut self,
        request: &Request,
        arn: Arn,
        edit: impl FnOnce(&mut Accelerator, &mut IdGenerator) -> Reply,
    ) -> Reply {
        let (mut accelerator, mut mint) = (self.find(request, arn)?.clone(), self.mint.clone());
        if request.options.refuses_writes_while_deploying && accelerator.is_deploying(request.now) {
            return Err(errors::busy(request.operation));
        }
        accelerator.start_deploying(request);
        let reply = edit(&mut accelerator, &mut mint)?;
        ports::check(&accelerator).map_err(|problem| errors::ports(request.operation, problem))?;
        self.accelerators.insert(arn.accelerator.to_owned(), accelerator);
        self.mint = mint;
        Ok(reply)
    }
}

/// An update keeps what it does not mention.
fn replace_if_sent<T>(field: &mut T, sent: Option<T>) {
    if let Some(value) = sent {
        *field = value;
    }
}

fn first_repeated<T: Ord + Copy>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.into_iter().find(|&item| !seen.insert(item))
}
