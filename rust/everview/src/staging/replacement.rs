//! Named proposals that wait in the catalog until they are applied or dropped.

use std::sync::Arc;

use everview_expr::{Error, Field, Result, Type};
use everview_plan::Query;

use super::proposal::{Proposal, Proposed};
use super::sketch::Sketch;
use crate::catalog::{Catalog, Entry, first_missing, folded, stored_fields};
use crate::data::WEIGHT;
use crate::draft::Draft;
use crate::{Connection, ViewOptions};

/// Before a replacement's key, names the rows that it would change.
const DIFF: &str = "DIFF ";

/// The replacement whose difference a scan of `name` reads, if it does.
pub(crate) fn diffed_replacement(name: &str) -> Option<&str> {
    name.strip_prefix(DIFF)
}

/// How a replacement is staged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplacementOptions {
    /// Apply it as soon as it has caught up.
    pub auto_apply: bool,
    /// The text of its query, for `SHOW CREATE`.
    pub sql: Option<String>,
}

impl ReplacementOptions {
    /// These options with those of SQL's `WITH (…)`.
    pub(crate) fn with(mut self, settings: &[(String, String)]) -> Result<Self> {
        for (option, value) in settings {
            if option != "auto_apply" {
                return Err(Error::plan(format!("no replacement option named \"{option}\""))
                    .with_hint("The only one is auto_apply. The view keeps its own options."));
            }
            let refused =
                |_| Error::plan(format!("auto_apply must be true or false, not '{value}'"));
            self.auto_apply = value.to_lowercase().parse().map_err(refused)?;
        }
        Ok(self)
    }
}

/// By folded name.
pub(crate) type Replacements = imbl::OrdMap<Arc<str>, Arc<Replacement>>;

pub(crate) struct Replacement {
    pub name: String,
    pub auto_apply: bool,
    pub(super) proposal: Arc<Proposal>,
}

impl Replacement {
    pub fn new(
        name: &str,
        view: &str,
        query: &Query,
        options: &ReplacementOptions,
    ) -> Result<Self> {
        let text = ViewOptions { sql: options.sql.clone(), ..Default::default() };
        let proposal = Proposal::from(Proposed::new(view, query, true, &text)?);
        let proposal = Arc::new(Proposal { replacement: Some(folded(name).into()), ..proposal });
        Ok(Self { name: name.to_owned(), auto_apply: options.auto_apply, proposal })
    }

    /// Its view, as it would define it.
    pub fn entry(&self) -> &Entry {
        &self.proposal.views[0].entry
    }

    /// The columns of its difference: its own, then `_weight`.
    pub fn diff_fields(&self) -> Vec<Field> {
        [&self.entry().source.fields[..], &[Field::new(WEIGHT, Type::Int64)]].concat()
    }

    pub fn diff(&self) -> Result<Query> {
        crate::feed::delta::require_room_for_weights(self.entry())?;
        let (name, fields) = (format!("{DIFF}{}", folded(&self.name)), self.diff_fields());
        let scan = everview_plan::Node::Scan { name, columns: stored_fields(&fields) };
        let names = fields.into_iter().map(|field| field.name).collect();
        Ok(Query { plan: everview_plan::Plan::new(scan), names, order: Vec::new() })
    }

    /// Fails unless its difference has the columns that a query `used`.
    pub fn require_diff_columns(&self, used: &[Field]) -> Result<()> {
        match first_missing(used, &stored_fields(&self.diff_fields())) {
            None => Ok(()),
            Some(_) => {
                Err(Error::plan(format!("replacement \"{}\" has other columns now", self.name))
                    .with_hint(
                        "It was staged anew after this query was built. Build the query again.",
                    ))
            }
        }
    }

    /// Fails unless it is for `view`.
    pub fn require_for(&self, view: &Entry) -> Result<()> {
        let (name, own, other) = (&self.name, &self.entry().source.name, &view.source.name);
        let refusal =
            || Error::plan(format!("replacement \"{name}\" is for \"{own}\", not for \"{other}\""));
        (self.entry().key == view.key).then_some(()).ok_or_else(refusal)
    }

    /// Whether `other` would do just the same.
    fn is_twin_of(&self, other: &Self) -> bool {
        let digest = |it: &Self| it.entry().view.as_ref().map(|view| view.definition.digest());
        let traits = |it: &Self| (it.entry().key.clone(), digest(it), it.auto_apply);
        traits(self) == traits(other)
    }
}

impl Catalog {
    pub fn replacement(&self, name: &str) -> Result<&Arc<Replacement>> {
        self.replacements.get(&*folded(name)).ok_or_else(|| {
            let names = self.replacements.values().map(|it| &*it.name);
            Error::plan(format!("no replacement named \"{name}\"")).suggesting(name, names)
        })
    }

    pub fn add_replacement(&mut self, replacement: Replacement) {
        self.replacements.insert(folded(&replacement.name).into(), Arc::new(replacement));
    }

    /// Has just `saved`. It keeps those of them that it has, as a call may be waiting for one.
    pub fn restore_replacements(&mut self, saved: Vec<Replacement>) {
        let known = std::mem::take(&mut self.replacements);
        for new in saved {
            let key: Arc<str> = folded(&new.name).into();
            let twin = known.get(&key).filter(|it| it.is_twin_of(&new)).cloned();
            self.replacements.insert(key, twin.unwrap_or_else(|| Arc::new(new)));
        }
    }

    /// Fails unless `proposal` is still the replacement `name`.
    pub(super) fn require_staged(&self, name: &str, proposal: &Arc<Proposal>) -> Result<()> {
        match Arc::ptr_eq(&self.replacement(name)?.proposal, proposal) {
            true => Ok(()),
            false => Err(Error::plan(format!("replacement \"{name}\" was dropped meanwhile"))),
        }
    }

    pub fn drop_replacements(&mut self, goes: impl Fn(&Replacement) -> bool) {
        for (name, _) in self.replacements.clone().iter().filter(|(_, it)| goes(it)) {
            self.replacements.remove(name);
        }
    }
}

impl Draft {
    pub fn create_replacement(
        &mut self,
        name: &str,
        view: &str,
        query: &Query,
        options: &ReplacementOptions,
    ) -> Result<()> {
        let catalog = &mut self.snapshot.catalog;
        catalog.get(view)?.as_materialized()?;
        if name.is_empty() {
            return Err(Error::plan("a name cannot be empty"));
        }
        if catalog.replacement(name).is_ok() {
            return Err(Error::plan(format!("replacement \"{name}\" already exists"))
                .with_hint("Drop it first, or choose another name."));
        }
        let new = Replacement::new(name, &catalog.get(view)?.source.name, query, options)?;
        if new.auto_apply {
            // Or the older might be applied last, and be the one that stays.
            catalog.drop_replacements(|it| it.auto_apply && it.entry().key == new.entry().key);
        }
        let proposal = new.proposal.clone();
        catalog.add_replacement(new);
        self.is_changed = true;
        self.prepare(&proposal).map(drop)
    }

    pub fn drop_replacement(&mut self, name: &str, if_exists: bool) -> Result<()> {
        if !if_exists {
            self.snapshot.catalog.replacement(name)?;
        }
        self.is_changed |= self.snapshot.catalog.replacements.remove(&*folded(name)).is_some();
        Ok(())
    }
}

/// Replacing views.
impl Connection {
    /// Stages `query` as a replacement for `view`, which hydrates in the background once this is
    /// committed, and gives its name. Staging the same again gives the one that is there.
    pub fn stage(
        &mut self,
        view: &str,
        query: &Query,
        name: Option<&str>,
        options: &ReplacementOptions,
    ) -> Result<String> {
        let new = Replacement::new("", view, query, options)?;
        self.writing(|draft| {
            let catalog = &draft.snapshot.catalog;
            let is_named =
                |it: &&Arc<Replacement>| name.is_none_or(|n| folded(n) == folded(&it.name));
            if let Some(twin) =
                catalog.replacements.values().filter(is_named).find(|it| it.is_twin_of(&new))
            {
                draft.snapshot.circuit.renew(&new.entry().as_view()?.definition.plan)?;
                draft.snapshot.trails.retry();
                return Ok(twin.name.clone());
            }
            let stem = format!("{}_replacement", catalog.get(view)?.source.name);
            let mut names = [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}_{n}")));
            let free = || names.find(|name| catalog.replacement(name).is_err());
            let name = name.map(str::to_owned).or_else(free).unwrap_or_default();
            draft.create_replacement(&name, view, query, options).map(|()| name)
        })
    }

    /// Makes the replacement `name` its view's definition, once it has hydrated.
    pub fn apply_replacement(&mut self, name: &str) -> Result<()> {
        let proposal = self.catalog()?.replacement(name)?.proposal.clone();
        self.put_in_place(&proposal).map(drop)
    }

    /// Drops the replacement `name`, and stops its hydration.
    pub fn drop_replacement(&mut self, name: &str) -> Result<()> {
        self.writing(|draft| draft.drop_replacement(name, false))
    }

    /// The name of each replacement, and that of its view.
    pub fn replacements(&self) -> Result<Vec<(String, String)>> {
        let names = |it: &Arc<Replacement>| (it.name.clone(), it.entry().source.name.clone());
        Ok(self.catalog()?.replacements.values().map(names).collect())
    }

    /// In words, how the replacement `name` differs from its view.
    pub fn replacement_reason(&mut self, name: &str) -> Result<String> {
        self.reading(|draft| {
            let proposal = &draft.snapshot.catalog.replacement(name)?.proposal;
            Ok(Sketch::new(&draft.snapshot).add(&proposal.views[0], true)?.reason)
        })
    }

    /// The canonical query of the replacement `name`.
    pub fn replacement_definition(&self, name: &str) -> Result<Query> {
        Ok(self.catalog()?.replacement(name)?.entry().as_view()?.definition.clone())
    }
}
