//! The commands and their flags. These comments are the text of `--help`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use jiff::Timestamp;
use undrift_core::{model::Class, policy::Period};
use undrift_engine::ShortText;

/// Shows, repairs and adopts hand changes to the VPC Lattice and Global Accelerator resources of an EKS cluster
#[derive(Parser)]
#[command(
    name = "undrift",
    version,
    after_help = "An OWNER is written KIND/NAMESPACE/NAME, like httproute/shop/cart, or KIND/NAME with -n.\n\
                  stack/NAME is a CloudFormation stack, and nodeclaim/NAME one of Karpenter's nodes.\n\
                  Exit codes: 0 all is well, 1 drift or another finding, 2 an error or an incomplete look."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
#[command(next_help_heading = "Where")]
pub struct Connection {
    /// The EKS cluster [default: UNDRIFT_CLUSTER, or that of the kubeconfig's context]
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub kubeconfig: Option<PathBuf>,
    /// Only this namespace. Also that of an OWNER written KIND/NAME
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The AWS profile [default: AWS_PROFILE]
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// The cluster's Region [default: that of the context, or AWS_REGION, or that of the profile]
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// undrift's CloudFormation stack [default: UNDRIFT_STACK, or the one that watches the cluster]
    #[arg(long, global = true, value_name = "NAME")]
    pub stack: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show each cluster's mode, sweeps, drift, holds, breakers and dead letters, as the function last saw them
    Status(Status),
    /// Show how AWS differs from what the cluster declares. Writes nothing, and needs no stack
    Audit(Audit),
    /// Show the plan, ask, and put AWS back to what the cluster declares
    Repair(Repair),
    /// Print the patch that makes the spec match what is live. Changes nothing
    Adopt(Adopt),
    /// Hold the owner of a change that was reverted, and write its values back
    Keep(Keep),
    /// Keep undrift from writing to an owner, a namespace or everything, for a time
    Hold(Hold),
    /// End a hold, or let undrift revert the traffic moves that it keeps for an owner
    Release(Release),
    /// List the holds
    Holds(Holds),
    /// Show who changed what, and what became of it
    History(History),
    /// Show the resources that an object should have, and the rules, holds and budgets that apply
    Explain(Explain),
    /// Show what the function would make of a saved event
    Replay(Replay),
    /// Work with policy files
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Check what an install or an upgrade needs, and print its parameters and RBAC. Changes nothing
    Preflight(Preflight),
    /// Check each hop from a hand change to its repair
    Doctor(Doctor),
    /// Print a shell's completion script
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Validate a policy, or a ConfigMap that holds one, offline
    Check {
        /// - reads standard input
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
    },
}

#[derive(Args, Default)]
pub struct Selection {
    /// [default: every owner]
    pub owner: Option<String>,
    /// Only owners with these labels, as in kubectl: team=shop,tier!=test
    #[arg(short = 'l', long, conflicts_with = "owner")]
    pub selector: Option<String>,
    /// This is the default
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Several clusters")]
pub struct Clusters {
    /// Every cluster that the stack watches
    #[arg(long, group = "several")]
    pub all_clusters: bool,
    /// The cluster of every context in the kubeconfig, each with its own Region and AWS profile
    #[arg(long, group = "several")]
    pub all_contexts: bool,
    /// How long to wait for each of them [default: 1m, or 1h for the reads of audit and history]
    #[arg(long, value_name = "DURATION", requires = "several", value_parser = from_text::<Period>)]
    timeout: Option<Period>,
}

impl Clusters {
    pub fn is_several(&self) -> bool {
        self.all_clusters || self.all_contexts
    }

    pub fn timeout_or(&self, default: Duration) -> Duration {
        self.timeout.map_or(default, |period| period.0)
    }
}

#[derive(Args)]
pub struct Status {
    #[arg(short, long, value_enum, default_value_t)]
    pub output: TextOrJson,
    #[command(flatten)]
    pub clusters: Clusters,
}

#[derive(Args)]
pub struct Audit {
    #[command(flatten)]
    pub selection: Selection,
    #[arg(short, long, value_enum, default_value_t)]
    pub output: AuditFormat,
    #[command(flatten)]
    pub clusters: Clusters,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum AuditFormat {
    #[default]
    Text,
    Json,
    Markdown,
    Junit,
}

#[derive(Args)]
pub struct Repair {
    #[command(flatten)]
    pub selection: Selection,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Only show the plan
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Adopt {
    pub owner: String,
    /// Use the values that this change set, from the journal. `undrift history` has the ids
    #[arg(long, value_name = "ID")]
    pub change: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    pub output: AdoptFormat,
    /// For a stack: the resource to keep as it is
    #[arg(long, value_name = "LOGICAL_ID")]
    pub resource: Option<String>,
    /// For a stack: where its templates and commands go [default: adopt-STACK-LOGICAL_ID]
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub output_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum AdoptFormat {
    /// A diff of each manifest, for Git
    #[default]
    Diff,
    /// Commands for a shell
    Kubectl,
    /// A JSON Patch for each object
    Json,
}

#[derive(Args)]
pub struct Hold {
    /// An owner, namespace/NAME or all
    pub scope: String,
    /// Such as 30m, 2h or 1d
    #[arg(long, value_name = "DURATION", value_parser = from_text::<Period>)]
    pub r#for: Period,
    #[arg(long, value_parser = from_text::<ShortText>)]
    pub reason: ShortText,
    /// Only these, separated by commas: access, routing, traffic, targets, logging, tags [default: all]
    #[arg(long = "class", value_name = "CLASS", value_delimiter = ',')]
    pub classes: Vec<Class>,
    #[command(flatten)]
    pub clusters: Clusters,
}

#[derive(Args)]
pub struct Keep {
    /// The id in the revert's message or in `undrift history`, or its first characters
    #[arg(value_parser = from_text::<ShortText>)]
    pub change: ShortText,
    /// How long the hold lasts. A traffic move stays after that too [default: the stack's BreakGlassHoldMinutes]
    #[arg(long, value_name = "DURATION", value_parser = from_text::<Period>)]
    pub r#for: Option<Period>,
    #[arg(long, value_parser = from_text::<ShortText>)]
    pub reason: Option<ShortText>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Only show the plan
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Release {
    /// An owner, namespace/NAME or all
    pub scope: String,
    #[command(flatten)]
    pub clusters: Clusters,
}

#[derive(Args)]
pub struct Holds {
    #[arg(short, long, value_enum, default_value_t)]
    pub output: TextOrJson,
    #[command(flatten)]
    pub clusters: Clusters,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
pub struct History {
    /// [default: every owner]
    pub owner: Option<String>,
    /// A duration such as 2h, a date in UTC, or a time such as 2026-01-02T03:04:05Z
    #[arg(long, value_name = "WHEN", value_parser = since)]
    pub since: Option<Timestamp>,
    /// Only actors whose name has this text
    #[arg(long, value_name = "TEXT")]
    pub actor: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    pub output: HistoryFormat,
    #[command(flatten)]
    pub clusters: Clusters,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum HistoryFormat {
    #[default]
    Text,
    #[value(alias = "json")]
    Jsonl,
    Csv,
}

#[derive(Args)]
pub struct Explain {
    pub owner: String,
}

#[derive(Args)]
pub struct Replay {
    /// An EventBridge event, a CloudTrail record or log, or a dead letter. - reads standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    /// Send it to the deployed function, which may then write
    #[arg(long)]
    pub apply: bool,
    /// Send each event to whichever of the stack's clusters it concerns, as for dead letters
    #[arg(long, requires = "apply")]
    pub all_clusters: bool,
    /// This is the default
    #[arg(long, conflicts_with = "apply")]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Preflight {
    /// The stack's parameters, such as Mode=enforce. A deployed stack keeps those that are left out
    #[arg(value_name = "NAME=VALUE")]
    pub parameters: Vec<String>,
    /// Print what removing the stack takes
    #[arg(long, conflicts_with = "parameters")]
    pub uninstall: bool,
    #[arg(short, long, value_enum, default_value_t)]
    pub output: TextOrJson,
}

#[derive(Args)]
pub struct Doctor {
    /// Also add a harmless tag to this route, export or accelerator, and time its removal
    #[arg(long, value_name = "OWNER")]
    pub canary: Option<String>,
    /// How long to wait for that
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = from_text::<Period>)]
    pub timeout: Period,
}

fn from_text<T: TryFrom<String, Error = String>>(text: &str) -> Result<T, String> {
    text.to_owned().try_into()
}

fn since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = from_text::<Period>(text).map(|period| Timestamp::now() - period.0).ok();
    let midnight = || format!("{text}T00:00Z").parse().ok();
    (ago.or(text.parse().ok()).or_else(midnight)).ok_or(
        "write a duration of up to 90d such as 2h, a date, or a time with its offset such as 2026-01-02T03:04:05Z",
    )
}
