//! What a command got from each cluster, and which ones it got nothing from.

use anyhow::Result;
use undrift_core::{
    model::Origin,
    report::{LeftOut, Report},
    text::{counted, plain_json},
};

use super::Visit;
use crate::cli::{Exit, terminal};

pub struct Results<T> {
    pub done: Vec<(Origin, T)>,
    pub unreachable: Vec<LeftOut>,
    pub skipped: Vec<LeftOut>,
    /// A flag asked for several. If not, `done` has exactly one.
    pub is_several: bool,
}

impl<T> Results<T> {
    pub(super) fn of_one(origin: Origin, result: T) -> Self {
        Self { done: vec![(origin, result)], unreachable: Vec::new(), skipped: Vec::new(), is_several: false }
    }

    pub(super) fn of_several(visits: Vec<Visit<T>>) -> Self {
        let mut results = Self { done: Vec::new(), unreachable: Vec::new(), skipped: Vec::new(), is_several: true };
        for visit in visits {
            match visit {
                Visit::Done(origin, result) => results.done.push((origin, result)),
                Visit::Unreachable(left_out) => results.unreachable.push(left_out),
                Visit::Skipped(left_out) => results.skipped.push(left_out),
                Visit::Repeated => {}
            }
        }
        results
    }

    /// Each with the word for it.
    pub fn left_out(&self) -> impl Iterator<Item = (&'static str, &LeftOut)> {
        self.skipped.iter().map(|it| ("skipped", it)).chain(self.unreachable.iter().map(|it| ("unreachable", it)))
    }

    /// A command that did nothing must not pass a pipeline.
    pub fn is_complete(&self) -> bool {
        self.unreachable.is_empty() && !self.done.is_empty()
    }

    /// One JSON document.
    pub fn report(&self, report_of: impl Fn(&T) -> Report) -> Result<String> {
        let mut report = match &self.done[..] {
            [(origin, result)] if !self.is_several => report_of(result).with_origin(origin),
            all => {
                let reports = all.iter().map(|(origin, result)| (origin.clone(), report_of(result))).collect();
                Report::of_several(reports, self.unreachable.clone(), self.skipped.clone())
            }
        };
        report.complete &= self.is_complete();
        Ok(plain_json(&serde_json::to_string_pretty(&report)?) + "\n")
    }

    /// Lists on standard error what was left out, and gives the exit code for that.
    pub fn finish(&self) -> Exit {
        self.finish_with("could not be read")
    }

    /// `consequence` is said of the unreachable clusters.
    pub fn finish_with(&self, consequence: &str) -> Exit {
        for (word, left_out) in self.left_out() {
            terminal::note(&format!("{word}: {}: {}", left_out_label(left_out), left_out.reason));
        }
        match (self.unreachable.len(), self.done.len()) {
            (0, 0) => terminal::error("every cluster was skipped"),
            (0, _) => return Exit::Fine,
            (missed, done) => {
                terminal::error(&format!("{missed} of {} {consequence}", counted(missed + done, "cluster")))
            }
        }
        Exit::Error
    }
}

pub fn label(Origin { account, region, cluster }: &Origin) -> String {
    format!("{cluster} ({account}, {region})")
}

pub fn left_out_label(LeftOut { account, region, cluster, context, .. }: &LeftOut) -> String {
    match context {
        Some(context) => format!("context {context}"),
        None => {
            let [account, region, cluster] = [account, region, cluster].map(|it| it.clone().unwrap_or_default());
            label(&Origin { account, region, cluster })
        }
    }
}
