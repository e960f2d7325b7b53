//! An open transaction: a draft, its savepoints, and the right to commit it.

use std::time::Duration;

use everview_expr::{Error, ErrorKind, Result};

use crate::Database;
use crate::catalog::{Catalog, folded};
use crate::database::{WaitCheck, Writer};
use crate::draft::Draft;
use crate::fork::Generation;
use crate::staging::Planning;

pub(crate) struct Transaction {
    pub draft: Draft,
    /// Absent if it is read-only.
    writer: Option<Writer>,
    savepoints: Vec<(String, Draft)>,
    begun_in: Generation,
    pub planning: Option<Planning>,
    /// For each block of the host language that it is in, how many savepoints came before. The
    /// block is to end those and the transaction, so its statements must not.
    blocks: Vec<usize>,
}

pub(crate) fn misuse(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Transaction, message)
}

impl Database {
    /// Runs `write` as a transaction.
    pub(crate) fn write<T>(
        &self,
        check: WaitCheck,
        write: impl FnOnce(&mut Draft) -> Result<T>,
    ) -> Result<T> {
        let mut own = Transaction::begin(self, false, None, check)?;
        let result = write(&mut own.draft)?;
        own.commit().map(|()| result)
    }
}

impl Transaction {
    pub fn begin(
        database: &Database,
        read_only: bool,
        timeout: Option<Duration>,
        check: WaitCheck,
    ) -> Result<Self> {
        let lock =
            || database.require_writable().and_then(|()| database.lock_for_writing(timeout, check));
        let writer = (!read_only).then(lock).transpose()?;
        Ok(Self {
            draft: database.draft()?,
            writer,
            savepoints: Vec::new(),
            begun_in: Generation::current(),
            planning: None,
            blocks: Vec::new(),
        })
    }

    pub fn commit(self) -> Result<()> {
        self.begun_in.require("the transaction")?;
        self.writer.map_or(Ok(()), |writer| writer.commit(self.draft))
    }

    pub fn is_writer(&self) -> bool {
        self.writer.is_some()
    }

    /// The definitions that its statements see.
    pub fn catalog(&self) -> &Catalog {
        self.planning.as_ref().map_or(&self.draft.snapshot.catalog, Planning::catalog)
    }

    pub fn require_writable(&self) -> Result<()> {
        if self.planning.is_some() {
            return Err(misuse("a plan can only define views"));
        }
        self.writer
            .as_ref()
            .map(drop)
            .ok_or_else(|| misuse("cannot write in a read-only transaction"))
    }

    /// Runs one statement, which changes nothing if it fails.
    pub fn attempt<T>(&mut self, mut statement: impl FnMut(&mut Draft) -> Result<T>) -> Result<T> {
        self.begun_in.require("the transaction")?;
        let (result, draft) =
            self.draft.attempt(|mut draft| Ok((statement(&mut draft)?, draft)))?;
        self.draft = draft;
        Ok(result)
    }

    pub fn enter_block(&mut self) {
        self.blocks.push(self.savepoints.len());
    }

    pub fn leave_block(&mut self) {
        self.blocks.pop();
    }

    pub fn is_in_block(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub fn savepoint(&mut self, name: &str) {
        self.savepoints.push((folded(name), self.draft.clone()));
    }

    /// Undoes all since the latest savepoint called `name`, which stays.
    pub fn rollback_to(&mut self, name: &str) -> Result<()> {
        let position = self.position(name)?;
        self.savepoints.truncate(position + 1);
        self.draft = self.savepoints[position].1.clone();
        Ok(())
    }

    /// Forgets the latest savepoint called `name`, and all later ones.
    pub fn release(&mut self, name: &str) -> Result<()> {
        self.savepoints.truncate(self.position(name)?);
        Ok(())
    }

    fn position(&self, name: &str) -> Result<usize> {
        let key = folded(name);
        let position = self.savepoints.iter().rposition(|(saved, _)| *saved == key);
        let position = position.ok_or_else(|| misuse(format!("no savepoint named \"{name}\"")))?;
        if self.blocks.last().is_some_and(|&before| position < before) {
            return Err(misuse(format!("the savepoint \"{name}\" is outside this with block")));
        }
        Ok(position)
    }
}
