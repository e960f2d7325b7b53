//! Time zones, by the rules of the IANA database that is built in.

use chrono::{DateTime, MappedLocalTime, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::calendar::{Civil, DAY, HOUR, SECOND, split};

#[derive(Clone, Copy)]
pub(crate) enum Zone {
    /// Microseconds east of UTC.
    Fixed(i64),
    Ruled(Tz),
}

impl Zone {
    /// A zone such as `Europe/Paris`, in any case, or `UTC+2`, which is east of Greenwich.
    pub fn named(name: &str) -> Option<Self> {
        let in_any_case =
            || TZ_VARIANTS.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        name.parse().ok().or_else(in_any_case).map(Self::Ruled).or_else(|| {
            let (base, hours) = name.split_at_checked(3)?;
            let is_offset = ["UTC", "GMT"].iter().any(|it| it.eq_ignore_ascii_case(base))
                && hours.starts_with(['+', '-']);
            let hours =
                hours.parse().ok().filter(|hours: &i64| is_offset && (-12..=14).contains(hours));
            hours.map(|hours| Self::Fixed(hours * HOUR))
        })
    }

    /// The offset from UTC at an instant. All are microseconds.
    pub fn offset_at(self, instant: i64) -> i64 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Ruled(zone) => micros(zone.offset_from_utc_datetime(&within_rules(instant))),
        }
    }

    /// The offset from UTC of a local time. One that occurs twice is the later, and one that is
    /// skipped has the offset from before the change.
    pub fn offset_of_local(self, local: i64) -> i64 {
        let Self::Ruled(zone) = self else { return self.offset_at(local) };
        match zone.offset_from_local_datetime(&within_rules(local)) {
            MappedLocalTime::Single(offset) | MappedLocalTime::Ambiguous(_, offset) => {
                micros(offset)
            }
            MappedLocalTime::None => self.offset_at(local.saturating_sub(DAY)),
        }
    }
}

fn micros(offset: impl Offset) -> i64 {
    i64::from(offset.fix().local_minus_utc()) * SECOND
}

/// A moment with the same offset as `micros` in the years that the tables cover. They end with
/// 2099, so a later year is replaced by one whose days fall on the same weekdays.
fn within_rules(micros: i64) -> NaiveDateTime {
    let (days, time) = split(micros);
    let start = |year| Civil { year, month: 1, day: 1 }.days();
    let calendar = |year| (start(year).rem_euclid(7), start(year + 1) - start(year));
    let days = match Civil::of(days).year {
        year @ 2100.. => {
            let twin = (2070..2100).rfind(|&twin| calendar(twin) == calendar(year));
            days - start(year) + start(twin.unwrap_or(2099))
        }
        _ => days.max(start(1)),
    };
    DateTime::from_timestamp_micros(days * DAY + time).unwrap_or_default().naive_utc()
}
