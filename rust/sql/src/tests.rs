use std::sync::Arc;

use everview_expr::{Error, ErrorKind, Field, Result, Type, Value, constant};
use everview_plan::{Catalog, Query, Source};

use crate::{Conflict, Parameters, Statement, bind, bind_expression, parse};

struct Shop;

impl Catalog for Shop {
    fn source(&self, name: &str) -> Result<Source> {
        let columns = match name.to_lowercase().as_str() {
            "items" | "cheap" => "id INT PRIMARY KEY, Label TEXT DEFAULT 'new', price INT",
            "sales" => "id INT, units INT",
            _ => return Err(Error::plan(format!("table \"{name}\" does not exist"))),
        };
        let Statement::CreateTable { definition, .. } =
            statement(&format!("CREATE TABLE t ({columns})"))?
        else {
            unreachable!()
        };
        let fields = definition.columns.iter().map(|column| column.field.clone()).collect();
        Ok(Source {
            name: name.into(),
            fields,
            table: (name != "cheap").then(|| Arc::new(definition)),
        })
    }
}

fn statement(text: &str) -> Result<Statement> {
    bind(&parse(text)?[0], &Shop, &Parameters::None)
}

fn query(text: &str) -> Query {
    match statement(text) {
        Ok(Statement::Query(query)) => query,
        other => panic!("{text}: {other:?}"),
    }
}

fn failure(text: &str) -> Error {
    statement(text).map(drop).expect_err(text)
}

#[test]
fn operators_bind_as_in_duckdb() {
    for (text, name) in [
        ("2*3^2", "(2 * (3 ^ 2))"),
        ("-a**2", "((-(a)) ** 2)"),
        ("1+2||'a'", "((1 + 2) || 'a')"),
        ("1|2&4", "((1 | 2) & 4)"),
        ("~1+2", "(~((1 + 2)))"),
        ("a ISNULL", "(a IS NULL)"),
        ("NOT a==1 IS NULL", "(NOT ((a = 1) IS NULL))"),
        ("true = a IN (1)", "(true = (a IN (1)))"),
        ("if(a = 1, 2, 3)", "\"if\"((a = 1), 2, 3)"),
        ("next: a + 1", "next"),
    ] {
        assert_eq!(bind_expression(text, &[Field::new("a", Type::Int32)]).unwrap().1, name);
    }
}

#[test]
fn literals_and_rows_have_duckdbs_values() {
    for (text, ty, value) in [
        ("1_000", Type::Int32, Value::Int(1000)),
        ("-2147483648", Type::Int64, Value::Int(-2147483648)),
        ("9223372036854775808", Type::Decimal(38, 0), Value::Int(1 << 63)),
        ("-0.50", Type::Decimal(3, 2), Value::Int(-50)),
        ("1e3", Type::Float64, Value::Float(1000.0)),
        ("(1, NULL) = (1, NULL)", Type::Bool, Value::Bool(true)),
        ("(1, NULL) > (1, 2)", Type::Bool, Value::Bool(true)),
        ("(2, 1) <= (1, 2)", Type::Bool, Value::Bool(false)),
    ] {
        let expr = bind_expression(text, &[]).unwrap().0.expr;
        assert_eq!((expr.ty(), constant(&expr).unwrap()), (&ty, value), "{text}");
    }
}

#[test]
fn columns_get_duckdbs_names() {
    for (text, names) in [
        (
            "SELECT label, COUNT(*), MAX(price) + 1 FROM items GROUP BY 1",
            "Label|count_star()|(max(price) + 1)",
        ),
        ("FROM sales FULL JOIN main.items USING (id)", "id|units|Label|price"),
        ("FROM items, sales s (n)", "id|Label|price|n|units"),
        ("SELECT s.*, i.id FROM sales s JOIN items i USING (id)", "id|units|id_1"),
        (
            "SELECT * EXCLUDE (id) REPLACE (1 AS price) RENAME (label AS tag) FROM items",
            "tag|price",
        ),
        ("FROM items SEMI JOIN sales USING (id)", "id|Label|price"),
        ("SELECT 1 AS a UNION BY NAME SELECT 2 AS b, 3 AS a", "a|b"),
        (
            "SELECT top, sort, view, interval FROM (VALUES (1, 2, 3, 4)) open (top, sort, view, interval)",
            "top|sort|view|interval",
        ),
        ("SELECT sum(id) FILTER (id > 1) FROM sales", "sum(id) FILTER (WHERE (id > 1))"),
        ("VALUES (1, 2)", "col0|col1"),
    ] {
        assert_eq!(query(text).names.join("|"), names, "{text}");
    }
}

#[test]
fn names_resolve_with_duckdbs_precedence() {
    for (short, long) in [
        (
            "SELECT -id AS id FROM items WHERE id > 1 ORDER BY id",
            "SELECT -id AS id FROM items WHERE items.id > 1 ORDER BY 1",
        ),
        (
            "SELECT id + 1 AS n, n * 2 AS m FROM items WHERE m > 2",
            "SELECT id + 1 AS n, (id + 1) * 2 AS m FROM items WHERE (id + 1) * 2 > 2",
        ),
        (
            "SELECT sum(units) AS id FROM sales HAVING id > 1",
            "SELECT sum(units) AS id FROM sales HAVING sum(units) > 1",
        ),
        (
            "SELECT sum(units) AS id FROM sales GROUP BY id HAVING id > 1",
            "SELECT sum(units) AS id FROM sales GROUP BY id HAVING sales.id > 1",
        ),
        (
            "SELECT id, sum(units) FROM sales GROUP BY ALL",
            "SELECT id, sum(units) FROM sales GROUP BY id",
        ),
        (
            "SELECT id FROM (FROM sales ORDER BY units) LIMIT 1",
            "SELECT id FROM sales ORDER BY units LIMIT 1",
        ),
        (
            "SELECT (SELECT sum(units)) AS n FROM sales",
            "SELECT (SELECT n) AS n FROM (SELECT sum(units) AS n FROM sales)",
        ),
        (
            "SELECT id FROM sales GROUP BY GROUPING SETS (GROUPING SETS (id, ()))",
            "SELECT id FROM sales GROUP BY GROUPING SETS (id, ())",
        ),
    ] {
        let digest = |text| query(text).canonical().unwrap().digest();
        assert_eq!(digest(short), digest(long), "{short}");
    }
}

#[test]
fn errors_name_the_cause_and_its_place() {
    for (text, place, part) in [
        ("SELECT id,\n  prise FROM items", (2, 3), "Did you mean \"price\"?"),
        ("SELECT id FROM items, sales", (1, 8), "is ambiguous"),
        ("SELECT item.id FROM items", (1, 8), "Did you mean \"items\"?"),
        ("SELECT 1 FROM nothing", (1, 15), "does not exist"),
        ("SELECT cuont(id) FROM items", (1, 8), "Did you mean \"count\"?"),
        ("SELECT sum(id), price FROM items", (1, 17), "must appear in GROUP BY"),
        ("SELECT sum(id), (SELECT price) FROM items", (1, 25), "must appear in GROUP BY"),
        ("FROM items WHERE sum(id) > 1", (1, 18), "not allowed in WHERE"),
        ("SELECT 1 +", (1, 11), "found the end of the statement"),
        ("FROM (SELECT id FROM items WHERE) t", (1, 33), "expected an expression"),
        ("SELECT 1 < 2 = true", (1, 14), "between comparisons"),
        ("SELECT 'a", (1, 8), "unterminated"),
        ("SELECT ?", (1, 8), "parameter $1"),
        ("FROM items POSITIONAL JOIN sales", (1, 12), "POSITIONAL JOIN is not supported"),
        ("SELECT label <=> 'a' FROM items", (1, 8), "<=> is not supported"),
        ("CREATE TABLE t (a INT UNIQUE)", (1, 17), "UNIQUE constraint is not supported"),
        ("CREATE TABLE t (a INT) WITH (b = 1)", (1, 1), "WITH in CREATE TABLE is not supported"),
        ("DELETE FROM cheap", (1, 13), "it is a view"),
        ("INSERT INTO sales VALUES (1, 2), (3)", (1, 35), "expects 2 columns"),
    ] {
        let error = failure(text);
        assert!(error.to_string().contains(part), "{text}: {error}");
        assert_eq!(error.position().map(|at| (at.line, at.column)), Some(place), "{text}");
    }
}

#[test]
fn parameters_belong_to_the_whole_text() {
    let statements = parse("SELECT ?; SELECT ?").unwrap();
    let values = |count| {
        Parameters::Positional(
            [(Value::Null, Type::Int32), (Value::Null, Type::Date), (Value::Null, Type::Text)]
                [..count]
                .to_vec(),
        )
    };
    let Ok(Statement::Query(second)) = bind(&statements[1], &Shop, &values(2)) else { panic!() };
    assert_eq!(second.plan.types(), [Type::Date]);
    assert!(bind(&statements[0], &Shop, &values(1)).unwrap_err().message().contains("no value"));
    assert!(bind(&statements[0], &Shop, &values(3)).unwrap_err().message().contains("not used"));
}

#[test]
fn writes_have_the_promised_columns() {
    use Type::{Int32, Text};
    let upsert = "INSERT INTO items AS i (id) VALUES ('1') ON CONFLICT (id) DO UPDATE SET price = excluded.price WHERE i.price > 1";
    let Ok(Statement::Insert { rows, conflict: Conflict::Update { row, filter }, .. }) =
        statement(upsert)
    else {
        panic!()
    };
    assert_eq!((rows.types(), filter.len()), (&[Int32, Text, Int32][..], 1));
    assert_eq!(Vec::from_iter(row.iter().filter_map(|value| value.as_column())), [0, 1, 5]);
    let Ok(Statement::Update { rows, .. }) =
        statement("UPDATE items SET price = units FROM sales s WHERE s.id = items.id")
    else {
        panic!()
    };
    assert_eq!(rows.types(), [Int32, Int32, Text, Int32]);
    let Ok(Statement::Delete { rows, .. }) =
        statement("WITH i AS (FROM items) DELETE FROM sales USING i WHERE i.id = units")
    else {
        panic!()
    };
    assert_eq!(rows.types(), [Int32, Int32]);
}

#[test]
fn long_chains_bind_and_deep_nesting_is_refused() {
    let repeated = |part: &str, separator: &str, count| vec![part; count].join(separator);
    let ors = repeated("id = 1", " OR ", 30_000);
    assert_eq!(query(&format!("FROM sales WHERE {ors}")).names.len(), 2);
    assert_eq!(failure(&format!("FROM sales WHERE {ors} OR")).kind(), ErrorKind::Parse);
    assert_eq!(query(&repeated("SELECT 1", " UNION ", 3_000)).names, ["1"]);
    for text in [
        format!("SELECT {}1{}", "(".repeat(5_000), ")".repeat(5_000)),
        format!("{}sales{}", "FROM (".repeat(5_000), ")".repeat(5_000)),
        format!("SELECT {}", repeated("1", "+", 50_000)),
        format!("FROM {}", repeated("sales", " JOIN ", 5_000)),
    ] {
        assert_eq!(failure(&text).kind(), ErrorKind::Limit);
    }
}

#[test]
fn both_spellings_of_a_replacement_keep_its_text() {
    for start in ["r FOR MATERIALIZED VIEW cheap", "MATERIALIZED VIEW r FOR main.cheap"] {
        let text = format!(
            "COMMIT;\nCREATE REPLACEMENT {start} WITH (auto_apply = true) AS FROM items\n\
             WHERE label = ? AND price > -? -- the end"
        );
        let values = vec![(Value::Text("it's".into()), Type::Text), (Value::Int(-1), Type::Int32)];
        let bound = bind(&parse(&text).unwrap()[1], &Shop, &Parameters::Positional(values));
        let Ok(Statement::CreateReplacement { name, view, text, options, .. }) = bound else {
            panic!("{bound:?}")
        };
        assert_eq!((&*name, &*view), ("r", "cheap"));
        assert_eq!(text, "FROM items\nWHERE label = 'it''s' AND price > -(-1)");
        assert_eq!(options, [("auto_apply".to_owned(), "true".to_owned())]);
    }
}

#[test]
fn a_template_serves_every_value_of_its_shape() {
    let number = |n: i128| (Value::Int(n), Type::Int32);
    let label = |text: &str| (Value::Text(text.into()), Type::Text);
    let given = |n, text| Parameters::Positional(vec![number(n), label(text)]);
    for text in [
        "SELECT price FROM items WHERE id = ? AND label <> ?",
        "FROM items JOIN sales USING (id) WHERE units > ? AND label IN (?, 'x')",
        "UPDATE items SET price = price + ? WHERE label = ?",
        "INSERT INTO items (id, label) VALUES (?, ?)",
        "DELETE FROM items WHERE id BETWEEN 0 AND ? OR label = ?",
    ] {
        let reusable = crate::Reusable::new(parse(text).unwrap().remove(0)).ok().unwrap();
        let template = reusable.template(&Shop, &given(1, "a")).expect(text);
        let (shape, values) = reusable.shape(&given(2, "b")).unwrap();
        assert!(shape == reusable.shape(&given(1, "a")).unwrap().0, "{text}");
        let plan = |statement| match statement {
            Statement::Query(Query { plan: rows, .. })
            | Statement::Insert { rows, .. }
            | Statement::Update { rows, .. }
            | Statement::Delete { rows, .. } => rows,
            other => panic!("{other:?}"),
        };
        let filled = plan(template.filled(&values).unwrap());
        let bound = plan(bind(reusable.parsed(), &Shop, &given(2, "b")).unwrap());
        let canonical = |plan| everview_plan::canonicalize(plan).unwrap().digest();
        assert_eq!(canonical(filled.runnable().expect(text)), canonical(&bound), "{text}");
    }
}
