//! The controller builds the examples of its own guide, and undrift agrees with it.

use undrift_sandbox::{aws::ACCOUNT, manifests};

use super::{harness::Harness, sweep_check};
use crate::{harness::shared, support::objects};

/// The account id that the guide uses in the ARNs of its reader's load balancers.
const EXAMPLE_ACCOUNT: &str = "123456789012";
/// One example has only ReferenceGrants. This puts them to use.
const GRANTEE: &str = "
apiVersion: aga.k8s.aws/v1beta1
kind: GlobalAccelerator
metadata: {name: grantee, namespace: accelerator-ns}
spec:
  listeners:
    - protocol: TCP
      portRanges: [{fromPort: 443, toPort: 443}]
      endpointGroups:
        - endpoints:
            - {type: Ingress, namespace: ingress-ns, name: web}
            - {type: Service, namespace: service-ns, name: web}
            - {type: Gateway, namespace: gateway-ns, name: web}
";

#[tokio::test]
async fn controller_examples() {
    let folder = shared().join("manifests/global-accelerator");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.extension().is_some_and(|it| it == "yaml"));
    let files = Vec::from_iter(files.map(|path| std::fs::read_to_string(path).unwrap()));
    let examples = files.iter().flat_map(|yaml| manifests::parse(&yaml.replace(EXAMPLE_ACCOUNT, ACCOUNT)).unwrap());

    let mut harness = Harness::start(&[]).await;
    harness.build(examples.chain(objects(GRANTEE)).collect()).await;
    let sweep_check = sweep_check::take(&mut harness).await;
    println!("global-accelerator: {} files, {sweep_check}", files.len());
    assert!(sweep_check.in_sync > 1 && sweep_check.others.is_empty());

    // A sweep is silent on an endpoint that only the controller resolves. A rebuild would lack it.
    let built = harness.operator.normalized_state();
    for listener in
        harness.operator.accelerators().iter().flat_map(|accelerator| harness.operator.ga_listeners(accelerator))
    {
        harness.operator.delete_ga_listener(&listener);
    }
    let report = harness.sweep().await;
    harness.assert_state_is(&built, &format!("{report:?}"));
}
