//! Casts to and from JSON.

use arrow_array::ArrayRef;

use super::{Json, number, string};
use crate::cast::cast_array;
use crate::kernel::{Call, Outcome};
use crate::nested::cast::in_two_steps;
use crate::{Type, Value, array_of};

/// A value of any type as JSON. Text becomes a string.
pub(crate) fn encoded(value: &Value, ty: &Type) -> String {
    let member = |key: &str, value, ty| format!("{}:{}", string(key), encoded(value, ty));
    let (items, fields) = (value.items().iter(), ty.fields().iter());
    let (open, parts, close): (_, Vec<String>, _) = match (value, ty) {
        (Value::Null, _) => return "null".into(),
        (Value::Float(value), _) => return number(*value),
        (Value::Text(text), Type::Json) => {
            return Json::parse(text).map_or_else(|_| text.to_string(), Json::minified);
        }
        (_, Type::Decimal(..=15, _)) => {
            return number(value.display(ty).parse().unwrap_or_default());
        }
        _ if ty.is_numeric() || *ty == Type::Bool => return value.display(ty),
        (_, Type::List(element)) => ('[', items.map(|it| encoded(it, element)).collect(), ']'),
        (_, Type::Map(pair)) => {
            let entries = items.map(Value::items);
            ('{', entries.map(|it| member(&it[0].display(&pair.0), &it[1], &pair.1)).collect(), '}')
        }
        _ if ty.is_tuple() => {
            ('[', items.zip(fields).map(|(it, field)| encoded(it, &field.ty)).collect(), ']')
        }
        (_, Type::Struct(_)) => (
            '{',
            items.zip(fields).map(|(it, field)| member(&field.name, it, &field.ty)).collect(),
            '}',
        ),
        _ => return string(&value.display(ty)),
    };
    format!("{open}{}{close}", parts.join(","))
}

pub(crate) fn encode(call: &mut Call) -> ArrayRef {
    let from = call.arg_type(0);
    call.map_values(|args| Ok(encoded(&args[0], from)))
}

/// From JSON to a type other than text.
pub(crate) fn decode(call: &mut Call) -> ArrayRef {
    let to = call.ty();
    if to.is_nested() {
        return in_two_steps(call, |value| match Json::parse(value.text().unwrap_or_default()) {
            Ok(json) => apart(json, to),
            Err(message) => (Value::Null, Some(message)),
        });
    }
    let texts = call.arg::<&str>(0);
    let scalars = (0..call.rows).map(|row| {
        let scalar = Json::parse(texts.at(row)).and_then(|json| scalar(json, to));
        let scalar = scalar.unwrap_or_else(|message| {
            call.fail(row, message);
            None
        });
        scalar
            .filter(|_| !call.is_null(0, row))
            .map_or(Value::Null, |text| Value::Text(text.into()))
    });
    let scalars = array_of(&Type::Text, &scalars.collect::<Vec<_>>());
    let (values, failures) = cast_array(&scalars, &Type::Text, to);
    call.failures.extend(failures);
    values
}

/// Text whose cast to `to` is that of `json`.
fn scalar(json: Json, to: &Type) -> Outcome<Option<String>> {
    let float = || json.0.parse::<f64>().unwrap_or_default();
    Ok(match json.kind() {
        "OBJECT" | "ARRAY" => return Err(mismatch(json, to)),
        "BOOLEAN" if to.is_numeric() => Some(u8::from(json.0 == "true").to_string()),
        "DOUBLE" if to.is_integer() => Some(float().round_ties_even().to_string()),
        "DOUBLE" | "BIGINT" | "UBIGINT" if *to == Type::Bool => Some((float() != 0.0).to_string()),
        _ => json.unquoted(),
    })
}

fn mismatch(json: Json, to: &Type) -> String {
    format!("cannot convert the JSON {:.200} to {to}", json.0)
}

/// One level of `json`, as a value like one of `to`. An item that is to be text loses its quotes,
/// which the cast from JSON to text would keep. Other keys than a struct's are a failure, but give
/// the fields that there are.
fn apart(json: Json, to: &Type) -> (Value, Option<String>) {
    let item = |json: Json, to: &Type| {
        let text = if *to == Type::Text {
            json.unquoted()
        } else {
            (json.0 != "null").then(|| json.minified())
        };
        text.map_or(Value::Null, |text| Value::Text(text.into()))
    };
    let value = match to {
        _ if json.0 == "null" => Some(Value::Null),
        Type::List(element) => json
            .elements()
            .map(|all| Value::List(all.into_iter().map(|it| item(it, element)).collect())),
        Type::Map(pair) => json.members().map(|members| {
            let entry = |(key, value): (String, Json)| {
                Value::Struct([Value::Text(key.into()), item(value, &pair.1)].into())
            };
            Value::List(members.into_iter().map(entry).collect())
        }),
        _ if to.is_tuple() => {
            json.elements().filter(|all| all.len() == to.fields().len()).map(|all| {
                Value::Struct(
                    all.into_iter()
                        .zip(to.fields())
                        .map(|(it, field)| item(it, &field.ty))
                        .collect(),
                )
            })
        }
        _ => {
            let members = json.members().unwrap_or_default();
            let found = Vec::from_iter(to.fields().iter().map(|field| {
                let member = members.iter().find(|(key, _)| *key == field.name);
                member.map(|(_, value)| item(*value, &field.ty))
            }));
            let fits = members.len() == found.len() && found.iter().all(Option::is_some);
            let fields = found.into_iter().map(Option::unwrap_or_default).collect();
            return (Value::Struct(fields), (!fits).then(|| mismatch(json, to)));
        }
    };
    value.map_or_else(|| (Value::Null, Some(mismatch(json, to))), |value| (value, None))
}
