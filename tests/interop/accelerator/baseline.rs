//! The calls that the controller makes to reconcile an accelerator, for `make bench`.

use super::rig::Rig;
use crate::support::counts::accelerators;

#[tokio::test]
async fn a_pass() {
    println!("Measured, Load Balancer Controller:");
    for listeners in [1, 4] {
        let mut rig = Rig::start(&[]).await;
        rig.build(accelerators(1, listeners)).await;
        let object = rig.objects().await.remove(0);
        let calls = rig.nudge(&object).await.iter().filter(|call| call.service == "globalaccelerator").count();
        assert_eq!(rig.controller().errors().len(), 0);
        println!("  its pass over an accelerator with {listeners} listeners: {calls} calls");
    }
}
