//! `UNION ALL`: `Δout = Δin₁ + … + Δinₙ`. No state.

use everview_expr::Result;

use crate::operator::{Fill, Operator, State, Step};
use crate::stream::Stream;

pub(crate) struct Union {
    inputs: usize,
}

impl Union {
    pub fn new(inputs: usize) -> Self {
        Self { inputs }
    }
}

impl Operator for Union {
    fn step<'a>(
        &'a self,
        _: &Step<'a, '_>,
        _: &mut State,
        changes: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        Ok(Stream::chain(changes))
    }

    fn fill<'a>(&'a self, fill: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        Ok(Stream::chain((0..self.inputs).map(|port| fill.input(port)).collect::<Result<_>>()?))
    }
}
