//! What workers send each other.
//!
//! A call of [`Peers::exchange`] is dear, so one carries the rows of many exchanges. It sends
//! *parcels*: rows of one blob each, whose weight numbers the exchange from 1.

use std::sync::Arc;

use arrow_array::LargeBinaryArray;
use arrow_array::cast::AsArray;
use arrow_buffer::OffsetBuffer;
use everview_expr::{Error, Result, cancel};
use everview_store::peers::{self, Peers};
use everview_store::{Batch, CompactReader, CompactWriter, Spool, Workers};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::operators::Exchange;

/// The peers of this thread, if there are several. A single worker runs the embedded plan.
pub(crate) fn cluster() -> Option<Arc<dyn Peers>> {
    peers::current().filter(|peers| peers.count() > 1)
}

fn parcel(position: usize, bytes: Vec<u8>) -> Batch {
    let blob = LargeBinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None);
    Batch::new(vec![Arc::new(blob)], vec![position as i64 + 1])
}

fn each_parcel(parcels: &Spool, mut open: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
    for parcels in parcels.batches() {
        let parcels = parcels?;
        let blobs = parcels.columns.first().and_then(|blobs| blobs.as_binary_opt::<i64>());
        let blobs = blobs.ok_or_else(out_of_step)?.iter().flatten();
        for (bytes, &number) in blobs.zip(&parcels.weights) {
            cancel::check()?;
            open((number - 1) as usize, bytes)?;
        }
    }
    Ok(())
}

fn out_of_step() -> Error {
    Error::internal("the workers disagree on what they exchange")
}

/// `rows` as parcels, each within what the encoding can count.
fn packed(position: usize, rows: &Batch, parcels: &mut Vec<Batch>) -> Result<()> {
    let mut writer = CompactWriter::new(Vec::with_capacity(rows.value_bytes()), u32::MAX);
    writer.batch(rows);
    match (writer.finish(), rows.len() / 2) {
        (Some(bytes), _) => parcels.push(parcel(position, bytes)),
        (None, 0) => return Err(Error::limit("a row of over 4 GiB cannot be sent to a worker")),
        (None, half) => {
            packed(position, &rows.slice(0, half), parcels)?;
            packed(position, &rows.slice(half, rows.len() - half), parcels)?;
        }
    }
    Ok(())
}

/// Sends this worker's rows for each exchange on their way, and gives those that arrive. That is
/// `None`, on all workers alike, for an exchange to which none of them gave a row.
pub(crate) fn deliver(
    peers: &dyn Peers,
    sent: Vec<(&Exchange, Spool)>,
    workers: Workers,
) -> Result<Vec<Option<Spool>>> {
    let (rank, count) = (peers.rank(), peers.count());
    let (mut outgoing, mut arrived, mut types) = (vec![Spool::default(); count], vec![], vec![]);
    for (position, (exchange, rows)) in sent.into_iter().enumerate() {
        types.push(exchange.types());
        if rows.is_empty() {
            arrived.push(None);
            continue;
        }
        let (mut own, mut is_told) = (Spool::default(), vec![false; count]);
        for rows in rows.coalesced(workers)?.batches() {
            for (to, share) in exchange.shares(rows?, count)? {
                if to.contains(&rank) {
                    own.push(share.clone(), workers)?;
                }
                let mut parcels = Vec::new();
                for to in to.filter(|&to| to != rank) {
                    if parcels.is_empty() {
                        packed(position, &share, &mut parcels)?;
                    }
                    parcels.iter().try_for_each(|it| outgoing[to].push(it.clone(), workers))?;
                    is_told[to] = true;
                }
            }
        }
        // An empty parcel says that there were rows, though none for its reader.
        for to in (0..count).filter(|&to| to != rank && !is_told[to]) {
            outgoing[to].push(parcel(position, Vec::new()), workers)?;
        }
        arrived.push(Some(own));
    }
    for parcels in peers.exchange(outgoing)? {
        each_parcel(&parcels, |position, bytes| {
            let rows = arrived.get_mut(position).ok_or_else(out_of_step)?.get_or_insert_default();
            match bytes {
                [] => Ok(()),
                _ => rows.push(CompactReader(bytes).batch(types[position])?, workers),
            }
        })?;
    }
    arrived.into_iter().map(|rows| rows.map(|it| it.coalesced(workers)).transpose()).collect()
}

/// The `value` of every worker, in order of rank.
pub(crate) fn to_all<T: Serialize + DeserializeOwned>(
    peers: &dyn Peers,
    value: &T,
) -> Result<Vec<T>> {
    to_leading(peers, value, peers.count())
}

/// Like [`to_all`] on the first worker. The others get nothing.
pub(crate) fn to_first<T: Serialize + DeserializeOwned>(
    peers: &dyn Peers,
    value: &T,
) -> Result<Vec<T>> {
    to_leading(peers, value, 1)
}

fn to_leading<T: Serialize + DeserializeOwned>(
    peers: &dyn Peers,
    value: &T,
    readers: usize,
) -> Result<Vec<T>> {
    let bytes = serde_json::to_vec(value).map_err(|error| Error::internal(error.to_string()))?;
    let mut outgoing = vec![Spool::from(parcel(0, bytes)); readers];
    outgoing.resize(peers.count(), Spool::default());
    let mut values = Vec::new();
    for parcels in peers.exchange(outgoing)? {
        each_parcel(&parcels, |_, bytes| {
            serde_json::from_slice(bytes).map(|it| values.push(it)).map_err(|_| out_of_step())
        })?;
    }
    Ok(values)
}
