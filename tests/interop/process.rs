//! A controller's process, and its log.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;
use undrift_sandbox::{
    Sandbox,
    aws::{Caller, REGION},
};

const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(20);

/// A command with nothing of our environment, whose AWS SDK knows only the sandbox.
pub fn confined(binary: &Path, sandbox: &Sandbox) -> Command {
    let mut command = Command::new(binary);
    command.env_clear().envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", sandbox.endpoint()),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", Caller::Controller.access_key()),
        ("AWS_SECRET_ACCESS_KEY", Caller::Controller.secret_key()),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]);
    command
}

pub struct Process {
    child: Child,
    file: NamedTempFile,
    log: BufReader<File>,
    line: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let file = NamedTempFile::with_prefix("undrift-controller-").unwrap();
        let output = File::options().append(true).open(file.path()).unwrap();
        let child = command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {}: {error}", command.get_program().display()));
        Self { child, log: BufReader::new(file.reopen().unwrap()), file, line: String::new() }
    }

    /// The next line of the log, if the whole of it is there.
    pub fn next_line(&mut self) -> Option<String> {
        self.log.read_line(&mut self.line).unwrap();
        self.line.ends_with('\n').then(|| std::mem::take(&mut self.line))
    }

    /// One pause in a wait for `what`. Fails if the process has ended, or the wait has gone on too long.
    pub async fn pause(&mut self, what: &str, began: Instant) {
        let exit = self.child.try_wait().unwrap();
        assert!(exit.is_none(), "the controller exited; its log ends with:\n{}", self.end_of_log());
        assert!(began.elapsed() < WAIT_TIMEOUT, "waited in vain for {what}; its log ends with:\n{}", self.end_of_log());
        tokio::time::sleep(POLL).await;
    }

    fn end_of_log(&self) -> String {
        let log = std::fs::read_to_string(self.file.path()).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only for a process that has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
