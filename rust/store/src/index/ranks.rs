//! A set of small numbers that tells how many of its members are less than a given one.

/// For every 32 numbers: the count of the members before them, above a bit for each.
pub(crate) struct Ranks(Vec<u64>);

impl Ranks {
    /// No members, among the numbers below `end`. It has no ranks until it is counted.
    pub fn new(end: usize) -> Self {
        Self(vec![0; end.div_ceil(32)])
    }

    pub fn bytes_for(end: usize) -> usize {
        end.div_ceil(32) * size_of::<u64>()
    }

    #[inline]
    pub fn insert(&mut self, number: u32) {
        self.0[number as usize / 32] |= 1 << (number % 32);
    }

    pub fn union(mut self, other: Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(block, more)| *block |= more);
        self
    }

    /// Works out the ranks, and gives the number of members.
    pub fn count(&mut self) -> usize {
        let mut before = 0;
        for block in &mut self.0 {
            let members = u64::from(block.count_ones());
            *block |= before << 32;
            before += members;
        }
        before as usize
    }

    #[inline]
    pub fn contains(&self, number: u32) -> bool {
        self.0[number as usize / 32] >> (number % 32) & 1 == 1
    }

    /// The number of members below `number`.
    #[inline]
    pub fn rank(&self, number: u32) -> u32 {
        let block = self.0[number as usize / 32];
        (block >> 32) as u32 + (block as u32 & ((1 << (number % 32)) - 1)).count_ones()
    }
}
