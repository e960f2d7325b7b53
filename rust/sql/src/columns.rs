//! `COLUMNS(…)`, which repeats the expression around it for each column that it selects.

use std::collections::HashSet;

use everview_expr::{Error, Expr, Operand, Result, Type, Value, build, constant};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident};

use crate::binder::Binder;
use crate::literals::text;
use crate::scope::unknown_column;
use crate::select::Item;
use crate::syntax::{key, unsupported};

/// The state of repeating one expression.
#[derive(Default)]
pub(crate) struct Repetition {
    /// The argument as written and the columns that it selects, once it has been met.
    selection: Option<(String, Vec<(Selected, Operand)>)>,
    index: usize,
}

/// A column that `COLUMNS` selected, with the pattern that it matched.
#[derive(Clone)]
pub(crate) struct Selected {
    pub name: String,
    pattern: Option<Operand>,
}

impl Selected {
    /// `alias`, with `\0` replaced by the column's name and `\1` to `\9` by the pattern's groups.
    pub fn fill(&self, alias: &str) -> Result<String> {
        let mut filled = alias.replace("\\0", &self.name);
        for group in (1..=9).filter(|group| alias.contains(&format!("\\{group}"))) {
            let pattern = self
                .pattern
                .clone()
                .ok_or_else(|| Error::plan("COLUMNS has no pattern to take groups from"))?;
            let number = build::cast(Expr::bigint(group), &Type::Int32)?;
            let found =
                build::call("regexp_extract", vec![text(&self.name), pattern, number.into()])?;
            filled = filled.replace(&format!("\\{group}"), &constant(&found)?.display(&Type::Text));
        }
        Ok(filled)
    }
}

impl Binder<'_> {
    /// Runs `bind` once or, if it meets `COLUMNS`, once for each column.
    pub fn for_each_column<T>(
        &mut self,
        mut bind: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<(Option<Selected>, T)>> {
        self.frame().repetition = Some(Repetition::default());
        let mut results = Vec::new();
        loop {
            let result = bind(self)?;
            let Repetition { selection, index } =
                self.frame().repetition.as_mut().expect("set above");
            let columns = selection.as_ref().map_or(&[][..], |(_, columns)| columns);
            results.push((columns.get(*index).map(|(selected, _)| selected.clone()), result));
            *index += 1;
            if *index >= columns.len() {
                self.frame().repetition = None;
                return Ok(results);
            }
        }
    }

    /// The column that `COLUMNS(args)` stands for in this repetition.
    pub fn selected_column(&mut self, args: &[FunctionArg]) -> Result<Expr> {
        let [FunctionArg::Unnamed(arg)] = args else {
            return Err(Error::plan("COLUMNS takes one argument"));
        };
        let Some(Repetition { selection, index }) = self.frame().repetition.take() else {
            return Err(Error::unsupported("COLUMNS in this clause"));
        };
        let (written, columns) = match selection {
            Some(selection) => selection,
            None => (arg.to_string(), self.select_columns(arg)?),
        };
        if written != arg.to_string() {
            return Err(Error::plan("every COLUMNS in an expression must be the same"));
        }
        let (_, value) = columns
            .get(index)
            .ok_or_else(|| Error::plan(format!("COLUMNS({written}) selects no column")))?;
        let value = value.expr.clone();
        self.frame().repetition = Some(Repetition { selection: Some((written, columns)), index });
        Ok(value)
    }

    fn select_columns(&mut self, arg: &FunctionArgExpr) -> Result<Vec<(Selected, Operand)>> {
        let plain = ast::WildcardAdditionalOptions::default();
        let mut pattern = None;
        let items = match arg {
            FunctionArgExpr::Wildcard => self.wildcard(None, &plain)?,
            FunctionArgExpr::QualifiedWildcard(table) => self.wildcard(Some(table), &plain)?,
            FunctionArgExpr::WildcardWithOptions(options) => self.wildcard(None, options)?,
            FunctionArgExpr::Expr(ast::Expr::Array(names)) => self.listed_columns(&names.elem)?,
            FunctionArgExpr::Expr(ast::Expr::Lambda(_)) => {
                return Err(Error::unsupported("COLUMNS with a lambda"));
            }
            FunctionArgExpr::Expr(expr) => {
                let value = self.constant(expr, "COLUMNS")?;
                if *value.expr.ty() != Type::Text {
                    return Err(unsupported("argument of COLUMNS", expr));
                }
                self.matching_columns(pattern.insert(value))?
            }
        };
        let selected =
            |item: Item| (Selected { name: item.name, pattern: pattern.clone() }, item.value);
        Ok(items.into_iter().map(selected).collect())
    }

    fn matching_columns(&mut self, pattern: &Operand) -> Result<Vec<Item<'static>>> {
        let mut matching = Vec::new();
        for item in self.all_columns() {
            let matches = build::call("regexp_matches", vec![text(&item.name), pattern.clone()])?;
            matching.extend((constant(&matches)? == Value::Bool(true)).then_some(item));
        }
        Ok(matching)
    }

    /// The named columns, in the order of `*`.
    fn listed_columns(&mut self, names: &[ast::Expr]) -> Result<Vec<Item<'static>>> {
        let mut items = self.all_columns();
        let present = HashSet::<String>::from_iter(items.iter().map(|item| key(&item.name)));
        let mut wanted = HashSet::new();
        for name in names {
            let value = self.constant(name, "COLUMNS")?.expr;
            let name = constant(&value)?.display(value.ty());
            if !present.contains(&key(&name)) {
                return Err(unknown_column(
                    &Ident::new(name),
                    items.iter().map(|item| item.name.as_str()),
                ));
            }
            wanted.insert(key(&name));
        }
        items.retain(|item| wanted.contains(&key(&item.name)));
        Ok(items)
    }
}
