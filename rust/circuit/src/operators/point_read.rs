//! Spares a filter the scan of its table when it lists the values of the whole primary key.

use everview_expr::{Comparison, Expr, Field, Op, Result, Type, Value, array_of};
use everview_store::Batch;
use foldhash::HashMap;

use crate::graph::NodeId;
use crate::operator::Fill;

pub(crate) struct PointRead {
    table: NodeId,
    scanned: Vec<String>,
    /// The values that the filter allows in each of some columns.
    allowed: HashMap<String, Vec<Value>>,
}

impl PointRead {
    /// `None` unless `filter`, which reads the `columns` of `table`, lists the values of one.
    pub fn new(table: NodeId, columns: &[Field], filter: &[Expr]) -> Option<Self> {
        let listed = |conjunct: &Expr| {
            let (column, constants) = match (conjunct.op(), conjunct.args()) {
                (Op::Compare(Comparison::Eq), args @ [_, column])
                    if column.as_column().is_some() =>
                {
                    (column, &args[..1])
                }
                (Op::Compare(Comparison::Eq) | Op::InList, [column, constants @ ..]) => {
                    (column, constants)
                }
                _ => return None,
            };
            let values = constants.iter().map(|constant| constant.as_literal().cloned());
            Some((columns[column.as_column()?].name.clone(), values.collect::<Option<_>>()?))
        };
        let allowed: HashMap<String, Vec<Value>> = filter.iter().filter_map(listed).collect();
        let scanned = columns.iter().map(|column| column.name.clone()).collect();
        (!allowed.is_empty()).then_some(Self { table, scanned, allowed })
    }

    /// The only rows that can pass, or `None` if a scan is needed or would read fewer.
    pub fn candidates(&self, fill: &mut dyn Fill) -> Result<Option<Batch>> {
        let rows = fill.relation(self.table)?;
        let allowed =
            |column: usize| Some((column, self.allowed.get(&rows.fields()[column].name)?));
        let lists = Expr::columns_of(rows.unique_key()).into_iter().map(allowed);
        let Some(lists) = lists.collect::<Option<Vec<_>>>().filter(|lists| !lists.is_empty())
        else {
            return Ok(None);
        };
        let count =
            lists.iter().fold(1, |count: usize, (_, values)| count.saturating_mul(values.len()));
        if count > rows.entries() {
            return Ok(None);
        }
        // Every combination of the values, in rows whose other columns the key never reads.
        let mut keys = vec![array_of(&Type::Null, &vec![Value::Null; count]); rows.fields().len()];
        let mut stride = 1;
        for (column, values) in lists {
            let combined: Vec<Value> =
                (0..count).map(|row| values[row / stride % values.len()].clone()).collect();
            keys[column] = array_of(&rows.fields()[column].ty, &combined);
            stride *= values.len();
        }
        let keys =
            Batch::ones(rows.identity_of(&Batch::ones(keys, count))?, count).consolidated()?;
        let found = rows.find(&keys.columns, keys.len(), fill.workers())?;
        Ok(Some(rows.gather(&found, &rows.positions(&self.scanned)?)?.1))
    }
}
