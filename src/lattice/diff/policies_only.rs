//! The auth and the access logs of a service whose route is otherwise set aside.

use super::{Diff, Remedy, service_path};
use crate::{
    drift::Resource,
    lattice::{desired, live::Status, memory::Memory},
};

impl Diff<'_> {
    pub(super) fn policies_only(&mut self, wanted: &desired::Service) {
        self.memory = Memory { undeclared_auth: None, ..self.before.clone() };
        let path = service_path(&wanted.name);
        let anchor = self.before.anchor.as_ref().filter(|anchor| anchor.name == wanted.name);
        let Some(live) = self.live.service.as_ref().filter(|live| live.status == Status::Active) else { return };
        if self.not_ours(&path, wanted, live, anchor).is_some() {
            return;
        }
        self.remember(&path, &live.head);
        let resource = Resource::new(&path, &live.head.id);
        self.auth(&resource, &live.head, &live.access.auth, wanted.policies.auth.as_deref(), None);
        self.logs(&path, &live.head, &live.access.logs, &wanted.policies.logs, Remedy::Notice);
    }
}
