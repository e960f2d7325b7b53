//! How far a backfill has come.
//!
//! Its work is taken to be the stored rows beneath it. Those of an input that a join only searches
//! count as the join's output goes by, and those of any other as they are read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashSet;

use crate::Circuit;
use crate::graph::{Graph, NodeId};
use crate::operator::States;
use crate::stream::Stream;

/// The progress of one backfill, which any thread may read.
#[derive(Default)]
pub struct Meter {
    done: AtomicUsize,
    total: AtomicUsize,
}

impl Meter {
    /// From 0 to 1.
    pub fn fraction(&self) -> f64 {
        let total = self.total.load(Relaxed);
        self.done.load(Relaxed).min(total) as f64 / total.max(1) as f64
    }
}

impl Circuit {
    /// Has its next backfill report to `meter`.
    pub fn measure_by(&mut self, meter: Arc<Meter>) {
        self.meter = Some(meter);
    }
}

/// The stored rows that no output has yet been made to count for.
pub(crate) struct Unclaimed {
    meter: Arc<Meter>,
    /// As they were before the backfill.
    states: States,
    claimed: HashSet<NodeId>,
}

impl Unclaimed {
    pub fn beneath(root: NodeId, graph: &Graph, states: &States, meter: Arc<Meter>) -> Self {
        let mut all = Self { meter, states: states.clone(), claimed: HashSet::default() };
        let total = all.claim(root, graph);
        all.meter.total.store(total, Relaxed);
        all.claimed.clear();
        all
    }

    /// The `output` of `id`, whose parts share the rows beneath it.
    pub fn metered<'a>(&mut self, id: NodeId, graph: &Graph, output: Stream<'a>) -> Stream<'a> {
        let (rows, meter) = (self.claim(id, graph), self.meter.clone());
        match output {
            Stream::Deferred { parts, expected_rows, produce } if rows > 0 => Stream::Deferred {
                parts,
                expected_rows,
                produce: Box::new(move |part, sink| {
                    produce(part, sink)?;
                    meter.done.fetch_add(rows / parts, Relaxed);
                    Ok(())
                }),
            },
            output => {
                meter.done.fetch_add(rows, Relaxed);
                output
            }
        }
    }

    fn claim(&mut self, id: NodeId, graph: &Graph) -> usize {
        let (mut rows, mut open) = (0, vec![id]);
        while let Some(id) = open.pop() {
            if self.claimed.insert(id) {
                match self.states.get(&id).and_then(|state| state.rows.as_ref()) {
                    Some(stored) => rows += stored.entries(),
                    None => open.extend(&graph.node(id).inputs),
                }
            }
        }
        rows
    }
}
