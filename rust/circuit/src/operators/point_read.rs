//! Spares a filter the scan of its table or view, when an index can find the rows that may pass.
//!
//! The filter is still applied to what is found. A search that finds a large share of the rows is
//! given up for a scan, which reads them faster.

use std::sync::Arc;

use everview_expr::{Comparison, Expr, Field, Op, Result, Value, array_of, project};
use everview_store::{Batch, Bound, IndexKey, Matches, RangeLookup, Relation};
use foldhash::HashMap;

use crate::graph::NodeId;
use crate::index::Index;
use crate::operator::Fill;

/// What a filter requires of one column.
#[derive(Default)]
struct Limits {
    /// The only values that can pass.
    values: Option<Vec<Value>>,
    /// The least and the greatest that can, each with whether it is itself left out.
    bounds: [Option<(Value, bool)>; 2],
}

/// One way to use an index: its first `listed` columns have values, and the next may have bounds.
#[derive(Clone)]
struct Search {
    index: Arc<Index>,
    listed: usize,
    is_range: bool,
}

pub(crate) struct PointRead {
    table: NodeId,
    scanned: Vec<String>,
    limits: HashMap<String, Limits>,
    search: Option<Search>,
}

impl PointRead {
    /// `None` unless `filter`, which reads the `columns` of `table`, limits the values of one.
    pub fn new(
        table: NodeId,
        columns: &[Field],
        filter: &[Expr],
        indexes: &[Arc<Index>],
    ) -> Option<Self> {
        let mut limits: HashMap<String, Limits> = HashMap::default();
        for conjunct in filter {
            let Some((column, op, constants)) = test_of_column(conjunct) else { continue };
            let limits = limits.entry(columns[column].name.clone()).or_default();
            let bound = |strict| constants.first().map(|value| (value.clone(), op == strict));
            match op {
                Comparison::Gt | Comparison::GtEq => limits.bounds[0] = bound(Comparison::Gt),
                Comparison::Lt | Comparison::LtEq => limits.bounds[1] = bound(Comparison::Lt),
                _ => limits.values = Some(constants),
            }
        }
        let scanned = columns.iter().map(|column| column.name.clone()).collect();
        let mut read = Self { table, scanned, limits, search: None };
        read.search = indexes.iter().filter_map(|index| read.search_of(index)).max_by_key(|it| {
            let is_whole = it.listed == it.index.columns().len();
            (is_whole && it.index.is_unique(), it.listed, it.is_range, is_whole)
        });
        (!read.limits.is_empty()).then_some(read)
    }

    fn search_of(&self, index: &Arc<Index>) -> Option<Search> {
        let mut limits = index.columns().iter().map(|column| self.limits.get(&column.name));
        let has_values = |limits: &Option<&Limits>| limits.is_some_and(|it| it.values.is_some());
        let listed = limits.clone().take_while(has_values).count();
        let is_range = limits.nth(listed).flatten().is_some();
        let is_part = index.is_declared() && (listed > 0 || is_range);
        (is_part || listed == index.columns().len()).then(|| Search {
            index: index.clone(),
            listed,
            is_range,
        })
    }

    /// What `explain` says of it.
    pub fn note(&self) -> Option<String> {
        let Search { index, is_range, .. } = self.search.as_ref()?;
        Some(format!("{} {index}", if *is_range { "reads a range of" } else { "reads through" }))
    }

    /// The only rows that can pass, or `None` if a scan is needed or would be faster.
    pub fn candidates(&self, fill: &mut dyn Fill) -> Result<Option<Batch>> {
        let (rows, workers) = (fill.relation(self.table)?, fill.workers());
        // A backfill is told of no index, but rows know their own key.
        let by_key = || self.search_of(&Arc::new(Index::primary_key(&rows)?));
        let Some(search) = self.search.clone().or_else(by_key) else { return Ok(None) };
        let Some(keys) = self.keys(&search, rows.entries().max(1))? else { return Ok(None) };
        let most = (rows.entries() / 4).max(keys.len()).max(64);
        let (mut found, mut count) = (Vec::new(), 0);
        let mut take = |matches: Matches| {
            count += matches.probes.len();
            found.push(matches);
            if count <= most { Ok(()) } else { Err(everview_expr::Error::limit("too many rows")) }
        };
        let outcome = match search.is_range {
            true => self.each_in_range(&search, &rows, &keys, workers, &mut take),
            false => {
                let key = search.index.by_first(search.listed);
                rows.lookup(&key, true, workers)?.each(&keys.columns, keys.len(), &mut take)
            }
        };
        if count > most {
            return Ok(None);
        }
        outcome?;
        search.index.count_search(count);
        Ok(Some(rows.gather(&found, &rows.positions(&self.scanned)?)?.1))
    }

    /// Every combination of the listed values, unless there are more than `most`.
    fn keys(&self, search: &Search, most: usize) -> Result<Option<Batch>> {
        let columns = &search.index.columns()[..search.listed];
        let lists = columns.iter().filter_map(|column| self.limits[&column.name].values.as_ref());
        let count = lists.clone().fold(1, |count: usize, list| count.saturating_mul(list.len()));
        if count > most {
            return Ok(None);
        }
        let (mut keys, mut stride) = (Vec::new(), 1);
        for (column, list) in columns.iter().zip(lists) {
            let combined = (0..count).map(|row| list[row / stride % list.len()].clone());
            keys.push(array_of(&column.ty, &Vec::from_iter(combined)));
            stride *= list.len();
        }
        let keys = Batch::ones(search.index.keys_of(keys, count)?, count);
        (if count > 1 { keys.consolidated() } else { Ok(keys) }).map(Some)
    }

    fn each_in_range(
        &self,
        search: &Search,
        rows: &Relation,
        keys: &Batch,
        workers: everview_store::Workers,
        found: &mut dyn FnMut(Matches) -> Result<()>,
    ) -> Result<()> {
        let column = &search.index.columns()[search.listed];
        let repeated = |(value, strict): &(Value, bool)| {
            let value = Expr::literal(value.clone(), column.ty.clone()).normalized();
            project(&[value], &[], keys.len()).map(|(mut values, _)| (values.remove(0), *strict))
        };
        let [lower, upper] =
            self.limits[&column.name].bounds.each_ref().map(|it| it.as_ref().map(repeated));
        let bounds = [lower.transpose()?, upper.transpose()?, None];
        let bounds = bounds
            .each_ref()
            .map(|it| it.as_ref().map(|(values, strict)| Bound { values, strict: *strict }));
        let key: Arc<IndexKey> = search.index.in_order_after(search.listed);
        let lookup = RangeLookup::open(rows, &key, true, workers)?;
        lookup.each(&lookup.ranges(keys, bounds, false)?, found)
    }
}

/// The column that `conjunct` compares with constants, how, and with which.
fn test_of_column(conjunct: &Expr) -> Option<(usize, Comparison, Vec<Value>)> {
    use Comparison::{Distinct, Eq, Identical, NotEq};
    let (op, column, constants) = match (conjunct.op(), conjunct.args()) {
        (Op::Column(column), _) => return Some((*column, Eq, vec![Value::Bool(true)])),
        (Op::Not, [column]) => return Some((column.as_column()?, Eq, vec![Value::Bool(false)])),
        (Op::IsNull, [column]) => return Some((column.as_column()?, Eq, vec![Value::Null])),
        (Op::Compare(NotEq | Distinct | Identical), _) => return None,
        (Op::Compare(op), args @ [_, column]) if column.as_column().is_some() => {
            (op.swapped(), column, &args[..1])
        }
        (Op::Compare(op), [column, constants @ ..]) => (*op, column, constants),
        (Op::InList, [column, constants @ ..]) => (Eq, column, constants),
        _ => return None,
    };
    let values = constants.iter().map(|constant| constant.as_literal().cloned());
    Some((column.as_column()?, op, values.collect::<Option<_>>()?))
}
