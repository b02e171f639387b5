//! The alarms of `infra/monitoring.yaml`, played on the function's own metrics.
//! The times are `docs/internals/notifications.md`'s.

mod cloudwatch;
mod estate;

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use undrift_core::{
    model::Origin,
    report::{Report, metrics},
    text::bare,
};
use undrift_sandbox::{Mode, stack, stack::Stack, template};

use self::{
    cloudwatch::{EXTRA_PERIODS, Metrics, State},
    estate::{Estate, START},
};
use crate::{on_virtual_time, with_a_full_stack};

/// The default of both `FullSweepMinutes` and `MaxSweepAgeSeconds`, in minutes.
const OVERDUE: u64 = 60;
/// CloudWatch looks back this many minutes further than it is asked to, in periods of five minutes.
const LOOK_BACK: u64 = 5 * EXTRA_PERIODS as u64;

#[derive(Clone, Copy, Debug)]
enum Trouble {
    RepairDenied,
    OwnerUnreadable,
    TopicDenied,
    ClusterDown,
    NoTicks,
    RivalWriter,
    MassDrift,
    BadPolicy,
    HoldEnding,
    MoveOutlastsHold,
    MoveRepeated,
}

/// An alarm, and when it must begin to fire, in minutes after the trouble began.
type Firing = (&'static str, RangeInclusive<u64>);

impl Trouble {
    const ALL: [Self; 11] = [
        Self::RepairDenied,
        Self::OwnerUnreadable,
        Self::TopicDenied,
        Self::ClusterDown,
        Self::NoTicks,
        Self::RivalWriter,
        Self::MassDrift,
        Self::BadPolicy,
        Self::HoldEnding,
        Self::MoveOutlastsHold,
        Self::MoveRepeated,
    ];

    /// Every other alarm must stay quiet.
    fn fires(self, interval: u64, has_several_clusters: bool) -> Vec<Firing> {
        // A tick waits for up to a fifth of the interval, and an alarm is evaluated once a minute.
        let with_sweep = |number: u64| (number - 1) * interval..=(number - 1) * interval + interval / 5 + 1;
        let (at_once, hold) = (0..=1, 8 * interval);
        let warning = hold - (hold / 4).min(15);
        let near_expiry = ("hold near expiry", warning - interval..=warning + interval / 5 + 1);
        match self {
            Self::RepairDenied => vec![("failed repairs", at_once)],
            Self::OwnerUnreadable => vec![("unknown owners", with_sweep(5))],
            Self::TopicDenied => vec![("undelivered notifications", with_sweep(5))],
            Self::ClusterDown => {
                // The owners were last read an interval before the trouble.
                let behind = OVERDUE + 3 * interval..=OVERDUE + 5 * interval + 2;
                let name = if has_several_clusters { "cluster behind" } else { "no complete sweep" };
                vec![("bad policy", with_sweep(1)), ("unknown owners", with_sweep(5)), (name, behind)]
            }
            Self::NoTicks => vec![("no complete sweep", 4 * interval..=5 * interval + LOOK_BACK)],
            Self::RivalWriter => vec![("open breaker", at_once)],
            Self::MassDrift => vec![("mass-drift stop", with_sweep(1))],
            Self::BadPolicy => vec![("bad policy", with_sweep(1))],
            Self::HoldEnding => vec![near_expiry],
            Self::MoveOutlastsHold => vec![near_expiry, ("expired hold", hold..=hold + interval + interval / 5 + 1)],
            Self::MoveRepeated => vec![("kept traffic move", at_once)],
        }
    }

    /// In ticks. Those that stand last longer than an alarm looks back, so that one which lapses is noticed.
    fn lasts(self, interval: u64) -> u64 {
        match self {
            Self::ClusterDown => OVERDUE.div_ceil(interval) + 8,
            Self::NoTicks => LOOK_BACK.div_ceil(interval) + 6,
            // The breaker closes by itself after half an hour.
            Self::RivalWriter => 30_u64.div_ceil(interval),
            Self::HoldEnding => 8,
            Self::MoveOutlastsHold => 14,
            _ => 10,
        }
    }

    async fn begin(self, estate: &mut Estate, ticks: u64) {
        match self {
            Self::RepairDenied => {
                estate.deny(|it| it.operation("UpdateRule"));
                estate.misroute().await;
            }
            Self::OwnerUnreadable => estate.deny(|it| it.operation("ListListeners")),
            Self::TopicDenied => {
                estate.deny(|it| it.service("sns"));
                estate.misroute().await;
            }
            Self::ClusterDown => estate.deny(|it| it.service("kubernetes")),
            Self::NoTicks => estate.skip_ticks(ticks),
            Self::RivalWriter => {
                for _ in 0..4 {
                    estate.misroute().await;
                }
            }
            Self::MassDrift => (0..6).for_each(|route| estate.misroute_unheard(route)),
            Self::BadPolicy => estate.set_policy("rules: [{action: ignor}]").await,
            Self::HoldEnding => estate.hold(8 * estate.interval).await,
            Self::MoveOutlastsHold => {
                estate.hold(8 * estate.interval).await;
                estate.move_traffic().await;
            }
            Self::MoveRepeated => {
                estate.move_traffic().await;
                estate.move_traffic().await;
            }
        }
    }

    async fn end(self, estate: &mut Estate) {
        estate.sandbox.faults.clear();
        match self {
            Self::MassDrift => estate.invoke(json!({"action": "resume", "by": "me"})).await,
            Self::BadPolicy => estate.set_policy("rules: []").await,
            Self::MoveOutlastsHold | Self::MoveRepeated => estate.release().await,
            _ => {}
        }
    }

    /// It begins just before the second tick.
    async fn play(self, interval: u64, ticks: u64) -> Played {
        let mut estate = Estate::start(if matches!(self, Self::MassDrift) { 6 } else { 1 }, interval).await;
        estate.tick_until(interval).await;
        self.begin(&mut estate, ticks).await;
        estate.tick_until((1 + ticks) * interval).await;
        self.end(&mut estate).await;
        let minutes = ticks * interval + time_to_clear(interval);
        estate.tick_until(interval + minutes).await;
        Played { published: estate.sandbox.aws.published().len(), reports: estate.reports, interval, minutes }
    }
}

/// Three intervals and the look-back, in periods of three minutes, after the first tick that finds nothing.
fn time_to_clear(interval: u64) -> u64 {
    4 * interval + 3 * EXTRA_PERIODS as u64 + 1
}

struct Played {
    reports: Vec<(Report, Timestamp)>,
    /// How many SNS messages the function sent.
    published: usize,
    interval: u64,
    /// From the second tick to the end.
    minutes: u64,
}

impl Played {
    async fn healthy(interval: u64, minutes: u64) -> Self {
        let mut estate = Estate::start(1, interval).await;
        estate.tick_until(interval).await;
        estate.misroute().await;
        estate.tick_until(interval + minutes).await;
        // As another cluster's, which had to wait for its turn.
        for (report, at) in &mut estate.reports {
            report.origin = report.origin.take().map(|it| Origin { cluster: "green".to_owned(), ..it });
            *at += Duration::from_secs(interval * 20);
        }
        Self { published: estate.sandbox.aws.published().len(), reports: estate.reports, interval, minutes }
    }

    /// With `others`, the records are those of a stack with several clusters.
    fn metrics(&self, others: Option<&[&Self]>) -> Metrics {
        let (mut metrics, stack) = (Metrics::default(), others.map(|_| stack::NAME));
        let reports = others.into_iter().flatten().flat_map(|it| &it.reports).chain(&self.reports);
        reports.flat_map(|(report, at)| metrics::records(report, stack, *at)).for_each(|record| metrics.add(&record));
        metrics
    }

    /// The stretches of minutes after the second tick in which the alarm fires.
    fn firing(&self, alarm: &Value, metrics: &Metrics) -> Vec<RangeInclusive<u64>> {
        let times = (0..=self.minutes).map(|minute| START.as_second() + 60 * (self.interval + minute) as i64);
        let states = metrics.states(alarm, times).into_iter().zip(0..);
        let minutes = Vec::from_iter(states.filter(|(state, _)| *state == State::Alarm).map(|(_, minute)| minute));
        minutes.chunk_by(|a, b| a + 1 == *b).map(|it| it[0]..=it[it.len() - 1]).collect()
    }

    /// Of each alarm that fires at all.
    fn all_firing(&self, others: Option<&[&Self]>) -> BTreeMap<String, Vec<RangeInclusive<u64>>> {
        let (metrics, alarms) = (self.metrics(others), alarms(self.interval, others.is_some()).into_iter());
        alarms.map(|(name, it)| (name, self.firing(&it, &metrics))).filter(|(_, when)| !when.is_empty()).collect()
    }
}

/// By name, less the stack's.
fn alarms(interval: u64, has_several_clusters: bool) -> BTreeMap<String, Value> {
    let additional = if has_several_clusters { "green" } else { "" };
    let parameters = [("SweepIntervalMinutes", interval.to_string()), ("AdditionalClusters", additional.to_owned())];
    let stack = Stack::deploy(Mode::Enforce, &parameters.map(|(name, value)| (name.to_owned(), value)).into()).unwrap();
    let passed = stack.resources["Monitoring"]["Parameters"].as_object().unwrap();
    let mut values = BTreeMap::from_iter(passed.iter().map(|(name, value)| (name.clone(), bare(value))));
    values.insert("AWS::Region".to_owned(), "us-east-1".to_owned());
    let resources = template::resources(include_str!("../../../infra/monitoring.yaml"), &values).unwrap();
    let named = |it: &Value| Some((it.get("AlarmName")?.as_str()?.split_once(' ')?.1.to_owned(), it.clone()));
    resources.as_object().unwrap().values().filter_map(named).collect()
}

fn each_alarm_fires_when_the_docs_say(interval: u64) {
    let longest = Trouble::ALL.iter().map(|it| it.lasts(interval)).max().unwrap() * interval + time_to_clear(interval);
    let healthy = on_virtual_time(interval, Played::healthy(interval, longest));
    assert_eq!(healthy.all_firing(Some(&[])), BTreeMap::new(), "a healthy stack, with one repair");

    let (mut unseen, mut wrong) = (alarms(interval, true), Vec::new());
    for trouble in Trouble::ALL {
        let ticks = trouble.lasts(interval);
        let played = on_virtual_time(interval, trouble.play(interval, ticks));
        let beside = if matches!(trouble, Trouble::NoTicks) { &[][..] } else { &[&healthy] };
        for others in [None, Some(beside)] {
            let (mut firing, several) = (played.all_firing(others), others.is_some());
            for (alarm, begins) in trouble.fires(interval, several) {
                // The warning ends with its hold, which may be before the trouble does.
                let stands_until = if alarm == "hold near expiry" { 7 } else { ticks } * interval;
                let is_right = |it: &RangeInclusive<u64>| {
                    begins.contains(it.start()) && (stands_until..played.minutes).contains(it.end())
                };
                match firing.remove(alarm).as_deref() {
                    Some([once]) if is_right(once) => _ = unseen.remove(alarm),
                    other => {
                        wrong.push(format!("{trouble:?}, several: {several}: {alarm} at {other:?}, not {begins:?}"))
                    }
                }
            }
            wrong.extend(firing.iter().map(|it| format!("{trouble:?}, several: {several}: also {it:?}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(Vec::from_iter(unseen.keys()), ["dead letters"], "each alarm needs a trouble here");

    for (blip, ticks) in [(Trouble::OwnerUnreadable, 4), (Trouble::TopicDenied, 4), (Trouble::NoTicks, 3)] {
        let played = on_virtual_time(interval, blip.play(interval, ticks));
        for others in [None, Some(&[&healthy][..])] {
            assert_eq!(played.all_firing(others), BTreeMap::new(), "{blip:?} for {ticks} ticks");
        }
    }
}

#[test]
fn with_a_tick_every_minute() {
    with_a_full_stack(|| each_alarm_fires_when_the_docs_say(1));
}

#[test]
fn with_a_tick_every_five_minutes() {
    with_a_full_stack(|| each_alarm_fires_when_the_docs_say(5));
}

#[test]
fn with_a_tick_every_hour() {
    with_a_full_stack(|| each_alarm_fires_when_the_docs_say(60));
}

#[test]
fn a_rule_that_counts_periods_misses_hourly_ticks_and_one_cluster_of_several() {
    with_a_full_stack(play_rules_that_count_periods);
}

fn play_rules_that_count_periods() {
    for (trouble, alarm, metric, messages) in [
        (Trouble::OwnerUnreadable, "unknown owners", "UnknownOwners", 0),
        (Trouble::TopicDenied, "undelivered notifications", "UndeliveredNotifications", 1),
    ] {
        let fires = |interval, has_several_clusters: bool| {
            let mut rule = alarms(interval, has_several_clusters).remove(alarm).unwrap();
            let as_it_was = json!({
                "MetricName": metric, "Statistic": "Minimum", "Period": 300, "DatapointsToAlarm": null,
                "Threshold": 0, "TreatMissingData": "ignore",
            });
            json_patch::merge(&mut rule, &as_it_was);
            let played = on_virtual_time(0, trouble.play(interval, 8));
            assert_eq!(played.published, messages, "only the alarm tells of the trouble");
            let healthy = has_several_clusters.then(|| on_virtual_time(0, Played::healthy(interval, played.minutes)));
            let others = healthy.as_ref().map(|it| [it]);
            !played.firing(&rule, &played.metrics(others.as_ref().map(|it| &it[..]))).is_empty()
        };
        assert_eq!([fires(5, false), fires(60, false), fires(5, true)], [true, false, false], "{alarm}");
    }
}

#[test]
fn one_dead_letter_fires_its_alarm_until_the_queue_is_purged() {
    let (mut metrics, name) = (Metrics::default(), "ApproximateNumberOfMessagesVisible");
    // SQS's own metric, of which there is a value each minute.
    let directive = json!({"Namespace": "AWS/SQS", "Dimensions": [["QueueName"]], "Metrics": [{"Name": name}]});
    for minute in 0..40 {
        let header = json!({"Timestamp": (START.as_second() + 60 * minute) * 1000, "CloudWatchMetrics": [directive]});
        let waiting = u8::from((10..20).contains(&minute));
        metrics.add(&json!({"_aws": header, "QueueName": "DeadLetters.QueueName", name: waiting}));
    }
    let played = Played { reports: Vec::new(), published: 0, interval: 0, minutes: 40 };
    assert_eq!(played.firing(&alarms(5, false)["dead letters"], &metrics), [11..=24]);
}
