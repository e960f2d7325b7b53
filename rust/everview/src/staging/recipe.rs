//! What a shadow is made of. One that was hydrated by a recipe serves for any equal recipe.

use std::collections::BTreeMap;
use std::sync::Arc;

use everview_expr::{Digest, Result};
use everview_plan::Plan;
use foldhash::{HashMap, HashSet};
use recursive::recursive;

use super::sketch::Sketch;
use crate::OnError;
use crate::catalog::{Catalog, Entry};
use crate::draft::Draft;
use crate::sharded::Relation;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Recipe {
    /// The views that get new operators, each after those that it reads.
    pub members: Vec<Member>,
    /// The tables and other views that the members read.
    pub inputs: Vec<Arc<str>>,
    /// The deferred views among the inputs and the old members, and those that they read, each after
    /// its inputs. Commits do not step them, so the shadow steps a copy of each, as it is defined.
    pub copies: Vec<(Arc<str>, (Digest, OnError))>,
    /// All else that is among them or that they read. Commits say how these change.
    pub roots: BTreeMap<Arc<str>, Layout>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub entry: Arc<Entry>,
    pub plan: Plan,
    pub quarantines: bool,
    pub existed: bool,
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        let traits =
            |it: &Self| (it.entry.key.clone(), it.plan.digest(), it.quarantines, it.existed);
        traits(self) == traits(other) && self.entry.stored == other.entry.stored
    }
}

/// No rows. A table that is dropped and made anew, or whose columns change, has another.
#[derive(Clone)]
pub(super) struct Layout(Relation);

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.0.has_layout_of(&other.0)
    }
}

impl Recipe {
    pub fn of(sketch: &Sketch, draft: &mut Draft) -> Result<Self> {
        let mut recipe = Self::default();
        let mut inputs = Vec::new();
        for entry in members(sketch)? {
            let view = entry.as_view()?;
            let plan = draft.following_clock(sketch.catalog.inlined(&view.stored_query.plan)?)?;
            draft.snapshot.circuit.require_shared_results(&plan)?;
            inputs.extend(plan.sources().into_iter().map(|(name, _)| Arc::from(name)));
            let quarantines = view.options.on_error == OnError::Quarantine;
            let existed = draft.snapshot.catalog.find(&entry.key).is_some();
            recipe.members.push(Member { entry, plan, quarantines, existed });
        }
        let mut seen: HashSet<_> = recipe.members.iter().map(|it| it.entry.key.clone()).collect();
        inputs.retain(|input| seen.insert(Arc::clone(input)));
        let old = recipe.members.iter().filter(|it| it.existed).map(|it| it.entry.key.clone());
        let mut needed = Vec::from_iter(old.chain(inputs.iter().cloned()));
        recipe.inputs = inputs;
        let (snapshot, mut copied) = (&draft.snapshot, HashSet::default());
        for key in needed.clone() {
            for copy in draft.deferred_through(&key)? {
                if copied.insert(copy.clone()) {
                    let circuit = snapshot.deferrals.circuit_of(&copy, &snapshot.circuit);
                    needed.extend(circuit.inputs(&copy)?);
                    let view = snapshot.catalog.get(&copy)?.as_view()?;
                    let mut query = view.stored_query.clone();
                    query.plan = snapshot.catalog.inlined(&query.plan)?;
                    recipe.copies.push((copy, (query.digest(), view.options.on_error)));
                }
            }
        }
        for key in needed.into_iter().filter(|key| !copied.contains(key)) {
            let rows = snapshot.circuit.rows_despite_failures(&key)?;
            recipe.roots.insert(key, Layout(rows.emptied()));
        }
        Ok(recipe)
    }

    /// The keys of the `copies`.
    pub fn copied(&self) -> Vec<Arc<str>> {
        self.copies.iter().map(|(key, _)| key.clone()).collect()
    }
}

/// The materialized views whose query changes, and those on the way from one to another.
fn members(sketch: &Sketch) -> Result<Vec<Arc<Entry>>> {
    let mut changed = Vec::new();
    for view in sketch.views.iter().filter(|view| view.has_new_plan) {
        changed.extend(sketch.catalog.built_from(&view.entry.key)?);
    }
    if changed.len() <= 1 {
        // The search would visit every view beneath it.
        return Ok(changed.into_iter().cloned().collect());
    }
    let mut search = Search {
        catalog: &sketch.catalog,
        changed: changed.iter().map(|entry| &*entry.key).collect(),
        known: HashMap::default(),
        members: Vec::new(),
    };
    changed.iter().for_each(|entry| _ = search.is_affected(entry));
    Ok(search.members)
}

struct Search<'a> {
    catalog: &'a Catalog,
    changed: HashSet<&'a str>,
    known: HashMap<&'a str, bool>,
    members: Vec<Arc<Entry>>,
}

impl<'a> Search<'a> {
    #[recursive]
    fn is_affected(&mut self, entry: &'a Arc<Entry>) -> bool {
        let Some(view) = &entry.view else { return false };
        if let Some(&known) = self.known.get(&*entry.key) {
            return known;
        }
        let (catalog, mut is_affected) = (self.catalog, self.changed.contains(&*entry.key));
        for input in view.reads.iter().filter_map(|(key, _)| catalog.find(key)) {
            is_affected |= self.is_affected(input);
        }
        self.known.insert(&entry.key, is_affected);
        self.members.extend((is_affected && view.is_materialized).then(|| entry.clone()));
        is_affected
    }
}
