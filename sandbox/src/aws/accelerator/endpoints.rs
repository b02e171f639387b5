//! Endpoints, and what each kind of resource allows of client IP preservation and dual-stack.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::accelerators::Accelerator;
use super::addresses::AddressType;
use super::arn::Kind;
use super::request::Request;
use super::{GlobalAccelerator, errors, first_repeated};
use crate::aws::ApiError;
use crate::aws::api::Reply;
use crate::aws::input::Input;

const ENDPOINTS_PER_GROUP: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    id: String,
    weight: u16,
    preserves_client_ip: bool,
}

/// The properties of an endpoint's resource that validation depends on.
struct Resource {
    can_preserve: bool,
    must_preserve: bool,
    preserves_by_default: bool,
    dual_stack: bool,
}

impl GlobalAccelerator {
    /// Unknown: what adding an endpoint that is there does. Here it is refused, the harder case for a caller.
    pub(super) fn add_endpoints(&mut self, request: &Request) -> Reply {
        let arn = request.arn(Kind::EndpointGroup)?;
        self.change(request, arn, |accelerator, _| {
            let address_type = accelerator.address_type;
            let group = accelerator.group_mut(arn)?;
            let added = read(request, &group.region, address_type)?;
            let descriptions = render(&added, request, &group.region);
            group.endpoints.extend(added);
            check_distinct(&group.endpoints)?;
            errors::check_quota(group.endpoints.len(), ENDPOINTS_PER_GROUP, "endpoints per group")?;
            Ok(json!({"EndpointGroupArn": arn.whole, "EndpointDescriptions": descriptions}))
        })
    }

    /// Unknown: what removing an endpoint that is not there does. It is refused too.
    pub(super) fn remove_endpoints(&mut self, request: &Request) -> Reply {
        let arn = request.arn(Kind::EndpointGroup)?;
        self.change(request, arn, |accelerator, _| {
            let endpoints = &mut accelerator.group_mut(arn)?.endpoints;
            for identifier in request.input.items("EndpointIdentifiers", 1..=ENDPOINTS_PER_GROUP)? {
                let id: &str = identifier.required("EndpointId")?;
                let position = endpoints.iter().position(|endpoint| endpoint.id == id);
                endpoints.remove(position.ok_or_else(|| errors::invalid(format!("{id} is not in the group")))?);
            }
            Ok(json!({}))
        })
    }
}

impl Accelerator {
    /// Checks that the endpoints suit the address type. An endpoint whose resource was deleted always passes.
    pub fn check_endpoints(&self, request: &Request) -> Result<(), ApiError> {
        for group in self.groups() {
            for endpoint in &group.endpoints {
                if let Some(resource) = Resource::find(request, &endpoint.id, &group.region) {
                    resource.admit(endpoint, self.address_type)?;
                }
            }
        }
        Ok(())
    }
}

/// Reads `EndpointConfigurations`. An entry that omits a setting gets the default, whatever the endpoint had before.
pub fn read(request: &Request, region: &str, address_type: AddressType) -> Result<Vec<Endpoint>, ApiError> {
    let read_one = |entry: Input| {
        let id = entry.present("EndpointId", entry.text("EndpointId", 1..=255)?)?;
        let is_attached = match entry.optional::<&str>("AttachmentArn")? {
            Some(arn) => {
                request.attachments.get(arn).is_some_and(|it| it.endpoints_for(request).iter().any(|it| it == id))
            }
            None => !id.starts_with("arn:") || request.owns(id),
        };
        entry.ensure(
            is_attached,
            "AttachmentArn",
            "must be the cross-account attachment of an endpoint in another account",
        )?;
        let resource = Resource::find(request, id, region)
            .ok_or_else(|| errors::invalid(format!("The endpoint {id} does not exist or is not active in {region}")))?;
        let endpoint = Endpoint {
            id: id.to_owned(),
            weight: entry.number("Weight", 0..=255)?.unwrap_or(128),
            preserves_client_ip: entry
                .optional("ClientIPPreservationEnabled")?
                .unwrap_or(resource.preserves_by_default),
        };
        resource.admit(&endpoint, address_type).map(|()| endpoint)
    };
    let entries = request.input.items("EndpointConfigurations", 0..=ENDPOINTS_PER_GROUP)?;
    let endpoints = entries.into_iter().map(read_one).collect::<Result<Vec<_>, _>>()?;
    check_distinct(&endpoints)?;
    Ok(endpoints)
}

/// An endpoint outlives its load balancer.
pub fn render(endpoints: &[Endpoint], request: &Request, region: &str) -> Vec<Value> {
    let describe = |endpoint: &Endpoint| {
        let exists = Resource::find(request, &endpoint.id, region).is_some();
        json!({
            "EndpointId": endpoint.id,
            "Weight": endpoint.weight,
            "ClientIPPreservationEnabled": Some(endpoint.preserves_client_ip).filter(|on| *on || !request.options.omits_client_ip_preservation),
            "HealthState": if exists && !request.unhealthy.contains(&endpoint.id) { "HEALTHY" } else { "UNHEALTHY" },
        })
    };
    endpoints.iter().map(describe).collect()
}

fn check_distinct(endpoints: &[Endpoint]) -> Result<(), ApiError> {
    match first_repeated(endpoints.iter().map(|endpoint| &endpoint.id)) {
        Some(id) => Err(errors::invalid(format!("The endpoint {id} would be in the group twice"))),
        None => Ok(()),
    }
}

impl Resource {
    /// EC2 is not emulated, so every well-formed id of an instance or an Elastic IP address exists.
    fn find(request: &Request, id: &str, region: &str) -> Option<Resource> {
        let is_ec2 = |prefix| {
            let digits = id.strip_prefix(prefix).unwrap_or_default();
            matches!(digits.len(), 8 | 17) && digits.bytes().all(|it| it.is_ascii_hexdigit())
        };
        if is_ec2("i-") || is_ec2("eipalloc-") {
            let instance = is_ec2("i-");
            return Some(Resource {
                can_preserve: instance,
                must_preserve: instance,
                preserves_by_default: instance,
                dual_stack: instance,
            });
        }
        let balancer = request.elb.active(id, id.split(':').nth(4)?, region, request.now)?;
        Some(Resource {
            // Unknown: whether a TLS listener rules it out. The guide says so; the model, followed here, does not.
            can_preserve: balancer.is_application() || !balancer.security_groups.is_empty(),
            must_preserve: balancer.internal,
            // Unknown: the default for a Network Load Balancer.
            preserves_by_default: balancer.is_application(),
            dual_stack: balancer.dual_stack,
        })
    }

    fn admit(&self, endpoint: &Endpoint, address_type: AddressType) -> Result<(), ApiError> {
        let dual_stack = address_type == AddressType::DualStack;
        let problem = match endpoint.preserves_client_ip {
            _ if dual_stack && !self.dual_stack => "is not dual-stack, as the accelerator is",
            true if !self.can_preserve => "does not support client IP address preservation",
            false if dual_stack || self.must_preserve => "must have client IP address preservation enabled",
            _ => return Ok(()),
        };
        Err(errors::invalid(format!("The endpoint {} {problem}", endpoint.id)))
    }
}
