//! The classes of columns that a join's equalities make interchangeable.

use std::collections::BTreeMap;

use everview_expr::{Comparison, Expr};

use crate::condition::Equality;

/// Sets of numbers, each named by its least member.
#[derive(Default)]
pub(crate) struct Classes(BTreeMap<usize, usize>);

impl Classes {
    pub fn least(&self, mut member: usize) -> usize {
        while let Some(&lesser) = self.0.get(&member) {
            member = lesser;
        }
        member
    }

    pub fn unite(&mut self, (a, b): (usize, usize)) {
        let (a, b) = (self.least(a), self.least(b));
        if a != b {
            self.0.insert(a.max(b), a.min(b));
        }
    }

    /// The classes of more than one member, each in ascending order, by their names.
    pub fn members(&self) -> BTreeMap<usize, Vec<usize>> {
        let mut classes = BTreeMap::new();
        for &member in self.0.keys() {
            let least = self.least(member);
            classes.entry(least).or_insert_with(|| vec![least]).push(member);
        }
        classes
    }
}

/// The columns of `a = b`, if one can stand for the other wherever that is true.
pub(crate) fn equated_columns(condition: &Expr) -> Option<(usize, usize)> {
    let equality = Equality::of(condition, |_, _| true)?;
    let columns = (equality.left.as_column()?, equality.right.as_column()?);
    (equality.comparison == Comparison::Eq && equality.is_exact()).then_some(columns)
}
