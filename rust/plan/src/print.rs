//! Plans as text: one node a line, inputs indented beneath it, and shared subplans once.

use std::fmt::Write;

use everview_expr::{Digest, Expr};
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use crate::{JoinKind, Node, Plan, Query, SortKey};

/// A computed column is named by its expression if that is no longer than this.
const LONGEST_NAME: usize = 48;
const ROWS_SHOWN: usize = 3;
const DEEPEST_INDENT: usize = 60;

/// Shows a query, with `annotate`'s text for each node at the end of its line.
pub fn print(query: &Query, annotate: &dyn Fn(&Plan) -> String) -> String {
    let printer = described(&query.plan, ColumnNames::new());
    let mut uses: HashMap<Digest, usize> = HashMap::new();
    for plan in query.plan.subplans() {
        plan.node().inputs().iter().for_each(|input| *uses.entry(input.digest()).or_default() += 1);
    }

    let hidden = printer.names[&query.plan.digest()].iter().skip(query.names.len());
    let names: Vec<String> = query.names.iter().chain(hidden).cloned().collect();
    let order = clause("order by", sort_keys(&query.order, &names));
    let mut text = format!("output {}{order}", query.names.join(", "));
    let mut shared: HashMap<Digest, usize> = HashMap::new();
    let mut pending = vec![(&query.plan, 1)];
    while let Some((plan, depth)) = pending.pop() {
        _ = write!(text, "\n{}", "  ".repeat(DEEPEST_INDENT.min(depth)));
        let (digest, inputs) = (plan.digest(), plan.node().inputs());
        if let Some(number) = shared.get(&digest) {
            _ = write!(text, "see [{number}]");
            continue;
        }
        if !inputs.is_empty() && uses.get(&digest).is_some_and(|&uses| uses > 1) {
            shared.insert(digest, shared.len() + 1);
            _ = write!(text, "[{}] ", shared.len());
        }
        text += &printer.lines[&digest];
        let note = annotate(plan);
        if !note.trim().is_empty() {
            _ = write!(text, "  {}", note.trim());
        }
        pending.extend(inputs.into_iter().rev().map(|input| (input, depth + 1)));
    }
    text
}

/// The names of the columns of some plans, by digest.
pub type ColumnNames = HashMap<Digest, Vec<String>>;

/// The names that [`print`] gives the columns of `plan` and of each subplan, but for those that
/// are `given`. They are only for showing: a subplan may have others within another plan.
pub fn column_names(plan: &Plan, given: ColumnNames) -> ColumnNames {
    described(plan, given).names
}

/// The line that [`print`] gives `plan` and each subplan, by digest.
pub fn lines(plan: &Plan) -> HashMap<Digest, String> {
    described(plan, ColumnNames::new()).lines
}

fn described(plan: &Plan, given: ColumnNames) -> Printer {
    let names = given.into_iter().map(|(plan, names)| (plan, unique(names.into_iter()))).collect();
    let mut printer = Printer { names, lines: HashMap::new(), labels: 0 };
    plan.subplans().into_iter().for_each(|plan| printer.describe(plan));
    printer
}

struct Printer {
    names: ColumnNames,
    lines: HashMap<Digest, String>,
    labels: usize,
}

impl Printer {
    /// Works out the line and column names of a plan whose inputs have theirs.
    fn describe(&mut self, plan: &Plan) {
        let inputs = plan.node().inputs();
        let input_names = inputs.iter().flat_map(|input| &self.names[&input.digest()]);
        let mut names = unique(input_names.cloned());
        let show =
            |exprs: &[Expr]| exprs.iter().map(|expr| expr.display(&names)).collect::<Vec<_>>();
        let named =
            |columns: &[usize]| columns.iter().map(|&i| names[i].clone()).collect::<Vec<_>>();
        let conditions = |keyword, exprs: &[Expr]| match exprs {
            [] => String::new(),
            _ => format!(" {keyword} {}", crate::condition::all(exprs.to_vec()).display(&names)),
        };
        let line = match plan.node() {
            Node::Scan { name, columns } => {
                names = columns.iter().map(|field| field.name.clone()).collect();
                format!("scan {name} ({})", names.join(", "))
            }
            Node::Values { types, rows } => {
                names = (0..types.len()).map(|column| format!("col{column}")).collect();
                let shown = rows.iter().take(ROWS_SHOWN).map(|row| {
                    let values = row.iter().zip(types).map(|(value, ty)| value.display(ty));
                    format!("({})", values.collect::<Vec<_>>().join(", "))
                });
                match rows.len() {
                    1..=ROWS_SHOWN => format!("values {}", shown.collect::<Vec<_>>().join(", ")),
                    count => format!("values ({count} rows)"),
                }
            }
            Node::Map { filter, project, .. } => {
                let (filter, mut columns) = (conditions("where", filter), show(project));
                let name = |(expr, text): (&Expr, &mut String)| match expr.as_column() {
                    Some(_) => text.clone(),
                    None if expr.as_literal().is_some() => self.label(text),
                    None => self.name(text),
                };
                names = project.iter().zip(&mut columns).map(name).collect();
                format!("map ({}){filter}", columns.join(", "))
            }
            Node::Join { on, .. } => format!("join{}", conditions("on", on)),
            Node::OuterJoin { kind, left, on, .. } => {
                let mut line = format!("{}{}", kind.name(), conditions("on", on));
                names.truncate(plan.width());
                if *kind == JoinKind::Mark {
                    names.truncate(left.width());
                    names.push(self.label(&mut line));
                }
                line
            }
            Node::Aggregate { keys, calls, .. } if calls.is_empty() && !keys.is_empty() => {
                names = named(keys);
                format!("distinct {}", names.join(", "))
            }
            Node::Aggregate { keys, calls, .. } => {
                let mut calls: Vec<_> = calls.iter().map(|c| c.describe(&names)).collect();
                names = named(keys);
                let keys = clause("by", names.clone());
                names.extend(calls.iter_mut().map(|text| self.name(text)));
                format!("aggregate {}{keys}", calls.join(", "))
            }
            Node::TopK { partition, order, offset, limit, .. } => {
                let limit = limit.map_or("all".to_owned(), |limit| limit.to_string());
                let offset = if *offset > 0 { format!(" offset {offset}") } else { String::new() };
                let order = clause("order by", sort_keys(order, &names));
                format!("top {limit}{offset}{}{order}", clause("per", named(partition)))
            }
            Node::Union { inputs } => {
                for (column, name) in names.iter_mut().take(plan.width()).enumerate() {
                    let mut theirs = inputs.iter().map(|it| &self.names[&it.digest()][column]);
                    if let Some(telling) = theirs.find(|name| !name.starts_with('#')) {
                        name.clone_from(telling);
                    }
                }
                "union all".to_owned()
            }
            Node::Exchange { route, .. } => route.describe(&names),
            Node::Repeat { .. } => format!("repeat {} times", names[plan.width()]),
            Node::Window { partition, order, calls, .. } => {
                let mut calls: Vec<_> = calls.iter().map(|call| call.describe(&names)).collect();
                let partition = clause("per", named(partition));
                let order = clause("order by", sort_keys(order, &names));
                names.extend(calls.iter_mut().map(|text| self.name(text)));
                format!("window {}{partition}{order}", calls.join(", "))
            }
            Node::Fixpoint { id, distinct, .. } => {
                format!("recursion {id}: union{}", if *distinct { "" } else { " all" })
            }
            Node::Previous { id, types } => {
                names = (0..types.len()).map(|column| format!("previous{column}")).collect();
                format!("previous round of recursion {id} ({})", names.join(", "))
            }
            Node::Unnest { lists, .. } => {
                format!("unnest {}", names[plan.width() - lists..].join(", "))
            }
        };
        names.truncate(plan.width());
        self.names.entry(plan.digest()).or_insert(names);
        self.lines.insert(plan.digest(), line);
    }

    /// What to call a computed column: its own text if that is one short term, or else a label.
    fn name(&mut self, text: &mut String) -> String {
        if is_term(text) && text.len() <= LONGEST_NAME {
            return text.clone();
        }
        self.label(text)
    }

    fn label(&mut self, text: &mut String) -> String {
        self.labels += 1;
        _ = write!(text, " as #{}", self.labels);
        format!("#{}", self.labels)
    }
}

/// Tells equal names apart: `id`, `id:2`, `id:3`.
fn unique(names: impl Iterator<Item = String>) -> Vec<String> {
    let (mut taken, mut last_number) = (HashSet::new(), HashMap::new());
    let free = |name: String| {
        let mut candidate = name.clone();
        while !taken.insert(candidate.clone()) {
            let number = last_number.entry(name.clone()).or_insert(1);
            *number += 1;
            candidate = format!("{name}:{number}");
        }
        candidate
    };
    names.map(free).collect()
}

/// Whether `text` starts with a name or a call, and not with an operand.
pub(crate) fn is_term(text: &str) -> bool {
    !text.starts_with('(') && !text.split('(').next().unwrap_or_default().contains(' ')
}

pub(crate) fn clause(keyword: &str, items: Vec<String>) -> String {
    if items.is_empty() { String::new() } else { format!(" {keyword} {}", items.join(", ")) }
}

pub(crate) fn sort_keys(order: &[SortKey], names: &[String]) -> Vec<String> {
    let show = |key: &SortKey| {
        let direction = if key.descending { " desc" } else { "" };
        let nulls = if key.nulls_first { " nulls first" } else { "" };
        format!("{}{direction}{nulls}", names[key.column])
    };
    order.iter().map(show).collect()
}
