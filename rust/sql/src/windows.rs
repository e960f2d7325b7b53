//! Calls with `OVER`. They are computed after `HAVING`, so they can read aggregates but not each other.

use everview_expr::{DigestWriter, Error, Expr, Result};
use everview_plan::builder::{self, Bound, Exclude, FrameSpec, Ordering, Units, Windowing};
use sqlparser::ast::{self, WindowFrameBound, WindowFrameUnits, WindowType};

use crate::binder::{Binder, Frame, Slot};
use crate::calls::{Call, unknown_function, write_orderings};
use crate::named_windows::unknown_window;
use crate::predicates::write_operands;
use crate::rewrites::exclusion;
use crate::stage::Stage;
use crate::syntax::refuse;

impl Binder<'_> {
    pub fn window(&mut self, call: Call, over: &WindowType) -> Result<Expr> {
        let spec = match over {
            WindowType::WindowSpec(spec @ ast::WindowSpec { window_name: None, .. }) => spec,
            WindowType::WindowSpec(ast::WindowSpec { window_name: Some(name), .. })
            | WindowType::NamedWindow(name) => return Err(unknown_window(name)),
        };
        refuse(&[(!call.within_group.is_empty(), "WITHIN GROUP with OVER")])?;
        let name = match call.name.as_str() {
            _ if call.counts_rows() => "count_star",
            "first" => "first_value",
            "last" => "last_value",
            name => name,
        };
        if !builder::is_window_function(name) && !builder::is_aggregate(name) {
            return Err(unknown_function(name).unwrap_or_else(|| {
                Error::plan(format!("{name} is neither a window function nor an aggregate"))
            }));
        }
        let keys = spec.partition_by.iter().filter(|key| exclusion(key).is_none());
        let exclude = spec.partition_by.iter().find_map(exclusion);
        let frame = spec.window_frame.as_ref();
        let window = Windowing {
            name: name.to_owned(),
            args: self.arguments(&call)?,
            distinct: call.distinct,
            filter: call.filter.map(|filter| self.predicate(filter)).transpose()?,
            argument_order: self.orderings(call.order)?,
            ignore_nulls: call.null_treatment == Some(ast::NullTreatment::IgnoreNulls),
            partition: self.exprs(keys)?.into_iter().map(|key| key.expr).collect(),
            order: self.orderings(&spec.order_by)?,
            frame: frame.map(|frame| self.window_frame(frame, exclude)).transpose()?,
        };
        let ty = builder::window_type(&window)?;
        let digest = digest(&window).finish();
        Ok(self.frame().slot(digest, Slot::Window(Box::new(window), ty.clone()), ty))
    }

    fn window_frame(
        &mut self,
        frame: &ast::WindowFrame,
        exclude: Option<&str>,
    ) -> Result<FrameSpec> {
        let mut bound = |bound: &WindowFrameBound| -> Result<Bound> {
            Ok(match bound {
                WindowFrameBound::Preceding(None) => Bound::UnboundedPreceding,
                WindowFrameBound::Preceding(Some(offset)) => Bound::Preceding(self.expr(offset)?),
                WindowFrameBound::CurrentRow => Bound::CurrentRow,
                WindowFrameBound::Following(Some(offset)) => Bound::Following(self.expr(offset)?),
                WindowFrameBound::Following(None) => Bound::UnboundedFollowing,
            })
        };
        Ok(FrameSpec {
            units: match frame.units {
                WindowFrameUnits::Rows => Units::Rows,
                WindowFrameUnits::Range => Units::Range,
                WindowFrameUnits::Groups => Units::Groups,
            },
            start: bound(&frame.start_bound)?,
            end: bound(frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow))?,
            exclude: match exclude {
                Some("CURRENT ROW") => Exclude::CurrentRow,
                Some("GROUP") => Exclude::Group,
                Some("TIES") => Exclude::Ties,
                _ => Exclude::NoOthers,
            },
        })
    }
}

fn digest(window: &Windowing) -> DigestWriter {
    let mut digest = DigestWriter::new("window");
    digest.text(&window.name).number(window.distinct.into()).number(window.ignore_nulls.into());
    write_operands(&mut digest, &window.args);
    digest.digests(window.filter.iter().map(Expr::digest));
    digest.digests(window.partition.iter().map(Expr::digest));
    write_orderings(&mut digest, &window.argument_order);
    write_orderings(&mut digest, &window.order);
    if let Some(FrameSpec { units, start, end, exclude }) = &window.frame {
        digest.number(*units as u64).number(*exclude as u64);
        for bound in [start, end] {
            let (kind, offset) = match bound {
                Bound::UnboundedPreceding => (0, None),
                Bound::Preceding(offset) => (1, Some(offset.clone())),
                Bound::CurrentRow => (2, None),
                Bound::Following(offset) => (3, Some(offset.clone())),
                Bound::UnboundedFollowing => (4, None),
            };
            write_operands(digest.number(kind), offset.as_slice());
        }
    }
    digest
}

/// Computes the frame's window functions on the rows of `stage`, which come in the order `inherited`.
pub(crate) fn compute(stage: &mut Stage, frame: &Frame, inherited: &[Ordering]) -> Result<()> {
    let (mut windows, mut slots) = (Vec::new(), Vec::new());
    for (index, slot) in (frame.width..).zip(&frame.slots) {
        let Slot::Window(window, ty) = slot else { continue };
        let mut window = Windowing::clone(window);
        inherit_order(&mut window, inherited);
        for expr in inputs(&mut window).filter(|expr| !Expr::columns_of([&**expr]).is_empty()) {
            *expr = stage.lower(expr, "another window function")?;
        }
        windows.push(window);
        slots.push(Expr::column(index, ty.clone()));
    }
    if !windows.is_empty() {
        stage.extend(builder::windows(stage.plan.clone(), windows)?, slots);
    }
    Ok(())
}

/// With no `ORDER BY` all rows are peers, but a call that counts positions takes them as they come.
fn inherit_order(window: &mut Windowing, inherited: &[Ordering]) {
    if inherited.is_empty() || !window.order.is_empty() || !window.argument_order.is_empty() {
        return;
    }
    let name = window.name.as_str();
    let picks_by_position = name.ends_with("_value") || builder::is_sequential(name);
    match (name, &window.frame) {
        ("rank" | "dense_rank" | "rank_dense" | "percent_rank" | "cume_dist", _) => return,
        ("row_number" | "ntile" | "lag" | "lead", _) => {}
        (
            _,
            Some(FrameSpec {
                units: Units::Rows,
                exclude: Exclude::NoOthers | Exclude::CurrentRow,
                ..
            }),
        ) => {}
        (_, None) if picks_by_position => {
            window.frame = Some(FrameSpec {
                units: Units::Rows,
                start: Bound::UnboundedPreceding,
                end: Bound::UnboundedFollowing,
                exclude: Exclude::NoOthers,
            });
        }
        _ => return,
    }
    window.order = inherited.to_vec();
}

/// Every expression that a window function evaluates on its input rows.
fn inputs(window: &mut Windowing) -> impl Iterator<Item = &mut Expr> {
    let bounds = window.frame.iter_mut().flat_map(|frame| [&mut frame.start, &mut frame.end]);
    let offsets = bounds.filter_map(|bound| match bound {
        Bound::Preceding(offset) | Bound::Following(offset) => Some(offset),
        _ => None,
    });
    let operands = window.args.iter_mut().chain(offsets).map(|operand| &mut operand.expr);
    let keys = window.argument_order.iter_mut().chain(&mut window.order).map(|key| &mut key.expr);
    operands.chain(keys).chain(&mut window.filter).chain(&mut window.partition)
}
