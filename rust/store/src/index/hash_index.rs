//! An index for equality over one segment: from the [code](crate::batch::coding) of a key to its rows.

use everview_expr::Result;

use crate::BATCH_ROWS;
use crate::batch::coding::{KeyRange, Offsets, Sought};
use crate::batch::directory::{Directory, WARM_HASHES};
use crate::index::ranks::Ranks;

/// An index in either form: for each code, a chain of rows from the newest to the oldest.
pub(crate) trait Chains {
    /// Where a walk has got to.
    type Place: Copy + Into<u64> + From<u64>;
    /// The places of one form mean nothing to the other.
    const IS_PAGED: bool;

    /// The start of the chain for each of the `sought` keys that has one, with its position.
    fn starts(&self, sought: &Sought) -> Result<Vec<(u32, Self::Place)>>;

    /// Whether all the rows of a chain have the key that found it, and not just its hash.
    fn is_exact(&self) -> bool;

    /// The row at `place`, unless the chain has ended.
    fn row(place: Self::Place) -> Option<u32>;

    fn next(&self, place: Self::Place) -> Result<Self::Place>;

    /// Prepares for walks of at most [`WARM_CHAINS`] `chains`.
    fn warm(&self, _chains: &[(u32, Self::Place)]) {}
}

/// How many chains to [`Chains::warm`] at a time.
pub(crate) const WARM_CHAINS: usize = 64;

/// A place in a chain of rows: zero at its end, else the row plus one and whether more may follow.
/// The flag saves a unique key the cache miss of reading its link.
#[derive(Clone, Copy)]
pub(crate) struct Link(pub u32);

const MORE: u32 = 1 << 31;

impl Link {
    pub const END: Self = Self(0);

    #[inline]
    pub fn to(row: u32, has_more: bool) -> Self {
        Self((row + 1) | if has_more { MORE } else { 0 })
    }

    #[inline]
    pub fn row(self) -> Option<u32> {
        (self.0 & !MORE).checked_sub(1)
    }

    #[inline]
    pub fn has_more(self) -> bool {
        self.0 & MORE != 0
    }
}

impl From<Link> for u64 {
    fn from(link: Link) -> Self {
        link.0.into()
    }
}

impl From<u64> for Link {
    fn from(bits: u64) -> Self {
        Self(bits as u32)
    }
}

/// What decides the layout of an index. It follows from the segment alone, so an index that is built
/// again or read from a file has the same chains, and [shortcuts](crate::index::shortcuts) hold for it.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// Those of the segment.
    pub rows: usize,
    /// The rows that are in the index.
    pub entries: usize,
    /// Their distinct codes.
    pub codes: usize,
    pub range: KeyRange,
    /// Whether the key is a single column.
    pub is_single: bool,
}

impl Shape {
    /// `None` if keys are hashed. A set of offsets is never larger than the links.
    pub fn offsets(&self) -> Option<Offsets> {
        Offsets::covering(self.range, 16 * self.rows).filter(|_| self.is_single)
    }

    /// Whether there are so many entries that it can afford a head for each of `offsets`.
    pub fn is_crowded(&self, offsets: Offsets) -> bool {
        2 * offsets.len() <= self.entries
    }

    /// Whether only the `offsets` that are in use have a head.
    pub fn is_ranked(&self, offsets: Offsets) -> bool {
        !self.is_crowded(offsets) && offsets.len() > 2 * self.codes + 2
    }

    /// Whether it leaves out so many rows that only the others have a link.
    pub fn is_sparse(&self) -> bool {
        self.rows > BATCH_ROWS && 4 * self.entries < self.rows
    }

    /// The number of links, of which it needs none if no chain has a second row.
    pub fn links(&self) -> usize {
        match self.is_sparse() {
            _ if self.codes == self.entries => 0,
            true => self.entries,
            false => self.rows,
        }
    }

    /// The size of the index in memory.
    pub fn bytes(&self) -> usize {
        let heads = match self.offsets() {
            None => Directory::bytes_for(self.codes),
            Some(offsets) if self.is_ranked(offsets) => {
                Ranks::bytes_for(offsets.len()) + self.codes * size_of::<u32>()
            }
            Some(offsets) => offsets.len() * size_of::<u32>(),
        };
        let has_members = self.is_sparse() && self.links() > 0;
        let members = if has_members { Ranks::bytes_for(self.rows) } else { 0 };
        heads + members + self.links() * size_of::<u32>()
    }
}

/// The start of each code's chain.
pub(crate) enum Heads {
    Hashed(Directory),
    /// By offset or, if there is a set of those in use, by rank in that.
    Listed(Offsets, Option<Ranks>, Vec<u32>),
}

/// Chains run from the newest row to the oldest, so expired rows gather where few walks reach.
pub(crate) struct HashIndex {
    pub shape: Shape,
    pub heads: Heads,
    /// What follows each row or, if there is a set of `members`, each of those.
    links: Vec<u32>,
    members: Option<Ranks>,
}

impl HashIndex {
    /// `links` are by row or, if `shape` is sparse, by position among `rows`, which it holds.
    pub fn new(
        shape: Shape,
        heads: Heads,
        links: Vec<u32>,
        rows: impl Iterator<Item = u32>,
    ) -> Self {
        if shape.links() == 0 {
            return Self { shape, heads, links: Vec::new(), members: None };
        }
        let members = shape.is_sparse().then(|| {
            let mut members = Ranks::new(shape.rows);
            rows.for_each(|row| members.insert(row));
            members.count();
            members
        });
        Self { shape, heads, links, members }
    }

    /// The index of `entries`, which are as [`sorted`](Self::sorted) gives them.
    pub fn of_sorted(
        shape: Shape,
        entries: impl Iterator<Item = Result<(u32, Link)>>,
    ) -> Result<Self> {
        let mut heads = match shape.offsets() {
            None => Heads::Hashed(Directory::with_capacity(shape.codes)),
            Some(offsets) if shape.is_ranked(offsets) => {
                let in_use = Some(Ranks::new(offsets.len()));
                Heads::Listed(offsets, in_use, Vec::with_capacity(shape.codes))
            }
            Some(offsets) => Heads::Listed(offsets, None, vec![0; offsets.len()]),
        };
        let (mut links, mut previous) = (vec![0; shape.links()], Link::END);
        // If it is sparse, each row with its link, whose place is known only at the end.
        let mut unplaced: Vec<(u32, u32)> = Vec::new();
        for entry in entries {
            let (code, link) = entry?;
            match (previous.row().filter(|_| previous.has_more()), &mut heads) {
                (Some(_), _) if shape.is_sparse() => {
                    let last = unplaced.len() - 1;
                    unplaced[last].1 = link.0;
                }
                (Some(row), _) => links[row as usize] = link.0,
                (None, Heads::Hashed(directory)) => drop(directory.update(code, |_| link.0)),
                (None, Heads::Listed(_, None, heads)) => heads[code as usize] = link.0,
                (None, Heads::Listed(_, Some(in_use), heads)) => {
                    in_use.insert(code);
                    heads.push(link.0);
                }
            }
            unplaced.extend(link.row().filter(|_| shape.is_sparse()).map(|row| (row, 0)));
            previous = link;
        }
        if let Heads::Listed(_, Some(in_use), _) = &mut heads {
            in_use.count();
        }
        unplaced.sort_unstable();
        links.iter_mut().zip(&unplaced).for_each(|(place, &(_, link))| *place = link);
        Ok(Self::new(shape, heads, links, unplaced.into_iter().map(|(row, _)| row)))
    }

    /// Each code and row, in order of code and then of its chain.
    pub fn sorted(&self) -> impl Iterator<Item = (u32, u32)> {
        let heads: Box<dyn Iterator<Item = (u32, u32)>> = match &self.heads {
            Heads::Hashed(directory) => Box::new(directory.sorted()),
            Heads::Listed(_, in_use, heads) => {
                let has_head = |&code: &u32| in_use.as_ref().is_none_or(|it| it.contains(code));
                let pairs = heads.iter().copied().zip((0..).filter(has_head));
                Box::new(pairs.map(|(head, code)| (code, head)))
            }
        };
        heads.flat_map(|(code, head)| {
            let chain = std::iter::successors(Some(Link(head)), |&link| Some(self.after(link)));
            chain.map_while(Link::row).map(move |row| (code, row))
        })
    }

    /// The rows that share their code with another, unless they are far more than chance makes, or
    /// the index is sparse.
    pub fn few_rivals(&self) -> Option<Vec<u32>> {
        let Shape { entries, codes, .. } = self.shape;
        if entries - codes > entries / 32 || self.members.is_some() {
            return None;
        }
        let linked = (0..).zip(&self.links).filter_map(|(row, &it)| Some([row, Link(it).row()?]));
        let mut rivals = Vec::from_iter(linked.flatten());
        rivals.sort_unstable();
        rivals.dedup();
        Some(rivals)
    }

    #[inline]
    fn after(&self, link: Link) -> Link {
        let Some(row) = link.row().filter(|_| link.has_more()) else { return Link::END };
        let place = self.members.as_ref().map_or(row, |members| members.rank(row));
        Link(self.links.get(place as usize).copied().unwrap_or(0))
    }
}

/// The position and value of each of `codes` that `value` does not give zero for.
#[inline]
fn nonzero(codes: &[u32], mut value: impl FnMut(usize, u32) -> u32) -> Vec<(u32, Link)> {
    let (mut found, mut count) = (vec![(0, Link::END); codes.len()], 0);
    for (position, &code) in codes.iter().enumerate() {
        let value = value(position, code);
        found[count] = (position as u32, Link(value));
        count += usize::from(value != 0);
    }
    found.truncate(count);
    found
}

impl Chains for HashIndex {
    type Place = Link;
    const IS_PAGED: bool = false;

    fn starts(&self, sought: &Sought) -> Result<Vec<(u32, Link)>> {
        Ok(match &self.heads {
            Heads::Hashed(directory) => {
                let hashes = &*sought.codes(None)?;
                nonzero(hashes, |position, hash| {
                    if position.is_multiple_of(WARM_HASHES) {
                        directory.warm(&hashes[position..hashes.len().min(position + WARM_HASHES)]);
                    }
                    directory.get(hash)
                })
            }
            Heads::Listed(offsets, None, heads) => {
                nonzero(&sought.codes(Some(*offsets))?, |_, code| heads[code as usize])
            }
            Heads::Listed(offsets, Some(in_use), heads) => {
                let codes = &*sought.codes(Some(*offsets))?;
                let mut found = nonzero(codes, |_, code| in_use.contains(code).into());
                for (position, head) in &mut found {
                    *head = Link(heads[in_use.rank(codes[*position as usize]) as usize]);
                }
                found
            }
        })
    }

    fn is_exact(&self) -> bool {
        matches!(self.heads, Heads::Listed(..))
    }

    #[inline]
    fn row(link: Link) -> Option<u32> {
        link.row()
    }

    #[inline]
    fn next(&self, link: Link) -> Result<Link> {
        Ok(self.after(link))
    }

    /// A walk waits for each link in turn. Side by side, the cache misses of many overlap.
    fn warm(&self, chains: &[(u32, Link)]) {
        const CACHED_LINKS: usize = 1 << 18;
        const MOST_STEPS: usize = 64;
        if self.links.len() <= CACHED_LINKS {
            return;
        }
        let (mut walks, mut count) = ([Link::END; WARM_CHAINS], chains.len());
        walks.iter_mut().zip(chains).for_each(|(walk, &(_, start))| *walk = start);
        for _ in 0..MOST_STEPS {
            if count <= 1 {
                break;
            }
            for at in 0..std::mem::take(&mut count) {
                let link = walks[at];
                walks[count] = self.after(link);
                count += usize::from(link.has_more());
            }
        }
        std::hint::black_box(walks);
    }
}
