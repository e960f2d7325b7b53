//! Writes the definitions of a `WINDOW` clause into the calls that name them, before binding, because
//! default column names spell windows out.

use std::collections::HashMap;
use std::ops::ControlFlow;

use everview_expr::{Error, Result};
use sqlparser::ast::{
    self, Ident, NamedWindowDefinition, NamedWindowExpr, SetExpr, VisitMut, VisitorMut, WindowSpec,
    WindowType,
};

use crate::rewrites::exclusion;
use crate::syntax::{Placed, key, place};

/// Each use copies a definition, and sqlparser copies recursively.
const MAX_TERMS: usize = 5_000;
const STACK_PER_TERM: usize = 32 << 10;

/// Windows by key, each with its number of terms.
type Definitions = HashMap<String, (WindowSpec, usize)>;

pub(crate) fn inline_named_windows(tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Inliner(Vec::new())).break_value().map_or(Ok(()), Err)
}

pub(crate) fn unknown_window(name: &Ident) -> Error {
    place(Error::plan(format!("window \"{}\" does not exist", name.value)), name)
}

/// The definitions of the enclosing queries. Only the innermost can be named.
struct Inliner(Vec<Definitions>);

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

impl VisitorMut for Inliner {
    type Break = Error;

    // The query's ORDER BY is outside its SELECT, and can name the same windows.
    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        self.enter(match &*query.body {
            SetExpr::Select(select) => &select.named_window,
            _ => &[],
        })
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        self.0.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        self.enter(&std::mem::take(&mut select.named_window))
    }

    fn post_visit_select(&mut self, _: &mut ast::Select) -> ControlFlow<Error> {
        self.0.pop();
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        let (ast::Expr::Function(ast::Function { over: Some(over), .. }), Some(known)) =
            (expr, self.0.last())
        else {
            return ControlFlow::Continue(());
        };
        flow(match over {
            WindowType::WindowSpec(spec) => extend(spec, known).map(drop),
            WindowType::NamedWindow(name) => {
                find(name, known).map(|(spec, _)| *over = WindowType::WindowSpec(spec))
            }
        })
    }
}

impl Inliner {
    fn enter(&mut self, clause: &[NamedWindowDefinition]) -> ControlFlow<Error> {
        flow(definitions(clause).map(|known| self.0.push(known)))
    }
}

fn definitions(clause: &[NamedWindowDefinition]) -> Result<Definitions> {
    let mut known = Definitions::new();
    for NamedWindowDefinition(name, definition) in clause {
        let definition = match definition {
            NamedWindowExpr::NamedWindow(other) => find(other, &known)?,
            NamedWindowExpr::WindowSpec(spec) => {
                let terms = count_terms(spec).at(name)?;
                let mut spec = copy(spec, terms);
                let inherited = extend(&mut spec, &known)?;
                (spec, terms + inherited)
            }
        };
        if known.insert(key(&name.value), definition).is_some() {
            return Err(Error::plan(format!("WINDOW defines \"{}\" twice", name.value))).at(name);
        }
    }
    Ok(known)
}

fn count_terms(spec: &WindowSpec) -> Result<usize> {
    let mut terms = 1;
    let walk = ast::visit_expressions(spec, |expr| {
        use ast::Expr as E;
        terms += 1;
        match expr {
            _ if terms > MAX_TERMS => ControlFlow::Break(Error::limit(format!(
                "a named window has more than {MAX_TERMS} terms"
            ))),
            E::Subquery(_)
            | E::Exists { .. }
            | E::In { target: ast::InTarget::Subquery(_), .. }
            | E::Function(ast::Function { args: ast::FunctionArguments::Subquery(_), .. }) => {
                ControlFlow::Break(Error::unsupported("a subquery in a WINDOW clause"))
            }
            _ => ControlFlow::Continue(()),
        }
    });
    walk.break_value().map_or(Ok(terms), Err)
}

fn copy(spec: &WindowSpec, terms: usize) -> WindowSpec {
    let stack = terms * STACK_PER_TERM;
    stacker::maybe_grow(stack, 2 * stack, || spec.clone())
}

fn find(name: &Ident, known: &Definitions) -> Result<(WindowSpec, usize)> {
    let (spec, terms) = known.get(&key(&name.value)).ok_or_else(|| unknown_window(name))?;
    Ok((copy(spec, *terms), *terms))
}

/// Adds to `spec` the clauses of the window that it starts from, and counts their terms.
fn extend(spec: &mut WindowSpec, known: &Definitions) -> Result<usize> {
    let Some(name) = spec.window_name.take() else { return Ok(0) };
    let (base, terms) = find(&name, known)?;
    let is_partitioned = spec.partition_by.iter().any(|key| exclusion(key).is_none());
    for (conflicts, clause) in [
        (base.window_frame.is_some(), "a frame"),
        (is_partitioned && !base.partition_by.is_empty(), "PARTITION BY"),
        (!spec.order_by.is_empty() && !base.order_by.is_empty(), "ORDER BY"),
    ] {
        if conflicts {
            let message = format!("cannot extend window \"{}\", which has {clause}", name.value);
            return Err(Error::plan(message)).at(&name);
        }
    }
    spec.partition_by.extend(base.partition_by);
    spec.order_by.extend(base.order_by);
    Ok(terms)
}
