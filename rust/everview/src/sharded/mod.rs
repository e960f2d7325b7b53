//! The large values of a database, which are in this process or in shards on a
//! [cluster](crate::cluster). The rest of the crate cannot tell which.
//!
//! Each type has the name and the methods of the one that it stands for. A method does its work
//! here, or has each worker do the same to its shard through the procedure that follows it.
//!
//! Invariant: the rows of a table or view are on the workers that its
//! [placement](everview_store::Relation::placement) names, so equal rows and equal keys meet.

mod circuit;
mod functions;
mod indexes;
mod inspect;
mod loading;
mod query;
mod relation;
mod saving;
mod spool;
mod step;
mod transform;
mod writes;

pub(crate) use self::circuit::Circuit;
pub(crate) use self::indexes::{Indexing, build_indexes};
pub(crate) use self::loading::{Loader, Loading};
pub(crate) use self::relation::Relation;
pub(crate) use self::saving::{Saver, Saving};
pub(crate) use self::spool::Spool;
pub(crate) use self::step::Change;
pub(crate) use self::transform::Transform;
pub(crate) use self::writes::Written;
use crate::cluster::Procedures;

/// All that a worker can be asked to do.
pub(crate) fn procedures() -> Procedures {
    let mut all = Procedures::default();
    for add in [
        circuit::procedures,
        functions::procedures,
        indexes::procedures,
        inspect::procedures,
        loading::procedures,
        query::procedures,
        relation::procedures,
        saving::procedures,
        spool::procedures,
        step::procedures,
        transform::procedures,
        writes::procedures,
    ] {
        add(&mut all);
    }
    all
}
