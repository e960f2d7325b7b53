//! The JSON in which databases keep definitions. Every later release must read it.
//!
//! Each name in it is written out beside its variant or field, so renaming one in Rust changes
//! nothing on disk. A name is never changed or reused, and a field that is added must be one that
//! `null` can stand for. What can nest is put in a flat list of *parts* and referred to by position,
//! so a shared subplan is written once and the JSON is shallow however deep the plan.

mod expressions;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use recursive::recursive;
pub use serde_json::Value as Json;

use crate::{Digest, Error, ErrorKind, Result};

/// A value that a database can keep.
pub trait Stored: Sized {
    /// Its form, which may refer to parts that it adds to `parts`.
    fn write(&self, parts: &mut PartWriter) -> Json;

    /// The value that has this form.
    fn read(json: &Json, parts: &mut PartReader) -> Result<Self>;
}

/// `value` as a document that stands alone.
pub fn to_json(value: &impl Stored) -> Json {
    let mut parts = PartWriter::default();
    let root = value.write(&mut parts);
    object([("parts", Json::Array(parts.parts)), ("root", root)])
}

/// The value in a document from [`to_json`].
pub fn from_json<T: Stored>(document: &Json) -> Result<T> {
    let parts = items(&document["parts"])?;
    T::read(&document["root"], &mut PartReader { parts, known: HashMap::default() })
}

/// An object with these members.
pub fn object<const N: usize>(members: [(&str, Json); N]) -> Json {
    Json::Object(members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The error for a form that this release does not know.
pub fn unreadable(what: &str, json: &Json) -> Error {
    Error::new(ErrorKind::Storage, format!("{:.100} is no known {what}", json.to_string()))
}

/// The elements of an array.
pub fn items(json: &Json) -> Result<&[Json]> {
    json.as_array().map(Vec::as_slice).ok_or_else(|| unreadable("list", json))
}

/// The parts of a document in the making.
#[derive(Default)]
pub struct PartWriter {
    parts: Vec<Json>,
    positions: HashMap<Digest, usize>,
}

impl PartWriter {
    /// The position of a part, which is written only if none has this `digest` yet.
    #[recursive]
    pub fn part(&mut self, digest: Option<Digest>, write: &dyn Fn(&mut Self) -> Json) -> Json {
        if let Some(&position) = digest.and_then(|digest| self.positions.get(&digest)) {
            return position.into();
        }
        let part = write(self);
        self.positions.extend(digest.map(|digest| (digest, self.parts.len())));
        self.parts.push(part);
        (self.parts.len() - 1).into()
    }
}

/// The parts of a document that is being read.
pub struct PartReader<'a> {
    /// Those that may be referred to: a part refers only to earlier ones.
    parts: &'a [Json],
    known: HashMap<usize, Box<dyn Any>>,
}

impl PartReader<'_> {
    /// The part at `position`, which is read only once.
    #[recursive]
    pub fn part<T: Any + Clone>(
        &mut self,
        position: &Json,
        read: fn(&Json, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let (at, all) = (usize::read(position, self)?, self.parts);
        let part = all.get(at).ok_or_else(|| unreadable("part", position))?;
        if let Some(known) = self.known.get(&at).and_then(|known| known.downcast_ref::<T>()) {
            return Ok(known.clone());
        }
        self.parts = &all[..at];
        let value = read(part, self)?;
        self.parts = all;
        self.known.insert(at, Box::new(value.clone()));
        Ok(value)
    }
}

/// Stores a struct as an object, given `"name" => field` for each field.
#[macro_export]
macro_rules! stored_struct {
    ($type:ty { $($name:literal => $field:ident),* $(,)? }) => {
        impl $crate::stored::Stored for $type {
            fn write(&self, parts: &mut $crate::stored::PartWriter) -> $crate::stored::Json {
                let Self { $($field),* } = self;
                $crate::stored::object([$(($name, $crate::stored::Stored::write($field, parts))),*])
            }

            fn read(
                json: &$crate::stored::Json,
                parts: &mut $crate::stored::PartReader,
            ) -> $crate::Result<Self> {
                Ok(Self { $($field: $crate::stored::Stored::read(&json[$name], parts)?),* })
            }
        }
    };
}

/// Stores an enum, given `"name" => Variant(fields)` for each variant: as the name alone, or as an
/// array of the name and the fields. With `parts if`, the values that match a pattern become parts.
#[macro_export]
macro_rules! stored_enum {
    ($type:ty {
        $($name:literal => $variant:ident $(($($item:ident),*))? $({$($field:ident),*})?),* $(,)?
    } $(parts if $nests:pat)?) => {
        #[allow(unused, reason = "some enums have no fields")]
        impl $crate::stored::Stored for $type {
            fn write(&self, parts: &mut $crate::stored::PartWriter) -> $crate::stored::Json {
                use $crate::stored::{Json, PartWriter, Stored};
                let write = |parts: &mut PartWriter| {
                    let mut all: Vec<Json> = match self {
                        $(Self::$variant $(($($item),*))? $({$($field),*})? => vec![
                            $name.into(),
                            $($(Stored::write($item, parts)),*)?
                            $($(Stored::write($field, parts)),*)?
                        ]),*
                    };
                    if all.len() == 1 { all.remove(0) } else { Json::Array(all) }
                };
                $(if matches!(self, $nests) {
                    return parts.part(None, &write);
                })?
                write(parts)
            }

            fn read(
                json: &$crate::stored::Json,
                parts: &mut $crate::stored::PartReader,
            ) -> $crate::Result<Self> {
                use $crate::stored::{Json, Stored, unreadable};
                if json.is_number() {
                    return parts.part(json, <Self as Stored>::read);
                }
                let mut rest = (1..).map(|position| &json[position]);
                let mut next = || rest.next().unwrap_or(&Json::Null);
                Ok(match json.get(0).unwrap_or(json).as_str() {
                    $(Some($name) => {
                        $($(let $item = Stored::read(next(), parts)?;)*)?
                        $($(let $field = Stored::read(next(), parts)?;)*)?
                        Self::$variant $(($($item),*))? $({$($field),*})?
                    })*
                    _ => return Err(unreadable(stringify!($type), json)),
                })
            }
        }
    };
}

/// Stores types as their serde form, which must be one that never changes.
#[macro_export]
macro_rules! stored_by_serde {
    ($($type:ty),*) => {$(
        impl $crate::stored::Stored for $type {
            fn write(&self, _: &mut $crate::stored::PartWriter) -> $crate::stored::Json {
                $crate::stored::serialized(self)
            }

            fn read(
                json: &$crate::stored::Json,
                _: &mut $crate::stored::PartReader,
            ) -> $crate::Result<Self> {
                $crate::stored::deserialized(json)
            }
        }
    )*};
}

/// The serde form of a value whose maps have text for keys.
pub fn serialized(value: &impl serde::Serialize) -> Json {
    serde_json::json!(value)
}

/// The value that has this serde form.
pub fn deserialized<T: serde::de::DeserializeOwned>(json: &Json) -> Result<T> {
    T::deserialize(json).map_err(|_| unreadable(std::any::type_name::<T>(), json))
}

stored_by_serde!(bool, u8, u32, u64, usize, i32, i64, String, Arc<str>, Json);
stored_by_serde!(BTreeMap<String, String>);

/// As its bits, since JSON has no NaN and its decimals need not come back exactly.
impl Stored for f64 {
    fn write(&self, _: &mut PartWriter) -> Json {
        self.to_bits().into()
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        u64::read(json, parts).map(Self::from_bits)
    }
}

impl Stored for i128 {
    fn write(&self, _: &mut PartWriter) -> Json {
        self.to_string().into()
    }

    fn read(json: &Json, _: &mut PartReader) -> Result<Self> {
        json.as_str().and_then(|it| it.parse().ok()).ok_or_else(|| unreadable("integer", json))
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, parts: &mut PartWriter) -> Json {
        self.as_ref().map_or(Json::Null, |value| value.write(parts))
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        (!json.is_null()).then(|| T::read(json, parts)).transpose()
    }
}

/// `null` is read as no elements, so that a list can be added to a struct.
impl<T: Stored> Stored for Vec<T> {
    fn write(&self, parts: &mut PartWriter) -> Json {
        self.iter().map(|item| item.write(parts)).collect()
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        let items = if json.is_null() { &[] } else { items(json)? };
        items.iter().map(|item| T::read(item, parts)).collect()
    }
}

impl<T: Stored> Stored for Arc<[T]> {
    fn write(&self, parts: &mut PartWriter) -> Json {
        self.iter().map(|item| item.write(parts)).collect()
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        Vec::read(json, parts).map(Self::from)
    }
}

impl<T: Stored> Stored for Arc<T> {
    fn write(&self, parts: &mut PartWriter) -> Json {
        T::write(self, parts)
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        T::read(json, parts).map(Self::new)
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, parts: &mut PartWriter) -> Json {
        Json::Array(vec![self.0.write(parts), self.1.write(parts)])
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        Ok((A::read(&json[0], parts)?, B::read(&json[1], parts)?))
    }
}
