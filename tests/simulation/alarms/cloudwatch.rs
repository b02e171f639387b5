//! CloudWatch's evaluation of an alarm, after "Configuring how CloudWatch alarms treat missing data" in its guide.

use std::collections::BTreeMap;

use serde_json::Value;

/// How many periods are retrieved beyond those evaluated. The guide has 5 for 3, and gives no formula.
pub const EXTRA_PERIODS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ok,
    Alarm,
    InsufficientData,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Metric {
    namespace: String,
    name: String,
    dimensions: BTreeMap<String, String>,
}

/// Each value with its time, in seconds.
#[derive(Default)]
pub struct Metrics(BTreeMap<Metric, Vec<(i64, f64)>>);

impl Metrics {
    /// Takes a log line in Embedded Metric Format.
    pub fn add(&mut self, record: &Value) {
        let at = record["_aws"]["Timestamp"].as_i64().unwrap() / 1000;
        for directive in items(&record["_aws"]["CloudWatchMetrics"]) {
            for name in items(&directive["Metrics"]).iter().map(|metric| text(&metric["Name"])) {
                for keys in items(&directive["Dimensions"]) {
                    let dimensions = items(keys).iter().map(|key| (text(key), text(&record[text(key)]))).collect();
                    let metric = Metric { namespace: text(&directive["Namespace"]), name: name.clone(), dimensions };
                    self.0.entry(metric).or_default().extend(items(&record[&name]).iter().map(|it| (at, number(it))));
                }
            }
        }
    }

    /// The state of an alarm with these CloudFormation properties, at each of the times in turn.
    pub fn states(&self, alarm: &Value, times: impl Iterator<Item = i64>) -> Vec<State> {
        assert_eq!(alarm["ComparisonOperator"], "GreaterThanThreshold");
        let periods = number(&alarm["EvaluationPeriods"]) as usize;
        let to_alarm = alarm.get("DatapointsToAlarm").map_or(periods, |it| number(it) as usize);
        let (threshold, missing) = (number(&alarm["Threshold"]), text(&alarm["TreatMissingData"]));
        let mut state = State::InsufficientData;
        let evaluate = |now| {
            let values = self.values_of(alarm, now, periods + EXTRA_PERIODS);
            let range = Vec::from_iter(values.into_iter().map(|value| value.map(|it| it > threshold)));
            state = next_state(state, &range, to_alarm, periods, &missing);
            state
        };
        times.map(evaluate).collect()
    }

    /// One for each period, the latest first.
    fn values_of(&self, alarm: &Value, now: i64, periods: usize) -> Vec<Option<f64>> {
        let Some(queries) = alarm.get("Metrics") else {
            return self.statistic(alarm, &alarm["Statistic"], &alarm["Period"], now, periods);
        };
        let mut series = BTreeMap::new();
        for query in items(queries) {
            let values = match query.get("MetricStat") {
                Some(it) => self.statistic(&it["Metric"], &it["Stat"], &it["Period"], now, periods),
                None => (0..periods).map(|index| calculate(&text(&query["Expression"]), &series, index)).collect(),
            };
            series.insert(text(&query["Id"]), values);
        }
        let returned = Vec::from_iter(items(queries).iter().filter(|query| query["ReturnData"] != false));
        assert_eq!(returned.len(), 1, "an alarm watches one series");
        series.remove(&text(&returned[0]["Id"])).unwrap()
    }

    /// The periods end at `now`, and not on the clock's multiples of their length.
    fn statistic(
        &self,
        metric: &Value,
        statistic: &Value,
        period: &Value,
        now: i64,
        periods: usize,
    ) -> Vec<Option<f64>> {
        let dimensions =
            items(&metric["Dimensions"]).iter().map(|it| (text(&it["Name"]), text(&it["Value"]))).collect();
        let metric = Metric { namespace: text(&metric["Namespace"]), name: text(&metric["MetricName"]), dimensions };
        let combine = match statistic.as_str() {
            Some("Maximum") => f64::max,
            Some("Minimum") => f64::min,
            _ => panic!("the model lacks the statistic {statistic}"),
        };
        let (mut values, period) = (vec![None; periods], number(period) as i64);
        for (at, value) in self.0.get(&metric).into_iter().flatten().filter(|(at, _)| *at < now) {
            if let Some(so_far) = values.get_mut(((now - at - 1) / period) as usize) {
                *so_far = Some(so_far.map_or(*value, |it| combine(it, *value)));
            }
        }
        values
    }
}

/// Metric math without nested calls. A period in which the metric has no value gives none, but for `FILL`.
fn calculate(expression: &str, series: &BTreeMap<String, Vec<Option<f64>>>, index: usize) -> Option<f64> {
    let (expression, part) = (expression.trim(), |text| calculate(text, series, index));
    if let Some(arguments) = expression.strip_prefix("IF(").and_then(|it| it.strip_suffix(')')) {
        let [condition, then, otherwise] = Vec::from_iter(arguments.split(','))[..] else { panic!("{expression}") };
        part(if part(condition)? != 0.0 { then } else { otherwise })
    } else if let Some(arguments) = expression.strip_prefix("FILL(").and_then(|it| it.strip_suffix(')')) {
        arguments.split(',').find_map(part)
    } else if let Some((left, right)) = expression.split_once('>') {
        Some(f64::from(part(left)? > part(right)?))
    } else if let Some((left, right)) = expression.rsplit_once('-') {
        Some(part(left)? - part(right)?)
    } else if let Some((left, right)) = expression.split_once('*') {
        Some(part(left)? * part(right)?)
    } else {
        expression.parse().ok().or_else(|| series[expression][index])
    }
}

/// `range` says of each period, the latest first, whether it breaches.
fn next_state(state: State, range: &[Option<bool>], to_alarm: usize, periods: usize, missing: &str) -> State {
    let real = Vec::from_iter(range.iter().flatten().take(periods));
    let (breaching, to_fill) = (real.iter().filter(|it| ***it).count(), periods - real.len());
    let alarm_if = |is_alarm| if is_alarm { State::Alarm } else { State::Ok };
    let oldest_breach = range[..periods].iter().rposition(|it| *it == Some(true));
    let is_old_enough = oldest_breach.is_some_and(|index| index + 1 >= to_alarm) && breaching == real.len();
    match missing {
        _ if to_fill == 0 || breaching >= to_alarm => alarm_if(breaching >= to_alarm),
        "breaching" => alarm_if(breaching + to_fill >= to_alarm),
        "notBreaching" => State::Ok,
        "ignore" | "missing" if breaching < real.len() => State::Ok,
        "ignore" => state,
        "missing" if is_old_enough => State::Alarm,
        "missing" if real.is_empty() => State::InsufficientData,
        "missing" => state,
        other => panic!("there is no treatment {other}"),
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

/// CloudFormation passes a parameter as text.
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| text(value).parse().unwrap())
}

#[test]
fn the_model_gives_the_states_in_the_guides_two_tables() {
    // The oldest period is on the left. The states are for missing, ignore, breaching and notBreaching; `=` is kept.
    for (to_alarm, periods, expected) in [
        (3, "0-X-X", "OOOO"),
        (3, "0----", "OOOO"),
        (3, "-----", "I=AO"),
        (3, "0XX-X", "AAAA"),
        (3, "--X--", "A=AO"),
        (2, "0-X-X", "AAAA"),
        (2, "00X0X", "AAAA"),
        (2, "0-X--", "OOAO"),
        (2, "----0", "OOAO"),
        (2, "---X-", "A=AO"),
    ] {
        let range = Vec::from_iter(periods.chars().rev().map(|it| (it != '-').then_some(it == 'X')));
        let states = ["missing", "ignore", "breaching", "notBreaching"].map(|missing| {
            match [State::Ok, State::Alarm].map(|before| next_state(before, &range, to_alarm, 3, missing)) {
                [State::Ok, State::Ok] => 'O',
                [State::Alarm, State::Alarm] => 'A',
                [State::InsufficientData, State::InsufficientData] => 'I',
                _ => '=',
            }
        });
        assert_eq!(String::from_iter(states), expected, "{to_alarm} of 3 on {periods}");
    }
}
