//! Rewrites a lowered plan for a cluster, in which every worker runs it on a share of the rows.
//!
//! The rows of each subplan are the union of the workers', and each worker's are a true bag. Only
//! an input of a join is ever copied, so no expression sees a row twice. An exchange is added
//! where an operator needs rows together that their [`Spread`] does not promise to be.

mod groups;
mod joins;
mod meeting;
pub(crate) mod post;
pub(crate) mod rounds;
mod size;
mod spread;
mod survey;

use everview_expr::{Digest, Expr};
use everview_plan::{JoinKind, Node, Plan, Route};
use foldhash::HashMap;
use recursive::recursive;

use self::size::Size;
use self::spread::Spread;
pub(crate) use self::survey::Survey;

/// A plan with its exchanges.
pub(crate) struct Sharded {
    pub root: Plan,
    /// For each of its subplans that has the columns of one of the lowered plan, that one.
    pub origins: HashMap<Digest, Digest>,
}

/// With `is_stored`, the output is placed as a view's rows are.
pub(crate) fn shard(lowered: &Plan, survey: &Survey, is_stored: bool) -> Sharded {
    let mut sharder = Sharder { survey, done: HashMap::default(), origins: HashMap::default() };
    let Placed { plan, spread, .. } = sharder.placed(lowered);
    let whole_row: Vec<Expr> = plan.columns().iter().map(Expr::normalized).collect();
    let root = match !is_stored || spread.is_by(&whole_row) {
        true => plan,
        false => sharder.exchanged(plan, by(whole_row, "its rows have no columns")),
    };
    Sharded { root, origins: sharder.origins }
}

/// The route that deals rows by `key`, or gathers them for `reason` if that is empty.
pub(crate) fn by(key: Vec<Expr>, reason: &str) -> Route {
    if key.is_empty() { Route::First { reason: reason.into() } } else { Route::By { key } }
}

/// For each table and view that `recursion` reads, the plan that brings it to the first worker.
pub(crate) fn gathered_sources(recursion: &Plan) -> Vec<Plan> {
    let gathered = |(name, columns)| {
        let input = Plan::new(Node::Scan { name, columns });
        Plan::new(Node::Exchange { input, route: by(Vec::new(), "a recursion reads it") })
    };
    recursion.sources().into_iter().map(gathered).collect()
}

/// A sharded subplan, and what is known of its rows.
#[derive(Clone)]
struct Placed {
    plan: Plan,
    spread: Spread,
    size: Size,
}

struct Sharder<'a> {
    survey: &'a Survey,
    done: HashMap<Digest, Placed>,
    origins: HashMap<Digest, Digest>,
}

impl Sharder<'_> {
    #[recursive]
    fn placed(&mut self, plan: &Plan) -> Placed {
        if let Some(placed) = self.done.get(&plan.digest()) {
            return placed.clone();
        }
        let mut placed = self.place(plan);
        if let Some(size) = self.survey.size_of(plan) {
            placed.size = size;
        }
        self.origins.entry(placed.plan.digest()).or_insert(plan.digest());
        self.done.insert(plan.digest(), placed.clone());
        placed
    }

    fn place(&mut self, plan: &Plan) -> Placed {
        match plan.node() {
            Node::Scan { name, columns } => Placed {
                plan: plan.clone(),
                spread: self.survey.spread_of(name, columns),
                size: Size::unknown(plan.width()),
            },
            Node::Values { rows, .. } => {
                self.once(plan.clone(), Size::exactly(rows.len(), plan.width()), "constant rows")
            }
            Node::Map { input, filter, project } => self.map(input, filter, project),
            Node::Join { inputs, on } => self.join(inputs, on, &Vec::from_iter(0..plan.width())),
            Node::OuterJoin { kind, left, right, on } => {
                debug_assert_ne!(*kind, JoinKind::Full);
                self.outer_join(*kind, [left, right], on)
            }
            Node::Aggregate { input, keys, calls } => {
                let input = self.placed(input);
                self.aggregate(input, keys, calls)
            }
            Node::TopK { input, partition, order, offset, limit } => {
                self.top_k(input, partition, order, *offset, *limit)
            }
            Node::Window { input, partition, .. } => {
                let input = self.placed(input);
                let input = self.grouped(input, partition, "the window has no partition");
                input.beneath(plan, plan.node().inputs()[0].width())
            }
            Node::Repeat { input } => self.placed(input).beneath(plan, plan.width()),
            Node::Unnest { input, lists } => self.placed(input).beneath(plan, plan.width() - lists),
            Node::Union { inputs } => {
                let inputs: Vec<Placed> = inputs.iter().map(|input| self.placed(input)).collect();
                Placed {
                    spread: Spread::common(inputs.iter().map(|input| &input.spread)),
                    size: Size::sum(inputs.iter().map(|input| &input.size), plan.width()),
                    plan: Plan::new(Node::Union {
                        inputs: inputs.into_iter().map(|input| input.plan).collect(),
                    }),
                }
            }
            Node::Fixpoint { .. } | Node::Previous { .. } => {
                let reason = "a recursion is not sharded, so all that it reads is sent there";
                self.once(plan.clone(), Size::unknown(plan.width()), reason)
            }
            Node::Exchange { .. } => unreachable!("a plan is sharded only once"),
        }
    }

    fn map(&mut self, input: &Plan, filter: &[Expr], project: &[Expr]) -> Placed {
        let exprs = || filter.iter().chain(project);
        let calls_external = exprs().any(Expr::calls_external);
        // A failure shows the whole row, so only a map that cannot fail lets a join drop columns.
        if let Node::Join { inputs, on } = input.node()
            && !calls_external
            && !exprs().any(Expr::can_fail)
        {
            let picks: Option<Vec<usize>> = project.iter().map(Expr::as_column).collect();
            if let Some(picks) = picks.filter(|_| filter.is_empty()) {
                return self.join(inputs, on, &picks);
            }
            let used = Vec::from_iter(Expr::columns_of(exprs()));
            let moved = |exprs: &[Expr]| {
                let position = |column| used.partition_point(|&it| it < column);
                Vec::from_iter(exprs.iter().map(|expr| expr.remap(position)))
            };
            return self.join(inputs, on, &used).mapped(moved(filter), moved(project));
        }
        let mut placed = self.placed(input).mapped(filter.to_vec(), project.to_vec());
        if calls_external {
            // Each call gets an exchange on its arguments when it gets its operator.
            placed.spread = Spread::UNKNOWN;
        }
        placed
    }

    fn exchanged(&mut self, input: Plan, route: Route) -> Plan {
        let origin = self.origins.get(&input.digest()).copied();
        let plan = Plan::new(Node::Exchange { input, route });
        origin.map(|origin| self.origins.entry(plan.digest()).or_insert(origin));
        plan
    }

    /// For a `plan` that is right on the first worker alone.
    fn once(&mut self, plan: Plan, size: Size, reason: &str) -> Placed {
        let plan = self.exchanged(plan, Route::Once { reason: reason.into() });
        Placed { plan, spread: Spread::FIRST, size }
    }

    /// `input` with rows together that are identical in `keys`. `reason` is shown if there are none.
    fn grouped(&mut self, input: Placed, keys: &[usize], reason: &str) -> Placed {
        if input.spread.keeps_together(keys) {
            return input;
        }
        let route = by(keys.iter().map(|&key| input.plan.column(key)).collect(), reason);
        Placed { plan: self.exchanged(input.plan, route), spread: Spread::by(keys), ..input }
    }
}

impl Placed {
    fn mapped(self, filter: Vec<Expr>, project: Vec<Expr>) -> Self {
        Self {
            spread: self.spread.through(&Vec::from_iter(project.iter().map(Expr::as_column))),
            size: self.size.mapped(&filter, &project),
            plan: Plan::new(Node::Map { input: self.plan, filter, project }),
        }
    }

    fn picked(self, columns: &[usize]) -> Self {
        let project = columns.iter().map(|&column| self.plan.column(column)).collect();
        self.mapped(Vec::new(), project)
    }

    /// The operation of `plan`, which passes on its first `kept` columns, with this as its input.
    fn beneath(self, plan: &Plan, kept: usize) -> Self {
        Self {
            plan: plan.map_inputs(|_| self.plan.clone()),
            spread: self.spread.through(&Vec::from_iter((0..kept).map(Some))),
            size: self.size.widened(kept, plan.width()),
        }
    }
}
