//! Making and recognising conditions whose parts already have the right types.

use everview_expr::{Comparison, Expr, Op, Type};

pub(crate) fn compare(comparison: Comparison, left: Expr, right: Expr) -> Expr {
    Expr::new(Op::Compare(comparison), vec![left, right], Type::Bool)
}

pub(crate) fn all(conjuncts: Vec<Expr>) -> Expr {
    connect(Op::And, conjuncts, true)
}

pub(crate) fn any(disjuncts: Vec<Expr>) -> Expr {
    connect(Op::Or, disjuncts, false)
}

fn connect(op: Op, mut args: Vec<Expr>, neutral: bool) -> Expr {
    match args.len() {
        0 => Expr::boolean(neutral),
        1 => args.remove(0),
        _ => Expr::new(op, args, Type::Bool),
    }
}

pub(crate) fn not(condition: Expr) -> Expr {
    Expr::new(Op::Not, vec![condition], Type::Bool)
}

pub(crate) fn is_null(value: Expr) -> Expr {
    Expr::new(Op::IsNull, vec![value], Type::Bool)
}

pub(crate) fn choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    let ty = then.ty().clone();
    Expr::new(Op::Case, vec![condition, then, otherwise], ty)
}

/// `value` where `condition` is true, and NULL elsewhere.
pub(crate) fn only_if(condition: Expr, value: Expr) -> Expr {
    let null = Expr::null(value.ty().clone());
    choose(condition, value, null)
}

pub(crate) fn coalesce(first: Expr, second: Expr) -> Expr {
    let ty = first.ty().clone();
    Expr::new(Op::Coalesce, vec![first, second], ty)
}

/// `value`, or NULL where it fails.
pub(crate) fn attempt(value: &Expr) -> Expr {
    if !value.can_fail() {
        return value.clone();
    }
    Expr::new(Op::Try, vec![value.clone()], value.ty().clone())
}

/// The two sides of `<`, `<=`, `>` or `>=`, which an ordered index can answer.
pub(crate) fn ordered_sides(condition: &Expr) -> Option<(&Expr, &Expr)> {
    use Comparison::{Gt, GtEq, Lt, LtEq};
    match (condition.op(), condition.args()) {
        (Op::Compare(Lt | LtEq | Gt | GtEq), [left, right]) => Some((left, right)),
        _ => None,
    }
}

/// A condition that a hash or an index can answer.
pub(crate) struct Equality {
    pub comparison: Comparison,
    pub left: Expr,
    pub right: Expr,
}

impl Equality {
    /// Reads `condition` as an equality, turned so that `fits(left, right)`.
    pub fn of(condition: &Expr, fits: impl Fn(&Expr, &Expr) -> bool) -> Option<Self> {
        use Comparison::{Eq, Identical, NotDistinct};
        let (&Op::Compare(comparison @ (Eq | NotDistinct | Identical)), [a, b]) =
            (condition.op(), condition.args())
        else {
            return None;
        };
        let (left, right) = [(a, b), (b, a)].into_iter().find(|(a, b)| fits(a, b))?;
        Some(Self { comparison, left: left.clone(), right: right.clone() })
    }

    /// Whether one side can stand for the other wherever the equality is true.
    pub fn is_exact(&self) -> bool {
        self.comparison == Comparison::Identical || self.left.ty().equal_means_identical()
    }

    /// A key that is bitwise identical for all values of the right side that match one left value.
    pub fn right_key(&self) -> Expr {
        if self.is_exact() { self.right.clone() } else { self.right.normalized() }
    }

    /// The same test, of the left side against `right`.
    pub fn against(&self, right: Expr) -> Expr {
        compare(self.comparison, self.left.clone(), right)
    }
}
