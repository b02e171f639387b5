//! Prints the figures of `docs/performance.md`, from the release binaries in the sandbox.

#[path = "../../tests/support/mod.rs"]
#[allow(unused_imports, reason = "it uses a part")]
mod support;
mod times;

use std::{fmt::Display, time::Duration};

use self::{
    support::{World, counts::calls_for_an_accelerator},
    times::Drift,
};

const LATENCY: Duration = Duration::from_millis(20);
/// The calls that the Gateway API Controller makes to reconcile one of these routes, counted from its source.
const CONTROLLER_CALLS: u32 = 45;

fn row(figure: &str, measured: impl Display, target: &str, is_met: bool) {
    println!("| {figure} | {measured} | {target} | {} |", if is_met { "met" } else { "MISSED" });
}

#[tokio::main]
async fn main() {
    println!("| Figure | Measured | Target | |\n|---|---|---|---|");
    repairs().await;
    cold_start().await;
    events().await;
    sweeps().await;
    scale().await;
}

async fn repairs() {
    for (name, drift) in [("rule", Drift::Rule), ("dial", Drift::Dial)] {
        let (quick, slow) = (drift.time_to_write(LATENCY, 21).await, drift.time_to_write(10 * LATENCY, 3).await);
        // Each reply that the write waits for adds the extra latency once. The write itself is one more round trip.
        let trips = (slow - quick).div_duration_f64(9 * LATENCY).round() + 1.0;
        let measured = format!("{} ms, {trips} round trips", quick.as_millis());
        let is_met = quick <= Duration::from_millis(300) && trips <= 14.0;
        row(&format!("Event to the write, for a {name}, at 20 ms"), measured, "300 ms, 14", is_met);
    }
}

async fn cold_start() {
    let (ours, python) = (times::cold_repair().await, times::python_start().await);
    let ratio = python.div_duration_f64(ours);
    let measured = format!("{} ms; boto3 {} ms, {ratio:.1} times that", ours.as_millis(), python.as_millis());
    row("Process start to the first repair done", measured, "4 times", ratio >= 4.0);
}

async fn events() {
    let world = World::of_routes(10).await;
    let (calls, writes) = world.cost_of_a_burst().await;
    let measured = format!("{calls} calls, {} writes to {} rules", writes.iter().sum::<usize>(), writes.len());
    row("1,000 events for 10 owners", measured, "1,000 calls, one write each", calls <= 1000 && writes == [1; 30]);
    let calls = world.calls_for_trusted_events().await;
    row("An event by the controller or by undrift", format!("{calls} calls"), "None", calls == 0);
}

async fn sweeps() {
    let calls = [calls_for_an_accelerator(1).await, calls_for_an_accelerator(4).await];
    let measured = format!("{} and {}", calls[0], calls[1]);
    row("Calls for an accelerator with 1 and 4 listeners", measured, "4 and 7", calls[0] <= 4 && calls[1] <= 7);

    let world = World::of_any_size(undrift_sandbox::manifests::generate(500), LATENCY).await;
    let (sweep, pass) = (times::cold_sweep(&world).await.time, 500 * CONTROLLER_CALLS * LATENCY);
    let ratio = pass.div_duration_f64(sweep);
    let measured = format!("{sweep:.1?}; the controller's {pass:?} (computed) is {ratio:.0} times that");
    row("Clean sweep of 500 routes at 20 ms, with no cap", measured, "30 times", ratio >= 30.0);
}

async fn scale() {
    let few = World::of_routes(10).await.cost_of_one_rule().await;
    let small = times::cold_sweep(&World::of_routes(200).await).await;
    let world = World::of_routes(2000).await;
    let first_megabytes = times::peak_megabytes(&world);
    let (large, many) = (times::cold_sweep(&world).await, world.cost_of_one_rule().await);

    let (a, b) = (few.calls.len(), many.calls.len());
    row(
        "Calls for one changed rule, at 10 and 2,000 routes",
        format!("{a} and {b}"),
        "24, the same",
        a == b && b <= 24,
    );
    let (a, b) = (few.kubernetes_bytes, many.kubernetes_bytes);
    row("Its bytes from Kubernetes", format!("{a} and {b}"), "No growth", b < a + a / 100);
    let (calls, writes) = (large.cost.calls.len() as f64 / 2000.0, large.cost.writes());
    let measured = format!("{calls:.2}, {writes} writes");
    row("Calls a route in a clean sweep of 2,000", measured, "18, no write", calls <= 18.0 && writes == 0);
    let measured = format!("{:.0} MB; {first_megabytes:.0} MB in the first ever", large.megabytes);
    row("Peak memory of that sweep", measured, "96 MB", large.megabytes.max(first_megabytes) <= 96.0);
    let (time, memory) = (large.time.div_duration_f64(small.time), large.megabytes / small.megabytes);
    let measured =
        format!("{:.1?} to {:.1?}, {:.0} to {:.0} MB", small.time, large.time, small.megabytes, large.megabytes);
    row("Time and memory from 200 to 2,000 routes", measured, "10 times", time <= 10.0 && memory <= 10.0);

    let (repair, call) =
        (times::processor_time_of_a_repair().await, large.processor_time / large.cost.calls.len() as u32);
    println!("\nProcessor time: {repair:.1?} for a warm repair of a rule, and {call:.2?} for each call of a sweep.");
}
