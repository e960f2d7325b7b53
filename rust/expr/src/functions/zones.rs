//! Conversions between instants and local times. Every other function sees an instant in UTC.

use arrow_array::ArrayRef;

use super::{Function, delegate, partial, shorthand, text_of};
use crate::build::call as call_of;
use crate::kernel::{Call, Outcome};
use crate::zone::Zone;
use crate::{Error, Expr, Operand, Result, Type, Value};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    partial("timezone", "text, timestamp -> timestamptz; text, timestamptz -> timestamp",
        "The instant of a local time in a zone, or the local time of an instant. It is also written `t AT TIME ZONE zone`.",
        "timezone('America/New_York', TIMESTAMPTZ '2024-07-01 12:00:00+00')", convert).bound_by(bind),
    shorthand("make_timestamptz", "bigint, bigint, bigint, bigint, bigint, double, zone -> timestamptz",
        "Like `make_timestamp`, in a zone or else in UTC.", "make_timestamptz(2024, 7, 1, 9, 0, 0, 'Asia/Tokyo')",
        |_, args| {
            let utc = Expr::literal(Value::Text("UTC".into()), Type::Text).into();
            let (zone, parts) = if args.len() == 7 { (args[6].clone(), &args[..6]) } else { (utc, args) };
            delegate("timezone", &[zone, call_of("make_timestamp", parts.to_vec())?.into()])
        }),
];

fn zone(name: &str) -> Outcome<Zone> {
    Zone::named(name).ok_or_else(|| format!("there is no time zone '{name:.200}'"))
}

fn bind(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    if let Some(name) = args.first().and_then(|arg| text_of(&arg.expr)) {
        let names = chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
        zone(name).map_err(|message| Error::plan(message).suggesting(name, names))?;
    }
    function.bind_by_signature(args).map(Some)
}

fn convert(call: &mut Call) -> ArrayRef {
    let (mut zones, to_local) = (foldhash::HashMap::default(), *call.ty() == Type::Timestamp);
    call.map2(|name: &str, micros: i64| {
        let zone = zones.entry(name).or_insert_with(|| zone(name)).clone()?;
        let shift = if to_local { zone.offset_at(micros) } else { -zone.offset_of_local(micros) };
        Ok(i128::from(micros) + i128::from(shift))
    })
}
