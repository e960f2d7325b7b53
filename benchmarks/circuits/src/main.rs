//! `circuits dbsp|differential FOLDER SHAPE` runs one shape as `../peers.py` describes.

mod with_dbsp;
mod with_differential;
mod workload;

use workload::Workload;

// everview and Feldera both ship with mimalloc.
#[global_allocator]
static ALLOCATOR: dbsp::mimalloc::MiMalloc = dbsp::mimalloc::MiMalloc;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [engine, folder, shape] =
        <[String; 3]>::try_from(arguments).expect("usage: circuits dbsp|differential FOLDER SHAPE");
    let workload = Workload::read(folder.as_ref());
    match engine.as_str() {
        "dbsp" => with_dbsp::run(workload, shape),
        "differential" => with_differential::run(workload, shape),
        _ => panic!("no engine is named {engine}"),
    }
}
