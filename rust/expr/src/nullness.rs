//! What is known of an expression when some of its columns are NULL.

use foldhash::HashMap;
use recursive::recursive;

use crate::{Comparison, Digest, Expr, Op, Value};

/// Whether `predicate` cannot be true when the columns that `is_null_column` picks are all NULL.
pub fn rejects_nulls(predicate: &Expr, is_null_column: &dyn Fn(usize) -> bool) -> bool {
    possible(predicate, is_null_column, &mut HashMap::default()) & TRUE == 0
}

/// A set of outcomes. A value that is not a boolean counts as both true and false.
type Outcomes = u8;
const TRUE: Outcomes = 1;
const FALSE: Outcomes = 2;
const NULL: Outcomes = 4;
const ANY: Outcomes = TRUE | FALSE | NULL;

#[recursive]
fn possible(
    expr: &Expr,
    is_null_column: &dyn Fn(usize) -> bool,
    known: &mut HashMap<Digest, Outcomes>,
) -> Outcomes {
    if let Some(outcomes) = known.get(&expr.digest()) {
        return *outcomes;
    }
    let args: Vec<Outcomes> =
        expr.args().iter().map(|arg| possible(arg, is_null_column, known)).collect();
    let some = args.iter().fold(0, |some, arg| some | arg);
    let all = args.iter().fold(ANY, |all, arg| all & arg);
    let only_if = |condition: bool, outcome: Outcomes| if condition { outcome } else { 0 };
    let outcomes = match expr.op() {
        Op::Column(index) if is_null_column(*index) => NULL,
        Op::Literal(Value::Null) => NULL,
        Op::Literal(Value::Bool(true)) => TRUE,
        Op::Literal(Value::Bool(false)) => FALSE,
        Op::Literal(_) => TRUE | FALSE,
        Op::And => all & TRUE | some & (FALSE | NULL),
        Op::Or => all & FALSE | some & (TRUE | NULL),
        Op::Not => {
            only_if(some & TRUE != 0, FALSE) | only_if(some & FALSE != 0, TRUE) | some & NULL
        }
        Op::IsNull => only_if(some & NULL != 0, TRUE) | only_if(some != NULL, FALSE),
        Op::InList if args[0] == NULL => NULL,
        Op::Compare(Comparison::NotDistinct) if args.contains(&NULL) && all & NULL == 0 => FALSE,
        Op::Coalesce => some & !NULL | all & NULL,
        Op::Case => args.chunks(2).fold(0, |outcomes, branch| match *branch {
            [when, then] => outcomes | only_if(when & TRUE != 0, then),
            _ => outcomes | branch[0],
        }),
        op if op.is_strict() && args.contains(&NULL) => NULL,
        _ => ANY,
    };
    known.insert(expr.digest(), outcomes);
    outcomes
}
