//! Messages as bytes: MessagePack, with rows as Arrow IPC streams. Nothing here is ever stored.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{Field, Schema};
use everview_expr::stored::{Json, Stored, from_json, to_json};
use everview_expr::{Error, Result};
use everview_store::Batch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// About the most rows, in bytes, that one message carries. More go in several.
const MESSAGE_BYTES: usize = 16 << 20;

/// The name of the last column of a stream, unless all its weights are one.
const WEIGHTS: &str = "weights";

/// What a message begins with. Each start of the workers has another `epoch`.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub epoch: u64,
    pub purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Purpose {
    /// Forget everything. The [`Settings`] follow.
    Start { release: String },
    /// Empty the slots that are `freed`, and run a procedure on the arguments that follow.
    Call { request: u64, freed: Vec<u64>, procedure: String },
    /// A peer's rows for one exchange follow.
    Deliver { request: u64, round: u64, from: usize, is_last: bool },
    /// Stop serving a request.
    Abort { request: u64 },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Settings {
    pub rank: usize,
    pub count: usize,
    pub threads: Option<usize>,
    pub memory_limit: Option<usize>,
}

fn garbled(fault: impl std::fmt::Display) -> Error {
    Error::internal(format!("a message within the cluster is garbled: {fault}"))
}

pub(super) fn message(header: &Header, body: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = rmp_serde::to_vec_named(header).map_err(garbled)?;
    rmp_serde::encode::write_named(&mut bytes, body)
        .map_err(|fault| Error::data(format!("cannot send to the workers: {fault}")))?;
    Ok(bytes)
}

/// The header of `message`, and its body.
pub(super) fn opened(mut message: &[u8]) -> Result<(Header, &[u8])> {
    Ok((rmp_serde::from_read(&mut message).map_err(garbled)?, message))
}

pub(super) fn decoded<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    rmp_serde::from_slice(body).map_err(garbled)
}

/// A reply is whether it is an answer, and then that or else an error.
pub(super) fn reply(answer: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = vec![true.into()];
    rmp_serde::encode::write_named(&mut bytes, answer).map_err(garbled)?;
    Ok(bytes)
}

pub(super) fn refusal(error: Error) -> Vec<u8> {
    let error = rmp_serde::to_vec_named(&Sent(error)).unwrap_or_default();
    [vec![false.into()], error].concat()
}

/// The body of the answer in `reply`.
pub(super) fn answer_in(reply: &[u8]) -> Result<&[u8]> {
    match reply.split_first().ok_or_else(|| garbled("it is empty"))? {
        (0, error) => Err(decoded::<Sent<Error>>(error)?.0),
        (_, answer) => Ok(answer),
    }
}

/// A value that travels in its stored form.
#[derive(Clone)]
pub(crate) struct Sent<T>(pub T);

impl<T: Stored> Serialize for Sent<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        to_json(&self.0).serialize(serializer)
    }
}

impl<'de, T: Stored> Deserialize<'de> for Sent<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_json(&Json::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

/// Rows that travel.
#[derive(Clone)]
pub(crate) struct SentBatch(pub Batch);

impl SentBatch {
    fn stream(&self) -> Result<Vec<u8>> {
        let Batch { columns, weights } = &self.0;
        let weighted: ArrayRef = Arc::new(Int64Array::new(weights.clone(), None));
        let weighted = weights.iter().any(|&weight| weight != 1).then_some((WEIGHTS, weighted));
        let columns = columns.iter().map(|column| ("", column.clone())).chain(weighted);
        let (fields, columns): (Vec<_>, _) =
            columns.map(|(name, it)| (Field::new(name, it.data_type().clone(), true), it)).unzip();
        let schema = Arc::new(Schema::new(fields));
        let options = RecordBatchOptions::new().with_row_count(Some(weights.len()));
        let mut stream = StreamWriter::try_new(Vec::with_capacity(self.0.value_bytes()), &schema)?;
        stream.write(&RecordBatch::try_new_with_options(schema, columns, &options)?)?;
        Ok(stream.into_inner()?)
    }

    fn read(stream: &[u8]) -> Result<Self> {
        let rows = StreamReader::try_new(stream, None)?.next();
        let (schema, mut columns, len) = rows.ok_or_else(|| garbled("no rows"))??.into_parts();
        let is_weighted = schema.fields().last().is_some_and(|field| field.name() == WEIGHTS);
        Ok(Self(match columns.pop_if(|_| is_weighted) {
            Some(weights) => {
                Batch::new(columns, weights.as_primitive::<Int64Type>().values().clone())
            }
            None => Batch::ones(columns, len),
        }))
    }
}

impl Serialize for SentBatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.stream().map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for SentBatch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(<&[u8]>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// The next of `batches` that fill one message. It is empty only at their end.
pub(crate) fn next_load(
    batches: &mut impl Iterator<Item = Result<Batch>>,
) -> Result<Vec<SentBatch>> {
    let (mut load, mut bytes) = (Vec::new(), 0);
    while bytes < MESSAGE_BYTES
        && let Some(batch) = batches.next().transpose()?
    {
        bytes += batch.value_bytes();
        load.push(SentBatch(batch));
    }
    Ok(load)
}
