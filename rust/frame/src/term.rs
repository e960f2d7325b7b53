//! Expressions whose columns are still names and whose types are not yet known.

use std::fmt;
use std::sync::Arc;

use everview_expr::{Error, Expr, Operand, Result, Type, UserFunction, Value};
use everview_plan::builder::Ordering;
use recursive::recursive;

const MAX_DEPTH: usize = 10_000;
/// Counts a shared part each time it occurs, so that repeated doubling is refused early.
const MAX_SIZE: usize = 2_000_000;

/// An unresolved expression. It is immutable and cheap to clone.
///
/// A term that holds [`Term::columns`] stands for one expression for each of those columns.
#[derive(Clone)]
pub struct Term(Arc<Node>);

struct Node {
    kind: Kind,
    args: Vec<Term>,
    selection: Option<Arc<Selection>>,
    depth: usize,
    size: usize,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Column(String),
    /// Each column of the term's selection in turn.
    Each,
    Literal(Operand),
    Sql(String),
    Call(String),
    UserCall(UserFunction),
    /// A call that takes all the columns of a selection at once.
    Across(String),
    Cast {
        ty: Type,
        strict: bool,
    },
    Aggregate(String),
    /// Its first argument, on the rows where the second is true.
    Filter,
    /// Its first argument, in the order of the others.
    SortBy(Vec<Direction>),
    Unique,
    /// Its arguments are the function's, then the window's own sort keys.
    Window(Window),
    /// Its arguments are a term, the keys of its partitions, and the keys of their order.
    Over {
        order: Vec<Direction>,
        reach: Option<Reach>,
    },
    Field(String),
    Alias(String),
    Affix {
        prefix: String,
        suffix: String,
    },
    /// Its first argument, under the name of the second.
    NamedLike,
    /// Stands for the value of the [`Shared`](Self::Shared) around it that has this very term.
    Variable,
    /// Its arguments are a value, its variable, and the result in terms of that.
    Shared,
}

/// How one key sorts.
#[derive(Clone, Copy, Debug)]
pub struct Direction {
    /// Whether greater values come first.
    pub descending: bool,
    /// Whether NULLs come last, whatever the direction.
    pub nulls_last: bool,
}

impl Direction {
    pub(crate) fn of(self, expr: Expr) -> Ordering {
        Ordering { expr, descending: self.descending, nulls_first: !self.nulls_last }
    }
}

/// A window's frame. An end is `None` if it is unbounded, or else a sign and a constant distance.
#[derive(Clone)]
pub struct Reach {
    /// Whether distances are between values of the sort key, and not counts of rows.
    pub by_value: bool,
    /// Where it starts.
    pub start: Option<(i8, Term)>,
    /// Where it ends.
    pub end: Option<(i8, Term)>,
}

/// A window function. Its partition is that of the place where it stands.
#[derive(Clone)]
pub struct Window {
    /// Its SQL name.
    pub function: String,
    /// The directions of its own sort keys. With none, it follows the order of that place.
    pub order: Vec<Direction>,
    /// Its frame, if it takes one.
    pub reach: Option<Reach>,
    /// SQL's `IGNORE NULLS`.
    pub ignore_nulls: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Selection {
    /// `None` is every column.
    pub names: Option<Vec<String>>,
    pub excluded: Vec<String>,
}

impl Term {
    /// The column called `name`, ignoring case.
    pub fn column(name: impl Into<String>) -> Self {
        Self::leaf(Kind::Column(name.into()), None)
    }

    /// Each of the named columns, or each column.
    pub fn columns(names: Option<Vec<String>>) -> Self {
        Self::leaf(Kind::Each, Some(Arc::new(Selection { names, excluded: Vec::new() })))
    }

    /// A constant, whose type adapts as that of a SQL literal does.
    pub fn literal(value: Value, mut ty: Type) -> Self {
        if let Type::Decimal(precision @ ..38, scale) = &mut ty
            && precision == scale
        {
            *precision += 1; // SQL counts the zero of `0.5`
        }
        Self::leaf(Kind::Literal(Operand { expr: Expr::literal(value, ty), literal: true }), None)
    }

    /// A scalar expression in SQL.
    pub fn sql(text: impl Into<String>) -> Self {
        Self::leaf(Kind::Sql(text.into()), None)
    }

    /// A scalar function or operator, by its SQL name.
    pub fn call(function: impl Into<String>, args: Vec<Term>) -> Result<Self> {
        Self::new(Kind::Call(function.into()), args)
    }

    /// A function of the host language.
    pub fn user_call(function: UserFunction, args: Vec<Term>) -> Result<Self> {
        Self::new(Kind::UserCall(function), args)
    }

    /// Like [`Term::call`], but an argument that stands for several columns passes them all.
    pub fn across(function: impl Into<String>, args: Vec<Term>) -> Result<Self> {
        Self::new(Kind::Across(function.into()), args)
    }

    /// An aggregate function, by its SQL name.
    pub fn aggregate(function: impl Into<String>, args: Vec<Term>) -> Result<Self> {
        Self::new(Kind::Aggregate(function.into()), args)
    }

    /// Converts to `ty`, truncating to an integer. Unless `strict`, a failure gives NULL.
    pub fn cast(&self, ty: Type, strict: bool) -> Result<Self> {
        Self::new(Kind::Cast { ty, strict }, vec![self.clone()])
    }

    /// Restricts the enclosing aggregate to the rows on which `condition` is true.
    pub fn filter(&self, condition: &Term) -> Result<Self> {
        Self::new(Kind::Filter, vec![self.clone(), condition.clone()])
    }

    /// Orders the rows that the enclosing aggregate sees.
    pub fn sort_by(&self, keys: Vec<(Term, Direction)>) -> Result<Self> {
        let (keys, directions): (Vec<_>, _) = keys.into_iter().unzip();
        Self::new(Kind::SortBy(directions), [vec![self.clone()], keys].concat())
    }

    /// Lets the enclosing aggregate see each value once.
    pub fn unique(&self) -> Result<Self> {
        Self::new(Kind::Unique, vec![self.clone()])
    }

    /// A window function of `args`, with one of `keys` for each of its directions.
    pub fn window(window: Window, args: Vec<Term>, keys: Vec<Term>) -> Result<Self> {
        debug_assert_eq!(window.order.len(), keys.len());
        Self::new(Kind::Window(window), [args, keys].concat())
    }

    /// Computes the term within partitions. With `reach`, its aggregates cover only that frame.
    pub fn over(
        &self,
        partition: Vec<Term>,
        order: Vec<(Term, Direction)>,
        reach: Option<Reach>,
    ) -> Result<Self> {
        let (keys, order) = order.into_iter().unzip();
        Self::new(Kind::Over { order, reach }, [vec![self.clone()], partition, keys].concat())
    }

    /// A field of a struct, under its own name.
    pub fn field(&self, name: impl Into<String>) -> Result<Self> {
        Self::new(Kind::Field(name.into()), vec![self.clone()])
    }

    /// Names the result.
    pub fn alias(&self, name: impl Into<String>) -> Result<Self> {
        Self::new(Kind::Alias(name.into()), vec![self.clone()])
    }

    /// Adds to either end of the result's name.
    pub fn affix(&self, prefix: String, suffix: String) -> Result<Self> {
        Self::new(Kind::Affix { prefix, suffix }, vec![self.clone()])
    }

    /// Gives the result the name that `other` has.
    pub fn named_like(&self, other: &Term) -> Result<Self> {
        Self::new(Kind::NamedLike, vec![self.clone(), other.clone()])
    }

    /// A new variable, for [`Term::shared_as`].
    pub fn variable() -> Self {
        Self::leaf(Kind::Variable, None)
    }

    /// `body` under this term's name, with `variable` standing for this term, which counts once
    /// however often it is used. No aggregate or window in `body` may use the variable.
    pub fn shared_as(&self, variable: &Term, body: &Term) -> Result<Self> {
        Self::new(Kind::Shared, vec![self.clone(), variable.clone(), body.clone()])
    }

    /// Leaves columns out of those that the term stands for.
    pub fn exclude(&self, names: Vec<String>) -> Result<Self> {
        let Node { kind, args, selection: Some(selection), depth, size } = &*self.0 else {
            return Err(Error::plan("exclude needs an expression over several columns"));
        };
        let mut selection = Selection::clone(selection);
        selection.excluded.extend(names);
        let (kind, args, selection) = (kind.clone(), args.clone(), Some(Arc::new(selection)));
        Ok(Self(Arc::new(Node { kind, args, selection, depth: *depth, size: *size })))
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub(crate) fn args(&self) -> &[Term] {
        &self.0.args
    }

    pub(crate) fn selection(&self) -> Option<&Selection> {
        self.0.selection.as_deref()
    }

    fn leaf(kind: Kind, selection: Option<Arc<Selection>>) -> Self {
        Self(Arc::new(Node { kind, args: Vec::new(), selection, depth: 1, size: 1 }))
    }

    fn new(kind: Kind, args: Vec<Term>) -> Result<Self> {
        let depth = 1 + args.iter().map(|arg| arg.0.depth).max().unwrap_or(0);
        let size = match kind {
            Kind::Window(_) => 1, // it is resolved once, and then read as a column
            Kind::NamedLike => 1 + args[0].0.size,
            _ => 1 + args.iter().map(|arg| arg.0.size).sum::<usize>(),
        };
        if depth > MAX_DEPTH {
            return Err(Error::limit(format!("an expression is nested over {MAX_DEPTH} deep")));
        }
        if size > MAX_SIZE {
            return Err(Error::limit(format!("an expression has over {MAX_SIZE} parts"))
                .with_hint("Give a repeated part a name with with_columns."));
        }
        let repeated = match kind {
            Kind::Across(_) => &[],
            Kind::Over { .. } | Kind::SortBy(_) => &args[..1],
            _ => &args[..],
        };
        let mut selections = repeated.iter().filter_map(|arg| arg.0.selection.as_ref());
        let selection = selections.next().cloned();
        if selection.as_ref().is_some_and(|first| selections.any(|other| other != first)) {
            return Err(Error::unsupported("an expression over two different sets of columns"));
        }
        Ok(Self(Arc::new(Node { kind, args, selection, depth, size })))
    }
}

/// Frees a deep tree without recursion.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.args);
        while let Some(term) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(term.0) {
                pending.append(&mut node.args);
            }
        }
    }
}

fn write_arguments(f: &mut fmt::Formatter<'_>, args: &[Term]) -> fmt::Result {
    for (index, arg) in args.iter().enumerate() {
        write!(f, "{}{arg}", if index == 0 { "" } else { ", " })?;
    }
    f.write_str(")")
}

/// Writes a shared part each time that it occurs, so a caller should bound what it takes.
impl fmt::Display for Term {
    #[recursive]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args = self.args();
        match self.kind() {
            Kind::Column(name) => write!(f, "col({name:?})"),
            Kind::Each => match self.selection().and_then(|selection| selection.names.as_ref()) {
                Some(names) => write!(f, "col({names:?})"),
                None => f.write_str("all()"),
            },
            Kind::Literal(operand) => f.write_str(&operand.expr.display(&[])),
            Kind::Sql(text) => write!(f, "sql_expr({text:?})"),
            Kind::Call(symbol) if args.len() == 2 && !symbol.starts_with(char::is_alphabetic) => {
                write!(f, "({} {symbol} {})", args[0], args[1])
            }
            Kind::Call(function)
            | Kind::Across(function)
            | Kind::Aggregate(function)
            | Kind::Window(Window { function, .. }) => {
                write!(f, "{function}(")?;
                write_arguments(f, args)
            }
            Kind::UserCall(function) => {
                write!(f, "{}(", function.external().name)?;
                write_arguments(f, args)
            }
            kind @ (Kind::SortBy(_) | Kind::Over { .. }) => {
                let method = if matches!(kind, Kind::SortBy(_)) { "sort_by" } else { "over" };
                write!(f, "{}.{method}(", args[0])?;
                write_arguments(f, &args[1..])
            }
            Kind::Variable => f.write_str("it"),
            Kind::Shared => write!(f, "{}.pipe(lambda it: {})", args[0], args[2]),
            Kind::Unique => write!(f, "{}.unique()", args[0]),
            Kind::Field(name) => write!(f, "{}.struct.field({name:?})", args[0]),
            Kind::Cast { ty, .. } => write!(f, "{}.cast({ty})", args[0]),
            Kind::Filter => write!(f, "{}.filter({})", args[0], args[1]),
            Kind::Alias(name) => write!(f, "{}.alias({name:?})", args[0]),
            Kind::Affix { .. } | Kind::NamedLike => args[0].fmt(f),
        }
    }
}
