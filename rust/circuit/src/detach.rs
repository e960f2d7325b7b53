//! Takes views' operators out, so that others can take their place.

use std::sync::Arc;

use everview_expr::Result;
use foldhash::HashSet;

use crate::Circuit;
use crate::graph::NodeId;

/// The operators that a view had. Those that other views share may hold indexes for it.
#[derive(Clone)]
pub struct Detached(pub(crate) HashSet<NodeId>);

impl Circuit {
    /// A copy in which the views `names` can be defined afresh. It lacks them and all that reads
    /// them, but has their other operators still, for the new definitions to share.
    pub fn without<'a>(&self, names: impl Iterator<Item = &'a str>) -> Self {
        let mut scratch = self.clone();
        let views = names.filter_map(|name| self.graph.find(name)).collect();
        let removed = Arc::make_mut(&mut scratch.graph).cut(views);
        scratch.forget(&removed);
        scratch
    }

    /// Leaves the view `name` its rows and no operators, until it [adopts](Self::adopt) others.
    pub fn detach(&mut self, name: &str) -> Result<Detached> {
        let view = self.graph.named(name)?;
        let former = self.graph.upstream(view, false);
        let removed = Arc::make_mut(&mut self.graph).connect(view, Vec::new());
        self.forget(&removed);
        Ok(Detached(former))
    }
}
