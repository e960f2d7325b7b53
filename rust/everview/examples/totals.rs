//! A view follows writes in Arrow and in SQL, and its feed gives what each commit did to it.
//!
//! Run it with `cargo run -p everview --example totals`.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;
use everview::{Data, Database, FeedOptions, Options, Parameters};

fn main() -> Result<(), Box<dyn Error>> {
    let mut connection = Database::open(Options::default())?.connect();
    connection.sql(
        "CREATE TABLE sales (id BIGINT PRIMARY KEY, shop VARCHAR, amount BIGINT);
         CREATE MATERIALIZED VIEW totals AS
         SELECT shop, sum(amount) AS total FROM sales GROUP BY shop ORDER BY shop",
        &Parameters::None,
    )?;

    let sales = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef),
        ("shop", Arc::new(StringArray::from(vec!["north", "north", "south"]))),
        ("amount", Arc::new(Int64Array::from(vec![10, 20, 5]))),
    ])?;
    connection.insert("sales", &Data { schema: sales.schema(), batches: vec![sales] })?;
    let totals = connection.scan("totals")?;
    print("the view", &connection.read(&totals)?)?;

    let mut from_now = FeedOptions::default();
    from_now.snapshot = false;
    let feed = connection.subscribe("totals", &from_now)?;
    connection.begin(false, None)?;
    connection.sql("UPDATE sales SET amount = 25 WHERE id = 2", &Parameters::None)?;
    connection.sql("DELETE FROM sales WHERE shop = 'south'", &Parameters::None)?;
    connection.commit()?;
    while let Some(change) = feed.poll(Duration::ZERO)? {
        print("its change, with weights", &change)?;
    }
    Ok(connection.verify()?)
}

fn print(title: &str, data: &Data) -> Result<(), Box<dyn Error>> {
    println!("{title}:");
    for batch in &data.batches {
        for row in 0..batch.num_rows() {
            let values = batch.columns().iter().map(|column| array_value_to_string(column, row));
            println!("  {}", values.collect::<Result<Vec<_>, _>>()?.join(", "));
        }
    }
    Ok(())
}
