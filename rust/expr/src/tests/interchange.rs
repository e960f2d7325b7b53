use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::*;

use crate::interchange::{export, import};
use crate::{Type, Value};

fn imported(array: impl Array + 'static, ty: &str) -> Option<String> {
    let ty = Type::parse(ty).unwrap();
    let array = import(&[Arc::new(array)], &ty, "c").ok()?;
    assert_eq!(*array.data_type(), ty.arrow());
    Some(Value::at(&array, 0).display(&ty))
}

#[test]
fn converts_only_what_loses_nothing() {
    let double = |value: f64| Float64Array::from(vec![value]);
    let text = |value: &str| StringViewArray::from(vec![value]);
    let nanos = |value: i64| TimestampNanosecondArray::from(vec![value]);
    for (result, expected) in [
        (imported(double(3.0), "tinyint"), "3"),
        (imported(double(19.99), "decimal(4, 2)"), "19.99"),
        (imported(Int64Array::from(vec![1 << 60]), "double"), "1.152921504606847e+18"),
        (imported(text("2024-02-29"), "date"), "2024-02-29"),
        (imported(text("2024-02-29T01:00:00+02:00"), "timestamptz"), "2024-02-28 23:00:00+00"),
        (imported(nanos(1000), "timestamp"), "1970-01-01 00:00:00.000001"),
        (imported(DurationSecondArray::from(vec![90]), "interval"), "00:01:30"),
        (imported(Date64Array::from(vec![86_400_000]), "date"), "1970-01-02"),
        (imported(DictionaryArray::<Int8Type>::from_iter(["x"]), "text"), "x"),
        (imported(NullArray::new(1), "date"), "NULL"),
    ] {
        assert_eq!(result.as_deref(), Some(expected));
    }
    let lossy = [
        imported(double(3.5), "int"),
        imported(double(f64::NAN), "int"),
        imported(double(19.999), "decimal(5,2)"),
        imported(double(3.0), "text"),
        imported(Int64Array::from(vec![(1 << 53) + 1]), "double"),
        imported(text("3"), "int"),
        imported(text("2024-02-29 10:00:00"), "date"),
        imported(nanos(1), "timestamp"),
    ];
    assert_eq!(lossy, [const { None }; 8]);
}

#[test]
fn names_the_column_row_and_value() {
    let chunk = |values: Vec<i64>| -> ArrayRef { Arc::new(Int64Array::from(values)) };
    let error = import(&[chunk(vec![1, 2]), chunk(vec![3, 300])], &Type::Int8, "age").unwrap_err();
    assert_eq!(
        error.message(),
        "cannot store 300 (BIGINT) in column \"age\" of type TINYINT (row 4)"
    );
}

#[test]
fn copies_chunks_and_exports_slices() {
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    let copy = import(std::slice::from_ref(&numbers), &Type::Int64, "c").unwrap();
    assert_ne!(copy.to_data().buffers()[0].as_ptr(), numbers.to_data().buffers()[0].as_ptr());

    let text: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("né")]));
    let all = import(&[text.slice(2, 1), text.clone()], &Type::Text, "c").unwrap();
    assert_eq!(
        &export(&all.slice(1, 3), &crate::interchange::exported_field("s", &Type::Text)).unwrap(),
        &text
    );
}
