//! The views that statements declare, which is known before any name is resolved.

use everview_expr::{Error, Position, Result};
use sqlparser::ast::{SetExpr, Statement};

use crate::parser::{Parsed, Tree, parse};
use crate::syntax::object_name;

/// The materialized view that the one statement `text` defines for certain, so not with
/// `IF NOT EXISTS`.
pub fn defined_view(text: &str) -> Result<Option<String>> {
    match parse(text)?.first().map(Parsed::tree) {
        Some(Tree::Standard(Statement::CreateView(view), None))
            if view.materialized && !view.if_not_exists =>
        {
            Ok(Some(object_name(&view.name)?.value.clone()))
        }
        _ => Ok(None),
    }
}

/// The start of each statement in a project's file, and the name of the view that it creates. The
/// text may instead be a single query, which has no name.
pub fn declared_views(text: &str) -> Result<Vec<(Position, Option<String>)>> {
    let statements = parse(text)?;
    let name = |tree: &Tree| match tree {
        Tree::Standard(Statement::CreateView(view), None) if view.if_not_exists => {
            Err(Error::plan("a project's view cannot have IF NOT EXISTS")
                .with_hint("Remove it: a view that has not been edited is left alone anyway."))
        }
        Tree::Standard(Statement::CreateView(view), None) => {
            Ok(Some(object_name(&view.name)?.value.clone()))
        }
        Tree::Standard(Statement::Query(query), None)
            if statements.len() == 1
                && !matches!(
                    *query.body,
                    SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_)
                ) =>
        {
            Ok(None)
        }
        _ => Err(Error::plan("a project can only declare views").with_hint(
            "A file holds CREATE [MATERIALIZED] VIEW statements, or one query and nothing else.",
        )),
    };
    let declared = statements.iter().map(|statement| {
        Ok((statement.start, name(statement.tree()).map_err(|error| error.at(statement.start))?))
    });
    declared.collect()
}
