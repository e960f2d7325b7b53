//! Golden plans, hash equalities, and random plans checked against a naive interpreter.

mod golden;
mod interpreter;
mod random;
