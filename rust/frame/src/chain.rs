//! A run of `with_columns` calls on a wide frame, each at the cost of the columns that it names.
//!
//! A step of a plan lists all its columns, so a step for each call would take the square of the
//! run's length. The calls are merged as the canonical form would merge them, and become one step
//! when the frame is needed.

use std::collections::{BTreeSet, HashSet};
use std::ops::Deref;
use std::sync::OnceLock;

use everview_expr::{Expr, Field, Result};
use everview_plan::{Plan, SortKey, builder};

use crate::frame::require_distinct_names;
use crate::scope::{Named, Scope};
use crate::term::Kind;
use crate::{Frame, Term};

/// A frame with fewer columns is as quick to copy.
const WIDE: usize = 32;

/// The frame that a chain of calls has reached.
pub struct Chain {
    frame: OnceLock<Frame>,
    /// There is one unless `frame` was given.
    step: Option<Step>,
}

/// Columns and sort keys over those of `input`. It is cheap to clone.
#[derive(Clone)]
struct Step {
    input: Plan,
    columns: imbl::Vector<Named>,
    /// By lowercase name.
    positions: imbl::HashMap<String, usize>,
    order: Vec<(Expr, SortKey)>,
}

impl From<Frame> for Chain {
    fn from(frame: Frame) -> Self {
        Self { frame: frame.into(), step: None }
    }
}

impl Deref for Chain {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        self.frame.get_or_init(|| {
            let Step { input, columns, order, .. } = self.step.clone().expect("it has no frame");
            Frame::ordered(input, columns.into_iter().collect(), order).expect("it was checked")
        })
    }
}

impl Chain {
    /// As [`Frame::with_columns`], which is left all that is unusual, and the wording of errors.
    pub fn with_columns(&self, terms: &[Term]) -> Result<Self> {
        let merged = || {
            let names = names_read_by_row(terms)?;
            self.step.clone().or_else(|| Step::over(self))?.followed_by(terms, &names)
        };
        match merged() {
            Some(step) => Ok(Self { frame: OnceLock::new(), step: Some(step) }),
            None => Frame::with_columns(self, terms).map(Self::from),
        }
    }
}

impl Step {
    fn over(frame: &Frame) -> Option<Self> {
        let Frame(query) = frame;
        (query.names.len() >= WIDE).then(|| Self {
            input: query.plan.clone(),
            columns: frame.scope().columns().into(),
            positions: query.names.iter().map(|name| name.to_lowercase()).zip(0_usize..).collect(),
            order: query.order.iter().map(|key| (query.plan.column(key.column), *key)).collect(),
        })
    }

    /// `terms` read the columns `names`.
    fn followed_by(mut self, terms: &[Term], names: &BTreeSet<String>) -> Option<Self> {
        let (mut fields, mut definitions) = (Vec::new(), Vec::new());
        for name in names {
            let Named { name, value } = &self.columns[*self.positions.get(name)?];
            fields.push(Field::new(name, value.ty().clone()));
            definitions.push(Some(value.expr.clone()).filter(builder::is_small)?);
        }
        let added = Scope::of_fields(fields).scalars(terms, "a merged step").ok()?;
        require_distinct_names(&added).ok()?;
        for Named { name, value } in added {
            let key = name.to_lowercase();
            let column = Named { name, value: value.expr.substitute(&definitions).into() };
            match self.positions.get(&key).copied() {
                Some(position) => _ = self.columns.set(position, column),
                None => {
                    self.positions.insert(key, self.columns.len());
                    self.columns.push_back(column);
                }
            }
        }
        self.input.require_room_for(self.columns.len() + self.order.len()).ok()?;
        Some(self)
    }
}

/// The lowercase names that `terms` read, unless they need other rows or the list of all columns.
fn names_read_by_row(terms: &[Term]) -> Option<BTreeSet<String>> {
    let (mut names, mut seen, mut open) = (BTreeSet::new(), HashSet::new(), Vec::from_iter(terms));
    while let Some(term) = open.pop() {
        use Kind::*;
        match term.kind() {
            Column(name) => _ = names.insert(name.to_lowercase()),
            Each | Sql(_) | Aggregate(_) | Filter | SortBy(_) | Unique => return None,
            Window(_) | Over { .. } => return None,
            _ if seen.insert(term.address()) => open.extend(term.args()),
            _ => {}
        }
    }
    Some(names)
}
