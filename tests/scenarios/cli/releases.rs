//! What `audit` and `doctor` say of each controller's release.

use super::*;
use crate::support::releases::{deployment, digest_only_image, image};

#[tokio::test]
async fn an_untested_release_is_reported_with_its_reason_and_fails_nothing() {
    let world = World::converged([fixture("orders"), fixture("edge")].concat()).await;
    let shell = world.shell();
    for (image, release, why) in [
        (image("v9.0.0"), json!("v9.0.0"), "not been tested beside v9.0.0"),
        (digest_only_image(), json!(null), "no tag"),
    ] {
        world.cluster.apply(deployment(&image)).await.unwrap();
        let report = shell.run("undrift audit --output json").await.exits(0).json();
        let [lattice, balancer] = &report["controllers"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!(
            [&lattice["image"], &lattice["release"], &lattice["tested"]],
            [&json!(image), &release, &json!(false)]
        );
        assert_eq!([&balancer["release"], &balancer["tested"]], [&json!("v3.5.0"), &json!(true)]);
        assert_eq!(report["findings"], json!([]));

        for command in ["audit", "audit --output markdown", "doctor"] {
            let ran = shell.run(&format!("undrift {command}")).await.exits(0);
            ran.says("is untested").says(why).says("Load Balancer Controller v3.5.0 is tested");
        }
    }
    let report = shell.run("undrift audit globalaccelerator/edge/web --output json").await.exits(0).json();
    assert_eq!(report["controllers"].as_array().unwrap().len(), 1);
}
