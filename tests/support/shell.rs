//! An operator's shell, with the real `undrift` on its path.

use std::{collections::BTreeMap, fmt, path::Path, process::Stdio};

use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};
use undrift_sandbox::aws::Caller;

use super::World;

pub struct Shell {
    pub variables: BTreeMap<String, String>,
    /// Also the working directory.
    pub home: TempDir,
}

pub struct Ran {
    pub line: String,
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl World {
    /// It has no `UNDRIFT_*` variable, so the stack has to be found as it would be on AWS.
    pub fn shell(&self) -> Shell {
        self.shell_of(Caller::Operator)
    }

    pub fn shell_of(&self, caller: Caller) -> Shell {
        let mut shell = Shell::offline();
        shell.variables.extend(self.env_for(caller).into_iter().filter(|(name, _)| !name.starts_with("UNDRIFT_")));
        shell
    }
}

impl Shell {
    pub fn offline() -> Self {
        let (home, binaries) = (TempDir::new().unwrap(), Path::new(env!("CARGO_BIN_EXE_undrift")).parent().unwrap());
        let kubectl = std::env::var("KUBEBUILDER_ASSETS").map(|folder| format!(":{folder}")).unwrap_or_default();
        let variables = [
            ("HOME", home.path().display().to_string()),
            ("PATH", format!("{}{kubectl}:/usr/bin:/bin", binaries.display())),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ];
        Self { variables: variables.map(|(name, value)| (name.to_owned(), value)).into(), home }
    }

    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.home.path().join(name), content).unwrap();
    }

    pub fn start(&self, line: &str) -> Child {
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", line]).env_clear().envs(&self.variables).current_dir(&self.home).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub async fn run(&self, line: &str) -> Ran {
        Ran::of(line, self.start(line)).await
    }

    /// Each line, what it printed and how it ended, with what differs from run to run taken out.
    pub async fn transcript(&self, lines: &[&str]) -> String {
        let mut text = String::new();
        for line in lines {
            text += &self.run(line).await.to_string();
        }
        redact_variable_text(&text)
    }
}

impl Ran {
    pub async fn of(line: &str, child: Child) -> Self {
        let (output, text) = (child.wait_with_output().await.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        // Whether a command lasts long enough to print these depends on the machine.
        let err = text(output.stderr).split_inclusive('\n').filter(|it| !it.starts_with("progress: ")).collect();
        Self { line: line.to_owned(), code: output.status.code().unwrap(), out: text(output.stdout), err }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "it does not say {text:?}:\n{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "$ {}\n{}", self.line, self.out)?;
        self.err.lines().try_for_each(|line| writeln!(f, "stderr| {line}"))?;
        writeln!(f, "[exit {}]\n", self.code)
    }
}

pub fn redact_variable_text(text: &str) -> String {
    let variable_text = [
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "2026-01-02T03:04:05Z"),
        (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "UUID"),
        (r"127\.0\.0\.1:\d+", "127.0.0.1:PORT"),
        (r"\b(in|after|last) (\d[\d.]* ?(ms|s|m)\b ?)+", "$1 A MOMENT "),
        (r" +\n", "\n"),
    ];
    variable_text
        .into_iter()
        .fold(text.to_owned(), |text, (from, to)| Regex::new(from).unwrap().replace_all(&text, to).into())
}
