//! Finds the rows whose output an edit can move.
//!
//! Between two edits lies a *stretch* of rows that are the same in both versions. Such a row keeps
//! its output if every border of its frame lies within the stretch, and whatever an unbounded frame
//! holds beyond those borders comes to the same in both versions. Once that is so for one row, it
//! is for all rows further in, so the rows that can move are found by galloping from either end.

use std::ops::Range;

use everview_expr::Result;

use super::Span;
use super::call::{Call, Function, Limit, Offset, Ranking, Total};
use super::edits::{Edit, Edited};
use super::evaluate::bucket;
use super::rows::{Rows, gallop};

pub(super) struct Versions<'k> {
    pub old: Rows<'k>,
    pub new: Rows<'k>,
}

/// Old ranks, and what to add to them for the new ones.
struct Stretch {
    start: i64,
    end: i64,
    shift: i64,
}

impl Versions<'_> {
    /// Adds the old rows of `partition` whose output leaves, and the new ones whose output arrives.
    pub fn spans(
        &mut self,
        calls: &[Call],
        partition: &Edited,
        leaving: &mut Vec<Span>,
        arriving: &mut Vec<Span>,
    ) -> Result<()> {
        let Edited { old, new, edits } = partition;
        (self.old.partition, self.new.partition) = (old.clone(), new.clone());
        let (mut old_ranks, mut new_ranks, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        let mut stretch = Stretch { start: old.start, end: old.end, shift: new.start - old.start };
        let last = Edit { removed: old.end..old.end, inserted: 0 };
        for (index, edit) in edits.iter().chain([&last]).enumerate() {
            let start = edit.removed.start + stretch.shift;
            old_ranks.push(edit.removed.clone());
            new_ranks.push(start..start + edit.inserted);
            if index < edits.len() && edit.removed != *old && self.is_unseen(edit, stretch.shift)? {
                continue;
            }
            stretch.end = edit.removed.start;
            for call in calls.iter().filter(|_| stretch.start < stretch.end) {
                self.moved(call, &stretch, &mut moved)?;
            }
            new_ranks
                .extend(moved.iter().map(|it| it.start + stretch.shift..it.end + stretch.shift));
            old_ranks.append(&mut moved);
            stretch.start = edit.removed.end;
            stretch.shift += edit.inserted - (edit.removed.end - edit.removed.start);
        }
        add_spans(old_ranks, old, leaving);
        add_spans(new_ranks, new, arriving);
        Ok(())
    }

    /// Whether `edit` only replaces rows with ones that look the same to every call.
    fn is_unseen(&mut self, edit: &Edit, shift: i64) -> Result<bool> {
        if edit.removed.end - edit.removed.start != edit.inserted {
            return Ok(false);
        }
        for rank in edit.removed.clone() {
            if !self.old.layout.look_alike(self.old.key(rank)?, self.new.key(rank + shift)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds the old ranks of the rows of `stretch` for which `call` may give another value.
    fn moved(&mut self, call: &Call, stretch: &Stretch, moved: &mut Vec<Range<i64>>) -> Result<()> {
        let &Stretch { start, end, shift } = stretch;
        let (old, new) = (self.old.partition.clone(), self.new.partition.clone());
        let is_first = start == old.start && start + shift == new.start;
        let is_last = end == old.end && end + shift == new.end;
        let is_resized = old.end - old.start != new.end - new.start;
        match call.function {
            _ if is_first && is_last => {}
            _ if call.varies => moved.push(start..end),
            Function::Ranking(Ranking::PercentRank | Ranking::CumeDist) if is_resized => {
                moved.push(start..end);
            }
            Function::Ranking(ranking) => {
                // Only its first and last peers reach beyond a stretch. The rest move as one.
                let head = self.old.peers(start)?.end.min(end);
                let tail = self.old.peers(end - 1)?.start.max(head);
                for ranks in [start..head, head..tail, tail..end] {
                    if !ranks.is_empty()
                        && ranking.number(&mut self.old, ranks.start)?
                            != ranking.number(&mut self.new, ranks.start + shift)?
                    {
                        moved.push(ranks);
                    }
                }
            }
            Function::Ntile(Offset::Constant(buckets)) => {
                let mut rank = start;
                while rank < end {
                    let (was, is) =
                        (bucket(&old, buckets, rank), bucket(&new, buckets, rank + shift));
                    let next = end.min(was.1).min(is.1 - shift);
                    moved.extend((was.0 != is.0).then_some(rank..next));
                    rank = next;
                }
            }
            _ => {
                let head = if is_first { 0 } else { self.disturbed(call, stretch, false)? };
                let is_done = is_last || head == end - start;
                let tail = if is_done { 0 } else { self.disturbed(call, stretch, true)? };
                moved.extend([start..start + head, end - tail..end]);
            }
        }
        Ok(())
    }

    /// How many rows at the start of `stretch`, or `at_end`, can feel what lies beyond.
    fn disturbed(&mut self, call: &Call, stretch: &Stretch, at_end: bool) -> Result<i64> {
        let &Stretch { start, end, shift } = stretch;
        let inwards = |rows: i64| if at_end { end - rows } else { start + rows };
        let depth = match if at_end { call.frame.end } else { call.frame.start } {
            Limit::Unbounded => {
                search(end - start + 1, |rows| self.agrees(call, stretch, inwards(rows), at_end))?
            }
            _ => 0,
        };
        if depth > end - start {
            return Ok(end - start);
        }
        let border = inwards(depth);
        let is_within = |reach: i64| if at_end { reach <= border } else { reach >= border };
        let more = search(end - start - depth, |rows| {
            let rank = inwards(depth + rows) - i64::from(at_end);
            Ok(is_within(call.frame.reach(&mut self.old, rank, at_end)?)
                && is_within(call.frame.reach(&mut self.new, rank + shift, at_end)? - shift))
        })?;
        Ok(depth + more)
    }

    /// Whether the rows before `border`, or those from it on if `at_end`, do the same in both
    /// versions to any frame that holds them all.
    fn agrees(
        &mut self,
        call: &Call,
        stretch: &Stretch,
        border: i64,
        at_end: bool,
    ) -> Result<bool> {
        let beyond = |ranks: &Range<i64>, border| match at_end {
            true => border..ranks.end,
            false => ranks.start..border,
        };
        let old = beyond(&self.old.partition, border);
        let new = beyond(&self.new.partition, border + stretch.shift);
        Ok(match &call.function {
            Function::Aggregate(counted, total) => {
                let (old, new) =
                    (self.old.summary(*counted, old)?, self.new.summary(*counted, new)?);
                let ignores_count =
                    matches!(total, Total::Extreme(_) | Total::Linear { is_sum: true, .. });
                old.has_content_of(&new) && (ignores_count || old.count == new.count)
            }
            Function::Pick(pick) => match pick.nth {
                Offset::Constant(nth) if nth == 1 || pick.from_end == at_end => {
                    let was = pick.of(&mut self.old, &[old], nth)?;
                    (nth == 1 || was.is_some()) && was == pick.of(&mut self.new, &[new], nth)?
                }
                Offset::Constant(nth) => {
                    // Counting from the other side stops before it leaves the stretch.
                    let within = beyond(&(stretch.start..stretch.end), border);
                    self.old.summary(pick.among, within)?.count >= nth
                }
                Offset::PerRow(_) => false,
            },
            _ => false,
        })
    }
}

/// [`gallop`], for a test that can fail.
fn search(len: i64, mut holds: impl FnMut(i64) -> Result<bool>) -> Result<i64> {
    let mut failure = None;
    let found = gallop(len, |at| holds(at).map_err(|error| failure = Some(error)).unwrap_or(true));
    failure.map_or(Ok(found), Err)
}

/// Adds the union of `ranks` to `spans`.
fn add_spans(mut ranks: Vec<Range<i64>>, partition: &Range<i64>, spans: &mut Vec<Span>) {
    ranks.retain(|ranks| !ranks.is_empty());
    ranks.sort_by_key(|ranks| ranks.start);
    ranks.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    spans.extend(ranks.into_iter().map(|ranks| Span { ranks, partition: partition.clone() }));
}
