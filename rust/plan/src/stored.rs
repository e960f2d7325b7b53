//! The [stored forms](everview_expr::stored) of plans, queries and tables' definitions.

use everview_expr::stored::{Json, PartReader, PartWriter, Stored, unreadable};
use everview_expr::{Error, Expr, Result, Type, Value, stored_enum, stored_struct};

use crate::canonical::fault;
use crate::size::MOST_COLUMNS;
use crate::{
    AggregateCall, AggregateFunction, Amount, Between, ColumnDefinition, Directions, Edge, Exclude,
    JoinKind, Node, Plan, Quantile, Query, Retention, Route, SortKey, TableDefinition, WindowCall,
    WindowFrame, WindowFunction,
};

stored_struct!(TableDefinition { "columns" => columns, "primary key" => primary_key, "retention" => retention });

stored_struct!(Retention { "column" => column, "microseconds" => micros });

stored_struct!(ColumnDefinition { "field" => field, "not null" => not_null, "default" => default });

stored_struct!(Query { "plan" => plan, "names" => names, "order" => order });

impl Stored for Plan {
    fn write(&self, parts: &mut PartWriter) -> Json {
        parts.part(Some(self.digest()), &|parts| self.node().write(parts))
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        parts.part(json, |json, parts| {
            let node = Some(Node::read(json, parts)?).filter(has_types).map(Self::new);
            node.filter(|plan| {
                plan.types().iter().all(Type::is_possible) && plan.width() <= 4 * MOST_COLUMNS
            })
            .ok_or_else(|| unreadable("plan", json))
        })
    }
}

/// Whether the types of its output follow from its inputs. The rest is for
/// [`Query::require_well_formed`], since workers are also sent plans that are lowered.
fn has_types(node: &Node) -> bool {
    match node {
        Node::Aggregate { input, keys, .. } => keys.iter().all(|&key| key < input.width()),
        Node::Unnest { input, lists } => *lists <= input.width(),
        Node::Union { inputs } => !inputs.is_empty(),
        Node::Repeat { input } => input.width() > 0,
        Node::Scan { columns, .. } => columns.iter().all(|column| column.ty.is_possible()),
        Node::Previous { types, .. } => types.iter().all(Type::is_possible),
        Node::Values { types, rows } => {
            let fits = |row: &Vec<Value>| row.iter().zip(types).all(|(value, ty)| value.is_of(ty));
            types.iter().all(Type::is_possible) && rows.iter().all(fits)
        }
        _ => true,
    }
}

#[doc(hidden)]
impl Query {
    /// Fails unless the builder could have given it, as far as its columns and types tell.
    pub fn require_well_formed(&self) -> Result<()> {
        let width = self.plan.width();
        let has_columns = (1..=width).contains(&self.names.len())
            && self.order.iter().all(|key| key.column < width)
            && self.plan.outer_level() == 0;
        let subplans = self.plan.subplans();
        let missing = (!has_columns).then_some("a column is missing");
        if let Some(fault) = missing.or_else(|| subplans.iter().copied().find_map(fault)) {
            return Err(malformed("query", fault));
        }
        let mut exprs = subplans.iter().flat_map(|plan| plan.node().exprs());
        match exprs.find_map(Expr::unbuildable_call) {
            Some(call) => {
                Err(malformed("query", &format!("{:.200} has the wrong types", call.display(&[]))))
            }
            None => Ok(()),
        }
    }
}

impl TableDefinition {
    /// Fails unless `CREATE TABLE` could have given it.
    pub fn require_well_formed(&self) -> Result<()> {
        let is_sound = |ColumnDefinition { field, default, .. }: &ColumnDefinition| {
            let is_constant = |it: &Expr| *it.ty() == field.ty && Expr::columns_of([it]).is_empty();
            field.ty.is_possible() && default.as_ref().is_none_or(is_constant)
        };
        let is_sound = !self.columns.is_empty()
            && self.columns.iter().all(is_sound)
            && self.primary_key.iter().all(|&column| column < self.columns.len());
        if is_sound { Ok(()) } else { Err(malformed("table", "a column is missing or unsound")) }
    }
}

fn malformed(what: &str, fault: &str) -> Error {
    Error::internal(format!("a {what} is malformed: {fault}"))
}

stored_enum!(Node {
    "scan" => Scan { name, columns },
    "values" => Values { types, rows },
    "map" => Map { input, filter, project },
    "join" => Join { inputs, on },
    "outer join" => OuterJoin { kind, left, right, on },
    "aggregate" => Aggregate { input, keys, calls },
    "top-k" => TopK { input, partition, order, offset, limit },
    "union" => Union { inputs },
    "repeat" => Repeat { input },
    "window" => Window { input, partition, order, ties, calls },
    "fixpoint" => Fixpoint { id, seed, step, distinct },
    "previous" => Previous { id, types },
    "unnest" => Unnest { input, lists },
    "exchange" => Exchange { input, route },
});

stored_enum!(Route {
    "by" => By { key },
    "subtotals" => Subtotals { keys, calls },
    "everywhere" => Everywhere,
    "first" => First { reason },
    "once" => Once { reason },
});

stored_enum!(JoinKind {
    "left" => Left,
    "full" => Full,
    "semi" => Semi,
    "anti" => Anti,
    "mark" => Mark,
});

stored_struct!(SortKey {
    "column" => column,
    "descending" => descending,
    "nulls first" => nulls_first,
});

stored_struct!(AggregateCall {
    "function" => function,
    "arguments" => args,
    "distinct" => distinct,
    "type" => ty,
});

stored_enum!(AggregateFunction {
    "count rows" => CountRows,
    "count" => Count,
    "sum" => Sum,
    "avg" => Avg,
    "avg instant" => AvgInstant,
    "product" => Product,
    "var samp" => VarSamp,
    "var pop" => VarPop,
    "moment" => Moment(power),
    "covar pop" => CovarPop,
    "bit and" => BitAnd,
    "bit or" => BitOr,
    "bit xor" => BitXor,
    "min" => Min,
    "max" => Max,
    "quantile" => Quantile(quantile),
    "first" => First(directions),
    "last" => Last(directions),
    "list" => List(directions, limit),
    "mode" => Mode { descending },
    "frequencies" => Frequencies,
    "information" => Information,
});

stored_struct!(Quantile {
    "fraction" => fraction,
    "descending" => descending,
    "between" => between,
});

stored_enum!(Between {
    "interpolated" => Interpolated,
    "covering" => Covering,
    "lower" => Lower,
    "higher" => Higher,
    "nearest" => Nearest,
});

stored_struct!(Directions { "descending" => descending, "nulls first" => nulls_first });

stored_struct!(WindowCall {
    "function" => function,
    "arguments" => args,
    "frame" => frame,
    "type" => ty,
});

stored_enum!(WindowFunction {
    "row number" => RowNumber,
    "rank" => Rank,
    "dense rank" => DenseRank,
    "percent rank" => PercentRank,
    "cume dist" => CumeDist,
    "ntile" => Ntile(buckets),
    "pick" => Pick { nth, from_end, ignore_nulls },
    "locate" => Locate { from_end },
    "aggregate" => Aggregate(function),
});

stored_struct!(WindowFrame { "start" => start, "end" => end, "exclude" => exclude });

stored_enum!(Edge {
    "unbounded" => Unbounded,
    "rows" => Rows(amount),
    "groups" => Groups(amount),
    "value" => Value { column, reach },
});

stored_enum!(Amount { "constant" => Constant(amount), "column" => Column(column) });

stored_enum!(Exclude {
    "no others" => NoOthers,
    "current row" => CurrentRow,
    "group" => Group,
    "ties" => Ties,
});
