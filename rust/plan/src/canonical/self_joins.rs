//! Tells equal inputs of a join apart by the part that each plays, so that their order does not
//! depend on the order in which they were written.
//!
//! Each input starts with its digest as its name. It is then renamed after the expressions that
//! read it, written in terms of the names so far, until that tells no more inputs apart.

use std::collections::BTreeSet;

use everview_expr::{Digest, DigestWriter, Expr, simplify};

use super::join_conditions::Layout;
use crate::Plan;
use crate::equal_columns::{Classes, equated_columns};

/// A name for each input. `on` and `uses` read the inputs side by side; each use has a number that
/// says what it is for.
pub(super) fn roles(inputs: &[Plan], on: &[Expr], uses: &[(usize, Expr)]) -> Vec<Digest> {
    let (layout, mut equal) = (Layout::of(inputs), Classes::default());
    let mut uses = uses.to_vec();
    for condition in on {
        match equated_columns(condition) {
            Some(pair) => equal.unite(pair),
            None => uses.push((0, condition.clone())),
        }
    }
    // Equal columns stand for each other, so an expression reads the whole class of each.
    let classes = equal.members();
    let class = |column: usize| classes.get(&equal.least(column)).cloned().unwrap_or(vec![column]);
    let product = Plan::product(inputs.to_vec());
    uses.extend(classes.keys().map(|&first| (0, product.column(first))));
    let mut readers = vec![BTreeSet::new(); inputs.len()];
    for (index, (_, expr)) in uses.iter().enumerate() {
        let read = Expr::columns_of([expr]).into_iter().flat_map(class);
        read.for_each(|column| _ = readers[layout.input_of(column)].insert(index));
    }

    let mut names: Vec<Digest> = inputs.iter().map(Plan::digest).collect();
    loop {
        let rename = |input: usize| {
            let member = |column: usize| {
                let owner = layout.input_of(column);
                let mut writer = DigestWriter::new("column");
                writer.positions(&[column - layout.start(owner), usize::from(owner == input)]);
                writer.digests([names[owner]].into_iter()).finish()
            };
            let position =
                |column| as_position(unordered(0, class(column).into_iter().map(member)));
            let seen = readers[input].iter().map(|&index| {
                let (purpose, expr) = &uses[index];
                unordered(*purpose, [simplify(&expr.remap(position)).digest()])
            });
            unordered(0, seen.chain([names[input]]))
        };
        let renamed: Vec<Digest> = (0..inputs.len()).map(rename).collect();
        if BTreeSet::from_iter(&renamed).len() <= BTreeSet::from_iter(&names).len() {
            return names;
        }
        names = renamed;
    }
}

fn unordered(tag: usize, parts: impl IntoIterator<Item = Digest>) -> Digest {
    let mut parts = Vec::from_iter(parts);
    parts.sort_unstable();
    DigestWriter::new("role").positions(&[tag]).digests(parts.into_iter()).finish()
}

/// A column position that stands for `digest`, the same on every machine.
fn as_position(digest: Digest) -> usize {
    usize::from_str_radix(&digest.to_string()[..8], 16).unwrap_or_default()
}
