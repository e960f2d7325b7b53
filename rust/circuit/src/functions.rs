//! What all the circuits of one database share about Python functions: their code, and the way to
//! each other's results.
//!
//! A result belongs to the state of the operators whose rows need it. This only points at every
//! such state that is still alive, in any version, so it keeps nothing from being freed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use everview_expr::{Code, Digest, Error, Expr, External, Field, Op, Result, Type};
use everview_plan::Plan;
use everview_store::{Batch, Relation};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::operators::numbered_fields;

/// The Python functions of one database. Clones are the same.
#[derive(Clone, Default)]
pub struct Functions(Arc<Shared>);

#[derive(Default)]
struct Shared {
    by_call: Mutex<HashMap<Digest, Weak<Function>>>,
    /// By fingerprint, the code of the functions that stored plans call, once it is supplied.
    supplied: Mutex<HashMap<String, Option<Arc<dyn Code>>>>,
    /// Results read from files, the newest last, while operators are brought up to date.
    offered: Mutex<HashMap<Digest, Vec<Relation>>>,
    is_logged: AtomicBool,
}

impl Functions {
    /// Makes operators note the results that they gain, for [`Results::gained`].
    pub fn start_logging(&self) {
        self.0.is_logged.store(true, Ordering::Relaxed);
    }

    /// Whether any operator calls a function.
    pub fn are_called(&self) -> bool {
        self.0.by_call.lock().values().any(|function| function.strong_count() > 0)
    }

    /// Notes that a stored plan calls `function`, whose code is therefore worth keeping.
    pub fn expect(&self, function: &External) {
        self.0.supplied.lock().entry(function.fingerprint.clone()).or_default();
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

    /// Like [`supply`](Self::supply), for the plan of a view that is being defined. Operators also
    /// switch to its code, in which what no fingerprint covers, such as a client, is the newest.
    pub fn renew(&self, plan: &Plan) {
        for external in plan.externals() {
            self.supply(&external);
            let alive: Vec<_> = self.0.by_call.lock().values().filter_map(Weak::upgrade).collect();
            for function in alive.iter().filter(|it| it.fingerprint == external.fingerprint) {
                if let Some(code) = external.code() {
                    *function.renewed.lock() = Some(code.clone());
                }
            }
        }
    }

    /// Lets operators take `rows`, which are results of `call`, in preference to all others.
    pub fn offer(&self, call: &Expr, rows: Relation) {
        self.0.offered.lock().entry(call.digest()).or_default().push(rows);
    }

    /// Ends all [offers](Self::offer).
    pub fn withdraw_offers(&self) {
        self.0.offered.lock().clear();
    }

    /// The function that `call` calls, for the types of its arguments.
    pub(crate) fn called_by(&self, call: &Expr) -> Result<Arc<Function>> {
        let Op::External(external) = call.op() else {
            return Err(Error::internal("a call operator has no function"));
        };
        self.supply(external);
        let columns = call.args().iter().enumerate();
        let columns = columns.map(|(index, arg)| Expr::column(index, arg.ty().clone()));
        let call = Expr::new(call.op().clone(), columns.collect(), call.ty().clone());
        let mut by_call = self.0.by_call.lock();
        by_call.retain(|_, function| function.strong_count() > 0);
        Ok(by_call.get(&call.digest()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (digest, all, holders) = (call.digest(), self.clone(), Mutex::default());
            let (fingerprint, renewed) = (external.fingerprint.clone(), Mutex::default());
            let function = Arc::new(Function { call, fingerprint, renewed, all, holders });
            by_call.insert(digest, Arc::downgrade(&function));
            function
        }))
    }
}

/// One function on arguments of given types.
pub(crate) struct Function {
    /// Its call on the columns of its results.
    call: Expr,
    fingerprint: String,
    /// Its code as of the latest definition of a view.
    renewed: Mutex<Option<Arc<dyn Code>>>,
    all: Functions,
    /// The newest last. An operator keeps its latest rows after their version has gone.
    holders: Mutex<Vec<(Weak<Relation>, Weak<Results>)>>,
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
        let supplied = || self.all.0.supplied.lock().get(&external.fingerprint).cloned().flatten();
        let renewed = self.renewed.lock().clone();
        renewed.or(external.code().cloned()).or_else(supplied).ok_or_else(|| {
            Error::plan(format!("function \"{}\" is not defined in this process", external.name))
                .with_detail("A row needs a result that is not stored, and no code is ever stored.")
                .with_hint("Define the view again, or pass the unchanged function to db.register.")
        })
    }

    /// Where results may be found, the likeliest first.
    pub fn sources(&self) -> Vec<Source> {
        let offered = self.all.0.offered.lock().get(&self.call.digest()).cloned();
        let offered = offered.into_iter().flatten().rev();
        let offered =
            offered.map(|rows| Source { rows: Arc::new(rows), has_lasting_failures: true });
        let holders = self.holders.lock();
        let held = holders.iter().rev().filter_map(|(rows, results)| {
            Some(Source { rows: rows.upgrade()?, has_lasting_failures: results.strong_count() > 0 })
        });
        offered.chain(held).collect()
    }

    /// The state of an operator that has `rows`, having gained `more` since it had `former`.
    pub fn holding(
        &self,
        rows: Relation,
        former: Option<&Results>,
        more: Option<Batch>,
    ) -> Arc<Results> {
        let mut gained = former.map(|former| former.gained.lock().clone()).unwrap_or_default();
        gained.extend(more);
        let (call, rows, gained) = (self.call.clone(), Arc::new(rows), Mutex::new(gained));
        let results = Arc::new(Results { call, rows, gained });
        let mut holders = self.holders.lock();
        holders.retain(|(rows, _)| rows.strong_count() > 0);
        holders.push((Arc::downgrade(&results.rows), Arc::downgrade(&results)));
        results
    }

    pub fn is_logged(&self) -> bool {
        self.all.0.is_logged.load(Ordering::Relaxed)
    }
}

/// The results that one operator holds in one version.
pub struct Results {
    call: Expr,
    pub(crate) rows: Arc<Relation>,
    gained: Mutex<imbl::Vector<Batch>>,
}

impl Results {
    /// No results of `call`. The columns are its arguments, its value and the text of its failure;
    /// a call with no arguments has `true` in their place.
    pub fn none_of(call: &Expr) -> Relation {
        let mut types: Vec<Type> = call.args().iter().map(|arg| arg.ty().clone()).collect();
        types.extend(types.is_empty().then_some(Type::Bool));
        let key = types.iter().enumerate().map(|(index, ty)| Expr::column(index, ty.clone()));
        let outcome = [Field::new("value", call.ty().clone()), Field::new("failure", Type::Text)];
        Relation::new(numbered_fields(&types).into_iter().chain(outcome).collect(), key.collect())
    }

    /// The function's call on the columns of [`rows`](Self::rows).
    pub fn call(&self) -> &Expr {
        &self.call
    }

    /// The results, each weighted by the rows that need it.
    pub fn rows(&self) -> &Relation {
        &self.rows
    }

    /// Those that the operator has taken on since its results were last [logged](Self::mark_logged).
    pub fn gained(&self) -> Vec<Batch> {
        self.gained.lock().iter().cloned().collect()
    }

    /// Notes that all of them are on disk.
    pub fn mark_logged(&self) {
        self.gained.lock().clear();
    }
}
