//! How alike two texts are. These compare code points. Most take time in the product of the
//! lengths, which is therefore bounded.

use arrow_array::ArrayRef;

use super::{Function, partial};
use crate::kernel::{Call, Output};

const MOST_PAIRS: usize = 100_000_000;
const DISTANCE: &str = "text, text -> bigint";
const SHARE: &str = "text, text -> double";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    partial("levenshtein editdist3", DISTANCE, "The fewest insertions, deletions and replacements between two texts.",
        "levenshtein('kitten', 'sitting')", |call| pairwise(call, |a, b| strsim::generic_levenshtein(a, b) as i64)),
    partial("damerau_levenshtein", DISTANCE, "Like `levenshtein`, but swapping neighbours is one edit.",
        "damerau_levenshtein('form', 'from')", |call| pairwise(call, |a, b| strsim::generic_damerau_levenshtein(a, b) as i64)),
    partial("hamming mismatches", DISTANCE, "The number of positions at which texts of one length differ.",
        "hamming('duck', 'dock')", |call| call.map2(|a, b| match strsim::hamming(a, b) {
            Ok(distance) => Ok(distance as i64),
            Err(_) => Err("the texts must be equally long".into()),
        })),
    partial("jaccard", SHARE, "The share of their distinct characters that both texts have.", "jaccard('abc', 'bcd')",
        |call| call.map2(|a: &str, b: &str| {
            if a.is_empty() || b.is_empty() {
                return Err("the texts cannot be empty".into());
            }
            let [a, b] = [a, b].map(|text| foldhash::HashSet::from_iter(text.chars()));
            Ok(a.intersection(&b).count() as f64 / a.union(&b).count() as f64)
        })),
    partial("jaro_similarity", SHARE, "The Jaro similarity, from 0 to 1.", "jaro_similarity('duck', 'duckdb')",
        |call| pairwise(call, |a, b| if a.is_empty() { 0.0 } else { strsim::generic_jaro(a, b) })),
    partial("jaro_winkler_similarity", SHARE, "The Jaro-Winkler similarity, which favours a common start.",
        "jaro_winkler_similarity('martha', 'marhta')",
        |call| pairwise(call, |a, b| if a.is_empty() { 0.0 } else { strsim::generic_jaro_winkler(a, b) })),
];

fn pairwise<R: Output>(call: &mut Call, f: fn(&Vec<char>, &Vec<char>) -> R) -> ArrayRef {
    call.map2(|a: &str, b: &str| match a.len().saturating_mul(b.len()) {
        ..=MOST_PAIRS => Ok(f(&a.chars().collect(), &b.chars().collect())),
        _ => Err(format!("texts of {} and {} bytes are too long to compare", a.len(), b.len())),
    })
}
