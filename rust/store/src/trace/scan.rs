//! Reads several runs as one, from the first key to the last, in whichever form each is.

use std::sync::Arc;

use everview_expr::{Result, cancel};

use crate::storage::piece::Form;
use crate::trace::paged_run::leaves;
use crate::{BATCH_ROWS, Run, add_weights};

/// Goes through one run, a block of keys at a time.
struct Scan<'a> {
    blocks: Box<dyn Iterator<Item = Result<Arc<Run>>> + 'a>,
    block: Arc<Run>,
    position: usize,
}

impl<'a> Scan<'a> {
    fn of(run: &'a Form<Arc<Run>>) -> Result<Self> {
        let blocks: Box<dyn Iterator<Item = _>> = match run {
            Form::Memory(run) => Box::new([Ok(Arc::clone(run))].into_iter()),
            Form::Pages(extent) => Box::new(leaves(extent)?.map(|leaf| leaf.map(Arc::new))),
        };
        let mut scan = Self { blocks, block: Arc::new(Run::with_capacity(0, 0)), position: 0 };
        scan.refill().map(|()| scan)
    }

    fn key(&self) -> Option<&[u8]> {
        (self.position < self.block.len()).then(|| self.block.key(self.position))
    }

    /// Gives the weight of the key at hand, and moves on.
    fn advance(&mut self) -> Result<i64> {
        let weight = self.block.weight(self.position);
        self.position += 1;
        self.refill().map(|()| weight)
    }

    fn refill(&mut self) -> Result<()> {
        if self.position == self.block.len()
            && let Some(block) = self.blocks.next()
        {
            (self.block, self.position) = (block?, 0);
        }
        Ok(())
    }
}

/// Passes `visit` each key of the few `runs` in order, with the sum of its weights.
pub(crate) fn each_merged(
    runs: &[Form<Arc<Run>>],
    mut visit: impl FnMut(&[u8], i64) -> Result<()>,
) -> Result<()> {
    let mut scans: Vec<Scan> = runs.iter().map(Scan::of).collect::<Result<_>>()?;
    let (mut key, mut holders) = (Vec::new(), Vec::new());
    for merged in 1_usize.. {
        if merged % BATCH_ROWS == 0 {
            cancel::check()?;
        }
        let mut least: Option<&[u8]> = None;
        for (index, scan) in scans.iter().enumerate() {
            let Some(here) = scan.key() else { continue };
            let order = least.map_or(std::cmp::Ordering::Less, |least| here.cmp(least));
            if order.is_lt() {
                least = Some(here);
                holders.clear();
            }
            holders.extend(order.is_le().then_some(index));
        }
        let Some(least) = least else { break };
        least.clone_into(&mut key);
        let mut weights = holders.iter().map(|&index| scans[index].advance());
        visit(&key, weights.try_fold(0, |sum, weight| add_weights(sum, weight?))?)?;
    }
    Ok(())
}
