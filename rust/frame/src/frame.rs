//! The frame, and the operations that work row by row. All of them keep its order.

use std::collections::{HashMap, HashSet};

use everview_expr::{
    Comparison, Error, Expr, Field, Op, Operand, Result, Type, Value, build, conjuncts, constant,
};
use everview_plan::builder::{self, Ordering};
use everview_plan::{Catalog, Plan, Query, SortKey};
use everview_sql::{Parameters, Statement};

use crate::Term;
use crate::resolve::Resolver;
use crate::scope::{Named, Scope};

/// A lazy query with dataframe methods. Each checks its names and types at once.
#[derive(Clone, Debug)]
pub struct Frame(pub Query);

impl Frame {
    /// Plans `text`, which must be exactly one query.
    pub fn from_sql(text: &str, catalog: &dyn Catalog) -> Result<Self> {
        let bound = everview_sql::parse(text).and_then(|parsed| match parsed.as_slice() {
            [only] => everview_sql::bind(only, catalog, &Parameters::None).map(Some),
            _ => Ok(None),
        });
        match bound.map_err(|error| error.in_source(text))? {
            Some(Statement::Query(query)) => Ok(Self(query)),
            _ => Err(Error::plan("the SQL must be a single query")),
        }
    }

    /// Computes columns. If no term reads a column outside an aggregate, there is one row.
    pub fn select(&self, terms: &[Term]) -> Result<Self> {
        let scope = self.scope();
        let resolver = self.resolver(&scope);
        if !terms.iter().any(|term| resolver.varies_by_row(term)) {
            return self.aggregate(&[], terms, false);
        }
        let (plan, columns) = self.resolve(&scope, terms)?;
        Self::projected(plan, columns, &self.0.order)
    }

    /// Adds columns, or replaces those of the same names.
    pub fn with_columns(&self, terms: &[Term]) -> Result<Self> {
        let scope = self.scope();
        let (plan, added) = self.resolve(&scope, terms)?;
        require_distinct_names(&added)?;
        let mut columns = scope.columns();
        for column in added {
            match scope.find(&column.name) {
                Some(position) => columns[position] = column,
                None => columns.push(column),
            }
        }
        Self::projected(plan, columns, &self.0.order)
    }

    /// Keeps the rows on which `condition` is true.
    pub fn filter(&self, condition: &Term) -> Result<Self> {
        let scope = self.scope();
        let (plan, conditions) = self.resolve(&scope, std::slice::from_ref(condition))?;
        let plan =
            builder::filter(plan, with_masks_apart(all_of(conditions)?, self.0.plan.width())?)?;
        if plan.width() == self.0.plan.width() {
            return Ok(self.with_plan(plan));
        }
        Self::projected(plan, scope.columns(), &self.0.order)
    }

    /// Removes columns. Unless `strict`, unknown names are ignored.
    pub fn drop(&self, names: &[String], strict: bool) -> Result<Self> {
        let scope = self.scope();
        let mut columns: Vec<_> = scope.columns().into_iter().map(Some).collect();
        for name in names.iter().filter(|name| strict || scope.find(name).is_some()) {
            columns[scope.position(name)?] = None;
        }
        Self::projected(self.0.plan.clone(), columns.into_iter().flatten().collect(), &self.0.order)
    }

    /// Gives columns new names. Unless `strict`, unknown ones are ignored.
    pub fn rename(&self, names: &[(String, String)], strict: bool) -> Result<Self> {
        let scope = self.scope();
        let mut columns = scope.columns();
        for (old, new) in names.iter().filter(|(old, _)| strict || scope.find(old).is_some()) {
            columns[scope.position(old)?].name.clone_from(new);
        }
        require_distinct_names(&columns)?;
        let names = columns.into_iter().map(|column| column.name).collect();
        Ok(Self(Query::new(self.0.plan.clone(), names, self.0.order.clone())))
    }

    /// Puts a constant in the place of NULL, in the columns of its type or, for a number, in all
    /// numeric ones.
    pub fn fill_null(&self, value: Value, ty: Type) -> Result<Self> {
        if value == Value::Null {
            return Err(Error::plan("fill_null needs a value"));
        }
        let mut fields = self.0.fields();
        fields.retain(|field| field.ty == ty || field.ty.is_numeric() && ty.is_numeric());
        let columns = Term::columns(Some(fields.into_iter().map(|field| field.name).collect()));
        self.with_columns(&[Term::call("coalesce", vec![columns, Term::literal(value, ty)])?])
    }

    /// What an update of this table does: for each row on which `condition` is true, its old
    /// columns and then its new ones. Expressions are converted as in SQL's `UPDATE`.
    pub fn assignments(&self, condition: &Term, values: &[(String, Term)]) -> Result<Self> {
        if values.is_empty() {
            return Err(Error::plan("an update needs at least one column to set"));
        }
        let scope = self.scope();
        let (mut new, mut assigned) = (scope.columns(), HashSet::new());
        for (name, term) in values {
            let position = scope.position(name)?;
            let resolved = scope.scalars(std::slice::from_ref(term), "an update")?;
            let ([Named { value, .. }], true) = (resolved.as_slice(), assigned.insert(position))
            else {
                return Err(Error::plan(format!("column \"{name}\" must be given one value")));
            };
            new[position].value = assigned_value(value, &scope.fields[position])?.into();
        }
        let columns = scope.columns().into_iter().chain(new).collect();
        Self::projected(self.filter(condition)?.0.plan, columns, &[])
    }

    pub(crate) fn scope(&self) -> Scope {
        Scope::new(self.0.fields(), self.0.plan.columns())
    }

    /// The same names and order over a plan with the same columns.
    pub(crate) fn with_plan(&self, plan: Plan) -> Self {
        Self(Query { plan, names: self.0.names.clone(), order: self.0.order.clone() })
    }

    /// The plan without the columns that only the order needs.
    pub(crate) fn visible(&self) -> Result<Plan> {
        let Query { plan, names, .. } = &self.0;
        if plan.width() == names.len() {
            return Ok(plan.clone());
        }
        builder::project(plan.clone(), (0..names.len()).map(|index| plan.column(index)).collect())
    }

    pub(crate) fn ordering(&self) -> Vec<Ordering> {
        builder::orderings(&self.0.plan, &self.0.order)
    }

    pub(crate) fn resolver<'a>(&self, scope: &'a Scope) -> Resolver<'a> {
        Resolver::new(scope, self.0.plan.width(), self.ordering())
    }

    /// Resolves terms, and gives the plan whose columns they read.
    pub(crate) fn resolve(&self, scope: &Scope, terms: &[Term]) -> Result<(Plan, Vec<Named>)> {
        let mut resolver = self.resolver(scope);
        let columns = resolver.per_row(terms)?;
        Ok((resolver.derived.appended_to(self.0.plan.clone())?, columns))
    }

    /// Shows `columns` of `input`, and hides behind them those that `order` still needs.
    pub(crate) fn projected(input: Plan, columns: Vec<Named>, order: &[SortKey]) -> Result<Self> {
        let order = order.iter().map(|key| (input.column(key.column), *key)).collect();
        Self::ordered(input, columns, order)
    }

    /// Like [`Self::projected`], with an expression in the place of each key's column.
    pub(crate) fn ordered(
        input: Plan,
        columns: Vec<Named>,
        order: Vec<(Expr, SortKey)>,
    ) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::plan("a frame needs at least one column"));
        }
        let (names, mut exprs): (Vec<_>, Vec<_>) =
            columns.into_iter().map(|column| (column.name, column.value.expr)).unzip();
        let mut positions = HashMap::new();
        if !order.is_empty() {
            positions.extend(exprs.iter().enumerate().rev().map(|(at, expr)| (expr.digest(), at)));
        }
        let order = order.into_iter().map(|(expr, key)| {
            let column = *positions.entry(expr.digest()).or_insert_with(|| {
                exprs.push(expr);
                exprs.len() - 1
            });
            SortKey { column, ..key }
        });
        let order = order.collect();
        Ok(Self(Query::new(builder::project(input, exprs)?, names, order)))
    }
}

/// A constant is data on its way in, which a cast must not change.
fn assigned_value(value: &Operand, column: &Field) -> Result<Expr> {
    let converted = build::cast(value.expr.clone(), &column.ty)?;
    let rounds =
        value.ty().is_numeric() || matches!(value.ty(), Type::Timestamp | Type::TimestampTz);
    if value.literal && rounds && !column.ty.is_float() && column.ty != Type::Text {
        let back = build::cast(converted.clone(), value.ty())?;
        let changed = build::compare(Comparison::Distinct, back.into(), value.clone())?;
        if constant(&changed)? == Value::Bool(true) {
            let (Field { name, ty, .. }, value) = (column, value.expr.display(&[]));
            return Err(Error::data(format!(
                "{value} does not fit column \"{name}\", which is {ty}"
            )));
        }
    }
    Ok(converted)
}

/// Rewrites `CASE WHEN known THEN rank END <= 3` as `known AND rank <= 3`, in which the planner
/// sees a top-k. The columns from `derived` on are windows.
fn with_masks_apart(condition: Expr, derived: usize) -> Result<Expr> {
    let mut tests: Vec<Operand> = Vec::new();
    for mut test in conjuncts(&condition) {
        if matches!(test.op(), Op::Compare(comparison) if comparison.is_strict()) {
            let mut sides = test.args().to_vec();
            for side in &mut sides {
                if let (Op::Case, [known, window, otherwise]) = (side.op(), side.args())
                    && window.as_column().is_some_and(|column| column >= derived)
                    && otherwise.as_literal() == Some(&Value::Null)
                {
                    tests.push(known.clone().into());
                    *side = window.clone();
                }
            }
            test = Expr::new(test.op().clone(), sides, Type::Bool);
        }
        tests.push(test.into());
    }
    build::and(tests)
}

pub(crate) fn all_of(conditions: Vec<Named>) -> Result<Expr> {
    build::and(conditions.into_iter().map(|named| named.value).collect::<Vec<Operand>>())
}

pub(crate) fn require_distinct_names(columns: &[Named]) -> Result<()> {
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(column.name.to_lowercase())) {
        Some(Named { name, .. }) => Err(Error::plan(format!("two columns are called \"{name}\""))),
        None => Ok(()),
    }
}
