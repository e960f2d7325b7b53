//! What differs between two canonical queries, in a few words.
//!
//! Positions shift with any edit, so each part of a plan is compared by where its columns come
//! from. This only explains a change; digests decide whether there is one.

use std::collections::{BTreeMap, BTreeSet};

use everview_expr::{Digest, DigestWriter, Expr, Op};
use foldhash::{HashMap, HashMapExt};

use crate::external::edited_functions;
use crate::{JoinKind, Node, Plan, Query, SortKey};

/// The parts of a query that are told apart, in the order in which they are reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Sources,
    Constants,
    Join,
    Filter,
    Grouping,
    Aggregate,
    Window,
    Recursion,
    Unnesting,
    Limit,
    Output,
    Order,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Sources => "the sources",
            Self::Constants => "the constant rows",
            Self::Join => "a join",
            Self::Filter => "the filter",
            Self::Grouping => "the grouping",
            Self::Aggregate => "an aggregate",
            Self::Window => "a window",
            Self::Recursion => "the recursion",
            Self::Unnesting => "the unnested lists",
            Self::Limit => "the limit",
            Self::Output => "the output columns",
            Self::Order => "the order",
        }
    }
}

/// Says what changed from `old` to `new`, such as "the filter and the order changed".
pub fn difference(old: &Query, new: &Query) -> String {
    if old.digest() == new.digest() {
        return "nothing changed".to_owned();
    }
    let (mut edits, plan) = edited_functions(&old.plan, &new.plan);
    let edited = Query { plan, ..old.clone() };
    // Conditions are sorted by digest, so other fingerprints may leave the plan out of order.
    let old = if edits.is_empty() { edited } else { edited.canonical().unwrap_or(edited) };
    if old.digest() != new.digest() {
        edits.push(edited_parts(&old, new));
    }
    edits.join("; ")
}

fn edited_parts(old: &Query, new: &Query) -> String {
    let (old, new) = (Summary::of(old).parts, Summary::of(new).parts);
    let parts = old.keys().chain(new.keys()).filter(|part| old.get(part) != new.get(part));
    let names: Vec<_> =
        parts.collect::<BTreeSet<_>>().into_iter().map(|part| part.name()).collect();
    match names.split_last() {
        None => "the plan changed".to_owned(),
        Some((only, [])) => format!("{only} changed"),
        Some((last, others)) => format!("{} and {last} changed", others.join(", ")),
    }
}

struct Summary {
    parts: BTreeMap<Part, BTreeSet<Digest>>,
    /// For each subplan, a name for each column that does not depend on positions.
    origins: HashMap<Digest, Vec<Digest>>,
}

impl Summary {
    fn of(query: &Query) -> Self {
        let mut summary = Self { parts: BTreeMap::new(), origins: HashMap::new() };
        for plan in query.plan.subplans() {
            let origins = summary.add(plan);
            summary.origins.insert(plan.digest(), origins);
        }
        let columns = summary.origins[&query.plan.digest()].clone();
        let visible = columns[..query.names.len()].iter().copied();
        summary.note(Part::Output, [tagged(&format!("{:?}", query.names), visible)]);
        summary.note(Part::Order, [ordering(&query.order, &columns)]);
        summary
    }

    fn note(&mut self, part: Part, items: impl IntoIterator<Item = Digest>) {
        items.into_iter().for_each(|item| _ = self.parts.entry(part).or_default().insert(item));
    }

    fn add(&mut self, plan: &Plan) -> Vec<Digest> {
        let inputs = plan.node().inputs();
        let origins = inputs.iter().flat_map(|input| &self.origins[&input.digest()]);
        let mut columns: Vec<Digest> = origins.copied().collect();
        let trace = |exprs: &[Expr]| exprs.iter().map(|e| origin(e, &columns)).collect::<Vec<_>>();
        match plan.node() {
            Node::Scan { name, columns: fields } => {
                self.note(Part::Sources, [tagged(name, [])]);
                columns.extend(fields.iter().map(|f| tagged(&format!("{name}.{}", f.name), [])));
            }
            Node::Values { .. } => {
                self.note(Part::Constants, [plan.digest()]);
                columns.extend(plan.columns().iter().map(Expr::digest));
            }
            Node::Map { filter, project, .. } => {
                self.note(Part::Filter, trace(filter));
                columns = trace(project);
            }
            Node::Join { on, .. } => self.note(Part::Join, trace(on)),
            Node::OuterJoin { kind, left, on, .. } => {
                self.note(Part::Join, trace(on).into_iter().chain([tagged(kind.name(), [])]));
                if *kind == JoinKind::Mark {
                    columns.insert(left.width(), tagged(kind.name(), []));
                }
            }
            Node::Aggregate { keys, calls, .. } => {
                let keys: Vec<_> = keys.iter().map(|&key| columns[key]).collect();
                let calls = calls.iter().map(|call| {
                    let function = format!("{:?} {}", call.function, call.distinct);
                    tagged(&function, call.args.iter().map(|&arg| columns[arg]))
                });
                let calls: Vec<_> = calls.collect();
                self.note(Part::Grouping, keys.clone());
                self.note(Part::Aggregate, calls.clone());
                // A column that is still some aggregate has not changed as an output.
                columns =
                    keys.into_iter().chain(calls.iter().map(|_| tagged("call", []))).collect();
            }
            Node::TopK { order, offset, limit, .. } => {
                let first = ordering(&order[..order.len().min(1)], &columns);
                self.note(Part::Limit, [tagged(&format!("{offset} {limit:?}"), [first])]);
            }
            Node::Window { partition, order, calls, .. } => {
                let partition = BTreeSet::from_iter(partition.iter().map(|&key| columns[key]));
                let window = [tagged("partition", partition), ordering(order, &columns)];
                let names: Vec<String> = columns.iter().map(Digest::to_string).collect();
                self.note(
                    Part::Window,
                    calls.iter().map(|it| tagged(&it.describe(&names), window)),
                );
                columns.extend(calls.iter().map(|_| tagged("call", [])));
            }
            Node::Fixpoint { distinct, .. } => {
                self.note(Part::Recursion, [tagged(&distinct.to_string(), columns.clone())]);
            }
            Node::Previous { .. } => columns.extend(plan.columns().iter().map(Expr::digest)),
            Node::Unnest { lists, .. } => {
                self.note(Part::Unnesting, columns[plan.width() - lists..].to_vec());
            }
            Node::Union { .. } | Node::Repeat { .. } => {}
        }
        columns.truncate(plan.width());
        columns
    }
}

fn tagged(tag: &str, parts: impl IntoIterator<Item = Digest>) -> Digest {
    DigestWriter::new(tag).digests(Vec::from_iter(parts).into_iter()).finish()
}

fn ordering(order: &[SortKey], columns: &[Digest]) -> Digest {
    let key = |key: &SortKey| {
        tagged(&format!("{} {}", key.descending, key.nulls_first), [columns[key.column]])
    };
    tagged("order", order.iter().map(key))
}

/// Names an expression by its operations and the origins of its columns, in any argument order.
#[recursive::recursive]
fn origin(expr: &Expr, columns: &[Digest]) -> Digest {
    let operation = match expr.op() {
        Op::Column(index) => return columns[*index],
        Op::Compare(comparison) => {
            comparison.symbol().min(comparison.swapped().symbol()).to_owned()
        }
        _ => {
            let blank = |arg: &Expr| Expr::null(arg.ty().clone());
            let args = expr.args().iter().map(blank).collect();
            Expr::new(expr.op().clone(), args, expr.ty().clone()).digest().to_string()
        }
    };
    let mut args: Vec<Digest> = expr.args().iter().map(|arg| origin(arg, columns)).collect();
    match expr.op() {
        Op::Compare(comparison) if comparison.symbol() > comparison.swapped().symbol() => {
            args.reverse();
        }
        Op::Compare(comparison) if *comparison != comparison.swapped() => {}
        _ => args.sort_unstable(),
    }
    tagged(&operation, args)
}
