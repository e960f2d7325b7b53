//! Calendar intervals as Arrow durations, however deeply they are nested.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{Array, ArrayRef, DurationMicrosecondArray, make_array};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use everview_expr::{Error, Result};

use crate::scalar::{DAYS_PER_MONTH, MICROS_PER_DAY};

pub fn field_with_durations(field: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(type_with_durations(field.data_type())))
}

fn type_with_durations(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Interval(_) => DataType::Duration(TimeUnit::Microsecond),
        DataType::List(element) => DataType::List(field_with_durations(element)),
        DataType::Map(entry, sorted) => DataType::Map(field_with_durations(entry), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(field_with_durations).collect())
        }
        other => other.clone(),
    }
}

pub fn durations(column: &ArrayRef) -> Result<ArrayRef> {
    let data_type = type_with_durations(column.data_type());
    if data_type.is_nested() && data_type != *column.data_type() {
        let data = column.to_data();
        let children =
            data.child_data().iter().map(|it| Ok(durations(&make_array(it.clone()))?.to_data()));
        let children = children.collect::<Result<_>>()?;
        return Ok(make_array(
            data.into_builder().data_type(data_type).child_data(children).build()?,
        ));
    }
    let Some(intervals) = column.as_primitive_opt::<IntervalMonthDayNanoType>() else {
        return Ok(Arc::clone(column));
    };
    let durations: DurationMicrosecondArray = intervals.try_unary(|interval| {
        let days = i64::from(interval.months) * DAYS_PER_MONTH + i64::from(interval.days);
        let micros = days.checked_mul(MICROS_PER_DAY);
        let micros = micros.and_then(|micros| micros.checked_add(interval.nanoseconds / 1000));
        micros.ok_or_else(|| Error::data("an interval is too long for a duration"))
    })?;
    Ok(Arc::new(durations))
}
