//! BLAKE3 digests over an explicit encoding that is the same on every machine.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The name of an expression, plan or index: equal digests mean equal meaning.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 32]);

impl std::hash::Hash for Digest {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let [a, b, c, d, e, f, g, h, ..] = self.0;
        state.write_u64(u64::from_le_bytes([a, b, c, d, e, f, g, h]));
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = blake3::HexError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        blake3::Hash::from_hex(hex).map(|hash| Self(hash.into()))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_string()[..8])
    }
}

/// Collects the parts of a digest. Every part is self-delimiting, so no two sequences collide.
pub struct DigestWriter(Vec<u8>);

impl DigestWriter {
    /// Starts a digest for the kind of thing that `tag` names.
    pub fn new(tag: &str) -> Self {
        let mut writer = Self(Vec::with_capacity(128));
        writer.text(tag);
        writer
    }

    /// Adds a count, position or flag.
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.0.extend_from_slice(&number.to_le_bytes());
        self
    }

    /// Adds a list of column positions.
    pub fn positions(&mut self, positions: &[usize]) -> &mut Self {
        self.number(positions.len() as u64);
        positions.iter().fold(self, |writer, &position| writer.number(position as u64))
    }

    /// Adds a byte string.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.extend_from_slice(bytes);
        self
    }

    /// Adds a name or other text.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    /// Adds a list of digests.
    pub fn digests(&mut self, digests: impl ExactSizeIterator<Item = Digest>) -> &mut Self {
        self.number(digests.len() as u64);
        digests.for_each(|digest| self.0.extend_from_slice(&digest.0));
        self
    }

    /// The digest of all that was added.
    pub fn finish(&self) -> Digest {
        Digest(*blake3::hash(&self.0).as_bytes())
    }
}
