//! How far a long command has got: a bar on a terminal, and a line now and then in a log.

use std::{borrow::Cow, cell::Cell, fmt::Write, pin::pin, sync::LazyLock, time::Duration};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use tokio::time::{Instant, timeout_at};

use super::terminal;

const BETWEEN_LINES: Duration = Duration::from_secs(10);
/// Gives each of several clusters a line of its own.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// It shows only on a terminal, and goes when it is dropped.
pub fn bar(what: impl Into<Cow<'static, str>>) -> ProgressBar {
    let count = |state: &ProgressState, text: &mut dyn Write| {
        if let Some(total) = state.len() {
            let _ = write!(text, "{}/{total}", state.pos());
        }
    };
    let style =
        ProgressStyle::with_template("{spinner} {prefix}{msg} {wide_bar} {count} {elapsed}").expect("it is valid");
    let bar = BARS.add(ProgressBar::no_length()).with_style(style.with_key("count", count));
    let bar = bar.with_message(what).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// The owners that have been read, of all that have been listed so far.
pub struct Reading {
    bar: ProgressBar,
    next_line: Cell<Instant>,
}

impl Reading {
    pub fn start(prefix: String, what: impl Into<Cow<'static, str>>) -> Self {
        Self { bar: bar(what).with_prefix(prefix), next_line: Cell::new(Instant::now() + BETWEEN_LINES) }
    }

    /// Returns what takes this domain's owners read and listed, and adds them to those of the earlier domains.
    pub fn next_domain(&self, name: &str) -> impl Fn(usize, usize) {
        let earlier = self.bar.position();
        self.bar.set_message(format!("listing {name}"));
        move |done, total| {
            self.bar.set_message(format!("reading {name}"));
            self.bar.set_length(earlier + total as u64);
            self.bar.set_position(earlier + done as u64);
        }
    }

    /// Runs `work`. Where no bar can be drawn, it prints lines meanwhile.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        if self.bar.is_hidden() { self.with_lines(work, terminal::note).await } else { work.await }
    }

    async fn with_lines<T>(&self, work: impl Future<Output = T>, mut print: impl FnMut(&str)) -> T {
        let mut work = pin!(work);
        loop {
            if let Ok(result) = timeout_at(self.next_line.get(), &mut work).await {
                return result;
            }
            let count = self.bar.length().map(|total| format!(", {} of {total} owners done", self.bar.position()));
            print(&format!("progress: {}{}{}", self.bar.prefix(), self.bar.message(), count.unwrap_or_default()));
            self.next_line.set(Instant::now() + BETWEEN_LINES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn lines_in(seconds: u64, reading: &Reading) -> Vec<String> {
        let (work, mut lines) = (tokio::time::sleep(Duration::from_secs(seconds)), Vec::new());
        reading.with_lines(work, |line| lines.push(line.to_owned())).await;
        lines
    }

    #[tokio::test(start_paused = true)]
    async fn a_log_gets_a_line_every_ten_seconds_that_counts_across_domains() {
        let reading = Reading::start(String::new(), "listing");
        let count = reading.next_domain("lattice");
        assert!(lines_in(9, &reading).await.is_empty());
        assert_eq!(lines_in(2, &reading).await, ["progress: listing lattice"]);
        count(8, 20);
        assert_eq!(lines_in(20, &reading).await, ["progress: reading lattice, 8 of 20 owners done"; 2]);
        count(20, 20);

        let count = reading.next_domain("stacks");
        assert_eq!(lines_in(10, &reading).await, ["progress: listing stacks, 20 of 20 owners done"]);
        count(1, 3);
        assert_eq!(lines_in(10, &reading).await, ["progress: reading stacks, 21 of 23 owners done"]);
    }
}
