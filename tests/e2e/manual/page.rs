//! The commands and the sample output of a page, of which a test has to use up all.

use std::collections::VecDeque;

use super::read;
use crate::support::shell::{Ran, redact_variable_text};

pub struct Commands {
    source: String,
    commands: VecDeque<String>,
    samples: VecDeque<String>,
}

impl Commands {
    pub fn new(source: &str, commands: impl IntoIterator<Item = String>) -> Self {
        Self { source: source.to_owned(), commands: commands.into_iter().collect(), samples: VecDeque::new() }
    }

    /// All but those that deploy. Each `text` block is a sample.
    pub fn of_page(path: &str) -> Self {
        let mut page = Self::new(path, commands(path).into_iter().filter(|it| !deploys(it)));
        page.samples = blocks(path, "text").into();
        page
    }

    /// They need the release build, so they have a test of their own.
    pub fn that_deploy(pages: &[&str]) -> Self {
        Self::new("the guide", pages.iter().flat_map(|page| commands(page)).filter(|it| deploys(it)))
    }

    #[track_caller]
    pub fn next(&mut self, part: &str) -> String {
        let command = self.commands.pop_front().unwrap_or_default();
        assert!(command.contains(part), "{}: the test expects {part:?}, and the next is {command:?}", self.source);
        command
    }

    /// Each line of the next sample is among what these printed.
    #[track_caller]
    pub fn shows(&mut self, ran: &[&Ran]) {
        self.shows_text(&String::from_iter(ran.iter().map(|it| format!("{}{}", it.out, it.err))));
    }

    #[track_caller]
    pub fn shows_text(&mut self, printed: &str) {
        let (sample, printed) = (self.samples.pop_front().expect("a sample is left"), redact_variable_text(printed));
        for line in redact_variable_text(&sample).lines() {
            assert!(
                printed.lines().any(|it| it == line),
                "{} shows {line:?}, which is not in:\n{printed}",
                self.source
            );
        }
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        let Self { source, commands, samples } = self;
        let is_done = commands.is_empty() && samples.is_empty();
        assert!(is_done || std::thread::panicking(), "no test covers this in {source}: {commands:#?} {samples:#?}");
    }
}

/// Each line of an `sh` block is one.
fn commands(path: &str) -> Vec<String> {
    blocks(path, "sh").concat().replace("\\\n", "").lines().map(str::to_owned).collect()
}

fn deploys(command: &str) -> bool {
    command.starts_with("make deploy ") || command.starts_with("make undeploy ")
}

/// The code blocks whose fence has this label.
pub fn blocks(path: &str, label: &str) -> Vec<String> {
    labelled_blocks(path).into_iter().filter(|(own, _)| own == label).map(|(_, content)| content).collect()
}

pub fn labelled_blocks(path: &str) -> Vec<(String, String)> {
    let text = read(path);
    let blocks = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.map(|(label, content)| (label.to_owned(), content.to_owned())).collect()
}
