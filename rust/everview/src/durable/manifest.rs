//! The manifest: the one file that says what a database is, replaced whole by each checkpoint.

use std::path::Path;

use everview_expr::stored::Json;
use everview_expr::{Error, ErrorKind, Result};
use everview_store::{Folder, SavedFile, damaged};
use serde::{Deserialize, Serialize};

pub(super) const MANIFEST: &str = "manifest";
/// Its name until it is whole.
pub(super) const NEXT_MANIFEST: &str = "manifest.next";

/// The version of all that `docs/format.md` specifies.
const FORMAT: u64 = 1;
const TITLE: &str = "everview database, format ";

/// The names of these fields are part of the format.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The first log file that may have later commits.
    pub log: u64,
    /// The number of the last commit that `image` includes, as the log counts.
    pub sequence: u64,
    /// The data files that `image` refers to.
    pub files: Vec<SavedFile>,
    pub image: Json,
}

impl Manifest {
    /// Writes it under its provisional name, and makes that and every other name durable.
    pub fn prepare(&self, folder: &dyn Folder) -> Result<()> {
        let body = serde_json::to_string(self).map_err(|it| Error::internal(it.to_string()))?;
        let checksum = crc32fast::hash(body.as_bytes());
        let file = folder.create(NEXT_MANIFEST)?;
        file.append(format!("{TITLE}{FORMAT}\n{checksum:08x}\n{body}").as_bytes())?;
        file.sync()?;
        folder.sync()
    }

    /// Puts the prepared one in force. After an error, either may be the one that a crash leaves.
    pub fn install(folder: &dyn Folder) -> Result<()> {
        folder.rename(NEXT_MANIFEST, MANIFEST)?;
        folder.sync()
    }

    /// The manifest of `folder` that has these `bytes`.
    pub fn parse(folder: &dyn Folder, bytes: &[u8]) -> Result<Self> {
        let path = folder.path().join(MANIFEST);
        let mut lines = bytes.splitn(3, |&byte| byte == b'\n');
        let mut line = || lines.next().unwrap_or_default();
        let (title, checksum, body) = (String::from_utf8_lossy(line()), line(), line());
        let refusal = |message| Err(Error::new(ErrorKind::Storage, message));
        match title.strip_prefix(TITLE).and_then(|format| format.parse::<u64>().ok()) {
            Some(FORMAT) => {}
            Some(format) if format > FORMAT => {
                return refusal(format!(
                    "file \"{}\" has format {format}, and this release reads none newer than {FORMAT}",
                    path.display()
                ))
                .map_err(|error| error.with_hint("Upgrade everview."));
            }
            _ => {
                let path = path.display();
                return refusal(format!(
                    "file \"{path}\" is damaged, or not an everview database's"
                ));
            }
        }
        if checksum != format!("{:08x}", crc32fast::hash(body)).as_bytes() {
            return Err(damaged(&path, "it fails its checksum"));
        }
        let manifest: Self = serde_json::from_slice(body).map_err(|error| damaged(&path, error))?;
        let is_in_folder =
            |file: &SavedFile| Path::new(&file.name).file_name() == Some(file.name.as_ref());
        if manifest.log.max(manifest.sequence) >> 48 > 0 || !manifest.files.iter().all(is_in_folder)
        {
            return Err(damaged(&path, "it names a file or a record that there cannot be"));
        }
        Ok(manifest)
    }
}
