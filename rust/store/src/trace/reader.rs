//! Reads a trace by rank, in whichever form each of its runs is.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ops::Deref;
use std::sync::Arc;

use bumpalo::Bump;
use everview_expr::{Error, Result, cancel};

use crate::Run;
use crate::storage::piece::{Form, Held};
use crate::trace::StoredRun;
use crate::trace::paged_run::PagedRun;

/// One thread's view of a trace. The keys that it gives from files are held until it is dropped.
pub struct TraceReader<'t> {
    runs: Vec<OpenRun<'t>>,
    copies: Bump,
}

enum OpenRun<'t> {
    /// With the end of the last range that was found, as groups tend to be read in order.
    Memory(Held<'t, Arc<Run>>, Cell<usize>),
    Pages(Box<PagedRun>),
}

impl<'t> TraceReader<'t> {
    pub(crate) fn new(runs: &'t [Arc<StoredRun>]) -> Self {
        let open = |run: &'t Arc<StoredRun>| match run.piece.form() {
            Form::Memory(held) => OpenRun::Memory(held, Cell::new(0)),
            Form::Pages(extent) => {
                OpenRun::Pages(PagedRun::new(extent, run.len, run.weight).into())
            }
        };
        Self { runs: runs.iter().map(open).collect(), copies: Bump::new() }
    }

    /// A range of no keys.
    pub fn nothing(&self) -> Range<'_> {
        Range { spans: Vec::new(), weight: 0, copies: &self.copies }
    }

    /// The keys that start with `prefix`.
    pub fn with_prefix(&self, prefix: &[u8]) -> Result<Range<'_>> {
        cancel::check_after(1)?;
        let (mut spans, mut weight) = (Vec::with_capacity(self.runs.len()), 0_i64);
        for run in &self.runs {
            let (run, (start, end)) = match run {
                OpenRun::Memory(run, last_end) => {
                    let (start, end) = run.with_prefix(prefix, last_end.get());
                    last_end.set(end);
                    (Source::Memory(run), (start, end))
                }
                OpenRun::Pages(run) => (Source::Pages(run), run.with_prefix(prefix)?),
            };
            if start < end {
                let span = Span { run, start, end, before: run.weight_before(start)? };
                weight = weight.wrapping_add(span.weight_up_to(end)?);
                spans.push(span);
            }
        }
        Ok(Range { spans, weight, copies: &self.copies })
    }
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Memory(&'a Run),
    Pages(&'a PagedRun),
}

/// A key, where it lies.
enum Key<'a> {
    Memory(&'a [u8]),
    Leaf(Arc<Run>, usize),
}

impl Deref for Key<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Memory(key) => key,
            Self::Leaf(leaf, position) => leaf.key(*position),
        }
    }
}

impl<'a> Source<'a> {
    #[inline(always)]
    fn key(self, position: usize) -> Result<Key<'a>> {
        match self {
            Self::Memory(run) => Ok(Key::Memory(run.key(position))),
            Self::Pages(run) => run.leaf(position).map(|(leaf, at)| Key::Leaf(leaf, at)),
        }
    }

    #[inline(always)]
    fn weight_before(self, position: usize) -> Result<i64> {
        match self {
            Self::Memory(run) => Ok(run.cumulative[position]),
            Self::Pages(run) => run.weight_before(position),
        }
    }
}

#[derive(Clone, Copy)]
struct Span<'a> {
    run: Source<'a>,
    start: usize,
    end: usize,
    /// The run's weight before `start`.
    before: i64,
}

impl Span<'_> {
    #[inline]
    fn seek(&self, before: impl Fn(&[u8]) -> bool) -> Result<usize> {
        match self.run {
            Source::Memory(run) => Ok(run.seek(self.start, self.end, before)),
            Source::Pages(run) => run.seek(self.start, self.end, &before),
        }
    }

    #[inline(always)]
    fn weight_up_to(&self, position: usize) -> Result<i64> {
        match position == self.start {
            true => Ok(0),
            false => Ok(self.run.weight_before(position)?.wrapping_sub(self.before)),
        }
    }

    /// Makes it start at `position`, and gives the weight that it passed.
    #[inline(always)]
    fn advance_to(&mut self, position: usize) -> Result<i64> {
        let passed = self.weight_up_to(position)?;
        (self.start, self.before) = (position, self.before.wrapping_add(passed));
        Ok(passed)
    }
}

/// The keys of a trace between two bounds. Ranks count copies, from 0 at its first key.
#[derive(Clone)]
pub struct Range<'a> {
    spans: Vec<Span<'a>>,
    weight: i64,
    copies: &'a Bump,
}

impl<'a> Range<'a> {
    /// The number of keys, counting copies.
    pub fn weight(&self) -> i64 {
        self.weight
    }

    /// The number of keys for which `before` holds; it holds up to some key and not after.
    pub fn rank(&self, before: impl Fn(&[u8]) -> bool) -> Result<i64> {
        self.spans.iter().try_fold(0, |rank: i64, span| {
            Ok(rank.wrapping_add(span.weight_up_to(span.seek(&before)?)?))
        })
    }

    /// The key at `rank`, which is below [`weight`](Self::weight).
    pub fn select(&self, rank: i64) -> Result<&'a [u8]> {
        let is_at_an_end = self.weight > 0 && (rank == 0 || rank == self.weight - 1);
        let outermost = if is_at_an_end { self.outermost(rank > 0)? } else { None };
        Ok(self.lasting(outermost.map_or_else(|| self.starting_at(rank).map(|it| it.0), Ok)?))
    }

    /// The least key of any run, or the greatest, unless it has been cancelled. It takes no search.
    fn outermost(&self, is_greatest: bool) -> Result<Option<Key<'a>>> {
        let (mut outermost, mut copies) = (None::<Key>, 0_i64);
        for Span { run, start, end, .. } in &self.spans {
            let position = if is_greatest { end - 1 } else { *start };
            let key = run.key(position)?;
            let weight =
                run.weight_before(position + 1)?.wrapping_sub(run.weight_before(position)?);
            match outermost.as_deref().map(|known| (*key).cmp(known)) {
                Some(Ordering::Equal) => copies = copies.wrapping_add(weight),
                Some(order) if order.is_gt() != is_greatest => {}
                _ => (outermost, copies) = (Some(key), weight),
            }
        }
        Ok(outermost.filter(|_| copies > 0))
    }

    #[inline(always)]
    fn lasting(&self, key: Key<'a>) -> &'a [u8] {
        match key {
            Key::Memory(key) => key,
            paged => self.copies.alloc_slice_copy(&paged),
        }
    }

    /// The key at `rank`, the rank of its first copy, and the spans from that key on.
    fn starting_at(&self, rank: i64) -> Result<(Key<'a>, i64, Vec<Span<'a>>)> {
        /// Most weights are 1, so the first rounds guess by proportion. The others bisect.
        const GUESSES: usize = 6;
        let (mut spans, mut splits) = (self.spans.clone(), vec![(0, 0); self.spans.len()]);
        let (mut low, mut high) = (0, self.weight);
        // Each round splits the widest span at a pivot, and narrows all to the same side of it.
        for round in 0.. {
            let widest = (0..spans.len()).max_by_key(|&i| spans[i].end - spans[i].start);
            let Some(widest) = widest.filter(|_| (low..high).contains(&rank)) else { break };
            let Span { run, start, end, .. } = spans[widest];
            let share =
                if round < GUESSES { (rank - low) as f64 / (high - low) as f64 } else { 0.5 };
            let middle = (start + (share * (end - start) as f64).round() as usize).min(end - 1);
            let (held, mut before, mut through) = (run.key(middle)?, low, low);
            let pivot = &*held;
            for (i, (span, split)) in spans.iter().zip(&mut splits).enumerate() {
                let first = if i == widest { middle } else { span.seek(|key| key < pivot)? };
                let has_pivot = first < span.end && *span.run.key(first)? == *pivot;
                *split = (first, first + usize::from(has_pivot));
                before = before.wrapping_add(span.weight_up_to(split.0)?);
                through = through.wrapping_add(span.weight_up_to(split.1)?);
            }
            let mut pairs = spans.iter_mut().zip(&splits);
            if rank < before {
                high = before;
                pairs.for_each(|(span, split)| span.end = split.0);
            } else if rank >= through {
                low = through;
                pairs.try_for_each(|(span, split)| span.advance_to(split.1).map(drop))?;
            } else {
                for ((span, split), whole) in pairs.zip(&self.spans) {
                    span.advance_to(split.0)?;
                    span.end = whole.end;
                }
                return Ok((held, before, spans));
            }
        }
        Err(Error::internal("a rank is past the end of its range"))
    }

    /// Passes `visit` the keys at the ranks `start..end`, in order, each with its number of copies
    /// among those ranks.
    pub fn each(&self, start: i64, end: i64, visit: &mut dyn FnMut(&'a [u8], i64)) -> Result<()> {
        /// After this many cancelled keys in a row, it is cheaper to select the next live one.
        const PATIENCE: usize = 16;
        let (mut rank, end) = (start, end.min(self.weight));
        while rank < end {
            let (_, mut passed, mut spans) = self.starting_at(rank)?;
            let mut cancelled = 0;
            while rank < end && cancelled < PATIENCE {
                cancel::check_at(rank as usize)?;
                spans.retain(|span| span.start < span.end);
                let Some((first, others)) = spans.split_first() else {
                    return Err(Error::internal("an ordered index ended early"));
                };
                let (mut least, mut holder) = (first.run.key(first.start)?, 0);
                for (at, span) in (1..).zip(others) {
                    let key = span.run.key(span.start)?;
                    if *key < *least {
                        (least, holder) = (key, at);
                    }
                }
                for (at, span) in spans[holder..].iter_mut().enumerate() {
                    if at == 0 || *span.run.key(span.start)? == *least {
                        passed = passed.wrapping_add(span.advance_to(span.start + 1)?);
                    }
                }
                cancelled += 1;
                if passed > rank {
                    visit(self.lasting(least), passed.min(end) - rank);
                    (rank, cancelled) = (passed, 0);
                }
            }
        }
        Ok(())
    }
}
