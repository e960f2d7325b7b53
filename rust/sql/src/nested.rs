//! Lists, structs and maps: literals, lambdas, and the subscripts, fields and methods of a value.

use everview_expr::{Comparison, Error, Expr, Operand, Result, Type, build};
use sqlparser::ast::{self, AccessExpr, FunctionArg, FunctionArgExpr, Ident, Subscript};

use crate::binder::Binder;
use crate::expressions::{MAX_DEPTH, too_deep};
use crate::syntax::{Placed, column_path, key, refuse, unsupported};

impl Binder<'_> {
    pub fn list<'e>(&mut self, items: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Expr> {
        build::call("list_value", self.exprs(items)?)
    }

    pub fn map(&mut self, entries: &[ast::MapEntry]) -> Result<Expr> {
        let keys = self.list(entries.iter().map(|entry| &*entry.key))?;
        let values = self.list(entries.iter().map(|entry| &*entry.value))?;
        build::call("map", vec![keys.into(), values.into()])
    }

    pub fn dictionary(&mut self, fields: &[ast::DictionaryField]) -> Result<Expr> {
        let bind =
            |field: &ast::DictionaryField| Ok((field.key.value.clone(), self.expr(&field.value)?));
        build::struct_pack(fields.iter().map(bind).collect::<Result<_>>()?)
    }

    /// A field that is given no name has its column's.
    pub fn struct_pack(&mut self, args: &[FunctionArg]) -> Result<Expr> {
        let bind = |arg: &FunctionArg| {
            let (name, value) = match arg {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    (Some(name), value)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    (column_path(value).and_then(<[Ident]>::last), value)
                }
                _ => return Err(unsupported("argument", arg)),
            };
            let unnamed = || {
                Error::plan("each argument of struct_pack needs a name")
                    .with_hint("Write name := value.")
            };
            Ok((name.ok_or_else(unnamed).at(value)?.value.clone(), self.expr(value)?))
        };
        build::struct_pack(args.iter().map(bind).collect::<Result<_>>()?)
    }

    /// Calls `function` on `args`, which should be one list, and on `lambda`.
    pub fn lambda(
        &mut self,
        function: &str,
        args: Vec<Operand>,
        lambda: &ast::LambdaFunction,
    ) -> Result<Expr> {
        refuse(&[(!build::takes_lambda(function), &format!("a lambda in {function}"))])?;
        let is_plain = lambda.params.iter().all(|parameter| parameter.data_type.is_none());
        let ([list], 1..=2, true) = (&args[..], lambda.params.len(), is_plain) else {
            return Err(Error::plan(format!(
                "{function} takes a list, and a lambda of one or two names"
            )));
        };
        let slots = |binder: &Self| binder.frames.iter().map(|it| it.slots.len()).sum::<usize>();
        let (earlier, depth) = (slots(self), self.frame().lambdas.len());
        let names = lambda.params.iter().map(|parameter| key(&parameter.name.value));
        let parameters = names.zip(build::lambda_parameters(&list.expr, depth)?).collect();
        self.frame().lambdas.push(parameters);
        let body = self.expr(&lambda.body)?;
        self.frame().lambdas.pop();
        refuse(&[(
            slots(self) > earlier,
            "an aggregate, window function, unnest or subquery in a lambda",
        )])?;
        build::lambda(function, list.expr.clone(), depth, body)
    }

    pub fn access(&mut self, root: &ast::Expr, mut chain: &[AccessExpr]) -> Result<Expr> {
        if self.depth + chain.len() > MAX_DEPTH {
            return Err(too_deep());
        }
        let mut value = match root {
            ast::Expr::Identifier(first) => {
                let mut path = vec![first.clone()];
                while let [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..] = chain {
                    path.push(name.clone());
                    chain = rest;
                }
                self.column(&path)?
            }
            root => self.expr(root)?,
        };
        for access in chain {
            let next = match access {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => {
                    build::field(value.expr, &name.value)
                }
                AccessExpr::Dot(ast::Expr::Function(method)) => self.function(Some(value), method),
                AccessExpr::Dot(other) => Err(unsupported("field", other)),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    build::subscript(value.expr, self.expr(index)?)
                }
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    self.slice(value, [lower_bound.as_ref(), upper_bound.as_ref()], stride.as_ref())
                }
            };
            value = next.at(access)?.into();
        }
        Ok(value.expr)
    }

    /// A missing start is the first element, and a missing end the last, whichever way the slice runs.
    fn slice(
        &mut self,
        value: Operand,
        bounds: [Option<&ast::Expr>; 2],
        stride: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let stride = stride.map(|stride| self.expr(stride)).transpose()?;
        let mut args = vec![value];
        for (bound, end) in bounds.into_iter().zip([1, -1]) {
            args.push(match (bound, &stride) {
                (Some(bound), _) => self.expr(bound)?,
                (None, None) => Expr::bigint(end).into(),
                (None, Some(stride)) => {
                    let backwards =
                        build::compare(Comparison::Lt, stride.clone(), Expr::bigint(0).into())?;
                    let branch = (backwards.into(), Expr::bigint(-end).into());
                    build::case(vec![branch], Some(Expr::bigint(end).into()))?.into()
                }
            });
        }
        args.extend(stride);
        build::call("list_slice", args)
    }
}

/// The fields of a struct with their names, or nothing for any other value.
pub(crate) fn struct_fields(value: &Expr) -> Result<Option<Vec<(String, Expr)>>> {
    let Type::Struct(fields) = value.ty() else { return Ok(None) };
    let named = fields
        .iter()
        .map(|field| Ok((field.name.clone(), build::field(value.clone(), &field.name)?)));
    named.collect::<Result<_>>().map(Some)
}
