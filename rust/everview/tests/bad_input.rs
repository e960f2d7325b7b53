//! What only a caller in Rust can get wrong.

use std::sync::Arc;
use std::time::Duration;

use everview::arrow_array::{ArrayRef, Int64Array, RecordBatch};
use everview::{
    Clock, Connection, Data, Database, Options, Parameters, Refresh, Result, Type, Value,
    ViewOptions,
};

fn connected() -> Connection {
    let mut connection = Database::open(Options::default()).unwrap().connect();
    connection.sql("CREATE TABLE t (a BIGINT PRIMARY KEY, b BIGINT)", &Parameters::None).unwrap();
    connection
}

fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("it is refused").to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_value_must_be_of_its_type() {
    let mut connection = connected();
    let texts = Type::List(Type::Text.into());
    for (value, ty) in [
        (Value::Int(5), Type::Float64),
        (Value::Int(300), Type::Int8),
        (Value::Int(-1), Type::Time),
        (Value::Int(1), Type::Decimal(99, 0)),
        (Value::List([Value::Int(1)].into()), texts),
    ] {
        let parameters = Parameters::Positional(vec![(value.clone(), ty.clone())]);
        assert_refused(connection.sql("SELECT ?", &parameters), "parameter $1");
        assert_refused(connection.get("t", &[("a".into(), (value, ty))]), "the value for \"a\"");
    }
}

#[test]
fn a_batch_must_have_the_columns_of_its_data() {
    let mut connection = connected();
    let batch = |names: &[&str]| {
        let column = |name| (name, Arc::new(Int64Array::from(vec![1])) as ArrayRef);
        RecordBatch::try_from_iter(names.iter().map(column)).unwrap()
    };
    for other in [batch(&["a"]), batch(&["b", "a"])] {
        let first = batch(&["a", "b"]);
        let data = Data { schema: first.schema(), batches: vec![first, other] };
        assert_refused(connection.upsert("t", &data), "batch 1 has other columns");
    }
}

#[test]
fn an_interval_cannot_be_zero() {
    let mut options = Options::default();
    options.clock = Some(Clock::Every(Duration::ZERO));
    assert_refused(Database::open(options), "cannot be zero");

    let (mut connection, mut options) = (connected(), ViewOptions::default());
    options.refresh = Refresh::Every(Duration::ZERO);
    let query = connection.scan("t").unwrap();
    assert_refused(connection.create_view("v", &query, options), "cannot be zero");
}
