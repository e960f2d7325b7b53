//! Databases in files. `docs/format.md` specifies them, and `docs/architecture.md` gives reasons.
//!
//! A folder holds an [image](image) of one snapshot and a [log](log) of the commits since. A commit
//! that a short [record](record) can describe is appended to the log. Any other is written as a new
//! image, which is what a [checkpoint](checkpoint) does with the last commit now and then.

mod checkpoint;
mod consistency;
mod definitions;
mod files;
mod image;
mod log;
mod manifest;
mod mending;
mod past;
mod place;
mod record;
mod recovery;
mod restart;
mod results;
mod sharing;
#[cfg(test)]
mod tests;

use everview_expr::Result;
use everview_store::File;

pub(crate) use self::files::Files;
pub(crate) use self::record::record_of;
pub(crate) use self::sharing::Handle;

/// All the bytes of `file`.
fn contents(file: &dyn File) -> Result<Vec<u8>> {
    let mut bytes = vec![0; file.len()? as usize];
    file.read_at(0, &mut bytes).map(|()| bytes)
}
