//! Finding rows by the values of some columns. Where an index has just those, nothing is planned.

use everview_expr::{Comparison, Error, Expr, Operand, Result, Type, Value, build};
use everview_plan::{Query, builder};
use everview_store::Batch;

use crate::catalog::{Entry, folded};
use crate::data::schema_of;
use crate::draft::Draft;
use crate::{Connection, Data};

/// A column's name, and a value with its type.
type Wanted = (String, (Value, Type));

impl Connection {
    /// The rows of the table or view `name` whose columns have these `values`, NULL matching NULL.
    pub fn get(&mut self, name: &str, values: &[(String, (Value, Type))]) -> Result<Data> {
        for (column, (value, ty)) in values {
            value.require_of(ty).map_err(|it| it.context(format!("the value for \"{column}\"")))?;
        }
        self.require_rows(|| vec![(folded(name), Vec::new())])?;
        self.reading(|draft| {
            let entry = draft.snapshot.catalog.get(name)?.clone();
            match draft.search(&entry, values)? {
                Some(rows) => Data::export(schema_of(&entry.source.fields), [rows]),
                None => draft.read(&matching(&entry, values)?),
            }
        })
    }
}

impl Draft {
    /// The answer, if an index in this process gives it as it is.
    fn search(&mut self, entry: &Entry, values: &[Wanted]) -> Result<Option<Batch>> {
        let indexes = entry.searchable().iter().filter(|it| it.columns().len() == values.len());
        let mut usable = indexes.filter_map(|index| {
            let key = index.columns().iter().map(|column| {
                let is_its =
                    |(name, _): &&Wanted| *name == column.name || folded(name) == column.name;
                let (_, (value, ty)) = values.iter().find(is_its)?;
                is_already(value, ty, &column.ty).then(|| value.clone())
            });
            Some((index, key.collect::<Option<Vec<_>>>()?))
        });
        let Some((index, key)) = usable.next() else { return Ok(None) };
        let stored = self.current_rows(&entry.key)?;
        let Some(stored) = stored.local() else { return Ok(None) };
        let mut rows = index.get(stored, &key, self.workers)?;
        let width = entry.source.fields.len();
        let needs_sorting = rows.len() > 1 && entry.stored.len() > width;
        rows.columns.truncate(width);
        (!needs_sorting).then(|| rows.expanded()).transpose()
    }
}

/// Whether `value`, of type `own`, needs no conversion to be one of type `ty`.
fn is_already(value: &Value, own: &Type, ty: &Type) -> bool {
    match value {
        Value::Null => true,
        Value::Int(number) if own.is_integer() && ty.is_integer() => {
            ty.range().is_some_and(|(least, greatest)| (least..=greatest).contains(number))
        }
        _ => own == ty,
    }
}

fn matching(entry: &Entry, values: &[Wanted]) -> Result<Query> {
    let (mut query, fields) = (entry.scan(), &entry.source.fields);
    for (name, (value, ty)) in values {
        let key = folded(name);
        let Some(at) = entry.stored[..fields.len()].iter().position(|it| it.name == key) else {
            let (kind, of) = (entry.kind(), &entry.source.name);
            let error = Error::plan(format!("{kind} \"{of}\" has no column \"{name}\""));
            return Err(error.suggesting(name, fields.iter().map(|field| &*field.name)));
        };
        let column = query.plan.column(at).into();
        let given = Operand { expr: Expr::literal(value.clone(), ty.clone()), literal: true };
        let test = match value {
            Value::Null => build::is_null(column)?,
            _ => build::compare(Comparison::Eq, column, given)?,
        };
        query.plan = builder::filter(query.plan, test)?;
    }
    Ok(query)
}
