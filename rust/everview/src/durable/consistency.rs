//! Checks that the parts of an image agree, which its checksum cannot show.
//!
//! The engine relies on all this. No row is read, so rows that disagree are left for `verify`.

use std::sync::Arc;

use everview_expr::Result;
use everview_plan::Plan;
use everview_store::malformed;
use foldhash::HashSet;

use crate::catalog::{Catalog, first_missing};
use crate::sharded::Circuit;
use crate::snapshot::Snapshot;
use crate::tables::table::unique_key_of;

/// No counter gets this far, and none that starts here overflows.
const MOST_COUNT: u64 = 1 << 62;

fn require(holds: bool, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(malformed(fault)) }
}

pub(super) fn require_sound_catalog(catalog: &Catalog) -> Result<()> {
    for view in catalog.entries().filter_map(|entry| entry.view.as_ref()) {
        require(catalog.require(&view.reads).is_ok(), "a view reads what is not there")?;
    }
    require(catalog.is_acyclic(), "a view reads itself")
}

/// Fails unless each of `views` reads only `tables` and the views before it.
pub(super) fn require_inputs_first(
    tables: &Circuit,
    views: &[(Arc<str>, Plan, bool)],
) -> Result<()> {
    let mut earlier = HashSet::default();
    for (name, plan, _) in views {
        for (read, used) in plan.sources() {
            let has_columns = || {
                let rows = tables.rows_despite_failures(&read);
                rows.is_ok_and(|rows| first_missing(&used, rows.fields()).is_none())
            };
            require(earlier.contains(&*read) || has_columns(), "a view lacks an input")?;
        }
        require(!tables.contains(name) && earlier.insert(&**name), "a view is there twice")?;
    }
    Ok(())
}

pub(super) fn require_sound_snapshot(snapshot: &Snapshot) -> Result<()> {
    let Snapshot { catalog, circuit, deferrals, version, last_id, .. } = snapshot;
    require(*version.max(last_id).max(&deferrals.last_mark) < MOST_COUNT, "a count is too high")?;
    for entry in catalog.entries().filter(|entry| catalog.stored_as(&entry.key).is_some()) {
        let rows = deferrals.circuit_of(&entry.key, circuit).rows_despite_failures(&entry.key);
        let key = entry.source.table.as_deref().map(unique_key_of).unwrap_or_default();
        let is_laid_out =
            rows.is_ok_and(|it| it.fields() == entry.stored && it.unique_key() == key);
        require(is_laid_out, "a table or view has no rows with its columns and key")?;
    }
    for (key, view) in &deferrals.views {
        let is_view = catalog.stored_as(key).is_some_and(|entry| entry.view.is_some());
        require(is_view, "a deferred view is not defined")?;
        let Some(follower) = &view.follower else { continue };
        let has_backlog = |input| {
            let backlog = deferrals.backlogs.get(input);
            backlog.is_some_and(|backlog| backlog.0.contains_key(&follower.mark))
        };
        let follows = follower.view == *key
            && follower.circuit.inputs(key).is_ok_and(|inputs| inputs == *follower.inputs)
            && follower.inputs.iter().all(has_backlog);
        require(follows, "a deferred view does not follow its inputs")?;
    }
    Ok(())
}
