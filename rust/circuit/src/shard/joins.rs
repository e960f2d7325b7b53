//! Shards joins.
//!
//! An inner join takes its inputs one at a time, in the order that is expected to move the fewest
//! rows. It is cut only where the rows joined so far must travel: inputs that come to them join
//! the same operator, which stores no intermediate result.
//!
//! Columns are numbered across all inputs, side by side.

use everview_expr::{Comparison, Expr, Type};
use everview_plan::{JoinKind, Node, Plan, Route};

use super::meeting::{Link, Meeting, Move};
use super::size::PASSING;
use super::{Placed, Sharder, Size, Spread, by};
use crate::lower::compare;
use crate::operators::{JoinConditions, column_equality};

/// Orders are tried from fewer first inputs as this, over the square of their number, falls.
const EFFORT: usize = 4096;

/// Whether a key of this type would leave most workers without rows.
fn has_few_values(ty: &Type) -> bool {
    matches!(ty, Type::Bool | Type::Null)
}

/// Some inputs, joined.
struct Order {
    first: usize,
    turns: Vec<(usize, [Move; 2])>,
    joined: Vec<bool>,
    spread: Spread,
    size: Size,
    cost: f64,
}

/// A way to join one more input.
struct Turn {
    input: usize,
    /// 0 if an equality links it, 1 if another condition does, and otherwise 2.
    looseness: u8,
    meeting: Meeting,
    size: Size,
}

struct Planner<'a> {
    inputs: &'a [Placed],
    conditions: &'a JoinConditions,
    distinct: Vec<f64>,
    workers: usize,
}

impl Planner<'_> {
    fn best_order(&self) -> Option<Order> {
        let rows = |input: usize| self.inputs[input].size.rows;
        let mut firsts = Vec::from_iter(0..self.inputs.len());
        firsts.sort_by(|&a, &b| rows(a).total_cmp(&rows(b)));
        firsts.truncate((EFFORT / firsts.len().pow(2)).max(1));
        let orders = firsts.into_iter().map(|first| self.order_from(first));
        orders.min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    fn order_from(&self, first: usize) -> Order {
        let mut order = Order {
            first,
            turns: Vec::new(),
            joined: (0..self.inputs.len()).map(|input| input == first).collect(),
            spread: self.spread_of(first),
            size: self.inputs[first].size.clone(),
            cost: 0.0,
        };
        let cost = |turn: &Turn| turn.meeting.cost + turn.size.rows;
        let cheaper =
            |a: &Turn, b: &Turn| a.looseness.cmp(&b.looseness).then(cost(a).total_cmp(&cost(b)));
        loop {
            let waiting = (0..self.inputs.len()).filter(|&input| !order.joined[input]);
            let Some(turn) = waiting.map(|input| self.turn(&order, input)).min_by(cheaper) else {
                return order;
            };
            order.cost += cost(&turn);
            order.joined[turn.input] = true;
            order.turns.push((turn.input, turn.meeting.moves));
            order.spread = turn.meeting.spread.with(|part| self.with_equals(part, &order.joined));
            order.size = turn.size;
        }
    }

    fn spread_of(&self, input: usize) -> Spread {
        let start = self.conditions.starts[input];
        self.inputs[input].spread.with(|part| part.iter().map(|column| start + column).collect())
    }

    /// `columns`, and those that the join of the `joined` inputs makes identical to them.
    fn with_equals(&self, columns: &[usize], joined: &[bool]) -> Vec<usize> {
        let (mut all, input_of) = (columns.to_vec(), |&it: &usize| self.conditions.input_of(it));
        for class in &self.conditions.classes {
            let present = Vec::from_iter(class.columns.iter().filter(|it| joined[input_of(it)]));
            if present.iter().any(|it| columns.contains(it))
                && present.iter().any(|it| input_of(it) != input_of(present[0]))
            {
                all.extend(present.into_iter().filter(|it| !columns.contains(it)));
            }
        }
        all
    }

    fn turn(&self, order: &Order, input: usize) -> Turn {
        let conditions = self.conditions;
        let mut classes = Vec::from_iter(conditions.memberships[input].iter().map(|it| it.0));
        classes.dedup();
        let link = |class: usize| {
            let of = |is_on_side: &dyn Fn(usize) -> bool| {
                let columns = conditions.classes[class].columns.iter().copied();
                Vec::from_iter(columns.filter(|&it| is_on_side(conditions.input_of(it))))
            };
            [of(&|it| order.joined[it]), of(&|it| it == input)]
        };
        let mut links: Vec<Link> = classes.into_iter().map(link).collect();
        links.retain(|link| !link[0].is_empty());
        let values =
            |link: &Link| link.iter().flatten().map(|&it| self.distinct[it]).fold(1.0, f64::max);
        let own = &self.inputs[input].size;
        let mut size = order.size.joined(own, &Vec::from_iter(links.iter().map(values)));
        let is_filtered = conditions.residuals.iter().any(|residual| {
            let mut others = residual.inputs.iter().filter(|&&it| it != input).peekable();
            residual.inputs.contains(&input)
                && others.peek().is_some()
                && others.all(|&it| order.joined[it])
        });
        size.rows *= if is_filtered { PASSING } else { 1.0 };
        let looseness = if links.is_empty() { 2 - u8::from(is_filtered) } else { 0 };
        links.retain(|link| !has_few_values(&conditions.types[link[0][0]]));
        let (spreads, sizes) = ([&order.spread, &self.spread_of(input)], [&order.size, own]);
        let meeting = Meeting::cheapest(spreads, sizes, &links, true, self.workers);
        Turn { input, looseness, meeting, size }
    }
}

/// The inputs that one operator is to join.
struct Stage<'a> {
    conditions: &'a JoinConditions,
    inputs: Vec<Plan>,
    /// Each of their columns: its number, and which of them has it.
    columns: Vec<(usize, usize)>,
    /// The original inputs that are in this stage or an earlier one.
    joined: Vec<bool>,
    /// The classes and the residuals that an earlier stage has enforced.
    equated: Vec<bool>,
    checked: Vec<bool>,
}

impl Stage<'_> {
    fn add(&mut self, plan: Plan, columns: impl IntoIterator<Item = usize>) {
        for column in columns {
            self.columns.push((column, self.inputs.len()));
        }
        self.inputs.push(plan);
    }

    /// The columns that are `wanted` in the end, or that a later stage compares.
    fn needed(&self, wanted: &[usize]) -> Vec<usize> {
        let conditions = self.conditions;
        let open = conditions.residuals.iter();
        let open = open.filter(|residual| residual.inputs.iter().any(|&it| !self.joined[it]));
        let mut needed = Expr::columns_of(open.map(|residual| &residual.condition));
        needed.extend(wanted);
        for class in &conditions.classes {
            let (mut present, waiting): (Vec<usize>, Vec<usize>) =
                class.columns.iter().partition(|&&it| self.joined[conditions.input_of(it)]);
            if present.iter().any(|&it| conditions.input_of(it) != conditions.input_of(present[0]))
            {
                present.truncate(1);
            }
            needed.extend(present.into_iter().filter(|_| !waiting.is_empty()));
        }
        self.columns.iter().map(|&(column, _)| column).filter(|it| needed.contains(it)).collect()
    }

    /// The `output` columns of the join of its inputs, after which it has none.
    fn finish(&mut self, output: &[usize]) -> Plan {
        let (conditions, columns) = (self.conditions, std::mem::take(&mut self.columns));
        let mut positions = vec![usize::MAX; conditions.types.len()];
        columns.iter().enumerate().for_each(|(at, &(column, _))| positions[column] = at);
        let expr =
            |column: usize| Expr::column(positions[column], conditions.types[column].clone());
        let mut on = Vec::new();
        for (class, is_equated) in conditions.classes.iter().zip(&mut self.equated) {
            let mut present = columns.clone();
            present.retain(|(column, _)| class.columns.contains(column));
            if *is_equated {
                present.dedup_by(|a, b| a.1 == 0 && b.1 == 0);
            }
            let Some(&other) = present.iter().find(|it| it.1 != present[0].1) else { continue };
            let comparison = if class.nulls_match { Comparison::Identical } else { Comparison::Eq };
            for &(column, input) in &present[1..] {
                let (partner, _) = if input == present[0].1 { other } else { present[0] };
                on.push(compare(comparison, expr(partner), expr(column)));
            }
            *is_equated = true;
        }
        for (residual, is_checked) in conditions.residuals.iter().zip(&mut self.checked) {
            if !*is_checked && residual.inputs.iter().all(|&input| self.joined[input]) {
                on.push(residual.condition.remap(|column| positions[column]));
                *is_checked = true;
            }
        }
        let input = Plan::new(Node::Join { inputs: std::mem::take(&mut self.inputs), on });
        let project: Vec<Expr> = output.iter().map(|&column| expr(column)).collect();
        if project == input.columns() {
            return input;
        }
        Plan::new(Node::Map { input, filter: Vec::new(), project })
    }
}

impl Sharder<'_> {
    /// The `wanted` columns of the inner join of `inputs`.
    pub(super) fn join(&mut self, inputs: &[Plan], on: &[Expr], wanted: &[usize]) -> Placed {
        let types = inputs.iter().map(|input| input.types().to_vec()).collect();
        let conditions = &JoinConditions::of_types(types, on, Vec::new());
        let inputs: Vec<Placed> = inputs.iter().map(|input| self.placed(input)).collect();
        let distinct = inputs.iter().flat_map(|input| &input.size.distinct).copied().collect();
        let planner =
            Planner { inputs: &inputs, conditions, distinct, workers: self.survey.workers };
        let order = planner.best_order().expect("a join has inputs");

        let columns_of =
            |input: usize| Vec::from_iter(conditions.starts[input]..conditions.starts[input + 1]);
        let mut stage = Stage {
            conditions,
            inputs: Vec::new(),
            columns: Vec::new(),
            joined: (0..inputs.len()).map(|input| input == order.first).collect(),
            equated: vec![false; conditions.classes.len()],
            checked: vec![false; conditions.residuals.len()],
        };
        for (turn, (input, [earlier, own])) in order.turns.iter().enumerate() {
            if turn == 0 {
                let (plan, columns) = (inputs[order.first].plan.clone(), columns_of(order.first));
                stage.add(self.moved(plan, &columns, earlier), columns);
            } else if *earlier != Move::Stay {
                let columns = stage.needed(wanted);
                let plan = stage.finish(&columns);
                stage.add(self.moved(plan, &columns, earlier), columns);
            }
            let columns = columns_of(*input);
            stage.add(self.moved(inputs[*input].plan.clone(), &columns, own), columns);
            stage.joined[*input] = true;
        }
        let distinct = wanted.iter().map(|&column| planner.distinct[column]).collect();
        Placed {
            plan: stage.finish(wanted),
            spread: order.spread.through(&Vec::from_iter(wanted.iter().copied().map(Some))),
            size: Size { distinct, ..order.size },
        }
    }

    /// `on` equates left columns with right ones.
    pub(super) fn outer_join(&mut self, kind: JoinKind, sides: [&Plan; 2], on: &[Expr]) -> Placed {
        let (width, [left, right]) = (sides[0].width(), sides.map(|side| self.placed(side)));
        let link = |(a, b, _): (usize, usize, bool)| [vec![a.min(b)], vec![a.max(b) - width]];
        let mut links: Vec<Link> = on.iter().filter_map(column_equality).map(link).collect();
        links.retain(|link| !has_few_values(&sides[0].types()[link[0][0]]));
        let (spreads, sizes) = ([&left.spread, &right.spread], [&left.size, &right.size]);
        let Meeting { moves, spread, .. } =
            Meeting::cheapest(spreads, sizes, &links, false, self.survey.workers);
        let mut moved = |plan: Plan, how| {
            let columns = Vec::from_iter(0..plan.width());
            self.moved(plan, &columns, how)
        };
        let plan = Plan::new(Node::OuterJoin {
            kind,
            left: moved(left.plan, &moves[0]),
            right: moved(right.plan, &moves[1]),
            on: on.to_vec(),
        });
        let mut size = left.size;
        if kind == JoinKind::Left {
            let values = |[a, b]: &Link| f64::max(size.distinct[a[0]], right.size.distinct[b[0]]);
            let pairs = size.joined(&right.size, &Vec::from_iter(links.iter().map(values)));
            size.rows = size.rows.max(pairs.rows);
            size.unfiltered = size.unfiltered.max(pairs.unfiltered);
            size.is_known = pairs.is_known;
        }
        Placed { spread, size: size.widened(width, plan.width()), plan }
    }

    /// `plan` after a move that numbers its columns as `numbers`.
    fn moved(&mut self, plan: Plan, numbers: &[usize], how: &Move) -> Plan {
        let route = match how {
            Move::Stay => return plan,
            Move::Copy => Route::Everywhere,
            Move::By(key) => {
                let column = |number: &usize| {
                    let at = numbers.iter().position(|it| it == number);
                    plan.column(at.expect("a stage keeps the columns that later ones compare"))
                };
                by(key.iter().map(column).collect(), "the other side of the join is there")
            }
        };
        self.exchanged(plan, route)
    }
}
