//! Constant rows. They arrive in the backfill and never change.

use everview_expr::{Result, Type, Value, array_of};
use everview_store::Batch;

use crate::operator::{Fill, Operator, State, Step};
use crate::stream::Stream;

pub(crate) struct Values(Batch);

impl Values {
    pub fn new(types: &[Type], rows: &[Vec<Value>]) -> Self {
        let column = |(index, ty): (usize, &Type)| {
            array_of(ty, &rows.iter().map(|row| row[index].clone()).collect::<Vec<_>>())
        };
        Self(Batch::ones(types.iter().enumerate().map(column).collect(), rows.len()))
    }
}

impl Operator for Values {
    fn step<'a>(
        &'a self,
        _: &Step<'a, '_>,
        _: &mut State,
        _: Vec<Stream<'a>>,
    ) -> Result<Stream<'a>> {
        Ok(Stream::default())
    }

    fn fill<'a>(&'a self, _: &mut dyn Fill<'a>, _: &mut State) -> Result<Stream<'a>> {
        Ok(self.0.clone().into())
    }
}
