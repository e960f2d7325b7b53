//! What is sure about which worker has which rows.

use everview_expr::Expr;

/// The key that rows were dealt by, if that is known. Each part of it lists the columns that hold
/// that part. A key with no parts puts all rows on the first worker.
#[derive(Clone)]
pub(super) struct Spread(Option<Vec<Vec<usize>>>);

impl Spread {
    pub const UNKNOWN: Self = Self(None);
    pub const FIRST: Self = Self(Some(Vec::new()));

    pub fn by(columns: &[usize]) -> Self {
        Self(Some(columns.iter().map(|&column| vec![column]).collect()))
    }

    pub fn parts(&self) -> Option<&[Vec<usize>]> {
        self.0.as_deref()
    }

    pub fn is_first(&self) -> bool {
        self.parts().is_some_and(<[_]>::is_empty)
    }

    /// Whether dealing by `key` would leave every row where it is.
    pub fn is_by(&self, key: &[Expr]) -> bool {
        let holds = |(part, expr): (&Vec<usize>, &Expr)| {
            expr.as_column().is_some_and(|column| part.contains(&column))
        };
        self.parts().is_some_and(|it| it.len() == key.len() && it.iter().zip(key).all(holds))
    }

    /// Whether rows that are identical in `columns` are on one worker.
    pub fn keeps_together(&self, columns: &[usize]) -> bool {
        let is_among = |part: &Vec<usize>| part.iter().any(|column| columns.contains(column));
        self.parts().is_some_and(|parts| parts.iter().all(is_among))
    }

    /// With `columns` in the place of each part's. It is unknown if some part is left with none.
    pub fn with(&self, columns: impl Fn(&[usize]) -> Vec<usize>) -> Self {
        let part = |part: &Vec<usize>| Some(columns(part)).filter(|it| !it.is_empty());
        Self(self.parts().and_then(|parts| parts.iter().map(part).collect()))
    }

    /// That of the same rows with other columns, each of which may copy one of the `sources`.
    pub fn through(&self, sources: &[Option<usize>]) -> Self {
        self.with(|part| {
            let copies_part = |&at: &usize| sources[at].is_some_and(|it| part.contains(&it));
            (0..sources.len()).filter(copies_part).collect()
        })
    }

    /// What holds of the rows of `all` together.
    pub fn common<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let both = |a: Self, b: Self| {
            let (a, b) = a.0.zip(b.0).filter(|(a, b)| a.len() == b.len())?;
            let shared = |(mut a, b): (Vec<usize>, Vec<usize>)| {
                a.retain(|column| b.contains(column));
                Some(a).filter(|a| !a.is_empty())
            };
            a.into_iter().zip(b).map(shared).collect()
        };
        all.cloned().reduce(|a, b| Self(both(a, b))).unwrap_or(Self::UNKNOWN)
    }
}
