//! Left, semi, anti and mark joins on equal keys.
//!
//! With `L` the left rows before the step and `R′` the right rows after it, the change is what `ΔL`
//! gives against `R′`, plus the correction of `L`: its new pairs `L ⋈ ΔR`, and its rows whose key
//! gained its first right row or lost its last.
//!
//! State: an index of each side. Whether a key has a right row is settled by the first one found,
//! so the cost follows the rows whose output changes, not the size of their key's group.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, new_null_array};
use everview_expr::{Digest, Error, Result, Type};
use everview_plan::JoinKind;
use everview_store::{Batch, Spool, Workers};

use super::join::{column_equality, paired};
use crate::failures::Reporter;
use crate::graph::NodeId;
use crate::operator::{Fill, Operator, State, Step};
use crate::probe::{Indexed, KeyColumn, Probe, Search};
use crate::stream::{Sink, Stream};

pub(crate) struct OuterJoin {
    kind: JoinKind,
    left: Side,
    right: Side,
}

struct Side {
    types: Vec<Type>,
    key: Vec<usize>,
    probe: Arc<Probe>,
}

impl Side {
    fn new(input: &Indexed, key: &[KeyColumn]) -> Self {
        let (types, probe) =
            (input.types().cloned().collect(), Arc::new(input.probe(key, None, |_| true)));
        Self { types, key: key.iter().map(|key| key.column).collect(), probe }
    }

    fn keys(&self, rows: &Batch) -> Vec<ArrayRef> {
        self.key.iter().map(|&column| rows.columns[column].clone()).collect()
    }
}

impl OuterJoin {
    /// `on` equates left columns with right ones, and `kind` is not `Full`.
    pub fn new(kind: JoinKind, sides: Vec<Indexed>, on: &[everview_expr::Expr]) -> Result<Self> {
        let (mut left, mut right) = (Vec::new(), Vec::new());
        for condition in on {
            let unlowered = || Error::internal("an outer join's condition was not lowered");
            let (a, b, nulls_match) = column_equality(condition).ok_or_else(unlowered)?;
            left.push(KeyColumn { column: a.min(b), nulls_match });
            right.push(KeyColumn { column: a.max(b) - sides[0].width(), nulls_match });
        }
        Ok(Self { kind, left: Side::new(&sides[0], &left), right: Side::new(&sides[1], &right) })
    }

    /// The output for `left` rows against one version of the right side.
    fn join_left<'a>(
        &'a self,
        left: Stream<'a>,
        right: Search,
        reporter: Reporter<'a>,
        workers: Workers,
    ) -> Result<Stream<'a>> {
        left.flat_map(1.0, workers, move |rows, sink| {
            reporter.count(rows.len());
            let keys = self.left.keys(&rows);
            if self.kind != JoinKind::Left {
                let matched = right.exists(&keys, rows.len())?;
                return self.emit_by_match(&rows, matched, sink);
            }
            let mut matched = vec![false; rows.len()];
            right.each(&keys, rows.len(), &mut |probes, found| {
                reporter.count(found.len());
                probes.iter().for_each(|&probe| matched[probe as usize] = true);
                sink(paired(&rows, &probes, found)?)
            })?;
            self.emit_by_match(&rows, matched, sink)
        })
    }

    /// Emits the part of the output that depends only on whether each left row is `matched`.
    fn emit_by_match(&self, left: &Batch, matched: Vec<bool>, sink: Sink) -> Result<()> {
        if self.kind == JoinKind::Mark {
            let mut marked = left.clone();
            marked.columns.push(Arc::new(BooleanArray::from(matched)));
            return sink(marked);
        }
        let wanted = self.kind == JoinKind::Semi;
        if !matched.contains(&wanted) {
            return Ok(());
        }
        let mut rows = left.filter(|row| matched[row] == wanted)?;
        if self.kind == JoinKind::Left {
            let len = rows.len();
            rows.columns.extend(self.right.types.iter().map(|ty| new_null_array(&ty.arrow(), len)));
        }
        sink(rows)
    }

    /// The correction of the old left rows for a change of the right side.
    fn follow_right<'a>(&'a self, step: &Step<'a, '_>, change: Spool) -> Result<Vec<Stream<'a>>> {
        let (reporter, workers) = (step.reporter, step.workers);
        reporter.count(change.entries());
        let old_left =
            Arc::new(self.left.probe.open(step.old(self.left.probe.store)?, true, workers)?);
        let search = old_left.clone();
        let keys = |rows: Batch| Ok(Batch::ones(self.right.keys(&rows), rows.len()));
        let keys = change.map(keys, workers)?.consolidated(workers)?;
        let flips = keys.map(|keys| self.flipped_keys(step, keys), workers)?;
        let flips = Stream::of_spool(flips, workers)?;
        let flips = flips.flat_map(1.0, workers, move |keys, sink| {
            search.each(&keys.columns, keys.len(), &mut |probes, left| {
                reporter.count(left.len());
                let now: Vec<bool> =
                    probes.iter().map(|&key| keys.weights[key as usize] > 0).collect();
                let formerly = now.iter().map(|now| !now).collect();
                self.emit_by_match(&left.clone().negated()?, formerly, sink)?;
                self.emit_by_match(&left, now, sink)
            })
        })?;
        if self.kind != JoinKind::Left {
            return Ok(vec![flips]);
        }
        let pairs =
            Stream::of_spool(change, workers)?.flat_map(1.0, workers, move |right, sink| {
                old_left.each(&self.right.keys(&right), right.len(), &mut |probes, left| {
                    reporter.count(left.len());
                    let mut pairs = paired(&right, &probes, left)?;
                    pairs.columns.rotate_left(right.columns.len());
                    sink(pairs)
                })
            })?;
        Ok(vec![flips, pairs])
    }

    /// Those of the distinct `keys` that gained their first right row, with weight 1, or lost their
    /// last, with -1.
    fn flipped_keys(&self, step: &Step, keys: Batch) -> Result<Batch> {
        let (count, keys, probe) = (keys.len(), keys.columns, &self.right.probe);
        let exists = |rows| probe.open(rows, true, step.workers)?.exists(&keys, count);
        let (formerly, now) =
            (exists(step.old(probe.store)?)?, exists(step.current(probe.store)?)?);
        let flips =
            now.iter().zip(formerly).map(|(&now, formerly)| i64::from(now) - i64::from(formerly));
        let keys = Batch::new(keys, flips.collect::<Vec<i64>>());
        keys.filter(|key| keys.weights[key] != 0)
    }
}

impl Operator for OuterJoin {
    fn step<'a>(
        &'a self,
        step: &Step<'a, '_>,
        _: &mut State,
        mut changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        let (right, left) = (changes.remove(1).netted()?, changes.remove(0).netted()?);
        let right = right.spooled(step.workers)?.coalesced(step.workers)?;
        let mut output =
            if right.is_empty() { Vec::new() } else { self.follow_right(step, right)? };
        if !left.is_empty() {
            let right =
                self.right.probe.open(step.current(self.right.probe.store)?, true, step.workers)?;
            output.push(self.join_left(left, right, step.reporter, step.workers)?);
        }
        Ok(Stream::chain(output))
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        let (keep, workers) = (fill.keeps_state(), fill.workers());
        if keep {
            self.left.probe.build_index(&fill.relation(self.left.probe.store)?, workers)?;
        }
        let right =
            self.right.probe.open(&fill.relation(self.right.probe.store)?, keep, workers)?;
        self.join_left(fill.input(0)?, right, fill.reporter(), workers)
    }

    fn indexes(&self, _: &State) -> Vec<(NodeId, Digest)> {
        [&self.left, &self.right].map(|side| (side.probe.store, side.probe.index.id())).into()
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = vec!["state: an index of each input".to_owned()];
        if self.kind == JoinKind::Left && self.left.key.is_empty() {
            notes.push("no index links the inputs: a change to one reads all of the other".into());
        }
        notes
    }
}
