//! Rows from lists: `unnest` in a select list or in `FROM`, `range` and `generate_series`.

use everview_expr::{DigestWriter, Error, Expr, Operand, Result, Type, Value, build, constant};
use everview_plan::{SortKey, builder};
use sqlparser::ast::{self};

use crate::binder::{Binder, Frame, Slot};
use crate::calls::Call;
use crate::nested::struct_fields;
use crate::queries::Selection;
use crate::select::Item;
use crate::stage::{Stage, keep_columns};
use crate::syntax::{key, refuse, unsupported};

impl Binder<'_> {
    /// One row for each element of the list that `function` makes, in the list's order unless it
    /// depends on an outer row.
    pub fn elements(
        &mut self,
        function: &str,
        args: &[&ast::Expr],
        with_ordinality: bool,
    ) -> Result<Selection> {
        let (list, frame) = self.within(Frame::default(), |binder| {
            let args = binder.exprs(args.iter().copied())?;
            match (function, &args[..]) {
                ("unnest", [list]) => Ok(list.expr.clone()),
                ("unnest", _) => Err(Error::plan("unnest in FROM takes one list")),
                _ => build::call(function, args),
            }
        })?;
        let mut stage = Stage::input(builder::unit()?, &frame, self.level() + 1);
        let list = as_list(stage.lower(&list, "the arguments of a table function")?)?;
        let is_ordered = list.outer_level() == 0;
        let is_ascending = function != "unnest" && args.len() < 3;
        let mut lists = vec![list.clone()];
        if with_ordinality || (is_ordered && !is_ascending) {
            lists.push(positions(list)?);
        }
        let (first, count) = (stage.plan.width(), lists.len());
        let plan = keep_columns(builder::unnest(stage.plan, lists)?, first..first + count)?;
        let names = [function].into_iter().chain(with_ordinality.then_some("ordinality"));
        let order = Vec::from_iter(is_ordered.then(|| SortKey::ascending(count - 1)));
        Ok(Selection { plan, names: names.map(str::to_owned).collect(), order })
    }

    /// `unnest` within an expression.
    pub fn unnest(&mut self, call: Call) -> Result<Expr> {
        match self.unnested(call)? {
            (value, Spread::None) => Ok(value),
            _ => Err(Error::plan("unnest of a struct must be a whole item of a select list")),
        }
    }

    /// `unnest` as a whole select item, which makes a column of each field of a struct.
    pub fn unnest_item<'s>(&mut self, call: Call, name: String) -> Result<Vec<Item<'s>>> {
        let (value, spread) = self.unnested(call)?;
        let (mut pending, mut items) = (vec![(name, value, spread)], Vec::new());
        while let Some((name, value, spread)) = pending.pop() {
            let inner = if spread == Spread::All { Spread::All } else { Spread::None };
            match struct_fields(&value)?.filter(|_| spread != Spread::None) {
                Some(fields) => pending
                    .extend(fields.into_iter().rev().map(|(name, value)| (name, value, inner))),
                None => items.push(Item::new(value, name)),
            }
        }
        Ok(items)
    }

    fn unnested(&mut self, mut call: Call) -> Result<(Expr, Spread)> {
        let mut is_recursive = false;
        for (name, value) in std::mem::take(&mut call.named) {
            if key(&name.value) != "recursive" {
                return Err(unsupported("option of unnest", name));
            }
            let value = build::predicate(self.constant(value, "an option of unnest")?)?;
            is_recursive = constant(&value)? == Value::Bool(true);
        }
        call.check_scalar()?;
        let Ok([Operand { expr: mut value, .. }]) = <[_; 1]>::try_from(self.arguments(&call)?)
        else {
            return Err(Error::plan("unnest takes one list or struct"));
        };
        if matches!(value.ty(), Type::Struct(_)) {
            return Ok((value, if is_recursive { Spread::All } else { Spread::Fields }));
        }
        while is_recursive
            && matches!(value.ty(), Type::List(inner) if matches!(**inner, Type::List(_)))
        {
            value = build::call("flatten", vec![value.into()])?;
        }
        let element = self.element(value)?;
        let spreads = is_recursive && matches!(element.ty(), Type::Struct(_));
        Ok((element, if spreads { Spread::All } else { Spread::None }))
    }

    /// `generate_subscripts(list, 1)`.
    pub fn subscripts(&mut self, args: &[Operand]) -> Result<Expr> {
        let [list, dimension] = args else {
            return Err(Error::plan("generate_subscripts takes a list and a dimension"));
        };
        let is_first = dimension.literal && constant(&dimension.expr)? == Value::Int(1);
        refuse(&[(!is_first, "generate_subscripts of a dimension other than 1")])?;
        self.element(positions(list.expr.clone())?)
    }

    fn element(&mut self, list: Expr) -> Result<Expr> {
        let list = as_list(list)?;
        let Type::List(ty) = list.ty().clone() else { return Err(Error::internal("not a list")) };
        let mut digest = DigestWriter::new("unnest");
        digest.digests([list.digest()].into_iter());
        Ok(self.frame().slot(digest.finish(), Slot::Element(list), Type::clone(&ty)))
    }
}

/// Which structs become one column for each field.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    None,
    Fields,
    All,
}

fn as_list(value: Expr) -> Result<Expr> {
    match value.ty() {
        Type::List(_) => Ok(value),
        Type::Null => Ok(Expr::null(Type::List(Type::Null.into()))),
        other => Err(Error::plan(format!("cannot unnest a value of type {other}"))),
    }
}

/// The list `[1, 2, …]` that is as long as `list`.
fn positions(list: Expr) -> Result<Expr> {
    let length = build::call("len", vec![list.into()])?;
    build::call("generate_series", vec![Expr::bigint(1).into(), length.into()])
}

/// Gives `stage` a row for each position in the lists of those `slots` that are elements.
pub(crate) fn compute(
    stage: &mut Stage,
    frame: &Frame,
    slots: impl IntoIterator<Item = usize>,
) -> Result<()> {
    let (mut lists, mut elements) = (Vec::new(), Vec::new());
    for index in slots {
        if let Some(Slot::Element(list)) = index.checked_sub(frame.width).map(|at| &frame.slots[at])
            && let Type::List(ty) = list.ty()
        {
            lists.push(stage.lower(list, "another unnest")?);
            elements.push(Expr::column(index, Type::clone(ty)));
        }
    }
    if !lists.is_empty() {
        stage.extend(builder::unnest(stage.plan.clone(), lists)?, elements);
    }
    Ok(())
}
