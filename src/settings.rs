//! The stack's parameters, as the function sees them in `UNDRIFT_*` variables.

use std::{
    num::{NonZeroU16, NonZeroU32},
    str::FromStr,
    time::Duration,
};

use crate::{
    policy::{Mode, PrincipalPattern},
    report::Channel,
    trigger::Role,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: String,
    /// The function always has these two. The command line can do without a stack.
    pub table: Option<String>,
    pub stack: Option<String>,
    pub mode: Mode,
    /// Never above `mode`.
    pub sweep_mode: Mode,
    pub own_role: Option<Role>,
    /// Our own role and the controllers': their writes are not hand changes.
    pub trusted_roles: Vec<Role>,
    pub break_glass_roles: Vec<PrincipalPattern>,
    pub break_glass_hold: Duration,
    pub call_rate: NonZeroU32,
    pub controller_cluster_name: Option<String>,
    pub controller_namespace: Option<String>,
    /// How long a loosening of access, or a removal, must stand before a rebuild follows it.
    pub settling_time: Duration,
    pub clear_standalone: bool,
    /// How long a controller that we woke has to replace an accelerator.
    pub controller_wait: Duration,
    /// Zero if the function was not told.
    pub sweep_interval: Duration,
    pub topic: Option<String>,
    pub event_bus: Option<String>,
    /// Names, in which `*` stands for any text. With none, no stack is audited.
    pub audited_stacks: Vec<String>,
    pub stack_audit_interval: Duration,
    pub audits_karpenter: bool,
    /// How long a node's drift may stand with no progress before it is an incident.
    pub karpenter_patience: Duration,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SettingsError {
    #[error("{name} is not set; set it to {expected}")]
    Missing { name: &'static str, expected: &'static str },
    #[error("{name} is {value:?}; set it to {expected}")]
    Invalid { name: &'static str, value: String, expected: &'static str },
}

const OWN_ROLE: (&str, &str) = ("UNDRIFT_ROLE_ARN", "the ARN of the function's IAM role");
const CONTROLLER_ROLES: (&str, &str) = (
    "UNDRIFT_CONTROLLER_ROLE_ARNS",
    "the ARNs of the controllers' IAM roles, separated by commas; without them their writes would count as hand changes",
);
const DEFAULT_CALL_RATE: NonZeroU32 = NonZeroU32::new(20).unwrap();
const DEFAULT_HOLD_MINUTES: u16 = 240;
const DEFAULT_AUDIT_MINUTES: u32 = 60;
const DEFAULT_SECONDS: u64 = 600;

impl Settings {
    pub fn from_env() -> Result<Self, SettingsError> {
        Self::read(&|name| std::env::var(name).ok())
    }

    pub fn read(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, SettingsError> {
        let variables = Variables(lookup);
        let settings = Self::read_leniently(lookup)?;
        variables.required::<String>("UNDRIFT_TABLE", "the name of the DynamoDB table")?;
        variables.required::<Role>(OWN_ROLE.0, OWN_ROLE.1)?;
        if settings.mode == Mode::Enforce {
            variables.required::<Roles>(CONTROLLER_ROLES.0, CONTROLLER_ROLES.1)?;
        }
        Ok(settings)
    }

    /// Needs only the cluster's name.
    pub fn read_leniently(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, SettingsError> {
        let variables = Variables(lookup);
        let modes = "audit or enforce";
        let mode = variables.optional("UNDRIFT_MODE", modes)?.unwrap_or(Mode::Audit);
        let sweep_mode = variables.optional("UNDRIFT_SWEEP_MODE", modes)?.unwrap_or(mode);

        let Roles(mut trusted_roles) = variables.optional(CONTROLLER_ROLES.0, CONTROLLER_ROLES.1)?.unwrap_or_default();
        let own_role = variables.optional::<Role>(OWN_ROLE.0, OWN_ROLE.1)?;
        trusted_roles.extend(own_role.clone());

        let call_rate = variables.optional("UNDRIFT_CALL_RATE", "a number of calls a second, 1 or more")?;
        let seconds = |name| {
            Ok(Duration::from_secs(variables.optional(name, "a whole number of seconds")?.unwrap_or(DEFAULT_SECONDS)))
        };
        let interval: Option<u32> =
            variables.optional("UNDRIFT_SWEEP_INTERVAL_MINUTES", "a whole number of minutes")?;
        let expected = "the ARNs of IAM roles, separated by commas; * stands for any text in a role's name";
        let Patterns(break_glass_roles) =
            variables.optional("UNDRIFT_BREAK_GLASS_ROLE_ARNS", expected)?.unwrap_or_default();
        let hold: Option<NonZeroU16> =
            variables.optional("UNDRIFT_BREAK_GLASS_HOLD_MINUTES", "a number of minutes from 1 to 65535")?;
        let minutes = |name| {
            let minutes: Option<u32> = variables.optional(name, "a whole number of minutes")?;
            Ok(Duration::from_mins(minutes.unwrap_or(DEFAULT_AUDIT_MINUTES).into()))
        };
        let stacks = variables.text("UNDRIFT_AUDIT_STACKS").unwrap_or_default();
        Ok(Self {
            audited_stacks: stacks.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect(),
            stack_audit_interval: minutes("UNDRIFT_STACK_AUDIT_MINUTES")?,
            audits_karpenter: variables.optional("UNDRIFT_AUDIT_KARPENTER", "true or false")?.unwrap_or(false),
            karpenter_patience: minutes("UNDRIFT_KARPENTER_STUCK_MINUTES")?,
            break_glass_roles,
            break_glass_hold: Duration::from_mins(hold.map_or(DEFAULT_HOLD_MINUTES, NonZeroU16::get).into()),
            sweep_interval: Duration::from_mins(interval.unwrap_or(0).into()),
            topic: variables.optional("UNDRIFT_TOPIC_ARN", "the ARN of an SNS topic")?.map(|Topic(arn)| arn),
            event_bus: variables.text("UNDRIFT_EVENT_BUS"),
            cluster: variables.required("UNDRIFT_CLUSTER", "the name of the EKS cluster")?,
            table: variables.text("UNDRIFT_TABLE"),
            stack: variables.text("UNDRIFT_STACK"),
            mode,
            sweep_mode: sweep_mode.min(mode),
            own_role,
            trusted_roles,
            call_rate: call_rate.unwrap_or(DEFAULT_CALL_RATE),
            controller_cluster_name: variables.text("UNDRIFT_CONTROLLER_CLUSTER_NAME"),
            controller_namespace: variables.text("UNDRIFT_CONTROLLER_NAMESPACE"),
            settling_time: seconds("UNDRIFT_SETTLING_SECONDS")?,
            controller_wait: seconds("UNDRIFT_CONTROLLER_WAIT_SECONDS")?,
            clear_standalone: variables.optional("UNDRIFT_CLEAR_STANDALONE", "true or false")?.unwrap_or(false),
        })
    }

    pub fn channels(&self) -> Vec<Channel> {
        let chosen = [self.topic.as_ref().map(|_| Channel::Topic), self.event_bus.as_ref().map(|_| Channel::Bus)];
        chosen.into_iter().flatten().chain([Channel::Cluster]).collect()
    }
}

/// The name that `make deploy` gives a cluster's stack.
pub fn usual_stack(cluster: &str) -> String {
    format!("undrift-{}", cluster.replace('_', "-"))
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    /// CloudFormation passes a parameter that was left out as an empty string.
    fn text(&self, name: &str) -> Option<String> {
        self.0(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn optional<T: FromStr>(&self, name: &'static str, expected: &'static str) -> Result<Option<T>, SettingsError> {
        let parse = |value: String| value.parse().map_err(|_| SettingsError::Invalid { name, value, expected });
        self.text(name).map(parse).transpose()
    }

    fn required<T: FromStr>(&self, name: &'static str, expected: &'static str) -> Result<T, SettingsError> {
        self.optional(name, expected)?.ok_or(SettingsError::Missing { name, expected })
    }
}

#[derive(Default)]
struct Patterns(Vec<PrincipalPattern>);

impl FromStr for Patterns {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        list.split(',').map(|arn| arn.trim().to_owned().try_into()).collect::<Result<_, _>>().map(Self)
    }
}

struct Topic(String);

impl FromStr for Topic {
    type Err = ();

    fn from_str(arn: &str) -> Result<Self, ()> {
        match arn.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "sns", _, _, _] => Ok(Self(arn.to_owned())),
            _ => Err(()),
        }
    }
}

#[derive(Default)]
struct Roles(Vec<Role>);

impl FromStr for Roles {
    type Err = ();

    fn from_str(list: &str) -> Result<Self, ()> {
        list.split(',').map(|arn| arn.trim().parse()).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        cell::RefCell,
        collections::{BTreeMap, BTreeSet},
    };

    use undrift_sandbox::stack::Stack;

    use super::*;

    fn read(extra: &[(&str, &str)]) -> Result<Settings, String> {
        let base = [
            ("UNDRIFT_CLUSTER", "prod"),
            ("UNDRIFT_TABLE", "undrift"),
            ("UNDRIFT_ROLE_ARN", "arn:aws:iam::111122223333:role/undrift"),
        ];
        let lookup =
            |name: &str| extra.iter().chain(&base).find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        Settings::read(&lookup).map_err(|error| error.to_string())
    }

    #[test]
    fn the_default_is_audit_and_sweeps_cannot_exceed_it() {
        let settings = read(&[("UNDRIFT_MODE", ""), ("UNDRIFT_SWEEP_MODE", "enforce")]).unwrap();
        assert_eq!((settings.mode, settings.sweep_mode), (Mode::Audit, Mode::Audit));
        assert_eq!(settings.call_rate.get(), 20);
    }

    #[test]
    fn the_template_sets_exactly_the_variables_that_are_read() {
        let stack = Stack::deploy(undrift_sandbox::Mode::Enforce, &BTreeMap::new()).unwrap();
        let set = stack.resources["Function"]["Environment"]["Variables"].as_object().unwrap();
        let asked_for = RefCell::new(BTreeSet::new());
        let lookup = |name: &str| {
            asked_for.borrow_mut().insert(name.to_owned());
            set.get(name)?.as_str().map(str::to_owned)
        };
        Settings::read(&lookup).unwrap();
        assert_eq!(asked_for.into_inner(), set.keys().cloned().collect());
    }

    #[test]
    fn enforce_mode_needs_the_controllers_roles() {
        let error = read(&[("UNDRIFT_MODE", "enforce")]).unwrap_err();
        assert!(error.starts_with("UNDRIFT_CONTROLLER_ROLE_ARNS is not set"), "{error}");

        let roles = "arn:aws:iam::111122223333:role/a, arn:aws:iam::111122223333:role/eks/b";
        let settings = read(&[("UNDRIFT_MODE", "enforce"), ("UNDRIFT_CONTROLLER_ROLE_ARNS", roles)]);
        assert_eq!(settings.unwrap().trusted_roles.len(), 3);
    }

    #[test]
    fn a_bad_value_is_named_with_its_remedy() {
        let error = read(&[("UNDRIFT_MODE", "enforcing")]).unwrap_err();
        assert_eq!(error, r#"UNDRIFT_MODE is "enforcing"; set it to audit or enforce"#);
        assert!(read(&[("UNDRIFT_CALL_RATE", "0")]).is_err());
        assert!(read(&[("UNDRIFT_ROLE_ARN", "undrift")]).is_err());
    }
}
