//! A query as the parts that a person wrote: its filters, joins, groupings and so on.
//!
//! Positions shift with any edit, so each is known by where its columns come from.

use std::collections::{BTreeMap, BTreeSet};

use everview_expr::{Digest, DigestWriter, Expr, Op, Type, Value, commutes};
use foldhash::HashMap;

use super::excerpt;
use crate::equal_columns::{Classes, equated_columns};
use crate::print::{clause, is_term, sort_keys};
use crate::{JoinKind, Node, Plan, Query, SortKey};

/// The most characters of a column's text that go into the text of what reads it.
const LONGEST_OPERAND: usize = 400;

/// The parts of a query that are told apart, in the order in which they are reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Source,
    Constants,
    Join,
    Filter,
    Grouping,
    Distinct,
    Recursion,
    Limit,
    Order,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Constants => "constant rows",
            Self::Join => "join",
            Self::Filter => "filter",
            Self::Grouping => "grouping",
            Self::Distinct => "distinct",
            Self::Recursion => "recursion",
            Self::Limit => "limit",
            Self::Order => "order",
        }
    }

    pub fn separator(self) -> &'static str {
        if matches!(self, Self::Join | Self::Filter) { " AND " } else { ", " }
    }
}

/// A column, a condition or a clause.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item {
    pub text: String,
    /// The same for two spellings of the item, in any query.
    pub origin: Digest,
}

impl Item {
    fn new<'a>(text: String, tag: &str, read: impl IntoIterator<Item = &'a Item>) -> Self {
        Self { text, origin: tagged(tag, read.into_iter().map(|item| item.origin)) }
    }

    fn plain(text: String) -> Self {
        Self { origin: tagged(&text, []), text }
    }

    fn operand(&self) -> String {
        let text = excerpt(&self.text, 0, LONGEST_OPERAND);
        if is_term(&text) { text } else { format!("({text})") }
    }
}

#[derive(Default)]
pub(super) struct Summary {
    /// The text of each item, by its origin.
    pub parts: BTreeMap<Part, BTreeMap<Digest, String>>,
    pub output: Vec<Item>,
    /// How many sources have a column of each name.
    sources_with: HashMap<String, usize>,
}

impl Summary {
    pub fn of(query: &Query) -> Self {
        let mut summary = Self::default();
        for field in query.plan.sources().into_iter().flat_map(|(_, fields)| fields) {
            *summary.sources_with.entry(field.name).or_default() += 1;
        }
        let mut columns: HashMap<Digest, Vec<Item>> = HashMap::default();
        for plan in query.plan.subplans() {
            let inputs = plan.node().inputs();
            let read = inputs.iter().flat_map(|input| &columns[&input.digest()]);
            let own = summary.add(plan, read.cloned().collect());
            columns.insert(plan.digest(), own);
        }
        summary.output = columns[&query.plan.digest()].clone();
        if !query.order.is_empty() {
            let keys = sort_keys(&query.order, &operands(&summary.output));
            summary.note(Part::Order, [Item::plain(keys.join(", "))]);
        }
        summary
    }

    fn note(&mut self, part: Part, items: impl IntoIterator<Item = Item>) {
        let known = self.parts.entry(part).or_default();
        known.extend(items.into_iter().map(|item| (item.origin, item.text)));
    }

    /// Notes the root of `plan`, whose inputs have `columns`, and gives its own columns.
    fn add(&mut self, plan: &Plan, mut columns: Vec<Item>) -> Vec<Item> {
        let names = operands(&columns);
        match plan.node() {
            Node::Scan { name, columns: fields } => {
                self.note(Part::Source, [Item::plain(name.clone())]);
                columns.extend(fields.iter().map(|field| {
                    let item = Item::plain(format!("{name}.{}", field.name));
                    let is_ambiguous = self.sources_with[&field.name] > 1;
                    if is_ambiguous { item } else { Item { text: field.name.clone(), ..item } }
                }));
            }
            Node::Values { types, rows } => {
                let rows = rows.iter().filter(|row| !row.is_empty()).map(|row| {
                    let values = row.iter().zip(types).map(|(value, ty)| value.display(ty));
                    Item::plain(format!("({})", Vec::from_iter(values).join(", ")))
                });
                self.note(Part::Constants, rows);
                columns.extend((0..types.len()).map(|at| Item::plain(format!("col{at}"))));
            }
            Node::Map { filter, project, .. } => {
                self.note(Part::Filter, conditions(filter, &columns, &names));
                columns = project.iter().map(|expr| described(expr, &columns, &names)).collect();
            }
            Node::Join { on, .. } => self.join(on, &mut columns, &names),
            Node::OuterJoin { kind, left, on, .. } => {
                let on = BTreeSet::from_iter(conditions(on, &columns, &names));
                let text = format!("{} on {}", kind.name(), listed(&on, " AND "));
                let join = Item::new(text, kind.name(), &on);
                self.note(Part::Join, [join]);
                if *kind == JoinKind::Mark {
                    columns.insert(left.width(), Item::plain("exists(…)".to_owned()));
                }
            }
            Node::Aggregate { keys, calls, .. } => {
                let keys: Vec<Item> = keys.iter().map(|&key| columns[key].clone()).collect();
                self.note(
                    if calls.is_empty() { Part::Distinct } else { Part::Grouping },
                    keys.clone(),
                );
                let calls = calls.iter().map(|call| {
                    let tag = format!("{:?} {}", call.function, call.distinct);
                    Item::new(call.describe(&names), &tag, call.args.iter().map(|&at| &columns[at]))
                });
                columns = keys.into_iter().chain(calls).collect();
            }
            Node::TopK { partition, order, offset, limit, .. } => {
                let limit = limit.map_or("all".to_owned(), |limit| limit.to_string());
                let offset = if *offset > 0 { format!(" offset {offset}") } else { String::new() };
                // The keys that break ties come and go with the columns.
                let over = over(partition, &order[..order.len().min(1)], &names);
                self.note(Part::Limit, [Item::plain(format!("{limit}{offset}{over}"))]);
            }
            Node::Window { partition, order, calls, .. } => {
                let over = over(partition, order, &names);
                columns.extend(calls.iter().map(|call| Item::plain(call.describe(&names) + &over)));
            }
            Node::Fixpoint { distinct, .. } => {
                let union = if *distinct { "union" } else { "union all" };
                let text = format!("{union} of {}", listed(&columns[plan.width()..], ", "));
                self.note(Part::Recursion, [Item::new(text, union, &columns[plan.width()..])]);
            }
            Node::Previous { types, .. } => {
                columns.extend((0..types.len()).map(|at| Item::plain(format!("previous{at}"))));
            }
            Node::Unnest { lists, .. } => {
                for list in &mut columns[plan.width() - lists..] {
                    *list = Item::new(format!("unnest({})", list.operand()), "unnest", [&*list]);
                }
            }
            Node::Union { .. } => {
                let either = |at: usize| {
                    let all = BTreeSet::from_iter(columns.iter().skip(at).step_by(plan.width()));
                    let text = excerpt(&listed(all.iter().copied(), " or "), 0, LONGEST_OPERAND);
                    Item::new(text, "union", all)
                };
                columns = (0..plan.width()).map(either).collect();
            }
            Node::Repeat { .. } | Node::Exchange { .. } => {}
        }
        columns.truncate(plan.width());
        columns
    }

    /// Which of several equal columns stands for the rest follows from digests, so they become one.
    fn join(&mut self, on: &[Expr], columns: &mut [Item], names: &[String]) {
        let (mut on, mut equal) = (on.to_vec(), Classes::default());
        on.retain(|condition| equated_columns(condition).map(|pair| equal.unite(pair)).is_none());
        self.note(Part::Join, conditions(&on, columns, names));
        for members in equal.members().into_values() {
            let mut class: Vec<Item> = members.iter().map(|&at| columns[at].clone()).collect();
            class.sort();
            self.note(Part::Join, [Item::new(listed(&class, " = "), "equal", &class)]);
            members.into_iter().for_each(|at| columns[at] = class[0].clone());
        }
    }
}

fn operands(columns: &[Item]) -> Vec<String> {
    columns.iter().map(Item::operand).collect()
}

fn listed<'a>(items: impl IntoIterator<Item = &'a Item>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| &*item.text)).join(separator)
}

fn over(partition: &[usize], order: &[SortKey], names: &[String]) -> String {
    let mut partition: Vec<String> = partition.iter().map(|&key| names[key].clone()).collect();
    partition.sort();
    clause("per", partition) + &clause("by", sort_keys(order, names))
}

/// Without the lenient copies that the canonical form adds.
fn conditions(conditions: &[Expr], columns: &[Item], names: &[String]) -> Vec<Item> {
    let is_written = |condition: &&Expr| match (condition.op(), condition.args()) {
        (Op::Coalesce, [tried, otherwise])
            if otherwise.as_literal() == Some(&Value::Bool(true)) =>
        {
            !tried.args().iter().chain([tried]).any(|it| matches!(it.op(), Op::Try))
        }
        _ => true,
    };
    let describe = |condition: &Expr| {
        let item = described(condition, columns, names);
        let is_loose = matches!(condition.op(), Op::Or) && conditions.len() > 1;
        if is_loose { Item { text: format!("({})", item.text), ..item } } else { item }
    };
    conditions.iter().filter(is_written).map(describe).collect()
}

fn described(expr: &Expr, columns: &[Item], names: &[String]) -> Item {
    let text = match (expr.op(), expr.args()) {
        (Op::Column(at), _) => return columns[*at].clone(),
        // The canonical order of its sides is by digest, which means nothing to a reader.
        (Op::Compare(_), [a, b]) if commutes(expr) && b.as_literal().is_none() => {
            let swapped = Expr::new(expr.op().clone(), vec![b.clone(), a.clone()], Type::Bool);
            expr.display(names).min(swapped.display(names))
        }
        _ => expr.display(names),
    };
    Item { text, origin: origin(expr, columns) }
}

fn tagged(tag: &str, parts: impl IntoIterator<Item = Digest>) -> Digest {
    DigestWriter::new(tag).digests(Vec::from_iter(parts).into_iter()).finish()
}

/// Names an expression by its operations and the origins of its columns. Arguments that the
/// canonical form orders by position are taken in any order.
#[recursive::recursive]
fn origin(expr: &Expr, columns: &[Item]) -> Digest {
    if let Op::Column(at) = expr.op() {
        return columns[*at].origin;
    }
    let blanks = vec![Expr::null(expr.ty().clone()); expr.args().len()];
    let operation = Expr::new(expr.op().clone(), blanks, expr.ty().clone()).digest();
    let mut args: Vec<Digest> = expr.args().iter().map(|arg| origin(arg, columns)).collect();
    if commutes(expr) {
        args.sort_unstable();
    }
    tagged("expression", [operation].into_iter().chain(args))
}
