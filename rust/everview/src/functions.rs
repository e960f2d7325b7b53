//! The functions of the host language that SQL can name. They last as long as the process has the
//! database open, and are no part of any commit.

use std::sync::Arc;

use everview_expr::{Error, Result, UserFunction};
use everview_plan::builder;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Connection;
use crate::catalog::folded;

/// Shared by all versions of a catalog.
#[derive(Clone, Default)]
pub(crate) struct Registered(Arc<Mutex<HashMap<String, UserFunction>>>);

impl Registered {
    pub fn find(&self, name: &str) -> Option<UserFunction> {
        self.0.lock().get(name).cloned()
    }

    /// A copy that later registrations do not share with this.
    pub fn detached(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().clone())))
    }

    /// It only grows.
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }
}

impl Connection {
    /// Lets SQL call `function` as `name`, and gives its code to the stored views that lack it.
    #[doc(hidden)]
    pub fn register(&mut self, name: &str, function: UserFunction) -> Result<()> {
        let key = folded(name);
        if builder::is_aggregate(&key) || builder::is_window_function(&key) {
            return Err(Error::plan(format!("\"{name}\" is an aggregate or window function"))
                .with_hint("Register the function under another name, with name=."));
        }
        self.reading(|draft| {
            let circuit = &draft.snapshot.circuit;
            if circuit.functions().are_awaited() {
                function.external().captured()?.iter().try_for_each(|it| circuit.supply(it))?;
                draft.snapshot.trails.retry();
            }
            draft.snapshot.catalog.registered.0.lock().insert(key.clone(), function.clone());
            Ok(())
        })
    }

    /// The function that SQL knows by this lowercase name.
    #[doc(hidden)]
    pub fn function(&self, name: &str) -> Option<UserFunction> {
        self.catalog().ok()?.registered.find(name)
    }
}
