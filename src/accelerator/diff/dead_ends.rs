//! Whether putting a traffic move back would send traffic to endpoints that cannot take it. Pure.

use crate::accelerator::live::{Group, Listener, Live};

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
    pub fn all_endpoints<'i>(
        &self,
        ids: impl IntoIterator<Item = &'i String>,
        group: Option<&Group>,
    ) -> Option<String> {
        all(ids.into_iter().map(|id| self.endpoint(id, group)))
    }

    /// A lower weight sends more to the group's other endpoints.
    pub fn weight(&self, id: &str, is_raised: bool, group: &Group) -> Option<String> {
        let others = group.settings.endpoints.keys().filter(|other| *other != id);
        if is_raised { self.endpoint(id, Some(group)) } else { self.all_endpoints(others, Some(group)) }
    }

    /// A lower dial sends more to the listener's other groups.
    pub fn dial(&self, is_raised: bool, group: &Group, listener: &Listener) -> Option<String> {
        let others = listener.groups.iter().filter(|other| other.arn != group.arn);
        if is_raised { self.group(group) } else { all(others.map(|other| self.group(other))) }
    }

    pub fn all_groups(&self, listeners: &[Listener]) -> Option<String> {
        all(listeners.iter().flat_map(|listener| &listener.groups).map(|group| self.group(group)))
    }

    fn group(&self, group: &Group) -> Option<String> {
        match group.settings.endpoints.is_empty() {
            true => Some(format!("the endpoint group in {} is empty", group.region)),
            false => self.all_endpoints(group.settings.endpoints.keys(), Some(group)),
        }
    }
}

fn all(reasons: impl Iterator<Item = Option<String>>) -> Option<String> {
    reasons.collect::<Option<Vec<String>>>().filter(|all| !all.is_empty()).map(|all| all.join(", and "))
}
