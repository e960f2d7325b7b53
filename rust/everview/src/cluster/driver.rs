//! The driver's calls to its workers.
//!
//! A call returns only when every worker has replied or is lost, so no slot is freed while a worker
//! uses it, and no worker writes a file after the driver has given up.

use std::any::type_name;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use everview_expr::cancel::{self, CHECK_INTERVAL};
use everview_expr::{Cause, Error, ErrorKind, Result};
use everview_store::Workers;
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{Header, Purpose, Settings, answer_in, decoded, message};
use super::{Link, MOST_REQUESTS, Replies, Site, Slot};
use crate::Options;

/// Each with the rank of the worker that it is for.
type Messages = Vec<(usize, Vec<u8>)>;

/// The error of all work on a cluster once it has lost a worker.
pub(crate) fn lost() -> Error {
    Error::new(ErrorKind::Transaction, "a worker of the cluster was lost")
        .caused_by(Cause::LostWorker)
        .with_hint("Roll back any open transaction, and try again.")
}

pub(crate) fn is_loss(error: &Error) -> bool {
    error.recoverable_cause() == Some(Cause::LostWorker)
}

/// A number for an epoch, a slot or a request, which is never 0.
fn fresh_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The workers, from one start until one of them is lost. Clones are the same.
#[derive(Clone)]
pub(crate) struct Cluster(Arc<Shared>);

struct Shared {
    link: Arc<dyn Link>,
    settings: Settings,
    epoch: u64,
    own: Workers,
    /// The slots that the workers are yet to be told to empty.
    freed: Mutex<Vec<u64>>,
    is_lost: AtomicBool,
    requests: Mutex<usize>,
    request_ended: Condvar,
}

/// One of the [`MOST_REQUESTS`].
struct Turn<'a>(&'a Shared);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.requests.lock() -= 1;
        self.0.request_ended.notify_one();
    }
}

impl Cluster {
    /// Starts the workers of `link` with nothing. `own` is for the driver's part of the work.
    pub fn start(link: Arc<dyn Link>, options: &Options, own: Workers) -> Result<Self> {
        let Options { threads, memory_limit, .. } = *options;
        let settings = Settings { rank: 0, count: link.workers(), threads, memory_limit };
        Self::started(link, settings, own)
    }

    /// The same workers, or others in the place of those lost, with nothing again.
    pub fn restarted(&self) -> Result<Self> {
        self.0.link.restart()?;
        Self::started(self.0.link.clone(), self.0.settings, self.0.own)
    }

    fn started(link: Arc<dyn Link>, settings: Settings, own: Workers) -> Result<Self> {
        let (epoch, (freed, is_lost, requests, request_ended)) =
            (fresh_number(), Default::default());
        let shared = Shared { link, settings, epoch, own, freed, is_lost, requests, request_ended };
        let cluster = Self(Arc::new(shared));
        let start = cluster.header(Purpose::Start { release: env!("CARGO_PKG_VERSION").into() });
        let start = |rank| Ok((rank, message(&start, &Settings { rank, ..settings })?));
        cluster.replies_to((0..settings.count).map(start).collect::<Result<_>>()?, 0)?;
        Ok(cluster)
    }

    /// The number of workers.
    pub fn count(&self) -> usize {
        self.0.settings.count
    }

    /// The driver's threads and store.
    pub fn own_workers(&self) -> Workers {
        self.0.own
    }

    /// Fails once a worker is known to be lost, and with it a part of every value.
    pub fn require_whole(&self) -> Result<()> {
        if self.0.is_lost.load(Ordering::Relaxed) { Err(lost()) } else { Ok(()) }
    }

    /// A slot for a call to fill.
    pub fn slot<T>(&self) -> Slot<T> {
        Slot::leased(self, fresh_number())
    }

    pub(super) fn free(&self, slot: u64) {
        self.0.freed.lock().push(slot);
    }

    /// Has all workers run `procedure` on the same `arguments`, and gives their answers by rank.
    pub fn all<A: Serialize, R: DeserializeOwned, P: Fn(&Site, A) -> Result<R>>(
        &self,
        _procedure: P,
        arguments: A,
    ) -> Result<Vec<R>> {
        let messages = |call: &Header| {
            Ok(std::iter::repeat_n(message(call, &arguments)?, self.count()).enumerate().collect())
        };
        answers(self.call(type_name::<P>(), true, &messages)?)
    }

    /// Like [`all`](Self::all), with other `arguments` for each worker.
    pub fn each<A: Serialize, R: DeserializeOwned, P: Fn(&Site, A) -> Result<R>>(
        &self,
        _procedure: P,
        arguments: impl IntoIterator<Item = A>,
    ) -> Result<Vec<R>> {
        let arguments = Vec::from_iter(arguments);
        let messages = |call: &Header| {
            arguments
                .iter()
                .enumerate()
                .map(|(rank, own)| Ok((rank, message(call, own)?)))
                .collect()
        };
        answers(self.call(type_name::<P>(), true, &messages)?)
    }

    /// Has one worker run a `procedure` that fills no slot and exchanges nothing.
    pub fn one<A: Serialize, R: DeserializeOwned, P: Fn(&Site, A) -> Result<R>>(
        &self,
        rank: usize,
        _procedure: P,
        arguments: A,
    ) -> Result<R> {
        let messages = |call: &Header| Ok(vec![(rank, message(call, &arguments)?)]);
        decoded(answer_in(&self.call(type_name::<P>(), false, &messages)?[0])?)
    }

    fn header(&self, purpose: Purpose) -> Header {
        Header { epoch: self.0.epoch, purpose }
    }

    fn call(
        &self,
        procedure: &str,
        is_to_all: bool,
        messages: &dyn Fn(&Header) -> Result<Messages>,
    ) -> Result<Vec<Vec<u8>>> {
        let (_turn, request) = (self.turn()?, self.slot::<()>());
        let freed = if is_to_all { std::mem::take(&mut *self.0.freed.lock()) } else { Vec::new() };
        let (procedure, unsent) = (procedure.into(), freed.clone());
        let call = self.header(Purpose::Call { request: request.number, freed, procedure });
        let messages = messages(&call).inspect_err(|_| self.0.freed.lock().extend(unsent))?;
        self.replies_to(messages, request.number)
    }

    fn turn(&self) -> Result<Turn<'_>> {
        self.require_whole()?;
        let mut requests = self.0.requests.lock();
        while *requests >= MOST_REQUESTS {
            self.0.request_ended.wait_for(&mut requests, CHECK_INTERVAL);
            MutexGuard::unlocked(&mut requests, || cancel::check().and(self.require_whole()))?;
        }
        *requests += 1;
        Ok(Turn(&self.0))
    }

    /// The replies by rank, unless one is an error. The first such stops the other workers, which
    /// might otherwise wait for ever for that one's rows.
    fn replies_to(&self, messages: Messages, request: u64) -> Result<Vec<Vec<u8>>> {
        let (count, mut coming) = (messages.len(), self.send(messages)?);
        let (mut replies, mut failure, mut aborting) = (Vec::new(), None, None);
        while replies.len() < count {
            let outcome = match self.next(&mut *coming)? {
                Some((rank, reply)) => {
                    let outcome = reply.as_deref().map_or_else(|| Err(lost()), answer_in).map(drop);
                    replies.push((rank, reply.unwrap_or_default()));
                    outcome
                }
                None => cancel::check().and(self.require_whole()),
            };
            let Err(error) = outcome else { continue };
            self.0.is_lost.fetch_or(is_loss(&error), Ordering::Relaxed);
            failure.get_or_insert(error);
            if aborting.is_none() && replies.len() < count {
                let abort = message(&self.header(Purpose::Abort { request }), &())?;
                aborting =
                    Some(self.send(vec![abort; self.count()].into_iter().enumerate().collect())?);
            }
        }
        if let Some(mut aborting) = aborting {
            for _ in 0..self.count() {
                while self.next(&mut *aborting)?.is_none() {}
            }
        }
        replies.sort_unstable_by_key(|(rank, _)| *rank);
        failure.map_or(Ok(replies.into_iter().map(|(_, reply)| reply).collect()), Err)
    }

    fn send(&self, messages: Messages) -> Result<Box<dyn Replies>> {
        self.0.link.send(messages).inspect_err(|_| self.give_up())
    }

    fn next(&self, replies: &mut dyn Replies) -> Result<Option<(usize, Option<Vec<u8>>)>> {
        replies.next(CHECK_INTERVAL).inspect_err(|_| self.give_up())
    }

    /// After a fault of the link, nothing is known of what the workers have done.
    fn give_up(&self) {
        self.0.is_lost.store(true, Ordering::Relaxed);
    }
}

fn answers<R: DeserializeOwned>(replies: Vec<Vec<u8>>) -> Result<Vec<R>> {
    replies.iter().map(|reply| decoded(answer_in(reply)?)).collect()
}
