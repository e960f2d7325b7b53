//! The cheapest way to bring together the rows that two sides of a join must pair.

use super::{Size, Spread};

/// Added to the rows of a side before it is copied, since a tiny table may just be a young one.
const MARGIN_ROWS: f64 = 100.0;

/// What happens to the rows of one side.
#[derive(Clone, PartialEq)]
pub(super) enum Move {
    Stay,
    /// They are dealt by these columns, or go to the first worker if there are none.
    By(Vec<usize>),
    Copy,
}

/// The columns of the left side and of the right that a join requires to be identical.
pub(super) type Link = [Vec<usize>; 2];

pub(super) struct Meeting {
    pub moves: [Move; 2],
    /// That of the pairs, in the columns of the left side unless that is copied.
    pub spread: Spread,
    /// The rows that arrive somewhere, and so are stored again.
    pub cost: f64,
}

impl Meeting {
    /// The left side of an outer join must not be copied: each worker would find it unmatched.
    pub fn cheapest(
        spreads: [&Spread; 2],
        sizes: [&Size; 2],
        links: &[Link],
        may_copy_left: bool,
        workers: usize,
    ) -> Self {
        if are_together(spreads, links) {
            return Self { moves: [Move::Stay, Move::Stay], spread: spreads[0].clone(), cost: 0.0 };
        }
        let moving = |side: usize, how: Move, cost: f64| {
            let spread = match &how {
                Move::By(columns) if side == 0 => Spread::by(columns),
                _ => spreads[1 - side].clone(),
            };
            let mut moves = [Move::Stay, Move::Stay];
            moves[side] = how;
            Self { moves, spread, cost }
        };
        let mut options = Vec::new();
        for side in [1, 0] {
            let counterpart = |part: &Vec<usize>| {
                links.iter().find(|link| overlap(&link[1 - side], part)).map(|link| link[side][0])
            };
            let parts = spreads[1 - side].parts().filter(|parts| !parts.is_empty());
            let key = parts.and_then(|parts| parts.iter().map(counterpart).collect());
            options.extend(key.map(|key| moving(side, Move::By(key), sizes[side].rows)));
        }
        if !links.is_empty() {
            let keys = [0, 1].map(|side| Vec::from_iter(links.iter().map(|link| link[side][0])));
            let (spread, cost) = (Spread::by(&keys[0]), sizes[0].rows + sizes[1].rows);
            options.push(Self { moves: keys.map(Move::By), spread, cost });
        }
        let copied = |side: usize| {
            let how = if spreads[1 - side].is_first() { Move::By(Vec::new()) } else { Move::Copy };
            moving(side, how, (sizes[side].rows + MARGIN_ROWS) * workers as f64)
        };
        let may_copy = |&side: &usize| {
            (side == 1 || may_copy_left) && (sizes[side].is_known || links.is_empty())
        };
        options.extend([1, 0].into_iter().filter(may_copy).map(copied));
        options.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost)).unwrap_or_else(|| copied(1))
    }
}

fn overlap(a: &[usize], b: &[usize]) -> bool {
    a.iter().any(|column| b.contains(column))
}

/// Whether both sides were dealt by keys whose parts are linked, in the same order.
fn are_together(spreads: [&Spread; 2], links: &[Link]) -> bool {
    let [Some(left), Some(right)] = spreads.map(Spread::parts) else { return false };
    let are_linked = |(left, right): (&Vec<usize>, &Vec<usize>)| {
        links.iter().any(|link| overlap(&link[0], left) && overlap(&link[1], right))
    };
    left.len() == right.len() && left.iter().zip(right).all(are_linked)
}
