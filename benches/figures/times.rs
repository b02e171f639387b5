//! The figures that depend on the machine.

use std::time::{Duration, Instant};

use undrift_sandbox::{
    aws::Caller,
    faults::{Effect, Fault},
    manifests,
};

use crate::support::{World, counts::Cost, fixture};

/// The SDK clients that the function creates.
const CLIENTS: &str = "vpc-lattice globalaccelerator elbv2 resourcegroupstaggingapi ram acm eks dynamodb sns events";

#[derive(Clone, Copy)]
pub enum Drift {
    Rule,
    Dial,
}

impl Drift {
    /// The median, from handing a warm function the event to AWS having the repairing write.
    pub async fn time_to_write(self, latency: Duration, runs: usize) -> Duration {
        let (objects, operation) = match self {
            Self::Rule => (manifests::generate(10), "UpdateRule"),
            Self::Dial => (fixture("edge"), "UpdateEndpointGroup"),
        };
        let world = World::of_any_size(objects, latency).await;
        median(runs, async || {
            world.aws.settle();
            world.events.take();
            match self {
                Self::Rule => world.change_a_rule(0, 1, Caller::Operator),
                Self::Dial => world.change_a_dial(),
            }
            let write = world.faults.add(Fault::new(Effect::Delay(Duration::ZERO)).operation(operation).times(1));
            let began = Instant::now();
            let (report, time) = tokio::join!(world.deliver(), async {
                write.reached().await;
                began.elapsed()
            });
            assert_eq!(report.verdicts(), ["repaired default"]);
            time
        })
        .await
    }
}

/// The mean for a warm repair of one rule. Lambda hands out processor time by memory size.
pub async fn processor_time_of_a_repair() -> Duration {
    const RUNS: u32 = 100;
    let world = World::of_routes(10).await;
    let before = processor_time(&world);
    for _ in 0..RUNS {
        world.events.take();
        world.cost_of_one_rule().await;
    }
    (processor_time(&world) - before) / RUNS
}

/// To the function's reply, which comes after the read-back and the notifications.
pub async fn cold_repair() -> Duration {
    let world = World::of_routes(10).await;
    median(11, async || {
        world.events.take();
        world.change_a_rule(0, 1, Caller::Operator);
        world.function.kill();
        let began = Instant::now();
        assert_eq!(world.deliver().await.verdicts(), ["repaired default"]);
        began.elapsed()
    })
    .await
}

pub async fn python_start() -> Duration {
    let world = World::start(World::options()).await;
    let mut python = tokio::process::Command::new(std::env::var("UNDRIFT_PYTHON").expect("run `make bench`"));
    python.env_clear().envs(world.env());
    python.args(["-c", "import boto3, sys; [boto3.client(name) for name in sys.argv[1:]]"]).args(CLIENTS.split(' '));
    median(11, async || {
        let began = Instant::now();
        assert!(python.status().await.unwrap().success());
        began.elapsed()
    })
    .await
}

pub struct Sweep {
    pub time: Duration,
    pub processor_time: Duration,
    pub megabytes: f64,
    pub cost: Cost,
}

/// The median of three, each in a new process.
pub async fn cold_sweep(world: &World) -> Sweep {
    let mut sweeps = Vec::new();
    for _ in 0..3 {
        world.function.kill();
        let (began, mut time) = (Instant::now(), Duration::ZERO);
        let sweeping = async {
            world.sweep().await.assert_clean();
            time = began.elapsed();
        };
        let cost = world.cost_of(sweeping).await;
        sweeps.push(Sweep { time, processor_time: processor_time(world), megabytes: peak_megabytes(world), cost });
    }
    sweeps.sort_by_key(|sweep| sweep.time);
    sweeps.remove(1)
}

fn about_the_newest_process(world: &World, file: &str) -> String {
    let process = world.function.process_ids().pop().unwrap();
    std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap()
}

fn processor_time(world: &World) -> Duration {
    let stat = about_the_newest_process(world, "stat");
    // utime and stime, in hundredths of a second.
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    Duration::from_millis(10) * ticks.map(|it| it.parse::<u32>().unwrap()).sum::<u32>()
}

/// The peak resident memory.
pub fn peak_megabytes(world: &World) -> f64 {
    let status = about_the_newest_process(world, "status");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    peak.unwrap().parse::<f64>().unwrap() / 1024.0
}

/// After one run to warm up.
async fn median(runs: usize, mut run: impl AsyncFnMut() -> Duration) -> Duration {
    run().await;
    let mut times = Vec::new();
    for _ in 0..runs {
        times.push(run().await);
    }
    times.sort();
    times[runs / 2]
}
