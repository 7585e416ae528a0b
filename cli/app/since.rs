//! The value of `--since`: a duration, a date or a time.

use std::str::FromStr;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use termlink_client::{Client, Code, Error, Millis, Result, millis};

use super::input::duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Since {
    Ago(Duration),
    Moment(Timestamp),
}

impl Since {
    /// How long ago that was, by the hub's clock.
    pub(crate) fn age(self, client: &Client) -> Millis {
        match self {
            Self::Ago(length) => millis(length),
            Self::Moment(moment) => {
                let moment = Millis::try_from(moment.as_millisecond()).unwrap_or(0);
                client.hub_time().saturating_sub(moment)
            }
        }
    }
}

impl FromStr for Since {
    type Err = Error;

    /// A date, or a time without an offset, is in this machine's time zone.
    fn from_str(text: &str) -> Result<Self> {
        if let Ok(length) = duration(text) {
            return Ok(Self::Ago(length));
        }

        let local = |time: DateTime| time.to_zoned_datetime(TimeZone::system());
        let moment = match text.to_lowercase().as_str() {
            "today" => ZonedDateTime::now().start_of_day().map(Timestamp::from),
            "yesterday" => ZonedDateTime::now()
                .yesterday()
                .and_then(|day| day.start_of_day())
                .map(Timestamp::from),
            _ => text
                .parse()
                .or_else(|_| text.parse().and_then(local).map(Timestamp::from)),
        };

        moment.map(Self::Moment).map_err(|_| {
            Code::Invalid
                .error(format!("{text:?} is not a duration, a date or a time"))
                .hint("Write 2h, 7d, yesterday, 2026-03-09 or 2026-03-09T14:00:00Z.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_a_date_and_a_time_are_told_apart() {
        let since = |text: &str| text.parse::<Since>().ok();
        let noon = Timestamp::from_second(1_773_057_600).unwrap();

        assert_eq!(since("2026"), Some(Since::Ago(Duration::from_secs(2026))));
        assert_eq!(since("2026-03-09T12:00:00Z"), Some(Since::Moment(noon)));
        assert_eq!(
            since("2026-03-09 14:00:00+02:00"),
            Some(Since::Moment(noon))
        );
        assert_eq!(since("2026-03-09"), since("2026-03-09T00:00"));
        assert!(since("2026-03-09").is_some() && since("Yesterday").is_some());
        assert_eq!(since("2026-02-30"), None);
    }
}
