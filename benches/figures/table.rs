//! The figures, as Markdown tables.

use crate::settings::Build;

pub struct Figure {
    pub name: String,
    pub value: String,
    target: Option<&'static str>,
}

impl Figure {
    pub fn new(name: impl Into<String>, value: impl ToString) -> Self {
        Self { name: name.into(), value: value.to_string(), target: None }
    }

    pub fn with_target(self, target: impl Into<Option<&'static str>>) -> Self {
        Self { target: target.into(), ..self }
    }
}

/// The result of one job.
pub struct Measured {
    /// A build's name, or else the controllers'.
    pub subject: String,
    pub figures: Vec<Figure>,
    pub has_failed: bool,
}

pub fn print(measured: &[Measured], builds: &[Build; 2]) {
    let (ours, theirs): (Vec<_>, Vec<_>) = measured.iter().partition(|it| builds.iter().any(|b| b.name == it.subject));
    let mut rows: Vec<&Figure> = Vec::new();
    for figure in ours.iter().flat_map(|it| &it.figures) {
        if rows.iter().all(|row| row.name != figure.name) {
            rows.push(figure);
        }
    }
    let line = |row: &&Figure| {
        let values = builds.each_ref().map(|build| {
            let mut figures = ours.iter().filter(|it| it.subject == build.name).flat_map(|it| &it.figures);
            figures.find(|figure| figure.name == row.name).map_or("", |figure| &figure.value)
        });
        Vec::from_iter([row.name.as_str()].into_iter().chain(values).chain(row.target)).join(" | ")
    };
    let (main, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.target.is_some());
    let [baseline, present] = builds.each_ref().map(|build| build.name.as_str());

    println!("\nAt the stack's default settings in enforce mode, unless a line says otherwise.");
    print_table(&["Figure", baseline, present, "Target"], main.iter().map(line).collect());
    print_table(&["Figure", baseline, present], others.iter().map(line).collect());
    let theirs = theirs.iter().flat_map(|it| &it.figures);
    print_table(
        &["The real controllers", "Measured"],
        theirs.map(|it| format!("{} | {}", it.name, it.value)).collect(),
    );
}

fn print_table(headings: &[&str], lines: Vec<String>) {
    if !lines.is_empty() {
        println!("\n| {} |\n|{}", headings.join(" | "), "---|".repeat(headings.len()));
        lines.iter().for_each(|line| println!("| {line} |"));
    }
}
