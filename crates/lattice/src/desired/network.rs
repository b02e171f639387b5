//! What a ServiceNetwork object and a Gateway each declare about a service network.

use undrift_core::{kubernetes::Metadata, model::Owner};

use super::{
    Behavior, BuildOutput, Built, Context, Desired, Network, NetworkRole, Policies, Refusal, ReleaseModel,
    VpcAssociation, attachment::is_controlled, policies, tags::extra_tags,
};
use crate::{auth_policy, controller::Controller, kinds, live::Auth, objects::Objects};

pub fn of_object(context: Context<'_>) -> Built<BuildOutput<'_>> {
    let Context { owner, objects, controller } = context;
    let model = context.model();
    let object = objects.networks.get("", &owner.name).filter(|_| model.has(Behavior::ServiceNetworkObjects));
    let object = object.ok_or(Refusal::NotOurs)?;
    Refusal::if_deleting(&object.metadata)?;
    if !object.status.conditions.iter().any(|condition| condition.is_current(&object.metadata)) {
        return Err(Refusal::not_taken_up(&object.metadata));
    }
    let name = controller.network_override.as_ref().unwrap_or(&owner.name);
    let tags = extra_tags(&object.metadata, model);
    if let Some(other) = objects_of(name, objects, controller).find(|other| extra_tags(other, model) != tags) {
        return Err(Refusal::Unstable(format!(
            "override mode applies both it and servicenetwork/{} to the network {name}, with different tags",
            other.name
        )));
    }
    let network = Network {
        name: name.clone(),
        role: NetworkRole::Declares { extra_tags: tags, auth: auth_of_gateways(name, objects, controller) },
        policies: Policies::default(),
        vpc_association: VpcAssociation::Undeclared,
    };
    let desired = Desired { network: Some(network), ..context.empty_desired() };
    Ok(BuildOutput { object: &object.metadata, desired, controller_active_at: None })
}

pub fn of_gateway(context: Context<'_>) -> Built<BuildOutput<'_>> {
    let Context { owner, objects, controller } = context;
    let gateway = objects.gateways.get(&owner.namespace, &owner.name).filter(|gateway| is_controlled(gateway, objects));
    let gateway = gateway.ok_or(Refusal::NotOurs)?;
    Refusal::if_deleting(&gateway.metadata)?;
    policies::taken_up(objects, owner)?;

    let name = controller.network_override.as_ref().unwrap_or(&owner.name);
    let model = context.model();
    let policies = policies::of_service_or_network(objects, owner, model);
    let vpc_association = policies::vpc_associations(objects, owner, model).into_iter().next().unwrap_or_default();
    let mut has_sibling_policies = false;
    // Policies apply whatever a Gateway's class, so one that is not the controller's can conflict too.
    for other in gateways_of(name, objects, controller) {
        let theirs = policies::of_service_or_network(objects, &other, model);
        let their_associations = policies::vpc_associations(objects, &other, model);
        let auth_differs =
            policies.auth.as_ref().zip(theirs.auth.as_ref()).is_some_and(|(a, b)| !auth_policy::is_same(a, b));
        let association_differs = vpc_association != VpcAssociation::Undeclared
            && their_associations.iter().any(|theirs| *theirs != vpc_association);
        if auth_differs || association_differs {
            let what = if auth_differs { "auth" } else { "VPC association" };
            return Err(Refusal::Unstable(format!(
                "a policy on {other} declares a different {what} for the service network {name}"
            )));
        }
        has_sibling_policies |= other != *owner && (theirs != Policies::default() || !their_associations.is_empty());
    }

    let has_object = objects_of(name, objects, controller).next().is_some();
    let role = NetworkRole::Uses { has_object, has_sibling_policies };
    let network = Network { name: name.clone(), role, policies, vpc_association };
    let desired = Desired { network: Some(network), ..context.empty_desired() };
    Ok(BuildOutput { object: &gateway.metadata, desired, controller_active_at: None })
}

/// While their policies are pending or disagree, that is to deny all.
fn auth_of_gateways(network: &str, objects: &Objects, controller: &Controller) -> Option<Auth> {
    let model = ReleaseModel::of(&controller.release);
    let declared = |gateway: Owner| match policies::taken_up(objects, &gateway) {
        Ok(()) => Some(auth_policy::compact(&policies::of_service_or_network(objects, &gateway, model).auth?)),
        Err(_) => Some(None),
    };
    let agreed = |a: Option<String>, b: Option<String>| a.filter(|a| b.is_some_and(|b| auth_policy::is_same(a, &b)));
    let policy = gateways_of(network, objects, controller).filter_map(declared).reduce(agreed)?;
    Some(Auth { iam: true, policy })
}

/// The objects that declare anything for the network with this name or id.
pub fn owners_of_network(name: &str, objects: &Objects, controller: &Controller) -> Vec<Owner> {
    let declaring = objects_of(name, objects, controller).map(|it| Owner::new(kinds::SERVICE_NETWORK, "", &it.name));
    let is_ours = |owner: &Owner| {
        objects.gateways.get(&owner.namespace, &owner.name).is_some_and(|gateway| is_controlled(gateway, objects))
    };
    declaring.chain(gateways_of(name, objects, controller).filter(is_ours)).collect()
}

/// In override mode the controller finds the default network under any name, so every object declares that one.
fn objects_of<'a>(network: &str, objects: &'a Objects, controller: &Controller) -> impl Iterator<Item = &'a Metadata> {
    let are_read = ReleaseModel::of(&controller.release).has(Behavior::ServiceNetworkObjects);
    let all = objects.networks.all().filter(move |_| are_read).map(|object| &object.metadata);
    all.filter(move |object| controller.network_override.as_ref().unwrap_or(&object.name) == network)
}

fn gateways_of(network: &str, objects: &Objects, controller: &Controller) -> impl Iterator<Item = Owner> {
    let gateways = kinds::GATEWAY.owners(&objects.gateways);
    gateways.filter(move |gateway| controller.network_override.as_ref().unwrap_or(&gateway.name) == network)
}
