//! The one error type of every crate.

use std::fmt;

use crate::stored::{Json, PartReader, PartWriter, Stored};
use crate::{stored_enum, stored_struct};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as a program needs to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The SQL text is malformed.
    Parse,
    /// A name or type is wrong, or a construct is not supported.
    Plan,
    /// Input data is bad, or an expression failed on a row.
    Data,
    /// A write would break a primary key or `NOT NULL`.
    Constraint,
    /// A transaction was misused, or could not begin.
    Transaction,
    /// A stated limit of size or nesting was passed.
    Limit,
    /// Stored state could not be read or written.
    Storage,
    /// The work was stopped by an interrupt, or because its database was closed.
    Cancelled,
    /// A fault in everview itself.
    Internal,
}

/// A cause of failure that the engine can recover from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A file that holds the only copy of its contents is damaged.
    DamagedData,
    /// A file whose contents can be worked out again is damaged.
    DamagedCache,
    /// A worker of the cluster has ended, or cannot be reached.
    LostWorker,
}

/// A place in SQL text, counted in characters from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column within the line.
    pub column: usize,
}

impl Position {
    #[doc(hidden)]
    pub fn new(line: usize, column: usize) -> Self {
        Self { line, column }
    }
}

/// A short lowercase message that names the object, with optional detail and a hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Parts {
    kind: ErrorKind,
    cause: Option<Cause>,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
    position: Option<Position>,
    source_line: Option<String>,
}

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message alone, without position, detail or hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where in the SQL text the error is.
    pub fn position(&self) -> Option<Position> {
        self.0.position
    }
}

#[doc(hidden)]
impl Error {
    /// An error with only a message.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        let (cause, detail, hint, position, source_line) = Default::default();
        Self(Box::new(Parts { kind, cause, message, detail, hint, position, source_line }))
    }

    /// An [`ErrorKind::Plan`] error.
    pub fn plan(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Plan, message)
    }

    /// An [`ErrorKind::Plan`] error that names a construct everview does not offer.
    pub fn unsupported(construct: impl fmt::Display) -> Self {
        Self::plan(format!("{construct} is not supported"))
    }

    /// An [`ErrorKind::Data`] error.
    pub fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// An [`ErrorKind::Limit`] error.
    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// An [`ErrorKind::Internal`] error.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    /// What a recovery would have to mend, if one can.
    pub fn recoverable_cause(&self) -> Option<Cause> {
        self.0.cause
    }

    /// Marks it as one that the engine can recover from.
    pub fn caused_by(mut self, cause: Cause) -> Self {
        self.0.cause = Some(cause);
        self
    }

    /// Adds facts about the cause, in whole sentences.
    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    /// Adds what the user can do about it, in whole sentences.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the candidate that `name` most likely misspells, if one is close.
    pub fn suggesting<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(name, candidates) {
            Some(candidate) => self.with_hint(format!("Did you mean \"{candidate}\"?")),
            None => self,
        }
    }

    /// Places the error in SQL text. The first position given, the innermost, is kept.
    pub fn at(mut self, position: Position) -> Self {
        self.0.position.get_or_insert(position);
        self
    }

    /// Keeps the line of `sql` that the position points into, to show it under the message.
    pub fn in_source(mut self, sql: &str) -> Self {
        let line = self.0.position.and_then(|at| sql.lines().nth(at.line.checked_sub(1)?));
        self.0.source_line = self.0.source_line.take().or(line.map(str::to_owned));
        self
    }

    /// Puts `context` and a colon before the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CONTEXT_CHARS: usize = 60;
        f.write_str(&self.0.message)?;
        if let Some(Position { line, column }) = self.0.position {
            write!(f, " (line {line}, column {column})")?;
            if let Some(text) = &self.0.source_line {
                let before = column.saturating_sub(1);
                let skipped = before.saturating_sub(CONTEXT_CHARS);
                let shown: String = text.chars().skip(skipped).take(2 * CONTEXT_CHARS).collect();
                write!(f, "\n  {}\n  {}^", shown.replace('\t', " "), " ".repeat(before - skipped))?;
            }
        }
        if let Some(detail) = &self.0.detail {
            write!(f, "\ndetail: {detail}")?;
        }
        if let Some(hint) = &self.0.hint {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// The form in which a worker tells its driver.
impl Stored for Error {
    fn write(&self, parts: &mut PartWriter) -> Json {
        self.0.write(parts)
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        Parts::read(json, parts).map(Box::new).map(Self)
    }
}

stored_struct!(Parts {
    "kind" => kind,
    "cause" => cause,
    "message" => message,
    "detail" => detail,
    "hint" => hint,
    "position" => position,
    "source line" => source_line,
});

stored_struct!(Position { "line" => line, "column" => column });

stored_enum!(Cause {
    "damaged data" => DamagedData,
    "damaged cache" => DamagedCache,
    "lost worker" => LostWorker,
});

stored_enum!(ErrorKind {
    "parse" => Parse,
    "plan" => Plan,
    "data" => Data,
    "constraint" => Constraint,
    "transaction" => Transaction,
    "limit" => Limit,
    "storage" => Storage,
    "cancelled" => Cancelled,
    "internal" => Internal,
});

/// Arrow's kernels are only given input that has been validated, so a failure is our fault.
impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::internal(error.to_string())
    }
}

/// The candidate that `name` most likely misspells, ignoring case.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LEAST_SIMILARITY: f64 = 0.7;
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= LEAST_SIMILARITY)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, candidate)| candidate)
}
