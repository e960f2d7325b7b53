//! The columns that terms can name.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use everview_expr::{Error, Expr, Field, Operand, Result};

use crate::Term;
use crate::resolve::Resolver;

/// A resolved term with the name that Polars gives it: that of its leftmost part.
#[derive(Clone)]
pub(crate) struct Named {
    pub name: String,
    pub value: Operand,
}

/// Columns that can be found by name, ignoring case.
pub(crate) struct Scope {
    pub fields: Vec<Field>,
    columns: Vec<Expr>,
    /// Made after a few searches, because most calls name few of a wide frame's columns.
    positions: OnceCell<HashMap<String, usize>>,
    searches: Cell<usize>,
}

impl Scope {
    /// `columns` has the reference to each field, and may go on.
    pub fn new(fields: Vec<Field>, columns: Vec<Expr>) -> Self {
        Self { fields, columns, positions: OnceCell::new(), searches: Cell::new(0) }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        const FEW_SEARCHES: usize = 8;
        let name = name.to_lowercase();
        if self.searches.replace(self.searches.get() + 1) < FEW_SEARCHES {
            return self.fields.iter().rposition(|field| match field.name.is_ascii() {
                true => field.name.eq_ignore_ascii_case(&name),
                false => field.name.to_lowercase() == name,
            });
        }
        let names = || self.fields.iter().map(|field| field.name.to_lowercase());
        self.positions.get_or_init(|| names().zip(0..).collect()).get(&name).copied()
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| {
            let names = self.fields.iter().map(|field| field.name.as_str());
            Error::plan(format!("column \"{name}\" does not exist")).suggesting(name, names)
        })
    }

    pub fn column(&self, position: usize) -> Named {
        Named {
            name: self.fields[position].name.clone(),
            value: self.columns[position].clone().into(),
        }
    }

    pub fn columns(&self) -> Vec<Named> {
        (0..self.fields.len()).map(|position| self.column(position)).collect()
    }

    /// Columns that are in no plan yet.
    pub fn of_fields(fields: Vec<Field>) -> Self {
        let columns =
            fields.iter().enumerate().map(|(at, field)| Expr::column(at, field.ty.clone()));
        let columns = columns.collect();
        Self::new(fields, columns)
    }

    /// Resolves terms in a `place` that sees one row at a time.
    pub fn scalars(&self, terms: &[Term], place: &str) -> Result<Vec<Named>> {
        let mut resolver = Resolver::new(self, self.fields.len(), Vec::new());
        let resolved = resolver.per_row(terms)?;
        if !resolver.derived.is_empty() {
            return Err(Error::unsupported(format!("an aggregate or a window in {place}"))
                .with_hint("Compute it first, with with_columns."));
        }
        Ok(resolved)
    }
}
