//! The real controllers' figures. The interop suite takes them, since it knows how to confine those programs.

use std::process::Stdio;

use tokio::process::Command;

use crate::{estate, settings::variable, support::in_repository, table::Figure};

const VARIABLES: [&str; 2] = ["GATEWAY_CONTROLLER_BIN", "LOAD_BALANCER_CONTROLLER_BIN"];

pub async fn measure() -> Vec<Figure> {
    if VARIABLES.into_iter().all(|name| variable(name).is_none()) {
        return vec![Figure::new("Not measured", format!("set {}", VARIABLES.join(" or ")))];
    }
    estate::set_up_ended().await;
    let mut suite = Command::new(in_repository("scripts/interop.sh"));
    let suite = suite.arg("baselines").stdout(Stdio::piped()).spawn().unwrap();
    let output = suite.wait_with_output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}");
    let figures = printed.lines().filter_map(|line| line.split_once("figure: ")?.1.split_once(" = "));
    figures.map(|(name, value)| Figure::new(name, value)).collect()
}
