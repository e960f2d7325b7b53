//! The relational IR. Every node is a bag of rows, and columns are positions.
//!
//! Group keys and partitions match by bitwise identity, so the builder normalises them first.
//! Ordering is by value: `-0.0` ties with `0.0`, and NaN is the greatest float.

use std::collections::BTreeSet;
use std::sync::Arc;

use everview_expr::{Digest, DigestWriter, Expr, Field, Type, Value};
use recursive::recursive;

use crate::size::Length;
use crate::{AggregateCall, Route, WindowCall};

/// One operation on bags of rows.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Node {
    /// Some columns of a table or view, found by name when the plan runs. Names are lowercase.
    Scan { name: String, columns: Vec<Field> },
    /// Constant rows.
    Values { types: Vec<Type>, rows: Vec<Vec<Value>> },
    /// Keeps the rows on which all of `filter` is true, then computes `project` on them.
    Map { input: Plan, filter: Vec<Expr>, project: Vec<Expr> },
    /// The inner join of two or more inputs. `on` reads their columns side by side, which are also
    /// the output. A condition can fail only if it is an equality, `<`, `<=`, `>` or `>=` between
    /// expressions that each read one input, and no equalities that cannot fail link those inputs;
    /// each side is then evaluated on every row of its input.
    Join { inputs: Vec<Plan>, on: Vec<Expr> },
    /// A join in which unmatched rows matter. `on` reads the left columns, then the right.
    /// Any condition can fail. One that a `Join` would allow is evaluated as it would be there, and
    /// any other only on the pairs that pass the rest.
    OuterJoin { kind: JoinKind, left: Plan, right: Plan, on: Vec<Expr> },
    /// The `keys`, then one column for each call. With no keys there is always exactly one row;
    /// with no calls it is `DISTINCT`.
    Aggregate { input: Plan, keys: Vec<usize>, calls: Vec<AggregateCall> },
    /// The rows at `offset..offset + limit` of each partition. `order` names every other column,
    /// so the result never depends on history.
    TopK {
        input: Plan,
        partition: Vec<usize>,
        order: Vec<SortKey>,
        offset: u64,
        limit: Option<u64>,
    },
    /// `UNION ALL` of inputs with the same types.
    Union { inputs: Vec<Plan> },
    /// Each row without its last column, a `BIGINT` that says how many copies there are.
    Repeat { input: Plan },
    /// The input's columns, then one for each call. Rows are ordered by `order`, then by `ties`
    /// (ascending, NULLs last). Peers agree on `order`. `ties` names every other input column if
    /// any call [can tell peers apart](WindowCall::tells_peers_apart), and is otherwise empty.
    Window {
        input: Plan,
        partition: Vec<usize>,
        order: Vec<SortKey>,
        ties: Vec<usize>,
        calls: Vec<WindowCall>,
    },
    /// `seed`, then `step` applied to the previous round's rows, until a round is empty. With
    /// `distinct`, rows that are bitwise identical to one seen before are dropped. `id` is the
    /// recursion's nesting depth, so that it is canonical.
    Fixpoint { id: usize, seed: Plan, step: Plan, distinct: bool },
    /// The previous round of the nearest `Fixpoint` with this `id` in whose step it is.
    Previous { id: usize, types: Vec<Type> },
    /// The input's last `lists` columns are lists, zipped to the longest and padded with NULL: one
    /// row for each position, with the elements in place of the lists.
    Unnest { input: Plan, lists: usize },
    /// The input's rows, on other workers of a cluster. Only a circuit adds it, after the hash.
    Exchange { input: Plan, route: Route },
}

/// Which rows and columns an [`Node::OuterJoin`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Matching pairs, and unmatched left rows padded with NULLs.
    Left,
    /// Matching pairs, and unmatched rows of either side padded with NULLs.
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have no match.
    Anti,
    /// Every left row, then a boolean, never NULL, that says whether it has a match.
    Mark,
}

/// One column of an ordering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// The column's position.
    pub column: usize,
    /// Whether greater values come first.
    pub descending: bool,
    /// Whether NULLs come first, whatever the direction.
    pub nulls_first: bool,
}

/// A node with its output types and digest. It is immutable and cheap to clone.
#[derive(Clone, Debug)]
pub struct Plan(Arc<Described>);

#[derive(Debug)]
struct Described {
    node: Node,
    types: Vec<Type>,
    digest: Digest,
    outer_level: usize,
    open_recursions: BTreeSet<usize>,
    length: Length,
    runnable: Option<Plan>,
}

/// Frees the inputs on a stack that can grow, however long the chain.
impl Drop for Described {
    #[recursive]
    fn drop(&mut self) {
        self.node = Node::Union { inputs: Vec::new() };
    }
}

impl Plan {
    /// Wraps a node that is already valid. Front ends go through the builder instead.
    pub fn new(node: Node) -> Self {
        let inherited = node.inputs().into_iter().map(Plan::outer_level);
        let outer_level = node.exprs().map(Expr::outer_level).chain(inherited).max().unwrap_or(0);
        let (types, digest, open_recursions) =
            (node.types(), node.digest(), node.open_recursions());
        let (length, runnable) = (Length::ending_in(&node, types.len()), None);
        Self(Arc::new(Described {
            node,
            types,
            digest,
            outer_level,
            open_recursions,
            length,
            runnable,
        }))
    }

    /// This plan, with an equivalent one that is fit to run without being rewritten first.
    pub fn run_as(&self, runnable: Plan) -> Self {
        Self(Arc::new(Described {
            node: self.node().clone(),
            types: self.types().to_vec(),
            digest: self.digest(),
            outer_level: self.outer_level(),
            open_recursions: self.open_recursions().clone(),
            length: self.length(),
            runnable: Some(runnable),
        }))
    }

    /// What [`run_as`](Self::run_as) gave it. That may not be canonical, so it is never hashed.
    pub fn runnable(&self) -> Option<&Plan> {
        self.0.runnable.as_ref()
    }

    /// The operation at the root.
    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// The types of the output columns.
    pub fn types(&self) -> &[Type] {
        &self.0.types
    }

    /// The number of output columns.
    pub fn width(&self) -> usize {
        self.0.types.len()
    }

    /// The name of this subplan: plans with equal digests give equal rows, unless they have
    /// [open recursions](Self::open_recursions), whose rows also depend on the enclosing `Fixpoint`.
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// The innermost enclosing query that it refers to, or 0.
    pub fn outer_level(&self) -> usize {
        self.0.outer_level
    }

    /// The ids of the enclosing recursions whose previous round it reads.
    pub fn open_recursions(&self) -> &BTreeSet<usize> {
        &self.0.open_recursions
    }

    pub(crate) fn length(&self) -> Length {
        self.0.length
    }

    /// An expression for the output column at `index`.
    pub fn column(&self, index: usize) -> Expr {
        match self.node() {
            // Saves hashing each column again at every step of a long chain of wide maps.
            Node::Map { project, .. } if project[index].as_column() == Some(index) => {
                project[index].clone()
            }
            _ => Expr::column(index, self.types()[index].clone()),
        }
    }

    /// An expression for each output column.
    pub fn columns(&self) -> Vec<Expr> {
        (0..self.width()).map(|index| self.column(index)).collect()
    }
}

impl Node {
    /// The plans that this node reads, in order.
    pub fn inputs(&self) -> Vec<&Plan> {
        match self {
            Self::Scan { .. } | Self::Values { .. } | Self::Previous { .. } => Vec::new(),
            Self::Map { input, .. }
            | Self::Aggregate { input, .. }
            | Self::TopK { input, .. }
            | Self::Window { input, .. }
            | Self::Unnest { input, .. }
            | Self::Exchange { input, .. }
            | Self::Repeat { input } => vec![input],
            Self::Fixpoint { seed, step, .. } => vec![seed, step],
            Self::Join { inputs, .. } | Self::Union { inputs } => inputs.iter().collect(),
            Self::OuterJoin { left, right, .. } => vec![left, right],
        }
    }

    /// The expressions of this node alone.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let (conditions, project): (&[Expr], &[Expr]) = match self {
            Self::Map { filter, project, .. } => (filter, project),
            Self::Join { on, .. } | Self::OuterJoin { on, .. } => (on, &[]),
            _ => (&[], &[]),
        };
        conditions.iter().chain(project)
    }

    fn open_recursions(&self) -> BTreeSet<usize> {
        match self {
            Self::Previous { id, .. } => BTreeSet::from([*id]),
            Self::Fixpoint { id, seed, step, .. } => {
                let of_step = step.open_recursions().iter().filter(|open| *open != id);
                of_step.chain(seed.open_recursions()).copied().collect()
            }
            _ => self.inputs().into_iter().flat_map(Plan::open_recursions).copied().collect(),
        }
    }

    fn types(&self) -> Vec<Type> {
        match self {
            Self::Scan { columns, .. } => columns.iter().map(|field| field.ty.clone()).collect(),
            Self::Values { types, .. } | Self::Previous { types, .. } => types.clone(),
            Self::Map { project, .. } => project.iter().map(|expr| expr.ty().clone()).collect(),
            Self::Join { inputs, .. } => inputs.iter().flat_map(Plan::types).cloned().collect(),
            Self::OuterJoin { kind, left, right, .. } => match kind {
                JoinKind::Left | JoinKind::Full => [left.types(), right.types()].concat(),
                JoinKind::Semi | JoinKind::Anti => left.types().to_vec(),
                JoinKind::Mark => [left.types(), &[Type::Bool]].concat(),
            },
            Self::Aggregate { input, keys, calls } => {
                let keys = keys.iter().map(|&key| &input.types()[key]);
                keys.chain(calls.iter().map(|call| &call.ty)).cloned().collect()
            }
            Self::TopK { input, .. }
            | Self::Exchange { input, .. }
            | Self::Fixpoint { seed: input, .. } => input.types().to_vec(),
            Self::Window { input, calls, .. } => {
                input.types().iter().chain(calls.iter().map(|call| &call.ty)).cloned().collect()
            }
            Self::Unnest { input, lists } => {
                let (others, lists) = input.types().split_at(input.width() - lists);
                let elements = lists.iter().map(|list| match list {
                    Type::List(element) => &**element,
                    other => other,
                });
                others.iter().chain(elements).cloned().collect()
            }
            Self::Union { inputs } => inputs[0].types().to_vec(),
            Self::Repeat { input } => input.types()[..input.width() - 1].to_vec(),
        }
    }

    fn digest(&self) -> Digest {
        let mut writer = DigestWriter::new("plan v1");
        writer.digests(self.inputs().into_iter().map(Plan::digest));
        match self {
            Self::Scan { name, columns } => {
                writer.text("scan").text(name);
                for column in columns {
                    writer.text(&column.name).text(&column.ty.to_string());
                }
            }
            Self::Values { types, rows } => {
                writer.text("values").positions(&[types.len(), rows.len()]);
                types.iter().for_each(|ty| _ = writer.text(&ty.to_string()));
                rows.iter().flatten().for_each(|value| value.write_digest(&mut writer));
            }
            Self::Map { filter, project, .. } => {
                writer.text("map").digests(filter.iter().map(Expr::digest));
                writer.digests(project.iter().map(Expr::digest));
            }
            Self::Join { on, .. } => _ = writer.text("join").digests(on.iter().map(Expr::digest)),
            Self::OuterJoin { kind, on, .. } => {
                writer.text(kind.name()).digests(on.iter().map(Expr::digest));
            }
            Self::Aggregate { keys, calls, .. } => {
                writer.text("aggregate").positions(keys);
                calls.iter().for_each(|call| call.write_digest(&mut writer));
            }
            Self::TopK { partition, order, offset, limit, .. } => {
                writer.text("top-k").positions(partition).number(*offset);
                writer.number(u64::from(limit.is_some())).number(limit.unwrap_or(0));
                order.iter().for_each(|key| key.write_digest(&mut writer));
            }
            Self::Union { .. } => _ = writer.text("union"),
            Self::Repeat { .. } => _ = writer.text("repeat"),
            Self::Window { partition, order, ties, calls, .. } => {
                writer.text("window").positions(partition).positions(ties);
                writer.positions(&[order.len(), calls.len()]);
                order.iter().for_each(|key| key.write_digest(&mut writer));
                calls.iter().for_each(|call| call.write_digest(&mut writer));
            }
            Self::Fixpoint { id, distinct, .. } => {
                writer.text("fixpoint").positions(&[*id, usize::from(*distinct)]);
            }
            Self::Previous { id, types } => {
                writer.text("previous").positions(&[*id, types.len()]);
                types.iter().for_each(|ty| _ = writer.text(&ty.to_string()));
            }
            Self::Unnest { lists, .. } => _ = writer.text("unnest").positions(&[*lists]),
            Self::Exchange { route, .. } => route.write_digest(writer.text("exchange")),
        }
        writer.finish()
    }
}

impl JoinKind {
    /// How plans print it. Digests cover it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Left => "left join",
            Self::Full => "full join",
            Self::Semi => "semi join",
            Self::Anti => "anti join",
            Self::Mark => "mark join",
        }
    }
}

impl SortKey {
    /// The default order of `column`: ascending, NULLs last.
    pub fn ascending(column: usize) -> Self {
        Self { column, descending: false, nulls_first: false }
    }

    pub(crate) fn write_digest(&self, writer: &mut DigestWriter) {
        writer.positions(&[self.column, self.descending.into(), self.nulls_first.into()]);
    }
}
