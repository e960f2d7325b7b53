//! Hashes rows one column at a time. Identical rows get equal hashes.

use arrow_array::ArrayRef;
use everview_expr::Result;

use crate::batch::column::{Column, Values, varying, with_width};
use crate::batch::packing::flattened;

const SEED: u64 = 0x243f_6a88_85a3_08d3;
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const NULL: u64 = 0x1319_8a2e_0370_7344;

/// A hash for each of the `rows` rows of `columns`.
pub fn hash_rows(columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
    Ok(hash_columns(&Column::all(&flattened(columns)?)?, rows))
}

pub(crate) fn hash_columns(columns: &[Column], rows: usize) -> Vec<u32> {
    let mut hashes = vec![SEED; rows];
    columns.iter().for_each(|column| mix_column(column, &mut hashes));
    hashes.iter().map(|hash| (hash.wrapping_mul(MULTIPLIER) >> 32) as u32).collect()
}

fn mix_column(column: &Column, hashes: &mut [u64]) {
    match column.values {
        Values::Fixed { width, bytes } if column.validity.is_none() => {
            with_width!(width, values = bytes => {
                hashes.iter_mut().zip(values).for_each(|(hash, value)| *hash = mix(*hash, value));
            });
        }
        Values::Varying { offsets, bytes } if column.validity.is_none() => {
            for (row, hash) in hashes.iter_mut().enumerate() {
                *hash = mix(*hash, varying(offsets, bytes, row));
            }
        }
        _ => {
            for (row, hash) in hashes.iter_mut().enumerate() {
                *hash = column.get(row).map_or_else(|| fold(*hash ^ NULL), |v| mix(*hash, v));
            }
        }
    }
}

#[inline(always)]
fn mix(hash: u64, bytes: &[u8]) -> u64 {
    let len = bytes.len();
    let hash = hash.wrapping_add((len as u64) << 56);
    if let Some(last) = bytes.last_chunk::<8>() {
        let leading = bytes[..len - 1].as_chunks::<8>().0.iter();
        leading.chain([last]).fold(hash, |hash, word| fold(hash ^ u64::from_le_bytes(*word)))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let (first, last) = (u32::from_le_bytes(*first), u32::from_le_bytes(*last));
        fold(hash ^ (u64::from(first) << 32 | u64::from(last)))
    } else if len > 0 {
        fold(hash ^ u64::from(u32::from_le_bytes([bytes[0], bytes[len / 2], bytes[len - 1], 0])))
    } else {
        fold(hash)
    }
}

#[inline(always)]
fn fold(value: u64) -> u64 {
    let product = u128::from(value) * u128::from(MULTIPLIER);
    product as u64 ^ (product >> 64) as u64
}
