//! `undrift doctor`: each hop from a hand change to its repair, with the fix for each that is broken.

mod canary;
mod cluster;
mod delivery;
mod function;

use anyhow::Result;

use super::{
    Exit,
    arguments::Doctor,
    deployment::{Function, Stack},
    session::Session,
    terminal,
};
use crate::{
    aws::ACCELERATOR_REGION,
    report::{
        review::{GREEN, RED, YELLOW},
        text::{counted, plain},
    },
};

enum Verdict {
    Sound(String),
    /// It works, and someone should know.
    Doubtful(String),
    Broken {
        cause: String,
        fix: String,
    },
}

fn broken(cause: impl ToString, fix: impl ToString) -> Result<Verdict> {
    Ok(Verdict::Broken { cause: cause.to_string(), fix: fix.to_string() })
}

struct Patient<'a> {
    session: &'a Session,
    stack: Stack,
    function: Function,
}

impl Patient<'_> {
    /// CloudFormation does not put back what was changed by hand, but it does apply the RBAC and find the roles.
    fn redeploy(&self) -> String {
        format!("make deploy CLUSTER={}", self.session.settings.cluster)
    }

    fn recreate(&self) -> String {
        let cluster = &self.session.settings.cluster;
        let table = self.stack.output("TableName").unwrap_or("TABLE");
        format!(
            "make undeploy CLUSTER={cluster}, then {} with your settings and ExistingTableName={table}",
            self.redeploy()
        )
    }
}

#[derive(Default)]
struct Chart {
    broken: usize,
    unknown: usize,
}

impl Chart {
    async fn check(&mut self, hop: &str, checking: impl Future<Output = Result<Verdict>>) -> Result<()> {
        let bar = terminal::progress("checking");
        let verdict = Box::pin(checking).await;
        drop(bar);
        let (style, word, text, fix) = match verdict {
            Ok(Verdict::Sound(text)) => (GREEN, "ok", text, None),
            Ok(Verdict::Doubtful(text)) => (YELLOW, "note", text, None),
            Ok(Verdict::Broken { cause, fix }) => {
                self.broken += 1;
                (RED, "FAIL", cause, Some(fix))
            }
            Err(error) => {
                self.unknown += 1;
                (RED, "????", format!("{error:#}"), None)
            }
        };
        let fix = fix.map(|fix| format!("{:28}fix: {}\n", "", plain(&fix))).unwrap_or_default();
        terminal::print(&format!("{style}{word:4}{style:#}  {hop:20}  {}\n{fix}", plain(&text)))
    }
}

pub async fn run(session: &Session, arguments: &Doctor) -> Result<Exit> {
    let canary = arguments.canary.as_deref().map(|text| session.owner(text)).transpose()?;
    let (stack, function) = session.deployment().await?;
    let (patient, mut chart, home) = (Patient { session, stack, function }, Chart::default(), &session.region);

    chart.check(&format!("trail in {home}"), patient.trail(home)).await?;
    if home != ACCELERATOR_REGION {
        chart.check(&format!("trail in {ACCELERATOR_REGION}"), patient.trail(ACCELERATOR_REGION)).await?;
        chart.check("forwarder", patient.forwarder()).await?;
    }
    chart.check("Lattice rule", patient.lattice_rule()).await?;
    chart.check("accelerator rule", patient.accelerator_rule()).await?;
    chart.check("sweep rule", patient.sweep_rule()).await?;
    chart.check("authentication mode", patient.authentication_mode()).await?;
    chart.check("access entry", patient.access_entry()).await?;
    chart.check("function", patient.reach()).await?;
    let (lattice, accelerators) = (&session.engines.lattice, &session.engines.accelerators);
    chart.check("Lattice controller", patient.controller(lattice)).await?;
    chart.check("Lattice tags", patient.ownership(lattice)).await?;
    chart.check("GA controller", patient.controller(accelerators)).await?;
    chart.check("GA tags", patient.ownership(accelerators)).await?;
    chart.check("policy", patient.policy()).await?;
    chart.check("last sweep", patient.last_sweep()).await?;
    chart.check("dead letters", patient.dead_letters()).await?;
    if let Some(owner) = &canary {
        chart.check("canary", patient.canary(owner, arguments.timeout.0)).await?;
    }

    terminal::note(&match chart {
        Chart { broken: 0, unknown: 0 } => "Every hop works.".to_owned(),
        Chart { broken, unknown } => format!("{} broken, and {unknown} could not be checked.", counted(broken, "hop")),
    });
    Ok(if chart.broken == 0 && chart.unknown > 0 { Exit::Error } else { Exit::found_if(chart.broken > 0) })
}
