//! The registries of functions, from which the reference pages are generated.

use pyo3::prelude::*;

/// A function's family, names, signatures, description and example.
type Entry = (&'static str, Vec<&'static str>, Vec<&'static str>, &'static str, &'static str);

#[pyfunction]
pub fn function_reference() -> Vec<Entry> {
    let scalars = everview_expr::functions().map(|(family, it)| {
        (family, it.names().collect(), it.signatures().collect(), it.description(), it.example())
    });
    let aggregates = everview_plan::builder::AGGREGATES.iter().map(|it| {
        ("Aggregates", [&[it.name], it.aliases].concat(), Vec::new(), it.description, it.example)
    });
    let windows = everview_plan::builder::WINDOW_FUNCTIONS
        .iter()
        .map(|it| ("Windows", it.names.to_vec(), Vec::new(), it.description, it.example));
    scalars.chain(aggregates).chain(windows).collect()
}
