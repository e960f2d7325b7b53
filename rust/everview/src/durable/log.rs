//! The write-ahead log: numbered files of checksummed records, which are numbered without gaps.
//!
//! A record is appended only after the one before it is whole. So a bad record with nothing sound
//! after it is a write that a crash cut short, and a bad record anywhere else is damage.

use std::sync::Arc;

use everview_expr::Result;
use everview_store::{File, Folder, damaged};

/// The record's number, its payload's length and checksum, and the checksum of those.
pub(super) const HEADER_BYTES: usize = 20;

pub(super) fn log_name(number: u64) -> String {
    format!("{number:06}.log")
}

/// The number of the log file called `name`, if it is one.
pub(super) fn log_number(name: &str) -> Option<u64> {
    name.strip_suffix(".log")?.parse().ok().filter(|&number| log_name(number) == name)
}

/// It covers where the header is, so that a copy of a record inside a payload is not taken for one.
fn header_checksum(fields: &[u8], offset: u64) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(fields);
    hasher.update(&offset.to_le_bytes());
    hasher.finalize().to_le_bytes()
}

/// The log file that records are appended to.
pub(super) struct LogFile {
    pub number: u64,
    file: Arc<dyn File>,
    /// Where the last record that counts ends.
    len: u64,
    /// Whether there may be bytes after that.
    is_torn: bool,
}

impl LogFile {
    /// Makes an empty one, whose name is safe from a power cut.
    pub fn create(folder: &dyn Folder, number: u64) -> Result<Self> {
        let file = folder.create(&log_name(number))?;
        folder.sync()?;
        Ok(Self { number, file, len: 0, is_torn: false })
    }

    /// Goes on with one whose whole records end at `len`.
    pub fn resume(folder: &dyn Folder, number: u64, len: u64) -> Result<Self> {
        let file = folder.open_to_append(&log_name(number))?;
        Ok(Self { number, is_torn: file.len()? > len, file, len })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Appends `record`, a payload after room for its header. If that fails, it is taken back.
    pub fn append(&mut self, sequence: u64, record: &mut [u8], sync: bool) -> Result<()> {
        self.mend()?;
        let (header, payload) = record.split_at_mut(HEADER_BYTES);
        header[..8].copy_from_slice(&sequence.to_le_bytes());
        header[8..12].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        header[12..16].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        let checksum = header_checksum(&header[..16], self.len);
        header[16..].copy_from_slice(&checksum);
        let written =
            self.file.append(record).and_then(|()| if sync { self.sync() } else { Ok(()) });
        match written {
            Ok(()) => self.len += record.len() as u64,
            Err(_) => self.take_back_to(self.len),
        }
        written
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync()
    }

    /// Disowns all after `len`. If it cannot be cut off now, the next append tries again.
    pub fn take_back_to(&mut self, len: u64) {
        (self.len, self.is_torn) = (len, true);
        _ = self.mend();
    }

    /// Cuts off what does not count.
    pub fn mend(&mut self) -> Result<()> {
        if self.is_torn {
            self.file.truncate(self.len)?;
            self.file.sync()?;
            self.is_torn = false;
        }
        Ok(())
    }
}

/// A log file as it was read.
pub(super) struct LogContents {
    pub number: u64,
    pub file: Arc<dyn File>,
    bytes: Vec<u8>,
}

pub(super) struct Record<'a> {
    pub sequence: u64,
    pub payload: &'a [u8],
}

impl LogContents {
    pub fn read(folder: &dyn Folder, number: u64) -> Result<Self> {
        let file = folder.open(&log_name(number))?;
        Ok(Self { number, bytes: super::contents(&*file)?, file })
    }

    /// Its whole records, and where they end.
    pub fn records(&self) -> Result<(Vec<Record<'_>>, u64)> {
        let (mut records, mut end) = (Vec::new(), 0);
        while let Some(record) = self.record_at(end) {
            end += HEADER_BYTES + record.payload.len();
            records.push(record);
        }
        // A power cut can leave zeros where unsynced records were to be.
        let next =
            self.header_at(end).and_then(|(_, len, _)| self.bytes.get(end + HEADER_BYTES + len..));
        if next.is_some_and(|next| next.iter().any(|&byte| byte != 0))
            || (end + 1..self.bytes.len()).any(|offset| self.header_at(offset).is_some())
        {
            let fault =
                format!("the record at byte {end} fails its checksum, and others follow it");
            return Err(damaged(self.file.path(), fault));
        }
        Ok((records, end as u64))
    }

    /// The number, length and checksum in a sound header.
    fn header_at(&self, offset: usize) -> Option<(u64, usize, u32)> {
        let (fields, rest) = self.bytes.get(offset..)?.split_first_chunk::<16>()?;
        let fields_as_one = u128::from_le_bytes(*fields);
        let (sequence, len) = (fields_as_one as u64, (fields_as_one >> 64) as u32);
        // The first two tests keep a search through megabytes from meeting a checksum by chance.
        (sequence >> 48 == 0
            && len > 0
            && *rest.first_chunk()? == header_checksum(fields, offset as u64))
        .then_some((sequence, len as usize, (fields_as_one >> 96) as u32))
    }

    fn record_at(&self, offset: usize) -> Option<Record<'_>> {
        let (sequence, len, checksum) = self.header_at(offset)?;
        let payload = self.bytes[offset + HEADER_BYTES..].get(..len)?;
        (crc32fast::hash(payload) == checksum).then_some(Record { sequence, payload })
    }
}
