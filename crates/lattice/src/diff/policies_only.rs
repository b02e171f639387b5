//! The auth and the access logs of a service whose route is otherwise set aside.

use undrift_core::model::Resource;

use super::{DiffBuilder, Remedy};
use crate::{desired, live::Status, memory::Memory, paths::service_path};

impl DiffBuilder<'_> {
    pub(super) fn policies_only(&mut self, wanted: &desired::Service) {
        self.memory = Memory { undeclared_auth: None, ..self.before.clone() };
        let path = service_path(&wanted.name);
        let root = self.before.owned_root.as_ref().filter(|root| root.name == wanted.name);
        let Some(live) = self.live.service.as_ref().filter(|live| live.status == Status::Active) else { return };
        if self.not_ours(&path, wanted, live, root).is_some() {
            return;
        }
        self.remember(&path, &live.meta);
        let resource = Resource::new(&path, &live.meta.id);
        self.auth(&resource, &live.meta, &live.access.auth, wanted.policies.auth.as_deref(), None);
        self.logs(&path, &live.meta, &live.access.logs, &wanted.policies.logs, Remedy::Notice);
    }
}
