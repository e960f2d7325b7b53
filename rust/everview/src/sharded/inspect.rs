//! What views cost and which rows they leave out, summed over the workers.

use everview_circuit::{self as local, OperatorSummary, Quarantined};
use everview_expr::Result;

use super::Circuit;
use super::circuit::Operators;
use crate::Database;
use crate::cluster::{Procedures, Site, Usage};

impl Circuit {
    /// The cost of the view `name`.
    pub fn usage(&self, name: &str) -> Result<local::Usage> {
        let Some(shards) = &self.there else { return self.here.usage(name) };
        let mut sum = local::Usage::default();
        for own in shards.cluster.all(usage, (shards.slot.clone(), name.into()))? {
            sum.state_bytes += own.state_bytes;
            sum.rows_processed += own.rows_processed;
        }
        Ok(sum)
    }

    /// The operators of the view `name`, each after its inputs.
    pub fn operators(&self, name: &str) -> Result<Vec<OperatorSummary>> {
        let Some(shards) = &self.there else { return self.here.operators(name) };
        let mut others = shards.cluster.all(operators, (shards.slot.clone(), name.into()))?;
        let mut sums = others.swap_remove(0);
        for other in others {
            for (sum, own) in sums.iter_mut().zip(other) {
                sum.rows_processed += own.rows_processed;
                sum.state_bytes += own.state_bytes;
            }
        }
        Ok(sums)
    }

    /// The rows that the view `name` leaves out.
    pub fn quarantined(&self, name: &str) -> Result<Vec<Quarantined>> {
        let Some(shards) = &self.there else { return self.here.quarantined(name) };
        Ok(shards.cluster.all(quarantined, (shards.slot.clone(), name.into()))?.concat())
    }
}

impl Database {
    /// What each worker holds and has done. It is empty if the database is on no cluster.
    #[doc(hidden)]
    pub fn cluster_usage(&self) -> Result<Vec<Usage>> {
        self.read(|draft| match &draft.snapshot.circuit.there {
            Some(shards) => shards.cluster.all(worker_usage, shards.slot.clone()),
            None => Ok(Vec::new()),
        })
    }
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(usage).add(operators).add(quarantined).add(worker_usage);
}

fn usage(site: &Site, (circuit, name): (Operators, String)) -> Result<local::Usage> {
    site.get(&circuit)?.usage(&name)
}

fn operators(site: &Site, (circuit, name): (Operators, String)) -> Result<Vec<OperatorSummary>> {
    site.get(&circuit)?.operators(&name)
}

fn quarantined(site: &Site, (circuit, name): (Operators, String)) -> Result<Vec<Quarantined>> {
    site.get(&circuit)?.quarantined(&name)
}

fn worker_usage(site: &Site, circuit: Operators) -> Result<Usage> {
    let circuit = site.get(&circuit)?;
    let (tables, views) = circuit.names();
    let held = tables.iter().chain(&views).map(|name| Ok(circuit.usage(name)?.state_bytes as u64));
    let (state_bytes, threads) = (held.sum::<Result<_>>()?, site.workers.threads());
    Ok(Usage { state_bytes, threads, ..*site.traffic.lock() })
}
