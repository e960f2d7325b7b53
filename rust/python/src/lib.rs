//! The private extension module `everview._everview`.
//!
//! It converts arguments, releases the GIL, calls the engine and maps errors. The public interface
//! is the Python package around it.

mod allocator;
mod capsule;
mod cells;
mod cluster;
mod columns_in;
mod columns_out;
mod connection;
mod declarations;
mod durations;
mod engine;
mod engine_call;
mod exit;
mod files;
mod function;
mod incoming;
mod logging;
mod objects;
mod progress_bar;
mod python_call;
mod query;
mod reference;
mod rows;
mod scalar;
mod staging;
mod subscription;
mod term;
mod validate;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

#[pymodule]
fn _everview(module: &Bound<'_, PyModule>) -> PyResult<()> {
    engine_call::watch_forks(module.py())?;
    logging::forward_logs(module.py())?;
    exit::watch_exit(module.py())?;
    everview::supply_files(&files::PackageFiles);
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(declarations::declared_views, module)?)?;
    module.add_function(wrap_pyfunction!(declarations::defined_view, module)?)?;
    module.add_function(wrap_pyfunction!(declarations::names_used, module)?)?;
    module.add_function(wrap_pyfunction!(declarations::outline, module)?)?;
    module.add_function(wrap_pyfunction!(files::table_schema, module)?)?;
    module.add_function(wrap_pyfunction!(reference::function_reference, module)?)?;
    module.add_class::<cluster::Worker>()?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<staging::Definitions>()?;
    module.add_class::<staging::Progress>()?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<function::Function>()?;
    module.add_class::<function::Results>()?;
    module.add_class::<query::Query>()?;
    module.add_class::<rows::Parts>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<subscription::Subscription>()?;
    module.add_class::<term::Term>()
}
