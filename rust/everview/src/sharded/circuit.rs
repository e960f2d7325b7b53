//! Tables, views and their operators, here or in shards: what it has, and how they come and go.

use std::sync::Arc;

use everview_circuit as local;
use everview_expr::{Error, Field, Result};
use everview_plan::Plan;
use everview_store::{self as store, Workers};
use serde::{Deserialize, Serialize};

use super::Relation;
use super::functions::ShippedPlan;
use super::relation::Size;
use crate::cluster::{Cluster, Procedures, Sent, Site, Slot};

/// A persistent value. An operation that fails may leave it half changed.
#[derive(Clone, Default)]
pub(crate) struct Circuit {
    /// It has only the code of functions if there are shards.
    pub(super) here: local::Circuit,
    pub(super) there: Option<Arc<Shards>>,
}

/// The workers' circuits, and what the driver must know of them without asking.
#[derive(Clone)]
pub(super) struct Shards {
    pub cluster: Cluster,
    pub slot: Operators,
    pub outline: Arc<Outline>,
    pub rows: imbl::HashMap<Arc<str>, Relation>,
    failures: Vec<(Option<Arc<str>>, Error)>,
    pub calls_functions: bool,
}

pub(super) type Operators = Slot<local::Circuit>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outline {
    tables: Vec<Arc<str>>,
    /// Each with what it reads, and after that.
    pub views: Vec<(Arc<str>, Vec<Arc<str>>)>,
}

/// What a worker says of its shard after changing it.
#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    /// Only the first worker gives it, and not after a step.
    outline: Option<Outline>,
    /// Why each view that fails cannot be read and, under no name, why the whole cannot commit.
    failures: Vec<(Option<Arc<str>>, Sent<Error>)>,
    calls_functions: bool,
}

/// The operators that a view had.
pub(crate) enum Detached {
    Here(local::Detached),
    There(Slot<local::Detached>),
}

impl Site {
    /// Keeps `circuit` in `slot`. It `is_reshaped` if its names or what they read may have changed.
    pub(super) fn report(
        &self,
        slot: &Operators,
        circuit: local::Circuit,
        is_reshaped: bool,
    ) -> Result<Report> {
        let mut report = Report {
            outline: None,
            failures: Vec::new(),
            calls_functions: circuit.functions().are_called(),
        };
        if is_reshaped && self.rank == 0 {
            let (tables, views) = circuit.names();
            let views = views.into_iter().map(|view| circuit.inputs(&view).map(|it| (view, it)));
            report.outline = Some(Outline { tables, views: views.collect::<Result<_>>()? });
        }
        if let Err(whole) = circuit.require_no_failure() {
            let failure =
                |view: Arc<str>| Some((Some(view.clone()), Sent(circuit.rows(&view).err()?)));
            report.failures.extend(circuit.names().1.into_iter().filter_map(failure));
            report.failures.push((None, Sent(whole)));
        }
        self.put(slot, circuit);
        Ok(report)
    }
}

impl Shards {
    /// Moves on to the circuits in `slot`, of which the workers gave `reports`.
    pub fn update(&mut self, slot: Operators, reports: impl IntoIterator<Item = Report>) {
        (self.slot, self.failures, self.calls_functions) = (slot, Vec::new(), false);
        for Report { outline, failures, calls_functions } in reports {
            self.failures.extend(failures.into_iter().map(|(view, Sent(error))| (view, error)));
            self.calls_functions |= calls_functions;
            if let Some(outline) = outline {
                let names = outline.tables.iter().chain(outline.views.iter().map(|(view, _)| view));
                let names: foldhash::HashSet<_> = names.collect();
                self.rows.retain(|name, _| names.contains(name));
                self.outline = Arc::new(outline);
            }
        }
    }

    fn edit(&mut self, edit: Edit) -> Result<()> {
        let slot = self.cluster.slot();
        let reports = self.cluster.all(edit_shard, (slot.clone(), self.slot.clone(), edit))?;
        self.update(slot, reports);
        Ok(())
    }

    fn require_no_failure_of(&self, view: Option<&str>) -> Result<()> {
        let failure = self.failures.iter().find(|(of, _)| of.as_deref() == view);
        failure.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}

fn unknown(name: &str) -> Error {
    Error::internal(format!("the circuit has no \"{name}\""))
}

/// What it has.
impl Circuit {
    /// An empty circuit of the same database, on `cluster` if there is one.
    pub fn sibling_on(&self, cluster: Option<&Cluster>) -> Self {
        let shards = |cluster: &Cluster| {
            let (outline, rows, failures, calls_functions) = Default::default();
            let (cluster, slot) = (cluster.clone(), Slot::FIRST);
            Arc::new(Shards { cluster, slot, outline, rows, failures, calls_functions })
        };
        Self { here: self.here.sibling(), there: cluster.map(shards) }
    }

    /// An empty circuit of the same database, which shares the results of Python functions.
    pub fn sibling(&self) -> Self {
        self.sibling_on(self.cluster())
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.there.as_ref().map(|shards| &shards.cluster)
    }

    /// Fails if some of it was on a worker that is lost.
    pub fn require_whole(&self) -> Result<()> {
        self.cluster().map_or(Ok(()), Cluster::require_whole)
    }

    pub(super) fn shards_mut(&mut self) -> Option<&mut Shards> {
        self.there.as_mut().map(Arc::make_mut)
    }

    /// Whether it has a table or view of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.there
            .as_ref()
            .map_or_else(|| self.here.contains(name), |it| it.rows.contains_key(name))
    }

    /// Whether a view reads the table or view `name`.
    pub fn is_read(&self, name: &str) -> bool {
        let Some(shards) = &self.there else { return self.here.is_read(name) };
        shards.outline.views.iter().flat_map(|(_, inputs)| inputs).any(|input| **input == *name)
    }

    /// The tables and views that the view `name` reads directly, in alphabetical order.
    pub fn inputs(&self, name: &str) -> Result<Vec<Arc<str>>> {
        let Some(shards) = &self.there else { return self.here.inputs(name) };
        let view = shards.outline.views.iter().find(|(view, _)| **view == *name);
        self.rows_despite_failures(name).map(|_| view.map(|it| it.1.clone()).unwrap_or_default())
    }

    /// The names of its tables, and then of its views, each after those that it reads.
    pub fn names(&self) -> (Vec<Arc<str>>, Vec<Arc<str>>) {
        let Some(shards) = &self.there else { return self.here.names() };
        let Outline { tables, views } = &*shards.outline;
        (tables.clone(), views.iter().map(|(view, _)| view.clone()).collect())
    }

    /// The rows of a table or view as of the last step.
    pub fn rows(&self, name: &str) -> Result<Relation> {
        let Some(shards) = &self.there else { return Ok(self.here.rows(name)?.clone().into()) };
        shards.require_no_failure_of(Some(name))?;
        self.rows_despite_failures(name)
    }

    /// Like [`rows`](Self::rows), but a view gives the rows that did not fail.
    pub fn rows_despite_failures(&self, name: &str) -> Result<Relation> {
        match &self.there {
            Some(shards) => shards.rows.get(name).cloned().ok_or_else(|| unknown(name)),
            None => Ok(self.here.rows_despite_failures(name)?.clone().into()),
        }
    }

    /// Fails if a view has a failure that it does not accept.
    pub fn require_no_failure(&self) -> Result<()> {
        match &self.there {
            Some(shards) => shards.require_no_failure_of(None),
            None => self.here.require_no_failure(),
        }
    }
}

/// Changing it. Each method is explained at the one of [`local::Circuit`] that does the work.
impl Circuit {
    pub fn add_table(&mut self, name: &str, rows: Relation) -> Result<()> {
        let Some(shards) = self.shards_mut() else {
            self.here.add_table(name, rows.here);
            return Ok(());
        };
        let (rows, slot) = rows.on(&shards.cluster)?;
        shards.rows.insert(name.into(), rows);
        shards.edit(Edit::AddTable(name.into(), slot))
    }

    pub fn define_view(
        &mut self,
        name: &str,
        plan: &Plan,
        fields: Vec<Field>,
        workers: Workers,
    ) -> Result<Relation> {
        let code = self.here.functions().clone();
        let Some(shards) = self.shards_mut() else {
            return self.here.define_view(name, plan, fields, workers).map(Relation::from);
        };
        let (cluster, plan) = (shards.cluster.clone(), ShippedPlan::of(plan, &code)?);
        let slots = (cluster.slot(), cluster.slot());
        let arguments =
            (slots.clone(), shards.slot.clone(), name.into(), plan, Sent(fields.clone()));
        let (reports, sizes): (Vec<_>, Vec<_>) =
            cluster.all(define_view, arguments)?.into_iter().unzip();
        let rows = Relation::new(fields).kept(&cluster, slots.1, sizes);
        shards.rows.insert(name.into(), rows.clone());
        shards.update(slots.0, reports);
        Ok(rows)
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        match self.shards_mut() {
            Some(shards) => shards.edit(Edit::Remove(name.into())),
            None => self.here.remove(name),
        }
    }

    pub fn set_quarantining(&mut self, name: &str, quarantines: bool) -> Result<()> {
        let Some(shards) = self.shards_mut() else {
            self.here.set_quarantining(name, quarantines);
            return Ok(());
        };
        shards.edit(Edit::SetQuarantining(name.into(), quarantines))
    }

    pub fn adopt(&mut self, name: &str, donor: &Self) -> Result<()> {
        let (Some(shards), Some(donor)) = (self.shards_mut(), &donor.there) else {
            return self.here.adopt(name, &donor.here);
        };
        // The update leaves out those that it has no need of.
        for (name, rows) in &donor.rows {
            shards.rows.entry(name.clone()).or_insert_with(|| rows.clone());
        }
        shards.edit(Edit::Adopt(name.into(), donor.slot.clone()))
    }

    pub fn extract(&self, name: &str) -> Result<Self> {
        let mut part = self.sibling();
        part.adopt(name, self).map(|()| part)
    }

    pub fn without<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut scratch = self.clone();
        match scratch.shards_mut() {
            Some(shards) => shards.edit(Edit::Without(names.map(String::from).collect()))?,
            None => scratch.here = self.here.without(names),
        }
        Ok(scratch)
    }

    pub fn detach(&mut self, name: &str) -> Result<Detached> {
        let Some(shards) = self.shards_mut() else {
            return self.here.detach(name).map(Detached::Here);
        };
        let former = shards.cluster.slot();
        shards.edit(Edit::Detach(name.into(), former.clone())).map(|()| Detached::There(former))
    }

    /// The workers do not say how far they have come.
    pub fn measure_by(&mut self, meter: Arc<local::Meter>) {
        if self.there.is_none() {
            self.here.measure_by(meter);
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Edit {
    AddTable(String, Slot<store::Relation>),
    Remove(String),
    SetQuarantining(String, bool),
    Adopt(String, Operators),
    Without(Vec<String>),
    Detach(String, Slot<local::Detached>),
}

pub(super) fn procedures(all: &mut Procedures) {
    all.add(edit_shard).add(define_view);
}

fn edit_shard(site: &Site, (slot, circuit, edit): (Operators, Operators, Edit)) -> Result<Report> {
    let mut circuit = site.get(&circuit)?;
    match edit {
        Edit::AddTable(name, rows) => circuit.add_table(&name, site.get(&rows)?),
        Edit::Remove(name) => circuit.remove(&name)?,
        Edit::SetQuarantining(name, quarantines) => circuit.set_quarantining(&name, quarantines),
        Edit::Adopt(name, donor) => circuit.adopt(&name, &site.get(&donor)?)?,
        Edit::Without(names) => circuit = circuit.without(names.iter().map(String::as_str)),
        Edit::Detach(name, former) => site.put(&former, circuit.detach(&name)?),
    }
    site.report(&slot, circuit, true)
}

type Definition =
    ((Operators, Slot<store::Relation>), Operators, String, ShippedPlan, Sent<Vec<Field>>);

fn define_view(site: &Site, definition: Definition) -> Result<(Report, Size)> {
    let (slots, circuit, name, plan, Sent(fields)) = definition;
    let mut circuit = site.get(&circuit)?;
    let rows = circuit.define_view(&name, &plan.revived(site)?, fields, site.workers)?;
    Ok((site.report(&slots.0, circuit, true)?, site.keep(&slots.1, rows)))
}
