//! A real API server whose CRDs serve only older versions, and the 404s that it gives.

use serde_json::json;
use undrift_sandbox::{Backend, Options, cluster::ServedVersions};

use crate::{
    support::{World, fixture, tag_key},
    tools::assets,
};

#[tokio::test]
async fn routes_in_older_versions_are_checked_and_rebuilt() {
    for (case, kind) in [("beta-crds", "HTTPRoute"), ("alpha-tlsroute", "TLSRoute")] {
        let options = Options {
            cluster: Backend::Real { assets: assets(), crds: None },
            served_versions: ServedVersions::implied_by(&fixture(case)),
            ..World::options()
        };
        let world = World::converged_with(options, fixture(case)).await;
        let owner = format!("{}/shop/till", kind.to_lowercase());
        world.operator.delete_service("till-shop");
        let report = world.deliver().await;
        assert!(report.outcomes().contains(&(&owner, "replaced")), "{report:?}");
        world.assert_sweep_is_clean().await;
        let route = world.cluster.get(kind, "shop", "till").await.unwrap().unwrap();
        assert_ne!(route["apiVersion"], "gateway.networking.k8s.io/v1");
        let service = world.operator.service("till-shop");
        assert_eq!(route["metadata"]["annotations"][tag_key("lattice-service-arn")], service["arn"]);

        // The server's own 404 for an object is believed.
        world.cluster.delete(kind, "shop", "till").await.unwrap();
        world.operator.edit("UpdateService", &service, json!({"authType": "AWS_IAM"}));
        let report = world.deliver().await;
        assert!(report.complete, "{report:?}");
    }
}
