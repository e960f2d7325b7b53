//! The database's time.
//!
//! Views read it from a hidden table of one row, so a tick is an ordinary change. A query or a
//! write has a time put in the place of `now()`: that row's under a manual clock, and otherwise the
//! system's when its transaction first asks.

pub(crate) mod ticker;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use everview_expr::{Error, Result, Type, Value, array_of};
use everview_plan::{CLOCK, Plan, TableDefinition, canonicalize, clock_field};
use everview_store::Batch;

use crate::Connection;
use crate::draft::Draft;
use crate::sharded::{Change, Relation};
use crate::snapshot::Snapshot;

/// The last microsecond of the year 9999. Expressions count on the clock not passing it.
const END_OF_TIME: i64 = 253_402_300_799_999_999;

/// What moves the clock that `now()` and retention read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// It follows the system's time, which views take in so often.
    Every(Duration),
    /// It starts in 1970, and only [`Connection::advance_clock`] moves it.
    Manual,
}

impl Default for Clock {
    fn default() -> Self {
        Self::Every(Duration::from_secs(1))
    }
}

impl std::str::FromStr for Clock {
    type Err = Error;

    /// Reads `manual`, or a length of time such as `1s`.
    fn from_str(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case("manual") {
            return Ok(Self::Manual);
        }
        let interval = crate::parse_duration("clock", text).map(Self::Every);
        interval.map_err(|error| error.with_hint("Write 'manual', or an interval such as '1s'."))
    }
}

/// Where a draft's `now()` comes from.
#[derive(Clone, Copy, Default)]
pub(crate) enum Present {
    #[default]
    Table,
    /// The system's time, once it has been asked for.
    System(Option<i64>),
}

impl From<Clock> for Present {
    fn from(clock: Clock) -> Self {
        if clock == Clock::Manual { Self::Table } else { Self::System(None) }
    }
}

fn clock_rows(weighted_times: &[(i64, i64)]) -> Batch {
    let (times, weights): (Vec<_>, Vec<_>) =
        weighted_times.iter().map(|&(time, weight)| (Value::Int(time.into()), weight)).unzip();
    Batch::new(vec![array_of(&Type::TimestampTz, &times)], weights)
}

/// `time` as SQL writes it.
pub(crate) fn spelled(time: i64) -> String {
    Value::Int(time.into()).display(&Type::TimestampTz)
}

impl Snapshot {
    /// Whether a tick can change a row.
    pub fn uses_clock(&self) -> bool {
        self.circuit.contains(CLOCK) && self.circuit.is_read(CLOCK)
            || self.deferrals.backlogs.contains_key(CLOCK)
            || self.trails.follow(CLOCK)
            || self.catalog.tables().any(|entry| entry.retention().is_some())
    }
}

impl Draft {
    /// The value of `now()` in a query or a write, in microseconds since 1970.
    pub fn now(&mut self) -> i64 {
        let Present::System(asked) = &mut self.present else { return self.snapshot.time };
        let system = || {
            let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            elapsed.as_micros().min(END_OF_TIME as u128) as i64
        };
        self.snapshot.time.max(*asked.get_or_insert_with(system))
    }

    /// A canonical `plan` to run once, now.
    pub fn at_present(&mut self, plan: Plan) -> Result<Plan> {
        if plan.reads_clock() { canonicalize(&plan.at_time(self.now())) } else { Ok(plan) }
    }

    /// `table` with the present time in defaults that ask for it.
    pub fn with_present_defaults(&mut self, table: &Arc<TableDefinition>) -> Arc<TableDefinition> {
        let mut table = table.clone();
        if table.columns.iter().flat_map(|column| &column.default).any(|it| it.reads_clock()) {
            let columns = Arc::make_mut(&mut table).columns.iter_mut();
            columns
                .flat_map(|column| &mut column.default)
                .for_each(|it| *it = it.at_time(self.now()));
        }
        table
    }

    /// A canonical `plan` for a circuit to maintain. If it reads the clock, that gets its table.
    pub fn following_clock(&mut self, plan: Plan) -> Result<Plan> {
        if !plan.reads_clock() {
            return Ok(plan);
        }
        if !self.snapshot.circuit.contains(CLOCK) {
            let row = clock_rows(&[(self.snapshot.time, 1)]).into();
            let table = Relation::new(vec![clock_field()]).holding(row, self.workers)?;
            self.snapshot.circuit.add_table(CLOCK, table)?;
        }
        Ok(plan.joined_with_clock())
    }

    /// Brings a clock that has stood still, since nothing used it, to the present.
    pub fn wake_clock(&mut self) -> Result<()> {
        let now = self.now();
        if self.snapshot.uses_clock() { Ok(()) } else { self.advance_clock(now) }
    }

    /// Moves the clock on to `time`, and deletes the rows that expire. This makes a new version only
    /// if a row changes.
    pub fn advance_clock(&mut self, time: i64) -> Result<()> {
        let before = self.snapshot.time;
        if time <= before {
            return Ok(());
        }
        self.step()?;
        let earlier_changes = self.changes.len();
        self.set_clock(time)?;
        self.is_changed |=
            self.changes.iter().skip(earlier_changes).any(|(key, _)| &**key != CLOCK);
        self.expire_since(before)
    }

    /// Shows views another `time`, and expires nothing.
    pub fn set_clock(&mut self, time: i64) -> Result<()> {
        let before = std::mem::replace(&mut self.snapshot.time, time);
        self.is_advanced |= time != before;
        if time == before || !self.snapshot.circuit.contains(CLOCK) {
            return Ok(());
        }
        // A version of the same relation, or readers that lag would take it for a redefinition.
        let rows = self
            .snapshot
            .circuit
            .rows(CLOCK)?
            .holding(clock_rows(&[(time, 1)]).into(), self.workers)?;
        let difference = clock_rows(&[(before, -1), (time, 1)]).into();
        self.step_by(vec![Change { name: CLOCK, rows, difference }])
    }
}

/// The clock.
impl Connection {
    /// Sets a [manual](Clock::Manual) clock to so many microseconds after 1970. It is a write, but
    /// makes no commit unless a row changes.
    pub fn advance_clock(&mut self, micros: i64) -> Result<()> {
        self.writing(|draft| {
            if let Present::System(_) = draft.present {
                return Err(Error::plan("the clock follows the system's time, and cannot be set")
                    .with_hint("Connect with clock=\"manual\"."));
            }
            if micros > END_OF_TIME {
                return Err(Error::data("the clock cannot pass the year 9999"));
            }
            if micros < draft.snapshot.time {
                let shown = spelled(draft.snapshot.time);
                return Err(Error::data(format!("the clock cannot go back from {shown}")));
            }
            draft.advance_clock(micros)
        })
    }

    /// The columns of `table`, with the values that their defaults have now.
    #[doc(hidden)]
    pub fn definition_for_writing(&mut self, table: &str) -> Result<Arc<TableDefinition>> {
        self.reading(|draft| {
            let definition = draft.snapshot.catalog.get(table)?.as_table()?.clone();
            Ok(draft.with_present_defaults(&definition))
        })
    }
}
