//! The demo's change to a load balancer, which undrift has the controller put back.

use std::time::Instant;

use anyhow::ensure;
use undrift_sandbox::aws::Caller;
use undrift_sandbox::{Sandbox, manifests};

use super::report::Report;
use super::screen::Screen;
use super::steps::Step;

const STACK: &str = "shop/admin";
const INGRESS: &str = "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: admin
  namespace: shop
  annotations: {alb.ingress.kubernetes.io/target-type: ip}
spec:
  ingressClassName: alb
  rules:
    - http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: orders, port: {number: 80}}}}]
";
const STEP: Step = Step {
    title: "Someone opens an Ingress's security group to the world",
    caller: Caller::Operator,
    kept_for: None,
    make: |aws| {
        let group = aws.managed_security_group(STACK);
        aws.edit_security_group("AuthorizeSecurityGroupIngress", &group, Some(22), "0.0.0.0/0");
    },
};

pub async fn run_step(sandbox: &Sandbox, screen: &mut Screen) -> anyhow::Result<()> {
    sandbox.load(manifests::parse(INGRESS)?).await?;
    super::check_sweep_is_clean(sandbox).await?;
    let onlooker = sandbox.console(Caller::Operator);
    let built = onlooker.load_balancer_state(STACK);

    screen.step(STEP.title);
    super::run_step(sandbox, &STEP, screen).await?;
    screen.step("A stand-in for the Load Balancer Controller sees undrift's annotation, and a sweep follows");
    // It goes over only what has changed in the cluster.
    sandbox.load_balancer_controller.pass().await?;
    let started = Instant::now();
    let report = Report::read(sandbox.function.sweep().await)?;
    screen.report(&report, started.elapsed());
    ensure!(onlooker.load_balancer_state(STACK) == built, "the security group is still open");
    ensure!(report.findings.iter().any(|it| it.is_repaired()), "the function reported no repair after this change");
    Ok(())
}
