//! What a procedure finds on the worker that runs it.

use std::any::{Any, type_name};
use std::sync::Arc;

use everview_circuit::Circuit;
use everview_expr::cancel::Cancellation;
use everview_expr::{Error, Result};
use everview_store::{Store, Workers};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::wire::{Settings, decoded, reply};
use super::{Host, Slot, Usage};
use crate::database::threads_or_all;
use crate::memory::default_limit;

type Held = Arc<dyn Any + Send + Sync>;

/// One worker, from one start until the next.
pub(crate) struct Site {
    pub rank: usize,
    pub count: usize,
    pub workers: Workers,
    pub host: Arc<dyn Host>,
    pub traffic: Mutex<Usage>,
    pub(super) epoch: u64,
    pub(super) ending: Cancellation,
    slots: Mutex<HashMap<u64, Held>>,
    /// Which `workers` only point to.
    _store: Store,
}

impl Site {
    pub(super) fn new(epoch: u64, settings: Settings, host: Arc<dyn Host>) -> Result<Self> {
        let Settings { rank, count, threads, memory_limit } = settings;
        let share_of = |all: usize| all.div_ceil(host.workers_here().max(1));
        let store = Store::new(memory_limit.unwrap_or_else(|| share_of(default_limit())), None);
        let threads = threads.unwrap_or(share_of(threads_or_all(None)?));
        let workers = Workers::new(threads).in_store(&store);
        let (traffic, ending, slots) = Default::default();
        let site =
            Self { rank, count, workers, host, traffic, epoch, ending, slots, _store: store };
        site.put(&Slot::FIRST, Circuit::default());
        Ok(site)
    }

    /// This worker's shard of the value in `slot`.
    pub fn get<T: Any + Clone>(&self, slot: &Slot<T>) -> Result<T> {
        let held = self.slots.lock().get(&slot.number).cloned();
        held.and_then(|held| held.downcast_ref().cloned()).ok_or_else(|| empty(type_name::<T>()))
    }

    pub fn put<T: Any + Send + Sync>(&self, slot: &Slot<T>, value: T) {
        let _former = self.slots.lock().insert(slot.number, Arc::new(value));
    }

    /// What the slot `number` holds, which is filled by whoever first asks for it.
    pub(super) fn shared<T: Any + Default + Send + Sync>(&self, number: u64) -> Result<Arc<T>> {
        let mut slots = self.slots.lock();
        let held = slots.entry(number).or_insert_with(|| Arc::new(T::default())).clone();
        held.downcast().map_err(|_| empty(type_name::<T>()))
    }

    pub(super) fn free(&self, numbers: &[u64]) {
        let mut slots = self.slots.lock();
        let freed = Vec::from_iter(numbers.iter().map(|number| slots.remove(number)));
        drop((slots, freed));
    }
}

fn empty(wanted: &str) -> Error {
    Error::internal(format!("a worker was asked for a {wanted} that it does not have"))
}

type Procedure = Box<dyn Fn(&Site, &[u8]) -> Result<Vec<u8>> + Send + Sync>;

/// The functions that a driver may call, by their names in the source.
#[derive(Default)]
pub(crate) struct Procedures(HashMap<&'static str, Procedure>);

impl Procedures {
    pub fn add<A: DeserializeOwned, R: Serialize, P>(&mut self, procedure: P) -> &mut Self
    where
        P: Fn(&Site, A) -> Result<R> + Send + Sync + 'static,
    {
        let run = move |site: &Site, body: &[u8]| reply(&procedure(site, decoded(body)?)?);
        self.0.insert(type_name::<P>(), Box::new(run));
        self
    }

    pub(super) fn run(&self, name: &str, site: &Site, body: &[u8]) -> Result<Vec<u8>> {
        let unknown = || Error::internal(format!("a worker has no procedure {name}"));
        self.0.get(name).ok_or_else(unknown)?(site, body)
    }
}
