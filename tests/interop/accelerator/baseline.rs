//! The calls that the controller makes to reconcile an accelerator, for `make bench`.

use super::harness::Harness;
use crate::{
    baseline::{by_service, print_figure},
    support::counts::accelerators,
};

#[tokio::test]
async fn one_reconcile() {
    for listeners in [1, 4] {
        let mut harness = Harness::start(&[]).await;
        harness.build(accelerators(1, listeners)).await;
        let object = harness.objects().await.remove(0);
        let calls = harness.trigger_reconcile(&object).await;
        assert_eq!(harness.controller().errors().len(), 0);
        let name = format!("Load Balancer Controller: AWS calls for an accelerator, with listeners: {listeners}");
        print_figure(&name, &by_service(&calls));
    }
}
