//! A child process that does not outlive its handle.

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::path::Path;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::process::{Child, Command};

use crate::lock::lock;

const LONGEST_EXIT: Duration = Duration::from_secs(5);

pub struct Process(Mutex<Child>);

impl Process {
    /// Appends the output to the file `log`. Unlike a pipe, a file never lags behind or fills up.
    pub fn spawn(command: &mut Command, log: &Path) -> anyhow::Result<Process> {
        let log = File::options().create(true).append(true).open(log)?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        let child = child.with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
        Ok(Process(Mutex::new(child)))
    }

    pub fn id(&self) -> Option<u32> {
        lock(&self.0).id()
    }

    pub fn kill(&self) {
        // This fails only for a process that has already ended.
        let _ = lock(&self.0).start_kill();
    }

    pub fn is_running(&self) -> bool {
        matches!(lock(&self.0).try_wait(), Ok(None))
    }

    /// For one waiter at a time. The lock is held only during a poll, so that `kill` can get in.
    pub async fn exited(&self) -> io::Result<ExitStatus> {
        poll_fn(|context| pin!(lock(&self.0).wait()).poll(context)).await
    }
}

impl Drop for Process {
    /// Blocks for the moment that a killed process takes to go: the runtime may never run again to reap it.
    fn drop(&mut self) {
        self.kill();
        let killed = Instant::now();
        while self.is_running() && killed.elapsed() < LONGEST_EXIT {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
