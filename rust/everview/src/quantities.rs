//! Lengths of time and amounts of memory, as options spell them.

use std::time::Duration;

use everview_expr::{Error, Result};

/// The positive length of time that `text`, the value of `option`, spells, such as `1h30m`.
pub fn parse_duration(option: &str, text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| {
        Error::plan(format!("{option} cannot be '{text}'"))
            .with_hint("Write a length of time above zero like '500ms', '5s', '1h30m' or '7d'.")
    })
}

/// The number of bytes that `text`, the value of `option`, spells, such as `256MB`.
pub fn parse_bytes(option: &str, text: &str) -> Result<usize> {
    let size = text.parse::<bytesize::ByteSize>().ok().filter(|size| size.as_u64() > 0);
    size.map(|size| usize::try_from(size.as_u64()).unwrap_or(usize::MAX)).ok_or_else(|| {
        Error::plan(format!("{option} cannot be '{text}'"))
            .with_hint("Write a size above zero like '256MB' or '2GiB', or a number of bytes.")
    })
}
