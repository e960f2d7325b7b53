//! A relation in the files of a checkpoint.

use std::sync::Arc;

use everview_expr::Result;
use serde::{Deserialize, Serialize};

use crate::Relation;
use crate::relation::segment::{SavedSegment, Segment};
use crate::storage::checkpoint::{CACHE_VERSION, Loader, Role, Saver, malformed};

/// Where a relation's rows are in the files of a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedRelation {
    rows: i64,
    segments: Vec<SavedSegment>,
    /// The engine that built the indexes, to which alone they are of use.
    indexed_by: String,
    /// If workers saved it: for each, how many of the segments and of the rows are its.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shards: Vec<(usize, i64)>,
}

impl SavedRelation {
    /// One relation, which any engine can load, of the `shards` that workers have saved.
    pub fn of_shards(shards: Vec<Self>) -> Self {
        Self {
            rows: shards.iter().map(|shard| shard.rows).sum(),
            indexed_by: this_engine(),
            shards: shards.iter().map(|shard| (shard.segments.len(), shard.rows)).collect(),
            segments: shards.into_iter().flat_map(|shard| shard.segments).collect(),
        }
    }

    /// Its shards, if it has so many and this engine would deal its rows as they are dealt.
    pub fn shards(&self, count: usize) -> Option<Vec<Self>> {
        let mut rest = &self.segments[..];
        let shard = |&(segments, rows): &(usize, i64)| {
            let segments = rest.split_off(..segments)?.to_vec();
            Some(Self { rows, segments, indexed_by: this_engine(), shards: Vec::new() })
        };
        let is_usable = self.shards.len() == count && self.indexed_by == this_engine();
        is_usable.then(|| self.shards.iter().map(shard).collect())?
    }
}

fn this_engine() -> String {
    format!("{} {CACHE_VERSION}", env!("CARGO_PKG_VERSION"))
}

impl Relation {
    /// Saves its rows and indexes, of which it writes only those that are not yet in files.
    pub fn save(&self, saver: &mut Saver, role: Role) -> Result<SavedRelation> {
        let segments = self.segments.iter().map(|segment| segment.save(saver, role));
        let segments = segments.collect::<Result<_>>()?;
        Ok(SavedRelation {
            rows: self.rows,
            segments,
            indexed_by: this_engine(),
            shards: Vec::new(),
        })
    }

    /// A relation with these columns and the `saved` rows, which are read when they are needed.
    pub fn load(&self, saved: &SavedRelation, loader: &mut Loader) -> Result<Self> {
        let with_indexes = saved.indexed_by == this_engine();
        let load = |saved| Segment::load(saved, self.fields(), with_indexes, loader);
        let segments = Arc::new(saved.segments.iter().map(load).collect::<Result<Vec<_>>>()?);
        let entries = segments.iter().map(Segment::live).sum::<usize>() as i64;
        let is_weighted = segments.iter().any(|segment| segment.rows().weights.is_some());
        if saved.rows < entries || saved.rows > entries && !is_weighted {
            return Err(malformed("a relation has another number of rows than its segments"));
        }
        Ok(Self { layout: self.layout.clone(), segments, rows: saved.rows })
    }
}
