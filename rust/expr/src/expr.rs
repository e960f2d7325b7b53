//! Typed scalar expressions over column positions.
//!
//! An expression is immutable and cheap to clone. It carries its digest, by which it is compared,
//! hashed and ordered.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use recursive::recursive;

use crate::functions::clock::is_near_now;
use crate::{Digest, DigestWriter, External, Function, Type, Value, cast};

/// How two values of one type are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
    /// `IS DISTINCT FROM`
    Distinct,
    /// `IS NOT DISTINCT FROM`
    NotDistinct,
    /// Bitwise identity, NULL being identical to NULL. Only rewrites produce it.
    Identical,
}

impl Comparison {
    /// The comparison that gives the same result on swapped operands.
    pub fn swapped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }

    /// The comparison that is true where this one is false. `Identical` has none.
    pub fn negated(self) -> Option<Self> {
        Some(match self {
            Self::Eq => Self::NotEq,
            Self::NotEq => Self::Eq,
            Self::Lt => Self::GtEq,
            Self::LtEq => Self::Gt,
            Self::Gt => Self::LtEq,
            Self::GtEq => Self::Lt,
            Self::Distinct => Self::NotDistinct,
            Self::NotDistinct => Self::Distinct,
            Self::Identical => return None,
        })
    }

    /// Whether a NULL operand gives NULL.
    pub fn is_strict(self) -> bool {
        !matches!(self, Self::Distinct | Self::NotDistinct | Self::Identical)
    }

    /// The SQL spelling. Digests cover it.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
            Self::Distinct => "IS DISTINCT FROM",
            Self::NotDistinct => "IS NOT DISTINCT FROM",
            Self::Identical => "IS IDENTICAL TO",
        }
    }
}

/// What an expression does with its arguments.
#[derive(Clone, Debug)]
pub enum Op {
    /// The input column at this position.
    Column(usize),
    /// A column of an enclosing query. Decorrelation removes these before evaluation.
    Outer {
        /// How deeply that query is nested; the outermost is 1.
        level: usize,
        /// The position among that query's input columns.
        index: usize,
    },
    /// A constant.
    Literal(Value),
    /// Converts its argument to the expression's type.
    Cast,
    /// Compares two arguments of one type.
    Compare(Comparison),
    /// Any number of booleans, in no order: false beats a failure.
    And,
    /// Any number of booleans, in no order: true beats a failure.
    Or,
    /// Boolean negation.
    Not,
    /// Whether its argument is NULL.
    IsNull,
    /// Whether the first argument equals one of the others, which are literals of its type.
    InList,
    /// `when, then, when, then, …, else`. A branch only fails on the rows that take it.
    Case,
    /// The first argument that is not NULL. Later ones only fail on the rows that reach them.
    Coalesce,
    /// Its argument, or NULL where that fails.
    Try,
    /// One representative of the values that compare equal to its argument.
    Normalize,
    /// A parameter of an enclosing [`Transform`](Self::Transform).
    Parameter(usize),
    /// The list of its second argument's values for the elements of its first. There the parameter
    /// with this number is the element, and the next is its position, from 1.
    Transform(usize),
    /// A function or operator of the registry.
    Call(&'static Function),
    /// A function of the host language. Only an operator of the circuit can call it.
    External(Arc<External>),
}

impl Op {
    /// Whether the result is NULL whenever some argument is.
    pub fn is_strict(&self) -> bool {
        match self {
            Self::Cast | Self::Not | Self::Try | Self::Normalize => true,
            Self::Compare(comparison) => comparison.is_strict(),
            Self::Call(function) => function.is_strict(),
            Self::External(function) => !function.sees_nulls,
            _ => false,
        }
    }
}

/// A typed scalar expression.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    op: Op,
    args: Vec<Expr>,
    ty: Type,
    digest: Digest,
    size: usize,
    outer_level: usize,
    can_fail: bool,
    reads_clock: bool,
    calls_external: bool,
    cost: u32,
    prepared: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// Frees descendants in a loop, because a chain of them can be deeper than the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.args);
        while let Some(Expr(node)) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                pending.append(&mut node.args);
            }
        }
    }
}

impl Expr {
    /// Assembles a node from arguments that already have the types `op` needs.
    pub fn new(op: Op, args: Vec<Expr>, ty: Type) -> Self {
        let mut writer = DigestWriter::new("expr");
        match &op {
            Op::Column(index) => _ = writer.text("column").number(*index as u64),
            Op::Outer { level, index } => _ = writer.text("outer").positions(&[*level, *index]),
            Op::Literal(value) => value.write_digest(writer.text("literal")),
            Op::Compare(comparison) => _ = writer.text(comparison.symbol()),
            Op::Parameter(number) => _ = writer.text("parameter").number(*number as u64),
            Op::Transform(first) => _ = writer.text("transform").number(*first as u64),
            Op::Cast => _ = writer.text("cast"),
            Op::And => _ = writer.text("and"),
            Op::Or => _ = writer.text("or"),
            Op::Not => _ = writer.text("not"),
            Op::IsNull => _ = writer.text("is null"),
            Op::InList => _ = writer.text("in"),
            Op::Case => _ = writer.text("case"),
            Op::Coalesce => _ = writer.text("coalesce"),
            Op::Try => _ = writer.text("try"),
            Op::Normalize => _ = writer.text("normalize"),
            Op::Call(function) => _ = writer.text("call").text(function.name()),
            Op::External(function) => {
                writer
                    .text("external")
                    .text(&function.fingerprint)
                    .number(function.sees_nulls.into());
            }
        }
        let digest = writer.text(&ty.to_string()).digests(args.iter().map(Expr::digest)).finish();
        let size = args.iter().fold(1, |size: usize, arg| size.saturating_add(arg.size()));
        let outer_level = match op {
            Op::Outer { level, .. } => level,
            _ => args.iter().map(Expr::outer_level).max().unwrap_or(0),
        };
        let reads_clock = op.is_now() || args.iter().any(Expr::reads_clock);
        let can_fail = match op {
            Op::Try => false,
            Op::External(_) => true,
            _ if reads_clock && is_near_now(&op, &args, &ty) => false,
            Op::Cast if cast::can_fail(args[0].ty(), &ty) => true,
            Op::Call(function) if function.can_fail(&args, &ty) => true,
            _ => args.iter().any(Expr::can_fail),
        };
        let own_cost = match (&op, args.first().map(Expr::ty)) {
            (_, None) => 0,
            (Op::Call(_) | Op::Cast, Some(Type::Text | Type::Json)) => 32,
            (Op::IsNull, _) => 1,
            (_, Some(Type::List(_) | Type::Map(_))) => 32,
            (Op::Call(_), _) | (_, Some(Type::Text)) => 4,
            _ => 1,
        };
        let cost = args.iter().fold(own_cost, |cost: u32, arg| cost.saturating_add(arg.cost()));
        let calls_external = matches!(op, Op::External(_)) || args.iter().any(Expr::calls_external);
        let prepared = OnceLock::new();
        Self(Arc::new(Node {
            op,
            args,
            ty,
            digest,
            size,
            outer_level,
            can_fail,
            reads_clock,
            calls_external,
            cost,
            prepared,
        }))
    }

    /// Roughly the work for one row, a comparison of numbers being 1.
    pub(crate) fn cost(&self) -> u32 {
        self.0.cost
    }

    /// What this node's kernel derives from its constants, such as a compiled pattern, made once.
    pub(crate) fn prepared<T: Any + Send + Sync>(&self, prepare: impl FnOnce() -> T) -> &T {
        let prepared = self.0.prepared.get_or_init(|| Box::new(prepare()));
        prepared.downcast_ref().expect("a node has one kernel, which prepares one type")
    }

    /// The input column at `index`.
    pub fn column(index: usize, ty: Type) -> Self {
        Self::new(Op::Column(index), Vec::new(), ty)
    }

    /// A constant of type `ty`.
    pub fn literal(value: Value, ty: Type) -> Self {
        Self::new(Op::Literal(value), Vec::new(), ty)
    }

    /// NULL of type `ty`.
    pub fn null(ty: Type) -> Self {
        Self::literal(Value::Null, ty)
    }

    /// A constant `BIGINT`.
    pub fn bigint(value: i128) -> Self {
        Self::literal(Value::Int(value), Type::Int64)
    }

    /// `true` or `false`.
    pub fn boolean(value: bool) -> Self {
        Self::literal(Value::Bool(value), Type::Bool)
    }

    /// A key that is bitwise identical exactly where this expression's values compare equal.
    pub fn normalized(&self) -> Self {
        if self.ty().equal_means_identical() || matches!(self.op(), Op::Normalize) {
            return self.clone();
        }
        Self::new(Op::Normalize, vec![self.clone()], self.ty().clone())
    }

    /// What the root does.
    pub fn op(&self) -> &Op {
        &self.0.op
    }

    /// The root's arguments.
    pub fn args(&self) -> &[Expr] {
        &self.0.args
    }

    /// The type of the result.
    pub fn ty(&self) -> &Type {
        &self.0.ty
    }

    /// The digest of the whole tree.
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// The number of nodes, counting shared ones each time they occur.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The innermost enclosing query that it refers to, or 0.
    pub fn outer_level(&self) -> usize {
        self.0.outer_level
    }

    /// Whether evaluation could fail on some row.
    pub fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    /// Whether it calls `now()`.
    pub fn reads_clock(&self) -> bool {
        self.0.reads_clock
    }

    /// Whether it calls a function of the host language.
    pub fn calls_external(&self) -> bool {
        self.0.calls_external
    }

    /// Whether it reads a column, of its input or of an enclosing query.
    pub fn reads_columns(&self) -> bool {
        self.outer_level() > 0 || !Self::columns_of([self]).is_empty()
    }

    /// The position, if this is a bare column.
    pub fn as_column(&self) -> Option<usize> {
        if let Op::Column(index) = self.op() { Some(*index) } else { None }
    }

    /// The value, if this is a constant.
    pub fn as_literal(&self) -> Option<&Value> {
        if let Op::Literal(value) = self.op() { Some(value) } else { None }
    }

    /// Calls `visit` on every node, parents first.
    #[recursive]
    pub fn walk(&self, visit: &mut dyn FnMut(&Expr)) {
        visit(self);
        self.args().iter().for_each(|arg| arg.walk(visit));
    }

    /// The input columns that `exprs` read.
    pub fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<usize> {
        let mut columns = BTreeSet::new();
        for expr in exprs {
            expr.walk(&mut |node| columns.extend(node.as_column()));
        }
        columns
    }

    /// Replaces the outermost nodes for which `replacement` gives an expression of the same type.
    #[recursive]
    pub fn replace(&self, replacement: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
        if let Some(replaced) = replacement(self) {
            return replaced;
        }
        let args: Vec<Expr> = self.args().iter().map(|arg| arg.replace(replacement)).collect();
        if args == self.args() {
            return self.clone();
        }
        Self::new(self.op().clone(), args, self.ty().clone())
    }

    /// Puts `columns[i]` in the place of each column `i`.
    pub fn substitute(&self, columns: &[Expr]) -> Expr {
        self.replace(&mut |node| Some(columns[node.as_column()?].clone()))
    }

    /// Moves each column `i` to `position(i)`.
    pub fn remap(&self, position: impl Fn(usize) -> usize) -> Expr {
        self.replace(&mut |node| {
            let (old, new) = node.as_column().map(|column| (column, position(column)))?;
            (new != old).then(|| Self::column(new, node.ty().clone()))
        })
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.display(&[]))
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Expr {}

impl std::hash::Hash for Expr {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.digest().hash(state);
    }
}

impl PartialOrd for Expr {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Expr {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.digest().cmp(&other.digest())
    }
}
