//! Views that do not follow every commit.
//!
//! Such a view has two versions. Its *operators* are a circuit of their own, whose tables are its
//! inputs as they were at its mark; catching up steps them by the [backlogs](crate::deferred::backlog) since.
//! Its *stored* rows are the operators' output at the last refresh. A refresh catches up and then
//! stores; a fresh read catches up a copy and keeps nothing.
//!
//! Each view takes in each input's changes from its own mark, after that input has caught up. So
//! nothing is missed or counted twice, whatever versions the views of a chain or diamond are at.

pub(crate) mod backlog;
pub(crate) mod pile;
mod refresh;
mod refresher;

use std::sync::Arc;

use everview_expr::{Error, Result};
use everview_store::Workers;
use parking_lot::Mutex;

use crate::deferred::backlog::{Backlog, Mark, Waiting, earlier};
use crate::sharded::{Change, Circuit, Relation, Spool};

/// Operators that lag behind their inputs.
#[derive(Clone)]
pub(crate) struct Follower {
    /// One view, and its inputs as they were at `mark`.
    pub circuit: Circuit,
    pub view: Arc<str>,
    pub inputs: Arc<[Arc<str>]>,
    pub mark: Mark,
    /// A second held mark, up to which a copy is catching up while writes go on.
    pub aim: Option<Mark>,
}

#[derive(Clone)]
pub(crate) struct Deferred {
    /// `None` while an immediate view reads it: its operators are then stepped at every commit.
    pub follower: Option<Follower>,
    pub stored: Relation,
    /// The operators' rows less `stored`.
    pub unstored: Waiting,
}

/// Every deferred view, by name, and the changes that wait for them.
#[derive(Clone, Default)]
pub(crate) struct Deferrals {
    pub views: imbl::OrdMap<Arc<str>, Arc<Deferred>>,
    pub backlogs: imbl::OrdMap<Arc<str>, Backlog>,
    pub last_mark: Mark,
    /// A copy in which fresh reads have caught some views up. Any change here starts a new one.
    ahead: Arc<Mutex<Option<Deferrals>>>,
}

/// A follower with all that it needs to catch up, apart from the database.
pub(crate) struct Lag {
    pub follower: Follower,
    changes: Vec<(Arc<str>, Relation, Waiting)>,
}

/// A follower that has caught up, and what that did to its view.
pub(crate) struct CaughtUp {
    pub follower: Follower,
    output: Spool,
    since: Option<u64>,
}

impl Lag {
    pub fn catch_up(self, workers: Workers) -> Result<CaughtUp> {
        let (mut follower, mut changes, mut since) = (self.follower, Vec::new(), None);
        for (name, rows, waiting) in &self.changes {
            let difference = waiting.changes.net(workers)?;
            changes.push(Change { name, rows: rows.clone(), difference });
            since = earlier(since, waiting.since);
        }
        let output = follower.circuit.step(changes, workers)?;
        let output =
            output.into_iter().next().map(|(_, difference)| difference).unwrap_or_default();
        Ok(CaughtUp { follower, output, since })
    }
}

impl Deferrals {
    pub fn follower(&self, key: &str) -> Option<&Follower> {
        self.views.get(key)?.follower.as_ref()
    }

    /// The circuit that has the operators of `key`: its own, or else `stepped`.
    pub fn circuit_of<'a>(&'a self, key: &str, stepped: &'a Circuit) -> &'a Circuit {
        self.follower(key).map_or(stepped, |follower| &follower.circuit)
    }

    pub fn view_mut(&mut self, key: &str) -> Result<&mut Deferred> {
        self.ahead = Arc::default();
        let missing = || Error::internal(format!("view \"{key}\" is not deferred"));
        self.views.get_mut(key).map(Arc::make_mut).ok_or_else(missing)
    }

    /// Makes `key` a deferred view whose operators, wherever they are, give `rows`.
    pub fn add(&mut self, key: &Arc<str>, rows: Relation) {
        let view = Deferred { follower: None, stored: rows, unstored: Waiting::default() };
        self.ahead = Arc::default();
        self.views.insert(key.clone(), Arc::new(view));
    }

    pub fn remove(&mut self, key: &str) -> Result<()> {
        if self.views.contains_key(key) {
            self.set_circuit(key, None)?;
            self.views.remove(key);
        }
        Ok(())
    }

    /// Gives `key` other operators of its own, which have a view of that name and are up to date.
    pub fn set_circuit(&mut self, key: &str, circuit: Option<(Circuit, &str)>) -> Result<()> {
        let mut follower = None;
        if let Some((circuit, view)) = circuit {
            let inputs: Arc<[_]> = circuit.inputs(view)?.into();
            let mark = self.hold_present(&inputs);
            follower = Some(Follower { circuit, view: view.into(), inputs, mark, aim: None });
        }
        self.set_follower(key, follower)
    }

    fn set_follower(&mut self, key: &str, follower: Option<Follower>) -> Result<()> {
        let former = std::mem::replace(&mut self.view_mut(key)?.follower, follower);
        let Some(Follower { inputs, mark, aim, .. }) = former else { return Ok(()) };
        aim.into_iter().chain([mark]).try_for_each(|mark| self.release(&inputs, mark))
    }

    fn hold_present(&mut self, inputs: &[Arc<str>]) -> Mark {
        self.last_mark += 1;
        self.hold(inputs, self.last_mark);
        self.last_mark
    }

    fn hold(&mut self, inputs: &[Arc<str>], mark: Mark) {
        inputs.iter().for_each(|input| self.backlogs.entry(input.clone()).or_default().hold(mark));
    }

    fn release(&mut self, inputs: &[Arc<str>], mark: Mark) -> Result<()> {
        for input in inputs {
            let backlog = self.backlogs.entry(input.clone()).or_default();
            backlog.release(mark)?;
            if !backlog.has_readers() {
                self.backlogs.remove(input);
            }
        }
        Ok(())
    }

    /// Notes that the commit `since` changed the table `key`, or the operators' output for the view
    /// `key`. Says whether the change must wait for a refresh before anyone is told of it.
    pub fn record(
        &mut self,
        key: &str,
        changes: &Spool,
        since: u64,
        workers: Workers,
    ) -> Result<bool> {
        if self.backlogs.contains_key(key) {
            self.ahead = Arc::default();
            self.backlogs[key].push(changes, since, workers)?;
        }
        let is_deferred = self.views.contains_key(key);
        if is_deferred {
            self.view_mut(key)?.unstored.push(changes, since, workers)?;
        }
        Ok(is_deferred)
    }

    /// The first commit that the operators of `key` have yet to take in from its own inputs.
    pub fn behind_since(&self, key: &str) -> Option<u64> {
        let Follower { inputs, mark, .. } = self.follower(key)?;
        inputs.iter().filter_map(|input| self.backlogs[input].changed_since(*mark)).min()
    }

    /// What the operators of `key` have yet to take in from its own inputs, if anything.
    pub fn lag(&self, key: &str, stepped: &Circuit) -> Result<Option<Lag>> {
        let Some(follower) = self.follower(key) else { return Ok(None) };
        let mut changes = Vec::new();
        for input in follower.inputs.iter() {
            let waiting = self.backlogs[input].after(follower.mark);
            if waiting.since.is_some() {
                let rows = self.circuit_of(input, stepped).rows_despite_failures(input)?;
                changes.push((input.clone(), rows, waiting));
            }
        }
        Ok((!changes.is_empty()).then(|| Lag { follower: follower.clone(), changes }))
    }

    /// Like [`lag`](Self::lag), and holds the present so that it can be [`reach`](Self::reach)ed
    /// after further changes.
    pub fn aim(&mut self, key: &str, stepped: &Circuit) -> Result<Option<Lag>> {
        let Some(mut lag) = self.lag(key, stepped)? else { return Ok(None) };
        self.hold(&lag.follower.inputs, lag.follower.mark);
        lag.follower.aim = Some(self.hold_present(&lag.follower.inputs));
        self.set_follower(key, Some(lag.follower.clone()))?;
        Ok(Some(lag))
    }

    /// Moves `key` on to its aim, unless it has been moved or aimed elsewhere meanwhile.
    pub fn reach(&mut self, key: &str, caught_up: CaughtUp, workers: Workers) -> Result<()> {
        let CaughtUp { follower, output, since } = caught_up;
        follower.circuit.require_whole()?;
        let is_aimed_at = |&aim: &Mark| self.follower(key).is_some_and(|f| f.aim == Some(aim));
        let Some(mark) = follower.aim.filter(is_aimed_at) else { return Ok(()) };
        self.hold(&follower.inputs, mark);
        self.set_follower(key, Some(Follower { mark, aim: None, ..follower }))?;
        // Even with no output, since its stored rows are those of an earlier commit until a refresh.
        since.map_or(Ok(()), |since| self.record(key, &output, since, workers).map(drop))
    }

    /// Brings the operators of `views` up to date. Each comes after the deferred views that it reads.
    pub fn catch_up(
        &mut self,
        views: &[Arc<str>],
        stepped: &Circuit,
        workers: Workers,
    ) -> Result<()> {
        for key in views {
            if let Some(lag) = self.aim(key, stepped)? {
                self.reach(key, lag.catch_up(workers)?, workers)?;
            }
        }
        Ok(())
    }

    /// Fails if an expression fails in a view that one of `views` reads.
    pub fn require_sound_inputs(&self, views: &[Arc<str>], stepped: &Circuit) -> Result<()> {
        let inputs = views.iter().filter_map(|view| self.follower(view)).flat_map(|f| &*f.inputs);
        inputs
            .into_iter()
            .try_for_each(|input| self.circuit_of(input, stepped).rows(input).map(drop))
    }

    /// A copy in which `views` have [caught up](Self::catch_up). The work is remembered.
    pub fn caught_up(
        &self,
        views: &[Arc<str>],
        stepped: &Circuit,
        workers: Workers,
    ) -> Result<Self> {
        let remembered = self.ahead.lock().clone();
        let mut copy = remembered.unwrap_or_else(|| self.clone());
        if views.iter().any(|key| copy.behind_since(key).is_some()) {
            copy.catch_up(views, stepped, workers)?;
            let _outdone = self.ahead.lock().replace(copy.clone());
        }
        Ok(copy)
    }
}
