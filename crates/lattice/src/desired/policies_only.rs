//! What still holds for a route whose spec the controller cannot build: it applies the route's policies all the same.

use super::{BuildOutput, Context, Desired, Policies, Service, names, policies};

/// `None` if no policy is in force for it.
pub fn build(context: Context<'_>) -> Option<BuildOutput<'_>> {
    let route = context.objects.routes.get(context.owner)?;
    policies::taken_up(context.objects, context.owner).ok()?;
    let policies = policies::of_service_or_network(context.objects, context.owner, context.model());
    let name = names::service(context, &route.metadata).ok().filter(|_| policies != Policies::default())?;
    let service = Service { name, route_tags: names::route_tags(context.owner), policies, ..Service::default() };
    let desired = Desired { service: Some(service), has_only_policies: true, ..context.empty_desired() };
    Some(BuildOutput { object: &route.metadata, desired, controller_active_at: None })
}
