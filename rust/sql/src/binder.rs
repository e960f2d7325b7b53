//! The state of binding one statement, and the resolution of column names across nested queries.
//!
//! Each enclosing query has a [`Frame`]. An expression is bound over its frame's *slots*: first the
//! columns of the `FROM` clause, then one for each aggregate, window function or subquery met so
//! far. Binding therefore builds no plan; a [`Stage`](crate::stage::Stage) later computes the slots.

use std::collections::{HashMap, HashSet};

use everview_expr::{Digest, Error, Expr, Op, Operand, Result, Type, Value, build};
use everview_plan::Catalog;
use everview_plan::builder::{Aggregation, Subquery, Windowing};
use sqlparser::ast::{self, Ident};

use crate::columns::Repetition;
use crate::ctes::Cte;
use crate::rewrites::numbered;
use crate::scope::{Scope, unknown_column, unknown_table};
use crate::syntax::{Placed, is_default_schema, key, object};

pub(crate) struct Binder<'a> {
    pub catalog: &'a dyn Catalog,
    pub parameters: HashMap<String, (Value, Type)>,
    /// What stands for those parameters whose values come later.
    pub parameter_slots: HashMap<String, Expr>,
    /// The enclosing queries, outermost first. A frame's level is its index plus one.
    pub frames: Vec<Frame>,
    /// The visible `WITH` queries, innermost last.
    pub ctes: Vec<Cte>,
    /// How many recursive steps enclose what is being bound.
    pub recursions: usize,
    /// How many expressions enclose the one being bound.
    pub depth: usize,
    /// Whether it has used what may change while the catalog does not: a function of the user's,
    /// or a file.
    pub reaches_outside: bool,
}

/// What the expressions of one query can name, and what they have asked to have computed.
#[derive(Default)]
pub(crate) struct Frame {
    pub scope: Scope,
    /// The number of input columns. Slot `width + i` is `slots[i]`.
    pub width: usize,
    pub slots: Vec<Slot>,
    known_slots: HashMap<Digest, usize>,
    /// The select list's aliases so far, by key.
    pub aliases: HashMap<String, Operand>,
    /// In `HAVING`, the group keys: an alias there beats a column that is not one of them.
    pub having_keys: Option<HashSet<Expr>>,
    /// In `PIVOT`, the conditions on the rows that the present column aggregates.
    pub aggregate_filter: Vec<Operand>,
    /// The element and position that each enclosing lambda names, outermost first.
    pub lambdas: Vec<Vec<(String, Expr)>>,
    /// Present where `COLUMNS` is allowed.
    pub repetition: Option<Repetition>,
    /// The slots that nested queries have read, in order.
    pub correlated: Vec<Expr>,
}

/// A value that takes more than a scalar expression over the input to compute.
pub(crate) enum Slot {
    Aggregate(Aggregation),
    Window(Box<Windowing>, Type),
    /// The element of this list that `unnest` gives a row.
    Element(Expr),
    /// The arguments of `grouping()`.
    Grouping(Vec<Expr>),
    /// `reads` are the slots that its plan refers to.
    Subquery {
        subquery: Subquery,
        reads: Vec<Expr>,
    },
    /// An alias that a nested query refers to.
    Alias(Expr),
}

impl Frame {
    pub fn new(scope: Scope, width: usize) -> Self {
        Self { scope, width, ..Self::default() }
    }

    /// A reference to `slot`, which is shared with any other that has the same `digest`.
    pub fn slot(&mut self, digest: Digest, slot: Slot, ty: Type) -> Expr {
        let index = self.known_slots.entry(digest).or_insert_with(|| {
            self.slots.push(slot);
            self.width + self.slots.len() - 1
        });
        Expr::column(*index, ty)
    }

    /// The slots that slot `index` is computed from row by row, or nothing if it is not so computed.
    pub fn inputs(&self, index: usize) -> Option<Vec<usize>> {
        let slots = match &self.slots[index.checked_sub(self.width)?] {
            Slot::Aggregate(_) | Slot::Grouping(_) | Slot::Window(..) | Slot::Element(_) => {
                return None;
            }
            Slot::Alias(expr) => Expr::columns_of([expr]),
            Slot::Subquery { subquery: Subquery::Any { operands, .. }, reads } => {
                Expr::columns_of(operands.iter().map(|operand| &operand.expr).chain(reads))
            }
            Slot::Subquery { reads, .. } => Expr::columns_of(reads),
        };
        Some(slots.into_iter().collect())
    }

    /// The input columns and aggregates that `slots` depend on, however indirectly.
    pub fn leaves(&self, slots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let (mut pending, mut seen, mut leaves) =
            (Vec::from_iter(slots), HashSet::new(), Vec::new());
        while let Some(index) = pending.pop() {
            if seen.insert(index) {
                match self.inputs(index) {
                    Some(inputs) => pending.extend(inputs),
                    None => leaves.push(index),
                }
            }
        }
        leaves
    }

    /// The column that the longest possible start of `parts` names, and the parts left over.
    fn resolve<'p>(&self, parts: &'p [Ident]) -> Result<Option<(Operand, &'p [Ident])>> {
        const MAX_QUALIFIERS: usize = 3;
        for at in (0..parts.len().min(MAX_QUALIFIERS + 1)).rev() {
            let table = match parts[..at].split_last() {
                Some((_, schema)) if !is_default_schema(schema) => continue,
                found => found.map(|(table, _)| key(&table.value)),
            };
            if let Some(found) = self.lookup(table.as_deref(), &parts[at])? {
                return Ok(Some((found, &parts[at + 1..])));
            }
        }
        Ok(None)
    }

    fn lookup(&self, table: Option<&str>, name: &Ident) -> Result<Option<Operand>> {
        let mut parameters = self.lambdas.iter().flatten().filter(|_| table.is_none());
        if let Some((_, value)) = parameters.rfind(|(other, _)| *other == key(&name.value)) {
            return Ok(Some(value.clone().into()));
        }
        let column =
            self.scope.find(table, name).map(|found| found.map(|i| self.scope.0[i].expr()));
        let alias = || self.aliases.get(&key(&name.value)).filter(|_| table.is_none()).cloned();
        let Some(keys) = &self.having_keys else {
            return Ok(column?.map(Operand::from).or_else(alias));
        };
        match (column, alias()) {
            (Ok(Some(column)), _) if keys.contains(&column) => Ok(Some(column.into())),
            (_, Some(alias)) => Ok(Some(alias)),
            (column, None) => Ok(column?.map(Operand::from)),
        }
    }
}

fn fields(value: Operand, names: &[Ident]) -> Result<Operand> {
    names
        .iter()
        .try_fold(value, |value, name| Ok(build::field(value.expr, &name.value).at(name)?.into()))
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a dyn Catalog, parameters: HashMap<String, (Value, Type)>) -> Self {
        let (parameter_slots, frames, ctes) = Default::default();
        Self {
            catalog,
            parameters,
            parameter_slots,
            frames,
            ctes,
            recursions: 0,
            depth: 0,
            reaches_outside: false,
        }
    }

    /// Runs `work` with `frame` as the innermost query, and gives the frame back.
    pub fn within<T>(
        &mut self,
        frame: Frame,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Frame)> {
        self.frames.push(frame);
        let result = work(self);
        let frame = self.frames.pop().expect("pushed above");
        Ok((result?, frame))
    }

    pub fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("expressions are bound within a frame")
    }

    /// The level of the innermost query.
    pub fn level(&self) -> usize {
        self.frames.len()
    }

    /// Binds an expression that can read no column, and so has one value.
    pub fn constant(&mut self, expr: &ast::Expr, clause: &str) -> Result<Operand> {
        let (value, frame) = self.within(Frame::default(), |binder| binder.expr(expr))?;
        if !frame.slots.is_empty() || value.expr.outer_level() > 0 {
            return Err(Error::unsupported(format!("a column, aggregate or subquery in {clause}")));
        }
        if value.expr.calls_external() {
            return Err(Error::unsupported(format!("a Python function in {clause}")));
        }
        Ok(value)
    }

    /// Finds a column or alias in the innermost query that has it, and then any fields that `parts`
    /// go on to name. Failing that, a table's name stands for its row.
    pub fn column(&mut self, parts: &[Ident]) -> Result<Operand> {
        if let Some(number) = parts.first().and_then(numbered) {
            return fields(self.frame().scope.numbered(number)?.expr().into(), &parts[1..]);
        }
        for level in (1..=self.level()).rev() {
            if let Some((found, rest)) = self.frames[level - 1].resolve(parts)? {
                let is_local = level == self.level();
                return fields(
                    if is_local { found } else { self.outer(level, found.expr).into() },
                    rest,
                );
            }
        }
        let (name, prefix) = parts.split_last().ok_or_else(|| Error::internal("empty name"))?;
        if prefix.is_empty()
            && let Some(row) = self.table_row(name)?
        {
            return Ok(row.into());
        }
        let table = if prefix.is_empty() { None } else { Some(object(&Vec::from_iter(prefix))?) };
        let table_key = table.map(|table| key(&table.value));
        let table_key = table_key.as_deref();
        let frames = self.frames.iter().rev();
        let tables = || frames.clone().flat_map(|frame| frame.scope.tables());
        let mut names: Vec<&str> =
            frames.clone().flat_map(|frame| frame.scope.names(table_key)).collect();
        Err(match table {
            Some(table) if names.is_empty() => unknown_table(table, tables()),
            Some(_) => unknown_column(name, names),
            None => {
                let mut aliases = Vec::from_iter(
                    frames.flat_map(|frame| frame.aliases.keys()).map(String::as_str),
                );
                aliases.sort_unstable();
                names.extend(aliases);
                unknown_column(name, names)
            }
        })
    }

    fn table_row(&mut self, table: &Ident) -> Result<Option<Expr>> {
        let table = key(&table.value);
        let has_table = |frame: &Frame| frame.scope.tables().any(|other| other == table);
        let Some(index) = self.frames.iter().rposition(has_table) else { return Ok(None) };
        let columns = self.frames[index].scope.0.iter().filter(|it| it.is_in(Some(&table)));
        let mut row = Vec::from_iter(columns.map(|it| (it.name.clone(), Operand::from(it.expr()))));
        if index + 1 < self.level() {
            row.iter_mut().for_each(|(_, it)| it.expr = self.outer(index + 1, it.expr.clone()));
        }
        build::struct_pack(row).map(Some)
    }

    /// How a nested query refers to `expr`, which is over the slots of the query at `level`.
    pub fn outer(&mut self, level: usize, expr: Expr) -> Expr {
        let (frame, ty) = (&mut self.frames[level - 1], expr.ty().clone());
        let Some(index) = expr.as_column() else {
            let slot = frame.slot(expr.digest(), Slot::Alias(expr), ty);
            return self.outer(level, slot);
        };
        frame.correlated.push(expr);
        Expr::new(Op::Outer { level, index }, Vec::new(), ty)
    }
}
