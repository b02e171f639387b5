//! For VPC Lattice.

use serde_json::{Value, json};
use undrift_core::{domain::Declared, model::Owner};
use undrift_lattice::{controller::Controller, desired, objects::Objects};
use undrift_platform::cluster::Facts;

/// For each owner among `documents`, its `desired` state or the reason why it is `setAside`.
pub fn describe_desired(documents: &[Value], cluster: &str, account: &str, vpc: &str) -> Result<Vec<Value>, String> {
    let objects =
        Objects::from_documents(documents).map_err(|error| format!("an object does not fit its schema: {error}"))?;
    let facts = Facts { name: cluster.to_owned(), account: account.to_owned(), vpc: vpc.to_owned() };
    let controller = Controller::read(&objects.deployments, &facts, None).map_err(|failure| failure.message)?;
    let describe = |owner: Owner| {
        let mut described = json!({"kind": owner.kind.name(), "namespace": owner.namespace, "name": owner.name});
        match desired::declared(&owner, &objects, &controller) {
            Declared::Absent => return None,
            Declared::SetAside { reason, .. } => described["setAside"] = reason.into(),
            Declared::Desired(spec) => {
                described["desired"] = json!(spec.desired);
                for (index, group) in spec.desired.groups.iter().enumerate() {
                    described["desired"]["groups"][index]["targets"] = json!(group.targets);
                }
            }
        }
        Some(described)
    };
    Ok(objects.owners().into_iter().filter_map(describe).collect())
}
