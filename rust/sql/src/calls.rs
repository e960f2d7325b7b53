//! Calls of scalar functions, of aggregates and of `grouping()`.

use everview_expr::{DigestWriter, Error, Expr, Op, Operand, Result, Type, build};
use everview_plan::builder::{self, Aggregation, Ordering};
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, Ident,
};

use crate::binder::{Binder, Slot};
use crate::ordering::direction;
use crate::predicates::write_operands;
use crate::syntax::{
    is_default_schema, is_plain, key, parts, refuse, unparenthesized, unsupported,
};

/// A call with its syntax sorted out. `count(*)` has no arguments.
pub(crate) struct Call<'a> {
    pub name: String,
    /// The value before the dot of a method call, which is the first argument.
    receiver: Option<Operand>,
    args: Vec<&'a ast::Expr>,
    pub named: Vec<(&'a Ident, &'a ast::Expr)>,
    pub distinct: bool,
    pub filter: Option<&'a ast::Expr>,
    pub order: &'a [ast::OrderByExpr],
    pub within_group: &'a [ast::OrderByExpr],
    pub null_treatment: Option<ast::NullTreatment>,
}

impl<'a> Call<'a> {
    pub fn new(receiver: Option<Operand>, function: &'a ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over: _,
        } = function;
        refuse(&[
            (*uses_odbc_syntax, "ODBC call syntax"),
            (!matches!(parameters, FunctionArguments::None), "a second argument list"),
            (matches!(args, FunctionArguments::Subquery(_)), "a query as a list of arguments"),
        ])?;
        let name = parts(name)?.last().map_or(String::new(), |name| key(&name.value));
        let mut call = Self {
            name,
            receiver,
            args: Vec::new(),
            named: Vec::new(),
            distinct: false,
            filter: filter.as_deref(),
            order: &[],
            within_group,
            null_treatment: *null_treatment,
        };
        let FunctionArguments::List(list) = args else { return Ok(call) };
        call.distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let counts_rows = call.name == "count" && !call.distinct && list.args.len() == 1;
        for arg in &list.args {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => call.args.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if counts_rows => {}
                FunctionArg::Unnamed(_) => return Err(unsupported("argument", arg)),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. }
                    if call.name == "unnest" =>
                {
                    call.named.push((name, expr))
                }
                _ => return Err(unsupported("named argument", arg)),
            }
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) => call.order = order,
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => {
                    call.null_treatment = Some(*treatment)
                }
                _ => return Err(unsupported("argument clause", clause)),
            }
        }
        Ok(call)
    }

    pub fn counts_rows(&self) -> bool {
        self.name == "count" && self.args.is_empty() && self.receiver.is_none()
    }

    pub fn check_scalar(&self) -> Result<()> {
        if self.distinct || self.filter.is_some() || !self.order.is_empty() {
            return Err(Error::plan(format!(
                "{} is not an aggregate, so it takes no DISTINCT, FILTER or ORDER BY",
                self.name
            )));
        }
        Ok(())
    }
}

impl Binder<'_> {
    pub fn function(
        &mut self,
        mut receiver: Option<Operand>,
        function: &ast::Function,
    ) -> Result<Expr> {
        let path = Vec::from_iter(parts(&function.name)?.into_iter().cloned());
        let (name, prefix) = path.split_last().ok_or_else(|| Error::internal("empty name"))?;
        if !is_default_schema(prefix) {
            receiver = Some(self.column(prefix)?);
        }
        let is_plain = receiver.is_none() && is_plain(function);
        match (key(&name.value).as_str(), &function.args) {
            // A column may be called `localtime` or the like.
            (_, FunctionArguments::None) if let Ok(column) = self.column(&path) => {
                return Ok(column.expr);
            }
            ("array", FunctionArguments::Subquery(query)) => return self.array_subquery(query),
            ("columns", FunctionArguments::List(list)) if is_plain => {
                return self.selected_column(&list.args);
            }
            ("struct_pack", FunctionArguments::List(list)) if is_plain => {
                return self.struct_pack(&list.args);
            }
            ("struct_insert", FunctionArguments::List(list))
                if is_plain
                    && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(base)), added @ ..] =
                        &list.args[..] =>
            {
                return build::call(
                    "struct_concat",
                    vec![self.expr(base)?, self.struct_pack(added)?.into()],
                );
            }
            _ => {}
        }
        let mut call = Call::new(receiver, function)?;
        if let Some(over) = &function.over {
            return self.window(call, over);
        }
        let name = call.name.as_str();
        if let Some(treatment) = call.null_treatment {
            return Err(Error::plan(format!("{treatment} needs a window function and OVER")));
        }
        if let Some(registered) =
            self.catalog.function(name).filter(|_| call.within_group.is_empty())
        {
            call.check_scalar()?;
            self.reaches_outside = true;
            return registered.call(self.arguments(&call)?);
        }
        if builder::is_aggregate(name) || !call.within_group.is_empty() {
            return self.aggregate(call);
        }
        if builder::is_window_function(name) {
            return Err(Error::plan(format!("the window function {name} needs OVER")));
        }
        if name == "unnest" {
            return self.unnest(call);
        }
        if let Some(error) = unknown_function(name) {
            return Err(error);
        }
        call.check_scalar()?;
        if let Some(ast::Expr::Lambda(lambda)) = call.args.last().map(|arg| unparenthesized(arg)) {
            call.args.pop();
            let args = self.arguments(&call)?;
            return self.lambda(&call.name, args, lambda);
        }
        let args = self.arguments(&call)?;
        match name {
            "grouping" | "grouping_id" => {
                let mut digest = DigestWriter::new("grouping");
                write_operands(&mut digest, &args);
                let slot = Slot::Grouping(args.into_iter().map(|arg| arg.expr).collect());
                Ok(self.frame().slot(digest.finish(), slot, Type::Int64))
            }
            "generate_subscripts" => self.subscripts(&args),
            _ => build::call(name, args),
        }
    }

    pub fn arguments(&mut self, call: &Call) -> Result<Vec<Operand>> {
        let others = self.exprs(call.args.iter().copied())?;
        Ok(call.receiver.iter().cloned().chain(others).collect())
    }

    fn aggregate(&mut self, call: Call) -> Result<Expr> {
        let earlier: Vec<usize> = self.frames.iter().map(|frame| frame.correlated.len()).collect();
        let having_keys = self.frame().having_keys.take();
        let aggregation = self.aggregation(call);
        self.frame().having_keys = having_keys;
        let mut aggregation = aggregation?;

        // An aggregate of outer columns alone belongs to the innermost query that they come from.
        let is_local = !Expr::columns_of(inputs(&mut aggregation).map(|expr| &*expr)).is_empty();
        let outer_level =
            inputs(&mut aggregation).map(|expr| expr.outer_level()).max().unwrap_or(0);
        let level = if is_local || outer_level == 0 { self.level() } else { outer_level };
        if level < self.level() {
            self.frames[level - 1].correlated.truncate(earlier[level - 1]);
            for expr in inputs(&mut aggregation) {
                *expr = expr.replace(&mut |node| match *node.op() {
                    Op::Outer { level: found, index } if found == level => {
                        Some(Expr::column(index, node.ty().clone()))
                    }
                    _ => None,
                });
            }
        }

        let ty = builder::aggregate_type(&aggregation)?;
        let mut digest = DigestWriter::new("aggregate");
        write_operands(
            digest.text(&aggregation.name).number(aggregation.distinct.into()),
            &aggregation.args,
        );
        digest.digests(aggregation.filter.iter().map(Expr::digest));
        write_orderings(&mut digest, &aggregation.order);
        let slot = self.frames[level - 1].slot(digest.finish(), Slot::Aggregate(aggregation), ty);
        Ok(if level < self.level() { self.outer(level, slot) } else { slot })
    }

    fn aggregation(&mut self, call: Call) -> Result<Aggregation> {
        let Call { distinct, order, within_group, .. } = call;
        let args = self.arguments(&call)?;
        let mut filters = self.frame().aggregate_filter.clone();
        filters.extend(
            call.filter.map(|filter| self.predicate(filter)).transpose()?.map(Operand::from),
        );
        let mut aggregation = Aggregation {
            name: if call.counts_rows() { "count_star".into() } else { call.name },
            args,
            distinct,
            filter: (!filters.is_empty()).then(|| build::and(filters)).transpose()?,
            order: self.orderings(order)?,
        };
        if within_group.is_empty() {
            return Ok(aggregation);
        }
        let (function, arity) = match aggregation.name.as_str() {
            "percentile_cont" => ("quantile_cont", 1),
            "percentile_disc" => ("quantile_disc", 1),
            "mode" => ("mode", 0),
            name => return Err(Error::unsupported(format!("WITHIN GROUP on {name}"))),
        };
        let ([by], true) = (
            &self.orderings(within_group)?[..],
            aggregation.args.len() == arity && order.is_empty(),
        ) else {
            let name = aggregation.name;
            return Err(Error::plan(format!(
                "{name} takes {arity} arguments and one key in WITHIN GROUP"
            )));
        };
        aggregation.order = vec![by.clone()];
        aggregation.name = function.into();
        aggregation.args.insert(0, by.expr.clone().into());
        Ok(aggregation)
    }

    pub fn orderings(&mut self, keys: &[ast::OrderByExpr]) -> Result<Vec<Ordering>> {
        let bind = |ast::OrderByExpr { expr, options, with_fill }: &ast::OrderByExpr| {
            refuse(&[(with_fill.is_some(), "WITH FILL")])?;
            let (descending, nulls_first) = direction(options)?;
            Ok(Ordering { expr: self.expr(expr)?.expr, descending, nulls_first })
        };
        keys.iter().map(bind).collect()
    }
}

/// The error for `name`, unless it is a scalar function.
pub(crate) fn unknown_function(name: &str) -> Option<Error> {
    if build::is_function(name)
        || matches!(name, "grouping" | "grouping_id" | "generate_subscripts")
    {
        return None;
    }
    let known = build::function_names().chain(builder::aggregate_names());
    Some(Error::plan(format!("function \"{name}\" does not exist")).suggesting(name, known))
}

pub(crate) fn write_orderings(digest: &mut DigestWriter, keys: &[Ordering]) {
    digest.digests(keys.iter().map(|key| key.expr.digest()));
    for key in keys {
        digest.positions(&[key.descending.into(), key.nulls_first.into()]);
    }
}

/// Every expression that an aggregate evaluates on its input rows.
pub(crate) fn inputs(aggregation: &mut Aggregation) -> impl Iterator<Item = &mut Expr> {
    let args = aggregation.args.iter_mut().map(|arg| &mut arg.expr);
    args.chain(&mut aggregation.filter).chain(aggregation.order.iter_mut().map(|key| &mut key.expr))
}
