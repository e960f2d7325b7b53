//! Rows that go from worker to worker while they serve one request.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use everview_expr::cancel::{self, CHECK_INTERVAL, Cancellation};
use everview_expr::{Error, Result};
use everview_store::Spool;
use everview_store::peers::Peers;
use parking_lot::{Condvar, Mutex};

use super::wire::{Header, Purpose, message};
use super::{SentBatch, Site, lost, next_load};

/// What has come for one request, which a peer may have begun earlier.
#[derive(Default)]
pub(super) struct Mailbox {
    pub aborted: Cancellation,
    /// By exchange and sender: the rows, and whether they are all.
    arrived: Mutex<BTreeMap<(u64, usize), (Spool, bool)>>,
    changed: Condvar,
    /// Why some rows that came could not be kept.
    failure: OnceLock<Error>,
}

impl Mailbox {
    pub fn deliver(
        &self,
        origin: (u64, usize),
        load: Vec<SentBatch>,
        is_last: bool,
        site: &Site,
    ) -> Result<()> {
        let mut arrived = self.arrived.lock();
        let (rows, is_whole) = arrived.entry(origin).or_default();
        load.into_iter().try_for_each(|SentBatch(batch)| rows.push(batch, site.workers))?;
        *is_whole = is_last;
        self.changed.notify_all();
        Ok(())
    }

    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
    }

    pub fn abort(&self) {
        self.aborted.cancel();
        self.changed.notify_all();
    }

    fn take(&self, origin: (u64, usize)) -> Result<Spool> {
        loop {
            cancel::check()?;
            let mut arrived = self.arrived.lock();
            self.failure.get().cloned().map_or(Ok(()), Err)?;
            if arrived.get(&origin).is_some_and(|(_, is_whole)| *is_whole) {
                return Ok(arrived.remove(&origin).unwrap_or_default().0);
            }
            self.changed.wait_for(&mut arrived, CHECK_INTERVAL);
        }
    }
}

/// The workers that serve `request`.
pub(super) struct Exchanges {
    pub site: Arc<Site>,
    pub request: u64,
    pub mailbox: Arc<Mailbox>,
    pub rounds: AtomicU64,
}

impl Exchanges {
    /// Sends each other worker its share, in as many messages as that takes and at least one.
    fn send(&self, round: u64, shares: &[Spool]) -> Result<()> {
        let Self { site, request, .. } = self;
        let others = shares.iter().enumerate().filter(|(rank, _)| *rank != site.rank);
        let mut unsent = Vec::from_iter(others.map(|(to, rows)| (to, rows.batches().peekable())));
        while !unsent.is_empty() {
            let mut messages = Vec::with_capacity(unsent.len());
            for (to, rows) in &mut unsent {
                let (load, from) = (next_load(rows)?, site.rank);
                let is_last = rows.peek().is_none();
                let purpose = Purpose::Deliver { request: *request, round, from, is_last };
                let message = message(&Header { epoch: site.epoch, purpose }, &load)?;
                site.traffic.lock().sent_bytes += message.len() as u64;
                messages.push((*to, message));
            }
            unsent.retain_mut(|(_, rows)| rows.peek().is_some());
            if !site.host.post(messages)? {
                return Err(lost());
            }
        }
        Ok(())
    }
}

impl Peers for Exchanges {
    fn rank(&self) -> usize {
        self.site.rank
    }

    fn count(&self) -> usize {
        self.site.count
    }

    fn exchange(&self, shares: Vec<Spool>) -> Result<Vec<Spool>> {
        let round = self.rounds.fetch_add(1, Ordering::Relaxed);
        self.site.traffic.lock().exchanges += 1;
        let shares = shares.into_iter().map(|share| share.coalesced(self.site.workers));
        let shares = shares.collect::<Result<Vec<_>>>()?;
        self.send(round, &shares)?;
        let received = |(from, own)| match from == self.site.rank {
            true => Ok(own),
            false => self.mailbox.take((round, from)),
        };
        shares.into_iter().enumerate().map(received).collect()
    }
}
