//! What all the circuits of one database share about Python functions: their code, and the way to
//! each other's results.
//!
//! A result belongs to the state of the operators whose rows need it. This only points at every
//! such state that is still alive, in any version, so it keeps nothing from being freed.
//!
//! Invariant: those states agree on the result for an argument, even if the function is not
//! deterministic. So an operator may take a result from any of them.

mod recovery;
mod results;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use everview_expr::{Code, Error, External, Result};
use everview_plan::Plan;
use everview_store::Relation;
use foldhash::HashMap;
use parking_lot::{Mutex, ReentrantMutex};

use self::recovery::Recovery;
pub use self::results::{Callee, Results};
pub(crate) use self::results::{forget, look_up, updated};

/// The Python functions of one database. Clones are the same.
#[derive(Clone, Default)]
pub struct Functions(Arc<Shared>);

#[derive(Default)]
struct Shared {
    called: Mutex<HashMap<Callee, Weak<Function>>>,
    /// By fingerprint, the code of the functions that stored plans call, once it is supplied.
    supplied: Mutex<HashMap<String, Option<Arc<dyn Code>>>>,
    /// Only while the database opens.
    recovery: Mutex<Option<Recovery>>,
    is_logged: AtomicBool,
}

impl Functions {
    /// Makes operators note the results that they gain, for [`Results::unlogged`].
    pub fn start_logging(&self) {
        self.0.is_logged.store(true, Ordering::Relaxed);
    }

    /// Whether any operator calls a function.
    pub fn are_called(&self) -> bool {
        self.0.called.lock().values().any(|function| function.strong_count() > 0)
    }

    /// Notes the functions that a stored `plan` calls, whose code is therefore worth keeping.
    pub fn expect(&self, plan: &Plan) {
        for function in plan.externals() {
            self.0.supplied.lock().entry(function.fingerprint.clone()).or_default();
        }
    }

    /// Whether some stored plan calls a function that has not been supplied.
    pub fn are_awaited(&self) -> bool {
        self.0.supplied.lock().values().any(Option::is_none)
    }

    /// Gives the stored plans that call a captured `function` its code.
    pub fn supply(&self, function: &External) {
        if let Some(code) = function.code()
            && let Some(awaited) = self.0.supplied.lock().get_mut(&function.fingerprint)
        {
            awaited.get_or_insert_with(|| code.clone());
        }
    }

    /// The code of `function`: its own, or else what has been supplied for it.
    pub fn code_of(&self, function: &External) -> Option<Arc<dyn Code>> {
        let supplied = || self.0.supplied.lock().get(&function.fingerprint).cloned().flatten();
        function.code().cloned().or_else(supplied)
    }

    /// Like [`supply`](Self::supply), for the plan of a view that is being defined. Operators also
    /// switch to its code, in which what no fingerprint covers, such as a client, is the newest.
    pub fn renew(&self, plan: &Plan) {
        for external in plan.externals() {
            self.supply(&external);
            let alive: Vec<_> = self.0.called.lock().values().filter_map(Weak::upgrade).collect();
            for function in alive.iter().filter(|it| it.callee.fingerprint == external.fingerprint)
            {
                if let Some(code) = external.code() {
                    *function.renewed.lock() = Some(code.clone());
                }
            }
        }
    }

    /// The one function for `callee`, which some plan knows as `external`.
    pub(crate) fn find(&self, callee: Callee, external: &External) -> Arc<Function> {
        self.supply(external);
        let mut called = self.0.called.lock();
        called.retain(|_, function| function.strong_count() > 0);
        called.get(&callee).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (renewed, holders, turn) = Default::default();
            let (callee, all) = (Arc::new(callee), self.clone());
            let function = Arc::new(Function { callee, renewed, all, holders, turn });
            called.insert(Callee::clone(&function.callee), Arc::downgrade(&function));
            function
        })
    }
}

/// What the operators of one [`Callee`] share.
pub(crate) struct Function {
    pub callee: Arc<Callee>,
    /// Its code as of the latest definition of a view.
    renewed: Mutex<Option<Arc<dyn Code>>>,
    all: Functions,
    /// The newest last. An operator keeps its latest rows after their version has gone.
    holders: Mutex<Vec<(Weak<Relation>, Weak<Results>)>>,
    /// Held from a last look at the others' results until one's own can be seen, and never while
    /// the function runs. Reentrant, since a signal handler may make a query meanwhile.
    pub turn: ReentrantMutex<()>,
}

/// Results that an operator may take for its own.
pub(crate) struct Source {
    pub rows: Arc<Relation>,
    /// A failure that no version of the database holds deserves another try.
    pub has_lasting_failures: bool,
}

impl Function {
    /// The code of `external`, which is this function as some plan has it.
    pub fn code(&self, external: &External) -> Result<Arc<dyn Code>> {
        let renewed = self.renewed.lock().clone();
        let missing = || {
            Error::plan(format!("function \"{}\" is not defined in this process", external.name))
                .with_detail("A row needs a result that is not stored, and no code is ever stored.")
                .with_hint("Define the view again, or pass the unchanged function to db.register.")
        };
        let stand_in = || Some(self.all.0.recovery.lock().as_mut()?.stand_in(&external.name));
        renewed.or_else(|| self.all.code_of(external)).or_else(stand_in).ok_or_else(missing)
    }

    /// Where results may be found, the likeliest first.
    pub fn sources(&self) -> Vec<Source> {
        let lasting = |rows| Source { rows, has_lasting_failures: true };
        let recovered = self.all.0.recovery.lock().as_ref().map(|it| it.results_of(&self.callee));
        let mut sources: Vec<_> = recovered.into_iter().flatten().map(lasting).collect();
        for (rows, results) in self.holders.lock().iter().rev() {
            let (rows, results) = (rows.upgrade(), results.upgrade());
            sources
                .extend(rows.map(|rows| Source { rows, has_lasting_failures: results.is_some() }));
            sources.extend(results.and_then(|results| results.unlogged()).map(lasting));
        }
        sources
    }

    /// The state of an operator that has `rows`.
    pub fn holding(&self, rows: Arc<Relation>, unlogged: Option<Arc<Relation>>) -> Arc<Results> {
        let (callee, unlogged) = (self.callee.clone(), Mutex::new(unlogged));
        let results = Arc::new(Results { callee, rows, unlogged });
        let mut holders = self.holders.lock();
        holders.retain(|(rows, _)| rows.strong_count() > 0);
        holders.push((Arc::downgrade(&results.rows), Arc::downgrade(&results)));
        results
    }

    pub fn is_logged(&self) -> bool {
        self.all.0.is_logged.load(Ordering::Relaxed)
    }
}
