//! Whether putting a traffic move back would send traffic to endpoints that cannot take it. Pure.

use crate::{
    desired::{self, Resolution},
    live::{Group, Listener, Live},
    model::Endpoints,
};

pub struct DeadEnds<'a>(pub &'a Live);

impl DeadEnds<'_> {
    /// Why this endpoint can take no traffic.
    pub fn endpoint(&self, id: &str, group: Option<&Group>) -> Option<String> {
        match () {
            () if self.0.gone_load_balancers.contains(id) => Some(format!("the load balancer {id} is gone")),
            () if group.is_some_and(|it| it.unhealthy.contains(id)) => Some(format!("the endpoint {id} is unhealthy")),
            () => None,
        }
    }

    /// Why none of these can, if there are any.
    pub fn all_endpoints(&self, endpoints: &Endpoints, group: Option<&Group>) -> Option<String> {
        all(endpoints.keys().map(|id| self.endpoint(id, group)))
    }

    /// Why none of the endpoints that a repaired group sends traffic to can take it, `except` aside.
    pub fn declared(&self, wanted: &desired::Group, live: Option<&Group>, except: Option<&str>) -> Option<String> {
        let weighted = wanted.members.iter().filter(|member| member.settings.weight != Some(0));
        all(weighted.filter_map(|member| match &member.resolution {
            Resolution::Id(id) if Some(id.as_str()) == except => None,
            Resolution::Id(id) => Some(self.endpoint(id, live)),
            Resolution::Unresolved(_) => Some(Some(format!("a load balancer declared in {} is gone", wanted.region))),
            Resolution::LookupFailed(_) => Some(None),
        }))
    }

    /// The same for the groups that a repaired listener sends traffic to, that in the Region `except` aside.
    pub fn declared_groups(&self, wanted: &[desired::Group], live: &Listener, except: &str) -> Option<String> {
        let dialled = wanted.iter().filter(|group| group.dial > 0 && group.region != except);
        all(dialled.map(|group| self.declared(group, live.group_in(&group.region), None)))
    }

    pub fn all_groups(&self, listeners: &[Listener]) -> Option<String> {
        all(listeners.iter().flat_map(|listener| &listener.groups).map(|group| self.group(group)))
    }

    pub fn group(&self, group: &Group) -> Option<String> {
        match group.settings.endpoints.is_empty() {
            true => Some(format!("the endpoint group in {} is empty", group.region)),
            false => self.all_endpoints(&group.settings.endpoints, Some(group)),
        }
    }
}

fn all(reasons: impl Iterator<Item = Option<String>>) -> Option<String> {
    reasons.collect::<Option<Vec<String>>>().filter(|all| !all.is_empty()).map(|all| all.join(", and "))
}
