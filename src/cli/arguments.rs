//! The commands and their flags. These comments are the text of `--help`.

use std::{path::PathBuf, str::FromStr, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use undrift_core::{
    model::{Class, Outcome, parsed},
    policy::Period,
};
use undrift_engine::ShortText;

use super::journal::{self, events::OTHER_KINDS};

/// Shows, repairs and adopts hand changes to the VPC Lattice and Global Accelerator resources of an EKS cluster
#[derive(Parser)]
#[command(
    name = "undrift",
    version,
    after_help = "An OWNER is written KIND/NAMESPACE/NAME, like httproute/shop/cart, or KIND/NAME with -n.\n\
                  The ARN, id or name of one of its AWS resources will do too.\n\
                  stack/NAME is a CloudFormation stack, and nodeclaim/NAME one of Karpenter's nodes.\n\
                  Exit codes: 0 all is well, 1 drift or another finding, 2 an error or an incomplete check.\n\n\
                  Examples:\n  undrift audit\n  undrift history --since 1d"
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
    #[command(after_help = examples(&["undrift status", "undrift status --all-clusters"]))]
    Status(Status),
    /// Show how AWS differs from what the cluster declares. Writes nothing, and needs no stack
    #[command(after_help = examples(&["undrift audit -n shop", "undrift audit -f manifests --fail-on reported,held"]))]
    Audit(Audit),
    /// Show the plan, ask, and put AWS back to what the cluster declares
    #[command(after_help = examples(&["undrift repair httproute/shop/cart --dry-run"]))]
    Repair(Repair),
    /// Make the manifests declare what is live, or print that edit. Changes neither AWS nor the cluster
    #[command(after_help = examples(&["undrift adopt httproute/shop/cart", "undrift adopt httproute/shop/cart --into manifests"]))]
    Adopt(Adopt),
    /// Hold the owner of a change that was reverted, and write its values back
    #[command(after_help = examples(&["undrift keep $CHANGE --for 4h --reason failover --yes"]))]
    Keep(Keep),
    /// Keep undrift from writing to an owner, a namespace or everything, for a time
    #[command(after_help = examples(&["undrift hold httproute/shop/cart --for 2h --reason 'canary is failing'"]))]
    Hold(Hold),
    /// End a hold, or let undrift revert the traffic moves that it keeps for an owner
    #[command(after_help = examples(&["undrift release httproute/shop/cart"]))]
    Release(Release),
    /// List the holds
    #[command(after_help = examples(&["undrift holds -n shop"]))]
    Holds(Holds),
    /// Show who changed what, and what became of it
    #[command(after_help = examples(&["undrift history --since 14d --summary", "undrift history --since 2026-07-01 --until 2026-09-30 -o html >q3.html"]))]
    History(History),
    /// Show the resources that an object should have, and the rules, holds and budgets that apply
    #[command(after_help = examples(&["undrift explain httproute/shop/cart", "undrift explain cart-shop"]))]
    Explain(Explain),
    /// Show what the function would make of a saved event
    #[command(after_help = examples(&["undrift replay event.json"]))]
    Replay(Replay),
    /// Work with policy files
    #[command(subcommand)]
    #[command(after_help = examples(&["undrift policy check policy.yaml"]))]
    Policy(PolicyCommand),
    /// Check what an install or an upgrade needs, and print its parameters and RBAC. Changes nothing
    #[command(after_help = examples(&["undrift preflight Mode=enforce"]))]
    Preflight(Preflight),
    /// Check each hop from a hand change to its repair
    #[command(after_help = examples(&["undrift doctor"]))]
    Doctor(Doctor),
    /// Print a shell's completion script
    #[command(alias = "completions")]
    #[command(after_help = examples(&["undrift completion bash >undrift.bash"]))]
    Completion { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Validate a policy offline. With --since, also show what enforce mode would have done under it
    #[command(after_help = examples(&["undrift policy check policy.yaml --since 14d"]))]
    Check(CheckPolicy),
}

#[derive(Args)]
pub struct CheckPolicy {
    /// A policy, or a ConfigMap that holds one. - reads standard input
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    #[command(flatten)]
    pub period: journal::period::Period,
    #[arg(short, long, value_enum, default_value_t, requires = "since")]
    pub output: TextOrJson,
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
    /// Audit what these manifests concern, as if they were applied: a file, a folder, or - for standard input. Repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    /// Only findings with these outcomes or classes give exit code 1, such as reported,held or access, or none [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub fail_on: Vec<FailOn>,
    #[arg(short, long, value_enum, default_value_t)]
    pub output: AuditFormat,
    #[command(flatten)]
    pub clusters: Clusters,
}

#[derive(Clone, Copy)]
pub enum FailOn {
    Outcome(Outcome),
    Class(Class),
    Nothing,
}

impl FromStr for FailOn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = parsed(&text.into()).map(Self::Outcome).or(text.parse().ok().map(Self::Class));
        named.or((text == "none").then_some(Self::Nothing)).ok_or(
            "write outcomes (reported, held, deferred, requested), \
             classes (access, routing, traffic, targets, logging, tags, other), or none",
        )
    }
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
    /// [default: all that is held]
    pub owner: Option<String>,
    /// Make the edit in the manifests under this folder, or in this file. Comments, order and style stay
    #[arg(long, value_name = "DIR", value_hint = ValueHint::AnyPath, conflicts_with = "output")]
    pub into: Option<PathBuf>,
    /// Only show what --into would edit
    #[arg(long, requires = "into")]
    pub dry_run: bool,
    /// Use the values that this change set, from the journal. `undrift history` has the ids
    #[arg(long, value_name = "ID", requires = "owner")]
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
    /// A diff of each object as the cluster has it
    #[default]
    Diff,
    /// Commands for a shell
    Kubectl,
    /// A file for `patches:` in a kustomization
    Kustomize,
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
    #[command(flatten)]
    pub period: journal::period::Period,
    /// Only actors whose name has this text
    #[arg(long, value_name = "TEXT")]
    pub actor: Option<String>,
    /// Only these, separated by commas, such as repaired,held or exempt
    #[arg(long = "outcome", value_name = "OUTCOME", value_delimiter = ',', value_parser = outcome_of_event)]
    pub outcomes: Vec<String>,
    /// Only these, separated by commas: access, routing, traffic, targets, logging, tags, other
    #[arg(long = "class", value_name = "CLASS", value_delimiter = ',')]
    pub classes: Vec<Class>,
    /// Count the changes by actor, class and outcome, and by day
    #[arg(long)]
    pub summary: bool,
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
    /// One page that needs no other file, for an auditor or a post-mortem
    Html,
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

fn examples(commands: &[&str]) -> String {
    format!("Examples:\n  {}", commands.join("\n  "))
}

fn from_text<T: TryFrom<String, Error = String>>(text: &str) -> Result<T, String> {
    text.to_owned().try_into()
}

fn outcome_of_event(text: &str) -> Result<String, String> {
    let all = Vec::from_iter(Outcome::ALL.iter().map(Outcome::to_string).chain(OTHER_KINDS.map(str::to_owned)));
    all.iter().find(|it| *it == text).cloned().ok_or_else(|| format!("write one of {}", all.join(", ")))
}
