//! Makes the operands of every equality and inequality between inputs bare columns, which an index
//! can hold and which are equal only if they are identical.
//!
//! `join(a, b) on a.x + 1 = b.y` becomes `join(a with k = x + 1, b) on a.k = b.y`, less `k`.

use everview_expr::{Comparison, Expr, Op, Type};
use everview_plan::{Node, Plan};

use super::{attempt_if_fallible, compare, map, pick};
use crate::operators::order_comparison;

/// Inputs side by side, which gain a column for each key that is not one already.
pub(super) struct Keyed {
    inputs: Vec<Plan>,
    /// The first original column of each input, then the number of columns.
    starts: Vec<usize>,
    added: Vec<Vec<Expr>>,
    links: Vec<Link>,
}

struct Link {
    comparison: Comparison,
    /// Each as an input and a column of it.
    operands: [(usize, usize); 2],
    nulls_pass: bool,
}

impl Keyed {
    pub fn new(inputs: Vec<Plan>) -> Self {
        let starts = starts(&inputs);
        Self { added: vec![Vec::new(); inputs.len()], inputs, starts, links: Vec::new() }
    }

    /// The input that `expr` reads, if it reads exactly one.
    pub fn sole_input(&self, expr: &Expr) -> Option<usize> {
        let columns = Expr::columns_of([expr]);
        let (first, last) = (self.input_of(*columns.first()?), self.input_of(*columns.last()?));
        (first == last).then_some(first)
    }

    fn input_of(&self, column: usize) -> usize {
        self.starts.partition_point(|&start| start <= column) - 1
    }

    /// Whether `condition` equates an expression of one input with one of another.
    pub fn is_equality(&self, condition: &Expr) -> bool {
        use Comparison::{Eq, Identical, NotDistinct};
        let (Op::Compare(Eq | NotDistinct | Identical), [a, b]) =
            (condition.op(), condition.args())
        else {
            return false;
        };
        self.are_of_two_inputs(a, b)
    }

    /// Whether `condition` orders an expression of one input against one of another.
    pub fn is_inequality(&self, condition: &Expr) -> bool {
        order_comparison(condition).is_some_and(|(_, a, b, _)| self.are_of_two_inputs(a, b))
    }

    fn are_of_two_inputs(&self, a: &Expr, b: &Expr) -> bool {
        matches!((self.sole_input(a), self.sole_input(b)), (Some(a), Some(b)) if a != b)
    }

    /// Inequalities that an index can seek, and that hold wherever `condition` does or fails.
    /// There are none unless it is `=`, `<` or the like between two inputs.
    pub fn stand_ins(&self, condition: &Expr) -> Vec<Expr> {
        use Comparison::{Eq, Gt, GtEq, Lt, LtEq};
        let (Op::Compare(comparison), [a, b]) = (condition.op(), condition.args()) else {
            return Vec::new();
        };
        let comparisons = match *comparison {
            _ if !self.are_of_two_inputs(a, b) => Vec::new(),
            Eq => vec![LtEq, GtEq],
            order @ (Lt | LtEq | Gt | GtEq) => vec![order],
            _ => Vec::new(),
        };
        comparisons
            .into_iter()
            .map(|comparison| {
                or_null(compare(comparison, attempt_if_fallible(a), attempt_if_fallible(b)))
            })
            .collect()
    }

    /// Takes on an equality or inequality.
    pub fn add(&mut self, condition: &Expr) {
        let (comparison, a, b, nulls_pass) = match (condition.op(), condition.args()) {
            (Op::Compare(comparison), [a, b]) => (*comparison, a, b, false),
            _ => order_comparison(condition).expect("only comparisons are added"),
        };
        let operands = [a, b].map(|side| (self.sole_input(side).unwrap_or(0), side.clone()));
        self.link(comparison, operands, nulls_pass);
    }

    /// Compares two expressions, each computed by the input given with it.
    pub fn link(&mut self, comparison: Comparison, operands: [(usize, Expr); 2], nulls_pass: bool) {
        let operands = operands.map(|(input, operand)| {
            let key =
                if comparison == Comparison::Identical { operand } else { operand.normalized() };
            (input, self.column_for(input, &key))
        });
        self.links.push(Link { comparison, operands, nulls_pass });
    }

    /// The column of `input` that holds `expr`, which is added if need be.
    pub fn column_for(&mut self, input: usize, expr: &Expr) -> usize {
        let expr = expr.remap(|column| column - self.starts[input]);
        expr.as_column().unwrap_or_else(|| {
            let added = &mut self.added[input];
            let known = added.iter().position(|known| *known == expr).unwrap_or(added.len());
            added.extend((known == added.len()).then_some(expr));
            self.inputs[input].width() + known
        })
    }

    /// The widened inputs, the comparisons over them, and where each original column now is.
    pub fn finish(self) -> (Vec<Plan>, Vec<Expr>, Vec<usize>) {
        let widths: Vec<usize> = self.inputs.iter().map(Plan::width).collect();
        let inputs: Vec<Plan> = self.inputs.into_iter().zip(self.added).map(widened).collect();
        let starts = starts(&inputs);
        let condition = |Link { comparison, operands, nulls_pass }| {
            let column = |(input, column): (usize, usize)| {
                Expr::column(starts[input] + column, inputs[input].types()[column].clone())
            };
            match compare(comparison, column(operands[0]), column(operands[1])) {
                compared if nulls_pass => or_null(compared),
                compared => compared,
            }
        };
        let on = self.links.into_iter().map(condition).collect();
        let positions = starts.iter().zip(widths).flat_map(|(&start, width)| start..start + width);
        (inputs, on, positions.collect())
    }
}

/// That `condition` is true or NULL.
fn or_null(condition: Expr) -> Expr {
    Expr::new(Op::Coalesce, vec![condition, Expr::boolean(true)], Type::Bool)
}

/// The `c` in `coalesce(try(c), true)`, which passes the rows that `c` will fail on further up.
fn attempted(condition: &Expr) -> Option<&Expr> {
    let attempt = condition.args().first().filter(|attempt| matches!(attempt.op(), Op::Try))?;
    (*condition == or_null(attempt.clone())).then(|| &attempt.args()[0])
}

fn starts(inputs: &[Plan]) -> Vec<usize> {
    let mut starts = vec![0];
    inputs.iter().for_each(|input| starts.push(starts[starts.len() - 1] + input.width()));
    starts
}

/// Keeps a map over a scan in one piece, since a join can then probe the table itself.
fn widened((input, added): (Plan, Vec<Expr>)) -> Plan {
    match input.node() {
        _ if added.is_empty() => input,
        Node::Map { input, filter, project } => {
            let added = added.iter().map(|key| key.substitute(project));
            let project = project.iter().cloned().chain(added).collect();
            map(input.clone(), filter.clone(), project)
        }
        _ => map(input.clone(), Vec::new(), [input.columns(), added].concat()),
    }
}

/// The inner join of `inputs`. The operands of equalities and inequalities are computed for every
/// row of their inputs; any other condition that can fail or calls Python is checked on the joined rows.
pub(super) fn inner_join(inputs: Vec<Plan>, on: Vec<Expr>) -> Plan {
    let mut keyed = Keyed::new(inputs);
    let stand_ins: Vec<Expr> =
        on.iter().filter_map(attempted).flat_map(|c| keyed.stand_ins(c)).collect();
    stand_ins.iter().for_each(|link| keyed.add(link));
    let (links, others): (Vec<Expr>, Vec<Expr>) =
        on.into_iter().partition(|c| keyed.is_equality(c) || keyed.is_inequality(c));
    links.iter().for_each(|link| keyed.add(link));
    let (inputs, mut on, positions) = keyed.finish();
    let (fallible, others): (Vec<Expr>, Vec<Expr>) =
        others.into_iter().partition(|c| c.can_fail() || c.calls_external());
    on.extend(others.iter().map(|condition| condition.remap(|column| positions[column])));
    let joined = pick(Plan::new(Node::Join { inputs, on }), positions);
    map(joined.clone(), fallible, joined.columns())
}
