//! `WITH` and `WITH RECURSIVE`. Each query is planned once, and its uses share that plan.

use everview_expr::{Error, Result};
use everview_plan::builder;
use sqlparser::ast::{self, Ident, SetExpr, SetOperator, SetQuantifier};

use crate::binder::Binder;
use crate::from::renamed;
use crate::queries::{Selection, check_widths, refuse_query_extensions};
use crate::syntax::{Placed, key, refuse};

/// A query that `WITH` has named.
pub(crate) struct Cte {
    pub key: String,
    /// Within its own recursive step, the previous round's. It is an error to read it if there is none.
    rows: Option<Selection>,
}

impl Binder<'_> {
    /// Runs `work` with the queries of a `WITH` clause visible.
    pub fn with<T>(
        &mut self,
        clause: Option<&ast::With>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.ctes.len();
        let recursive = clause.is_some_and(|clause| clause.recursive);
        // Whether a query is materialized cannot change its rows.
        for ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ } in
            clause.iter().flat_map(|clause| &clause.cte_tables)
        {
            refuse(&[(from.is_some(), "FROM after a WITH query")])?;
            let name = key(&alias.name.value);
            if self.ctes[outer..].iter().any(|other| other.key == name) {
                return Err(Error::plan(format!("WITH defines \"{}\" twice", alias.name.value)))
                    .at(alias);
            }
            let mut rows =
                if recursive { self.recursive(query, alias)? } else { self.query(query)? };
            rows.names = renamed(rows.names, alias)?;
            self.ctes.push(Cte { key: name, rows: Some(rows) });
        }
        let result = work(self);
        self.ctes.truncate(outer);
        result
    }

    /// The rows of the innermost `WITH` query called `name`.
    pub fn cte(&self, name: &Ident) -> Option<Result<Selection>> {
        let wanted = key(&name.value);
        let cte = self.ctes.iter().rfind(|cte| cte.key == wanted)?;
        let rows = cte.rows.clone().ok_or_else(|| {
            Error::plan("a recursive query cannot have ORDER BY, LIMIT, OFFSET or BY NAME")
        });
        Some(rows.at(name))
    }

    /// Only the last operand of a `UNION` can read the query that it is part of. Whether or
    /// not it does, its values take the types of the other operands.
    #[recursive::recursive]
    fn recursive(&mut self, query: &ast::Query, alias: &ast::TableAlias) -> Result<Selection> {
        refuse_query_extensions(query)?;
        let is_plain =
            query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
        match &*query.body {
            SetExpr::Query(inner) if is_plain => {
                self.with(query.with.as_ref(), |binder| binder.recursive(inner, alias))
            }
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier:
                    quantifier @ (SetQuantifier::None | SetQuantifier::Distinct | SetQuantifier::All),
                right,
            } if is_plain => self.with(query.with.as_ref(), |binder| {
                binder.fixpoint(left, right, *quantifier == SetQuantifier::All, alias)
            }),
            SetExpr::SetOperation { op: SetOperator::Union, .. } => {
                self.naming(alias, None, |binder| binder.query(query))
            }
            _ => self.query(query),
        }
    }

    fn fixpoint(
        &mut self,
        seed: &SetExpr,
        step: &SetExpr,
        all: bool,
        alias: &ast::TableAlias,
    ) -> Result<Selection> {
        let seed = self.body(seed, &mut Vec::new())?;
        let names = renamed(seed.names.clone(), alias)?;
        let (seed, id) = (seed.unordered()?, self.recursions);
        let previous = Selection::new(builder::previous(id, seed.types()), names.clone());
        self.recursions += 1;
        let bound = self.naming(alias, Some(previous), |binder| binder.body(step, &mut Vec::new()));
        self.recursions -= 1;
        let rows = bound?;
        check_widths(SetOperator::Union, names.len(), rows.names.len()).at(step)?;
        let plan = builder::fixpoint(id, seed, rows.unordered()?, !all);
        Ok(Selection::new(plan.at(step)?, names))
    }

    /// Runs `work` with `alias` standing for `rows`.
    fn naming(
        &mut self,
        alias: &ast::TableAlias,
        rows: Option<Selection>,
        work: impl FnOnce(&mut Self) -> Result<Selection>,
    ) -> Result<Selection> {
        self.ctes.push(Cte { key: key(&alias.name.value), rows });
        let result = work(self);
        self.ctes.pop();
        result
    }
}
