//! How a materialized view is kept, apart from what it holds.

use std::fmt;
use std::time::Duration;

use everview_expr::{Error, Result};

use crate::quantities::parse_duration;

/// How a view is defined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ViewOptions {
    /// When its stored rows are brought up to date. Reads are fresh in every mode.
    pub refresh: Refresh,
    /// What a row does on which an expression fails.
    pub on_error: OnError,
    /// Drop the views that use a column which the new definition lacks, instead of failing.
    pub cascade: bool,
    /// The text of its query, for `SHOW CREATE`. Another text for the same plan changes nothing.
    pub sql: Option<String>,
}

/// When a view's stored rows are brought up to date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refresh {
    /// At every commit.
    #[default]
    Immediate,
    /// When it is asked for.
    Manual,
    /// In the background, this long after the last time.
    Every(Duration),
}

/// What a row does on which an expression of a view fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// It fails the write, or a deferred view's refresh.
    #[default]
    Reject,
    /// It is left out, and listed.
    Quarantine,
}

impl ViewOptions {
    fn set(&mut self, option: &str, value: &str) -> Result<()> {
        match (option, &*value.to_lowercase()) {
            ("refresh", "immediate") => self.refresh = Refresh::Immediate,
            ("refresh", "manual") => self.refresh = Refresh::Manual,
            ("refresh", _) => {
                let hint = "Give 'immediate', 'manual', or an interval like '500ms', '5s' or '1h'.";
                let interval = parse_duration(option, value).map_err(|e| e.with_hint(hint))?;
                self.refresh = Refresh::Every(interval);
            }
            ("on_error", "reject") => self.on_error = OnError::Reject,
            ("on_error", "quarantine") => self.on_error = OnError::Quarantine,
            ("on_error", _) => {
                return Err(Error::plan(format!("on_error cannot be '{value}'"))
                    .with_hint("Give 'reject' or 'quarantine'."));
            }
            _ => {
                return Err(Error::plan(format!("no view option named \"{option}\""))
                    .suggesting(option, ["refresh", "on_error"]));
            }
        }
        Ok(())
    }

    /// These options with `refresh` or `on_error` set from text, as SQL's `WITH (…)` spells them.
    #[doc(hidden)]
    pub fn with(mut self, settings: &[(String, String)]) -> Result<Self> {
        settings.iter().try_for_each(|(option, value)| self.set(option, value))?;
        Ok(self)
    }

    /// Each lasting option and its text.
    pub(crate) fn settings(&self) -> [(&'static str, String); 2] {
        [("refresh", self.refresh.to_string()), ("on_error", self.on_error.to_string())]
    }

    /// In words, how each lasting option differs from that of `old`.
    pub(crate) fn differences(&self, old: &Self) -> Vec<String> {
        let pairs = old.settings().into_iter().zip(self.settings()).filter(|(old, new)| old != new);
        pairs.map(|((name, old), (_, new))| format!("{name} changed: '{old}' to '{new}'")).collect()
    }
}

impl Refresh {
    pub(crate) fn is_immediate(self) -> bool {
        self == Self::Immediate
    }
}

impl fmt::Display for Refresh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Immediate => f.write_str("immediate"),
            Self::Manual => f.write_str("manual"),
            Self::Every(interval) => humantime::format_duration(*interval).fmt(f),
        }
    }
}

impl fmt::Display for OnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reject => "reject",
            Self::Quarantine => "quarantine",
        })
    }
}
