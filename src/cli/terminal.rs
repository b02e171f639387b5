//! Data goes to standard output, and all else to standard error. Colour goes only where it is wanted.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, ensure};
use tabwriter::TabWriter;
use undrift_core::text::plain;

use crate::cli::output::review::{RED, YELLOW};

/// A reader that has seen enough, as `head` has, changes neither what is done nor the exit code.
pub fn print(text: &str) -> Result<()> {
    let mut output = anstream::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write to standard output"),
        _ => Ok(()),
    }
}

pub fn note(text: &str) {
    anstream::eprintln!("{}", plain(text));
}

pub fn warning(text: &str) {
    anstream::eprintln!("{YELLOW}warning:{YELLOW:#} {}", plain(text));
}

pub fn error(text: &str) {
    anstream::eprintln!("{RED}error:{RED:#} {}", plain(text));
}

/// Asks, and says so if the answer is no.
pub fn confirm(question: &str) -> Result<bool> {
    anstream::eprint!("{question} [y/N] ");
    let mut answer = String::new();
    let length = std::io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    ensure!(length > 0, "there is nobody to answer, so nothing was written; pass --yes to write without being asked");
    let is_agreed = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    if !is_agreed {
        note("Nothing was written.");
    }
    Ok(is_agreed)
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut writer = TabWriter::new(Vec::new()).padding(3);
    for row in rows {
        writeln!(writer, "{}", row.map(|cell| plain(&cell)).join("\t")).expect("it writes to memory");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("it writes to memory")).into_owned()
}
