//! The stack's parameters, as the function sees them in `UNDRIFT_*` variables.

use std::{
    num::{NonZeroU16, NonZeroU32},
    str::FromStr,
    time::Duration,
};

use undrift_core::{
    arn::{Arn, Role},
    model::PrincipalPattern,
    policy::Mode,
    report::Channel,
    sweep::TickSchedule,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: String,
    /// All that the stack watches, with `ClusterName` first.
    pub clusters: Vec<WatchedCluster>,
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
    /// Zero if the variable is not set.
    pub sweep_interval: Duration,
    pub full_sweep: Duration,
    /// For how long the journal keeps an entry.
    pub history: Duration,
    pub topic: Option<String>,
    pub event_bus: Option<String>,
    /// Only a stack with several clusters has one.
    pub tick_queue: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WatchedCluster {
    pub name: String,
    /// Never above the stack's.
    pub mode: Mode,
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
const TICK_QUEUE: &str = "UNDRIFT_TICK_QUEUE_URL";
const DEFAULT_CALL_RATE: NonZeroU32 = NonZeroU32::new(20).unwrap();
const DEFAULT_SWEEP_INTERVAL: Duration = Duration::from_mins(5);
const DEFAULT_HOLD_MINUTES: u16 = 240;
const DEFAULT_HISTORY_DAYS: u16 = 400;

impl Settings {
    pub fn read(variables: &Variables) -> Result<Self, SettingsError> {
        let settings = Self::read_leniently(variables)?;
        variables.required::<String>("UNDRIFT_TABLE", "the name of the DynamoDB table")?;
        variables.required::<Role>(OWN_ROLE.0, OWN_ROLE.1)?;
        if settings.mode == Mode::Enforce {
            variables.required::<String>(CONTROLLER_ROLES.0, CONTROLLER_ROLES.1)?;
        }
        if settings.has_several_clusters() {
            variables.required::<String>(
                TICK_QUEUE,
                "the URL of the SQS queue through which the clusters get their ticks",
            )?;
        }
        Ok(settings)
    }

    /// Needs only the cluster's name.
    pub fn read_leniently(variables: &Variables) -> Result<Self, SettingsError> {
        let modes = "audit or enforce";
        let mode = variables.optional("UNDRIFT_MODE", modes)?.unwrap_or(Mode::Audit);
        let sweep_mode = variables.optional("UNDRIFT_SWEEP_MODE", modes)?.unwrap_or(mode);

        let mut trusted_roles = variables.list(CONTROLLER_ROLES.0, CONTROLLER_ROLES.1, |arn| arn.parse().ok())?;
        let own_role = variables.optional::<Role>(OWN_ROLE.0, OWN_ROLE.1)?;
        trusted_roles.extend(own_role.clone());

        let call_rate = variables.optional("UNDRIFT_CALL_RATE", "a number of calls a second, 1 or more")?;
        let expected = "the ARNs of IAM roles, separated by commas; * stands for any text in a role's name";
        let break_glass_roles =
            variables.list("UNDRIFT_BREAK_GLASS_ROLE_ARNS", expected, |arn| arn.to_owned().try_into().ok())?;
        let hold: Option<NonZeroU16> =
            variables.optional("UNDRIFT_BREAK_GLASS_HOLD_MINUTES", "a number of minutes from 1 to 65535")?;
        let history: Option<NonZeroU16> =
            variables.optional("UNDRIFT_HISTORY_DAYS", "a number of days from 1 to 65535")?;
        let cluster: String = variables.required("UNDRIFT_CLUSTER", "the name of the EKS cluster")?;
        let first = WatchedCluster { name: cluster.clone(), mode };
        let expected = "the other clusters, each once and separated by commas, as NAME, NAME:audit or NAME:enforce";
        let clusters = variables.parsed("UNDRIFT_ADDITIONAL_CLUSTERS", expected, |list| all_clusters(&first, list))?;
        Ok(Self {
            clusters: clusters.unwrap_or_else(|| vec![first]),
            tick_queue: variables.text(TICK_QUEUE),
            break_glass_roles,
            break_glass_hold: Duration::from_mins(hold.map_or(DEFAULT_HOLD_MINUTES, NonZeroU16::get).into()),
            sweep_interval: variables.minutes("UNDRIFT_SWEEP_INTERVAL_MINUTES", 0)?,
            full_sweep: variables.minutes("UNDRIFT_FULL_SWEEP_MINUTES", 60)?,
            history: Duration::from_hours(24 * u64::from(history.map_or(DEFAULT_HISTORY_DAYS, NonZeroU16::get))),
            topic: variables.parsed("UNDRIFT_TOPIC_ARN", "the ARN of an SNS topic", topic_arn)?,
            event_bus: variables.text("UNDRIFT_EVENT_BUS"),
            cluster,
            table: variables.text("UNDRIFT_TABLE"),
            stack: variables.text("UNDRIFT_STACK"),
            mode,
            sweep_mode: sweep_mode.min(mode),
            own_role,
            trusted_roles,
            call_rate: call_rate.unwrap_or(DEFAULT_CALL_RATE),
        })
    }

    /// Narrows the stack's settings to one of its clusters.
    pub fn for_cluster(&self, WatchedCluster { name, mode }: &WatchedCluster) -> Self {
        Self { cluster: name.clone(), mode: *mode, sweep_mode: self.sweep_mode.min(*mode), ..self.clone() }
    }

    pub fn has_several_clusters(&self) -> bool {
        self.clusters.len() > 1
    }

    /// Settings that can fit only one cluster, or that concern the whole account, apply to the first.
    pub fn is_for_first_cluster(&self) -> bool {
        self.cluster == self.clusters[0].name
    }

    pub fn schedule(&self) -> TickSchedule {
        let interval = if self.sweep_interval.is_zero() { DEFAULT_SWEEP_INTERVAL } else { self.sweep_interval };
        TickSchedule { interval, full_sweep: self.full_sweep, clusters: self.clusters.len() }
    }

    pub fn channels(&self) -> Vec<Channel> {
        let chosen = [self.topic.as_ref().map(|_| Channel::Topic), self.event_bus.as_ref().map(|_| Channel::Bus)];
        chosen.into_iter().flatten().chain([Channel::Cluster]).collect()
    }
}

/// Gives a variable's value by its name.
pub struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    /// CloudFormation passes a parameter that was left out as an empty string.
    pub fn text(&self, name: &str) -> Option<String> {
        self.0(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn optional<T: FromStr>(&self, name: &'static str, expected: &'static str) -> Result<Option<T>, SettingsError> {
        self.parsed(name, expected, |text| text.parse().ok())
    }

    pub fn seconds(&self, name: &'static str, default: u64) -> Result<Duration, SettingsError> {
        Ok(Duration::from_secs(self.optional(name, "a whole number of seconds")?.unwrap_or(default)))
    }

    pub fn minutes(&self, name: &'static str, default: u32) -> Result<Duration, SettingsError> {
        Ok(Duration::from_mins(self.optional(name, "a whole number of minutes")?.unwrap_or(default).into()))
    }

    pub fn flag(&self, name: &'static str) -> Result<bool, SettingsError> {
        Ok(self.optional(name, "true or false")?.unwrap_or(false))
    }

    fn required<T: FromStr>(&self, name: &'static str, expected: &'static str) -> Result<T, SettingsError> {
        self.optional(name, expected)?.ok_or(SettingsError::Missing { name, expected })
    }

    /// Its items are separated by commas. It is empty if the variable is not set.
    fn list<T>(&self, name: &'static str, expected: &'static str, parse: Parse<T>) -> Result<Vec<T>, SettingsError> {
        let items = self.parsed(name, expected, |list| list.split(',').map(str::trim).map(parse).collect());
        items.map(Option::unwrap_or_default)
    }

    fn parsed<T>(
        &self,
        name: &'static str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, SettingsError> {
        let parse = |value: String| parse(&value).ok_or(SettingsError::Invalid { name, value, expected });
        self.text(name).map(parse).transpose()
    }
}

type Parse<T> = fn(&str) -> Option<T>;

/// An empty item is the place of a cluster that was taken out of the template's list.
pub fn all_clusters(first: &WatchedCluster, additional: &str) -> Option<Vec<WatchedCluster>> {
    let mut all = vec![first.clone()];
    for item in additional.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (name, mode) = item.split_once(':').unwrap_or((item, "audit"));
        let is_a_name = !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
        if !is_a_name || all.iter().any(|earlier| earlier.name == name) {
            return None;
        }
        all.push(WatchedCluster { name: name.to_owned(), mode: first.mode.min(mode.parse().ok()?) });
    }
    Some(all)
}

fn topic_arn(text: &str) -> Option<String> {
    Arn::parse(text).filter(|arn| arn.service == "sns" && !arn.resource.contains(':')).map(|_| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(extra: &[(&str, &str)]) -> Result<Settings, String> {
        let base = [
            ("UNDRIFT_CLUSTER", "prod"),
            ("UNDRIFT_TABLE", "undrift"),
            ("UNDRIFT_ROLE_ARN", "arn:aws:iam::111122223333:role/undrift"),
        ];
        let lookup =
            |name: &str| extra.iter().chain(&base).find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        Settings::read(&Variables(&lookup)).map_err(|error| error.to_string())
    }

    #[test]
    fn the_default_is_audit_and_sweeps_cannot_exceed_it() {
        let settings = read(&[("UNDRIFT_MODE", ""), ("UNDRIFT_SWEEP_MODE", "enforce")]).unwrap();
        assert_eq!((settings.mode, settings.sweep_mode), (Mode::Audit, Mode::Audit));
        assert_eq!(settings.call_rate.get(), 20);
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
    fn an_additional_cluster_is_in_audit_mode_unless_it_and_the_stack_say_otherwise() {
        let modes = |mode, additional| {
            let stack = read(&[
                ("UNDRIFT_MODE", mode),
                ("UNDRIFT_ADDITIONAL_CLUSTERS", additional),
                ("UNDRIFT_TICK_QUEUE_URL", "queue"),
                ("UNDRIFT_CONTROLLER_ROLE_ARNS", "arn:aws:iam::111122223333:role/a"),
            ])?;
            let each = stack.clusters.iter().map(|it| stack.for_cluster(it));
            Ok::<_, String>(Vec::from_iter(each.map(|it| format!("{} {:?} {:?}", it.cluster, it.mode, it.sweep_mode))))
        };
        assert_eq!(
            modes("enforce", "a,,b:enforce").unwrap(),
            ["prod Enforce Enforce", "a Audit Audit", "b Enforce Enforce"]
        );
        assert_eq!(modes("audit", "b:enforce").unwrap(), ["prod Audit Audit", "b Audit Audit"]);
        for refused in ["prod", "a,a:enforce", "a:on", ":audit", "a#b"] {
            assert!(modes("audit", refused).unwrap_err().contains("each once"), "{refused}");
        }
    }

    #[test]
    fn a_bad_value_is_named_with_its_remedy() {
        let error = read(&[("UNDRIFT_MODE", "enforcing")]).unwrap_err();
        assert_eq!(error, r#"UNDRIFT_MODE is "enforcing"; set it to audit or enforce"#);
        assert!(read(&[("UNDRIFT_CALL_RATE", "0")]).is_err());
        assert!(read(&[("UNDRIFT_ROLE_ARN", "undrift")]).is_err());
    }
}
