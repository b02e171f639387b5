//! The period that a person asks about, and how much of it the journal has.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};
use undrift_core::sweep::RetentionHistory;
use undrift_platform::store::ControlState;

use crate::cli::session::Session;

const DAY: Duration = Duration::from_hours(24);
const FORMS: &str = "write a duration such as 2h or 14d, a date that exists such as 2026-01-02, or a time with its offset such as 2026-01-02T03:04:05Z";

#[derive(Args, Clone, Copy)]
pub struct Period {
    /// A duration such as 2h or 14d, a date in UTC, or a time such as 2026-01-02T03:04:05Z
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, Duration::ZERO))]
    pub since: Option<Timestamp>,
    /// The same. A date includes that whole day
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, DAY - Duration::from_nanos(1)))]
    pub until: Option<Timestamp>,
}

/// A date stands for the time that is `into_the_day`.
fn moment(text: &str, into_the_day: Duration) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
    let ago = text.parse::<Span>().ok().and_then(|span| Some(now.checked_sub(span.abs()).ok()?.timestamp()));
    let on_date = || {
        let date = text.parse::<Date>().ok().filter(|date| date.to_string() == text)?;
        date.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp().checked_add(into_the_day).ok()
    };
    ago.or(text.parse().ok()).or_else(on_date).ok_or(FORMS)
}

impl Period {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.since.zip(self.until).is_none_or(|(since, until)| since <= until),
            "--since is after --until; swap them"
        );
        Ok(())
    }

    fn reaches_before(&self, time: Timestamp) -> bool {
        self.since.or(self.until).is_some_and(|asked| asked < time)
    }

    pub fn overlaps(&self, from: Timestamp, to: Timestamp) -> bool {
        self.since.is_none_or(|since| to >= since) && self.until.is_none_or(|until| from <= until)
    }
}

pub struct Kept {
    pub days: u64,
    /// Older entries were written under a shorter retention.
    was_shorter: bool,
    /// Entries from before this may have expired.
    pub since: Timestamp,
    /// Gaps in the sweeps, and the facts for a forecast, have been recorded since.
    pub recorded_since: Option<Timestamp>,
}

impl Kept {
    pub fn of(session: &Session, ControlState { retention, cycles, .. }: &ControlState) -> Self {
        let (history, now) = (session.settings.history, Timestamp::now());
        let since = RetentionHistory::with(retention.as_ref(), !cycles.is_empty(), history, now).whole_since(now);
        Self {
            days: history.as_secs() / DAY.as_secs(),
            was_shorter: since > now - history,
            since,
            recorded_since: retention.as_ref().map(|it| it.recorded_since),
        }
    }

    pub fn warning(&self, period: &Period) -> Option<String> {
        // The flag's duration was counted from a moment ago.
        let is_older = period.reaches_before(self.since - Duration::from_hours(1));
        let (day, days) = (self.since.strftime("%F"), self.days);
        let earlier = if self.was_shorter { ", but they may have been written under a shorter one" } else { "" };
        is_older.then(|| format!("entries from before {day} may have expired; HistoryDays is {days}{earlier}"))
    }

    /// So that an empty export does not read as a clean record.
    pub fn note_on_start(&self, period: &Period) -> Option<String> {
        match self.recorded_since {
            None => Some("No sweep is on record yet, so changes may be missing.".to_owned()),
            Some(start) => (start > self.since && period.reaches_before(start))
                .then(|| format!("No sweep is on record before {start:.0}, so earlier changes may be missing.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarter_by_its_dates_has_its_first_and_last_moment_and_no_more() {
        let [since, until] = [("2026-07-01", Duration::ZERO), ("2026-09-30", DAY - Duration::from_nanos(1))]
            .map(|(date, at)| moment(date, at).ok());
        let has = |time: &str| time.parse().is_ok_and(|time| Period { since, until }.overlaps(time, time));
        let times = ["2026-06-30T23:59:59Z", "2026-07-01T00:00:00Z", "2026-09-30T23:59:59Z", "2026-10-01T00:00:00Z"];
        assert_eq!(times.map(has), [false, true, true, false]);
        assert_eq!(["400d", "2026-07-01T10:00", "yesterday"].map(|it| moment(it, DAY).is_ok()), [true, false, false]);
    }
}
