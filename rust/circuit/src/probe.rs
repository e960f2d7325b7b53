//! The input of a join as something to search: stored rows, seen through a filter and a projection.
//!
//! A table or view is searched where it lies, through an index that holds only the rows that pass
//! the filter. Any other input is stored first. Rows on which an expression fails are passed over
//! here; the operator that computes the input's changes reports them.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use everview_expr::{Expr, Field, Op, Result, Type, project, select};
use everview_store::{
    Batch, IndexKey, Lookup, Matches, RangeLookup, Ranges, Relation, Workers, take_all,
};

use crate::graph::NodeId;
use crate::operators::Projection;

pub(crate) struct Indexed {
    /// The node whose state holds the rows.
    pub store: NodeId,
    /// The stored columns that `filter` and `project` read.
    names: Vec<String>,
    filter: Vec<Expr>,
    project: Vec<Expr>,
}

/// A column of a join's input that is searched by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct KeyColumn {
    pub column: usize,
    pub nulls_match: bool,
}

/// What an index is in order of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct OrderedBy {
    /// A column, and whether a NULL in it is in every range.
    pub value: (usize, bool),
    /// A second column, whether it reaches downwards, and whether a NULL in it reaches everything.
    pub reach: Option<(usize, bool, bool)>,
}

impl Indexed {
    pub fn new(store: NodeId, fields: &[Field], filter: Vec<Expr>, project: Vec<Expr>) -> Self {
        Self {
            store,
            names: fields.iter().map(|field| field.name.clone()).collect(),
            filter,
            project,
        }
    }

    pub fn width(&self) -> usize {
        self.project.len()
    }

    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.project.iter().map(Expr::ty)
    }

    pub fn is_filtered(&self) -> bool {
        !self.filter.is_empty()
    }

    /// The output columns that make up the unique key of `rows`, in its order, if all are there.
    pub fn unique_columns(&self, rows: &Relation) -> Result<Option<Vec<usize>>> {
        let positions = rows.positions(&self.names)?;
        let stored: Vec<Expr> =
            self.project.iter().map(|expr| expr.remap(|c| positions[c])).collect();
        let find = |part| stored.iter().position(|expr| expr == part);
        Ok(rows
            .unique_key()
            .iter()
            .map(find)
            .collect::<Option<Vec<_>>>()
            .filter(|key| !key.is_empty()))
    }

    /// The output for a sample of `rows` before filtering, and how many of those pass the filter.
    pub fn sample(&self, rows: &Relation, size: usize) -> Result<Option<(Batch, usize)>> {
        let Some(sample) = Batch::concat(rows.sample(size, &rows.positions(&self.names)?)?)? else {
            return Ok(None);
        };
        let (passed, _) = select(&self.filter, &sample.columns, sample.len())?;
        let (columns, _) = project(&self.project, &sample.columns, sample.len())?;
        Ok(Some((Batch::new(columns, sample.weights), passed.len())))
    }

    /// The way to search by `key` and then, if the index is `ordered`, by ranges. It gives
    /// the columns that are `wanted`.
    pub fn probe(
        &self,
        key: &[KeyColumn],
        ordered: Option<OrderedBy>,
        wanted: impl Fn(usize) -> bool,
    ) -> Probe {
        let exprs: Vec<Expr> = key.iter().map(|key| self.project[key.column].clone()).collect();
        let index = match ordered {
            None => IndexKey::new(&self.names, &self.filter, &exprs),
            Some(OrderedBy { value: (value, null_values_pass), reach }) => {
                let required =
                    reach.filter(|(.., nulls_pass)| !nulls_pass).map(|(column, ..)| column);
                let not_null = |column: usize| {
                    let is_null =
                        Expr::new(Op::IsNull, vec![self.project[column].clone()], Type::Bool);
                    Expr::new(Op::Not, vec![is_null], Type::Bool)
                };
                let filter = self.filter.iter().cloned().chain(
                    required.into_iter().chain((!null_values_pass).then_some(value)).map(not_null),
                );
                let reach = reach.map(|(column, downwards, _)| (&self.project[column], downwards));
                IndexKey::ordered(
                    &self.names,
                    &filter.collect::<Vec<_>>(),
                    &exprs,
                    &self.project[value],
                    reach,
                )
            }
        };
        let wanted = (0..self.width()).filter(|&column| wanted(column));
        let projection =
            Projection::new(&Vec::from_iter(wanted.map(|it| self.project[it].clone())));
        Probe {
            store: self.store,
            index: Arc::new(index),
            nulls_match: key.iter().map(|key| key.nulls_match).collect(),
            gathered: projection
                .columns()
                .iter()
                .map(|&column| self.names[column].clone())
                .collect(),
            projection,
        }
    }
}

/// One way to search an input.
pub(crate) struct Probe {
    pub store: NodeId,
    pub index: Arc<IndexKey>,
    nulls_match: Vec<bool>,
    gathered: Vec<String>,
    projection: Projection,
}

impl Probe {
    /// Builds what `rows` lacks of the index.
    pub fn build_index(&self, rows: &Relation, workers: Workers) -> Result<()> {
        rows.build_index(&self.index, workers)
    }

    /// Like [`open`](Self::open), for an ordered index.
    pub fn open_ranges(
        self: &Arc<Self>,
        rows: &Relation,
        keep: bool,
        workers: Workers,
    ) -> Result<RangeSearch> {
        let lookup = RangeLookup::open(rows, &self.index, keep, workers)?;
        Ok(RangeSearch { probe: self.clone(), lookup, columns: rows.positions(&self.gathered)? })
    }

    /// The input's rows for the `gathered` ones that `probes` found, less any that fail.
    fn output(&self, mut probes: Vec<u32>, gathered: Batch) -> Result<(Vec<u32>, Batch)> {
        let (rows, failures) = self.projection.apply_to_gathered(gathered)?;
        if !failures.is_empty() {
            let (mut row, mut failed) = (0, failures.iter().map(|failure| failure.row).peekable());
            probes.retain(|_| {
                row += 1;
                failed.next_if_eq(&(row - 1)).is_none()
            });
        }
        Ok((probes, rows))
    }

    /// Prepares to search one version of the stored rows, building its index if need be.
    pub fn open(self: &Arc<Self>, rows: &Relation, keep: bool, workers: Workers) -> Result<Search> {
        let lookup = rows.lookup(&self.index, keep, workers)?;
        Ok(Search { probe: self.clone(), lookup, columns: rows.positions(&self.gathered)? })
    }
}

/// A [`Probe`] of one version.
pub(crate) struct Search {
    probe: Arc<Probe>,
    lookup: Lookup,
    columns: Vec<usize>,
}

impl Search {
    /// Passes `found` the rows that have one of the `count` `keys`, and which key each has.
    pub fn each(
        &self,
        keys: &[ArrayRef],
        count: usize,
        found: &mut dyn FnMut(Vec<u32>, Batch) -> Result<()>,
    ) -> Result<()> {
        let Some(usable) = self.usable(keys) else {
            return self.lookup.each(keys, count, &mut |matches| {
                let (probes, rows) = self.output(matches)?;
                found(probes, rows)
            });
        };
        self.each(&take_all(keys, &usable)?, usable.len(), &mut |probes, rows| {
            found(probes.iter().map(|&probe| usable[probe as usize]).collect(), rows)
        })
    }

    /// Whether any row has each of the `count` `keys`.
    pub fn exists(&self, keys: &[ArrayRef], count: usize) -> Result<Vec<bool>> {
        let mut exists =
            self.lookup.exists(keys, count, &|matches| match self.probe.projection.can_fail() {
                true => Ok(self.output(matches)?.0),
                false => Ok(matches.probes),
            })?;
        if let Some(valid) = self.validity(keys) {
            exists.iter_mut().zip(&valid).for_each(|(exists, valid)| *exists &= valid);
        }
        Ok(exists)
    }

    /// Which keys have no NULL where NULL matches nothing, unless that is all of them.
    fn validity(&self, keys: &[ArrayRef]) -> Option<NullBuffer> {
        let strict = keys.iter().zip(&self.probe.nulls_match).filter(|(_, matches)| !**matches);
        let nulls =
            strict.filter_map(|(key, _)| key.logical_nulls()).filter(|n| n.null_count() > 0);
        nulls.reduce(|all, nulls| NullBuffer::new(all.inner() & nulls.inner()))
    }

    fn usable(&self, keys: &[ArrayRef]) -> Option<Vec<u32>> {
        Some(self.validity(keys)?.inner().set_indices_u32().collect())
    }

    fn output(&self, matches: Matches) -> Result<(Vec<u32>, Batch)> {
        let gathered = self.lookup.gather(&matches, &self.columns)?;
        self.probe.output(matches.probes, gathered)
    }
}

/// A [`Probe`] of one version's ordered index.
pub(crate) struct RangeSearch {
    probe: Arc<Probe>,
    pub lookup: RangeLookup,
    columns: Vec<usize>,
}

impl RangeSearch {
    /// Passes `found` the rows in `ranges`, and which search found each.
    pub fn each(
        &self,
        ranges: &Ranges,
        found: &mut dyn FnMut(Vec<u32>, Batch) -> Result<()>,
    ) -> Result<()> {
        self.lookup.each(ranges, &mut |matches| {
            let gathered = self.lookup.gather(&matches, &self.columns)?;
            let (probes, rows) = self.probe.output(matches.probes, gathered)?;
            found(probes, rows)
        })
    }
}
