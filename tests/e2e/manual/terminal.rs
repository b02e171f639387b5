//! A shell that keeps its variables, its folder and its background jobs from one command to the next.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::page::Commands;
use crate::{
    support::{
        in_repository,
        shell::{Ran, Shell},
    },
    tools::required,
};

const PATIENCE: Duration = Duration::from_mins(3);

pub struct Terminal {
    /// It leads a process group, so that its background jobs end with it.
    bash: Child,
    codes: Lines<BufReader<ChildStdout>>,
    count: usize,
    shell: Shell,
}

impl Terminal {
    /// Its folder has `examples/shop.yaml` in `manifests/`.
    pub fn new(mut shell: Shell) -> Self {
        let home = shell.home.path().to_owned();
        // The AWS CLI is beside the Python, and `make test` puts Kustomize and Helm on the PATH.
        let (own, python) = (&shell.variables["PATH"], required("UNDRIFT_PYTHON"));
        let path = format!("{}:{own}:{}", python.parent().unwrap().display(), env::var("PATH").unwrap());
        shell.variables.extend([("PATH".to_owned(), path), ("TMPDIR".to_owned(), home.display().to_string())]);
        fs::create_dir(home.join("manifests")).unwrap();
        fs::copy(in_repository("examples/shop.yaml"), home.join("manifests/shop.yaml")).unwrap();
        shell.save(".answer", "y\n");

        let mut command = Command::new("bash");
        command.args(["-o", "pipefail"]).env_clear().envs(&shell.variables).current_dir(&home).process_group(0);
        let mut bash = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let codes = BufReader::new(bash.stdout.take().unwrap()).lines();
        Self { bash, codes, count: 0, shell }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.shell.home.path().join(name)
    }

    pub fn save(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.shell.save(name, content);
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Any question is answered with yes.
    pub async fn run(&mut self, line: &str) -> Ran {
        self.count += 1;
        let [script, out, err] = ["sh", "out", "err"].map(|it| format!(".{}.{it}", self.count));
        self.save(&script, line);
        let input = format!(". ~/{script} <~/.answer >~/{out} 2>~/{err}; echo $?\n");
        self.bash.stdin.as_mut().unwrap().write_all(input.as_bytes()).await.unwrap();
        let code = tokio::time::timeout(PATIENCE, self.codes.next_line()).await;
        let code = code.ok().and_then(Result::unwrap).unwrap_or_else(|| panic!("{line}: it hung, or ended the shell"));
        Ran { line: line.to_owned(), code: code.parse().unwrap(), out: self.read(&out), err: self.read(&err) }
    }

    /// Runs the next of `commands`, which has to contain `part`.
    pub async fn next(&mut self, commands: &mut Commands, part: &str) -> Ran {
        self.run(&commands.next(part)).await
    }

    /// The file to which a background job of the latest command goes on printing.
    pub fn latest_output(&self) -> String {
        format!(".{}.out", self.count)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Some(group) = self.bash.id() {
            _ = std::process::Command::new("sh").args(["-c", &format!("kill -s TERM -- -{group}")]).status();
        }
    }
}
