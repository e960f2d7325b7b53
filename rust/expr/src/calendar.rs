//! The proleptic Gregorian calendar, on days and microseconds since 1970-01-01.
//!
//! It covers every 32-bit day, which is more than date libraries do. The year before 1 is 0.

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// The calendar repeats after 400 years, which have this many days.
const CYCLE: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01. Counting from March puts the leap day last.
const EPOCH: i64 = 719_468;

/// A day, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Civil {
    pub fn of(days: i64) -> Self {
        let quarter_days = 4 * (days + EPOCH) + 3;
        let century = quarter_days.div_euclid(CYCLE);
        let in_century = quarter_days.rem_euclid(CYCLE) as u32 | 3;
        let (year, in_year) = (in_century / 1461, in_century % 1461 / 4);
        let (month, day) = ((5 * in_year + 2) / 153, (5 * in_year + 2) % 153 / 5 + 1);
        let year = 100 * century + i64::from(year) + i64::from(month >= 10);
        Self { year, month: i64::from((month + 2) % 12 + 1), day: day.into() }
    }

    /// The day `day` of the month that is `months` after the start of year 0, or its last day.
    pub fn in_month(months: i64, day: i64) -> Self {
        let first = Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: 1 };
        Self { day: day.min(first.month_length()), ..first }
    }

    /// The months since the start of year 0.
    pub fn months(self) -> i64 {
        self.year * 12 + self.month - 1
    }

    pub fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        365 * year + leap_days + (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1 - EPOCH
    }

    /// The days since 1970, if this is a day that `DATE` holds.
    pub fn checked_days(self) -> Option<i64> {
        let exists = self.year.unsigned_abs() < 6_000_000
            && (1..=12).contains(&self.month)
            && (1..=self.month_length()).contains(&self.day);
        exists.then(|| self.days()).filter(|days| days.abs() < i32::MAX.into())
    }

    pub fn month_length(self) -> i64 {
        match self.month {
            2 => {
                28 + i64::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0))
            }
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}

/// A timestamp's day, and its microseconds since that day's midnight.
pub(crate) fn split(micros: i64) -> (i64, i64) {
    (micros.div_euclid(DAY), micros.rem_euclid(DAY))
}

/// The timestamp that is `micros` after the start of a day. It may be out of range.
pub(crate) fn join(days: i64, micros: i64) -> i128 {
    i128::from(days) * i128::from(DAY) + i128::from(micros)
}

/// A part of a date, time or interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    YearWeek,
    Era,
    Epoch,
    Julian,
}

/// The length of a part that is a unit of time.
#[derive(Clone, Copy)]
pub(crate) enum Length {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Part {
    /// The part that DuckDB knows by this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "millennium" | "millenniums" | "millennia" | "millenium" | "mil" | "mils" => {
                Self::Millennium
            }
            "century" | "centuries" | "cent" | "c" => Self::Century,
            "decade" | "decades" | "dec" | "decs" => Self::Decade,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "quarter" | "quarters" => Self::Quarter,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "week" | "weeks" | "w" | "weekofyear" => Self::Week,
            "day" | "days" | "d" | "dayofmonth" => Self::Day,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" | "msecond" | "mseconds" => {
                Self::Millisecond
            }
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" | "usecond" | "useconds" => {
                Self::Microsecond
            }
            "dow" | "dayofweek" | "weekday" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" | "dayofyear" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "yearweek" => Self::YearWeek,
            "era" => Self::Era,
            "epoch" => Self::Epoch,
            "julian" | "jd" => Self::Julian,
            _ => return None,
        })
    }

    /// One of its names. Digests cover it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Millennium => "millennium",
            Self::Century => "century",
            Self::Decade => "decade",
            Self::Year => "year",
            Self::Quarter => "quarter",
            Self::Month => "month",
            Self::Week => "week",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Minute => "minute",
            Self::Second => "second",
            Self::Millisecond => "millisecond",
            Self::Microsecond => "microsecond",
            Self::DayOfWeek => "dayofweek",
            Self::IsoDayOfWeek => "isodow",
            Self::DayOfYear => "dayofyear",
            Self::IsoYear => "isoyear",
            Self::YearWeek => "yearweek",
            Self::Era => "era",
            Self::Epoch => "epoch",
            Self::Julian => "julian",
        }
    }

    pub fn length(self) -> Option<Length> {
        Some(match self {
            Self::Millennium => Length::Months(12_000),
            Self::Century => Length::Months(1200),
            Self::Decade => Length::Months(120),
            Self::Year => Length::Months(12),
            Self::Quarter => Length::Months(3),
            Self::Month => Length::Months(1),
            Self::Week => Length::Days(7),
            Self::Day => Length::Days(1),
            Self::Hour => Length::Micros(HOUR),
            Self::Minute => Length::Micros(MINUTE),
            Self::Second => Length::Micros(SECOND),
            Self::Millisecond => Length::Micros(1000),
            Self::Microsecond => Length::Micros(1),
            _ => return None,
        })
    }
}
