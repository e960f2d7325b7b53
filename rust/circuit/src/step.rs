//! One step: changes to tables go in, and changes to views come out.
//!
//! Nodes run in order of rank, and only if an input changed, so idle views cost nothing.
//! In a cluster they also wait for the [rounds](crate::shard::rounds) that bring their inputs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use everview_expr::Result;
use everview_store::peers::Peers;
use everview_store::{Relation, Spool, Workers};

use crate::Circuit;
use crate::failures::{FailureLog, OnFailure, Reporter};
use crate::graph::{Graph, Identity, NodeId};
use crate::operator::{State, Step};
use crate::operators::exceeded;
use crate::shard::post::cluster;
use crate::shard::rounds::StepRounds;
use crate::stream::Stream;

/// New rows for a table, or for a view that was just redefined.
pub struct Change<'a> {
    /// Its name.
    pub name: &'a str,
    /// All its rows from now on.
    pub rows: &'a Relation,
    /// Those rows less the ones it had, in the columns of `rows`. A column that is new counts as
    /// NULL in the rows it had.
    pub difference: Spool,
}

/// What a step did to a view.
pub struct ViewChange {
    /// The view's name.
    pub name: Arc<str>,
    /// The consolidated change of its rows.
    pub difference: Spool,
}

/// The inputs gathered so far for each node that is due, by the rounds that it waits for
/// and then by rank.
struct Agenda<'a> {
    graph: &'a Graph,
    due: BTreeMap<(usize, usize, NodeId), Vec<Stream<'a>>>,
    rounds: Option<StepRounds<'a>>,
    most_entries: Option<usize>,
    workers: Workers,
}

impl<'a> Agenda<'a> {
    /// The next node to run, with its inputs. It holds the rounds that must come first.
    fn next(&mut self) -> Result<Option<(NodeId, Vec<Stream<'a>>)>> {
        while let Some(rounds) = &mut self.rounds
            && self.due.first_key_value().is_none_or(|(&(wait, ..), _)| wait > rounds.held())
            && let Some(arrived) = rounds.hold_next(self.workers)?
        {
            for (exchange, rows) in arrived {
                self.deliver(exchange, Stream::of_spool(rows, self.workers)?)?;
            }
        }
        Ok(self.due.pop_first().map(|((.., id), changes)| (id, changes)))
    }

    /// Passes on what the operator of `from` gave.
    fn pass_on(&mut self, from: NodeId, change: Stream<'a>) -> Result<()> {
        match &mut self.rounds {
            Some(rounds) if self.graph.node(from).operator.as_exchange().is_some() => {
                change.spooled(self.workers).map(|rows| rounds.send(from, rows))
            }
            _ => self.deliver(from, change),
        }
    }

    fn deliver(&mut self, from: NodeId, mut change: Stream<'a>) -> Result<()> {
        if let Some(most) = self.most_entries.filter(|_| change.is_large()) {
            change = at_most(most, change)?;
        }
        match self.graph.node(from).consumers[..] {
            _ if change.is_empty() => {}
            [] if !matches!(change, Stream::Deferred { .. }) => {}
            [consumer] => self.hand(consumer, change),
            ref consumers if let Stream::Ready(batches) = &change => {
                consumers.iter().for_each(|&to| self.hand(to, Stream::Ready(batches.clone())));
            }
            ref consumers => {
                let rows = change.spooled(self.workers)?;
                for &consumer in consumers {
                    self.hand(consumer, Stream::of_spool(rows.clone(), self.workers)?);
                }
            }
        }
        Ok(())
    }

    fn hand(&mut self, (consumer, port): (NodeId, usize), change: Stream<'a>) {
        let node = self.graph.node(consumer);
        let unchanged = || node.inputs.iter().map(|_| Stream::default()).collect();
        let wait = self.rounds.as_ref().map_or(0, |rounds| rounds.wait_of(consumer));
        self.due.entry((wait, node.rank, consumer)).or_insert_with(unchanged)[port] = change;
    }
}

/// `rows`, which fail as soon as there are more than `most`, before anything has gathered them.
fn at_most(most: usize, rows: Stream) -> Result<Stream> {
    let seen = AtomicUsize::new(0);
    rows.map(move |rows| match seen.fetch_add(rows.len(), Ordering::Relaxed) > most {
        true => Err(exceeded(format!("{most} rows in a round"))),
        false => Ok(rows),
    })
}

impl Circuit {
    /// Brings every view up to date with `changes`, and gives those that changed.
    pub fn step(&mut self, changes: Vec<Change>, workers: Workers) -> Result<Vec<ViewChange>> {
        self.run(changes, None, cluster(), workers)
    }

    /// A [`step`](Self::step) on this worker alone, in which no operator may give more than `most_entries`.
    pub(crate) fn step_within(
        &mut self,
        changes: Vec<Change>,
        most_entries: usize,
        workers: Workers,
    ) -> Result<Vec<ViewChange>> {
        self.run(changes, Some(most_entries), None, workers)
    }

    fn run(
        &mut self,
        changes: Vec<Change>,
        most_entries: Option<usize>,
        peers: Option<Arc<dyn Peers>>,
        workers: Workers,
    ) -> Result<Vec<ViewChange>> {
        let (graph, before, log) = (self.graph.clone(), self.states.clone(), FailureLog::default());
        let rounds = peers.map(|peers| {
            let changed = Vec::from_iter(changes.iter().filter_map(|it| graph.find(it.name)));
            StepRounds::new(&graph, &changed, peers)
        });
        let mut agenda =
            Agenda { graph: &graph, due: BTreeMap::new(), rounds, most_entries, workers };
        let mut reshaped = false;
        for Change { name, rows, difference } in changes {
            let id = graph.named(name)?;
            let former = self.states.insert(id, State::holding(rows.clone()));
            reshaped |=
                former.iter().flat_map(|state| &state.rows).any(|old| !old.has_layout_of(rows));
            agenda.deliver(id, Stream::of_spool(difference, workers)?)?;
        }
        let mut views = Vec::new();
        while let Some((id, changes)) = agenda.next()? {
            let node = graph.node(id);
            let (on_failure, rows_processed) = (OnFailure::Log(&log), Some(&*node.rows_processed));
            let reporter = Reporter { node: id, on_failure, rows_processed };
            let step = Step { reporter, workers, before: &before, after: &self.states, reshaped };
            let mut state = before.get(&id).cloned();
            let mut change = node.operator.step(
                &step,
                state.as_mut().unwrap_or(&mut State::default()),
                changes,
            )?;
            if let Some(state) = state {
                self.states.insert(id, state);
            }
            if let Identity::Named(name) = &node.identity
                && !change.is_empty()
            {
                let difference = change.spooled(workers)?;
                change = match node.consumers.is_empty() {
                    true => Stream::default(),
                    false => Stream::of_spool(difference.clone(), workers)?,
                };
                views.push(ViewChange { name: name.clone(), difference });
            }
            agenda.pass_on(id, change)?;
        }
        drop(agenda);
        self.failures.add(log)?;
        Ok(views)
    }
}
