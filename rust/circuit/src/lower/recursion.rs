//! Turns a recursion into an ordinary plan, in which the round is one more column.
//!
//! The *body* of a recursion reads a table of the rows of every round so far, and gives the seed
//! as round 0 and, for the rows of each round, those of the next. So that rounds never mix, joins
//! equate the round, and groups and partitions gain it as a key. Parts that do not read the
//! previous round stay as they are. Under `UNION`, a row stays only in its first round.

use everview_expr::{Comparison, Digest, Error, Expr, Op, Result, Type, Value, build};
use everview_plan::{AggregateCall, JoinKind, Node, Plan, SortKey};
use foldhash::HashMap;
use recursive::recursive;

use super::{compare, identical, map, pick};
use crate::operators::numbered_fields;

/// What a recursion computes, over and over, until it gives the rows that it reads.
pub(crate) struct Body {
    /// The recursion's columns, then the round.
    pub plan: Plan,
    /// The table that it reads its own rows from. No user's table has a capital in its name.
    pub table: String,
    /// The scan of that table, whose columns are named by their positions.
    pub previous: Plan,
    /// Whether rows that do not depend on the previous round are copied for every round.
    pub copies_rows: bool,
}

/// The body of the recursion `id`.
pub(crate) fn recursion_body(id: usize, seed: &Plan, step: &Plan, distinct: bool) -> Result<Body> {
    let table = format!("Recursion {id}");
    let columns = numbered_fields(&[seed.types(), &[Type::Int64]].concat());
    let previous = Plan::new(Node::Scan { name: table.clone(), columns });
    let mut threader = Threader {
        previous: HashMap::from_iter([(id, previous.clone())]),
        rounds: rounds(&previous, seed),
        done: HashMap::default(),
        copies_rows: false,
    };
    let step = threader.threaded(step)?;
    let mut next = step.columns();
    next[seed.width()] = build::call("+", vec![round_of(&step).into(), round(1).into()])?;
    let first = [seed.columns(), vec![round(0)]].concat();
    let inputs = vec![map(seed.clone(), Vec::new(), first), map(step, Vec::new(), next)];
    let rows = Plan::new(Node::Union { inputs });
    let plan = if distinct { in_first_round(rows) } else { rows };
    Ok(Body { plan, table, previous, copies_rows: threader.copies_rows })
}

/// The rounds that the step is run on: those that have rows, and the first even if it has none.
fn rounds(previous: &Plan, seed: &Plan) -> Plan {
    let first = Node::Values { types: vec![Type::Int64], rows: vec![vec![Value::Int(0)]] };
    let right = map(seed.clone(), Vec::new(), vec![Expr::boolean(true)]);
    let (kind, left) = (JoinKind::Anti, Plan::new(first));
    let unseeded = Plan::new(Node::OuterJoin { kind, left, right, on: Vec::new() });
    let inputs = vec![pick(previous.clone(), [previous.width() - 1]), unseeded];
    distinct(Plan::new(Node::Union { inputs }))
}

/// One of each set of rows that are equal but for their round: one of the least round.
fn in_first_round(rows: Plan) -> Plan {
    let (mut columns, round) = (rows.columns(), rows.width() - 1);
    let (mut partition, mut order) = (Vec::new(), vec![SortKey::ascending(round)]);
    for column in 0..round {
        if rows.types()[column].equal_means_identical() {
            partition.push(column);
        } else {
            partition.push(columns.len());
            columns.push(rows.column(column).normalized());
            order.push(SortKey::ascending(column));
        }
    }
    let input = map(rows, Vec::new(), columns);
    pick(Plan::new(Node::TopK { input, partition, order, offset: 0, limit: Some(1) }), 0..=round)
}

/// Whether `step` is sure to have no rows when the previous round of the recursion `id` has none.
fn ends_with_its_rows(step: &Plan, id: usize) -> bool {
    let mut ends: HashMap<Digest, bool> = HashMap::default();
    for plan in step.subplans() {
        let of = |input: &Plan| ends[&input.digest()];
        let inputs = plan.node().inputs();
        let is_sure = match plan.node() {
            Node::Previous { id: other, .. } => *other == id,
            Node::Aggregate { keys, .. } if keys.is_empty() => false,
            Node::Join { .. } | Node::OuterJoin { kind: JoinKind::Semi, .. } => {
                inputs.into_iter().any(of)
            }
            Node::Union { .. } | Node::OuterJoin { kind: JoinKind::Full, .. } => {
                inputs.into_iter().all(of)
            }
            _ => inputs.into_iter().next().is_some_and(of),
        };
        ends.insert(plan.digest(), is_sure);
    }
    ends[&step.digest()]
}

/// Gives plans a last column, the round, such that each round has the rows that the plan would
/// give if it read that round alone.
struct Threader {
    /// What stands for the previous rows of this recursion, and of those being entered within it.
    previous: HashMap<usize, Plan>,
    rounds: Plan,
    done: HashMap<Digest, Plan>,
    copies_rows: bool,
}

impl Threader {
    fn varies(&self, plan: &Plan) -> bool {
        plan.open_recursions().iter().any(|id| self.previous.contains_key(id))
    }

    #[recursive]
    fn threaded(&mut self, plan: &Plan) -> Result<Plan> {
        if !self.varies(plan) {
            self.copies_rows |= !plan.sources().is_empty();
            return Ok(join(vec![plan.clone(), self.rounds.clone()], Vec::new()));
        }
        if let Some(done) = self.done.get(&plan.digest()) {
            return Ok(done.clone());
        }
        let threaded = self.thread_node(plan)?;
        self.done.insert(plan.digest(), threaded.clone());
        Ok(threaded)
    }

    fn thread_node(&mut self, plan: &Plan) -> Result<Plan> {
        let mut node = plan.node().clone();
        // Where the round is among the columns of the changed node.
        let round = match &mut node {
            Node::Scan { .. } | Node::Values { .. } => {
                unreachable!("a leaf is the same in every round")
            }
            Node::Previous { id, .. } => return Ok(self.previous[id].clone()),
            Node::Join { inputs, on } => return self.join(inputs, on),
            Node::OuterJoin { kind, left, right, on } => {
                return self.outer_join(*kind, left, right, on);
            }
            Node::Aggregate { input, keys, calls } if keys.is_empty() => {
                return self.global_aggregate(input, calls);
            }
            Node::Map { input, project, .. } => {
                *input = self.threaded(input)?;
                project.push(round_of(input));
                plan.width()
            }
            Node::Aggregate { input, keys, .. } => {
                keys.push(input.width());
                *input = self.threaded(input)?;
                keys.len() - 1
            }
            Node::TopK { input, partition, .. } | Node::Window { input, partition, .. } => {
                partition.push(input.width());
                *input = self.threaded(input)?;
                input.width() - 1
            }
            Node::Union { inputs } => {
                for input in inputs {
                    *input = self.threaded(input)?;
                }
                plan.width()
            }
            Node::Exchange { .. } => unreachable!("exchanges are added last"),
            Node::Repeat { input } | Node::Unnest { input, .. } => {
                // These read their last columns.
                let width = input.width();
                *input = pick(self.threaded(input)?, [width].into_iter().chain(0..width));
                0
            }
            Node::Fixpoint { id, seed, step, .. } => {
                *seed = self.threaded(seed)?;
                *step = self.inner_step(*id, step, seed.types())?;
                plan.width()
            }
        };
        let others = (0..=plan.width()).filter(|&column| column != round);
        Ok(pick(Plan::new(node), others.chain([round])))
    }

    /// The step of a recursion within this one, whose rows all carry this one's round.
    fn inner_step(&mut self, id: usize, step: &Plan, types: &[Type]) -> Result<Plan> {
        // It runs for all outer rounds at once, so one that has finished must stay so.
        if !ends_with_its_rows(step, id) {
            return Err(Error::unsupported(
                "a nested recursion whose step can have rows after an empty round",
            ));
        }
        let (previous, done) = (self.previous.clone(), std::mem::take(&mut self.done));
        self.previous.insert(id, Plan::new(Node::Previous { id, types: types.to_vec() }));
        let step = self.threaded(step);
        (self.previous, self.done) = (previous, done);
        step
    }

    fn join(&mut self, inputs: &[Plan], on: &[Expr]) -> Result<Plan> {
        let (mut threaded, mut positions, mut rounds) = (Vec::new(), Vec::new(), Vec::new());
        for input in inputs {
            let start = positions.len() + rounds.len();
            positions.extend(start..start + input.width());
            threaded.push(if self.varies(input) {
                rounds.push(start + input.width());
                self.threaded(input)?
            } else {
                input.clone()
            });
        }
        let on = on.iter().map(|condition| condition.remap(|column| positions[column]));
        let on = on.chain(rounds[1..].iter().map(|&other| same_round(rounds[0], other))).collect();
        Ok(pick(join(threaded, on), positions.into_iter().chain([rounds[0]])))
    }

    fn outer_join(
        &mut self,
        kind: JoinKind,
        left: &Plan,
        right: &Plan,
        on: &[Expr],
    ) -> Result<Plan> {
        if kind == JoinKind::Semi && !self.varies(left) {
            return self.matched_rows(left, right, on);
        }
        let (width, right_round) = (left.width(), left.width() + 1 + right.width());
        let past_round = |column: usize| column + usize::from(column >= width);
        let mut on: Vec<Expr> = on.iter().map(|condition| condition.remap(past_round)).collect();
        let right = if kind == JoinKind::Full || self.varies(right) {
            on.push(same_round(width, right_round));
            self.threaded(right)?
        } else {
            right.clone()
        };
        let joined = Plan::new(Node::OuterJoin { kind, left: self.threaded(left)?, right, on });
        let mut columns = joined.columns();
        columns.truncate(right_round);
        let mut round = columns.remove(width);
        match kind {
            JoinKind::Mark => columns = [left.columns(), vec![joined.column(width + 1)]].concat(),
            JoinKind::Full => round = coalesce(round, joined.column(right_round)),
            _ => {}
        }
        columns.push(round);
        Ok(map(joined, Vec::new(), columns))
    }

    /// A semi join that starts from each round's rows, instead of copying `left` for every round.
    fn matched_rows(&mut self, left: &Plan, right: &Plan, on: &[Expr]) -> Result<Plan> {
        let width = left.width();
        let used: Vec<usize> = Expr::columns_of(on).into_iter().filter(|&c| c < width).collect();
        let pairs = join(vec![left.clone(), self.threaded(right)?], on.to_vec());
        let matched = distinct(pick(pairs, used.iter().copied().chain([width + right.width()])));
        let same = used.iter().zip(width..).map(|(&l, r)| identical(l, r, &left.types()[l]));
        let rows = join(vec![left.clone(), matched], same.collect());
        Ok(pick(rows, (0..width).chain([width + used.len()])))
    }

    /// Every round has a row, even one in which `input` has none.
    fn global_aggregate(&mut self, input: &Plan, calls: &[AggregateCall]) -> Result<Plan> {
        let (keys, input) = (vec![input.width()], self.threaded(input)?);
        let right = Plan::new(Node::Aggregate { input, keys, calls: calls.to_vec() });
        let (left, on) = (self.rounds.clone(), vec![same_round(0, 1)]);
        let padded = Plan::new(Node::OuterJoin { kind: JoinKind::Left, left, right, on });
        let result = |(call, column): (&AggregateCall, usize)| match call.function.counts() {
            true => coalesce(padded.column(column), Expr::literal(Value::Int(0), Type::Int64)),
            false => padded.column(column),
        };
        let columns = calls.iter().zip(2..).map(result).chain([padded.column(0)]).collect();
        Ok(map(padded, Vec::new(), columns))
    }
}

fn round(number: i128) -> Expr {
    Expr::literal(Value::Int(number), Type::Int64)
}

fn round_of(threaded: &Plan) -> Expr {
    threaded.column(threaded.width() - 1)
}

fn same_round(left: usize, right: usize) -> Expr {
    compare(Comparison::Eq, Expr::column(left, Type::Int64), Expr::column(right, Type::Int64))
}

fn coalesce(first: Expr, second: Expr) -> Expr {
    Expr::new(Op::Coalesce, vec![first, second], Type::Int64)
}

fn join(inputs: Vec<Plan>, on: Vec<Expr>) -> Plan {
    Plan::new(Node::Join { inputs, on })
}

fn distinct(input: Plan) -> Plan {
    Plan::new(Node::Aggregate { keys: (0..input.width()).collect(), input, calls: Vec::new() })
}
