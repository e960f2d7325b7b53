//! Takes `now()` out of a join's conditions, into maps beneath or above it.

use everview_expr::{Expr, Op};

use super::crossing::{Crossing, has_parameter};
use super::maps::map;
use crate::compose::position_or_push;
use crate::{JoinKind, Node, Plan};

pub(super) fn inner_join(inputs: &[Plan], on: &[Expr]) -> Plan {
    let mut sides = Sides::new(inputs.to_vec());
    let (kept, lifted): (Vec<Expr>, Vec<Expr>) =
        on.iter().cloned().partition(|it| !it.reads_clock() || sides.is_link(it));
    let (inputs, on, positions) = sides.hoist_all(&kept);
    let joined = Plan::new(Node::Join { inputs, on }).select(positions);
    map(&joined, &lifted, &joined.columns())
}

pub(super) fn outer_join(kind: JoinKind, left: &Plan, right: &Plan, on: &[Expr]) -> Plan {
    let (inputs, on, mut positions) = Sides::new(vec![left.clone(), right.clone()]).hoist_all(on);
    if !matches!(kind, JoinKind::Left | JoinKind::Full) {
        positions.truncate(left.width());
        positions.extend((kind == JoinKind::Mark).then_some(inputs[0].width()));
    }
    inputs[0].outer_join(kind, &inputs[1], on).select(positions)
}

/// A join's inputs, which take over the parts of its conditions that read the clock.
struct Sides {
    inputs: Vec<Plan>,
    /// The input that each column belongs to, and its position there.
    origins: Vec<(usize, usize)>,
    /// Each part with its input. Conditions read it as a column after those of all inputs.
    parts: Vec<(usize, Expr)>,
}

impl Sides {
    fn new(inputs: Vec<Plan>) -> Self {
        let columns = |(input, plan): (usize, &Plan)| (0..plan.width()).map(move |at| (input, at));
        let origins = inputs.iter().enumerate().flat_map(columns).collect();
        Self { inputs, origins, parts: Vec::new() }
    }

    /// The input that can compute `expr`. Any can if it reads no column.
    fn input_for(&self, expr: &Expr) -> Option<usize> {
        let mut inputs = Expr::columns_of([expr]).into_iter().map(|column| self.origins[column].0);
        let input = inputs.next().unwrap_or(self.inputs.len() - 1);
        (inputs.all(|other| other == input) && !has_parameter(expr)).then_some(input)
    }

    /// Whether `condition` compares one input with another, which an index can answer.
    fn is_link(&self, condition: &Expr) -> bool {
        let input = |side| self.input_for(side).filter(|_| !Expr::columns_of([side]).is_empty());
        matches!((condition.op(), condition.args()), (Op::Compare(_), [a, b])
            if input(a).zip(input(b)).is_some_and(|(a, b)| a != b))
    }

    /// The widened inputs, the conditions over them, and where each original column now is.
    fn hoist_all(&mut self, on: &[Expr]) -> (Vec<Plan>, Vec<Expr>, Vec<usize>) {
        let on: Vec<Expr> = on.iter().map(|condition| self.hoist(condition)).collect();
        let mut projects: Vec<Vec<Expr>> = self.inputs.iter().map(Plan::columns).collect();
        let mut places = self.origins.clone();
        for (input, part) in &self.parts {
            places.push((*input, projects[*input].len()));
            projects[*input].push(part.remap(|column| self.origins[column].1));
        }
        let start = |input: usize| projects[..input].iter().map(Vec::len).sum::<usize>();
        let mut positions: Vec<usize> =
            places.iter().map(|&(input, at)| start(input) + at).collect();
        let on = on.iter().map(|condition| condition.remap(|column| positions[column])).collect();
        positions.truncate(self.origins.len());
        let widened = |(input, project): (&Plan, &Vec<Expr>)| map(input, &[], project);
        (self.inputs.iter().zip(&projects).map(widened).collect(), on, positions)
    }

    fn hoist(&mut self, condition: &Expr) -> Expr {
        // A join computes the sides of a link for every row anyway, so they may fail beneath it.
        let operands = if self.is_link(condition) { condition.args() } else { &[] };
        condition.replace(&mut |node| {
            if !node.reads_clock() {
                return Some(node.clone());
            }
            let input = self.input_for(node)?;
            if let Some(crossing) = Crossing::of(node) {
                return Some(crossing.restored(self.column(input, crossing.attempted())));
            }
            let is_safe = !node.can_fail() || Expr::columns_of([node]).is_empty();
            (is_safe || operands.contains(node)).then(|| self.column(input, node.clone()))
        })
    }

    fn column(&mut self, input: usize, part: Expr) -> Expr {
        let ty = part.ty().clone();
        Expr::column(self.origins.len() + position_or_push(&mut self.parts, (input, part)), ty)
    }
}
