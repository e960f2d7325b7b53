//! The name under which every worker keeps its shard of one value.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Cluster;

/// Where the workers keep a `T`. They free it once the driver has dropped its last clone.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Slot<T> {
    pub(super) number: u64,
    /// Absent on a worker.
    #[serde(skip)]
    lease: Option<Arc<Lease>>,
    #[serde(skip)]
    holds: PhantomData<fn() -> T>,
}

struct Lease(Cluster, u64);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.free(self.1);
    }
}

impl<T> Slot<T> {
    /// The one that is filled from the start, and never freed.
    pub const FIRST: Self = Self { number: 0, lease: None, holds: PhantomData };

    pub(super) fn leased(cluster: &Cluster, number: u64) -> Self {
        Self { number, lease: Some(Arc::new(Lease(cluster.clone(), number))), holds: PhantomData }
    }
}

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        Self { number: self.number, lease: self.lease.clone(), holds: PhantomData }
    }
}
