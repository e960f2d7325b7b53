//! Tells whether a stored call has the types that its kernel expects, by binding it again.
//!
//! A release that binds a function otherwise must go on accepting its earlier nodes here.

use super::Function;
use crate::{Expr, Op, Operand, Result, Type, Value};

impl Expr {
    /// A call in it that the builder could not have made. Simplified expressions may have such.
    pub fn unbuildable_call(&self) -> Option<Self> {
        let mut found = None;
        self.walk(&mut |node| {
            if matches!(node.op(), Op::Call(it) if !is_buildable(it, node.args(), node.ty())) {
                found.get_or_insert_with(|| node.clone());
            }
        });
        found
    }
}

fn is_buildable(function: &'static Function, args: &[Expr], ty: &Type) -> bool {
    // Binding again may give a decimal more digits.
    let is_like =
        |a: &Type, b: &Type| a == b || matches!((a, b), (Type::Decimal(..), Type::Decimal(..)));
    let is_the_call = |again: Result<Expr>| {
        again.is_ok_and(|again| {
            matches!(again.op(), Op::Call(it) if std::ptr::eq(*it, function))
                && is_like(again.ty(), ty)
                && again.args().len() == args.len()
                && again.args().iter().zip(args).all(|(a, b)| is_like(a.ty(), b.ty()))
        })
    };
    let operands = Vec::from_iter(args.iter().cloned().map(Operand::from));
    // The builder makes these itself, or may give another node for them.
    match (function.name(), args) {
        ("struct_pack", _) => {
            let fields = ty.fields().iter().map(|field| &field.ty);
            matches!(ty, Type::Struct(_)) && fields.eq(args.iter().map(Expr::ty))
        }
        ("struct_extract", [base, position]) => {
            let position = position.as_literal().filter(|_| *position.ty() == Type::Int64);
            let mut fields = (1..).zip(base.ty().fields());
            matches!(base.ty(), Type::Struct(_))
                && fields.any(|(at, field)| position == Some(&Value::Int(at)) && field.ty == *ty)
        }
        ("try_cast", [_]) => true,
        ("error", [message]) => *message.ty() == Type::Text,
        ("starts_with" | "ends_with" | "contains" | "regexp_split_to_array", _) => {
            is_the_call(function.bind_by_signature(&operands))
        }
        _ => {
            // Decorrelation can put constants in the place of columns, and a binder may treat those apart.
            let with_columns = |count| {
                let mut operands = operands.clone();
                for operand in operands.iter_mut().take(count) {
                    operand.expr = Expr::column(0, operand.ty().clone());
                }
                is_the_call(function.bind(&operands))
            };
            // A binder may also add one or two arguments of its own.
            let without = |added| {
                args.len() > added && is_the_call(function.bind(&operands[..args.len() - added]))
            };
            [0, 1, 2, args.len()].into_iter().any(with_columns) || without(1) || without(2)
        }
    }
}
