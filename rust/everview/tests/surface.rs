//! Names each public item with its type. If this stops compiling, so do users' programs.
//!
//! `tests/test_surface.py` fails while an item that is not `#[doc(hidden)]` is missing here.

#![expect(dead_code, reason = "it only has to compile")]
#![allow(clippy::type_complexity, reason = "signatures are spelled out")]

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use everview::arrow_array::RecordBatch;
use everview::arrow_schema::{ArrowError, SchemaRef};
use everview::{
    Clock, Connection, Data, Database, Defined, Error, ErrorKind, Feed, FeedOptions, Field, Impact,
    Input, Interval, OnError, Options, Outcome, Parameters, Position, Query, Reader, Refresh,
    ReplacementOptions, ReplacementState, ReplacementStatus, Result, Status, TableOptions, Type,
    Value, ViewOptions,
};

/// Functions, and the variants of enums.
macro_rules! items {
    ($($item:path => $ty:ty,)*) => { $(let _: $ty = $item;)* };
}

macro_rules! fields {
    ($($owner:ident::$field:ident => $ty:ty,)*) => { $(let _: fn($owner) -> $ty = |it| it.$field;)* };
}

macro_rules! implement {
    ($($ty:ty),* => $($bounds:tt)*) => {{
        fn require<T: $($bounds)*>() {}
        $(require::<$ty>();)*
    }};
}

fn databases() {
    items! {
        Database::open => fn(Options) -> Result<Database>,
        Database::connect => fn(&Database) -> Connection,
        Database::version => fn(&Database) -> u64,
        Database::checkpoint => fn(&Database) -> Result<()>,
        Database::backup => fn(&Database, PathBuf) -> Result<()>,
        Database::close => fn(&Database),
        Clock::Every => fn(Duration) -> Clock,
        Clock::Manual => Clock,
    }
    fields! {
        Options::path => Option<PathBuf>,
        Options::read_only => bool,
        Options::sync => bool,
        Options::threads => Option<usize>,
        Options::memory_limit => Option<usize>,
        Options::history => usize,
        Options::clock => Option<Clock>,
    }
    implement!(Database => Clone + Send + Sync);
    implement!(Options => Clone + Debug + Default);
    implement!(Clock => Copy + Debug + Default + Eq + FromStr<Err = Error>);
}

fn transactions() {
    items! {
        Connection::begin => fn(&mut Connection, bool, Option<Duration>) -> Result<()>,
        Connection::commit => fn(&mut Connection) -> Result<()>,
        Connection::rollback => fn(&mut Connection) -> Result<()>,
        Connection::savepoint => fn(&mut Connection, &str) -> Result<()>,
        Connection::rollback_to => fn(&mut Connection, &str) -> Result<()>,
        Connection::release => fn(&mut Connection, &str) -> Result<()>,
        Connection::in_transaction => fn(&Connection) -> bool,
        Connection::is_writer => fn(&Connection) -> bool,
        Connection::set_offset => fn(&mut Connection, &str, Option<&str>) -> Result<()>,
        Connection::offsets => fn(&mut Connection) -> Result<BTreeMap<String, String>>,
        Connection::advance_clock => fn(&mut Connection, i64) -> Result<()>,
        Connection::revert => fn(&mut Connection, u64) -> Result<()>,
    }
    implement!(Connection => Send);
}

fn queries() {
    items! {
        Connection::sql => fn(&mut Connection, &str, &Parameters) -> Result<Query>,
        Connection::scan => fn(&Connection, &str) -> Result<Query>,
        Connection::read => fn(&mut Connection, &Query) -> Result<Data>,
        Connection::stream => fn(&mut Connection, &Query) -> Result<Reader>,
        Connection::explain => fn(&mut Connection, &Query, bool) -> Result<String>,
        Connection::get => fn(&mut Connection, &str, &[(String, (Value, Type))]) -> Result<Data>,
        Connection::tables => fn(&Connection) -> Result<Vec<String>>,
        Connection::views => fn(&Connection) -> Result<Vec<String>>,
        Query::fields => fn(&Query) -> Vec<Field>,
        Query::plan_hash => fn(&Query) -> Result<String>,
        Reader::schema => fn(&Reader) -> &SchemaRef,
        Parameters::None => Parameters,
        Parameters::Positional => fn(Vec<(Value, Type)>) -> Parameters,
        Parameters::Named => fn(Vec<(String, (Value, Type))>) -> Parameters,
    }
    fields! {
        Data::schema => SchemaRef,
        Data::batches => Vec<RecordBatch>,
    }
    let _ = |schema, batches| Data { schema, batches };
    implement!(Data, Parameters, Query => Clone + Debug + Send + Sync);
    implement!(Parameters => Default);
    implement!(Reader => Iterator<Item = Result<RecordBatch>> + Send);
}

fn tables() {
    items! {
        Connection::create_table => fn(&mut Connection, &str, Input, TableOptions) -> Result<()>,
        Connection::insert => fn(&mut Connection, &str, Input) -> Result<u64>,
        Connection::upsert => fn(&mut Connection, &str, Input) -> Result<u64>,
        Connection::delete => fn(&mut Connection, &str, Input) -> Result<u64>,
        Connection::apply => fn(&mut Connection, &str, Input) -> Result<u64>,
        Connection::sync => fn(&mut Connection, &str, Input) -> Result<u64>,
        Connection::drop_object => fn(&mut Connection, &str, bool) -> Result<()>,
    }
    fields! {
        TableOptions::primary_key => Vec<String>,
        TableOptions::replace => bool,
        TableOptions::if_not_exists => bool,
        TableOptions::keep_rows => bool,
        TableOptions::retention => Option<(String, Duration)>,
    }
    implement!(Input => for<'a> From<&'a Data>);
    implement!(TableOptions => Clone + Debug + Default);
}

fn views() {
    items! {
        Connection::create_view => fn(&mut Connection, &str, &Query, ViewOptions) -> Result<Defined>,
        Connection::definition => fn(&Connection, &str) -> Result<Query>,
        Connection::status => fn(&mut Connection, &str) -> Result<Status>,
        Connection::refresh => fn(&mut Connection, &str) -> Result<()>,
        Connection::stored => fn(&Connection, &str) -> Result<Query>,
        Connection::errors => fn(&mut Connection, &str) -> Result<Data>,
        Connection::verify => fn(&mut Connection) -> Result<()>,
        Refresh::Immediate => Refresh,
        Refresh::Manual => Refresh,
        Refresh::Every => fn(Duration) -> Refresh,
        OnError::Reject => OnError,
        OnError::Quarantine => OnError,
        Outcome::Created => Outcome,
        Outcome::Unchanged => Outcome,
        Outcome::Replaced => Outcome,
    }
    fields! {
        ViewOptions::refresh => Refresh,
        ViewOptions::on_error => OnError,
        ViewOptions::cascade => bool,
        ViewOptions::sql => Option<String>,
        Defined::outcome => Outcome,
        Defined::reason => String,
        Status::version => u64,
        Status::pending_rows => u64,
        Status::rows => u64,
        Status::state_bytes => u64,
        Status::rows_processed => u64,
        Status::error => Option<String>,
    }
    implement!(OnError, Outcome, Refresh => Copy + Debug + Display + Eq);
    implement!(OnError, Refresh, Status, ViewOptions => Default);
    implement!(Defined, Status, ViewOptions => Clone + Debug);
}

fn feeds() {
    items! {
        Connection::subscribe => fn(&mut Connection, &str, &FeedOptions) -> Result<Feed>,
        Connection::changes => fn(&mut Connection, &str, u64) -> Result<Data>,
        Feed::poll => fn(&Feed, Duration) -> Result<Option<Data>>,
        Feed::wait => fn(&Feed, Duration) -> bool,
        Feed::version => fn(&Feed) -> u64,
        Feed::is_closed => fn(&Feed) -> bool,
        Feed::close => fn(&Feed),
    }
    fields! {
        FeedOptions::snapshot => bool,
        FeedOptions::since => Option<u64>,
        FeedOptions::max_pending => usize,
    }
    implement!(Feed => Send + Sync);
    implement!(FeedOptions => Clone + Debug + Default);
}

fn replacements() {
    items! {
        Connection::stage
            => fn(&mut Connection, &str, &Query, Option<&str>, &ReplacementOptions) -> Result<String>,
        Connection::replacements => fn(&Connection) -> Result<Vec<(String, String)>>,
        Connection::replacement_definition => fn(&Connection, &str) -> Result<Query>,
        Connection::replacement_reason => fn(&mut Connection, &str) -> Result<String>,
        Connection::replacement_status => fn(&mut Connection, &str) -> Result<ReplacementStatus>,
        Connection::wait_for_replacement
            => fn(&mut Connection, &str, Option<Duration>) -> Result<bool>,
        Connection::apply_replacement => fn(&mut Connection, &str) -> Result<()>,
        Connection::drop_replacement => fn(&mut Connection, &str) -> Result<()>,
        ReplacementState::Hydrating => ReplacementState,
        ReplacementState::Ready => ReplacementState,
        ReplacementState::Failed => ReplacementState,
    }
    fields! {
        ReplacementOptions::auto_apply => bool,
        ReplacementOptions::sql => Option<String>,
        ReplacementStatus::state => ReplacementState,
        ReplacementStatus::progress => f64,
        ReplacementStatus::own => Status,
        ReplacementStatus::old => Status,
        ReplacementStatus::impact => Option<Impact>,
        Impact::rows_added => u64,
        Impact::rows_removed => u64,
        Impact::bytes => u64,
    }
    implement!(ReplacementOptions, ReplacementStatus => Clone + Debug);
    implement!(Impact, ReplacementOptions => Default + Eq);
    implement!(Impact, ReplacementState => Copy + Debug + Eq);
    implement!(ReplacementState => Display);
}

fn types() {
    let _ = [Type::Null, Type::Bool, Type::Float32, Type::Float64];
    let _ = [Type::Int8, Type::Int16, Type::Int32, Type::Int64];
    let _ = [Type::UInt8, Type::UInt16, Type::UInt32, Type::UInt64];
    let _ = [Type::Text, Type::Blob, Type::Json, Type::Uuid];
    let _ = [Type::Date, Type::Time, Type::Timestamp, Type::TimestampTz, Type::Interval];
    items! {
        Type::Decimal => fn(u8, u8) -> Type,
        Type::List => fn(Arc<Type>) -> Type,
        Type::Struct => fn(Arc<[Field]>) -> Type,
        Type::Map => fn(Arc<(Type, Type)>) -> Type,
        Type::parse => fn(&str) -> Result<Type>,
        Field::new => fn(String, Type) -> Field,
    }
    fields! {
        Field::name => String,
        Field::ty => Type,
    }
    implement!(Field, Type => Clone + Debug + Eq + Hash);
    implement!(Type => Display);
}

fn values() {
    items! {
        Value::Null => Value,
        Value::Bool => fn(bool) -> Value,
        Value::Int => fn(i128) -> Value,
        Value::Float => fn(f64) -> Value,
        Value::Text => fn(Arc<str>) -> Value,
        Value::Blob => fn(Arc<[u8]>) -> Value,
        Value::Interval => fn(Interval) -> Value,
        Value::List => fn(Arc<[Value]>) -> Value,
        Value::Struct => fn(Arc<[Value]>) -> Value,
    }
    fields! {
        Interval::months => i32,
        Interval::days => i32,
        Interval::micros => i64,
    }
    let _ = |months, days, micros| Interval { months, days, micros };
    implement!(Interval, Value => Clone + Debug + Default + PartialEq);
    implement!(Interval => Copy + Eq);
}

fn errors() {
    let _ = [ErrorKind::Parse, ErrorKind::Plan, ErrorKind::Data, ErrorKind::Constraint];
    let _ = [ErrorKind::Transaction, ErrorKind::Limit, ErrorKind::Storage];
    let _ = [ErrorKind::Cancelled, ErrorKind::Internal];
    items! {
        Error::kind => fn(&Error) -> ErrorKind,
        Error::message => fn(&Error) -> &str,
        Error::position => fn(&Error) -> Option<Position>,
    }
    fields! {
        Position::line => usize,
        Position::column => usize,
    }
    implement!(Error => std::error::Error + Clone + Eq + From<ArrowError> + Send + Sync);
    implement!(ErrorKind, Position => Copy + Debug + Eq);
}
