//! A statement that is planned once and then run with many values.
//!
//! A value can steer planning: `LIMIT ?`, `round(x, ?)`, a NULL. So a parameter becomes a slot only
//! where its type alone decides: compared with something that reads a column, added to it, or
//! written to one. Every other value is part of the [`Shape`] that a template serves. A template is
//! kept only if it gives the very plan that ordinary binding does for the values at hand.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use everview_expr::{Digest, Expr, Result, Type, Value};
use everview_plan::{Catalog, Node, Plan, Query, canonicalize, slots};
use sqlparser::ast::{self, BinaryOperator, Visit, Visitor};

use crate::binder::Binder;
use crate::literals::parameter_values;
use crate::parser::Tree;
use crate::syntax::{comparison, unparenthesized};
use crate::{Conflict, Parameters, Parsed, Statement, bind};

/// Filling walks each expression as a tree, and shared nodes can make that huge.
const LARGEST_EXPRESSION: usize = 10_000;

/// How much of a parameter's value planning can see. Of several uses, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    Type,
    /// An integer takes the type of the other operand of arithmetic, if it fits.
    Width,
    Value,
}

/// A query or a write, with what is known of it before any catalog or value is.
pub struct Reusable {
    parsed: Parsed,
    parameters: BTreeMap<String, Seen>,
}

/// All that planning can see of some parameters.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape(Vec<Given>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Given {
    /// With the bits that an integer needs and whether it is negative, where that matters.
    Slot(Type, Option<(u32, bool)>),
    Fixed(Digest),
}

/// A bound statement with slots.
pub struct Template {
    statement: Statement,
    /// Its plan in canonical form, unless that must follow the values.
    canonical: Option<Plan>,
}

impl Reusable {
    /// Gives `parsed` back unless it is a query or a write.
    pub fn new(parsed: Parsed) -> Result<Self, Parsed> {
        use ast::Statement::{Delete, Insert, Query, Update};
        let Tree::Standard(tree @ (Query(_) | Insert(_) | Update(_) | Delete(_)), _) =
            parsed.tree()
        else {
            return Err(parsed);
        };
        let mut uses = Uses::default();
        if !parsed.placeholders.is_empty() {
            _ = tree.visit(&mut uses);
        }
        let seen = |key: &String| (key.clone(), *uses.found.get(key).unwrap_or(&Seen::Value));
        let parameters = parsed.placeholders.keys().map(seen).collect();
        Ok(Self { parsed, parameters })
    }

    /// The statement, for ordinary binding.
    pub fn parsed(&self) -> &Parsed {
        &self.parsed
    }

    /// The shape of `parameters`, and their values as [`Template::filled`] takes them.
    pub fn shape(&self, parameters: &Parameters) -> Result<(Shape, Vec<Expr>)> {
        let given = parameter_values(&self.parsed.placeholders, parameters)?;
        let shape = self.parameters.iter().map(|(key, seen)| {
            let (value, ty) = &given[key];
            let literal = Expr::literal(value.clone(), ty.clone());
            let given = match (value, seen) {
                (Value::Null, _) | (_, Seen::Value) => Given::Fixed(literal.digest()),
                _ if ty.is_nested() => Given::Fixed(literal.digest()),
                (&Value::Int(number), Seen::Width) if ty.is_integer() => {
                    Given::Slot(ty.clone(), Some((width(number), number < 0)))
                }
                _ => Given::Slot(ty.clone(), None),
            };
            (given, literal)
        });
        let (shape, values) = shape.unzip();
        Ok((Shape(shape), values))
    }

    /// The template for all values of the shape of `parameters`, if there is one.
    pub fn template(&self, catalog: &dyn Catalog, parameters: &Parameters) -> Option<Template> {
        let Tree::Standard(tree, _) = self.parsed.tree() else { return None };
        let (shape, values) = self.shape(parameters).ok()?;
        let mut binder =
            Binder::new(catalog, parameter_values(&self.parsed.placeholders, parameters).ok()?);
        for (number, (key, given)) in self.parameters.keys().zip(shape.0).enumerate() {
            if let Given::Slot(ty, _) = given {
                binder.parameter_slots.insert(key.clone(), slots::slot(number, ty));
            }
        }
        let statement = binder.statement(tree).ok()?;
        // A function may be registered anew or capture other values, and a file may be rewritten.
        let plan = plan_of(&statement).filter(|_| !binder.reaches_outside)?;
        let expected =
            canonicalize(plan_of(&bind(&self.parsed, catalog, parameters).ok()?)?).ok()?;
        let is_right = |plan: &Plan| {
            let is_small = |it: &&Plan| it.node().exprs().all(|e| e.size() <= LARGEST_EXPRESSION);
            let filled =
                plan.subplans().iter().all(is_small).then(|| plan.filled(&values))?.ok()?;
            (canonicalize(&filled).ok()?.digest() == expected.digest()).then_some(filled)
        };
        is_right(plan)?;
        // A rewrite that needs a literal, as for a filter on a rank, is worth more than the time
        // saved. And canonical form does not keep the order of several rows of `VALUES`.
        let is_union = |plan: &&Plan| matches!(plan.node(), Node::Union { .. });
        let has_order =
            matches!(statement, Statement::Insert { .. }) && plan.subplans().iter().any(is_union);
        let canonical = canonicalize(plan).ok().filter(|canonical| {
            let is_as_good = |filled: Plan| skeleton(&filled) == skeleton(&expected);
            !has_order && is_right(canonical).is_some_and(is_as_good)
        });
        // One row of `VALUES` needs no rewrite, and fusing its maps would hide that it is right.
        let is_trivial =
            |plan: &&Plan| matches!(plan.node(), Node::Map { .. } | Node::Values { .. });
        let canonical =
            canonical.or_else(|| plan.subplans().iter().all(is_trivial).then(|| plan.clone()));
        Some(Template { statement, canonical })
    }
}

impl Template {
    /// The statement for `values`. If this fails, ordinary binding has the better message.
    pub fn filled(&self, values: &[Expr]) -> Result<Statement> {
        let runnable = self.canonical.as_ref().map(|plan| plan.filled(values)).transpose()?;
        let mut statement = self.statement.clone();
        match &mut statement {
            // A query may yet be built on, hashed or kept as a view, so it stays as it was written.
            Statement::Query(Query { plan, .. }) => {
                *plan = plan.filled(values)?;
                runnable.into_iter().for_each(|runnable| *plan = plan.run_as(runnable));
            }
            Statement::Insert { rows, .. }
            | Statement::Update { rows, .. }
            | Statement::Delete { rows, .. } => {
                *rows = match runnable {
                    Some(runnable) => runnable.run_as(runnable.clone()),
                    None => rows.filled(values)?,
                }
            }
            _ => {}
        }
        if let Statement::Insert { conflict: Conflict::Update { row, filter }, .. } = &mut statement
        {
            row.iter_mut().chain(filter).for_each(|expr| *expr = slots::filled(expr, values));
        }
        Ok(statement)
    }
}

fn plan_of(statement: &Statement) -> Option<&Plan> {
    match statement {
        Statement::Query(Query { plan: rows, .. })
        | Statement::Insert { rows, .. }
        | Statement::Update { rows, .. }
        | Statement::Delete { rows, .. } => Some(rows),
        _ => None,
    }
}

/// The least of 7, 8, 15, 16, 31, 32… bits that hold `number`, its sign aside.
fn width(number: i128) -> u32 {
    let bits = i128::BITS - (if number < 0 { !number } else { number }).leading_zeros();
    let bytes = bits.next_power_of_two().max(8);
    bytes - u32::from(bits < bytes)
}

/// What a plan's cost rests on: its operators other than maps, and what filters each scan.
#[derive(PartialEq)]
struct Skeleton(HashMap<(std::mem::Discriminant<Node>, usize), usize>);

fn skeleton(plan: &Plan) -> Skeleton {
    let mut counts = HashMap::new();
    for plan in plan.subplans() {
        let conditions = match plan.node() {
            Node::Map { filter, .. } if filter.is_empty() => continue,
            Node::Map { filter: on, .. } | Node::Join { on, .. } | Node::OuterJoin { on, .. } => {
                on.len()
            }
            _ => 0,
        };
        *counts.entry((std::mem::discriminant(plan.node()), conditions)).or_default() += 1;
    }
    Skeleton(counts)
}

/// Finds how each placeholder is used. A parent is visited before its operands.
#[derive(Default)]
struct Uses {
    /// What each placeholder's parent has said of it, by its address.
    announced: HashMap<*const ast::Expr, Seen>,
    found: HashMap<String, Seen>,
}

impl Uses {
    fn announce(&mut self, mut operand: &ast::Expr, seen: Seen) {
        operand = unparenthesized(operand);
        while let ast::Expr::Cast { expr, .. } = operand {
            operand = unparenthesized(expr);
        }
        self.announced.insert(operand, seen);
    }

    fn announce_beside(&mut self, other: &ast::Expr, operand: &ast::Expr, seen: Seen) {
        let is_name = |expr: &ast::Expr| match expr {
            ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        if matches!(unparenthesized(operand), ast::Expr::Value(_) | ast::Expr::Cast { .. })
            && ast::visit_expressions(other, is_name).is_break()
        {
            self.announce(operand, seen);
        }
    }
}

impl Visitor for Uses {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &ast::Statement) -> ControlFlow<()> {
        let assignments = match statement {
            ast::Statement::Update(update) => &update.assignments[..],
            ast::Statement::Insert(insert) => {
                let values = insert.source.as_deref().and_then(crate::writes::bare_values);
                let rows = values.into_iter().filter(|_| !insert.by_name).flat_map(|it| &it.rows);
                rows.flat_map(|row| &row.content).for_each(|it| self.announce(it, Seen::Type));
                match &insert.on {
                    Some(ast::OnInsert::OnConflict(ast::OnConflict {
                        action: ast::OnConflictAction::DoUpdate(update),
                        ..
                    })) => &update.assignments[..],
                    _ => &[],
                }
            }
            _ => &[],
        };
        assignments.iter().for_each(|assignment| self.announce(&assignment.value, Seen::Type));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        use BinaryOperator::{Minus, Multiply, Plus};
        match expr {
            ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Placeholder(name), ..
            }) => {
                let seen = self.announced.remove(&std::ptr::from_ref(expr)).unwrap_or(Seen::Value);
                let known = self.found.entry(name[1..].to_owned()).or_insert(seen);
                *known = seen.max(*known);
            }
            ast::Expr::BinaryOp { left, op, right }
                if comparison(op).is_some() || matches!(op, Plus | Minus | Multiply) =>
            {
                let seen = if comparison(op).is_some() { Seen::Type } else { Seen::Width };
                self.announce_beside(left, right, seen);
                self.announce_beside(right, left, seen);
            }
            ast::Expr::Between { expr, low, high, .. } => {
                [low, high].iter().for_each(|bound| self.announce_beside(expr, bound, Seen::Type));
            }
            ast::Expr::In { expr, target: ast::InTarget::List(list), .. } => {
                list.iter().for_each(|member| self.announce_beside(expr, member, Seen::Type));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
