//! Places in a plan for values that come later, so that it can be made once and run many times.

use everview_expr::{Digest, Expr, Op, Result, Type, constant, simplify};
use foldhash::HashMap;

use crate::{Node, Plan};

/// A slot is a parameter that no lambda binds: lambdas cannot nest this deep.
const FIRST_SLOT: usize = 1 << 30;

/// The place of the value with this `number`. It cannot be evaluated until it is [`filled`].
pub fn slot(number: usize, ty: Type) -> Expr {
    Expr::new(Op::Parameter(FIRST_SLOT + number), Vec::new(), ty)
}

fn number_of(expr: &Expr) -> Option<usize> {
    if let Op::Parameter(number) = expr.op() { number.checked_sub(FIRST_SLOT) } else { None }
}

pub(crate) fn has_slot(expr: &Expr) -> bool {
    let mut found = false;
    expr.walk(&mut |node| found |= number_of(node).is_some());
    found
}

/// `expr` with `values[i]` in slot `i`, simplified if it had any.
pub fn filled(expr: &Expr, values: &[Expr]) -> Expr {
    match expr.replace(&mut |node| Some(values[number_of(node)?].clone())) {
        same if same == *expr => same,
        changed => simplify(&changed),
    }
}

impl Plan {
    /// The plan with `values[i]` in slot `i`. It fails where a row of `VALUES` does.
    pub fn filled(&self, values: &[Expr]) -> Result<Plan> {
        let mut done: HashMap<Digest, Plan> = HashMap::default();
        for plan in self.subplans() {
            let rebuilt = plan.map_inputs(|input| done[&input.digest()].clone());
            let filled = match rebuilt.node() {
                node if node.exprs().any(has_slot) => Plan::new(filled_node(node.clone(), values)?),
                Node::Union { inputs } if rebuilt.digest() != plan.digest() => {
                    rows_of_all(inputs).unwrap_or(rebuilt)
                }
                _ => rebuilt,
            };
            done.insert(plan.digest(), filled);
        }
        Ok(done[&self.digest()].clone())
    }
}

fn filled_node(mut node: Node, values: &[Expr]) -> Result<Node> {
    let fill = |exprs: &mut [Expr]| exprs.iter_mut().for_each(|it| *it = filled(it, values));
    match &mut node {
        Node::Map { input, filter, project } => {
            fill(filter);
            fill(project);
            if filter.is_empty()
                && !project.iter().any(Expr::reads_clock)
                && matches!(input.node(), Node::Values { rows, .. } if rows[..] == [[]])
            {
                let types = project.iter().map(|expr| expr.ty().clone()).collect();
                let row = project.iter().map(constant).collect::<Result<_>>()?;
                return Ok(Node::Values { types, rows: vec![row] });
            }
        }
        Node::Join { on, .. } | Node::OuterJoin { on, .. } => fill(on),
        _ => {}
    }
    Ok(node)
}

/// The rows of `inputs` as one node, in order, if all are constant.
fn rows_of_all(inputs: &[Plan]) -> Option<Plan> {
    let mut all = Vec::new();
    for input in inputs {
        let Node::Values { rows, .. } = input.node() else { return None };
        all.extend_from_slice(rows);
    }
    Some(Plan::new(Node::Values { types: inputs.first()?.types().to_vec(), rows: all }))
}
