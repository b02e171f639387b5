//! What Linux says about the function's newest process.

use std::time::Duration;

use undrift_sandbox::Function;

pub fn processor_time(function: &Function) -> Duration {
    let stat = read(function, "stat");
    // utime and stime, in hundredths of a second.
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    Duration::from_millis(10) * ticks.map(|it| it.parse::<u32>().unwrap()).sum::<u32>()
}

/// In megabytes of 1,024 kB, as Lambda counts them.
pub fn peak_memory(function: &Function) -> String {
    let status = read(function, "status");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    format!("{:.0} MB", peak.unwrap().parse::<f64>().unwrap() / 1024.0)
}

fn read(function: &Function, file: &str) -> String {
    let process = function.process_ids().pop().unwrap();
    std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap()
}
