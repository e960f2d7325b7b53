//! Which views read which, and what a change to one would break.

use std::sync::Arc;

use everview_expr::{Error, Field, Result};
use foldhash::{HashMap, HashSet};
use recursive::recursive;

use crate::catalog::{Catalog, Entry, first_missing, is_sort_column};

impl Catalog {
    /// Whether every view can come after all that it reads.
    pub fn is_acyclic(&self) -> bool {
        let inputs = |entry: &Entry| {
            let reads = entry.view.iter().flat_map(|view| &view.reads);
            reads.filter(|(name, _)| self.find(name).is_some()).count()
        };
        let mut waiting: HashMap<_, _> = self.entries().map(|it| (&it.key, inputs(it))).collect();
        let mut ready = Vec::from_iter(waiting.iter().filter(|it| *it.1 == 0).map(|it| *it.0));
        while let Some(key) = ready.pop() {
            waiting.remove(key);
            for (reader, _) in self.readers(key) {
                let Some(inputs) = waiting.get_mut(&reader.key) else { continue };
                *inputs -= 1;
                ready.extend((*inputs == 0).then_some(&reader.key));
            }
        }
        waiting.is_empty()
    }

    /// Whether any of `reads` is `key`, or a view that reads it however indirectly.
    pub fn reaches(&self, reads: &[(String, Vec<Field>)], key: &str) -> bool {
        let mut open: Vec<&str> = reads.iter().map(|(name, _)| &**name).collect();
        let mut seen = HashSet::default();
        while let Some(name) = open.pop() {
            let view =
                self.find(name).and_then(|entry| entry.view.as_ref()).filter(|_| seen.insert(name));
            open.extend(view.iter().flat_map(|view| &view.reads).map(|(name, _)| &**name));
            if name == key {
                return true;
            }
        }
        false
    }

    /// The materialized views whose operators hold the query of the view `key`: itself or, if it is
    /// plain, those that it is inlined into. Each comes after all that it reads.
    pub fn built_from<'a>(&'a self, key: &'a str) -> Result<Vec<&'a Arc<Entry>>> {
        let entry = self.get(key)?;
        if entry.as_view()?.is_materialized {
            return Ok(vec![entry]);
        }
        let mut above = Vec::new();
        self.add_readers(key, &mut HashSet::default(), &mut above);
        let (mut inlined, mut built) = (HashSet::from_iter([key]), Vec::new());
        for reader in above.into_iter().rev() {
            let view = reader.as_view()?;
            match view.reads.iter().any(|(name, _)| inlined.contains(&**name)) {
                true if view.is_materialized => built.push(reader),
                true => _ = inlined.insert(&reader.key),
                false => {}
            }
        }
        Ok(built)
    }

    /// Adds to `found` the views that read `key` however indirectly, each after its own readers.
    #[recursive]
    fn add_readers<'a>(
        &'a self,
        key: &'a str,
        seen: &mut HashSet<&'a str>,
        found: &mut Vec<&'a Arc<Entry>>,
    ) {
        for (reader, _) in self.readers(key) {
            if seen.insert(&reader.key) {
                self.add_readers(&reader.key, seen, found);
                found.push(reader);
            }
        }
    }

    /// The keys of `views`, and of all that read them however indirectly.
    pub fn with_readers(&self, views: &[Arc<Entry>]) -> Vec<Arc<str>> {
        let (mut seen, mut found) = (views.iter().map(|view| &*view.key).collect(), Vec::new());
        views.iter().for_each(|view| self.add_readers(&view.key, &mut seen, &mut found));
        found.into_iter().chain(views).map(|view| view.key.clone()).collect()
    }

    /// The views that use a column of `entry` which is not among `stored`, if there are any, and
    /// the error that names them.
    pub fn broken_by(&self, entry: &Entry, stored: &[Field]) -> Option<(Vec<Arc<Entry>>, Error)> {
        let needs = |(view, used): (&Arc<Entry>, _)| {
            let (name, column) = (&view.source.name, first_missing(used, stored)?);
            let need = match is_sort_column(column) {
                true => format!("view \"{name}\" depends on its order"),
                false => {
                    format!("view \"{name}\" uses its {} column \"{}\"", column.ty, column.name)
                }
            };
            Some((view.clone(), need))
        };
        let (broken, needs): (Vec<_>, Vec<_>) = self.readers(&entry.key).filter_map(needs).unzip();
        let (name, needs) = (&entry.source.name, needs.join(", and "));
        let error = Error::plan(format!("cannot redefine \"{name}\": {needs}")).with_hint(
            "Keep what they use or drop those views; for a view, cascade=True drops them.",
        );
        (!broken.is_empty()).then_some((broken, error))
    }

    /// Fails if another view reads one of `names`, which are to be dropped.
    pub fn require_unread(&self, names: &[&str]) -> Result<()> {
        let entries = names.iter().map(|name| self.get(name)).collect::<Result<Vec<_>>>()?;
        for entry in &entries {
            let readers = self.readers(&entry.key).map(|(view, _)| view);
            let others = readers.filter(|view| entries.iter().all(|entry| entry.key != view.key));
            let others: Vec<_> = others.map(|view| format!("\"{}\"", view.source.name)).collect();
            if !others.is_empty() {
                let (kind, name, others) = (entry.kind(), &entry.source.name, others.join(", "));
                let message = format!("cannot drop {kind} \"{name}\": it is read by {others}");
                return Err(
                    Error::plan(message).with_hint("Drop those views first, or drop with cascade.")
                );
            }
        }
        Ok(())
    }
}
