//! For Global Accelerator.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use undrift_accelerator::{
    controller::{Controller, Defaults, PROFILE},
    desired::{self, Context, Lookups},
    objects::{GlobalAccelerator, ProtocolPort, Surroundings},
};
use undrift_core::{domain::Refusal, kubernetes::of_kind};

#[derive(Deserialize)]
struct LoadBalancer {
    arn: String,
    dns_name: String,
    listeners: Vec<ProtocolPort>,
}

/// For each GlobalAccelerator among `documents`, its `desired` state or the reason why it is `setAside`.
///
/// Each of `load_balancers` has an `arn`, a `dns_name`, and `listeners` with a `protocol` and a `port`.
pub fn describe_accelerators(
    documents: &[Value],
    load_balancers: &Value,
    cluster: &str,
    region: &str,
) -> Result<Vec<Value>, String> {
    let read = || -> serde_json::Result<_> {
        let objects: Vec<GlobalAccelerator> = of_kind(documents, "GlobalAccelerator")?;
        Ok((
            objects,
            PROFILE.among(documents)?,
            Surroundings::from_documents(documents)?,
            Vec::<LoadBalancer>::deserialize(load_balancers)?,
        ))
    };
    let (objects, deployments, surroundings, load_balancers) =
        read().map_err(|error| format!("an object does not fit its schema: {error}"))?;
    let arns: BTreeMap<_, _> = load_balancers.iter().map(|it| (it.dns_name.clone(), it.arn.clone())).collect();
    let lookups = Lookups {
        load_balancers: Ok(arns),
        listeners: load_balancers.into_iter().map(|it| (it.arn, Ok(it.listeners))).collect(),
    };

    let describe = |object: &GlobalAccelerator| {
        let namespace = &object.metadata.namespace;
        let controller = Controller::read(&deployments, Some(namespace), &Defaults { cluster, region })
            .map_err(|failure| failure.message)?;
        let mut described = json!({"kind": "GlobalAccelerator", "namespace": namespace, "name": object.metadata.name});
        match desired::build(&Context {
            object,
            surroundings: &surroundings,
            lookups: &lookups,
            controller: &controller,
        }) {
            Err(refusal) => described["setAside"] = Refusal::to_string(&refusal).into(),
            Ok(desired) => {
                described["desired"] = json!(desired);
                for (outer, listener) in desired.listeners.iter().enumerate() {
                    for (inner, group) in listener.groups.iter().enumerate() {
                        described["desired"]["listeners"][outer]["groups"][inner]["endpoints"] =
                            json!(group.endpoints().ok());
                    }
                }
            }
        }
        Ok(described)
    };
    objects.iter().map(describe).collect()
}
