//! The way by which rows of one input meet the others, one input at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use everview_expr::{Comparison, Expr, Op, Result, Type, select};
use everview_store::{Batch, Relation, Workers};

use super::conditions::Conditions;
use super::paired;
use super::planner::SMALL_GROUP;
use super::seek::{Limits, Seek};
use crate::failures::Reporter;
use crate::probe::Probe;
use crate::stream::{Sink, Stream};

/// Rows gain each input's columns as they go, lose those that have served, and are put in the join's
/// order at the end.
pub(super) struct Path {
    /// Conditions on the first input alone.
    filter: Arc<[Expr]>,
    stages: Vec<Arc<Stage>>,
    output: Arc<[usize]>,
}

struct Stage {
    input: usize,
    probe: Arc<Probe>,
    /// The columns so far that the probe's key is made of.
    key: Vec<usize>,
    seek: Option<Seek>,
    /// If it could seek but counts on small groups: the rows that it has read beyond such.
    overread: Option<AtomicUsize>,
    /// The columns so far that are needed afterwards.
    carried: Vec<usize>,
    /// The conditions that can be checked once the input's columns are there.
    filter: Vec<Expr>,
    fanout: f64,
}

impl Path {
    pub fn probes(&self) -> impl Iterator<Item = (usize, &Arc<Probe>)> {
        self.stages.iter().map(|stage| (stage.input, &stage.probe))
    }

    /// Whether it has read more rows of some input for want of an ordered index than building one
    /// would.
    pub fn should_seek(&self, relations: &[Relation]) -> bool {
        self.stages.iter().any(|stage| {
            let overread = stage.overread.as_ref();
            overread.is_some_and(|rows| rows.load(Relaxed) > relations[stage.input].entries())
        })
    }

    /// Joins `rows` of the first input with the `version` of each other one.
    pub fn follow<'a, 'r>(
        &self,
        mut rows: Stream<'a>,
        version: &dyn Fn(usize) -> Result<&'r Relation>,
        keep_indexes: bool,
        reporter: Reporter<'a>,
        workers: Workers,
    ) -> Result<Stream<'a>> {
        if !self.filter.is_empty() {
            let filter = self.filter.clone();
            rows = rows.map(move |rows| filtered(rows, &filter))?;
        }
        for stage in &self.stages {
            if rows.is_empty() {
                return Ok(rows);
            }
            rows = stage.clone().apply(
                rows,
                version(stage.input)?,
                keep_indexes,
                reporter,
                workers,
            )?;
        }
        let output = self.output.clone();
        rows.map(move |rows| Ok(rows.project(&output)))
    }
}

impl Stage {
    fn apply<'a>(
        self: Arc<Self>,
        rows: Stream<'a>,
        probed: &Relation,
        keep_index: bool,
        reporter: Reporter<'a>,
        workers: Workers,
    ) -> Result<Stream<'a>> {
        let Some(seek) = &self.seek else {
            let search = self.probe.open(probed, keep_index, workers)?;
            return rows.flat_map(self.fanout, workers, move |rows, sink| {
                reporter.count(rows.len());
                let (carried, mut read) = (rows.project(&self.carried), 0);
                search.each(
                    &rows.project(&self.key).columns,
                    rows.len(),
                    &mut |probes, found| {
                        reporter.count(found.len());
                        read += found.len();
                        sink(filtered(paired(&carried, &probes, found)?, &self.filter)?)
                    },
                )?;
                if let Some(overread) = &self.overread {
                    let expected = SMALL_GROUP as usize * rows.len();
                    overread.fetch_add(read.saturating_sub(expected), Relaxed);
                }
                Ok(())
            });
        };
        let nets = seek.nets();
        // A bound that moves finds few rows, which are not worth another thread.
        let fanout = if nets && rows.may_cancel() { 1.0 } else { self.fanout };
        let search = self.probe.open_ranges(probed, keep_index, workers)?;
        let join = move |rows: Batch, sink: Sink| {
            reporter.count(rows.len());
            self.seek.iter().try_for_each(|seek| {
                seek.join(rows.clone(), &self.key, &self.carried, &search, &mut |pairs| {
                    reporter.count(pairs.len());
                    sink(filtered(pairs, &self.filter)?)
                })
            })
        };
        // Ranges cancel only within a batch.
        if nets {
            rows.flat_map_together(fanout, workers, join)
        } else {
            rows.flat_map(fanout, workers, join)
        }
    }
}

fn filtered(rows: Batch, filter: &[Expr]) -> Result<Batch> {
    if filter.is_empty() {
        return Ok(rows);
    }
    rows.take(&select(filter, &rows.columns, rows.len())?.0)
}

/// A path being built, which knows where columns are in the rows that it has joined so far.
pub(super) struct PathBuilder<'a> {
    conditions: &'a Conditions,
    filter: Vec<Expr>,
    stages: Vec<Arc<Stage>>,
    positions: Vec<usize>,
    width: usize,
    joined: Vec<bool>,
    /// The position of a column that holds each class's value.
    class_values: Vec<Option<usize>>,
    checked: Vec<bool>,
}

impl<'a> PathBuilder<'a> {
    pub fn new(conditions: &'a Conditions, first: usize) -> Self {
        let mut builder = Self {
            conditions,
            filter: Vec::new(),
            stages: Vec::new(),
            positions: vec![0; conditions.types.len()],
            width: 0,
            joined: vec![false; conditions.memberships.len()],
            class_values: vec![None; conditions.classes.len()],
            checked: vec![false; conditions.residuals.len()],
        };
        builder.filter = builder.place(first, &[]);
        builder
    }

    /// Goes on to `input`, through `probe`, whose key is the columns and classes in `links`.
    pub fn then(
        &mut self,
        input: usize,
        probe: Arc<Probe>,
        links: &[(usize, usize)],
        limits: Option<Limits>,
        could_seek: bool,
        fanout: f64,
    ) {
        let value = |&(_, class): &(usize, usize)| self.class_values[class];
        let key = links.iter().filter_map(value).collect();
        let strict = links.iter().filter(|(_, class)| !self.conditions.classes[*class].nulls_match);
        let required = strict.filter_map(value).collect();
        let seek = limits.map(|limits| {
            limits.all().for_each(|limit| self.checked[limit.residual] = true);
            Seek::new(&limits, &self.positions, required, self.still_needed())
        });
        let (earlier, filter) = (self.width, self.place(input, links));
        let mut carried = self.still_needed();
        carried.extend(Expr::columns_of(&filter));
        carried.retain(|&position| position < earlier);
        carried.sort_unstable();
        carried.dedup();
        let moved = |position: usize| {
            carried.partition_point(|&kept| kept < position) + position.saturating_sub(earlier)
        };
        let filter = filter.iter().map(|condition| condition.remap(moved)).collect();
        let values = self.class_values.iter_mut().flatten();
        for position in self.positions.iter_mut().chain(values).chain([&mut self.width]) {
            *position = moved(*position);
        }
        let overread = could_seek.then(AtomicUsize::default);
        self.stages.push(Arc::new(Stage {
            input,
            probe,
            key,
            seek,
            overread,
            carried,
            filter,
            fanout,
        }));
    }

    pub fn finish(self) -> Path {
        let output = self.conditions.output.iter().map(|&column| self.positions[column]).collect();
        Path { filter: self.filter.into(), stages: self.stages, output }
    }

    /// The positions of the columns that the output or a condition yet to be checked may read.
    fn still_needed(&self) -> Vec<usize> {
        let conditions = self.conditions;
        let unchecked =
            conditions.residuals.iter().zip(&self.checked).filter(|(_, checked)| !**checked);
        let mut columns = Expr::columns_of(unchecked.map(|(residual, _)| &residual.condition));
        columns.extend(&conditions.output);
        let is_joined = |column: &usize| self.joined[conditions.input_of(*column)];
        let classes = conditions.classes.iter().zip(&self.class_values);
        let open = classes.filter(|(class, _)| !class.columns.iter().all(is_joined));
        let positions = columns.into_iter().filter(is_joined).map(|column| self.positions[column]);
        positions.chain(open.filter_map(|(_, value)| *value)).collect()
    }

    /// Appends the columns of `input`, found through `links`, and gives the conditions now due.
    fn place(&mut self, input: usize, links: &[(usize, usize)]) -> Vec<Expr> {
        let Conditions { starts, types, classes, memberships, residuals, .. } = self.conditions;
        for column in starts[input]..starts[input + 1] {
            // A column of the key is identical to the one that found it, so the probe leaves it out.
            let link = links.iter().find(|(linked, _)| starts[input] + linked == column);
            let twin = link.and_then(|&(_, class)| self.class_values[class]);
            self.positions[column] = twin.unwrap_or(self.width);
            self.width += usize::from(twin.is_none());
        }
        self.joined[input] = true;
        let mut due = Vec::new();
        for &(class, column) in &memberships[input] {
            let position = self.positions[column];
            let value = *self.class_values[class].get_or_insert(position);
            if value != position {
                let comparison =
                    if classes[class].nulls_match { Comparison::Identical } else { Comparison::Eq };
                let operands = [value, position].map(|at| Expr::column(at, types[column].clone()));
                due.push(Expr::new(Op::Compare(comparison), operands.into(), Type::Bool));
            }
        }
        for (residual, checked) in residuals.iter().zip(&mut self.checked) {
            if !*checked && residual.inputs.iter().all(|&input| self.joined[input]) {
                *checked = true;
                due.push(residual.condition.remap(|column| self.positions[column]));
            }
        }
        due
    }
}
