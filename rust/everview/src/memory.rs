//! What follows from the memory that the process may have.

use everview_expr::{Error, Result};
use sysinfo::{MemoryRefreshKind, System};

/// What a database takes when it is not told: half, as the rest of the program needs some too.
pub(crate) fn default_limit() -> usize {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    if system.total_memory() == 0 {
        return usize::MAX;
    }
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    // Allocators and threads reserve addresses well ahead of what they use.
    let total = capped_addresses().map_or(total, |cap| total.min(cap / 2));
    usize::try_from(total / 2).unwrap_or(usize::MAX)
}

/// The least of what `ulimit -v` and `ulimit -d` allow, which only Linux enforces.
fn capped_addresses() -> Option<u64> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    let soft = |name| limits.split_once(name)?.1.split_whitespace().next()?.parse().ok();
    ["Max address space", "Max data size"].into_iter().filter_map(soft).min()
}

/// Refuses a result of so many `bytes` if holding it whole would have the process killed.
pub(crate) fn require_room_for_result(bytes: usize) -> Result<()> {
    /// Asking the system takes longer than a small read.
    const SURELY_FITS: usize = 64 << 20;
    if bytes <= SURELY_FITS || bytes / 3 <= default_limit() / 2 {
        return Ok(());
    }
    let size = bytesize::ByteSize(bytes as u64);
    Err(Error::limit(format!("the result would take {size} or more, which does not fit in memory"))
        .with_hint(
            "Read it as an Arrow stream, write it to a file, or check the joins' conditions.",
        ))
}
