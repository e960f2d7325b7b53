//! An ordered bag of keys that answers "which key is at this rank?" in logarithmic time.
//!
//! It is the sum of a few runs of geometrically growing size. A newer run may cancel keys of an
//! older one, but no key's total is negative. Ranks come from cumulative weights, so cancelled keys
//! cost nothing to pass, however many there are.

use std::sync::Arc;

use everview_expr::{Error, Result};

use crate::Run;

/// A persistent, ordered bag of byte strings.
#[derive(Clone, Default)]
pub struct Trace {
    runs: Vec<Arc<Run>>,
}

impl Trace {
    /// Adds a change, which retracts only keys that are here.
    pub fn add(&mut self, change: impl Into<Arc<Run>>) -> Result<()> {
        let mut run = change.into();
        while let Some(last) = self.runs.pop_if(|last| last.len() <= 2 * run.len()) {
            run = Arc::new(last.merge(&run)?);
        }
        if !run.is_empty() {
            self.runs.push(run);
        }
        Ok(())
    }

    /// The keys that start with `prefix`.
    pub fn with_prefix(&self, prefix: &[u8]) -> Range<'_> {
        let span = |run| {
            let (start, end) = Run::with_prefix(run, prefix);
            (start < end).then_some(Span { run, start, end })
        };
        Range(self.runs.iter().filter_map(|run| span(run)).collect())
    }

    /// The number of keys, counting copies.
    pub fn weight(&self) -> i64 {
        self.runs.iter().map(|run| run.weight_between(0, run.len())).fold(0, i64::wrapping_add)
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.runs.iter().map(|run| run.bytes()).sum()
    }
}

#[derive(Clone, Copy)]
struct Span<'a> {
    run: &'a Run,
    start: usize,
    end: usize,
}

impl Span<'_> {
    fn seek(&self, before: impl Fn(&[u8]) -> bool) -> usize {
        self.run.seek(self.start, self.end, before)
    }
}

/// The keys of a trace between two bounds. Ranks count copies, from 0 at its first key.
#[derive(Clone)]
pub struct Range<'a>(Vec<Span<'a>>);

impl<'a> Range<'a> {
    /// The number of keys, counting copies.
    pub fn weight(&self) -> i64 {
        let weights = self.0.iter().map(|span| span.run.weight_between(span.start, span.end));
        weights.fold(0, i64::wrapping_add)
    }

    /// The number of keys for which `before` holds; it holds up to some key and not after.
    pub fn rank(&self, before: impl Fn(&[u8]) -> bool) -> i64 {
        let weights =
            self.0.iter().map(|span| span.run.weight_between(span.start, span.seek(&before)));
        weights.fold(0, i64::wrapping_add)
    }

    /// The key at `rank`, which is below [`weight`](Self::weight).
    pub fn select(&self, rank: i64) -> Result<&'a [u8]> {
        Ok(self.starting_at(rank)?.0)
    }

    /// The key at `rank`, the rank of its first copy, and the spans from that key on.
    fn starting_at(&self, rank: i64) -> Result<(&'a [u8], i64, Vec<Span<'a>>)> {
        /// Most weights are 1, so the first rounds guess by proportion. The others bisect.
        const GUESSES: usize = 6;
        let (mut spans, mut splits) = (self.0.clone(), vec![(0, 0); self.0.len()]);
        let (mut low, mut high) = (0, self.weight());
        // Each round splits the widest span at a pivot, and narrows all to the same side of it.
        for round in 0.. {
            let widest = (0..spans.len()).max_by_key(|&i| spans[i].end - spans[i].start);
            let Some(widest) = widest.filter(|_| (low..high).contains(&rank)) else { break };
            let Span { run, start, end } = spans[widest];
            let share =
                if round < GUESSES { (rank - low) as f64 / (high - low) as f64 } else { 0.5 };
            let middle = (start + (share * (end - start) as f64).round() as usize).min(end - 1);
            let (pivot, mut before, mut through) = (run.key(middle), low, low);
            for (i, (span, split)) in spans.iter().zip(&mut splits).enumerate() {
                let first = if i == widest { middle } else { span.seek(|key| key < pivot) };
                *split =
                    (first, first + usize::from(first < span.end && span.run.key(first) == pivot));
                before = before.wrapping_add(span.run.weight_between(span.start, split.0));
                through = through.wrapping_add(span.run.weight_between(span.start, split.1));
            }
            let pairs = spans.iter_mut().zip(&splits);
            if rank < before {
                high = before;
                pairs.for_each(|(span, split)| span.end = split.0);
            } else if rank >= through {
                low = through;
                pairs.for_each(|(span, split)| span.start = split.1);
            } else {
                for ((span, split), whole) in pairs.zip(&self.0) {
                    (span.start, span.end) = (split.0, whole.end);
                }
                return Ok((pivot, before, spans));
            }
        }
        Err(Error::internal("a rank is past the end of its range"))
    }

    /// Passes `visit` the keys at the ranks `start..end`, in order, each with its number of copies
    /// among those ranks.
    pub fn each(&self, start: i64, end: i64, visit: &mut dyn FnMut(&'a [u8], i64)) -> Result<()> {
        /// After this many cancelled keys in a row, it is cheaper to select the next live one.
        const PATIENCE: usize = 16;
        let (mut rank, end) = (start, end.min(self.weight()));
        while rank < end {
            let (_, mut passed, mut spans) = self.starting_at(rank)?;
            let mut cancelled = 0;
            while rank < end && cancelled < PATIENCE {
                spans.retain(|span| span.start < span.end);
                let Some(key) = spans.iter().map(|span| span.run.key(span.start)).min() else {
                    return Err(Error::internal("an ordered index ended early"));
                };
                for span in spans.iter_mut().filter(|span| span.run.key(span.start) == key) {
                    passed = passed.wrapping_add(span.run.weight(span.start));
                    span.start += 1;
                }
                cancelled += 1;
                if passed > rank {
                    visit(key, passed.min(end) - rank);
                    (rank, cancelled) = (passed, 0);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Keys, Workers};

    #[test]
    fn ranks_follow_a_sorted_list_through_cancellations() {
        let (mut trace, mut model) = (Trace::default(), Vec::<[u8; 2]>::new());
        for step in 0..600_usize {
            let (mut keys, mut weights) = (Keys::default(), Vec::new());
            for i in 0..if step == 0 { 500 } else { 1 + step % 3 } {
                let leaves = step % 4 != 0 && !model.is_empty();
                let key = match leaves {
                    true => model.remove(step / 300 * (step * 7 % model.len())),
                    false => [(i % 2) as u8, (step * 31 + i * 17) as u8],
                };
                model.extend((!leaves).then_some(key));
                model.sort();
                keys.push(&key);
                weights.push(if leaves { -1 } else { 1 });
            }
            trace.add(Run::sorted(&keys, &weights, Workers::ONE).unwrap()).unwrap();

            let expected: Vec<_> = model.iter().filter(|key| key[0] == 0).collect();
            let range = trace.with_prefix(&[0]);
            assert_eq!(range.weight(), expected.len() as i64);
            for (rank, key) in expected.iter().enumerate().step_by(7) {
                assert_eq!(range.select(rank as i64).unwrap(), &key[..]);
            }
            let mut seen = Vec::new();
            range.each(3, 90, &mut |key, n| seen.extend(vec![key; n as usize])).unwrap();
            assert!(seen.into_iter().eq(expected.iter().take(90).skip(3).map(|key| &key[..])));
        }
    }
}
