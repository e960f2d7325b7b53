//! What the registry's entries use to write an aggregation in terms of the engine's primitives.

use everview_expr::{Error, Expr, Operand, Result, Type, Value, build, constant};

use super::{Aggregation, Grouping};
use crate::AggregateFunction;
use crate::condition::{all, is_null, not, only_if};

pub(super) struct Lowering<'a> {
    pub grouping: &'a mut Grouping,
    pub aggregation: &'a Aggregation,
    pub filter: Option<Expr>,
}

impl Lowering<'_> {
    /// The arguments, of which there must be `N`.
    pub fn args<const N: usize>(&self) -> Result<[Operand; N]> {
        let Aggregation { name, args, .. } = self.aggregation;
        let plural = if N == 1 { "" } else { "s" };
        args.clone().try_into().map_err(|_| {
            Error::plan(format!("{name} takes {N} argument{plural}, not {}", args.len()))
        })
    }

    /// The one argument.
    pub fn value(&self) -> Result<Expr> {
        self.args().map(|[value]| value.expr)
    }

    /// An argument as a `DOUBLE`.
    pub fn double(&self, arg: Operand) -> Result<Expr> {
        self.coerced(arg, &Type::Float64, Type::is_numeric)
    }

    /// An argument as `ty`, if its own type is one that it `accepts`.
    pub fn coerced(&self, arg: Operand, ty: &Type, accepts: fn(&Type) -> bool) -> Result<Expr> {
        let Operand { expr, literal } = arg;
        let adapts = *expr.ty() == Type::Null || (literal && *expr.ty() == Type::Text);
        if adapts || accepts(expr.ty()) {
            build::cast(expr, ty)
        } else {
            Err(self.refuse(expr.ty()))
        }
    }

    /// The value, as `ty`, of an argument that must be the same for all rows.
    pub fn constant(&self, arg: &Expr, role: &str, ty: &Type) -> Result<Value> {
        if arg.reads_columns() {
            let name = &self.aggregation.name;
            return Err(Error::plan(format!("the {role} of {name} must be a constant")));
        }
        constant(&build::cast(arg.clone(), ty)?)
    }

    /// Whether the call orders its values downwards. It can order by nothing else.
    pub fn is_descending(&self, value: &Expr) -> Result<bool> {
        match self.aggregation.order.first() {
            None => Ok(false),
            Some(key) if key.expr == *value => Ok(key.descending),
            Some(_) => Err(Error::unsupported(format_args!(
                "{} ordered by anything but its argument",
                self.aggregation.name
            ))),
        }
    }

    /// The error for an argument of the wrong type.
    pub fn refuse(&self, ty: &Type) -> Error {
        Error::unsupported(format_args!("{}({ty})", self.aggregation.name))
            .with_hint("Cast the argument to another type.")
    }

    /// The number of rows that pass the filter.
    pub fn count_rows(&mut self) -> Expr {
        match self.filter {
            Some(_) => self.primitive(AggregateFunction::Count, Expr::boolean(true), Type::Int64),
            None => {
                self.grouping.call(AggregateFunction::CountRows, Vec::new(), false, Type::Int64)
            }
        }
    }

    /// The result of `function` on `arg`, under the aggregation's `FILTER` and `DISTINCT`.
    pub fn primitive(&mut self, function: AggregateFunction, arg: Expr, ty: Type) -> Expr {
        self.primitive_of(function, vec![arg], ty)
    }

    /// Like [`primitive`](Self::primitive), with several arguments.
    pub fn primitive_of(&mut self, function: AggregateFunction, args: Vec<Expr>, ty: Type) -> Expr {
        let ignores_copies = matches!(function, AggregateFunction::Min | AggregateFunction::Max);
        let distinct = self.aggregation.distinct && !ignores_copies;
        let args = args
            .into_iter()
            .map(|arg| self.filtered(if distinct { arg.normalized() } else { arg }));
        let args = args.collect();
        self.grouping.call(function, args, distinct, ty)
    }

    /// The result of a `function` whose gate lets through the rows that pass the filter and in
    /// which none of `required` is NULL. `args` follow the gate.
    pub fn gated(
        &mut self,
        function: AggregateFunction,
        required: &[Expr],
        args: Vec<Expr>,
        distinct: bool,
        ty: Type,
    ) -> Expr {
        let gate = self.filtered(if_present(required, Expr::boolean(true)));
        let guarded = |arg: Expr| if arg.can_fail() { self.filtered(arg) } else { arg };
        let args = [gate].into_iter().chain(args.into_iter().map(guarded)).collect();
        self.grouping.call(function, args, distinct, ty)
    }

    fn filtered(&self, arg: Expr) -> Expr {
        match &self.filter {
            Some(filter) => only_if(filter.clone(), arg),
            None => arg,
        }
    }
}

/// `value` where none of `required` is NULL, and NULL elsewhere.
pub(super) fn if_present(required: &[Expr], value: Expr) -> Expr {
    let present = required.iter().map(|expr| not(is_null(expr.clone())));
    if required.is_empty() { value } else { only_if(all(present.collect()), value) }
}

/// A scalar function or operator applied to `args`.
pub(super) fn apply<const N: usize>(function: &str, args: [&Expr; N]) -> Result<Expr> {
    build::call(function, args.map(|arg| arg.clone().into()).into())
}

pub(super) fn float(value: f64) -> Expr {
    Expr::literal(Value::Float(value), Type::Float64)
}
