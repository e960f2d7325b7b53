//! Random plans keep their rows through decorrelation and canonicalisation.

use everview_expr::{Comparison, Expr, Op, Type, Value, build};

use super::interpreter::{Row, pair, rows, sorted, value};
use crate::builder::{self, Aggregation, How, SetOperation, Subquery};
use crate::condition::{all, any, coalesce, compare, is_null, not};
use crate::{Node, Plan, SortKey, canonicalize};

const CASES: u64 = 150;

/// Makes plans of two `BIGINT` columns, which may read the outer rows of up to `levels` queries.
struct Generator {
    state: u64,
    levels: usize,
}

impl Generator {
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize % bound
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn table(&mut self) -> Plan {
        let values = [Value::Null, Value::Int(0), Value::Int(1), Value::Int(1), Value::Int(2)];
        let rows = (0..4).map(|_| vec![self.pick(&values), self.pick(&values)]).collect();
        Plan::new(Node::Values { types: vec![Type::Int64; 2], rows })
    }

    fn number(&mut self, width: usize) -> Expr {
        match self.below(12) {
            0 => Expr::literal(Value::Int(self.below(3) as i128), Type::Int64),
            1 => coalesce(self.number(width), self.number(width)),
            2 => build::call("-", vec![self.number(width).into(), self.number(width).into()])
                .unwrap(),
            3..=5 if self.levels > 0 => {
                let outer = Op::Outer { level: 1 + self.below(self.levels), index: self.below(2) };
                Expr::new(outer, Vec::new(), Type::Int64)
            }
            _ => Expr::column(self.below(width), Type::Int64),
        }
    }

    fn comparison(&mut self) -> Comparison {
        use Comparison::{Eq, Gt, LtEq, NotDistinct, NotEq};
        self.pick(&[Eq, Eq, Eq, LtEq, Gt, NotEq, NotDistinct])
    }

    fn condition(&mut self, width: usize) -> Expr {
        match self.below(10) {
            0 => all(vec![self.condition(width), self.condition(width)]),
            1 | 2 => any(vec![self.condition(width), self.condition(width)]),
            3 => not(self.condition(width)),
            4 => is_null(self.number(width)),
            _ => compare(self.comparison(), self.number(width), self.number(width)),
        }
    }

    fn aggregation(&mut self) -> Aggregation {
        let (name, args) =
            (self.pick(&["count", "sum", "min"]).into(), vec![self.number(2).into()]);
        Aggregation { name, args, distinct: false, filter: None, order: Vec::new() }
    }

    /// A recursion that counts its first column down, and so ends.
    fn recursion(&mut self, seed: Plan) -> Plan {
        let int = |number| Expr::literal(Value::Int(number), Type::Int64);
        let previous = builder::previous(0, seed.types());
        let rows = match self.below(3) {
            0 => previous,
            1 => builder::join(How::Left, previous, self.table(), self.condition(4)).unwrap(),
            _ => {
                let least = Aggregation {
                    name: "min".into(),
                    args: vec![previous.column(0).into()],
                    ..self.aggregation()
                };
                builder::aggregate(previous, Vec::new(), vec![least, self.aggregation()]).unwrap()
            }
        };
        let going_on = [(Comparison::Gt, 0), (Comparison::Lt, 3)];
        let going_on = going_on.map(|(it, bound)| compare(it, rows.column(0), int(bound)));
        let less = build::call("-", vec![rows.column(0).into(), int(1).into()]).unwrap();
        let step = rows.map(going_on.to_vec(), vec![less, self.number(rows.width())]);
        builder::fixpoint(0, seed, step, self.below(2) == 0).unwrap()
    }

    fn plan(&mut self, depth: usize) -> Plan {
        if depth == 0 {
            return self.table();
        }
        let input = self.plan(depth - 1);
        let other_depth = self.below(depth);
        let plan = match self.below(13) {
            12 => Ok(self.recursion(input)),
            0..=2 => builder::filter(input, self.condition(2)),
            3..=6 => {
                use How::{Anti, Full, Inner, Left, Right, Semi};
                let how = self.pick(&[Inner, Inner, Inner, Left, Right, Full, Semi, Anti]);
                builder::join(how, input, self.plan(other_depth), self.condition(4))
            }
            7 => {
                let keys = (0..self.below(2)).map(|_| self.number(2)).collect();
                builder::aggregate(input, keys, vec![self.aggregation(), self.aggregation()])
            }
            8 => {
                let (partition, offset) = ((0..self.below(2)).collect(), self.below(2) as u64);
                builder::top_k(input, partition, vec![SortKey::ascending(1)], offset, Some(2))
            }
            9 => {
                use SetOperation::{Except, Intersect, Union};
                let operation = self.pick(&[Union, Union, Intersect, Except]);
                builder::set_operation(
                    operation,
                    self.below(3) > 0,
                    &[input, self.plan(other_depth)],
                )
            }
            _ => {
                self.levels += 1;
                let inner = Subquery::Exists(self.plan(other_depth));
                self.levels -= 1;
                builder::filter_by_subquery(input, self.levels + 1, inner, self.below(2) == 0)
            }
        };
        let plan = plan.unwrap();
        plan.project(vec![self.number(plan.width()), self.number(plan.width())])
    }
}

fn check(seed: u64, plan: &Plan, expected: Vec<Row>) {
    let expected = sorted(expected);
    assert_eq!(sorted(rows(plan, &[])), expected, "seed {seed}, as built");
    let canonical = canonicalize(plan).unwrap();
    assert_eq!(sorted(rows(&canonical, &[])), expected, "seed {seed}, canonical");
    assert_eq!(canonicalize(&canonical).unwrap().digest(), canonical.digest(), "seed {seed}");
}

/// Runs `test` on an outer table and a subquery that is correlated with it.
fn for_subqueries(test: impl Fn(u64, &mut Generator, Plan, Plan)) {
    for seed in 0..CASES {
        let mut generator = Generator { state: seed, levels: 1 };
        let (input, inner) = (generator.table(), generator.plan(1 + seed as usize % 3));
        generator.levels = 0;
        test(seed, &mut generator, input, inner);
    }
}

fn with_value(input: &Plan, subquery: Subquery) -> Plan {
    let (extended, value) = builder::subquery(input.clone(), 1, subquery).unwrap();
    extended.project([input.columns(), vec![value]].concat())
}

#[test]
fn canonical_form_keeps_the_rows() {
    for seed in 0..CASES {
        let plan = Generator { state: seed, levels: 0 }.plan(1 + seed as usize % 4);
        check(seed, &plan, rows(&plan, &[]));
    }
}

#[test]
fn lateral_join_runs_the_subquery_for_each_row() {
    for_subqueries(|seed, generator, input, inner| {
        let how = generator.pick(&[How::Inner, How::Left]);
        let mut expected = Vec::new();
        for outer in rows(&input, &[]) {
            let mut found = rows(&inner, &outer);
            if found.is_empty() && how == How::Left {
                found.push(vec![Value::Null; 2]);
            }
            expected.extend(found.iter().map(|row| pair(&outer, row)));
        }
        check(
            seed,
            &builder::lateral(how, input, 1, inner, Expr::boolean(true)).unwrap(),
            expected,
        );
    });
}

#[test]
fn scalar_subquery_is_its_only_value_or_null() {
    for_subqueries(|seed, generator, input, inner| {
        let single = match seed % 2 {
            0 => builder::top_k(inner, Vec::new(), Vec::new(), 0, Some(1)),
            _ => builder::aggregate(inner, Vec::new(), vec![generator.aggregation()]),
        };
        let single = single.unwrap().filter(vec![generator.condition(1)]).select([0]);
        let expected = rows(&input, &[])
            .into_iter()
            .map(|outer| pair(&outer, &rows(&single, &outer).pop().unwrap_or(vec![Value::Null])));
        check(seed, &with_value(&input, Subquery::Scalar(single.clone())), expected.collect());
    });
}

#[test]
fn any_follows_three_valued_logic() {
    for_subqueries(|seed, generator, input, inner| {
        let (comparison, operand) = (generator.comparison(), generator.number(2));
        let test = compare(comparison, operand.clone(), Expr::column(2, Type::Int64));
        let result = |outer: Row| {
            let found = rows(&inner, &outer);
            let tests = found.iter().map(|row| value(&test, &pair(&outer, row), &[]));
            let tests = tests.map(|truth| Expr::literal(truth, Type::Bool)).collect();
            pair(&outer, &[value(&any(tests), &[], &[])])
        };
        let expected: Vec<Row> = rows(&input, &[]).into_iter().map(result).collect();
        let subquery =
            Subquery::Any { operands: vec![operand.into()], comparison, plan: inner.select([0]) };
        for negated in [false, true] {
            let kept = expected.iter().filter(|row| row[2] == Value::Bool(!negated));
            let filtered = builder::filter_by_subquery(input.clone(), 1, subquery.clone(), negated);
            check(seed, &filtered.unwrap(), kept.map(|row| row[..2].to_vec()).collect());
        }
        check(seed, &with_value(&input, subquery), expected);
    });
}
