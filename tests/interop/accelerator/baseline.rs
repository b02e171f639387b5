//! The calls that the controller makes to reconcile an accelerator, for `make bench`.

use super::harness::Harness;
use crate::support::counts::accelerators;

#[tokio::test]
async fn one_reconcile() {
    println!("Measured, Load Balancer Controller:");
    for listeners in [1, 4] {
        let mut harness = Harness::start(&[]).await;
        harness.build(accelerators(1, listeners)).await;
        let object = harness.objects().await.remove(0);
        let calls =
            harness.trigger_reconcile(&object).await.iter().filter(|call| call.service == "globalaccelerator").count();
        assert_eq!(harness.controller().errors().len(), 0);
        println!("  its pass over an accelerator with {listeners} listeners: {calls} calls");
    }
}
