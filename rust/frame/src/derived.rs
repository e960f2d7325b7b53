//! The columns that a row gets from other rows: windows, and aggregates over the whole frame.
//!
//! They follow the frame's own columns, in the order in which they were asked for. Neighbours that
//! do not read each other form one layer, which is one call of the builder, as a SQL `SELECT` is.

use everview_expr::{Expr, Operand, Result, Type};
use everview_plan::Plan;
use everview_plan::builder::{self, Aggregation, How, Ordering, Windowing};

enum Layer {
    Windows(Vec<Windowing>),
    /// A join and not a window, so that a filter on a total moves only the rows that cross it.
    Totals(Vec<Aggregation>),
}

pub(crate) struct Derived {
    layers: Vec<Layer>,
    /// The position of the last layer's first column.
    layer_start: usize,
    width: usize,
}

impl Derived {
    pub fn after(width: usize) -> Self {
        Self { layers: Vec::new(), layer_start: width, width }
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    pub fn window(&mut self, call: Windowing) -> Result<Expr> {
        let ty = builder::window_type(&call)?;
        let keys = call.order.iter().chain(&call.argument_order);
        let fits =
            self.fits_last_layer(&call.args, keys, call.partition.iter().chain(&call.filter));
        match self.layers.last_mut() {
            Some(Layer::Windows(calls)) if fits => calls.push(call),
            _ => self.begin(Layer::Windows(vec![call])),
        }
        Ok(self.next_column(ty))
    }

    pub fn total(&mut self, call: Aggregation) -> Result<Expr> {
        let ty = builder::aggregate_type(&call)?;
        let fits = self.fits_last_layer(&call.args, call.order.iter(), call.filter.iter());
        match self.layers.last_mut() {
            Some(Layer::Totals(calls)) if fits => calls.push(call),
            _ => self.begin(Layer::Totals(vec![call])),
        }
        Ok(self.next_column(ty))
    }

    /// The rows of `input`, each followed by its derived columns.
    pub fn appended_to(self, input: Plan) -> Result<Plan> {
        self.layers.into_iter().try_fold(input, |plan, layer| match layer {
            Layer::Windows(calls) => builder::windows(plan, calls),
            Layer::Totals(calls) => {
                let totals = builder::aggregate(plan.clone(), Vec::new(), calls)?;
                builder::join(How::Inner, plan, totals, Expr::boolean(true))
            }
        })
    }

    fn fits_last_layer<'a>(
        &self,
        args: &'a [Operand],
        keys: impl Iterator<Item = &'a Ordering>,
        others: impl Iterator<Item = &'a Expr>,
    ) -> bool {
        let exprs = args.iter().map(|arg| &arg.expr).chain(keys.map(|key| &key.expr));
        Expr::columns_of(exprs.chain(others)).last().is_none_or(|&last| last < self.layer_start)
    }

    fn begin(&mut self, layer: Layer) {
        self.layers.push(layer);
        self.layer_start = self.width;
    }

    fn next_column(&mut self, ty: Type) -> Expr {
        self.width += 1;
        Expr::column(self.width - 1, ty)
    }
}
