//! What canonical plans look like, and which plans share a digest.

use everview_expr::{Comparison, ErrorKind, Expr, Field, Op, Type, Value, build};

use crate::builder::{self, Aggregation, How, Subquery};
use crate::condition::{all, any, compare};
use crate::{Node, Plan, Query, SortKey, Source, canonicalize, print};

/// A table with the columns `k` and `<name>v`.
fn table(name: &str) -> Plan {
    let fields = [Field::new("k", Type::Int64), Field::new(format!("{name}v"), Type::Int64)];
    builder::scan(&Source { name: name.into(), fields: fields.into(), table: None }).unwrap()
}

fn col(index: usize) -> Expr {
    Expr::column(index, Type::Int64)
}

fn outer(index: usize) -> Expr {
    Expr::new(Op::Outer { level: 1, index }, Vec::new(), Type::Int64)
}

fn int(number: i128) -> Expr {
    Expr::literal(Value::Int(number), Type::Int64)
}

fn eq(left: Expr, right: Expr) -> Expr {
    compare(Comparison::Eq, left, right)
}

fn gt(left: Expr, right: Expr) -> Expr {
    compare(Comparison::Gt, left, right)
}

fn plus(left: Expr, right: Expr) -> Expr {
    build::call("+", vec![left.into(), right.into()]).unwrap()
}

fn join(how: How, left: Plan, right: Plan) -> Plan {
    let on = eq(col(0), col(left.width()));
    builder::join(how, left, right, on).unwrap()
}

fn grouped(input: Plan, keys: Vec<Expr>, function: &str) -> Plan {
    let (name, args) = (function.into(), vec![col(1).into()]);
    let call = Aggregation { name, args, distinct: false, filter: None, order: Vec::new() };
    builder::aggregate(input, keys, vec![call]).unwrap()
}

fn query(plan: &Plan) -> Query {
    Query::new(plan.clone(), vec!["c".to_owned(); plan.width()], Vec::new()).canonical().unwrap()
}

#[track_caller]
fn assert_plan(plan: &Plan, expected: &str) {
    let text = print(&query(plan), &|_| String::new());
    let lines: Vec<_> = text.lines().skip(1).map(|line| &line[2..]).collect();
    assert!(lines.join("\n") == expected.trim(), "the plan is\n{}\n", lines.join("\n"));
}

#[track_caller]
fn assert_same(a: &Plan, b: &Plan) {
    let show = |plan| print(&query(plan), &|_| String::new());
    assert_eq!(query(a).digest(), query(b).digest(), "\n{}\n{}", show(a), show(b));
}

#[test]
fn join_order_and_the_choice_of_equalities_do_not_matter() {
    let forwards = join(How::Inner, join(How::Inner, table("t"), table("u")), table("v"));
    let backwards = join(How::Inner, table("v"), join(How::Inner, table("u"), table("t")));
    assert_same(&forwards.select([0, 1, 3, 5]), &backwards.select([0, 5, 3, 1]));
}

#[test]
fn right_join_is_a_left_join() {
    let right = join(How::Right, table("u"), table("t")).select([3, 1]);
    assert_same(&join(How::Left, table("t"), table("u")).select([1, 3]), &right);
}

#[test]
fn filter_on_a_group_key_goes_beneath_the_aggregate() {
    let positive = || vec![gt(col(0), int(0))];
    let after = grouped(table("t"), vec![col(0)], "sum").filter(positive());
    assert_same(&after, &grouped(table("t").filter(positive()), vec![col(0)], "sum"));
}

#[test]
fn rejecting_nulls_makes_a_join_inner() {
    let filtered = |how| join(how, table("t"), table("u")).filter(vec![gt(col(3), col(1))]);
    assert_same(&filtered(How::Left), &filtered(How::Inner));
    assert_same(&filtered(How::Full), &filtered(How::Inner));
}

#[test]
fn branch_that_a_filter_rules_out_is_dropped() {
    let tagged = |name, tag| table(name).append([int(tag)]);
    let union = Plan::union(vec![tagged("t", 1), tagged("u", 2)]);
    assert_same(&union.filter(vec![eq(col(2), int(2))]), &tagged("u", 2));
}

#[test]
fn aggregates_are_typed_or_refused() {
    let type_of = |name: &str, ty| {
        let (name, args) = (name.into(), vec![Expr::column(0, ty).into()]);
        let call = Aggregation { name, args, distinct: false, filter: None, order: Vec::new() };
        builder::aggregate_type(&call).map_err(|error| error.message().to_owned())
    };
    assert_eq!(type_of("sum", Type::Int8), Ok(Type::Int64));
    assert_eq!(type_of("sum", Type::Decimal(5, 2)), Ok(Type::Decimal(38, 2)));
    assert_eq!(type_of("median", Type::Date), Ok(Type::Timestamp));
    assert_eq!(type_of("sum", Type::Text).unwrap_err(), "sum(VARCHAR) is not supported");
    assert_eq!(type_of("mode", Type::Text), Ok(Type::Text));
    for name in ["mean", "geomean", "stddev", "stddev_pop", "variance", "sem", "fsum"] {
        assert_eq!(type_of(name, Type::Int32), Ok(Type::Float64), "{name}");
    }
}

#[test]
fn filtered_mark_is_a_semi_join() {
    let exists = Subquery::Exists(table("u").filter(vec![eq(col(0), outer(0))]));
    let (marked, found) = builder::subquery(table("t"), 1, exists).unwrap();
    assert_same(
        &marked.filter(vec![found]).select([0, 1]),
        &join(How::Semi, table("t"), table("u")),
    );
}

#[test]
fn filters_are_inferred_for_each_input() {
    let branch = |n| all(vec![eq(col(1), int(n)), gt(col(3), int(n))]);
    let filter = vec![any(vec![branch(1), branch(2)]), eq(col(0), int(7))];
    assert_plan(
        &join(How::Inner, table("t"), table("u")).filter(filter).select([0]),
        "
map (k)
  join on k:2 = k AND ((tv = 2 AND uv > 2) OR (tv = 1 AND uv > 1))
    map (k, tv) where k = 7 AND tv IN (1, 2)
      scan t (k, tv)
    map (k, uv) where k = 7 AND (uv > 2 OR uv > 1)
      scan u (k, uv)",
    );
}

#[test]
fn condition_that_can_fail_stays_above_the_join() {
    let filter = vec![gt(plus(col(1), int(1)), int(0))];
    assert_plan(
        &join(How::Inner, table("t"), table("u")).filter(filter).select([3]),
        "
map (uv) where tv + 1 > 0
  join on k:2 = k
    map (k, tv) where coalesce(TRY(tv + 1) > 0, true)
      scan t (k, tv)
    scan u (k, uv)",
    );
}

#[test]
fn only_connection_is_a_join_key_even_if_it_can_fail() {
    let pairs = builder::join(How::Inner, table("t"), table("u"), Expr::boolean(true)).unwrap();
    let key = || vec![eq(plus(col(1), int(1)), col(3))];
    let late = join(How::Left, pairs.clone(), table("v")).filter(key());
    assert_same(&late, &join(How::Left, pairs.filter(key()), table("v")));
}

#[test]
fn range_that_can_fail_is_a_join_condition() {
    let conditions = |on: Vec<Expr>| {
        let plan = builder::join(How::Inner, table("t"), table("u"), all(on)).unwrap();
        let plan = canonicalize(&plan).unwrap();
        let join = plan.subplans().into_iter().find(|it| matches!(it.node(), Node::Join { .. }));
        join.unwrap().node().exprs().map(Expr::can_fail).collect::<Vec<_>>()
    };
    let range = || gt(plus(col(1), int(5)), col(3));
    assert_eq!(conditions(vec![range()]), [true]);
    assert_eq!(conditions(vec![range(), eq(col(0), col(2))]), [false, false]);
}

#[test]
fn exists_beyond_a_value_compares_with_an_extreme() {
    let beyond = |on| builder::join(How::Semi, table("t"), table("u"), all(on)).unwrap();
    let greatest = grouped(table("u"), vec![col(0)], "max");
    let on = || vec![eq(col(0), col(2)), gt(col(3), col(1))];
    let by_hand = builder::join(How::Inner, table("t"), greatest, all(on())).unwrap();
    assert_same(&beyond(on()), &by_hand.select([0, 1]));
}

#[test]
fn greater_than_all_compares_with_the_greatest() {
    let on = compare(Comparison::LtEq, col(1), col(3));
    assert_plan(
        &builder::join(How::Anti, table("t"), table("u"), on).unwrap().select([0]),
        "
map (k)
  join on coalesce(max(uv) < tv, true)
    aggregate max(uv)
      scan u (uv)
    scan t (k, tv)",
    );
}

#[test]
fn lateral_limit_is_ranked_once_for_each_key() {
    let rows = table("u").map(
        vec![eq(col(0), outer(0)), gt(outer(1), int(0))],
        vec![col(1), plus(col(1), int(1)), plus(col(1), outer(1))],
    );
    let top = builder::top_k(rows, Vec::new(), vec![SortKey::ascending(0)], 0, Some(2)).unwrap();
    for how in [How::Inner, How::Left] {
        let plan = builder::lateral(how, table("t"), 1, top.clone(), Expr::boolean(true)).unwrap();
        let plan = canonicalize(&plan).unwrap();
        let top = plan.subplans().into_iter().find(|it| matches!(it.node(), Node::TopK { .. }));
        let sources = top.unwrap().sources().into_iter().map(|(name, _)| name);
        assert_eq!(sources.collect::<Vec<_>>(), ["u"]);
    }
}

#[test]
fn self_join_hashes_alike_in_any_order() {
    let chain = |[a, b, c]: [usize; 3]| {
        let on = vec![eq(col(a + 1), col(b)), eq(col(b + 1), col(c))];
        Plan::product(vec![table("t"); 3]).map(on, vec![col(a), col(c + 1)])
    };
    for order in [[0, 4, 2], [2, 0, 4], [2, 4, 0], [4, 0, 2], [4, 2, 0]] {
        assert_same(&chain([0, 2, 4]), &chain(order));
    }
    let pairs = join(How::Inner, table("t"), table("t"));
    assert_same(&pairs.select([1, 3]), &pairs.select([3, 1]));
}

#[test]
fn filter_stays_out_of_a_recursion() {
    let previous = builder::previous(0, table("t").types());
    let step = join(How::Inner, previous, table("u")).select([3, 1]);
    let plan = builder::fixpoint(0, table("t"), step, true).unwrap();
    let canonical = canonicalize(&plan.filter(vec![gt(col(0), int(0))]).select([1])).unwrap();
    assert_eq!(canonical.node().inputs()[0].digest(), canonicalize(&plan).unwrap().digest());
}

#[test]
fn correlated_count_is_a_grouped_left_join() {
    let count = grouped(table("u").filter(vec![eq(col(0), outer(0))]), Vec::new(), "count");
    let (extended, value) = builder::subquery(table("t"), 1, Subquery::Scalar(count)).unwrap();
    assert_plan(
        &extended.project(vec![value]),
        "
map (coalesce(count(uv), 0))
  left join on k:2 = k
    scan t (k)
    aggregate count(uv) by k
      scan u (k, uv)",
    );
}

#[test]
fn semi_join_becomes_an_input_and_anti_join_rises() {
    let semi = join(How::Semi, join(How::Inner, table("t"), table("u")), table("v"));
    let plan = join(How::Inner, join(How::Anti, semi, table("w")), table("x"));
    assert_plan(
        &plan.select([1]),
        "
map (tv)
  anti join on k:2 = k
    map (k, tv)
      join on k:2 = k AND k:4 = k AND k:3 = k
        scan u (k)
        scan t (k, tv)
        scan x (k)
        distinct k
          scan v (k)
    scan w (k)",
    );
}

#[test]
fn repeated_doubling_stays_small_or_is_refused() {
    let (mut sums, mut unions, mut filters) = (table("t"), table("t"), table("t"));
    for step in 0..60 {
        sums = sums.project(vec![plus(col(0), col(1)), plus(col(0), col(0))]);
        unions = Plan::union(vec![unions.clone(), unions]);
        let branch = |column| filters.filter(vec![gt(col(column), int(step))]);
        filters = Plan::union(vec![branch(0), branch(1)]);
    }
    assert!(canonicalize(&sums).unwrap().subplans().len() <= 60);
    assert!(canonicalize(&unions).unwrap().subplans().len() <= 60);
    assert_eq!(canonicalize(&filters).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn repeated_names_get_suffixes() {
    let names = ["a", "a", "a_1", "A"].map(String::from).to_vec();
    let query = Query::new(table("t").select([0; 4]), names, Vec::new());
    assert_eq!(query.names, ["a", "a_1", "a_1_1", "A_2"]);
}
