//! Prints the figures of `docs/internals/performance.md` and `docs/internals/cost.md`,
//! for two builds of the function side by side.

mod calls;
mod estate;
mod parts;
mod process;
mod settings;
#[path = "../../tests/support/mod.rs"]
#[allow(unused_imports, reason = "it uses a part")]
mod support;
mod table;

use std::{panic::AssertUnwindSafe, process::ExitCode, time::Instant};

use futures::{FutureExt, future::join_all};

use self::{
    parts::Job,
    settings::Settings,
    table::{Figure, Measured},
};

#[tokio::main]
async fn main() -> ExitCode {
    let settings = match Settings::from_env() {
        Ok(settings) => settings,
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    let (began, mut measured) = (Instant::now(), Vec::new());
    for job in parts::short(&settings) {
        measured.push(run(job, began).await);
    }
    measured.extend(join_all(parts::long(&settings).into_iter().map(|job| run(job, began))).await);

    table::print(&measured, &settings.builds);
    if measured.iter().any(|it| it.has_failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// A job that panics does not cost the others their half hour.
async fn run(Job { part, subject, work }: Job<'_>, began: Instant) -> Measured {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    let has_failed = result.is_err();
    let figures = result.unwrap_or_else(|_| vec![Figure::new(format!("The part `{part}`"), "FAILED")]);
    for Figure { name, value, .. } in &figures {
        println!("[{:4} s] {subject}: {name}: {value}", began.elapsed().as_secs());
    }
    Measured { subject, figures, has_failed }
}
