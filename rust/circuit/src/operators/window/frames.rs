//! Which ranks a row's frame holds.

use std::ops::Range;

use everview_expr::Result;
use everview_plan::Exclude;

use super::call::{Frame, Limit, Offset};
use super::layout::integer;
use super::rows::{Rows, is_up_to};

impl Offset {
    /// Its value at the row `rank`, unless that is NULL.
    pub fn at(self, rows: &mut Rows, rank: i64) -> Result<Option<i64>> {
        Ok(match self {
            Self::Constant(offset) => Some(offset),
            Self::PerRow(slot) => {
                slot.present(rows.value(rank, slot)?).map(|it| integer(it) as i64)
            }
        })
    }
}

impl Limit {
    /// The first rank of the frame of the row `rank` or, if `is_end`, the first rank after it.
    fn at(self, rows: &mut Rows, rank: i64, is_end: bool) -> Result<i64> {
        let Range { start, end } = rows.partition;
        let side = |ranks: Range<i64>| if is_end { ranks.end } else { ranks.start };
        let moved = |from: i64, offset: Option<i64>| {
            (from + i64::from(is_end)).saturating_add(offset.unwrap_or(0))
        };
        Ok(match self {
            Self::Unbounded => side(start..end),
            Self::Rows(offset) => moved(rank, offset.at(rows, rank)?).clamp(start, end),
            Self::Peers => side(rows.peers(rank)?),
            Self::Groups(offset, groups) => {
                match moved(rows.ordinal(groups, rank + 1)? - 1, offset.at(rows, rank)?) {
                    group if group <= rows.ordinal(groups, start)? => start,
                    group if group >= rows.ordinal(groups, end)? => end,
                    group => rows.rank_of(groups, group)?,
                }
            }
            Self::Value { bound, .. } => {
                let key = rows.key(rank)?;
                let (partition, bound) = (rows.layout.partition(key), rows.layout.read(key, bound));
                rows.seek(rank, |key| match key.strip_prefix(partition) {
                    Some(order) if is_end => is_up_to(order, bound),
                    Some(order) => order < bound,
                    None => key < partition,
                })?
            }
        })
    }
}

impl Frame {
    /// The frame of the row `rank`: the parts before, among and after what is excluded.
    pub fn parts(&self, rows: &mut Rows, rank: i64) -> Result<[Range<i64>; 3]> {
        let start = self.start.at(rows, rank, false)?;
        let end = self.end.at(rows, rank, true)?.max(start);
        let excluded = match self.exclude {
            Exclude::NoOthers => end..end,
            Exclude::CurrentRow => rank..rank + 1,
            Exclude::Group | Exclude::Ties => rows.peers(rank)?,
        };
        let own = rank..rank + i64::from(self.exclude == Exclude::Ties);
        let parts = [start..excluded.start, own, excluded.end..end];
        Ok(parts.map(|part| part.start.clamp(start, end)..part.end.clamp(start, end)))
    }

    /// The lowest or, if `is_end`, the highest rank at which this frame has a border, other than
    /// one of the partition. No row further in has a border further out.
    pub fn reach(&self, rows: &mut Rows, rank: i64, is_end: bool) -> Result<i64> {
        let peers = matches!(self.exclude, Exclude::Group | Exclude::Ties).then_some(Limit::Peers);
        let mut furthest = rank + i64::from(is_end);
        for limit in [self.start, self.end].into_iter().chain(peers) {
            let border = match limit {
                Limit::Unbounded => continue,
                Limit::Value { reach, .. } => Limit::Value { bound: reach, reach },
                limit => limit,
            };
            let border = border.at(rows, rank, is_end)?;
            furthest = if is_end { furthest.max(border) } else { furthest.min(border) };
        }
        Ok(furthest)
    }
}
