//! Aggregates and windows, whose meaning depends on where they stand.
//!
//! `x.sum()` is a group's aggregate at the top of `agg`. Under `over`, or inside another aggregate,
//! it is a window over the same partition; with no partition, a total that is joined to every row.

use everview_expr::{Error, Expr, Result, Type, build};
use everview_plan::builder::{
    self, Aggregation, Bound, Exclude, FrameSpec, Ordering, Units, Windowing,
};

use super::Resolver;
use super::series::{Rows, Series, Shape};
use crate::scope::Named;
use crate::term::{Direction, Kind, Reach, Term, Window};

/// The aggregates whose result depends on the order of their rows.
const ORDERED: [&str; 4] = ["first", "last", "list", "string_agg"];
/// Those of them whose ties SQL breaks on the value, so that two lists would not line up.
const LISTING: [&str; 2] = ["list", "string_agg"];
/// More columns than this break ties as one struct, because an aggregate takes few sort keys.
const MOST_TIE_BREAKERS: usize = 16;
/// The functions that take a term only for its name and its rows.
const NULLARY: [&str; 4] = ["count_star", "row_number", "rank", "dense_rank"];

/// Where a term stands.
#[derive(Clone)]
pub(super) struct Context {
    /// Equal where a window means the same.
    pub id: usize,
    partition: Vec<Expr>,
    order: Vec<Ordering>,
    extent: Extent,
}

/// The rows that an aggregate covers.
#[derive(Clone)]
pub(super) enum Extent {
    /// The partition, which becomes one row.
    Group,
    /// The partition, each of whose rows gets the result.
    Partition,
    /// The rows near the current one by the value of a key.
    Rolling(Box<(Ordering, FrameSpec)>),
    /// None that a window can name: this is the argument of a rolling aggregate.
    InsideRolling,
}

impl Context {
    /// That of the arguments of an aggregate or window that stands here.
    fn inside(&self) -> Result<Self> {
        let extent = match self.extent {
            Extent::Group | Extent::Partition => Extent::Partition,
            Extent::Rolling(_) => Extent::InsideRolling,
            Extent::InsideRolling => return Err(nested_in_rolling()),
        };
        Ok(Self { extent, ..self.clone() })
    }

    fn windowing(&self, name: &str, args: Vec<Series>) -> Windowing {
        let args = args.into_iter().map(|arg| arg.named.value);
        Windowing {
            name: if name == "count_star" { "count" } else { name }.to_owned(),
            args: if NULLARY.contains(&name) { Vec::new() } else { args.collect() },
            distinct: false,
            filter: None,
            argument_order: Vec::new(),
            ignore_nulls: false,
            partition: self.partition.clone(),
            order: Vec::new(),
            frame: None,
        }
    }
}

impl Resolver<'_> {
    pub(super) fn context(
        &mut self,
        partition: Vec<Expr>,
        order: Vec<Ordering>,
        extent: Extent,
    ) -> Context {
        self.contexts += 1;
        Context { id: self.contexts, partition, order, extent }
    }

    pub(super) fn aggregate(
        &mut self,
        function: &str,
        args: &[Term],
        each: usize,
        context: &Context,
    ) -> Result<Series> {
        if let ("first", [only]) = (function, args)
            && matches!(only.kind(), Kind::Aggregate(_))
        {
            return self.term(only, each, context); // `mode().first()`
        }
        let args = self.arguments(args, each, &context.inside()?)?;
        require_rows(&args)?;
        let name = args.first().map_or(function, |arg| &arg.named.name).to_owned();
        let rows = Rows::common(&args)?;
        if function == "count_star" && rows.distinct {
            return Err(Error::unsupported("len after unique").with_hint("Use n_unique."));
        }
        let mut call = context.windowing(function, args);
        if let ("avg", [truth]) = (function, &mut call.args[..])
            && *truth.ty() == Type::Bool
        {
            // In Polars, though not in SQL, it is the share that is true.
            *truth = build::cast(truth.expr.clone(), &Type::Int32)?.into();
        }
        (call.distinct, call.filter) = (rows.distinct, rows.filter()?);
        let ordered = ORDERED.contains(&function);
        let mut order = if ordered { rows.order } else { Vec::new() };
        // A rolling frame is in the order of its key already.
        let framed = matches!(context.extent, Extent::Rolling(_)) && context.order.len() == 1;
        if ordered && !call.distinct && !(framed && order.is_empty()) {
            order.extend_from_slice(&context.order);
            if LISTING.contains(&function) {
                order.extend(self.tie_breakers(context)?);
            }
        }

        let value = match &context.extent {
            Extent::Rolling(rolling) => {
                let (key, frame) = (**rolling).clone();
                (call.order, call.frame, call.argument_order) = (vec![key], Some(frame), order);
                self.derived.window(call)?
            }
            Extent::Group => {
                let aggregation = aggregation(call, order);
                let ty = builder::aggregate_type(&aggregation)?;
                self.aggregations.push(aggregation);
                Expr::column(context.partition.len() + self.aggregations.len() - 1, ty)
            }
            _ if context.partition.is_empty() => self.derived.total(aggregation(call, order))?,
            _ => self.derived.window(Windowing { argument_order: order, ..call })?,
        };
        Ok(Series::new(Named { name, value: value.into() }, Shape::Aggregated))
    }

    fn tie_breakers(&self, context: &Context) -> Result<Vec<Ordering>> {
        let mut columns: Vec<_> = self.scope.columns().into_iter().map(|it| it.value).collect();
        columns.retain(|column| !context.partition.contains(&column.expr));
        if columns.len() > MOST_TIE_BREAKERS {
            columns = vec![build::call("row", columns)?.into()];
        }
        let ascending = Direction { descending: false, nulls_last: true };
        Ok(columns.into_iter().map(|column| ascending.of(column.expr)).collect())
    }

    pub(super) fn window_or_over(
        &mut self,
        term: &Term,
        each: usize,
        context: &Context,
    ) -> Result<Series> {
        if matches!(context.extent, Extent::Rolling(_) | Extent::InsideRolling) {
            return Err(nested_in_rolling());
        }
        let context = &context.inside()?;
        match term.kind() {
            Kind::Window(window) => self.window(term, window, each, context),
            Kind::Over { order, reach } => self.over(term, order, reach.as_ref(), each, context),
            _ => unreachable!("the caller matched one of the two"),
        }
    }

    /// Resolves the keys of `term`. One over other columns than `term` stands for all of them.
    pub(super) fn sort_keys(
        &mut self,
        term: &Term,
        keys: &[Term],
        directions: &[Direction],
        each: usize,
        context: &Context,
    ) -> Result<Vec<(Series, Ordering)>> {
        let mut resolved = Vec::new();
        for (key, direction) in keys.iter().zip(directions) {
            for series in self.key(term, key, each, context)? {
                let ordering = direction.of(series.named.value.expr.clone());
                resolved.push((series, ordering));
            }
        }
        Ok(resolved)
    }

    fn key(
        &mut self,
        term: &Term,
        key: &Term,
        each: usize,
        context: &Context,
    ) -> Result<Vec<Series>> {
        match key.selection() == term.selection() {
            true => Ok(vec![self.term(key, each, context)?]),
            false => self.terms(std::slice::from_ref(key), context),
        }
    }

    fn window(
        &mut self,
        term: &Term,
        window: &Window,
        each: usize,
        context: &Context,
    ) -> Result<Series> {
        let (args, keys) = term.args().split_at(term.args().len() - window.order.len());
        let args = self.arguments(args, each, context)?;
        require_rows(&args)?;
        let keys = self.sort_keys(term, keys, &window.order, each, context)?;
        let rows = Rows::common(args.iter().chain(keys.iter().map(|(key, _)| key)))?;
        rows.require_copies()?;

        let name = args.first().map_or("literal", |arg| &arg.named.name).to_owned();
        let mut call = context.windowing(&window.function, args);
        if let ("lag" | "lead", [value, _, fill]) = (call.name.as_str(), &mut call.args[..]) {
            // SQL would round the fill to the column's type.
            let ty = build::common_type(&[value.clone(), fill.clone()])?;
            *value = build::cast(value.expr.clone(), &ty)?.into();
        }
        if let Some(kept) = rows.filter()? {
            // The rows that were filtered out see only each other, and are dropped later.
            let kept = vec![kept.into(), Expr::boolean(false).into()];
            call.partition.push(build::call("coalesce", kept)?);
        }
        call.order = keys.into_iter().map(|(_, ordering)| ordering).collect();
        if call.order.is_empty() || window.function == "row_number" {
            call.order.extend(rows.order.iter().chain(&context.order).cloned());
        }
        call.frame = window.reach.as_ref().map(|reach| self.frame(reach)).transpose()?;
        call.ignore_nulls = window.ignore_nulls;
        let value = self.derived.window(call)?.into();
        Ok(Series { named: Named { name, value }, shape: Shape::PerRow, rows })
    }

    fn over(
        &mut self,
        term: &Term,
        directions: &[Direction],
        reach: Option<&Reach>,
        each: usize,
        outer: &Context,
    ) -> Result<Series> {
        let (subject, keys) = (&term.args()[0], &term.args()[1..]);
        let (groups, keys) = keys.split_at(keys.len() - directions.len());
        let mut partition = outer.partition.clone();
        for group in groups {
            for key in self.key(term, group, each, outer)? {
                partition.push(key.aligned()?.value.expr);
            }
        }
        let keys = self.sort_keys(term, keys, directions, each, outer)?.into_iter();
        let keys = keys.map(|(key, ordering)| key.aligned().map(|_| ordering));
        let mut order = keys.collect::<Result<Vec<_>>>()?;
        let (subject, extent) = match (reach, order.as_slice()) {
            (None, _) => (subject.clone(), Extent::Partition),
            (Some(reach), [key]) => {
                let rolling = Box::new((key.clone(), self.frame(reach)?));
                (self.reduced(subject)?, Extent::Rolling(rolling))
            }
            _ => return Err(Error::plan("a rolling window needs one index column")),
        };
        let is_new = |key: &&Ordering| order.iter().all(|earlier| earlier.expr != key.expr);
        let inherited: Vec<_> = outer.order.iter().filter(is_new).cloned().collect();
        order.extend(inherited);
        let context = self.context(partition, order, extent);
        Ok(Series::new(self.term(&subject, each, &context)?.aligned()?, Shape::PerRow))
    }

    fn frame(&self, reach: &Reach) -> Result<FrameSpec> {
        let bound = |bound: &Option<(i8, Term)>, unbounded: Bound| -> Result<Bound> {
            let Some((sign, distance)) = bound else { return Ok(unbounded) };
            let mut distance = self.scope.scalars(std::slice::from_ref(distance), "a window")?;
            let distance =
                distance.pop().ok_or_else(|| Error::plan("a window needs a size"))?.value;
            Ok(match sign {
                ..0 => Bound::Preceding(distance),
                0 => Bound::CurrentRow,
                1.. => Bound::Following(distance),
            })
        };
        Ok(FrameSpec {
            units: if reach.by_value { Units::Range } else { Units::Rows },
            start: bound(&reach.start, Bound::UnboundedPreceding)?,
            end: bound(&reach.end, Bound::UnboundedFollowing)?,
            exclude: Exclude::NoOthers,
        })
    }
}

fn aggregation(call: Windowing, order: Vec<Ordering>) -> Aggregation {
    let Windowing { name, args, distinct, filter, .. } = call;
    Aggregation { name, args, distinct, filter, order }
}

/// Refuses `x.sum().sum()`, which would count the inner result once for each row.
fn require_rows(args: &[Series]) -> Result<()> {
    match args.iter().map(|arg| arg.shape).max() {
        Some(Shape::Aggregated) => {
            Err(Error::unsupported("an aggregate or window of an aggregate")
                .with_hint("Aggregate in one step, and use its result in the next."))
        }
        _ => Ok(()),
    }
}

fn nested_in_rolling() -> Error {
    Error::unsupported("an aggregate or a window inside a rolling aggregate")
        .with_hint("Compute it first, with with_columns.")
}
